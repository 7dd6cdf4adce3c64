"""Files among the queries that are not SQL, and may yet hold a statement on the changed table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.sql.queries.templates import included_files

MAX_SEARCHED_BYTES = 64 * MIB
_MAX_NAMED = 20
_PROSE_SUFFIXES = (".md", ".markdown", ".rst", ".adoc")
_PROSE_NAMES = ("readme", "license", "licence", "changelog", "notice", "contributing", "authors")
_PACKED_SUFFIXES = (".gz", ".tgz", ".zip", ".bz2", ".xz", ".zst", ".7z", ".lz4", ".jar", ".xlsx")
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".json")
# Line breaks and quotes as code and JSON spell them, and a terminal's colours.
_ESCAPE = re.compile(r"\\[nrt]|(?:\x1b|\\e|\\u001b)\[[\d;]*m|\\u00[0-9a-fA-F]{2}")
_VERB = re.compile(r"\b(?:select|insert|update|delete|merge|copy|call|truncate|join)\b")
# As in f"SELECT total FROM {table}", or "... FROM " + table.
_BUILT_NAME = re.compile(
    r"""\b(?:from|join|into|update)\s+(?:[\w"]+\.)?"?(?:[{%$#]|["'`]\s*[+.|,])"""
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


def missing_includes(queries: Sequence[Consumer]) -> Iterator[Gap]:
    """An included file that is among the queries is judged by itself."""
    given = {PurePath(query.path or "").name for query in queries}
    for query in queries:
        is_plain = "\\i" not in query.definition and "{%" not in query.definition
        names = () if is_plain else included_files(query.definition)
        if any(PurePath(name).name not in given for name in names):
            text = f"{query.path} includes a file that was not read. Give that with --queries too."
            yield Gap(severity="missing", code="file_not_read", text=text)


def is_prose(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(_PROSE_SUFFIXES) or name.removesuffix(".txt") in _PROSE_NAMES


def _may_use_table(path: Path, reach: Reach) -> bool:
    try:
        if path.suffix.lower() in _PACKED_SUFFIXES or path.stat().st_size > MAX_SEARCHED_BYTES:
            return True
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    # It is only searched for names. Without its zero bytes, UTF-16 shows them too.
    written = _ESCAPE.sub(" ", content.replace(b"\0", b"").decode(errors="replace"))
    text, target = written.lower(), reach.target
    names_column = _names_any(text, target.names | {target.old.replace("_", "")})
    if _names_any(text, reach.read_names | reach.written_names):
        is_settings = path.suffix.lower() in _SETTINGS_SUFFIXES  # which may name a query file
        return not is_settings or names_column or bool(_VERB.search(text))
    builds_name = _VERB.search(text) and _BUILT_NAME.search(text)
    return names_column and bool(builds_name or re.search(_model_of(target.table.name), written))


def _model_of(table: str) -> str:
    """A pattern for the class that an ORM would map to it, as `OrderItem` to order_items."""
    stem = re.sub(r"(?:ies|es|s)\Z", "", table)
    name = "".join(word[:1].upper() + word[1:] for word in stem.split("_"))
    return rf"\b{re.escape(name)}(?:y|e|ies|es|s)?\b(?!\s+[Bb]y\b)"


def _names_any(text: str, names: set[str]) -> bool:
    present = [re.escape(name.lower()) for name in names if name.lower() in text]
    return bool(present and re.search(rf"(?<!\w)(?:{'|'.join(present)})(?!\w)", text))
