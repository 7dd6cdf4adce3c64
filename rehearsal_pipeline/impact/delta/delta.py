"""The Delta of a migration: its entries, and what has become of each object and column."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry, entries_of, matched_objects
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.resolve.trees import StandIn
from rehearsal_pipeline.sandbox.copies import ProvenCopy
from rehearsal_pipeline.sandbox.parts import PartKind
from rehearsal_pipeline.sandbox.schema import Attribute, Constraint, Relation, Routine, Schema
from rehearsal_pipeline.sql.names import quote

NEW_COLUMNS = 10_000  # added to the number of a column that has none from before


@dataclass(frozen=True)
class ColumnFate:
    """An existing column, and what it is after the migration."""

    table: Relation
    before: Attribute
    after: Attribute | None

    @property
    def is_renamed(self) -> bool:
        return self.after is not None and self.after.name != self.before.name

    @property
    def is_changed_itself(self) -> bool:
        """As opposed to its default or its NOT NULL."""
        return self.after is None or self.is_renamed or self.is_retyped

    @property
    def is_retyped(self) -> bool:
        was, now = self.before, self.after
        return now is not None and (was.type_oid, was.typmod, was.collation) != (
            now.type_oid,
            now.typmod,
            now.collation,
        )


class Delta:
    """Both schemas have to be read with every kind of part, from copies of one database."""

    def __init__(self, before: Schema, after: Schema, copies: Iterable[ProvenCopy] = ()) -> None:
        self.before, self.after = before, after
        # By table and old number: the columns that live on in a copy, as after a change of type.
        self.swaps = {(c.table, c.dropped.number): c for c in copies if _took_over(c, after)}
        pairs = matched_objects(before, after)
        self.new_ids = {old.oid: new.oid for old, new in pairs if old and new}
        self.old_ids = {new: old for old, new in self.new_ids.items()}
        entries = (
            entry
            for old, new in pairs
            for entry in entries_of(old, new, before, after, self.successors(old.oid if old else 0))
        )
        self.entries = sorted(entries, key=lambda e: (e.object.key, e.label, e.change))

    def successors(self, oid: int) -> dict[int, int]:
        """The number of each column that has taken the place of another, with the other's."""
        return {c.copy.number: old for (table, old), c in self.swaps.items() if table == oid}

    def on_lasting(self, *kinds: PartKind) -> Iterator[Entry]:
        """The entries of these kinds on objects that exist both before and after."""
        return (e for e in self.entries if e.kind in kinds and e.is_on_lasting_object)

    def relation_after(self, oid: int) -> Relation | None:
        return self.after.relations.get(self.new_ids.get(oid, 0))

    def relation_before(self, new_oid: int) -> Relation | None:
        return self.before.relations.get(self.old_ids.get(new_oid, 0))

    def routine_after(self, oid: int) -> Routine | None:
        return self.after.routines.get(self.new_ids.get(oid, 0))

    def under_old_name(self, relation: Relation) -> Relation | None:
        """What a statement that names this relation finds after the migration."""
        same = self.relation_after(relation.oid)
        if same and same.qualified == relation.qualified:
            return same
        return self.after.named(relation.schema, relation.name) or same

    def column_after(self, table: Relation, column: Attribute) -> Attribute | None:
        now = self.relation_after(table.oid)
        if now is None:
            return None
        if now.oid != table.oid:
            return now.attribute(column.name)
        if swap := self.swaps.get((table.oid, column.number)):
            return now.numbered([swap.copy.number])[0]
        if column.number in self.successors(table.oid):  # it is the other column now
            return None
        return next(iter(now.numbered([column.number])), None)

    def column_before(self, table_after: Relation, column: Attribute) -> Attribute | None:
        was = self.relation_before(table_after.oid)
        if was is None:
            return None
        if was.oid != table_after.oid:
            return was.attribute(column.name)
        number = self.successors(was.oid).get(column.number, column.number)
        return next(iter(was.numbered([number])), None)

    def added_columns(self, table: Relation) -> list[Attribute]:
        now = self.relation_after(table.oid)
        return [a for a in now.attributes if not self.column_before(now, a)] if now else []

    @cached_property
    def columns(self) -> list[ColumnFate]:
        """Of lasting relations: each column that has changed in any way."""
        places = {(e.oid, e.before.column) for e in self.on_lasting("column") if e.before}
        fates = []
        for oid, number in sorted(places):
            table = self.before.relations[oid]
            [column] = table.numbered([number])
            fates.append(ColumnFate(table, column, self.column_after(table, column)))
        return fates

    @cached_property
    def redefined(self) -> set[int]:
        """The views and routines that have another definition, or were made again."""
        return {entry.oid for entry in self.on_lasting("definition", "settings")}

    @cached_property
    def renamed(self) -> set[int]:
        return {entry.oid for entry in self.on_lasting("kind") if entry.change == "renamed"}

    @cached_property
    def dropped(self) -> set[int]:
        return {entry.oid for entry in self.entries if entry.new is None}

    @cached_property
    def losses(self) -> SchemaDelta:
        """What was dropped or made again, in the form in which a column's rules know it."""
        before = self.before
        losses = SchemaDelta(
            columns={(c.table.oid, c.before.number) for c in self.columns if c.after is None},
            relations=self.dropped & before.relations.keys(),
            routines=self.dropped & before.routines.keys(),
        )
        for old, new in self.new_ids.items():
            if old == new:
                continue
            losses.renumbered[new] = old
            was, now = before.relations.get(old), self.after.relations.get(new)
            if was and now:
                numbers = {a.name: a.number for a in was.attributes}
                places = {
                    a.number: numbers.get(a.name, NEW_COLUMNS + a.number) for a in now.attributes
                }
                losses.rebuilt[new] = StandIn(old, places)
                losses.renumbered[now.type_oid] = was.type_oid
        for oid in sorted({entry.oid for entry in self.on_lasting("constraint", "index")}):
            if table := before.relations.get(oid):
                lost = (c for c in table.constraints if not self._has_equal(table, c))
                losses.constraints += [(oid, constraint) for constraint in lost]
        return losses

    def _has_equal(self, table: Relation, constraint: Constraint) -> bool:
        """Whether one of the same kind on the same columns is left, under any name."""
        now = self.relation_after(table.oid)
        assert now
        columns = (self.column_after(table, a) for a in table.numbered(constraint.columns))
        numbers = {column.number for column in columns if column}
        numbers |= self.successors(table.oid).keys() & constraint.columns
        if len(numbers) < len(constraint.columns):
            return False
        if table.kind == "p" and constraint.kind == "f" and self._is_in_each_leaf(now, constraint):
            return True
        return any(
            (other.kind, set(other.columns), key_actions(other))
            == (constraint.kind, numbers, key_actions(constraint))
            and self.old_ids.get(other.parent, 0) == constraint.parent
            for other in now.constraints
        )

    def _is_in_each_leaf(self, table: Relation, key: Constraint) -> bool:
        """A partitioned table gets a foreign key back by way of its partitions."""
        family = (self.after.relations[oid] for oid in self.after.descendants(table.oid))
        leaves = [member for member in family if member.kind == "r"]
        return bool(leaves) and all(
            any(k.definition.removesuffix(" NOT VALID") == key.definition for k in leaf.constraints)
            for leaf in leaves
        )


def _took_over(proven: ProvenCopy, after: Schema) -> bool:
    """Under the same type, only a plain copy loses nothing. No rule judges other values there."""
    table, old = after.relations.get(proven.table), proven.dropped
    now = table.attribute(old.name) if table else None
    if not (now and now.number == proven.copy.number):
        return False
    # By their ids, since a type that replaces an enum takes its name too.
    was, proved, has = ((c.type_oid, c.typmod) for c in (old, proven.copy, now))
    is_as_proved = has == proved and now.collate == proven.copy.collate
    return is_as_proved and (has != was or proven.value == quote(old.name))


def key_actions(key: Constraint) -> dict[str, str]:
    """What a foreign key does to its rows when their parent is deleted or updated, if anything."""
    actions = {}
    for event in ("DELETE", "UPDATE"):
        for action in ("CASCADE", "SET NULL", "SET DEFAULT"):
            if (
                key.kind == "f"
                and "NOT ENFORCED" not in key.definition
                and f"ON {event} {action}" in key.definition
            ):
                actions[event] = action
    return actions
