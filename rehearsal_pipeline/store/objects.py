"""Files named after their own SHA-256. Nothing is ever rewritten."""

import re
from collections.abc import Iterator
from pathlib import Path

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.files import write_atomically

_DIGEST = re.compile(r"sha256:([0-9a-f]{64})")
_NAME = re.compile(r"[a-z_]+\.[a-z]+")


class Objects:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root, self._scratch = root, scratch

    def path(self, digest: str, name: str) -> Path:
        match = _DIGEST.fullmatch(digest)
        if not (match and _NAME.fullmatch(name)):
            raise Tampered(f"{digest!r} and {name!r} do not name a stored file.")
        return self.root / f"{match[1]}-{name}"

    def put(self, name: str, data: bytes) -> str:
        digest = digest_of(data)
        if self.path(digest, name).exists():
            self.get(digest, name)
        else:
            write_atomically(self.path(digest, name), data, self._scratch)
        return digest

    def get(self, digest: str, name: str) -> bytes:
        path = self.path(digest, name)
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            raise Tampered(f"{path} is missing.") from None
        if digest_of(data) != digest:
            raise Tampered(f"{path} does not match its digest.")
        return data

    def files(self) -> list[Path]:
        return sorted(path for path in self.root.glob("*") if not path.name.startswith("."))

    def faults(self) -> Iterator[str]:
        for path in self.files():
            if digest_of(path.read_bytes()) != f"sha256:{path.name[:64]}":
                yield f"{path} does not match its digest."
