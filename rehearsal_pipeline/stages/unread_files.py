"""Files among the queries that are not SQL, and may yet hold a statement on the changed table."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from rehearsal_pipeline.impact.reach import Reach
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.evidence import Gap
from rehearsal_pipeline.model.files import MIB

MAX_SEARCHED_BYTES = 64 * MIB
_MAX_NAMED = 20
_PROSE_SUFFIXES = (".md", ".markdown", ".rst", ".adoc")
_PROSE_NAMES = ("readme", "license", "licence", "changelog", "notice", "contributing", "authors")
_PACKED_SUFFIXES = (".gz", ".tgz", ".zip", ".bz2", ".xz", ".zst", ".7z", ".lz4", ".jar")
_VERB = re.compile(r"\b(?:select|insert|update|delete|merge|copy|call|truncate|join)\b")
# As in f"SELECT total FROM {table}", or "... FROM " + table.
_BUILT_NAME = re.compile(
    r"""\b(?:from|join|into|update)\s+(?:[\w"]+\.)?(?:[{%$#]|["'`]\s*[+.|,])"""
)


def unread_files(files: Mapping[str, Path], reach: Reach) -> Iterator[Gap]:
    """Only their names are reported: a log's lines hold values."""
    named = sorted(name for name, path in files.items() if _may_use_table(path, reach))
    table = reach.target.table.qualified
    if len(named) > _MAX_NAMED:
        named[_MAX_NAMED:] = [f"Each of {len(named) - _MAX_NAMED:,} more files"]
    for name in named:
        text = (
            f"{name} is not a SQL file, so it was not read, and it may hold a statement on "
            f"{table}. Give its statements as .sql files, in its place."
        )
        yield Gap(severity="missing", code="file_not_read", text=text)


def is_prose(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(_PROSE_SUFFIXES) or name.partition(".")[0] in _PROSE_NAMES


def _may_use_table(path: Path, reach: Reach) -> bool:
    try:
        if path.suffix.lower() in _PACKED_SUFFIXES or path.stat().st_size > MAX_SEARCHED_BYTES:
            return True
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    # It is only searched for names. Without its zero bytes, UTF-16 shows them too.
    text = content.replace(b"\0", b"").decode(errors="replace").lower()
    text = re.sub(r"\\[nrt]", " ", text)  # a line break, as code and JSON spell it
    names_column = _names_any(text, reach.target.names)
    if _names_any(text, reach.read_names | reach.written_names):
        return names_column or bool(_VERB.search(text))
    return names_column and bool(_VERB.search(text) and _BUILT_NAME.search(text))


def _names_any(text: str, names: set[str]) -> bool:
    present = [re.escape(name.lower()) for name in names if name.lower() in text]
    return bool(present and re.search(rf"(?<!\w)(?:{'|'.join(present)})(?!\w)", text))
