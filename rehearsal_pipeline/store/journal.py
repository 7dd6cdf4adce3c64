"""What happened to each change, as a chain of entries that only grows."""

import json
from datetime import UTC, datetime
from pathlib import Path

import rfc8785

from rehearsal_pipeline.model.base import Frozen, digest_of
from rehearsal_pipeline.model.errors import InvalidInput, Tampered
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.request import CHANGE_ID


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


class Journal:
    """Callers hold the change's lock while they append."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self._root, self._scratch = root, scratch

    def changes(self) -> list[str]:
        found = (path.parent.name for path in self._root.glob("*/*.json"))
        return sorted({change for change in found if CHANGE_ID.fullmatch(change)})

    def _folder(self, change: str) -> Path:
        if not CHANGE_ID.fullmatch(change):
            raise InvalidInput(f"{change!r} is not a change id.")
        return self._root / change

    def entries(self, change: str) -> list[Entry]:
        found: list[Entry] = []
        for path in sorted(self._folder(change).glob("*.json")):
            data = path.read_bytes()
            try:
                entry = Entry.model_validate(json.loads(data)["entry"])
            except (ValueError, KeyError, TypeError):
                raise Tampered(f"{path} is not a journal entry.") from None
            if entry.sealed() != data:
                raise Tampered(f"{path} does not match its digest.")
            if (entry.change, entry.previous) != (change, found[-1].digest if found else None):
                raise Tampered(f"{path} does not follow the entry before it.")
            found.append(entry)
        return found

    def append(self, change: str, stage: str, record: str, attachments: dict[str, str]) -> None:
        entries = self.entries(change)
        entry = Entry(
            change=change,
            previous=entries[-1].digest if entries else None,
            stage=stage,
            record=record,
            attachments=attachments,
            at=datetime.now(UTC).replace(microsecond=0),
        )
        path = self._folder(change) / f"{len(entries) + 1:06}-{stage}.json"
        write_atomically(path, entry.sealed(), self._scratch)
