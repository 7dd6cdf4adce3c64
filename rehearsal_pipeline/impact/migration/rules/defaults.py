"""A default, an identity, a generated column or a sequence that gives other values than it did."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.delta import ColumnFate
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.delta.restrictions import is_numbered
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.migration.written_values import WrittenRow, default_of
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import NOT_NULL_VIOLATION

_SEQUENCE_OF_COLUMN = """SELECT coalesce(pg_catalog.pg_get_serial_sequence($1, $2)::regclass::oid, (
    SELECT min(refobjid) FROM pg_catalog.pg_attrdef d JOIN pg_catalog.pg_depend ON objid = d.oid
    WHERE adrelid = $1::regclass AND adnum = $3 AND refobjid <> adrelid
      AND refclassid = 'pg_class'::regclass))"""


class DefaultRule(Rule):
    def claims(self, entry: Entry) -> bool:
        return entry.is_on_lasting_object and entry.kind in ("range", "column")

    def harmful(self) -> list[Entry]:
        """A first default takes nothing away."""
        return [
            entry
            for fate, entry in self._changed
            if fate.before.default or fate.before.identity or (fate.after and fate.after.identity)
        ]

    @cached_property
    def _changed(self) -> list[tuple[ColumnFate, Entry]]:
        entries = {(e.oid, e.before.column): e for e in self.entries if e.before}
        return [
            (fate, entries[fate.table.oid, fate.before.number])
            for fate in self.delta.columns
            if fate.after and not self._gives_the_same(fate, fate.after)
        ]

    def _gives_the_same(self, fate: ColumnFate, now: Attribute) -> bool:
        was = fate.before
        if (was.identity, was.generated) != (now.identity, now.generated):
            return False
        if is_numbered(was) and is_numbered(now):
            table = self.delta.relation_after(fate.table.oid)
            assert table
            old, new = self._sequence(fate.table, was), self._sequence(table, now, is_after=True)
            is_continued = old in self.change.continued_sequences
            return new == (self.delta.new_ids[old] if is_continued else old)
        if not (was.default and now.default):
            return was.default == now.default
        is_carried = not self.change.lines.naming(was.name, "default") or was.generated
        is_carried &= now.number == was.number  # a successor gets nothing by itself
        return was.default == now.default or is_carried or self._evaluates_alike(was, now)

    def _sequence(self, table: Relation, column: Attribute, *, is_after: bool = False) -> int:
        session = self.change.after if is_after else self.change.before
        values = [table.quoted, column.name, str(column.number)]
        return int(session.value(_SEQUENCE_OF_COLUMN, values) or 0)

    def _evaluates_alike(self, was: Attribute, now: Attribute) -> bool:
        """As `now()` and `CURRENT_TIMESTAMP` do, or one constant under two types."""
        if self.delta.after.is_volatile(f"{was.default} {now.default}"):
            return False
        old, new = (f"CAST({column.default} AS {now.type})::text" for column in (was, now))
        with self.change.after.scratch():
            return self.change.after.run(f"SELECT {old} = {new}").rows == [("t",)]

    @cached_property
    def _renumbered(self) -> list[tuple[Relation, Attribute, int]]:
        """The columns whose sequence is set, or has another step or a smaller range."""
        moved = {e.oid for e in self.entries if e.kind == "range" and not _only_grows(e)}
        moved |= self.change.moved_sequences
        tables = (table for table in self.delta.before.relations.values() if table.is_table)
        numbered = [(t, a) for t in tables for a in t.attributes if moved and is_numbered(a)]
        found = ((table, column, self._sequence(table, column)) for table, column in numbered)
        return [each for each in found if each[2] in moved]

    def seed(self, seeds: Seeds) -> None:
        schema = self.delta.before
        for fate, _ in self._changed:
            seeds.written.update(schema.sharing_rows(fate.table.oid))
        for table, _, sequence in self._renumbered:
            seeds.written.update(schema.sharing_rows(table.oid))
            seeds.read.add(sequence)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        for row in statement.rows if self._changed or self._renumbered else ():
            for fate, entry in self._changed:
                if fate.after and self.delta.new_ids.get(fate.table.oid) == row.table.oid:
                    yield from self._of_row(row, fate, fate.after, entry)
            for table, column, sequence in self._renumbered:
                now = self.delta.column_after(table, column)
                value = row.values.get(now.name) if now else None
                if (
                    self.delta.new_ids.get(table.oid) == row.table.oid
                    and value
                    and value.is_default
                ):
                    yield self._other_numbers(self.delta.before.relations[sequence])

    def _other_numbers(self, sequence: Relation) -> Assessment:
        reason = message("draws_other_numbers", sequence=sequence.qualified)
        line = self.change.lines.naming(sequence.name) or self.change.lines.naming("restart")
        return Assessment("unknown", reason, cause=line)

    def _of_row(
        self, row: WrittenRow, fate: ColumnFate, now: Attribute, entry: Entry
    ) -> Iterator[Assessment]:
        value, was = row.values.get(now.name), fate.before
        if value is None or not (value.is_default or value.by_trigger or now.generated):
            return
        column = f"{fate.table.qualified}.{was.name}"
        default = default_of(now, self.delta.after)
        if default.is_null and now.not_null and not value.by_trigger:
            reason = message("leaves_required_column_empty", column=column, had_default=True)
            cause = self.change.lines.of(entry)
            yield Assessment("breaks", reason, Failure(NOT_NULL_VIOLATION), cause=cause)
            return
        reason = message("takes_other_default", column=column, is_dropped=default.is_null)
        is_certain = not (value.by_trigger or was.generated or now.generated) and (
            default.is_null or all(map(_is_constant, (was, now)))
        )
        if is_certain:
            yield self.found("changes", reason, entry)
        else:
            runs_can_tell = not (was.generated or self._starts_over(fate, now))
            yield self.found("unknown", reason, entry, if_runs_differ=runs_can_tell)

    def _starts_over(self, fate: ColumnFate, now: Attribute) -> bool:
        """A new sequence that nothing sets. In the sandbox the old one may be at its start too."""
        table = self.delta.relation_after(fate.table.oid)
        if not (table and is_numbered(fate.before) and is_numbered(now)):
            return False
        new = self._sequence(table, now, is_after=True)
        sequence = self.delta.after.relations.get(new or 0)
        names = (table.name, sequence.name) if sequence else (table.name,)
        naming = self.change.lines.naming
        is_set = any(naming(verb, name) for verb in ("setval", "restart") for name in names)
        return not is_set and new not in self.delta.before.relations


def _is_constant(column: Attribute) -> bool:
    return not column.identity and "(" not in (column.default or "").partition("::")[0]


def _only_grows(entry: Entry) -> bool:
    """Its text reads `integer, from 1 to 2147483647 by 1`."""
    assert entry.before and entry.after
    (low, high, step), (new_low, new_high, new_step) = (
        map(int, part.text.split()[2::2]) for part in (entry.before, entry.after)
    )
    starts_over = "cycling" in entry.after.text and "cycling" not in entry.before.text
    return new_low <= low and high <= new_high and step == new_step and not starts_over
