"""What a rule is, and the statement that it judges."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.written_values import WrittenRow, rows_written
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.reach.triggers import with_cascades
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.impact.static.callees import writes_of
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.impact import Effect
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.statements import copied_columns, copy_target
from rehearsal_pipeline.sql.tokens import identifiers


@dataclass(eq=False)
class Statement:
    """One statement of a consumer, which resolves before the migration and after it."""

    change: Change
    pair: Pair
    output: OutputTarget
    in_records: bool  # a record variable may hold a row of another shape by now

    @property
    def is_stored_resolved(self) -> bool:
        """As a view is, which follows a rename. Its pair has the first side twice."""
        return self.pair.after is self.pair.before

    @cached_property
    def relations(self) -> set[int]:
        """All that it uses before the migration, through views too."""
        before = self.pair.before
        if before.tree:
            return trees.relations_in(before.rewritten)
        named = identifiers(before.sql)
        return {r.oid for r in self.change.delta.before.relations.values() if r.name in named}

    @cached_property
    def writes(self) -> list[Write]:
        """Before the migration, with those that foreign keys make."""
        schema = self.change.delta.before
        own = writes_of(self.pair.before, self.change.before, schema)
        return [each for write in own for each in with_cascades(write, schema)]

    @cached_property
    def rows(self) -> list[WrittenRow]:
        """What it writes after the migration."""
        return list(rows_written(self._as_insert or self.pair.after, self.change.delta.after))

    @property
    def _as_insert(self) -> Resolution | None:
        sql = self.pair.after.sql
        table = copy_target(sql)
        if not (table and self.writes):
            return None
        old = self.change.delta.before.relations[self.writes[0].table].attributes
        names = copied_columns(sql) or [column.name for column in old if not column.generated]
        values = ", ".join(f"${number}" for number in range(1, len(names) + 1))
        insert = f"INSERT INTO {table} ({', '.join(map(quote, names))}) OVERRIDING SYSTEM VALUE"
        return resolve(self.change.after, f"{insert} VALUES ({values})", self.pair.context)

    @cached_property
    def role(self) -> str | None:
        """Who runs it, if that is known."""
        builder = self.output.scope_builder
        routine = builder.code.routine if builder else None
        if routine and routine.definer:
            return routine.definer
        with self.pair.context.entered(self.change.before):
            chosen = self.change.before.value("SELECT nullif(current_user, session_user)")
        return chosen or self.change.application_role


class Rule(ABC):
    def __init__(self, change: Change) -> None:
        self.change, self.delta = change, change.delta
        self.entries = [entry for entry in self.delta.entries if self.claims(entry)]

    @abstractmethod
    def claims(self, entry: Entry) -> bool:
        """Whether this rule answers for the entry. Several may."""

    @abstractmethod
    def seed(self, seeds: Seeds) -> None:
        """Add the objects through which a statement could notice the entries."""

    @abstractmethod
    def judge(self, statement: Statement) -> Iterator[Assessment]:
        """Whatever it finds beyond a name that fails, or that is bound to something else."""

    def harmful(self) -> list[Entry]:
        """The entries that remove, rename, retype or restrict something."""
        return self.entries

    def found(
        self, effect: Effect, reason: Message, entry: Entry, *, if_runs_differ: bool = False
    ) -> Assessment:
        """`if_runs_differ`: equal trial runs clear the doubt."""
        cleared_by = BY_ROWS if if_runs_differ else frozenset()
        return Assessment(effect, reason, cleared_by=cleared_by, cause=self.change.lines.of(entry))


def seed_object(seeds: Seeds, entry: Entry, change: Change) -> None:
    """The entry's object, of whatever kind, for readers and writers alike."""
    schema, oid = change.delta.before, entry.oid
    if oid in schema.relations:
        seeds.read.update(schema.sharing_rows(oid))
    if oid in schema.function_names:
        seeds.routines.add(oid)
    elif oid in schema.types:
        seeds.types.add(oid)
    elif entry.object.type == "schema":
        seeds.read |= {r.oid for r in schema.relations.values() if r.schema == entry.object.name}
        seeds.routines |= {r.oid for r in schema.routines.values() if r.schema == entry.object.name}
        seeds.names.add(entry.object.name)
    elif oid not in schema.relations:
        seeds.everything = True
