"""Local copies of what a bucket holds and never rewrites."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class Cache:
    """Copies on the local disk. One that is lost, damaged or unwritable only costs a request."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    def turn_off(self) -> None:
        self._folder = None

    def read(self, key: str, fetch: Callable[[], bytes]) -> bytes:
        if self._folder is None:
            return fetch()
        path = self._folder / hashlib.sha256(key.encode()).hexdigest()
        with suppress(OSError):
            kept = path.read_bytes()
            if hashlib.sha256(kept[32:]).digest() == kept[:32]:
                return kept[32:]
        data = fetch()
        with suppress(OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(data).digest() + data)
        return data
