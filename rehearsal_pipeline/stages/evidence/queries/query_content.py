"""What one file among the queries holds. A file that has not changed is not parsed again."""

import hashlib
import json
import time
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import MIB, decode, read_bytes
from rehearsal_pipeline.sql.files.server_log import ServerLog, is_log_file, read_log
from rehearsal_pipeline.sql.queries.in_code import SourceFile
from rehearsal_pipeline.sql.queries.languages import language_of
from rehearsal_pipeline.sql.queries.named import NamedQuery, named_queries
from rehearsal_pipeline.sql.queries.recognize import is_all_sql, is_schema, is_server_log, sql_stem
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

MAX_QUERY_BYTES = 8 * MIB
_CLOCK_STEP = 2  # seconds, within which a file system may give two writes the same time


@dataclass(frozen=True)
class SqlFile:
    text: str  # without secrets
    named: list[NamedQuery]
    is_utf8: bool  # a patch cannot edit UTF-16, which git takes for binary
    is_schema: bool


@dataclass(frozen=True)
class CheckedQuery:
    """One that sqlx's macros have left in `.sqlx`."""

    sql: str


Content = SqlFile | CheckedQuery | SourceFile | ServerLog | None  # None if it is only searched


class ContentReader:
    """Reads one set of files, and takes over from the last reader what is still the same."""

    _last: dict[Hashable, Content] = {}

    def __init__(self) -> None:
        self._known = ContentReader._last
        self._read: dict[Hashable, Content] = {}

    def keep(self) -> None:
        ContentReader._last = self._read

    def read(self, path: Path) -> tuple[Content, bytes]:
        """With the bytes, unless there are too many."""
        key, data = _identity(path)
        self._read[key] = self._known[key] if key in self._known else _content(path, data)
        return self._read[key], data or b""


def _identity(path: Path) -> tuple[Hashable, bytes | None]:
    """Small files are told by their bytes. A large one is told by its times, once they are past."""
    try:
        data = read_bytes(path, MAX_QUERY_BYTES)
    except InvalidInput:
        if not path.is_file() or (stat := path.stat()).st_size <= MAX_QUERY_BYTES:
            if sql_stem(path.name) or language_of(path) or not path.is_file():
                raise
            return object(), None
        is_settled = time.time() - stat.st_ctime > _CLOCK_STEP
        times = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return (path, times) if is_settled else object(), None
    return (path, hashlib.sha256(data).digest()), data


def _content(path: Path, data: bytes | None) -> Content:
    language, is_sql_name = language_of(path), sql_stem(path.name) is not None
    may_be_log = not language and path.is_file()
    if is_sql_name and data is not None:  # nearly all are SQL, so they are not opened again
        may_be_log = may_be_log and (b"LOG" in data or b"\0" in data)
    if may_be_log and is_log_file(path):
        return read_log(path)
    try:
        data = read_bytes(path, MAX_QUERY_BYTES) if data is None else data
        is_utf8 = b"\0" not in data
        # A patch has to fit the file, so its byte-order mark and its line ends stay.
        text = decode(data, path, "utf-8", newline="") if is_utf8 else decode(data, path)
    except InvalidInput:
        if is_sql_name or not path.is_file():
            raise
        return None
    if language:
        return SourceFile(text, language)
    if path.suffix == ".json" and path.name.startswith("query-"):
        return _checked_query(text)
    if not is_server_log(text) if is_sql_name else is_all_sql(text):
        text = without_secrets(text)
        named = named_queries(text)
        return SqlFile(text, named, is_utf8, not named and is_schema(text, path.name))
    return None


def _checked_query(text: str) -> CheckedQuery | None:
    try:
        record = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or record.get("db_name", "PostgreSQL") != "PostgreSQL":
        return None
    sql = record.get("query")
    return CheckedQuery(without_secrets(sql)) if isinstance(sql, str) else None
