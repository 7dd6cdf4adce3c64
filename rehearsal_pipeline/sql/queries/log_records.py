"""Cut a PostgreSQL log into records. Each line may be in stderr, csvlog or jsonlog, or in none."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from typing import Literal

MAX_RECORD = 8 * 1024 * 1024  # characters

Kind = Literal[
    "ran",  # to its end
    "sent",  # and it may yet be refused
    "seen",  # without a call to count: it was prepared, or it failed on its rows
    "refused",  # for its syntax or a name in it
    "unread",  # any text
]
Entry = tuple[Kind, str, str | None]  # with the text and the role

_SEVERITY = re.compile(
    r"(LOG|STATEMENT|DETAIL|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|HINT|CONTEXT|QUERY|LOCATION"
    r"|BACKTRACE|DEBUG)\Z"
)
_CSV_START = re.compile(
    r'\d{4}-\d\d-\d\d[^,\n]{0,30},(?:"[^"\n]*")?,(?:(?:"[^"\n]*")?,\d+,(?:"[^"\n]*")?,[0-9a-f]+\.)'
)
_CSV_USER, _CSV_SEVERITY, _CSV_MESSAGE, _CSV_DETAIL, _CSV_QUERY, _CSV_FIELDS = 1, 11, 13, 14, 19, 23
_STATEMENT = re.compile(
    r"(?:00000: )?(?P<ran>duration: [\d.]+ ms  )?"
    r"(?:(?P<seen>execute fetch from|parse|bind) .*?|statement|execute .*?): "
)
# As `user=%u` and `%u@%d` leave it in a line's prefix.
_ROLE = re.compile(r"\b(?:user|usr|u)=([^\s,\]\[]+)|(?<![^\s:\[])([^\s:\[\]]+)@[^\s@]")
# Other messages that quote a statement: those of pgaudit and auto_explain, or in another language.
_QUOTES_SQL = re.compile(r"(?i)\b(?:select|insert into|update \S+ set|delete from)\s")
_END_OF_SQL = re.compile(r"(?i)\b(?:from|where|values|set)\s")
_NAME_ERROR = re.compile(
    r"(?:\w{5}: )?(?:syntax error|(?:column|relation) .* does not exist|.* FROM-clause entry)"
)


def entries(lines: Iterable[str]) -> Iterator[Entry]:
    """The statements, and the lines that could not be read. The server's other messages go."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD))
    error = ""
    for kind, text, at in _records(lines):
        if kind == "stderr":
            message = text[at + 3 :].replace("\n\t", "\n")
            if text.endswith("LOG", 0, at):
                if entry := _logged(message, _role_in(text[:at])):
                    yield entry
                elif _END_OF_SQL.search(text, 0, at):  # a record whose start is cut off
                    yield "unread", text, None
            elif text.endswith("ERROR", 0, at):
                error = message
            elif text.endswith("STATEMENT", 0, at):
                yield _failed(message, error, _role_in(text[:at]))
                error = ""
            elif message.startswith("prepare: "):
                yield "seen", message.removeprefix("prepare: "), _role_in(text[:at])
        elif fields := _csv(text) if kind == "csv" else _json(text) if kind == "json" else None:
            yield from _of_fields(*fields)
        elif text.strip():
            yield "unread", text, None


def _records(lines: Iterable[str]) -> Iterator[tuple[str, str, int]]:
    """The format and the text of each, and for stderr where its severity ends."""
    kind, at, size, quotes = "", 0, 0, 0
    held: list[str] = []
    for line in lines:
        if held:
            if kind == "stderr":
                goes_on = line[0] == "\t"
            else:
                goes_on = quotes % 2 == 1 and not _CSV_START.match(line)
                quotes += line.count('"') if goes_on else 0
            if goes_on and size < MAX_RECORD:
                held.append(line)
                size += len(line)
                continue
            yield "" if goes_on else _if_whole(kind, held, quotes), "".join(held), at
            held = []
        if line[0] == "{":
            yield "json", line, 0
        elif "," in line[:41] and _CSV_START.match(line):
            kind, held, size, quotes = "csv", [line], len(line), line.count('"')
        elif line[0] != "\t" and (at := _end_of_severity(line)):
            kind, held, size, quotes = "stderr", [line], len(line), 0
        else:
            yield "", line, 0
    if held:
        yield _if_whole(kind, held, quotes), "".join(held), at


def _if_whole(kind: str, lines: list[str], quotes: int) -> str:
    """The server ends each record with a line break. Half a statement may still parse."""
    is_whole = lines[-1][-1] in "\n;" if kind == "stderr" else quotes % 2 == 0
    return kind if is_whole else ""


def _end_of_severity(line: str) -> int:
    at = line.find(":  ", 0, 1000)
    while at > 0 and not line.endswith("LOG", 0, at):
        if _SEVERITY.search(line, max(at - 9, 0), at):
            break
        at = line.find(":  ", at + 1, 1000)
    return max(at, 0)


def _role_in(prefix: str) -> str | None:
    found = _ROLE.search(prefix) if "@" in prefix or "=" in prefix else None
    return found[1] or found[2] if found else None


def _logged(message: str, role: str | None) -> Entry | None:
    if found := _STATEMENT.match(message):
        kind: Kind = "seen" if found["seen"] else "ran" if found["ran"] else "sent"
        return kind, message[found.end() :], role
    return ("unread", message, None) if _QUOTES_SQL.search(message) else None


def _failed(statement: str, error: str, role: str | None) -> Entry:
    return "refused" if _NAME_ERROR.match(error) else "seen", statement, role


def _of_fields(role: str, severity: str, message: str, detail: str, failed: str) -> Iterator[Entry]:
    if severity == "LOG" and (entry := _logged(message, role or None)):
        yield entry
    elif failed:
        yield _failed(failed, message, role or None)
    if detail.startswith("prepare: "):
        yield "seen", detail.removeprefix("prepare: "), role or None


def _csv(text: str) -> list[str] | None:
    try:
        row = next(csv.reader([text]))
    except csv.Error:
        return None
    wanted = (_CSV_USER, _CSV_SEVERITY, _CSV_MESSAGE, _CSV_DETAIL, _CSV_QUERY)
    return [row[index] for index in wanted] if len(row) >= _CSV_FIELDS else None


def _json(text: str) -> list[str] | None:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return None
    keys = ("user", "error_severity", "message", "detail", "statement")
    return [str(record.get(key, "")) for key in keys] if "error_severity" in record else None
