"""Split a script into statements the way psql does, without running any of its commands."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rehearsal_pipeline.sql.tokens import Token, scan

_END_OF_DATA = re.compile(r"^\\\.\r?$", re.MULTILINE)
_COPY_COMMAND = re.compile(r"(?i)\\copy\b.*\bfrom\s+stdin\b")
_LINE_END = re.compile(r"\n|\Z")
_COMMENT = re.compile(r"--[^\r\n]*|/\*")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
# Most statements of a dump: words, simple strings and balanced brackets. They need no tokens.
_FLAT = r"[\w \t\r\n,.:=<>*+]++|'[\w .]*+'"
_NESTED = rf"{_FLAT}|\((?:{_FLAT}|\((?:{_FLAT})*+\))*+\)"
_PLAIN = re.compile(rf"(?:[ \t\r\n]+|--[^\r\n]*)*+([A-Za-z](?:{_NESTED})*+);", re.ASCII)
_NOT_PLAIN = re.compile(r"(?i)atomic|stdin")
TRANSACTION_CONTROL = frozenset(
    {"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release"}
)


@dataclass(frozen=True)
class Statement:
    text: str
    start: int
    end: int  # after its semicolon and its rows
    line: int
    copy_data: str | None = None

    @property
    def is_psql_command(self) -> bool:
        return self.text.startswith("\\")


def split(script: str, *, inline_data: bool = True) -> Iterator[Statement]:
    """With `inline_data`, the lines after COPY ... FROM STDIN are its rows, as in a dump."""
    position, counted, line = 0, 0, 1
    while found := _next_statement(script, position):
        start, end, position, reads_stdin = found
        if start == end:
            continue
        line, counted = line + script.count("\n", counted, start), start
        data = None
        if reads_stdin:
            first = _end_of_line(script, position)
            if marker := _END_OF_DATA.search(script, first):
                data, position = script[first : marker.start()], marker.end()
            elif inline_data:
                data, position = script[first:], len(script)
        yield Statement(script[start:end], start, position, line, data)


def line_comments(script: str, statements: Iterable[Statement]) -> Iterator[re.Match[str]]:
    """Each `--` comment, and nothing like one in a string, a block comment or COPY's rows."""
    position = 0
    for statement in statements:
        yield from _comments_between(script, position, statement.start)
        if "--" in statement.text and not statement.is_psql_command:
            position = statement.start
            for token in scan(statement.text):
                yield from _comments_between(script, position, statement.start + token.start)
                position = statement.start + token.end
        has_rows = statement.copy_data is not None
        position = statement.end if has_rows else statement.start + len(statement.text)
    yield from _comments_between(script, position, len(script))


def _comments_between(script: str, position: int, end: int) -> Iterator[re.Match[str]]:
    """The line comments in a stretch of text that has no token but semicolons."""
    depth = 0
    while found := (_COMMENT_EDGE if depth else _COMMENT).search(script, position, end):
        position = found.end()
        if found[0].startswith("--"):
            yield found
        else:
            depth += 1 if found[0] == "/*" else -1


def _end_of_line(script: str, position: int) -> int:
    match = _LINE_END.search(script, position)
    return match.end() if match else len(script)


def _next_statement(script: str, position: int) -> tuple[int, int, int, bool] | None:
    """Its start and end, where to go on, and whether it is COPY ... FROM STDIN."""
    if (plain := _PLAIN.match(script, position)) and not _NOT_PLAIN.search(plain[1]):
        return plain.start(1), plain.start(1) + len(plain[1].rstrip()), plain.end(), False
    first: Token | None = None
    last: Token | None = None
    depth = blocks = 0
    reads_stdin = False
    for token in scan(script, position):
        key = token.key
        if key == "\\" and first is None:
            end = _end_of_line(script, token.start)
            command = script[token.start : end].rstrip()
            has_rows = bool(_COPY_COMMAND.match(command))
            return token.start, token.start + len(command), token.start + len(command), has_rows
        if key == "\\" and first and last:
            return first.start, last.end, token.start, reads_stdin
        if key == ";" and not depth and not blocks:
            if first and last:
                return first.start, last.end, token.end, reads_stdin
            return token.start, token.start, token.end, False
        first = first or token
        previous = last.key if last else ""
        if key in "()":
            depth = max(0, depth + (1 if key == "(" else -1))
        elif (previous, key) == ("begin", "atomic"):
            blocks += 1
        elif blocks and key in ("case", "end") and previous not in (".", "as"):
            blocks += 1 if key == "case" else -1
        elif (previous, key) == ("from", "stdin") and first.key == "copy":
            reads_stdin = True
        last = token
    return (first.start, last.end, len(script), reads_stdin) if first and last else None
