"""Queries from `pg_stat_statements`."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.snapshot import LogReading
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.redaction.authors import is_of_a_tool, uses_own_objects
from rehearsal_pipeline.sql.redaction.logged import (
    may_use_columns,
    shape_of,
    view_made_by,
    with_lists_of_one,
)


class _ParsedLog(NamedTuple):
    shapes: Mapping[str, int]
    unread: tuple[str, ...]
    nanoseconds: Mapping[str, int]


def logged_queries(query_log: QueryLog, tables: list[Relation]) -> Iterator[tuple[Consumer, int]]:
    """The applications' statements as consumers, each with its call count."""
    for shape, calls in sorted(logged_shapes(query_log).items()):
        name = _id_of(shape)
        if any(
            table.name in shape for table in tables
        ):  # other tables' queries must not stop a run
            require_shallow(shape, name)
        yield Consumer(id=name, kind="query", origin="query_log", definition=shape), calls


def _id_of(shape: str) -> str:
    return f"query:logged-{short(digest_of(shape.encode()), 10)}"


def reading_of(query_log: QueryLog, ids: Container[str]) -> LogReading:
    """The counters of these consumers, for a later reading to compare with."""
    parsed = _parse(query_log)
    return LogReading(
        at=query_log.read_at,
        all_calls=sum(parsed.shapes.values()),
        counters={
            name: f"{calls} {parsed.nanoseconds[shape]}"
            for shape, calls in sorted(parsed.shapes.items())
            if (name := _id_of(shape)) in ids
        },
    )


def logged_shapes(query_log: QueryLog) -> Mapping[str, int]:
    """The applications' statements with parameters in place of values, and their call counts."""
    return _parse(query_log).shapes


def unread_statements(query_log: QueryLog) -> list[str]:
    """Statements that may use a column, and whose values cannot be taken out. Never show them."""
    return list(_parse(query_log).unread)


@lru_cache(1)  # consumers, gaps, counts and a whole sweep all ask about the same log
def _parse(query_log: QueryLog) -> _ParsedLog:
    own = query_log.names
    calls: Counter[str] = Counter()
    nanoseconds: Counter[str] = Counter()
    view_definitions: set[str] = set()
    unread: list[str] = []
    for text, number in query_log.calls.items():
        if is_of_a_tool(text):
            continue
        shape = shape_of(text)
        if shape is None and may_use_columns(text):
            unread.append(text)
        elif shape and uses_own_objects(shape, own.relations, own.code, own.overloads):
            shape = with_lists_of_one(shape)
            calls[shape] += number
            nanoseconds[shape] += query_log.nanoseconds.get(text, 0)
            if view_made_by(text) in own.relations:
                view_definitions.add(shape)
    # A view that was created once is judged as the database has it. Nobody sends its text again.
    sent_once = Counter(shape for shape in view_definitions if calls[shape] == 1)
    return _ParsedLog(calls - sent_once, tuple(sorted(unread)), nanoseconds)
