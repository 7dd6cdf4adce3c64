"""Commands that only read the store."""

from dataclasses import asdict
from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import AsJson, ChangeId, complain, present, print_json, tell
from rehearsal_pipeline.model.errors import InvalidInput, Refused, Tampered

OneOrAll = Annotated[str | None, typer.Argument(help="A change's id. Without it, all changes.")]


def status(change: OneOrAll = None, as_json: AsJson = False) -> None:
    """Say where each change stands, and what to do next."""
    from rehearsal_pipeline.report.summary import summary
    from rehearsal_pipeline.stages.history import History
    from rehearsal_pipeline.stages.workspace import Workspace

    workspace = Workspace.open()
    fields: tuple[str, ...] = (
        "change",
        "title",
        "state",
        "verdict",
        "reason",
        "next",
        "packet_digest",
    )
    fields += ("receipt", "pull_requests")
    rows = []
    for name in [workspace.store.find(change)] if change else workspace.store.journal.changes():
        try:
            shown = summary(History(workspace, name).proof())
        except Tampered as error:
            shown = {"change": name, "title": "", "state": "damaged", "reason": str(error)}
            shown["next"] = "Run `rehearsal verify`, and restore the store from a copy."
        rows.append({field: shown.get(field) for field in fields})
    if as_json:
        print_json({"changes": rows})
    else:
        form = "{change}: {state}\n  {title}\n  {reason}\n  Next: {next}"
        empty = "No change has been submitted. Start with `rehearsal submit` or `rehearsal demo`."
        tell("\n\n".join(map(form.format_map, rows)) or empty)


def show(
    change: ChangeId = None,
    artifact: Annotated[
        str | None, typer.Option(help="Print this artifact alone, such as migration.sql.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a change: its verdict, what breaks, the SQL and the checks."""
    from rehearsal_pipeline.model.packet import ARTIFACTS
    from rehearsal_pipeline.stages.history import History
    from rehearsal_pipeline.stages.publishing import publish
    from rehearsal_pipeline.stages.workspace import Workspace

    workspace = Workspace.open()
    change = workspace.store.find(change)
    proof, folder = History(workspace, change).proof(), workspace.out_folder(change)
    if artifact is None:
        if not all((folder / name).exists() for name in (*proof.artifacts, "report.html")):
            with workspace.lock(change):
                proof = publish(workspace, change)
        present(proof, folder, as_json=as_json)
    elif artifact not in ARTIFACTS:
        raise InvalidInput(f"The artifacts are {', '.join(ARTIFACTS)}.")
    elif proof.packet is None:
        raise Refused(f"{change} has no packet yet. Plan it with `rehearsal run`.")
    else:
        typer.echo(proof.artifacts[artifact].encode(), nl=False)


def verify(change: OneOrAll = None, as_json: AsJson = False) -> None:
    """Recheck every stored hash and signature."""
    from rehearsal_pipeline.model.proof import count
    from rehearsal_pipeline.stages import audit
    from rehearsal_pipeline.stages.workspace import Workspace

    workspace = Workspace.open()
    changes = workspace.store.journal.changes()
    if change or not changes:
        changes = [workspace.store.find(change)]
    found = audit.verify(workspace, changes)
    for warning in found.warnings:
        tell(f"warning: {warning}", error=True)
    for fault in found.faults:
        complain(fault)
    if as_json:
        print_json({"intact": not found.faults} | asdict(found))
    elif not found.faults:
        checked = (count(found.files, "file"), count(found.signatures, "signature"))
        tell(f"Intact: {count(len(changes), 'change')}, {checked[0]} and {checked[1]}.")
    raise typer.Exit(1 if found.faults else 0)


def replay(change: ChangeId = None, as_json: AsJson = False) -> None:
    """Run a stored packet again, from the store alone, and compare the digests."""
    from rehearsal_pipeline.stages import audit
    from rehearsal_pipeline.stages.workspace import Workspace

    workspace = Workspace.open()
    found = audit.replay(workspace, workspace.store.find(change))
    if as_json:
        digests = {s: {"stored": was, "replayed": now} for s, (was, now) in found.digests.items()}
        checks = [check.model_dump() for check in found.checks]
        print_json(
            {
                "matches": found.matches,
                "lacked_rows": found.lacked_rows,
                "digests": digests,
                "checks": checks,
            }
        )
    else:
        for stage, (was, now) in found.digests.items():
            word = "not stored" if was is None else "same" if was == now else "DIFFERS"
            tell(f"{stage:<10} {word:<10} {now}")
        for check in (check for check in found.checks if check.outcome != "passed"):
            tell(f"{check.outcome}: {check.text}")
        if found.lacked_rows:
            tell(
                "The proof used rows that were supplied or sampled. They are withheld from the "
                "store and are not on this machine, so generated rows stood in."
            )
        tell("The replay matches." if found.matches else "The replay does not match.")
    raise typer.Exit(0 if found.matches else 1)
