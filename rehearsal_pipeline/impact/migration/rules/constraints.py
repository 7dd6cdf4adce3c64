"""A new NOT NULL, check, unique key or exclusion constraint, against each row that is written.

A write that used to fail and now succeeds is no finding, unless it relied on the failure. That
is judged for every change alike, in `static/rules/lost_constraints.py`.
"""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.delta.restrictions import Restriction
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.migration.written_values import Value, WrittenRow
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import CHECK_VIOLATION, NOT_NULL_VIOLATION
from rehearsal_pipeline.sql.tree import walk


class ConstraintRule(Rule):
    def claims(self, entry: Entry) -> bool:
        is_on_table = entry.is_on_lasting_object and entry.oid in self.delta.before.relations
        return is_on_table and entry.kind in ("constraint", "index")

    @cached_property
    def _restrictions(self) -> list[Restriction]:
        own = (r for r in self.change.restrictions if r.kind != "foreign_key")
        return [r for r in own if not self.change.synced.is_twin(r)]

    @cached_property
    def _lost_keys(self) -> list[Entry]:
        """The unique indexes and constraints that are gone or altered."""
        marks = ("UNIQUE", "PRIMARY KEY", "EXCLUDE")
        return [e for e in self.entries if e.before and any(m in e.before.text for m in marks)]

    def harmful(self) -> list[Entry]:
        restricting = (r for r in self._restrictions if not self._leaves_old_writers_alone(r))
        return [*(restriction.entry for restriction in restricting), *self._lost_keys]

    def _leaves_old_writers_alone(self, restriction: Restriction) -> bool:
        """Whether the defaults of its new columns satisfy it, whatever else is written."""
        row = WrittenRow.of_old_writer(restriction.after, self.delta)
        return self._problem(restriction, row) is None

    def seed(self, seeds: Seeds) -> None:
        schema = self.delta.before
        for entry in (*(restriction.entry for restriction in self._restrictions), *self._lost_keys):
            seeds.written.update(schema.sharing_rows(entry.oid))
        for entry in (entry for entry in self.entries if entry.before):
            seeds.names.add(entry.part_name)  # as REINDEX and SET CONSTRAINTS name them
            if entry in self._lost_keys:  # GROUP BY may rest on a primary key
                seeds.read.add(entry.oid)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        for restriction in self._restrictions:
            family = self.delta.after.sharing_rows(restriction.after.oid)
            for row in (row for row in statement.rows if row.table.oid in family):
                if problem := self._problem(restriction, row):
                    yield problem
        if any(node.tag == "ONCONFLICTEXPR" for node in walk(statement.pair.before.tree)):
            for entry in (entry for entry in self._lost_keys if entry.oid in statement.relations):
                # PostgreSQL looks for the index only when it plans the statement.
                if entry.after and "DEFERRABLE" in entry.after.text:
                    reason = message("conflict_key_is_deferrable", name=entry.part_name)
                    yield self.found("unknown", reason, entry, if_runs_differ=True)

    def _problem(self, restriction: Restriction, row: WrittenRow) -> Assessment | None:
        touched = [row.values[c.name] for c in restriction.columns if c.name in row.values]
        if not (touched or row.is_insert or self._checks_old_rows(restriction)):
            return None
        if restriction.kind in ("unique", "exclusion"):
            is_refused = None if self._may_collide(restriction, row) else False
        else:
            is_refused = self._refuses(restriction, row)
        if is_refused is False:
            return None
        reason = self._reason(restriction, row, touched, is_certain=bool(is_refused))
        if not is_refused:
            by_trigger = bool(touched) and all(value.by_trigger for value in touched)
            # A shadow has whatever the statement gives the column that it follows.
            shadows = self.change.shadows_of(restriction.after)
            by_trigger &= all(column.name not in shadows for column in restriction.columns)
            return self.found("unknown", reason, restriction.entry, if_runs_differ=by_trigger)
        failure = Failure(NOT_NULL_VIOLATION if restriction.kind == "not_null" else CHECK_VIOLATION)
        return Assessment("breaks", reason, failure, cause=self.change.lines.of(restriction.entry))

    def _refuses(self, restriction: Restriction, row: WrittenRow) -> bool | None:
        required = restriction.required
        if required and row.values.get(required.name, Value()).is_never_null:
            return False
        return row.verdict_of(restriction.expressions[0], self.change.after)

    def _checks_old_rows(self, restriction: Restriction) -> bool:
        """One that is NOT VALID refuses any update of an old row that does not satisfy it."""
        if restriction.is_valid:
            return False
        old_row = WrittenRow.of_old_writer(restriction.after, self.delta)
        return old_row.verdict_of(restriction.expressions[0], self.change.after) is not False

    def _may_collide(self, restriction: Restriction, row: WrittenRow) -> bool:
        session = self.change.after
        if restriction.predicate and row.verdict_of(f"({restriction.predicate}) IS TRUE", session):
            return False
        for key in restriction.expressions:
            if row.values.get(key.strip('"'), Value()).is_fresh:
                return False
            if restriction.nulls_are_distinct and row.verdict_of(f"({key}) IS NOT NULL", session):
                return False
        return True

    def _reason(
        self, restriction: Restriction, row: WrittenRow, touched: list[Value], *, is_certain: bool
    ) -> Message:
        table = restriction.table.qualified
        if restriction.kind == "not_null" and is_certain and touched and touched[0].is_default:
            column = f"{table}.{restriction.name}"
            return message("leaves_required_column_empty", column=column, had_default=False)
        return message(
            "writes_refused_row",
            kind=restriction.kind,
            name=restriction.name,
            table=table,
            is_certain=is_certain,
            is_old_row=not (touched or row.is_insert),
            is_skipped=row.skips_conflicts and restriction.kind in ("unique", "exclusion"),
        )
