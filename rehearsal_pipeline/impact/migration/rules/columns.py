"""Columns that are added. Those that are renamed, dropped or retyped get a pass of their own."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.reach.names_as_data import exposure, relabelled
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.statements import copied_columns, copy_target, inner_query
from rehearsal_pipeline.sql.tokens import opening


class ColumnRule(Rule):
    def claims(self, entry: Entry) -> bool:
        return entry.kind == "column" and entry.is_on_lasting_object

    def harmful(self) -> list[Entry]:
        fates = self.delta.columns
        lost = {(f.table.oid, f.before.number) for f in fates if f.is_changed_itself}
        return [e for e in self.entries if e.before and (e.oid, e.before.column) in lost]

    def seed(self, seeds: Seeds) -> None:
        schema = self.delta.before
        for entry in (*self.harmful(), *self._added):
            table = schema.relations[entry.oid]
            seeds.read.update(schema.sharing_rows(table.oid))
            seeds.types.add(table.type_oid)
            seeds.routines |= {t.function for t in schema.triggers if t.table == table.oid}

    @cached_property
    def _added(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.change == "added"]

    @cached_property
    def _targets(self) -> list[tuple[Entry, Target, set[tuple[int, int]]]]:
        """For each table that gains columns: the first entry, and the columns in its family."""
        targets, after = {}, self.delta.after
        for entry in self._added:
            table = self.delta.relation_after(entry.oid)
            if table and entry.oid not in targets:
                names = [e.part_name for e in self._added if e.oid == entry.oid]
                target = Target(after, table, names[0], names[0])
                added = {
                    (t.oid, a.number)
                    for t in target.family
                    for a in t.attributes
                    if a.name in names
                }
                targets[entry.oid] = entry, target, added
        return list(targets.values())

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        before, after = statement.pair.before, statement.pair.after
        for entry, target, added in self._targets:
            table = self.delta.before.relations[entry.oid].qualified
            names = tuple(
                a.name for a in target.table.attributes if (target.table.oid, a.number) in added
            )
            if self._copies_every_column(before.sql) and entry.oid in statement.relations:
                loads = copy_target(before.sql) is not None
                reason = message("copy_has_more_fields", columns=names, loads=loads)
                yield self.found("breaks" if loads else "changes", reason, entry)
            exposed = exposure(
                after.rewritten,
                target,
                relabelled(before.rewritten, after.rewritten)
                if entry.oid in statement.relations
                else set(),
                in_records=statement.in_records and self._is_in_its_trigger(statement, entry),
                lost=added,
                shows_rows=statement.output.to in ("client", "text"),
            )
            if exposed in ("certain", "possible"):
                reason = message("whole_row_gains_columns", table=table, columns=names)
                cause = self.change.lines.of(entry)
                effect = "changes" if exposed == "certain" else "unknown"
                yield Assessment(effect, reason, by_keys=True, cause=cause)  # type: ignore[arg-type]

    def _is_in_its_trigger(self, statement: Statement, entry: Entry) -> bool:
        """Or in a function that names the table. Elsewhere, a record holds another's row."""
        builder = statement.output.scope_builder
        table = self.delta.before.relations[entry.oid]
        return bool(builder and (builder.table is table or table.name in builder.code.text))

    def _copies_every_column(self, sql: str) -> bool:
        return opening(sql)[0] == "copy" and not inner_query(sql) and not copied_columns(sql)
