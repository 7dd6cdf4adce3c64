"""A migration that has run, with a database from before it and one from after."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from rehearsal_pipeline.impact.delta.delta import NEW_COLUMNS, Delta
from rehearsal_pipeline.impact.delta.implied import is_implied
from rehearsal_pipeline.impact.delta.restrictions import Restriction, restrictions_of
from rehearsal_pipeline.impact.migration.lines import Lines
from rehearsal_pipeline.impact.migration.shadows import Shadows, checked_columns, synced_columns
from rehearsal_pipeline.impact.migration.twins import Twins
from rehearsal_pipeline.impact.resolve.trees import StandIn, Write
from rehearsal_pipeline.impact.static.rules.column_order import ColumnOrder
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.migration_file import Part
from rehearsal_pipeline.sql.tokens import words

_FILLING = frozenset({"insert", "copy", "merge", "select"})


@dataclass(eq=False)
class Change:
    """Neither database has generated rows, and nothing more is committed in them."""

    delta: Delta
    before: Session
    after: Session
    parts: list[Part]  # the statements that have run, with those of blocks in the blocks' place
    written: frozenset[int] = frozenset()  # the existing tables whose rows they may write
    moved_sequences: frozenset[int] = frozenset()
    continued_sequences: frozenset[int] = frozenset()  # set or made again, to go on as they would
    application_role: str | None = None
    has_only_convertible_rows: bool = False  # an earlier statement has failed on any others
    _shadows: dict[int, Shadows] = field(default_factory=dict, init=False)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.parts)

    @cached_property
    def order(self) -> ColumnOrder:
        renamed = {
            (fate.table.qualified, fate.before.name): fate.after.name
            for fate in self.delta.columns
            if fate.after and fate.is_renamed and not fate.table.attribute(fate.after.name)
            if (now := self.delta.under_old_name(fate.table))
            and not now.attribute(fate.before.name)
        }
        return ColumnOrder(self.delta.before, self.delta.after, renamed)

    @cached_property
    def restrictions(self) -> list[Restriction]:
        """Those that may refuse something that the old schema accepts."""
        twins = Twins(self.delta, self.before, self.after, self._proven_all_along)
        return [
            restriction
            for restriction in restrictions_of(self.delta, self.after)
            if not (
                self._is_carried(restriction)
                or is_implied(restriction, self.delta, self.before)
                or twins.is_twin(restriction)
            )
        ]

    @cached_property
    def synced(self) -> Twins:
        """For the rows that are written from now on. The old ones may not be filled yet."""
        return Twins(self.delta, self.before, self.after, self.shadows_of)

    def shadows_of(self, table: Relation) -> Shadows:
        """The columns of a table after the migration that a trigger computes from its others."""
        if table.oid not in self._shadows:
            self._shadows[table.oid] = synced_columns(self.delta.after, table)
        return self._shadows[table.oid]

    def _proven_all_along(self, table: Relation) -> Shadows:
        was = self.delta.before.relations.get(table.oid)
        return dict(checked_columns(table).items() & checked_columns(was).items()) if was else {}

    def _is_carried(self, restriction: Restriction) -> bool:
        """A change of type makes a column's constraints again, and is judged by itself."""
        entry = restriction.entry
        is_rebuilt = entry.change == "altered" and entry.kind != "column"
        if is_rebuilt and self.delta.successors(entry.oid):  # a successor gets nothing by itself
            return self.synced.is_as_retyping_makes_it(restriction)
        retypes = any(fate.is_retyped for fate in self.delta.columns)
        return is_rebuilt and retypes and not self.lines.is_named(entry)

    @cached_property
    def stand_ins(self) -> dict[int, StandIn]:
        """By their new ids: the relations that a statement now finds under another's name."""
        found = dict(self.delta.losses.rebuilt)
        for oid in self.delta.renamed & self.delta.before.relations.keys():
            was = self.delta.before.relations[oid]
            if (now := self.delta.under_old_name(was)) and now.oid != oid:
                old = {column.name: column.number for column in was.attributes}
                numbers = {
                    a.number: old.get(a.name, NEW_COLUMNS + a.number) for a in now.attributes
                }
                found[now.oid] = StandIn(oid, numbers)
        return found

    def fills(self, new_table: Relation) -> bool:
        """Whether the migration may put rows into a table that it creates."""
        named = (words(part.sql) for part in self.parts)
        return any(new_table.name in each and each & _FILLING for each in named)

    def write_after(self, write: Write) -> Write | None:
        """The same write, with the ids and column numbers from after the migration."""
        was, now = (
            self.delta.before.relations.get(write.table),
            self.delta.relation_after(write.table),
        )
        if not (was and now):
            return None

        def number(old: int) -> int:
            kept = (self.delta.column_after(was, column) for column in was.numbered([old]))
            return next((column.number for column in kept if column), 0)

        return replace(
            write,
            table=now.oid,
            columns=None if write.columns is None else frozenset(map(number, write.columns)),
            constants=tuple((number(old), text) for old, text in write.constants),
        )
