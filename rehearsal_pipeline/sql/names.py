"""Putting names and values into SQL as text, never as code."""

import hashlib
import re
import string
from functools import cache

NAME_BYTES = 63
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def fold(word: str) -> str:
    """Lower-case an unquoted name as PostgreSQL does, which is in ASCII letters only."""
    return word.lower() if word.isascii() else word.translate(_ASCII_LOWER)


def truncate(name: str, limit: int = NAME_BYTES) -> str:
    if len(name) * 4 <= limit:
        return name
    return name.encode(errors="replace")[:limit].decode(errors="ignore")


def quote(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def spell(*parts: str) -> str:
    """A name as a person would type it: quoted only where it has to be."""
    return ".".join(part if _is_plain(part) else quote(part) for part in parts)


@cache
def _is_plain(name: str) -> bool:
    import postgast
    from postgast import pg_query_pb2 as pb

    if not re.fullmatch(r"[a-z_\u00c0-\ufefe][a-z0-9_\u00c0-\ufefe]*", name):
        return False
    return postgast.scan(name).tokens[0].keyword_kind in (pb.NO_KEYWORD, pb.UNRESERVED_KEYWORD)


def literal(value: str | None) -> str:
    if value is None:
        return "NULL"
    quoted = "'" + value.replace("'", "''") + "'"
    return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted


def dollar_quote(body: str) -> str:
    tag = "$rehearsal$"
    while tag[:-1] in body:
        tag = tag[:-1] + "_$"
    return tag + body + tag


def comment(text: str) -> str:
    """One comment line. A line break in a name must not end it."""
    return "-- " + " ".join(text.split())


def fitted(name: str) -> str:
    """Shortened to what PostgreSQL allows, so that long names that begin alike stay apart."""
    if len(name.encode()) <= NAME_BYTES:
        return name
    return f"{truncate(name, NAME_BYTES - 7)}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def derived_name(name: str, suffix: str) -> str:
    """For an object that is there only while a migration runs."""
    return fitted(f"{name}_rehearsal_{suffix}")
