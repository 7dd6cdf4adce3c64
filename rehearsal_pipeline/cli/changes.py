"""Commands that move a change along."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.check import Change, ToolName
from rehearsal_pipeline.cli.output import (
    AsJson,
    ChangeId,
    Verbose,
    exit_by_verdict,
    present,
    print_json,
    tell,
)
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Refused


def submit(
    change: Change,
    down: Annotated[Path | None, typer.Option(help="The migration's down script.")] = None,
    tool: ToolName = None,
    as_written: Annotated[
        bool,
        typer.Option("--as-written", help="Sign one column's ALTER TABLE, with no expand step."),
    ] = False,
    safe: Annotated[
        bool, typer.Option("--safe", help="Sign the safe form of a migration that stalls.")
    ] = False,
    again: Annotated[bool, typer.Option("--again", help="Start over if it is under way.")] = False,
    as_json: AsJson = False,
) -> None:
    """File a migration or a request, after checking that it fits the database."""
    from rehearsal_pipeline.model.files import read_text
    from rehearsal_pipeline.pipeline import submissions
    from rehearsal_pipeline.pipeline.safe_request import parse_as_safe_form
    from rehearsal_pipeline.stages.request.parse import (
        MAX_MIGRATION_BYTES,
        read_change,
        text_and_name,
    )
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    undoing = read_text(down, MAX_MIGRATION_BYTES) if down else None
    settings = workspace.settings.model_copy(update={"tool": tool} if tool else None)
    if safe and as_written:
        raise InvalidInput("Give --safe or --as-written, not both.")
    request = (
        parse_as_safe_form(*text_and_name(change), settings, undoing)
        if safe
        else read_change(change, settings, down=undoing, as_written=as_written)
    )
    proof = submissions.submit_if_it_fits(workspace, request, settings, again=again)
    present(proof, workspace.out_folder(proof.change or ""), as_json=as_json, brief=True)


def run(change: ChangeId = None, as_json: AsJson = False, verbose: Verbose = False) -> None:
    """Advance a change as far as it can go, without a daemon. Exits 0 only once it is verified."""
    from rehearsal_pipeline.defs.in_process import advance
    from rehearsal_pipeline.pipeline.inbox import drain_inbox
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    if workspace.inbox.exists():
        for fault in drain_inbox(workspace, limit=1000):
            tell(f"Not filed: {fault}", error=True)
    change = workspace.find(change)
    proof = advance(workspace, change)
    present(proof, workspace.out_folder(change), as_json=as_json, verbose=verbose)
    exit_by_verdict(proof)


def receipt(change: ChangeId = None, as_json: AsJson = False, verbose: Verbose = False) -> None:
    """Read the source again. Exits 0 only if it has exactly the schema that was proven."""
    from rich.console import Console

    from rehearsal_pipeline.defs.in_process import take_receipt
    from rehearsal_pipeline.report.terminal.change import show_receipt
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    change = workspace.find(change)
    proof = take_receipt(workspace, change)
    if as_json:
        present(proof, workspace.out_folder(change), as_json=True)
    else:
        show_receipt(Console(), proof, verbose=verbose)
    raise typer.Exit(0 if proof.is_deployed else 1)


def sweep(as_json: AsJson = False) -> None:
    """Read the evidence again for every change that may yet be deployed, and record any drift."""
    from rehearsal_pipeline.defs import in_process
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    settings = workspace.settings
    # As under cron in another folder, which must not pass for a clean night.
    if not (settings.source or settings.catalog or workspace.store.journal.changes()):
        raise InvalidInput(
            f"No source is set, and {workspace.home} has no change. "
            "Run this in the folder of rehearsal.toml, or give --config."
        )
    result = in_process.sweep(workspace)
    counts = result["counts"]
    if as_json:
        print_json(result)
    else:
        for swept in result["changes"]:
            tell("{change}: {outcome}. {reason}".format_map(swept).strip())
        said = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items() if number)
        tell(f"Swept: {said}." if said else "No change is open.")
    if counts["drifted"] or counts["differs"] or counts["damaged"]:
        raise typer.Exit(Refused.exit_status)
    raise typer.Exit(EnvironmentFailure.exit_status if counts["unchecked"] else 0)


def approve(
    change: ChangeId = None,
    key: Annotated[
        Path | None, typer.Option(help="An SSH key, or its .pub if the agent has it.")
    ] = None,
    signature: Annotated[
        Path | None, typer.Option(help="A file with a signature that was made elsewhere.")
    ] = None,
    resolve: Annotated[
        str | None, typer.Option(help="Why the change may go on although it asks for review.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Sign without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a change's plan in full, and sign its digest with your SSH key."""
    from rich.console import Console

    from rehearsal_pipeline.model.files import read_text
    from rehearsal_pipeline.model.records.packet import signed_text
    from rehearsal_pipeline.pipeline import submissions
    from rehearsal_pipeline.pipeline.gates import require_signable
    from rehearsal_pipeline.report.terminal.change import show_proof
    from rehearsal_pipeline.signing import ssh
    from rehearsal_pipeline.workspace.stored_change import StoredChange
    from rehearsal_pipeline.workspace.workspace import Workspace

    if key and signature:
        raise InvalidInput("Give --key or --signature, not both.")
    workspace = Workspace.open()
    change = workspace.find(change)
    stored = StoredChange(workspace, change)
    proof = stored.proof()
    digest = require_signable(stored, proof).digest
    resolve = submissions.tidy_resolution(proof, resolve)
    if signature:
        text = read_text(signature, ssh.MAX_SIGNATURE_BYTES)
    else:
        key = key or ssh.default_key()
        show_proof(Console(stderr=as_json), proof, verbose=True)  # an owner signs all of it
        if not yes and not _confirmed(f"\nSign this plan with {key}? [y/N] "):
            raise Refused("Not signed. Answer y, or give --yes.")
        text = ssh.sign(signed_text(digest, proof.renewal, resolve), key)
    proof = submissions.add_signature(workspace, change, text, resolve)
    present(proof, workspace.out_folder(change), as_json=as_json, brief=True)


def _confirmed(question: str) -> bool:
    typer.echo(question, nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def reject(
    reason: Annotated[str, typer.Option(help="Why not.")],
    change: ChangeId = None,
    as_json: AsJson = False,
) -> None:
    """Stop a change, and record why."""
    from rehearsal_pipeline.pipeline import submissions
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    change = workspace.find(change)
    proof = submissions.reject(workspace, change, reason, getpass.getuser())
    present(proof, workspace.out_folder(change), as_json=as_json, brief=True)
