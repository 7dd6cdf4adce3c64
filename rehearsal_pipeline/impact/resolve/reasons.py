"""Reasons that both resolving and running can find: a failure, and other result columns."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import AMBIGUOUS_COLUMN, UNDEFINED_COLUMN, UNDEFINED_TABLE
from rehearsal_pipeline.sql.tokens import line_at, scan

# PostgreSQL has no field for the name that it could not resolve.
_A_COLUMN = re.compile(r'(?:field|column|column reference) "(.+?)"|column .+\.(.+) does not exist')
_NAME_IN_MESSAGE = {
    UNDEFINED_COLUMN: _A_COLUMN,
    AMBIGUOUS_COLUMN: _A_COLUMN,
    UNDEFINED_TABLE: re.compile(r'relation "(.+)" does not exist'),
}


def unresolved_name(failure: Failure, known: Container[str]) -> str | None:
    """The column or relation that a failure is about.

    Only a `known` name is given, since dynamic SQL can make a name out of a row's value.
    """
    pattern = _NAME_IN_MESSAGE.get(failure.sqlstate)
    match = pattern.search(failure.message) if pattern and not failure.raised else None
    if match is None:
        return None
    name = next(filter(None, match.groups())).rpartition(".")[2]
    return name if name in known else None


def error_of(failure: Failure, known: Container[str]) -> Message:
    """A clause such as "the column total is not found (undefined column, 42703)"."""
    name, condition = unresolved_name(failure, known), failure.condition
    if name is None:
        return message("postgres_reports", condition=condition)
    if failure.sqlstate == AMBIGUOUS_COLUMN:
        return message("name_is_ambiguous", name=name, condition=condition)
    kind = "relation" if failure.sqlstate == UNDEFINED_TABLE else "column"
    return message("name_not_found", kind=kind, name=name, condition=condition)


def line_of_failure(failure: Failure, sql: str) -> int | None:
    """Where PostgreSQL points in `sql`, or else the first mention of the name that it misses."""
    if failure.position is not None and failure.position < len(sql):
        return line_at(sql, failure.position)
    for token in scan(sql):
        if token.name and unresolved_name(failure, {token.name}):
            return line_at(sql, token.start)
    return None


def other_labels(before: Sequence[str | None], after: Sequence[str | None]) -> Message:
    """How the columns of a result differ."""
    was, now = ([label or "?column?" for label in labels] for labels in (before, after))
    if len(was) == len(now):
        changed = [(old, new) for old, new in zip(was, now, strict=True) if old != new]
        lost, gained = tuple(old for old, _ in changed), tuple(new for _, new in changed)
    else:
        lost = tuple((Counter(was) - Counter(now)).elements())
        gained = tuple((Counter(now) - Counter(was)).elements())
    return message("other_result_columns", lost=lost, gained=gained)
