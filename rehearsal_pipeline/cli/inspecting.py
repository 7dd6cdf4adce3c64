"""`rehearsal status` and `show`: where changes stand."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from rehearsal_pipeline.cli.output import AsJson, ChangeId, Verbose, present, print_json, tell
from rehearsal_pipeline.model.errors import InvalidInput, Refused, Tampered

OneOrAll = Annotated[str | None, typer.Argument(help="A change's id. Without it, all changes.")]
_STATUS_FIELDS = (
    "change",
    "title",
    "state",
    "verdict",
    "reason",
    "next",
    "packet_digest",
    "receipt",
    "pull_requests",
    "unchecked",
)
_STATUS_LISTED, _STATUS_WIDTH = 5, 200


def status(change: OneOrAll = None, as_json: AsJson = False) -> None:
    """Say where each change stands, and what to do next."""
    from rehearsal_pipeline.report.summary import summary
    from rehearsal_pipeline.workspace.stored_change import StoredChange
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    store = workspace.store
    rows = []
    with store.journal.survey():
        for name in [store.find(change)] if change else store.journal.changes():
            try:
                shown = summary(StoredChange(workspace, name).proof())
            except (Tampered, InvalidInput) as error:
                shown = {"change": name, "title": "", "state": "damaged", "reason": str(error)}
                shown["next"] = "Run `rehearsal verify`, and restore the store from a copy."
            row = {field: shown.get(field) for field in _STATUS_FIELDS}
            rows.append(row | {field: shown.get(field, []) for field in ("drift", "related")})
    if as_json:
        print_json({"changes": rows})
    else:
        empty = "No change has been submitted. Start with `rehearsal submit` or `rehearsal demo`."
        listed = None if change else _STATUS_LISTED
        tell("\n\n".join("\n  ".join(_standing(row, listed)) for row in rows) or empty)


def _standing(row: dict[str, Any], listed: int | None) -> Iterator[str]:
    yield f"{row['change']}: {row['state']}"
    yield row["title"]
    yield row["reason"]
    for difference in row["drift"][:listed]:
        was, now = (_brief(difference[side]) for side in ("approved", "now"))
        yield f"Drift in {difference['field']}: {was} -> {now}"
    if row["unchecked"]:
        yield f"Not checked for drift: {row['unchecked']}"
    for other in row["related"][:listed]:
        yield f"Also open on this table: {other['change']} ({other['state']})"
    if listed and max(len(row["drift"]), len(row["related"])) > listed:
        yield f"There is more in `rehearsal status {row['change']}`."
    yield f"Next: {row['next']}"


def _brief(value: str | None) -> str:
    line = "(absent)" if value is None else " ".join(value.split())
    return line if len(line) <= _STATUS_WIDTH else f"{line[:_STATUS_WIDTH]}…"


def show(
    change: ChangeId = None,
    artifact: Annotated[
        str | None, typer.Option(help="Print this artifact alone, such as migration.sql.")
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """Show a change: its verdict, what is wrong and what to do next."""
    from rehearsal_pipeline.model.records.packet import ARTIFACTS
    from rehearsal_pipeline.report.documents import all_artifacts
    from rehearsal_pipeline.report.page import REPORT
    from rehearsal_pipeline.report.stopped_script import handed_out
    from rehearsal_pipeline.workspace.out_folder import publish
    from rehearsal_pipeline.workspace.stored_change import StoredChange
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    change = workspace.find(change)
    proof, folder = StoredChange(workspace, change).proof(), workspace.out_folder(change)
    if artifact is None:
        if not all((folder / name).exists() for name in (*all_artifacts(proof), REPORT)):
            with workspace.lock(change):
                proof = publish(workspace, change)
        present(proof, folder, as_json=as_json, verbose=verbose)
    elif artifact not in ARTIFACTS:
        raise InvalidInput(f"The artifacts are {', '.join(ARTIFACTS)}.")
    elif proof.packet is None:
        raise Refused(f"{change} has no packet yet. Plan it with `rehearsal run`.")
    elif proof.state in ("awaiting_approval", "approved") and not proof.objections:
        # The bytes that are to be signed, and not the script that stops itself.
        typer.echo(all_artifacts(proof)[artifact].encode(), nl=False)
    else:
        typer.echo(handed_out(proof)[artifact].encode(), nl=False)
