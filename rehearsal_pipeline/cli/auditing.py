"""`rehearsal verify` and `replay`: recheck a proof, in the store or in a bundle."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rehearsal_pipeline.cli.output import AsJson, complain, print_json, tell
from rehearsal_pipeline.model.errors import InvalidInput

if TYPE_CHECKING:
    from rehearsal_pipeline.audit.bundle_import import Bundled

Signers = Annotated[
    Path | None, typer.Option(help="For a bundle: the public keys that you trust, and whose.")
]


def _bundle(given: str | None, signers: Path | None) -> Path | None:
    """The file, if the argument names a bundle. No change's id has a dot or a slash."""
    if given and (Path(given).is_file() or {".", "/"} & set(given)):
        return Path(given)
    if signers:
        raise InvalidInput("--allowed-signers is for a bundle. A store uses its own setting.")
    return None


def _tell_claim(bundled: "Bundled | None") -> None:
    if bundled:
        tell(f"{bundled.change}: {bundled.title}\nThe bundle records it as {bundled.state}.")
        if bundled.signers_checked:
            tell(f"Its packet is signed by {', '.join(bundled.signed_by) or 'nobody'}.")
        else:
            tell("Without --allowed-signers, nothing shows who signed it.")


def verify(
    change: Annotated[
        str | None, typer.Argument(help="A change's id, or a bundle. Without it, all changes.")
    ] = None,
    allowed_signers: Signers = None,
    as_json: AsJson = False,
) -> None:
    """Recheck every hash and signature, in the store or in a bundle."""
    from rehearsal_pipeline.audit.bundle_import import verify_bundle
    from rehearsal_pipeline.audit.verify import verify
    from rehearsal_pipeline.model.message import count
    from rehearsal_pipeline.workspace.workspace import Workspace

    if file := _bundle(change, allowed_signers):
        result, bundled = verify_bundle(file, allowed_signers)
        subject, more = str(file), {"bundle": asdict(bundled) if bundled else None}
    else:
        workspace = Workspace.open()
        changes = workspace.store.journal.changes()
        if change or not changes:
            changes = [workspace.find(change)]
        result, bundled = verify(workspace, changes), None
        subject, more = count(len(changes), "change"), {}
    for warning in result.warnings:
        tell(f"warning: {warning}", error=True)
    for fault in result.faults:
        complain(fault)
    if as_json:
        print_json({"intact": not result.faults} | asdict(result) | more)
    elif not result.faults:
        files, signatures = count(result.files, "file"), count(result.signatures, "signature")
        tell(f"Intact: {subject}, {files} and {signatures}.")
        _tell_claim(bundled)
        if bundled:
            tell(f"Only a packet is signed. To check the results, run `rehearsal replay {file}`.")
    raise typer.Exit(1 if result.faults else 0)


def replay(
    change: Annotated[
        str | None, typer.Argument(help="A change's id or its beginning, or a bundle.")
    ] = None,
    allowed_signers: Signers = None,
    as_json: AsJson = False,
) -> None:
    """Run a packet again, from the store or a bundle alone, and compare the digests."""
    from rehearsal_pipeline.audit.bundle_import import replay_bundle
    from rehearsal_pipeline.audit.replay import replay
    from rehearsal_pipeline.report.wording import in_words, worded
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace, bundled = Workspace.open(), None
    if file := _bundle(change, allowed_signers):
        result, bundled = replay_bundle(file, allowed_signers, workspace.settings.statement_timeout)
    else:
        result = replay(workspace, workspace.find(change))
    if as_json:
        digests = {s: {"stored": was, "replayed": now} for s, (was, now) in result.digests.items()}
        checks = [worded(check) for check in result.checks]
        print_json(
            {
                "matches": result.matches,
                "older": result.is_older,
                "lacked_rows": result.lacked_rows,
                "digests": digests,
                "checks": checks,
            }
            | ({"bundle": asdict(bundled)} if bundled else {})
        )
    else:
        _tell_claim(bundled)
        for stage, (was, now) in result.digests.items():
            if stage in result.differing:
                word = "DIFFERS"
            elif was is None:
                word = "not stored"
            else:
                word = "same" if was == now else "same facts"
            tell(f"{stage:<10} {word:<10} {now}")
        for check in result.checks:
            if check.outcome != "passed":
                tell(f"{check.outcome}: {in_words(check.text)}")
        if result.is_older:
            tell(
                "An older Rehearsal made this proof, so its facts were compared and not its words. "
                "A fact can differ too, where this version judges better."
            )
        if result.lacked_rows:
            tell(
                "The proof used rows that were supplied or sampled. They are withheld from the "
                f"{'bundle' if bundled else 'store and are not on this machine'}, "
                "so generated rows stood in."
            )
        tell("The replay matches." if result.matches else "The replay does not match.")
    raise typer.Exit(0 if result.matches else 1)
