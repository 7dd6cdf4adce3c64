"""What happened to each change, as a chain of entries that only grows."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import rfc8785

from rehearsal_pipeline.model.base import Frozen, digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Tampered
from rehearsal_pipeline.model.records.request import CHANGE_ID
from rehearsal_pipeline.store.cache import Cache
from rehearsal_pipeline.store.folders import Folder
from rehearsal_pipeline.store.leases import Leases


class Entry(Frozen):
    change: str
    previous: str | None = None
    stage: str
    record: str
    attachments: dict[str, str] = {}
    at: datetime

    @property
    def digest(self) -> str:
        return digest_of(self.canonical())

    def sealed(self) -> bytes:
        return rfc8785.dumps({"digest": self.digest, "entry": self.content()})


def require_id(change: str) -> str:
    if not CHANGE_ID.fullmatch(change):
        raise InvalidInput(f"{change!r} is not a change id.")
    return change


class Journal:
    """Callers hold the change's lock while they append."""

    def __init__(self, folder: Folder, cache: Cache, leases: Leases | None = None) -> None:
        self._folder, self._cache, self._leases = folder, cache, leases
        self._surveyed: dict[str, dict[str, str]] | None = None

    @contextmanager
    def survey(self) -> Iterator[None]:
        """For a pass over every change: one listing, taken now, stands in for one of each.

        A change that is locked or appended to meanwhile is listed afresh from then on.
        """
        outer = self._surveyed
        self._surveyed = self._listings() if outer is None else outer
        try:
            yield
        finally:
            self._surveyed = outer

    def refresh(self, change: str) -> None:
        if self._surveyed and change in self._surveyed:
            self._surveyed[change] = {}

    def _listings(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for name, tag in self._folder.listing("*/*.json").items():
            found.setdefault(name.partition("/")[0], {})[name] = tag
        return found

    def changes(self) -> list[str]:
        return sorted(filter(CHANGE_ID.fullmatch, self._surveyed or self._folder.subfolders()))

    def _listing(self, change: str) -> dict[str, str]:
        surveyed = (self._surveyed or {}).get(require_id(change))
        return surveyed or self._folder.listing(f"{change}/*.json")

    def has(self, change: str) -> bool:
        return bool(self._listing(change))

    def version(self, change: str) -> str:
        """Another once an entry is added, removed or rewritten. No entry is read for it."""
        return digest_of(json.dumps(self._listing(change)).encode())

    def entries(self, change: str) -> list[Entry]:
        found: list[Entry] = []
        for name, tag in self._listing(change).items():
            path = self._folder.root / name
            data = self._cache.read(f"{path} {tag}", path.read_bytes)
            try:
                entry = Entry.model_validate(json.loads(data)["entry"])
            except (ValueError, KeyError, TypeError):
                raise Tampered(f"{path} is not a journal entry.") from None
            if entry.sealed() != data:
                raise Tampered(f"{path} does not match its digest.")
            if (entry.change, entry.previous) != (change, found[-1].digest if found else None):
                raise Tampered(f"{path} does not follow the entry before it.")
            found.append(entry)
        if (lease := self._leases and self._leases.held.get(change)) and lease.entries is None:
            lease.entries = len(found)
        return found

    def append(self, change: str, stage: str, record: str, attachments: dict[str, str]) -> None:
        self.refresh(change)
        entries = self.entries(change)
        entry = Entry(
            change=change,
            previous=entries[-1].digest if entries else None,
            stage=stage,
            record=record,
            attachments=attachments,
            at=datetime.now(UTC).replace(microsecond=0),
        )
        if self._leases:
            self._leases.confirm(change)
        # In a bucket the position alone is the name, so that two hosts contend for one key.
        label = "" if self._leases else f"-{stage}"
        name = f"{change}/{len(entries) + 1:06}{label}.json"
        # An earlier holder's write can land late, after this one has read the journal and decided.
        lease = self._leases and self._leases.held.get(change)
        is_overtaken = lease and lease.entries != len(entries)
        if is_overtaken or not self._folder.create(name, entry.sealed()):
            raise EnvironmentFailure(f"Another run added to {change} meanwhile. Try again.")
        if lease:
            lease.entries = len(entries) + 1
        if self._surveyed is not None:
            self._surveyed[change] = {}
