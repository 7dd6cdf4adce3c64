"""Reading the files that users hand over."""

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
