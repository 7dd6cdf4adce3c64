"""This host's readable copies under `out/`, which other hosts of a shared store leave behind."""

from contextlib import suppress
from pathlib import Path

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.files import write_atomically
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.report.stopped_script import MIGRATION
from rehearsal_pipeline.store.store import Store

_REPORT = "report.html"
_PLANNING = {"request", "evidence", "impact", "packet"}


class Copies:
    def __init__(self, home: Path, store: Store) -> None:
        self._home, self._store = home, store

    def folder(self, change: str) -> Path:
        """Rid of outdated copies, which must neither be deployed nor pass for somebody's edit."""
        folder = self._home / "out" / change
        if self._store.leases and change and folder.is_dir():
            for name in self._outdated(change):
                with suppress(FileNotFoundError):
                    if self.is_ours(folder / name):
                        (folder / name).unlink()
        return folder

    def is_ours(self, copy: Path) -> bool:
        return self._store.objects.path(digest_of(copy.read_bytes()), copy.name).exists()

    def note_written(self, change: str, entries: int) -> None:
        if self._store.leases:
            write_atomically(self._home / "copied" / change, str(entries).encode())

    def _outdated(self, change: str) -> tuple[str, ...]:
        written = 0
        with suppress(FileNotFoundError, ValueError):
            written = int((self._home / "copied" / change).read_bytes())
        since = {entry.stage for entry in self._store.journal.entries(change)[written:]}
        if since & _PLANNING:
            return (*ARTIFACTS, _REPORT)
        return (_REPORT, MIGRATION) if since else ()  # both follow the verdict
