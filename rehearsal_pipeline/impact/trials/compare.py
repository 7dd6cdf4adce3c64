"""Run a statement in two databases and compare everything that a client could notice."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.impact.resolve.reasons import error_of, other_labels
from rehearsal_pipeline.impact.resolve.resolution import Context, type_oids
from rehearsal_pipeline.impact.trials.row_order import (
    USED_TABLES,
    Order,
    in_order,
    shared_orders,
)
from rehearsal_pipeline.impact.trials.sequences import Sequences
from rehearsal_pipeline.impact.trials.step_limit import run_counting_steps
from rehearsal_pipeline.model.files import KIB
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Failure, Reply, Row, Session
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.sqlstates import (
    OBJECT_NOT_IN_PREREQUISITE_STATE,
    SYNTAX_OR_NAME_CLASS,
    UNDEFINED_COLUMN,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.statements import is_ordered, joins_on_keys
from rehearsal_pipeline.sql.tokens import identifiers

_NO_DIFFERENCE = message("shows_no_difference")
_CONFIRMATIONS = 3
_NO_CURRVAL = Failure(OBJECT_NOT_IN_PREREQUISITE_STATE)
_WRITTEN_TABLES = f"""
    SELECT DISTINCT c.oid::int8, c.oid::regclass::text AS name, c.relkind AS kind,
      (SELECT coalesce(json_object_agg(attnum, attname ORDER BY attnum), '{{}}')::text
        FROM pg_attribute
       WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
      AND c.relkind IN ('r', 'S') AND c.oid >= {FIRST_USER_OID}"""
_LAYOUT = f"""SELECT attrelid::int8 AS oid, array_agg(attnum) AS numbers
    FROM pg_catalog.pg_attribute
    WHERE attrelid >= {FIRST_USER_OID} AND attnum > 0 AND NOT attisdropped GROUP BY 1"""
_START = "SELECT localtimestamp::text, pg_catalog.setseed(0)"
# On a few rows, finding the best order for many joins takes far longer than any order does.
_START_UNPLANNED = f"{_START}, pg_catalog.set_config('join_collapse_limit', '1', true)"
_MAY_HAVE_WRITTEN = f"""SELECT FROM pg_catalog.pg_locks
    WHERE pid = pg_catalog.pg_backend_pid() AND relation >= {FIRST_USER_OID}
      AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock') LIMIT 1"""
_KEPT_BYTES = 64 * KIB


@dataclass(frozen=True)
class Probe:
    """A statement to run, with all that it needs."""

    sql: str
    values: tuple[str | None, ...] = ()
    context: Context = field(default_factory=Context)
    copy_data: str | None = None
    step_limited: tuple[str, ...] = ()  # functions that need not return on made-up arguments
    after_inserts: bool = False  # in a session that has used the sequences
    has_our_arguments: bool = False  # in its text
    gained_column: str | None = None  # of its result, which is left out of the comparison


@dataclass
class Observation:
    reply: Reply
    # Rows by where they went: the result under "", and the new rows of each written table.
    rows: dict[str, list[Row]] = field(default_factory=dict)
    survivors: dict[str, Row] = field(default_factory=dict)  # a count and a hash of the other rows
    is_abandoned: bool = False  # it ran out of steps
    meets_other_rows: bool = False  # it used a table whose rows the change itself has written

    @property
    def is_vacuous(self) -> bool:
        """Two empty results that match prove nothing."""
        shown = any(cell not in (None, "", "0") for row in self.rows[""] for cell in row)
        wrote = bool(self.survivors) and not self.reply.tag.endswith(" 0")
        return not (shown or wrote)


@dataclass(frozen=True)
class Comparison:
    outcome: Literal["same", "vacuous", "other_rows", "both_fail", "abandoned", "breaks", "differs"]
    what: Message = _NO_DIFFERENCE  # a clause after a subject, such as "returns other rows"
    failure: Failure | None = None
    has_our_values: bool = False  # its parameters or arguments were made up

    @property
    def changes_a_failure(self) -> bool:
        """It failed on the first side, and works or fails in another way on the second."""
        return self.what.code in ("no_longer_fails", "fails_differently")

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
        seen: Observation = memory.get(probe) or self.observe(probe, changed)
        if not (seen.survivors or seen.reply.truncated) and seen.reply.size < _KEPT_BYTES:
            memory[probe] = seen
        return seen

    def type_name(self, oid: int) -> str:
        with self.session.scratch():
            self.session.execute("SET LOCAL search_path = pg_catalog")
            return self.session.value("SELECT format_type($1, NULL)", [str(oid)]) or ""

    def observe(self, probe: Probe, changed: "Observer") -> Observation:
        """Writes are read as the `changed` database, which may be this one, would hold them."""
        session = self.session
        moved: list[int] = []
        self._sequences.rewind(before=(probe.sql, *probe.context.prelude))
        if probe.after_inserts:
            self._sequences.as_if_used()
        with probe.context.entered(session):
            is_unplanned = self._has_few_rows and joins_on_keys(probe.sql)
            now = session.value(_START_UNPLANNED if is_unplanned else _START)
            seen = self._run(probe)
            reply = seen.reply
            if not (reply.failure or reply.truncated) and session.execute(_MAY_HAVE_WRITTEN):
                reply.failure = session.run("SET CONSTRAINTS ALL IMMEDIATE").failure
                if not reply.failure:
                    moved = self._read_writes(seen, changed)
        self._sequences.put_back(moved)
        # Audit triggers and exports record the time, the statement and the database: all ours.
        ours = [probe.sql, json.dumps(probe.sql, ensure_ascii=False)[1:-1]]
        ours += [str(now), str(now).replace(" ", "T"), session.database]

        def masked(cell: str) -> str:
            for text in ours:
                cell = cell.replace(text, "<ours>")
            return cell

        seen.rows = {
            place: [tuple(cell and masked(cell) for cell in row) for row in rows]
            for place, rows in seen.rows.items()
        }
        return seen

    def tables_used(self, probe: Probe) -> set[int]:
        """Also through views, functions and triggers."""
        self._sequences.rewind(before=(probe.sql, *probe.context.prelude))
        with probe.context.entered(self.session):
            self._run(probe)
            used = self.session.run(USED_TABLES).rows
        return {int(oid or 0) for (oid,) in used}

    def _run(self, probe: Probe) -> Observation:
        if not probe.step_limited:
            types = type_oids(self.session, probe.context.guesses)
            reply = self.session.run(probe.sql, probe.values, probe.copy_data, types)
            if probe.gained_column in reply.labels:
                reply = _without_column(reply, probe.gained_column)
            return Observation(reply, {"": reply.rows})
        if counted := run_counting_steps(self.session, probe.sql, probe.step_limited):
            return Observation(counted, {"": counted.rows})
        return Observation(Reply(truncated=True), {"": []}, is_abandoned=True)

    def _read_writes(self, seen: Observation, changed: "Observer") -> list[int]:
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
            seen.rows[name], seen.survivors[name] = new.rows, next(iter(old.rows), ())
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
    difference = partial(_difference, first, second, probe.sql, ordered=ordered)
    _ = second.layout  # before any probe can alter it
    is_recalled = probe in first.session.memory or other in second.session.memory
    was = first.recall(probe, second)
    if was.reply.failure == _NO_CURRVAL and not probe.after_inserts:
        return compare(first, second, *(replace(p, after_inserts=True) for p in (probe, other)))
    now = was if was.is_abandoned else second.recall(other, second)
    comparison = difference(was, now, set())
    if not comparison.differs or (
        comparison.outcome == "breaks" and _is_unresolved(comparison.failure)
    ):
        return comparison
    if is_recalled:  # time has passed
        was, now = first.observe(probe, second), second.observe(other, second)
    unstable: set[tuple[str, int]] = set()
    for attempt in range(_CONFIRMATIONS):
        comparison = difference(was, now, unstable)
        if not comparison.differs:
            return Comparison("vacuous") if unstable else comparison
        # Alternating sides brackets a clock: if it ticked in between, one side disagrees too.
        control = first.twin() if attempt == 0 and not _is_about_shape(comparison) else first
        was_again, now_again = control.observe(probe, second), second.observe(other, second)
        for earlier, later in ((was, was_again), (now, now_again)):
            if _shape(earlier) != _shape(later):
                return Comparison("vacuous")
            unstable |= _varying_columns(earlier, later, ordered=ordered)
        was, now = was_again, now_again
    comparison = difference(was, now, unstable)
    if comparison.what.code not in ("returns_other_rows", "writes_other_data"):
        return comparison
    written = set(was.survivors)
    if written != set(now.survivors):  # as when a cascade is lost, which no order of rows explains
        return comparison
    outcomes = []
    for tidy_was, tidy_now in _in_the_same_order(first, second, probe, other, written):
        if difference(tidy_was, tidy_now, unstable).differs:
            return comparison
        outcomes.append(difference(was, tidy_now, unstable).outcome)
    if not outcomes:
        return comparison
    # Unless the first answer came again, a real difference may be in rows that no longer show.
    return Comparison("same" if "same" in outcomes and not unstable else "vacuous")


def _in_the_same_order(
    first: Observer, second: Observer, probe: Probe, other: Probe, written: set[str]
) -> Iterator[tuple[Observation, Observation]]:
    """Runs in which rows that tie come alike on both sides: in one order, and in its reverse."""

    def observed(side: Observer, its: Probe, orders: list[Order], direction: str) -> Observation:
        with in_order(side.session, orders, direction):
            seen = side.observe(its, second)
        # Putting a table in order locks it as a write does.
        survivors = {table: seen.survivors[table] for table in written & seen.survivors.keys()}
        return replace(seen, survivors=survivors)

    used = first.tables_used(probe) | second.tables_used(other)
    if orders := shared_orders(first.session, second.session, used):
        for direction in ("ASC", "DESC"):
            was = observed(first, probe, orders[0], direction)
            yield was, observed(second, other, orders[1], direction)


def _without_column(reply: Reply, label: str | None) -> Reply:
    kept = [place for place, name in enumerate(reply.labels) if name != label]
    return replace(
        reply,
        labels=tuple(reply.labels[place] for place in kept),
        types=tuple(reply.types[place] for place in kept),
        rows=[tuple(row[place] for place in kept) for row in reply.rows],
    )


def _is_unresolved(failure: Failure | None) -> bool:
    """A name in the statement's own text is missing, whatever the clock or chance."""
    return bool(
        failure
        and failure.sqlstate in (UNDEFINED_COLUMN, UNDEFINED_TABLE)
        and not failure.nested
        and failure.position is not None
    )


def _is_about_shape(comparison: Comparison) -> bool:
    """Unlike values, that does not depend on which copy of the database it is."""
    return comparison.what.code in ("other_result_columns", "other_result_type") or bool(
        comparison.failure and comparison.failure.sqlstate == UNDEFINED_COLUMN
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
    first: Observer,
    second: Observer,
    sql: str,
    was: Observation,
    now: Observation,
    unstable: set[tuple[str, int]],
    *,
    ordered: bool,
) -> Comparison:
    before, after = was.reply, now.reply
    if was.is_abandoned or now.is_abandoned:
        return Comparison("abandoned")
    if after.failure and after.failure != before.failure:
        error = error_of(after.failure, _known_names(first.schema, sql))
        # Two refusals of our made-up values are not a break, whichever comes first.
        if not before.failure or after.failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS):
            return Comparison("breaks", message("fails", error=error), after.failure)
        return Comparison("differs", message("fails_differently", error=error), after.failure)
    if before.failure:
        if after.failure:
            return Comparison("both_fail", failure=before.failure)
        return Comparison("differs", message("no_longer_fails", condition=before.failure.condition))
    if before.labels != after.labels:
        return Comparison("differs", other_labels(before.labels, after.labels))
    for label, old, new in zip(before.labels, before.types, after.types, strict=True):
        if old != new:
            what = message(
                "other_result_type",
                column=label,
                old=first.type_name(old),
                new=second.type_name(new),
            )
            return Comparison("differs", what)
    if before.truncated and after.truncated:
        return Comparison("vacuous")
    if was.meets_other_rows or now.meets_other_rows:
        return Comparison("vacuous" if was.is_vacuous else "other_rows")

    def stable(seen: Observation, place: str) -> object:
        rows = (
            tuple(cell and "?" if (place, i) in unstable else cell for i, cell in enumerate(row))
            for row in seen.rows.get(place, [])
        )
        return list(rows) if ordered and not place else Counter(rows)

    if stable(was, "") != stable(now, ""):
        return Comparison("differs", message("returns_other_rows"))
    written = {
        table
        for table in (was.rows.keys() | now.rows.keys()) - {""}
        if stable(was, table) != stable(now, table)
        or was.survivors.get(table) != now.survivors.get(table)
    }
    if written or before.tag != after.tag:
        # A table that the run itself made may be named after a value or the time.
        lasting = {spell(table.schema, table.name) for table in first.schema.relations.values()}
        what = message("writes_other_data", tables=tuple(sorted(written & lasting)))
        return Comparison("differs", what)
    return Comparison("vacuous" if was.is_vacuous else "same")


def _known_names(schema: Schema, sql: str) -> set[str]:
    columns = {a.name for relation in schema.relations.values() for a in relation.attributes}
    return columns | schema.relation_names | identifiers(sql)
