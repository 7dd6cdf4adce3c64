"""A function with another body. It is judged where it is called, by `replaced_code.py`."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment


class RoutineRule(Rule):
    def claims(self, entry: Entry) -> bool:
        is_routine = entry.is_on_lasting_object and entry.oid in self.delta.before.routines
        return is_routine and entry.kind in ("definition", "settings")

    def seed(self, seeds: Seeds) -> None:
        seeds.routines.update(entry.oid for entry in self.entries)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        return iter(())
