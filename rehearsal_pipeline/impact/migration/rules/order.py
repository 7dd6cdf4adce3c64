"""Columns that come in another order, as when one takes the place of a column that is dropped."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment


class OrderRule(Rule):
    def claims(self, entry: Entry) -> bool:
        """The order is in no entry of its own."""
        return False

    def harmful(self) -> list[Entry]:
        tables = {table.oid for table in self.change.order.reordered}
        return [entry for entry in self.delta.entries if entry.oid in tables][:1]

    def seed(self, seeds: Seeds) -> None:
        schema = self.delta.before
        for table in self.change.order.reordered:
            seeds.read.update(schema.sharing_rows(table.oid))
            seeds.types.add(table.type_oid)
            seeds.routines |= {t.function for t in schema.triggers if t.table == table.oid}

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        order, lines = self.change.order, self.change.lines
        found = order.judge(statement.pair, statement.output, in_records=statement.in_records)
        if found.effect != "unaffected":
            table = max(order.reordered, key=lambda each: each.oid in statement.relations)
            yield replace(found, cause=lines.naming("drop", table.name) or lines.naming(table.name))
