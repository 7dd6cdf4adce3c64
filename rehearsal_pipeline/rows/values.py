"""Deterministic values of a column's type, drawn towards the literals that mention it."""

import json
import random
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal, InvalidOperation

from rstr.xeger import Xeger

from rehearsal_pipeline.sandbox.schema import Schema, Type
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tokens import tokenize

_FIRST_DAY = date(2024, 1, 1)
_WINDOW = 40  # tokens after a column's name in which a literal is taken to belong to it
_CLAUSE_ENDS = frozenset({"and", "or", "from", "where", "then", ";", "group", "order", "limit"})
_BY_NAME = {
    "bool": ["true", "false"],
    "point": ["({n},{n})"],
    "box": ["(0,0),({n},{n})"],
    "circle": ["<(0,0),{n}>"],
    "line": ["{{1,-1,{n}}}"],
    "lseg": ["[(0,0),({n},{n})]"],
    "path": ["[(0,0),({n},{n})]"],
    "polygon": ["((0,0),(0,{n}),({n},0))"],
    "json": ['{{"n": {n}}}'],
    "jsonb": ['{{"n": {n}}}'],
    "xml": ["<n>{n}</n>"],
    "hstore": ["n=>{n}"],
    "inet": ["192.0.2.{byte}"],
    "cidr": ["192.0.2.{byte}/32"],
    "macaddr": ["02:00:00:00:00:{byte:02x}"],
    "macaddr8": ["02:00:00:00:00:00:00:{byte:02x}"],
    "interval": ["{n} hours"],
    "time": ["{hour}:00"],
    "timetz": ["{hour}:00+00"],
    "bit": ["{n:b}"],
    "varbit": ["{n:b}"],
    "pg_lsn": ["0/{n}"],
}
# Most values are of these, and the server need not be asked.
_STORED_AS_WRITTEN = {
    "text": re.compile(r"[ -~]*"),
    "uuid": re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    **dict.fromkeys(("integer", "bigint"), re.compile(r"[1-9][0-9]{0,8}")),
}


def literals_by_name(texts: Iterable[str]) -> dict[str, list[str]]:
    """For each name, the literals that follow it in the same condition."""
    by_name: dict[str, dict[str, None]] = {}
    for text in texts:
        tokens, clause = tokenize(text), 0
        for index, token in enumerate(tokens):
            if token.key in _CLAUSE_ENDS:
                clause = index
            elif token.kind in ("string", "number"):
                sign = "-" if index and tokens[index - 1].key == "-" else ""
                for earlier in tokens[max(clause, index - _WINDOW + 1) : index]:
                    if name := earlier.name:
                        by_name.setdefault(name, {})[sign + token.value] = None
    return {name: list(values) for name, values in by_name.items()}


class Values:
    def __init__(self, session: Session, schema: Schema) -> None:
        self._session, self._schema = session, schema
        self._casts: dict[tuple[str, str], str | None] = {}

    def cast(self, text: str, type_name: str) -> str | None:
        """The value as that type stores it, or None if the type or its domain refuses it."""
        if (plain := _STORED_AS_WRITTEN.get(type_name)) and plain.fullmatch(text):
            return text
        if (text, type_name) not in self._casts:
            reply = self._session.attempt(f"SELECT $1::text::{type_name}", [text])
            self._casts[text, type_name] = None if reply.failure else reply.rows[0][0]
        return self._casts[text, type_name]

    def valid(self, texts: Iterable[str], type_name: str) -> Iterator[str]:
        cast = (self.cast(text, type_name) for text in texts)
        return (value for value in cast if value is not None)

    def nth(self, type_oid: int, type_name: str, n: int) -> str | None:
        """A value that differs for each `n`, as far as the type has room."""
        candidates = self.spelled(self._schema.types[type_oid], type_name, n)
        return next(self.valid(candidates, type_name), None)

    def spelled(self, of: Type, type_name: str, n: int) -> Iterator[str]:
        inner = self._schema.types.get(of.inner)
        if of.kind == "d" and inner:
            yield from self.spelled(inner, of.inner_text or type_name, n)
            near = list(self.near(of.checks, n))
            yield from near[n % len(near) :] + near if near else []
        elif of.kind == "e":
            yield from of.labels[(n - 1) % max(len(of.labels), 1) :]
        elif of.category == "A" and inner:
            items = self.spelled(inner, type_name.removesuffix("[]"), n)
            yield from ("{" + _element(item) + "}" for item in items)
            yield "{}"
        elif of.category == "R":
            low, high = (
                next(self.spelled(inner, "", k), "") if inner else "" for k in (2 * n, 2 * n + 1)
            )
            yield from (f"[{_element(low)},{_element(high)})", "{}", "empty")
        elif relation := self._schema.relations.get(of.relation):
            fields = (self.nth(a.type_oid, a.type, n) for a in relation.attributes)
            yield "(" + ",".join("" if f is None else _element(f) for f in fields) + ")"
        else:
            yield from _scalars(of, type_name, n)

    def near(self, conditions: Iterable[str], n: int) -> Iterator[str]:
        """Values on and beside the boundaries that these conditions draw."""
        for condition in conditions:
            tokens = tokenize(condition)
            if any(token.key in ("?", "->", "->>") for token in tokens):
                yield json.dumps({t.value: str(n) for t in tokens if t.kind == "string"})
            measured = any("length" in token.key for token in tokens)
            for index, token in enumerate(tokens):
                if token.kind not in ("string", "number"):
                    continue
                operator = "".join(t.key for t in tokens[max(index - 2, 0) : index])
                if "~~" in operator or operator.endswith("like"):
                    yield token.value.replace("%", f"x{n}").replace("_", "x").replace("\\", "")
                elif "~" in operator:
                    yield from _matching(token.value, n)
                else:
                    yield from _beside(token.value, n, measured=measured)


def _scalars(of: Type, type_name: str, n: int) -> Iterator[str]:
    if forms := _BY_NAME.get(of.name):
        yield forms[(n - 1) % len(forms)].format(n=n, byte=n % 255, hour=n % 24)
    elif of.name == "uuid":
        yield str(uuid.UUID(int=n, version=4))
    elif of.category == "D":
        yield str(_FIRST_DAY + timedelta(days=n % 100_000))
    elif of.category == "S":
        yield f"{n}v" if re.search(r"\([1-3]\)", type_name) else f"v{n}"
    elif of.name == "vector":
        size = re.search(r"\((\d+)\)", type_name)
        yield str([n] * (int(size[1]) if size else 3))
    elif of.name in ("geometry", "geography"):
        yield from (f"POINT({n % 80} 1)", f"LINESTRING(0 0,{n % 80} 1)")
        yield from ("POLYGON((0 0,0 1,1 1,0 0))", "MULTIPOLYGON(((0 0,0 1,1 1,0 0)))")
    else:
        yield from (str(n), str(n % 10), f"0.{n}", f"0.0{n}", "0")


def _beside(text: str, n: int, *, measured: bool) -> Iterator[str]:
    yield text
    with suppress(InvalidOperation):
        number = Decimal(text)
        yield from (str(number + step) for step in (n, -n, 1, -1, Decimal(n) / 100))
        if measured and 0 < number < 10_000:
            yield from (str(n).rjust(int(number) + more, "A") for more in (0, 1))
    with suppress(ValueError, OverflowError):
        day = date.fromisoformat(text[:10])
        yield from (str(day + timedelta(days=step)) for step in (n, -n, 1, -1))
        yield f"{day} 00:00:{n % 60}"


def _matching(pattern: str, n: int) -> Iterator[str]:
    classes = {"alpha": "a-z", "alnum": "a-z0-9", "digit": "0-9", "upper": "A-Z", "lower": "a-z"}
    pattern = re.sub(r"\[:(\w+):\]", lambda match: classes.get(match[1], " "), pattern)
    # The library draws negated classes from a set, whose order changes from run to run.
    pattern = re.sub(r"\[\^[^\]]*\]|\\S|(?<!\\)\.(?=[*+])", "[a-z]", pattern)
    pattern = re.sub(r"(?<=[\])a-z])([*+])", r"{2,4}", pattern)
    with suppress(re.error, KeyError, ValueError):  # PostgreSQL's dialect is not Python's
        yield Xeger(random.Random(n)).xeger(pattern)


def _element(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
