"""The closed world: a statement that reaches an entry which no rule claims is `unknown`."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement, seed_object
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tree import walk


class UnclaimedRule(Rule):
    def __init__(self, change: Change, entries: list[Entry]) -> None:
        super().__init__(change)
        self.entries = entries

    def claims(self, entry: Entry) -> bool:
        return False

    def seed(self, seeds: Seeds) -> None:
        for entry in self.entries:
            seed_object(seeds, entry, self.change)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        if not self.entries:
            return
        schema, nodes = self.delta.before, list(walk(statement.pair.before.rewritten))
        used = {trees.function_of(node) for node in nodes} | {trees.type_of(node) for node in nodes}
        for table in filter(None, map(schema.relations.get, statement.relations)):
            used |= {*schema.sharing_rows(table.oid), *(a.type_oid for a in table.attributes)}
        used |= {schema.types[oid].inner for oid in used & schema.types.keys()}
        for entry in self.entries:
            is_placed = any(
                entry.oid in known
                for known in (schema.relations, schema.types, schema.function_names)
            )
            if entry.oid in used or not is_placed:
                what = entry.object
                reason = message("unclaimed", type=what.type, name=what.name, part=entry.label)
                yield self.found("unknown", reason, entry)
