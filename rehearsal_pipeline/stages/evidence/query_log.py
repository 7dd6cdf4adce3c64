"""Queries from `pg_stat_statements`."""

from collections import Counter
from collections.abc import Iterator

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.records.evidence import Consumer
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


def logged_queries(query_log: QueryLog, table: Relation) -> Iterator[tuple[Consumer, int]]:
    """The applications' statements, each with its call count."""
    for shape, number in sorted(logged_shapes(query_log).items()):
        name = f"query:logged-{short(digest_of(shape.encode()), 10)}"
        if table.name in shape:  # other tables' queries must not stop a run
            require_shallow(shape, name)
        yield Consumer(id=name, kind="query", origin="query_log", definition=shape), number


def logged_shapes(query_log: QueryLog) -> Counter[str]:
    own, calls, view_definitions = query_log.names, Counter[str](), set[str]()
    for text, number in query_log.calls.items():
        shape = None if is_of_a_tool(text) else shape_of(text)
        if shape and uses_own_objects(shape, own.relations, own.code, own.overloads):
            shape = with_lists_of_one(shape)
            calls[shape] += number
            if view_made_by(text) in own.relations:
                view_definitions.add(shape)
    # A view that was made once is judged as the database holds it. Nobody sends its text again.
    return calls - Counter(shape for shape in view_definitions if calls[shape] == 1)


def unread_statements(query_log: QueryLog) -> list[str]:
    """Those that may use a column and cannot be consumers. They hold values: never show them."""
    theirs = (text for text in query_log.calls if not is_of_a_tool(text))
    return sorted(text for text in theirs if may_use_columns(text) and shape_of(text) is None)
