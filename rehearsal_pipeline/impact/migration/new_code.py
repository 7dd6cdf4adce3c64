"""Whether code that only one side of a migration has can matter to the running release.

It cannot if it only reads, or writes only tables and columns that the other side lacks.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.reach.routines import Code, ScopeBuilder, read_routine, statement_of
from rehearsal_pipeline.impact.reach.triggers import fired_by
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.reasons import error_of
from rehearsal_pipeline.impact.resolve.resolution import Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.impact.static.unresolved import fails_in_production
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Relation, Routine, Schema, Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.plpgsql import QUIET_LEVELS, Fragment
from rehearsal_pipeline.sql.tokens import Token, identifiers, tokenize
from rehearsal_pipeline.sql.tree import walk


@dataclass(frozen=True)
class Side:
    """The database before a migration, or the one after it."""

    change: Change
    is_after: bool

    @property
    def schema(self) -> Schema:
        return self.change.delta.after if self.is_after else self.change.delta.before

    @property
    def session(self) -> Session:
        return self.change.after if self.is_after else self.change.before

    def code(self, routine: Routine) -> Code:
        return read_routine(routine, Target.without_column(self.schema))

    def resolved(self, code: Code, fragment: Fragment, trigger: Trigger | None) -> Resolution:
        table = self.schema.relations[trigger.table] if trigger else None
        context = ScopeBuilder(code, table, trigger, frozenset()).context(fragment)
        return resolve(self.session, statement_of(fragment)[0], context)

    def own_columns(self, table: Relation) -> set[str]:
        """Those that the other side lacks."""
        delta = self.change.delta
        counterpart = delta.column_before if self.is_after else delta.column_after
        return {column.name for column in table.attributes if not counterpart(table, column)}

    def effects(
        self, code: Code, fragments: Iterable[Fragment], trigger: Trigger | None
    ) -> Iterator[Assessment]:
        """What these fragments do that the other side could notice. Each is a clause."""
        for fragment in fragments:
            if fragment.kind == "dynamic":
                yield Assessment("unknown", message("builds_sql", column=None))
                continue
            resolution = self.resolved(code, fragment, trigger)
            if failure := resolution.failure:
                error = error_of(failure, identifiers(resolution.sql))
                is_certain = self.is_after and not fragment.guards and not fragment.handlers
                if is_certain and fails_in_production(failure, resolution.sql):
                    yield Assessment("breaks", message("fails", error=error), failure)
                yield Assessment("unknown", message("cannot_run_as_given", error=error))
            elif resolution.tree is None:
                yield Assessment("unknown", message("runs_a_command"))
            yield from self._writes(resolution)
            yield from self._calls(resolution)
            if trigger and (names := self._set_columns(fragment, trigger)):
                yield Assessment("unknown", message("sets_columns", columns=names))

    def _writes(self, resolution: Resolution) -> Iterator[Assessment]:
        for write in resolution.writes:
            table = self.schema.relations.get(write.table)
            if table and not self._is_own(write, table):
                yield Assessment("unknown", message("writes_table", table=table.qualified))

    def _is_own(self, write: Write, table: Relation) -> bool:
        if next(fired_by(write, self.schema), None):
            return False
        delta = self.change.delta
        if not (delta.relation_before if self.is_after else delta.relation_after)(table.oid):
            return not table.parents
        assigned = {column.name for column in table.numbered(write.columns or ())}
        return write.event == "UPDATE" and bool(assigned) and assigned <= self.own_columns(table)

    def _calls(self, resolution: Resolution) -> Iterator[Assessment]:
        for oid in {trees.function_of(node) for node in walk(resolution.tree)}:
            name = self.schema.function_names.get(oid, "")
            routine = self.schema.routines.get(oid)
            may_act = routine and (
                oid in self.schema.volatile or may_raise(tokenize(routine.source))
            )
            is_missed = name == "pg_notify" and not self.is_after
            if may_act or is_missed or name in ("setval", "set_config"):
                yield Assessment("unknown", message("calls_function", function=name))

    def _set_columns(self, fragment: Fragment, trigger: Trigger) -> tuple[str, ...]:
        """The columns of a trigger's row that it assigns, and that both sides have."""
        if trigger.timing == "AFTER":
            return ()
        table = self.schema.relations[trigger.table]
        own, keys = self.own_columns(table), [t.name or t.key for t in tokenize(fragment.text)]
        assigned = (name.partition(".") for name in fragment.assigns)
        names = [field or "*" for record, _, field in assigned if record == "new"]

        def keeps(name: str) -> bool:
            """As `coalesce(NEW.name, NEW.new_name)` does. Only new writers set the second."""
            head, tail = ["coalesce", "(", "new", ".", name, ",", "new", "."], keys[8:]
            return keys[:8] == head and len(tail) == 2 and tail[0] in own

        return tuple(name for name in names if name not in own and not keeps(name))


def may_raise(tokens: Sequence[Token]) -> bool:
    return any(
        token.key == "assert" or (token.key == "raise" and following.key not in QUIET_LEVELS)
        for token, following in pairwise(tokens)
    )
