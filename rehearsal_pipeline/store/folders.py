"""What the store asks of a disk or a bucket."""

import glob
import os
from contextlib import suppress
from pathlib import Path
from typing import Protocol, Self

from rehearsal_pipeline.model.files import write_atomically


class Place(Protocol):
    """The part of `pathlib.Path` that a key in a bucket has too."""

    @property
    def name(self) -> str: ...

    def __truediv__(self, name: str, /) -> Self: ...

    def exists(self) -> bool: ...

    def read_bytes(self) -> bytes: ...


class Folder(Protocol):
    @property
    def root(self) -> Place: ...

    def listing(self, pattern: str) -> dict[str, str]:
        """The names that match, in order, each with a tag that changes if its bytes do."""

    def subfolders(self) -> list[str]:
        """Those that hold records."""

    def create(self, name: str, data: bytes) -> bool:
        """False, with nothing written, if the name is taken."""


class LocalFolder:
    def __init__(self, root: Path, scratch: Path, mode: int = 0o777) -> None:
        self.root, self._scratch, self._mode = root, scratch, mode

    def listing(self, pattern: str) -> dict[str, str]:
        """Without pathlib, which takes several times as long for a large store."""
        tags = {}
        for name in sorted(glob.glob(pattern, root_dir=self.root, include_hidden=True)):  # noqa: PTH207
            with suppress(FileNotFoundError):  # a draft
                stat = os.stat(f"{self.root}/{name}")  # noqa: PTH116
                tags[name] = f"{stat.st_size} {stat.st_ctime_ns}"
        return tags

    def subfolders(self) -> list[str]:
        return [path.name for path in self.root.glob("*") if any(path.glob("*.json"))]

    def create(self, name: str, data: bytes) -> bool:
        if (self.root / name).exists():
            return False
        self.root.mkdir(self._mode, parents=True, exist_ok=True)
        write_atomically(self.root / name, data, self._scratch)
        return True
