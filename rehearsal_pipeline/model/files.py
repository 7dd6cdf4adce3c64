"""Reading the files that users hand over, and writing ours."""

import os
import uuid
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput

KIB = 1024
MIB = 1024 * KIB


def read_text(path: Path, limit: int, *, verbatim: bool = False) -> str:
    """Read UTF-8. `verbatim` keeps the byte-order mark and line ends, for files we patch."""
    try:
        if path.stat().st_size > limit:
            raise InvalidInput(f"{path} is larger than the limit of {limit // KIB:,} KiB.")
        with path.open(
            encoding="utf-8" if verbatim else "utf-8-sig", newline="" if verbatim else None
        ) as file:
            text = file.read()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text. Save or dump it as plain UTF-8.") from error
    if "\0" in text:
        raise InvalidInput(f"{path} is not UTF-8 text. Save or dump it as plain UTF-8.")
    return text


def write_atomically(path: Path, data: bytes, scratch: Path | None = None) -> None:
    """A reader sees the old content or the new, never a part. `scratch` holds the draft."""
    for folder in (path.parent, scratch or path.parent):
        folder.mkdir(parents=True, exist_ok=True)
    draft = (scratch or path.parent) / f".{uuid.uuid4().hex}.draft"
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
