"""What a whole migration can reach, and the consumers of that inside the database."""

import re
from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.rules import rules_for
from rehearsal_pipeline.impact.reach.consumers import Reach, Seeds
from rehearsal_pipeline.model.records.evidence import Consumer, ConsumerKind
from rehearsal_pipeline.sandbox.copies import copy_checks
from rehearsal_pipeline.sandbox.parts import Part
from rehearsal_pipeline.sandbox.schema import Relation, Schema

_MEMBERS: dict[str, ConsumerKind] = {
    "trigger": "trigger",
    "policy": "policy",
    "rule": "rule",
    "index": "index",
    "constraint": "constraint",
}
_WHOLE: dict[str, ConsumerKind] = {
    "view": "view",
    "materialized view": "materialized_view",
    "function": "function",
    "procedure": "function",
    "aggregate": "function",
}


class MigrationScope:
    def __init__(self, change: Change) -> None:
        self.change, self.rules = change, rules_for(change)
        seeds = Seeds()
        for rule in self.rules:
            rule.seed(seeds)
        self.reach = Reach(Target.without_column(change.delta.before), change.delta.losses, seeds)

    @cached_property
    def harmful(self) -> list[Entry]:
        """The entries that remove, rename, retype or restrict something."""
        found = {id(entry) for rule in self.rules for entry in rule.harmful()}
        return [entry for entry in self.change.delta.entries if id(entry) in found]

    @cached_property
    def changed_on_purpose(self) -> set[str]:
        """The ids of objects that are the change, and so no consumers of it."""
        lines, ids = self.change.lines, set()
        for entry, consumer in self._changed_objects():
            goes_with_its_table = entry.new is None and entry.kind != "kind"
            if entry.change != "dropped" or goes_with_its_table or lines.is_named(entry):
                ids.add(consumer.id)
        delta = self.change.delta
        for trigger in (t for t in delta.before.triggers if t.function in delta.redefined):
            ids.add(f"trigger:{delta.before.relations[trigger.table].qualified}.{trigger.name}")
        for entry in delta.on_lasting("column"):
            if entry.change == "dropped" and lines.is_named(entry):
                ids.add(f"generated_column:{entry.object.name}.{entry.part_name}")
        for swap in delta.swaps.values():  # the check that proved its copy has done its work
            table = delta.before.relations[swap.table]
            copies = {column.name for column in table.numbered([swap.copy.number])}
            checks = (check for check in copy_checks(table) if check.column in copies)
            ids |= {f"constraint:{table.qualified}.{check.name}" for check in checks}
        return ids

    @cached_property
    def dropped_along(self) -> dict[Consumer, Entry]:
        """What CASCADE takes, which the script does not name."""
        return {
            consumer: entry
            for entry, consumer in self._changed_objects()
            if entry.change == "dropped"
            and consumer.id not in self.changed_on_purpose
            and not self._goes_with_what_it_is_on(entry)
        } | dict(self._forgotten_not_nulls())

    def _forgotten_not_nulls(self) -> Iterator[tuple[Consumer, Entry]]:
        """A change of type keeps NOT NULL, but a successor gets nothing by itself."""
        delta = self.change.delta
        for entry in delta.on_lasting("column"):
            swap = delta.swaps.get((entry.oid, entry.before.column)) if entry.before else None
            if not (swap and swap.dropped.not_null):
                continue
            table = delta.after.relations[swap.table]
            [now] = table.numbered([swap.copy.number])
            if self.change.lines.naming("drop", "not", "null", table.name, now.name):
                continue
            checks = (c.definition for c in table.constraints if list(c.columns) == [now.number])
            if not (now.not_null or table.parents or any("IS NOT NULL" in c for c in checks)):
                name = f"{entry.object.name}.{now.name}_not_null"
                lost = Consumer(
                    id=f"constraint:{name}",
                    kind="constraint",
                    origin="database",
                    name=name,
                    definition="NOT NULL",
                )
                yield lost, entry

    def _goes_with_what_it_is_on(self, entry: Entry) -> bool:
        """As an index does with its column, or a foreign key with its parent."""
        delta = self.change.delta
        if entry.kind not in ("index", "constraint"):
            return False
        table = delta.before.relations.get(entry.oid)
        if table and not table.parents and delta.successors(table.oid):
            return self._needs_no_twin(entry, table)
        if table is None or table.parents or entry.kind == "index":
            return True
        key = next((key for key in table.constraints if key.name == entry.part_name), None)
        loses_a_column = key and any((table.oid, n) in delta.losses.columns for n in key.columns)
        return bool(loses_a_column or (key and key.parent in delta.dropped))

    def _needs_no_twin(self, entry: Entry, table: Relation) -> bool:
        """What is on a column that lives on in a successor is lost, unless that has its like."""
        delta = self.change.delta
        own = (a for a in delta.before.attached_to[table.oid] if a.name == entry.part_name)
        places = {(oid, number) for attached in own for oid, number in attached.columns}
        if places & delta.losses.columns or any(oid in delta.dropped for oid, _ in places):
            return True
        assert entry.before
        parts = (p for p in delta.after.parts.values() if p.object_id == table.oid)
        return _unnamed(entry.before) in map(_unnamed, parts)

    def _changed_objects(self) -> Iterator[tuple[Entry, Consumer]]:
        schema = self.change.delta.before
        for entry in (entry for entry in self.change.delta.entries if entry.old):
            is_carried = entry.change == "altered" and not self.change.lines.is_named(entry)
            if not is_carried and (consumer := _as_consumer(entry, schema)):
                yield entry, consumer


def _unnamed(part: Part) -> tuple[str, str]:
    return part.kind, re.sub(r"INDEX .*? ON ", "INDEX ON ", part.text, count=1)


def _as_consumer(entry: Entry, schema: Schema) -> Consumer | None:
    name, definition = entry.object.name, entry.before.text if entry.before else ""
    if entry.kind in _MEMBERS and entry.before and entry.oid in schema.relations:
        kind, name = _MEMBERS[entry.kind], f"{name}.{entry.part_name}"
    elif entry.kind in ("kind", "definition") and entry.object.type in _WHOLE:
        kind, definition = _WHOLE[entry.object.type], ""
        if entry.kind == "definition" and entry.new is None:
            return None
    else:
        return None
    prefix = "view" if kind == "materialized_view" else kind
    return Consumer(
        id=f"{prefix}:{name}", kind=kind, origin="database", name=name, definition=definition
    )
