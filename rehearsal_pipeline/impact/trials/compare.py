"""Run a statement in two databases and compare everything that a client could notice."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.impact.resolve.resolution import Context
from rehearsal_pipeline.impact.trials.sequences import Sequences
from rehearsal_pipeline.model.files import KIB
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Failure, Reply, Row, Session
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.sqlstates import (
    OBJECT_NOT_IN_PREREQUISITE_STATE,
    SYNTAX_OR_NAME_CLASS,
    UNDEFINED_COLUMN,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.statements import is_ordered, joins_on_keys

_NOW_WORKS, _FAILS_OTHERWISE = "no longer raises the error that it did", "fails in another way"
ALREADY_FAILING = (_NOW_WORKS, _FAILS_OTHERWISE)
_OTHER_LABELS, _OTHER_TYPES = "gives its result other labels", "gives its result other types"
_CONFIRMATIONS = 3
_PATIENCE_SECONDS = 5
_NO_CURRVAL = Failure(OBJECT_NOT_IN_PREREQUISITE_STATE)
_WRITTEN_TABLES = """
    SELECT DISTINCT c.oid::int8, c.oid::regclass::text AS name, c.relkind AS kind,
      (SELECT coalesce(json_object_agg(attnum, attname ORDER BY attnum), '{}')::text
        FROM pg_attribute
       WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
      AND c.relkind IN ('r', 'S') AND c.oid >= 16384"""
_LAYOUT = """SELECT attrelid::int8 AS oid, array_agg(attnum) AS numbers FROM pg_catalog.pg_attribute
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped GROUP BY 1"""
_START = "SELECT localtimestamp::text, pg_catalog.setseed(0)"
# On a few rows, finding the best order for many joins takes far longer than any order does.
_START_UNPLANNED = f"{_START}, pg_catalog.set_config('join_collapse_limit', '1', true)"
_MAY_HAVE_WRITTEN = """SELECT FROM pg_catalog.pg_locks
    WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384
      AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') LIMIT 1"""
_KEPT_BYTES = 64 * KIB


@dataclass(frozen=True)
class Probe:
    sql: str
    values: tuple[str | None, ...] = ()
    context: Context = field(default_factory=Context)
    copy_data: str | None = None
    made_up: bool = False  # with arguments that no real caller need ever give
    after_inserts: bool = False  # in a session that has used the sequences


@dataclass
class Observation:
    reply: Reply
    # Rows by where they went: the result under "", and the new rows of each written table.
    rows: dict[str, list[Row]] = field(default_factory=dict)
    survivors: dict[str, Row] = field(default_factory=dict)

    @property
    def is_vacuous(self) -> bool:
        """Two empty results that match prove nothing."""
        shown = any(cell not in (None, "", "0") for row in self.rows[""] for cell in row)
        wrote = bool(self.survivors) and not self.reply.tag.endswith(" 0")
        return not (shown or wrote)


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["same", "vacuous", "both_fail", "abandoned", "breaks", "differs"]
    what: str = ""
    failure: Failure | None = None

    @property
    def differs(self) -> bool:
        return self.outcome in ("breaks", "differs")


class Observer:
    """Every run starts from the same rows, sequence values and random seed."""

    def __init__(self, session: Session, schema: Schema, *, has_few_rows: bool = False) -> None:
        self.session, self.schema, self._has_few_rows = session, schema, has_few_rows
        self.conversion: Conversion | None = None  # that this database has been through
        # Another copy in the same state, which shows what varies from session to session.
        self.twin: Callable[[], Observer] = lambda: self
        self._sequences = Sequences(session, schema)

    def rewind(self) -> None:
        self._sequences.rewind()

    def recall(self, probe: Probe, changed: "Observer") -> Observation:
        """What an earlier run of a read gave here, or else a new run."""
        memory = self.session.memory
        found: Observation = memory.get(probe) or self.observe(probe, changed)
        if not (found.survivors or found.reply.truncated) and found.reply.size < _KEPT_BYTES:
            memory[probe] = found
        return found

    def observe(self, probe: Probe, changed: "Observer") -> Observation:
        """Writes are read as the `changed` database, which may be this one, would hold them."""
        session, moved = self.session, list[int]()
        self._sequences.rewind(before=(probe.sql, *probe.context.prelude))
        if probe.after_inserts:
            self._sequences.as_if_used()
        with probe.context.entered(session):
            is_unplanned = self._has_few_rows and joins_on_keys(probe.sql)
            now = session.value(_START_UNPLANNED if is_unplanned else _START)
            if probe.made_up:
                reply = session.run_briefly(probe.sql, min(_PATIENCE_SECONDS, session.timeout / 2))
            else:
                reply = session.run(probe.sql, probe.values, probe.copy_data)
            if reply.gave_up:
                reply.truncated = True
            found = Observation(reply, {"": reply.rows})
            if not (reply.failure or reply.truncated) and session.execute(_MAY_HAVE_WRITTEN):
                reply.failure = session.run("SET CONSTRAINTS ALL IMMEDIATE").failure
                if not reply.failure:
                    moved = self._read_writes(found, changed)
        self._sequences.put_back(moved)
        # Audit triggers and exports record the time, the statement and the database: all ours.
        ours = [probe.sql, json.dumps(probe.sql, ensure_ascii=False)[1:-1]]
        ours += [str(now), str(now).replace(" ", "T"), session.database]

        def masked(cell: str) -> str:
            for text in ours:
                cell = cell.replace(text, "<ours>")
            return cell

        found.rows = {
            place: [tuple(cell and masked(cell) for cell in row) for row in rows]
            for place, rows in found.rows.items()
        }
        return found

    def _read_writes(self, found: Observation, changed: "Observer") -> list[int]:
        """Returns the sequences that were used."""
        session = self.session
        session.execute("RESET ROLE")
        session.execute("SET LOCAL search_path = pg_catalog")
        locked = session.records(_WRITTEN_TABLES)
        for table in (table for table in locked if table["kind"] == "r"):
            name, (columns, has_moved) = table["name"], self._columns(table, changed)
            new = session.attempt(f"SELECT {columns} FROM ONLY {name} WHERE age(xmin) <= 0")
            # Both databases are copies of one, so a row that was kept is in the same place.
            row = f"ROW({columns})" if has_moved else "ctid"
            old = session.attempt(
                f"SELECT count(*), sum(hashtext({row}::text)) FROM ONLY {name} WHERE age(xmin) > 0"
            )
            found.rows[name], found.survivors[name] = new.rows, next(iter(old.rows), ())
        return [sequence["oid"] for sequence in locked if sequence["kind"] == "S"]

    def _columns(self, table: dict[str, Any], changed: "Observer") -> tuple[str, bool]:
        """Those that the table has on both sides, and whether the change may have moved rows."""
        here = {int(number): name for number, name in json.loads(table["columns"]).items()}
        was, now = self.schema.relations.get(table["oid"]), changed.layout.get(table["oid"])
        if was is None or now is None:
            return ", ".join(map(quote, here.values())), False
        original = {attribute.number for attribute in was.attributes}
        columns = {
            n: quote(name)
            for n, name in here.items()
            if n in original & now or n > max(now | original, default=0)
        }
        conversion = changed.conversion
        converted = conversion and was.oid in self.schema.descendants(conversion.table.oid)
        if conversion and converted and not self.conversion:
            columns |= {n: conversion.of() for n in columns if here[n] == conversion.column.name}
        return ", ".join(columns.values()), bool(converted or now - original)

    @cached_property
    def layout(self) -> dict[int, set[int]]:
        """The numbers of each table's columns."""
        return {row["oid"]: set(row["numbers"]) for row in self.session.records(_LAYOUT)}


def compare(
    first: Observer, second: Observer, probe: Probe, other: Probe | None = None
) -> Comparison:
    """A difference counts only where repeated runs on each side agree among themselves."""
    other = other or probe
    ordered = is_ordered(probe.sql)
    _ = second.layout  # before any probe can alter it
    is_recalled = probe in first.session.memory or other in second.session.memory
    was = first.recall(probe, second)
    if was.reply.failure == _NO_CURRVAL and not probe.after_inserts:
        return compare(first, second, *(replace(p, after_inserts=True) for p in (probe, other)))
    now = was if was.reply.gave_up else second.recall(other, second)
    found = _difference(was, now, set(), ordered=ordered)
    if not found.differs or (found.outcome == "breaks" and _is_unresolved(found.failure)):
        return found
    if is_recalled:  # time has passed
        was, now = first.observe(probe, second), second.observe(other, second)
    unstable: set[tuple[str, int]] = set()
    for attempt in range(_CONFIRMATIONS):
        found = _difference(was, now, unstable, ordered=ordered)
        if not found.differs:
            return Comparison("vacuous") if unstable else found
        # Alternating sides brackets a clock: if it ticked in between, one side disagrees too.
        control = first.twin() if attempt == 0 and not _is_about_shape(found) else first
        was_again, now_again = control.observe(probe, second), second.observe(other, second)
        for earlier, later in ((was, was_again), (now, now_again)):
            if _shape(earlier) != _shape(later):
                return Comparison("vacuous")
            unstable |= _varying_columns(earlier, later, ordered=ordered)
        was, now = was_again, now_again
    return _difference(was, now, unstable, ordered=ordered)


def _is_unresolved(failure: Failure | None) -> bool:
    """A name in the statement's own text is missing, whatever the clock or chance."""
    return bool(
        failure
        and failure.sqlstate in (UNDEFINED_COLUMN, UNDEFINED_TABLE)
        and not failure.nested
        and failure.position is not None
    )


def _is_about_shape(found: Comparison) -> bool:
    """Unlike values, that does not depend on which copy of the database it is."""
    return found.what in (_OTHER_LABELS, _OTHER_TYPES) or bool(
        found.failure and found.failure.sqlstate == UNDEFINED_COLUMN
    )


def _shape(seen: Observation) -> object:
    return seen.reply.failure, seen.survivors, {place: len(r) for place, r in seen.rows.items()}


def _varying_columns(a: Observation, b: Observation, *, ordered: bool) -> set[tuple[str, int]]:
    varying = set()
    for place, rows in a.rows.items():
        collect = list if ordered and not place else Counter
        columns = zip(zip(*rows, strict=True), zip(*b.rows[place], strict=True), strict=True)
        varying |= {(place, i) for i, (x, y) in enumerate(columns) if collect(x) != collect(y)}
    return varying


def _difference(
    was: Observation, now: Observation, unstable: set[tuple[str, int]], *, ordered: bool
) -> Comparison:
    before, after = was.reply, now.reply
    if before.gave_up or after.gave_up:
        return Comparison("abandoned")
    if after.failure and after.failure != before.failure:
        # Two refusals of our made-up values are not a break, whichever comes first.
        if not before.failure or after.failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS):
            return Comparison("breaks", f"fails ({after.failure.condition})", after.failure)
        return Comparison("differs", _FAILS_OTHERWISE, after.failure)
    if before.failure:
        if after.failure:
            return Comparison("both_fail", failure=before.failure)
        return Comparison("differs", _NOW_WORKS)
    if before.labels != after.labels:
        return Comparison("differs", _OTHER_LABELS)
    if before.types != after.types:
        return Comparison("differs", _OTHER_TYPES)
    if before.truncated and after.truncated:
        return Comparison("vacuous")

    def stable(seen: Observation, place: str) -> object:
        rows = (
            tuple(cell and "?" if (place, i) in unstable else cell for i, cell in enumerate(row))
            for row in seen.rows.get(place, [])
        )
        return list(rows) if ordered and not place else Counter(rows)

    if stable(was, "") != stable(now, ""):
        return Comparison("differs", "returns other rows")
    tables = (was.rows.keys() | now.rows.keys()) - {""}
    same_writes = all(stable(was, table) == stable(now, table) for table in tables)
    if not same_writes or was.survivors != now.survivors or before.tag != after.tag:
        return Comparison("differs", "writes other data")
    return Comparison("vacuous" if was.is_vacuous else "same")
