"""`rehearsal export`: all that the proof of one change rests on, in one file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rehearsal_pipeline.audit.bundle_file import EntryLine, FileLine, Item, encode, is_bundle
from rehearsal_pipeline.audit.replay import replayed_entry
from rehearsal_pipeline.audit.verify import named_files
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Refused
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import Snapshot
from rehearsal_pipeline.store.store import ROWS, SNAPSHOT, read_attachment
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


@dataclass
class Bundle:
    data: bytes
    changes: list[str]
    rows: str  # none, withheld or included
    dbt_env: list[str]  # the variables whose values it holds


@dataclass
class BundleSummary:
    file: str
    digest: str
    changes: list[str]
    rows: str
    dbt_env: list[str]


def export(
    workspace: Workspace, change: str, out: Path, *, with_rows: bool = False
) -> BundleSummary:
    if out.is_symlink() or (out.exists() and not (out.is_file() and is_bundle(out))):
        raise InvalidInput(f"{out} exists and is not a bundle. Give another --out.")
    bundle = bundle_of(workspace, change, with_rows=with_rows)
    _write(out, bundle.data, private=bundle.rows == "included")
    digest = digest_of(bundle.data)
    return BundleSummary(str(out), digest, bundle.changes, bundle.rows, bundle.dbt_env)


def bundle_of(workspace: Workspace, change: str, *, with_rows: bool = False) -> Bundle:
    stored = StoredChange(workspace, change)
    earlier = stored.need(Request).completes
    histories = [stored, *([StoredChange(workspace, earlier.change)] if earlier else [])]
    items, rows = list(_proofs(histories)), "none"
    if stored.get(Evidence) and ROWS in (entry := replayed_entry(stored)).attachments:
        rows = "included" if with_rows else "withheld"
        if with_rows:
            if (found := workspace.store.rows_of(entry)) is None:
                raise Refused(f"The rows of {change} are no longer here. Export it without them.")
            items.append(FileLine(kind="rows", name=ROWS, text=found.canonical().decode()))
    changes = [stored.change for stored in histories]
    return Bundle(encode(change, items), changes, rows, _dbt_variables(items))


def _proofs(histories: list[StoredChange]) -> Iterator[Item]:
    """The entries and files of these changes. Earlier rounds too: each entry names the one
    before."""
    store = histories[0].store
    entries = [entry for stored in histories for entry in stored.entries]
    yield from (EntryLine(kind="entry", entry=entry) for entry in entries)
    for digest, name in dict.fromkeys(f for entry in entries for f in named_files(store, entry)):
        yield FileLine(kind="file", name=name, text=store.objects.get(digest, name).decode())


def _dbt_variables(items: list[Item]) -> list[str]:
    texts = (item.text for item in items if isinstance(item, FileLine) and item.name == SNAPSHOT)
    projects = (read_attachment(text, Snapshot).dbt for text in texts)
    return sorted({name for project in projects if project for name in project.env})


def _write(out: Path, data: bytes, *, private: bool) -> None:
    usual = os.umask(0o077) if private else None
    try:
        write_atomically(out, data)
    except OSError as error:
        raise EnvironmentFailure(f"Cannot write {out}: {error.strerror}.") from error
    finally:
        if usual is not None:
            os.umask(usual)
