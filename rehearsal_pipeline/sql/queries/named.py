"""Files of named queries, as sqlc, aiosql, yesql, PgTyped and HugSQL keep them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.sql import script

_HEADER = re.compile(
    r"""^[ \t\ufeff]*(?:
      (?:--|/\*)[ \t]*name[ \t]*:[ \t]*(?P<sqlc>[\w-]+)  # aiosql and yesql spell it so too
    | /\*[\s*]*@name\s+(?P<pgtyped>\w+)
    | (?:--|/\*)\s*:(?P<kind>name|snip)-?[ \t]+(?P<hugsql>[^\s*]+)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_QUOTED = r"""'(?:[^']|'')*'|"[^"]*"|--[^\n]*|/\*.*?\*/"""
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED}|\$(\w*)\$.*?\$\1\$", re.DOTALL)
_PGTYPED_FIELDS = re.compile(r"@param\s+(\w+)\s*->\s*\(\s*\(?([\w!,\s]+)\)")
_HUGSQL = re.compile(
    rf"""(?P<clojure>--~[^\n]*|/\*~.*?\*/)|{_QUOTED}|\\:|::
    |(?<!\w):(?:(?P<type>[a-z]+)\*?:(?!:))?(?P<name>[A-Za-z_](?:[\w./?!-]*[\w?!])?)""",
    re.DOTALL | re.VERBOSE,
)
_HUGSQL_TEXT = ("i", "identifier", "sql", "snip", "sqlvec", "frag")
_ROWS = re.compile(
    r"(?i)(\(([\w\s,\"]+)\)\s*values\s+)(?::(\w+)!?|(?:\$\{|<)(\w+)[}>])"
    r"(?=\s*(?:\Z|;|on\b|returning\b))"
)


@dataclass(frozen=True)
class NamedQuery:
    name: str  # empty for the statements above the first name
    line: int
    written: str  # its part of the file, from its header on
    sql: str  # with what only its tool understands spelled out


def named_queries(text: str) -> list[NamedQuery]:
    """Empty if the file names none."""
    headers = list(_headers(text))
    if not headers:
        return []
    ends = [*(header.start() for header in headers[1:]), len(text)]
    above = text[: headers[0].start()]
    queries = [NamedQuery("", 1, above, above)] if any(script.split(above)) else []
    parts = [
        (header, text[header.start() : end]) for header, end in zip(headers, ends, strict=True)
    ]
    line, counted = 1, 0
    for header, written in parts:
        line, counted = line + text.count("\n", counted, header.start()), header.start()
        if header["hugsql"]:
            # A snippet may go anywhere in a statement, on any table that it names.
            sql = _from_hugsql(written) + ("${snippet}" if header["kind"] == "snip" else "")
        else:
            sql = _from_pgtyped(written) if header["pgtyped"] else _from_aiosql(written)
        name = header["sqlc"] or header["pgtyped"] or header["hugsql"]
        queries.append(NamedQuery(name, line, written, sql))
    return queries


def name_in(sql: str) -> str | None:
    """The name in the header that the statement starts with, as in code that sqlc generated."""
    header = _HEADER.match(sql)
    return header["sqlc"] if header else None


def with_one_row(sql: str) -> str:
    """Spell out the placeholder that stands for all the rows of an INSERT."""

    def row(found: re.Match[str]) -> str:
        name, columns = found[3] or found[4], range(1, found[2].count(",") + 2)
        return f"{found[1]}({', '.join(f':{name}_{number}' for number in columns)})"

    return _ROWS.sub(row, sql)


def _headers(text: str) -> Iterator[re.Match[str]]:
    """Those that start a comment, and are not inside another comment or a string."""
    if not _HEADER.search(text):
        return
    starts = {found.start() for found in _QUOTED_OR_COMMENT.finditer(text)}
    for header in _HEADER.finditer(text):
        if header.end() - len(header[0].lstrip(" \t\ufeff")) in starts:
            yield header


def _from_aiosql(written: str) -> str:
    """`:user.name` is an attribute of a parameter."""
    attribute = rf"(?s){_QUOTED}|(?<![:\w]):(\w+)\.(\w+)"
    return re.sub(attribute, lambda m: f":{m[1]}_{m[2]}" if m[1] else m[0], written)


def _from_pgtyped(written: str) -> str:
    """A parameter that the header gives fields stands for a row, or for a list of rows."""
    header, end, sql = written.partition("*/")
    for name, fields in _PGTYPED_FIELDS.findall(header):
        row = ", ".join(f":{name}_{field}" for field in re.findall(r"\w+", fields))
        sql = re.sub(rf"(?i)(\bin\s*):{name}\b!?", rf"\1(({row}))", sql)
        sql = re.sub(rf"(?<!:):{name}\b!?", f"({row})", sql)
    return header + end + sql


def _from_hugsql(written: str) -> str:
    def plain(found: re.Match[str]) -> str:
        if code := found["clojure"]:  # it may give any SQL, and its strings show some of that
            strings = " ".join(re.findall(r'"((?:[^"\\]|\\.)*)"', code))
            return f"${{clojure}} {_from_hugsql(strings)}" + "\n" * code.count("\n")
        if not found["name"]:
            return ":" if found[0] == "\\:" else found[0]
        name = re.sub(r"\W", "_", found["name"])
        return f"${{{name}}}" if found["type"] in _HUGSQL_TEXT else f":{name}"

    return with_one_row(_HUGSQL.sub(plain, written))
