"""Which of a platform's objects some SQL uses, creates or changes."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from rehearsal_pipeline.sql.tokens import Token, opening, scan

_MODIFIERS = frozenset(
    {"or", "replace", "unique", "unlogged", "materialized", "constraint", "concurrently", "only"}
)
_GUARDS = frozenset({"if", "not", "exists", "replace"})
_BEFORE_A_TABLE = frozenset({"from", "join", "into", "update", "references", "table", "on", "only"})
_LONGEST_HEAD = 40  # tokens


class Use(NamedTuple):
    schema: str
    name: str
    is_call: bool
    is_table: bool

    @property
    def qualified(self) -> str:
        return f"{self.schema}.{self.name}"


class Subject(NamedTuple):
    """What a CREATE, ALTER, DROP or TRUNCATE is about."""

    verb: str
    kind: str  # such as `table` or `policy`
    name: str  # with its schema, if the statement gives one
    on: str  # the table of an index, a policy or a trigger
    is_guarded: bool  # by IF EXISTS, IF NOT EXISTS or OR REPLACE


def subject_of(sql: str) -> Subject | None:
    keys = opening(sql, 2)
    if keys[0] not in ("create", "alter", "drop", "truncate"):
        return None
    verb, *head = (token for token, _ in zip(scan(sql), range(_LONGEST_HEAD), strict=False))
    rest = [token for token in head if token.key not in _MODIFIERS | _GUARDS]
    kind = "table"
    if rest and (verb.key != "truncate" or rest[0].key == "table"):
        kind = rest.pop(0).key
    on = ""
    if kind in ("index", "policy", "trigger"):
        on = next((_name_at(rest[i + 1 :]) for i, t in enumerate(rest) if t.key == "on"), "")
    is_guarded = any(token.key in _GUARDS for token in head[:4])
    return Subject(verb.key, kind, _name_at(rest), on, is_guarded)


def _name_at(tokens: list[Token]) -> str:
    is_qualified = len(tokens) > 2 and tokens[1].key == "."
    return ".".join(token.name or "" for token in (tokens[:3:2] if is_qualified else tokens[:1]))


def code_of(sql: str) -> list[list[Token]]:
    """The statement's tokens, and those of its body. Other strings are data."""
    tokens = list(scan(sql))
    keys = opening(sql)
    if keys[0] != "do" and not {"function", "procedure"}.intersection(keys):
        return [tokens]
    return [tokens, *(list(scan(token.value)) for token in tokens if token.kind == "string")]


def calls_in(sql: str) -> set[str]:
    """The names before a bracket, without their schemas."""
    pairs = (pair for tokens in code_of(sql) for pair in pairwise(tokens))
    return {token.name for token, following in pairs if token.name and following.key == "("}


def uses_in(sql: str, schemas: frozenset[str]) -> Iterator[Use]:
    """Each name in one of these schemas. A table's alias may pass for a schema."""
    if not re.search(rf'(?i)\b({"|".join(sorted(schemas))})"?\s*\.', sql):
        return
    for tokens in code_of(sql):
        keys = ["", *(token.key for token in tokens), "", "", ""]
        for index, token in enumerate(tokens[:-2]):
            before, _, dot, _, after = keys[index : index + 5]
            name = tokens[index + 2].name
            if dot == "." and before != "." and name and token.name in schemas:
                is_table = before in _BEFORE_A_TABLE and after not in ("=", "::")
                yield Use(token.name, name, after == "(" and not is_table, is_table)
