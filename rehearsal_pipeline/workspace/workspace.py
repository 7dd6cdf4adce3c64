"""Where state lives: the store, the inbox, and each change's readable copy."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import STANDARD_INPUT
from rehearsal_pipeline.store.journal import require_id
from rehearsal_pipeline.store.store import Store
from rehearsal_pipeline.workspace.copies import Copies
from rehearsal_pipeline.workspace.keeper import Keeper
from rehearsal_pipeline.workspace.settings import (
    CONFIG_NAME,
    Settings,
    config_file,
    load_sealed,
    load_settings,
)

if TYPE_CHECKING:
    from rehearsal_pipeline.operations.base import Operation
    from rehearsal_pipeline.operations.migration import Migration


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = settings.path(settings.home)
        self.store = Store(self.home, settings.store, settings.lock_lease)
        self.copies = Copies(self.home, self.store)
        self.inbox = self.home / "inbox"
        self.keeper: Keeper[Operation | Migration] = Keeper()

    @classmethod
    def open(cls) -> "Workspace":
        settings = load_settings(config_file())
        if STANDARD_INPUT in settings.source:
            raise InvalidInput(
                "The source `-` can be read only once, and a stored change reads its source again "
                "to notice drift. Set `source` to a file or a database. Only `check` takes `-`."
            )
        return cls(settings)

    def find(self, name: str | None) -> str:
        """With no name, the user's only change, whatever demos lie beside it."""
        if name is None and not self.settings.store:
            own = [c for c in self.store.journal.changes() if not self.demo_folder(c).exists()]
            name = own[0] if len(own) == 1 else None
        return self.store.find(name)

    def demo_folder(self, change: str) -> Path:
        if self.settings.store:  # another host would plan the demo against the real source
            raise InvalidInput("A demo cannot use a shared store. Run it without `store` set.")
        return self.home / "demo" / change

    def settings_for(self, change: str) -> Settings:
        """A demo brings its own shop, catalog and signers."""
        if self.settings.store:
            return self.settings
        own = self.demo_folder(change) / CONFIG_NAME
        return load_sealed(own) if own.exists() else self.settings

    def out_folder(self, change: str) -> Path:
        return self.copies.folder(change)

    @contextmanager
    def lock(self, change: str) -> Iterator[None]:
        """Runs from the command line skip Dagster's queue, so the store needs its own guard."""
        leases = self.store.leases
        with self._lock_of(change), leases.hold(change) if leases else nullcontext():
            self.store.journal.refresh(change)
            yield

    def is_locked(self, change: str) -> bool:
        if self.store.leases:
            return self.store.leases.is_held(require_id(change))
        try:
            with self._lock_of(change).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _lock_of(self, change: str) -> FileLock:
        return FileLock(self.home / "locks" / f"{require_id(change)}.lock")
