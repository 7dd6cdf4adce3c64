"""Where state lives: the store, the inbox, and each change's readable copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rehearsal_pipeline.stages.settings import (
    CONFIG_NAME,
    Settings,
    config_file,
    load_sealed,
    load_settings,
)
from rehearsal_pipeline.store.store import Store


class Workspace:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.home = settings.path(settings.home)
        self.store = Store(self.home)
        self.inbox = self.home / "inbox"

    @classmethod
    def open(cls) -> "Workspace":
        return cls(load_settings(config_file()))

    def demo_folder(self, change: str) -> Path:
        return self.home / "demo" / change

    def settings_for(self, change: str) -> Settings:
        """A demo brings its own shop, catalog and signers."""
        own = self.demo_folder(change) / CONFIG_NAME
        return load_sealed(own) if own.exists() else self.settings

    def out_folder(self, change: str) -> Path:
        return self.home / "out" / change

    @contextmanager
    def lock(self, change: str) -> Iterator[None]:
        """Runs from the command line skip Dagster's queue, so the store needs its own guard."""
        with self._lock_of(change):
            yield

    def is_locked(self, change: str) -> bool:
        try:
            with self._lock_of(change).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def _lock_of(self, change: str) -> FileLock:
        self.store.journal.entries(change)  # refuses an id that is no safe file name
        return FileLock(self.home / "locks" / f"{change}.lock")
