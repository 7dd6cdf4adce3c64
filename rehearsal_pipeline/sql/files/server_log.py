"""Read a PostgreSQL log as a stream, and keep each shape of statement once, without its values."""

import gzip
import io
import json
import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from urllib.parse import unquote

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import KIB, MIB
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.queries.log_records import MAX_RECORD, Kind, entries
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.queries.recognize import has_log_line, is_server_log, sql_stem
from rehearsal_pipeline.sql.redaction.authors import is_of_a_tool, uses_own_objects
from rehearsal_pipeline.sql.redaction.logged import (
    may_use_columns,
    names_in_unread,
    shape_of,
    view_made_by,
    with_lists_of_one,
)
from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.sql.tokens import words

# Past any of these limits, statements count as unread.
MAX_SHAPES = 50_000
MAX_PARSED = 64 * MIB  # of one example for each form of statement
MAX_STATEMENT = 256 * KIB  # without its values and its repeated rows
MAX_UNREAD_WORDS = 200_000
MAX_CALLERS = 10
MAX_ROLES = 20
_MAX_KEYS = 200_000
_LONG = 32 * KIB

_STRING = r"(?<=\b[eE])'(?:[^'\\]++|\\.|'')*+'|'[^']*+(?:''[^']*+)*+'"
_COMMENT = r"/\*.*?\*/|--[^\n]*+"
_KEPT = r"""(?:[^'"/$0-9-]++|(?<=[\w$])[0-9]++|"[^"]*+"|/(?!\*)|-(?!-)|\$(?![A-Za-z_]*+\$))*+"""
# Finds the text between the values and the comments. That is far quicker than any lexer.
_BETWEEN_VALUES = re.compile(rf"({_KEPT})(?:{_STRING}|[0-9][0-9.]*+|{_COMMENT}|(.+)|\Z)", re.DOTALL)
_VALUE = re.compile(
    rf"""("[^"]*+"|\$(\w*)\$.*?\$\2\$)|({_STRING})|{_COMMENT}|(\$[0-9]++|\b[0-9][0-9.]*+)""",
    re.DOTALL,
)
_REPEATED_ROW = re.compile(r"(?i)(\bvalues\s*(\((?:[^()]++|\([^()]*+\))*+\)))(?:\s*,\s*\2)++")
_REPEATED_ITEM = re.compile(
    r"(?i)((?:\bin\s*\(|\barray\s*\[)\s*([^,()\[\]]++))(?:,\s*\2(?=[,)\]]))++"
)
_TAG = re.compile(r"[*,] ?(controller|action|job|route)(?:='([^']*)'|:([\w/:]+))")
_CODE_NAME = re.compile(r"[A-Za-z_][\w.:/#-]{0,79}")
_ROUTE = re.compile(r"[\w/.:{}<>^$*-]{1,80}")
_SWITCHES_ROLE = re.compile(
    r"(?i)\bset\s+(?:local\s+|session\s+)?(?:role|authorization)\b|\bset_config\s*\("
)
# A piece of a statement has one of these, or is indented. Other programs' messages seldom are.
_OF_A_STATEMENT = re.compile(
    r"(?i)\b(?:select|insert|update|delete|merge|copy|call|from|join|where|statement)\b|\t|#011|^ "
)
_ESCAPE = re.compile(r"\\[nrt]|#01[12]|\x1b\[[\d;]*m")


@dataclass
class Shape:
    sql: str
    words: frozenset[str]
    uses_tables: bool  # other than PostgreSQL's own
    calls: int = 0
    roles: set[str | None] = field(default_factory=set)  # None where the log does not say
    callers: set[str] = field(default_factory=set)


@dataclass
class ServerLog:
    shapes: dict[str, Shape] = field(default_factory=dict)
    unread_lines: int = 0
    # The words of what was not read. They include values, so they are only ever searched.
    unread_words: set[str] = field(default_factory=set, repr=False)
    may_hide_anything: bool = False  # too much was not read to keep even the words


@dataclass(frozen=True)
class _Form:
    """What a statement's text comes to, whatever its values are."""

    shapes: tuple[Shape, ...] = ()
    is_unread: bool = False
    switches_role: bool = False


def is_log_file(path: Path) -> bool:
    """Going by its start. In a file that is named as a log, other text may come first."""
    is_named = bool(re.search(r"(?i)\blog\b", path.name)) and not sql_stem(path.name)
    try:
        with _opened(path) as file:
            head = ""
            # In pieces, since an archive that is cut gives nothing of the piece that it ends in.
            for piece in iter(partial(file.readline, 64 * KIB), ""):
                head += piece
                if has_log_line(piece) and (is_named or is_server_log(head[: 64 * KIB])):
                    return True
                if len(head) > (8 * MIB if is_named else 64 * KIB):
                    break
    except (EOFError, zlib.error, gzip.BadGzipFile):
        pass
    return False


def read_log(path: Path) -> ServerLog:
    tally = _Tally()
    with _opened(path) as file:
        for kind, text, role in entries(_lines(file, tally.log)):
            if kind == "unread":
                tally.add_unread(text)
            elif kind == "refused":
                tally.take_back(text)
            else:
                tally.add(text, role, kind)
    return tally.finished()


@contextmanager
def _opened(path: Path) -> Iterator[io.TextIOWrapper]:
    try:
        with path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            codec = json.detect_encoding(stream.peek(4)[:4])
            yield io.TextIOWrapper(stream, codec, errors="replace", newline="\n")
    except gzip.BadGzipFile:
        raise
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from error


def _lines(file: io.TextIOWrapper, log: ServerLog) -> Iterator[str]:
    try:
        yield from iter(partial(file.readline, MAX_RECORD), "")
    except EOFError:  # the archive is cut, in a line that is lost
        log.unread_lines += 1
    except (zlib.error, gzip.BadGzipFile):  # it is damaged, and nobody knows what follows
        log.unread_lines += 1
        log.may_hide_anything = True


class _Tally:
    def __init__(self) -> None:
        self.log = ServerLog()
        self._by_key: dict[int, _Form] = {}
        self._by_outline: dict[str, _Form] = {}
        self._parsed = 0
        self._switching: set[str | None] = set()  # logins that go on as another role
        self._views: set[str] = set()
        self._seen: set[str] = set()
        self._just_sent: deque[tuple[int, _Form]] = deque(maxlen=1000)

    def add(self, text: str, role: str | None, kind: Kind) -> None:
        key = hash(tuple(_BETWEEN_VALUES.findall(text)))
        form = self._by_key.get(key)
        if "rehearsal" in text and is_of_a_tool(text):  # its mark is a comment, which no key has
            return
        if form is None:
            if len(self._by_key) >= _MAX_KEYS:
                self._by_key.clear()
            form = self._by_key[key] = self._form_of(text)
        if form.is_unread:
            self.log.unread_lines += _count_lines(text)
        if form.switches_role and len(self._switching) < _MAX_KEYS:
            self._switching.add(role)
        caller = _caller(tuple(_TAG.findall(_comment_of(text)))) if "*/" in text else None
        if kind == "sent":
            self._just_sent.append((hash(text), form))
        for shape in form.shapes:
            if kind == "seen":
                self._seen.add(shape.sql)
            else:
                shape.calls += 1
            shape.roles.add(role if len(shape.roles) < MAX_ROLES or role in shape.roles else None)
            if caller and len(shape.callers) < MAX_CALLERS:
                shape.callers.add(caller)

    def take_back(self, text: str) -> None:
        """A mistyped statement is no consumer, and may have a value where a name should be."""
        key = hash(text)
        if sent := next((each for each in reversed(self._just_sent) if each[0] == key), None):
            self._just_sent.remove(sent)
            for shape in sent[1].shapes:
                shape.calls -= 1

    def add_unread(self, text: str) -> None:
        self.log.unread_lines += _count_lines(text)
        if _OF_A_STATEMENT.search(text := _ESCAPE.sub("\t", text)):
            self._note_words(text)

    def _note_words(self, text: str) -> None:
        if not self.log.may_hide_anything:
            self.log.unread_words.update(re.findall(r"[^\W\d][\w$]{0,62}", text.lower()))
            self.log.may_hide_anything = len(self.log.unread_words) > MAX_UNREAD_WORDS

    def _form_of(self, text: str) -> _Form:
        """Statements that differ only in the length of a list are parsed once too."""
        outline = _VALUE.sub(lambda m: m[1] or ("''" if m[3] else _number(m[4])), text)
        outline = _REPEATED_ITEM.sub(r"\1", _REPEATED_ROW.sub(r"\1", outline))
        if form := self._by_outline.get(outline):
            return form
        is_full = self._parsed > MAX_PARSED or len(self.log.shapes) >= MAX_SHAPES
        if is_full or len(outline) > MAX_STATEMENT:
            self._note_words(outline)
            return _Form(is_unread=True)
        example, numbers = text, count(1)
        if len(text) > max(_LONG, 2 * len(outline)):  # nearly all of it is values
            example = re.sub(r"\$1\b", lambda _: f"${next(numbers)}", outline)
        self._parsed += len(example) + 200  # what an entry takes besides
        self._by_outline[outline] = self._parse(example.replace("\r\n", "\n"))
        return self._by_outline[outline]

    def _parse(self, text: str) -> _Form:
        shapes, is_unread = [], False
        for statement in script.split(
            re.sub("[\0\ud800-\udfff]", "\ufffd", text), inline_data=False
        ):
            if is_of_a_tool(statement.text):
                continue
            sql = shape_of(statement.text)
            if sql and (try_parse(sql) or try_parse(for_server(sql))):
                shapes.append(self._shape(with_lists_of_one(sql)))
                if view_made_by(statement.text):
                    self._views.add(shapes[-1].sql)
            elif sql or may_use_columns(statement.text):
                is_unread = True
                self._note_words(" ".join(names_in_unread(statement.text)))
        return _Form(tuple(shapes), is_unread, bool(_SWITCHES_ROLE.search(text)))

    def _shape(self, sql: str) -> Shape:
        if sql not in self.log.shapes:
            named = frozenset(words(sql))
            is_plain = "pg_" not in sql and "information_schema" not in sql and "from" in named
            uses_tables = is_plain or uses_own_objects(sql, set(), set(), set())
            self.log.shapes[sql] = Shape(sql, named, uses_tables)
        return self.log.shapes[sql]

    def finished(self) -> ServerLog:
        for sql in self._views:  # one that was made once is judged as the database has it
            if self.log.shapes[sql].calls <= 1:
                del self.log.shapes[sql]
        for shape in list(self.log.shapes.values()):
            if not (shape.calls or shape.sql in self._seen):
                del self.log.shapes[shape.sql]
            shape.calls = shape.calls or 1
            shape.roles = {None if role in self._switching else role for role in shape.roles}
        return self.log


def _number(written: str | None) -> str:
    """What stands for a parameter, a number or else a comment."""
    return " " if not written else "$1" if written[0] == "$" else "1"


def _count_lines(text: str) -> int:
    return text.rstrip("\n").count("\n") + 1


def _comment_of(text: str) -> str:
    """The one that ends or starts the statement. One further in may be inside a value."""
    text = text.rstrip("; \r\n")
    if text.endswith("*/"):
        return text[text.rfind("/*") :]
    return text[: text.find("*/")] if text.startswith("/*") else ""


@lru_cache(4096)
def _caller(tags: tuple[tuple[str, str, str], ...]) -> str | None:
    """From sqlcommenter's tags, or marginalia's. The other tags hold ids of users and requests."""
    given = {key: unquote(quoted or bare) for key, quoted, bare in tags}
    names = (given.get(key, "") for key in ("controller", "job", "action"))
    code = "#".join(name for name in names if _CODE_NAME.fullmatch(name))
    route = given.get("route", "")
    if not _ROUTE.fullmatch(route):
        route = ""
    elif not re.search(
        r"[/.]:[A-Za-z_]|[{<]", route
    ):  # no pattern, so it may be a request's own path
        first, more = re.findall(r"\A(/?[A-Za-z_-]*)(.*)", route)[0]
        route = f"{first}…" if more.strip("/") else route
    return " ".join(filter(None, (code, route))) or None
