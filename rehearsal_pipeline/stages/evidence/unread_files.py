"""Files among the queries that are not SQL, and may yet contain a statement on the table."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Gap
from rehearsal_pipeline.sql.queries.templates import included_files
from rehearsal_pipeline.stages.evidence.gaps import many_missing, missing
from rehearsal_pipeline.stages.evidence.query_files import QueryFiles

MAX_SEARCHED_BYTES = 64 * MIB
_PACKED_SUFFIXES = (".gz", ".tgz", ".zip", ".bz2", ".xz", ".zst", ".7z", ".lz4", ".jar", ".xlsx")
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".json")
# Line breaks and quotes as code and JSON spell them, and a terminal's colours.
_ESCAPE = re.compile(r"\\[nrt]|(?:\x1b|\\e|\\u001b)\[[\d;]*m|\\u00[0-9a-fA-F]{2}")
_VERB = re.compile(r"\b(?:select|insert|update|delete|merge|copy|call|truncate|join)\b")
# As in f"SELECT total FROM {table}", or "... FROM " + table.
_BUILT_NAME = re.compile(
    r"""\b(?:from|join|into|update)\s+(?:[\w"]+\.)?"?(?:[{%$#]|["'`]\s*[+.|,])"""
)


def unread_files(files: QueryFiles, reach: Reach) -> list[Gap]:
    """Only their names are reported, since a log's lines contain values."""
    table = reach.target.table_in_words
    texts = [
        message("gap_file_not_sql", path=name, table=table)
        for name, path in sorted(files.unread.items())
        if _may_use_table(path, files.unread_bytes.get(name), reach)
    ]
    return many_missing(
        "file_not_read", texts, lambda more: message("gap_more_files", files=more, table=table)
    )


def missing_includes(queries: Sequence[Consumer]) -> Iterator[Gap]:
    """An included file that is among the queries is judged by itself."""
    given = {PurePath(query.path or "").name for query in queries}
    for query in queries:
        if "\\i" not in query.definition and "{%" not in query.definition:
            continue
        # The name in the include is left out of the gap, since it may be a machine's path.
        if any(PurePath(name).name not in given for name in included_files(query.definition)):
            yield missing("file_not_read", message("gap_include_not_read", path=query.path))


def _may_use_table(path: Path, content: bytes | None, reach: Reach) -> bool:
    """`content` is the file's, if it is still in memory."""
    if path.suffix.lower() in _PACKED_SUFFIXES:
        return True
    if content is None:
        try:
            if path.stat().st_size > MAX_SEARCHED_BYTES:
                return True
            content = path.read_bytes()
        except OSError as error:
            raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error
    # It is only searched for names. Without its zero bytes, UTF-16 shows them too.
    written = _ESCAPE.sub(" ", content.replace(b"\0", b"").decode(errors="replace"))
    text = written.lower()
    target = reach.target
    names_column = not target.old or _names_any(text, target.names | {target.old.replace("_", "")})
    if _names_any(text, reach.read_names | reach.written_names):
        is_settings = path.suffix.lower() in _SETTINGS_SUFFIXES  # which may name a query file
        return not is_settings or bool(target.old and names_column) or bool(_VERB.search(text))
    if not names_column:
        return False
    if _VERB.search(text) and _BUILT_NAME.search(text):
        return True
    return any(re.search(_model_of(table.name), written) for table in reach.changed_tables)


def _model_of(table: str) -> str:
    """A pattern for the class that an ORM would map to a table, as `OrderItem` to order_items."""
    stem = re.sub(r"(?:ies|es|s)\Z", "", table)
    name = "".join(word[:1].upper() + word[1:] for word in stem.split("_"))
    return rf"\b{re.escape(name)}(?:y|e|ies|es|s)?\b(?!\s+[Bb]y\b)"


def _names_any(text: str, names: set[str]) -> bool:
    present = [re.escape(name.lower()) for name in names if name.lower() in text]
    return bool(present and re.search(rf"(?<!\w)(?:{'|'.join(present)})(?!\w)", text))
