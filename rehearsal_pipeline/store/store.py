"""The proofs under `store/`, and beside them the user's rows, which are no part of a proof."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import rfc8785

from rehearsal_pipeline.model.base import FORMAT_VERSION, Frozen, Record
from rehearsal_pipeline.model.errors import (
    EnvironmentFailure,
    LaterFormat,
    Tampered,
    UnknownChange,
)
from rehearsal_pipeline.model.message import HOLDS_SENTENCES
from rehearsal_pipeline.model.narrative import Narrative
from rehearsal_pipeline.model.records.impact import ImpactNotes
from rehearsal_pipeline.model.records.plan import PlanNotes
from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.store import format_1
from rehearsal_pipeline.store.bucket import BucketFolder, Key
from rehearsal_pipeline.store.cache import Cache
from rehearsal_pipeline.store.folders import Folder, LocalFolder
from rehearsal_pipeline.store.journal import Entry, Journal
from rehearsal_pipeline.store.leases import LEASE_SECONDS, Leases
from rehearsal_pipeline.store.objects import Objects

R = TypeVar("R", bound=Record)
F = TypeVar("F", bound=Frozen)
ROWS, NOTES, SNAPSHOT = "rows.json", "notes.json", "snapshot.json"  # attachments


def read_attachment(text: bytes | str, kind: type[F]) -> F:
    """An attachment names no format, and one that format 1 stored holds sentences."""
    return kind.model_validate_json(text, context={HOLDS_SENTENCES: True})


class Store:
    def __init__(self, home: Path, url: str | None = None, lease: float = LEASE_SECONDS) -> None:
        """With a `url` it lies in that bucket, and `home` holds only a cache."""
        shared = Key.parse(url) if url else None

        def folder(name: str, scratch: str = "tmp", mode: int = 0o777) -> Folder:
            if shared:
                return BucketFolder(shared / name)
            return LocalFolder(home / name, home / scratch, mode)

        cache = Cache(home / "cache" if shared else None)
        self.leases = Leases(shared / "locks", lease) if shared else None
        self.objects = Objects(folder("store/objects"), cache)
        self.journal = Journal(folder("store/changes"), cache, self.leases)
        self.rows = Objects(folder("rows", scratch="rows", mode=0o700), Cache())
        self._summaries = folder("summaries")

    def add(
        self,
        change: str,
        record: Record,
        attached: Mapping[str, Frozen] = {},
        rows: Rows | None = None,
    ) -> None:
        """The journal entry comes last, so a crash leaves nothing half recorded."""
        attachments = {name: self.objects.put(name, a.canonical()) for name, a in attached.items()}
        if rows:
            attachments[ROWS] = self.rows.put(ROWS, rows.canonical())
        digest = self.objects.put(f"{record.stage}.json", record.canonical())
        self.journal.append(change, record.stage, digest, attachments)

    def record(self, entry: Entry, kind: type[R]) -> R:
        data = self.objects.get(entry.record, f"{kind.stage}.json")
        try:
            content = json.loads(data)
            if content["format"] > FORMAT_VERSION:
                raise LaterFormat("This store was written by a later Rehearsal. Upgrade.")
            if content["format"] == 1:
                is_canonical = rfc8785.dumps(content) == data
                parent = partial(self._parent, content)
                record = format_1.read_record(kind, content, parent).stored_as(data)
            else:
                del content["format"]
                record = kind.model_for(content).model_validate(content)
                is_canonical = record.canonical() == data
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Tampered(f"The {kind.stage} record {entry.record} cannot be read.") from None
        if not is_canonical:
            raise Tampered(f"The {kind.stage} record {entry.record} is not in canonical form.")
        return record

    def impact_notes(self, impact: Entry) -> ImpactNotes:
        if self.is_in_format_1(impact):
            return format_1.read_impact_notes(self._json(impact.attachments[NOTES], NOTES))
        return self.attachment(impact, NOTES, ImpactNotes)

    def plan_notes(self, packet: Entry, impact: Entry) -> PlanNotes:
        if self.is_in_format_1(packet):
            return format_1.read_plan_notes(self._json(impact.attachments[NOTES], NOTES))
        return self.attachment(packet, NOTES, PlanNotes)

    def is_in_format_1(self, entry: Entry) -> bool:
        return bool(self._json(entry.record, f"{entry.stage}.json")["format"] == 1)

    def _parent(self, content: dict[str, Any], stage: str) -> dict[str, Any]:
        return self._json(content["parents"][stage], f"{stage}.json")

    def _json(self, digest: str, name: str) -> dict[str, Any]:
        return dict(json.loads(self.objects.get(digest, name)))

    def attachment(self, entry: Entry, name: str, kind: type[F]) -> F:
        if name not in entry.attachments:
            raise Tampered(f"The {entry.stage} of {entry.change} lacks its {name}.")
        return read_attachment(self.objects.get(entry.attachments[name], name), kind)

    def rows_of(self, entry: Entry) -> Rows | None:
        """The rows that an entry was made with. None if it had some and they are not here."""
        digest = entry.attachments.get(ROWS)
        if digest is None:
            return Rows()
        if not self.rows.path(digest, ROWS).exists():
            return None
        return Rows.model_validate_json(self.rows.get(digest, ROWS))

    def keep_narrative(self, packet: Record, narrative: Narrative) -> None:
        """Beside the proofs, where no entry, digest or bundle names it."""
        self._summaries.create(_file_of(packet), narrative.canonical())

    def narrative_of(self, packet: Record) -> Narrative | None:
        try:
            data = (self._summaries.root / _file_of(packet)).read_bytes()
            return Narrative.model_validate_json(data)
        except (OSError, ValueError, EnvironmentFailure):
            return None

    def find(self, name: str | None) -> str:
        """The change that `name` is, or begins. With no name, the only one there is."""
        changes = self.journal.changes()
        matches = [name] if name in changes else [c for c in changes if c.startswith(name or "")]
        if len(matches) == 1 and matches[0]:
            return matches[0]
        if not changes:
            raise UnknownChange("No change has been submitted here. Start with `rehearsal submit`.")
        problem = "Say which change" if matches else f"There is no change {name}. Known"
        raise UnknownChange(f"{problem}: {', '.join((matches or changes)[:20])}.")


def _file_of(packet: Record) -> str:
    return f"{packet.digest.removeprefix('sha256:')}.json"
