"""Reading the files that users hand over, and writing ours."""

import fcntl
import io
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rehearsal_pipeline.model.errors import InvalidInput

KIB = 1024
MIB = 1024 * KIB
STANDARD_INPUT = "-"  # as a source
_DRAFTS = f".{'?' * 32}.draft"


def read_text(path: Path, limit: int, *, verbatim: bool = False) -> str:
    """`verbatim` is for files that we patch: only UTF-8, with its byte-order mark and line ends."""
    data = read_bytes(path, limit)
    return decode(data, path, "utf-8", newline="") if verbatim else decode(data, path)


def read_query_text(path: Path, limit: int) -> tuple[str, bool]:
    """The text, and whether a patch of it fits the file. git takes UTF-16 for binary."""
    data = read_bytes(path, limit)
    if b"\0" in data:
        return decode(data, path), False
    return decode(data, path, "utf-8", newline=""), True


def read_bytes(path: Path, limit: int) -> bytes:
    stated = f"{limit // MIB:,} MiB" if limit >= MIB else f"{limit // KIB:,} KiB"
    too_large = InvalidInput(f"{path} is larger than the limit of {stated}.")
    try:
        if (size := path.stat().st_size) > limit:
            raise too_large
        with path.open("rb") as file:
            data = file.read(-1 if size else limit + 1)  # a pipe has no size, and may never end
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise too_large
    return data


def decode(data: bytes, path: Path, codec: str | None = None, newline: str | None = None) -> str:
    """Without a `codec`, by the byte-order mark. What has none is UTF-8."""
    not_text = InvalidInput(f"{path} is not UTF-8 text. Save or dump it as plain UTF-8.")
    codec = codec or json.detect_encoding(data)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), codec, newline=newline).read()
    except UnicodeError as error:
        raise not_text from error
    if "\0" in text:
        raise not_text
    return text


def write_atomically(path: Path, data: bytes, scratch: Path | None = None) -> None:
    with replacing(path, scratch) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """A reader sees the old content or the new, never a part. `scratch` holds the draft."""
    for folder in (path.parent, scratch or path.parent):
        folder.mkdir(parents=True, exist_ok=True)
    _sweep_drafts(scratch or path.parent)
    try:
        with _draft_in(scratch or path.parent) as (draft, file):
            yield file
            file.flush()
            draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write names no file
        raise


@contextmanager
def _draft_in(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """It is locked for as long as its writer lives."""
    while True:
        draft = folder / f".{uuid.uuid4().hex}.draft"
        try:
            with draft.open("xb") as file:
                with suppress(OSError):  # where nothing can be locked, nothing is swept either
                    fcntl.flock(file, fcntl.LOCK_EX)
                if draft.exists():  # or else it was swept before we had the lock
                    yield draft, file
                    return
        finally:
            draft.unlink(missing_ok=True)


def _sweep_drafts(folder: Path) -> None:
    """Those of writers that were killed."""
    for draft in folder.glob(_DRAFTS):
        with suppress(OSError):
            if draft.is_file():
                with draft.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()
