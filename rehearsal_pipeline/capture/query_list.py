"""`queries.sql`: the application's statements, each once, without values.

A command sends its migrations' statements too, as a test runner does to build its database. Two
signs give those away. A tool reads its version table before it migrates, and writes to it after
each migration, so what comes in between is the migration's. And a statement is out of date if its
tables no longer have the columns that they had when it ran.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from rehearsal_pipeline.capture.layout import Columns, Layout
from rehearsal_pipeline.capture.transactions import Ran, Transaction
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.sql.activity import VERSION_TABLES
from rehearsal_pipeline.sql.names import dollar_quote, literal
from rehearsal_pipeline.sql.redaction.literals import has_literals, without_comments
from rehearsal_pipeline.sql.redaction.logged import (
    may_use_columns,
    names_in_unread,
    shape_of,
    with_lists_of_one,
)

_RUNS_TEXT = re.compile(r"(query|table|schema|database)_to_xml|ts_stat|crosstab|dblink")
_DECIDE_NAMES = ("role", "search_path")
_UNREAD = "-- Its values could not be taken out. This stands for it, with the names that it uses."


@dataclass(frozen=True)
class Query:
    settings: tuple[str, ...]  # the statements that give its names their meaning
    shape: str
    label: str = field(compare=False)


@dataclass(frozen=True)
class _Sighting:
    query: Query
    tables: frozenset[tuple[str, Columns]]  # as they were then


class QueryLog:
    """What one database was sent."""

    def __init__(self, shapes: Callable[[str], str | None]) -> None:
        self._shape = shapes
        self._kept: set[_Sighting] = set()
        self._recent: set[_Sighting] = set()  # since the version table was last used
        self._has_used_versions = False
        self._last_seen: dict[str, Columns] = {}
        self._last_used = Layout()

    def add(self, transaction: Transaction, layout: Callable[[], Layout]) -> None:
        """`layout` gives the database as the transaction left it."""
        reshaped = [
            (index, ran.activity.tables)
            for index, ran in enumerate(transaction.statements)
            if ran.activity.reshapes and transaction.is_committed and not ran.is_undone
        ]
        last_reshaped = {table: index for index, tables in reshaped for table in tables}
        for index, ran in enumerate(transaction.statements):
            if ran.activity.tables & VERSION_TABLES:  # also a TRUNCATE of every table
                self._used_versions(is_stamp=ran.activity.is_stamp)
            if not ran.activity.is_bookkeeping and (query := self._query(ran, layout)):
                now, tables = layout().tables, ran.activity.tables
                then = {t: now[t] for t in tables if t in now}
                then |= {t: Columns() for t in tables if last_reshaped.get(t, -1) > index}
                self._recent.add(_Sighting(query, frozenset(then.items())))
                self._used(layout())

    def _used(self, layout: Layout) -> None:
        if layout is not self._last_used:
            # With no table in common, this is another test's schema, and not a later one.
            is_later = not layout.tables.keys().isdisjoint(self._last_used.tables)
            for table in self._last_used.tables if is_later else ():
                del self._last_seen[table]
            self._last_used = layout
            self._last_seen |= layout.tables

    def _used_versions(self, *, is_stamp: bool) -> None:
        if not (is_stamp and self._has_used_versions):
            self._kept |= self._recent
        self._recent, self._has_used_versions = set(), True

    def _query(self, ran: Ran, layout: Callable[[], Layout]) -> Query | None:
        activity, sql = ran.activity, ran.prepared or ran.sent.sql
        if activity.kind not in ("read", "write", "definition"):
            return None
        if activity.kind == "definition" and not may_use_columns(sql):
            return None
        is_block = activity.verb == "do"
        called = activity.functions & layout().own_functions if activity.functions else set()
        runs_text = any(_RUNS_TEXT.match(name) for name in activity.functions)
        if not (activity.tables or called or is_block or runs_text):
            return None
        shape = self._shape(sql)
        if shape is None and (is_block or may_use_columns(sql) or activity.verb == "execute"):
            shape = _stand_in(sql, layout())
        elif shape is None and not has_literals(sql):  # TRUNCATE, REFRESH
            shape = without_comments(sql)
        if shape is None:
            return None
        settings = tuple(ran.settings[name].sql for name in _DECIDE_NAMES if name in ran.settings)
        return Query(settings, shape, "_".join([activity.verb, *sorted(activity.tables or called)]))

    def queries(self, final: Layout, dumped: Layout) -> Iterator[tuple[Query, bool]]:
        """Each, and whether it is current. `dumped` is the layout of `after.sql`."""
        # A test run may end by dropping its tables, or its database. That is no later schema.
        latest = (self._last_used.tables if final.tables else self._last_seen) | final.tables
        for seen in self._kept | self._recent:
            fits = (cols in (latest.get(t), dumped.tables.get(t)) for t, cols in seen.tables)
            yield seen.query, all(fits)


def plain_shape(sql: str) -> str | None:
    shape = shape_of(sql)
    return shape and _with_short_lists(shape)


_with_short_lists = lru_cache(4096)(with_lists_of_one)


def _stand_in(sql: str, layout: Layout) -> str | None:
    """Dynamic SQL, which is `unknown` for a change that its names may reach."""
    named = names_in_unread(sql)  # some of these are values, so only the schema's own are kept
    objects = named & {*layout.tables, *layout.own_functions}
    columns = named & {name for t in objects for name, _ in layout.tables.get(t, ())}
    if not objects:
        return None
    names = ", ".join(map(literal, sorted(objects | columns)))
    body = f" BEGIN EXECUTE concat_ws(current_query(), {names}); END "
    return f"{_UNREAD}\nDO {dollar_quote(body)}"


def render_queries(queries: Iterable[Query]) -> str:
    """A name follows from its statement, so that an `accept` outlives the next capture."""
    entries = []
    for query in queries:
        text = "".join(f"{sql};\n" for sql in (*query.settings, query.shape))
        label = re.sub(r"[^A-Za-z0-9]+", "_", query.label)[:48].strip("_") or "query"
        entries.append(
            (query.settings, f"-- name: {label}_{short(digest_of(text.encode()))}", text)
        )
    return "".join(f"\n{name}\n{text}" for _, name, text in sorted(entries))
