"""Commands that only read the store."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rehearsal_pipeline.cli.output import AsJson, ChangeId, complain, present, print_json, tell
from rehearsal_pipeline.model.errors import InvalidInput, Refused, Tampered
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.wording import in_words, worded

if TYPE_CHECKING:
    from rehearsal_pipeline.audit.bundle_import import Bundled

Signers = Annotated[
    Path | None, typer.Option(help="For a bundle: the public keys that you trust, and whose.")
]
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
    store, rows = workspace.store, []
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
    yield from (f"{row['change']}: {row['state']}", row["title"], row["reason"])
    for found in row["drift"][:listed]:
        was, now = (_brief(found[side]) for side in ("approved", "now"))
        yield f"Drift in {found['field']}: {was} -> {now}"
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
) -> None:
    """Show a change: its verdict, what breaks, the SQL and the checks."""
    from rehearsal_pipeline.model.records.packet import ARTIFACTS
    from rehearsal_pipeline.report.stopped_script import handed_out
    from rehearsal_pipeline.workspace.out_folder import publish
    from rehearsal_pipeline.workspace.stored_change import StoredChange
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace = Workspace.open()
    change = workspace.find(change)
    proof, folder = StoredChange(workspace, change).proof(), workspace.out_folder(change)
    if artifact is None:
        if not all((folder / name).exists() for name in (*all_artifacts(proof), "report.html")):
            with workspace.lock(change):
                proof = publish(workspace, change)
        present(proof, folder, as_json=as_json)
    elif artifact not in ARTIFACTS:
        raise InvalidInput(f"The artifacts are {', '.join(ARTIFACTS)}.")
    elif proof.packet is None:
        raise Refused(f"{change} has no packet yet. Plan it with `rehearsal run`.")
    elif proof.state in ("awaiting_approval", "approved") and not proof.objections:
        typer.echo(
            all_artifacts(proof)[artifact].encode(), nl=False
        )  # the bytes that are to be signed
    else:
        typer.echo(handed_out(proof)[artifact].encode(), nl=False)


def _bundle(given: str | None, signers: Path | None) -> Path | None:
    """No change's id has a dot or a slash."""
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
    from rehearsal_pipeline.workspace.workspace import Workspace

    if file := _bundle(change, allowed_signers):
        found, bundled = verify_bundle(file, allowed_signers)
        subject, more = str(file), {"bundle": bundled and asdict(bundled)}
    else:
        workspace = Workspace.open()
        changes = workspace.store.journal.changes()
        if change or not changes:
            changes = [workspace.find(change)]
        found, bundled = verify(workspace, changes), None
        subject, more = count(len(changes), "change"), {}
    for warning in found.warnings:
        tell(f"warning: {warning}", error=True)
    for fault in found.faults:
        complain(fault)
    if as_json:
        print_json({"intact": not found.faults} | asdict(found) | more)
    elif not found.faults:
        checked = (count(found.files, "file"), count(found.signatures, "signature"))
        tell(f"Intact: {subject}, {checked[0]} and {checked[1]}.")
        _tell_claim(bundled)
        if bundled:
            tell(f"Only a packet is signed. To check the results, run `rehearsal replay {file}`.")
    raise typer.Exit(1 if found.faults else 0)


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
    from rehearsal_pipeline.workspace.workspace import Workspace

    workspace, bundled = Workspace.open(), None
    if file := _bundle(change, allowed_signers):
        found, bundled = replay_bundle(file, allowed_signers, workspace.settings.statement_timeout)
    else:
        found = replay(workspace, workspace.find(change))
    if as_json:
        digests = {s: {"stored": was, "replayed": now} for s, (was, now) in found.digests.items()}
        checks = [worded(check) for check in found.checks]
        print_json(
            {
                "matches": found.matches,
                "older": found.is_older,
                "lacked_rows": found.lacked_rows,
                "digests": digests,
                "checks": checks,
            }
            | ({"bundle": asdict(bundled)} if bundled else {})
        )
    else:
        _tell_claim(bundled)
        for stage, (was, now) in found.digests.items():
            word = "not stored" if was is None else "same" if was == now else "same facts"
            if stage in found.differing:
                word = "DIFFERS"
            tell(f"{stage:<10} {word:<10} {now}")
        for check in (check for check in found.checks if check.outcome != "passed"):
            tell(f"{check.outcome}: {in_words(check.text)}")
        if found.is_older:
            tell(
                "An older Rehearsal made this proof, so its facts were compared and not its words. "
                "A fact can differ too, where this version judges better."
            )
        if found.lacked_rows:
            tell(
                "The proof used rows that were supplied or sampled. They are withheld from the "
                f"{'bundle' if bundled else 'store and are not on this machine'}, "
                "so generated rows stood in."
            )
        tell("The replay matches." if found.matches else "The replay does not match.")
    raise typer.Exit(0 if found.matches else 1)
