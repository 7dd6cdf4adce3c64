"""Files named after their own SHA-256. Nothing is ever rewritten."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.store.cache import Cache
from rehearsal_pipeline.store.folders import Folder, Place

_DIGEST = re.compile(r"sha256:([0-9a-f]{64})")
_NAME = re.compile(r"[a-z_]+\.[a-z]+")


class Objects:
    def __init__(self, folder: Folder, cache: Cache) -> None:
        self.root, self._folder, self._cache = folder.root, folder, cache

    def path(self, digest: str, name: str) -> Place:
        match = _DIGEST.fullmatch(digest)
        if not (match and _NAME.fullmatch(name)):
            raise Tampered(f"{digest!r} and {name!r} do not name a stored file.")
        return self.root / f"{match[1]}-{name}"

    def put(self, name: str, data: bytes) -> str:
        digest = digest_of(data)
        path = self.path(digest, name)
        if not self._folder.create(path.name, data):
            _checked(path, digest)
        return digest

    def get(self, digest: str, name: str) -> bytes:
        path = self.path(digest, name)
        return self._cache.read(str(path), lambda: _checked(path, digest))

    def files(self) -> list[Place]:
        return [self.root / name for name in self._folder.listing("*") if name[0] != "."]

    def faults(self) -> Iterator[str]:
        """This begins an audit, so from here on the whole store reads no cached copy."""
        self._cache.turn_off()
        for path in self.files():
            if digest_of(path.read_bytes()) != f"sha256:{path.name[:64]}":
                yield f"{path} does not match its digest."


def _checked(path: Place, digest: str) -> bytes:
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise Tampered(f"{path} is missing.") from None
    if digest_of(data) != digest:
        raise Tampered(f"{path} does not match its digest.")
    return data
