"""A migration that has run once on the source as it was loaded, and what that changed."""

from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.execution.execute import Execution, execute
from rehearsal_pipeline.execution.steps import Step
from rehearsal_pipeline.findings.sequences import continued_sequences, set_sequences
from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.column_targets import ColumnChanges, column_changes
from rehearsal_pipeline.impact.migration.scope import MigrationScope
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.parts import EVERY_KIND
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.blocks import unfolded


class MigrationRun:
    def __init__(
        self, sandbox: Sandbox, script: Script, *, role: str | None, has_whole_schema: bool = True
    ) -> None:
        """`role` runs the application's queries. The sandbox's original is left as it is."""
        self.sandbox, self.script, self._role = sandbox, script.text, role
        self._before = self._open(None)
        self.before = read_schema(self._before, parts=EVERY_KIND)
        sandbox.schema = self.before
        self.execution: Execution = execute(
            sandbox, self.before, script, has_whole_schema=has_whole_schema
        )
        self.change = self.change_in(self._open(self.execution.database), self.applied)
        self.delta = self.change.delta

    def _open(self, template: str | None) -> Session:
        session = self.sandbox.companions.enter_context(self.sandbox.copy(template))
        session.settle()
        return session

    def delta_in(self, session: Session) -> Delta:
        """Of any copy on which the migration, or a part of it, has run."""
        return Delta(self.before, read_schema(session, parts=EVERY_KIND), self.execution.copies)

    def change_in(self, session: Session, steps: list[Step]) -> Change:
        parts = [part for step in steps if step.sql for part in unfolded(step.part)]
        delta, moved = self.delta_in(session), set_sequences(self.before, self._before, steps)
        sequences = (each.oid for each in self.before.relations.values() if each.kind == "S")
        remade = {oid for oid in sequences if delta.new_ids.get(oid, oid) != oid}
        continued = continued_sequences(self.sandbox, delta, steps, moved | remade)
        return Change(
            delta,
            self._before,
            session,
            parts,
            self.written,
            moved_sequences=frozenset(moved - continued),
            continued_sequences=frozenset(continued),
            application_role=self._role,
        )

    @cached_property
    def applied(self) -> list[Step]:
        """All its steps, or if PostgreSQL refuses one, those that were committed before it."""
        steps, refusal = self.execution.steps, self.execution.refusal
        if refusal is None:
            return steps
        return steps[: self.execution.committed]

    @cached_property
    def written(self) -> frozenset[int]:
        """The existing tables whose rows it may write."""
        locks = (each for seen in self.execution.observations for each in seen.locks.items())
        locked = {oid for oid, modes in locks if "RowExclusive" in modes}
        return frozenset(member for oid in locked for member in self.before.descendants(oid))

    @cached_property
    def original_dump(self) -> list[str]:
        return dump_statements(self.sandbox, self._before)

    @cached_property
    def migrated_dump(self) -> list[str]:
        return dump_statements(self.sandbox, self.change.after)

    @cached_property
    def scope(self) -> MigrationScope:
        return MigrationScope(self.change)

    @cached_property
    def needing_the_application(self) -> list[Entry]:
        """What it takes away. A `varchar` that only gets longer refuses and changes nothing."""
        longer = {
            (fate.table.oid, fate.before.number)
            for fate in self.delta.columns
            if fate.after and _is_only_longer(fate.before, fate.after)
        }
        return [
            entry
            for entry in self.scope.harmful
            if not (
                entry.kind == "column"
                and entry.before
                and (entry.oid, entry.before.column) in longer
            )
        ]

    @cached_property
    def columns(self) -> ColumnChanges:
        return column_changes(self.change, self.sandbox)

    def leaves(self, oid: int) -> list[Relation]:
        return leaves(self.before, oid)


def leaves(schema: Schema, oid: int) -> list[Relation]:
    """The tables that hold the relation's rows."""
    family = (schema.relations[member] for member in schema.descendants(oid))
    return [table for table in family if table.kind == "r"]


def _is_only_longer(was: Attribute, now: Attribute) -> bool:
    is_alike = replace(was, type=now.type, typmod=now.typmod) == now
    is_longer = was.typmod >= 0 and (now.typmod < 0 or now.typmod > was.typmod)
    return is_alike and is_longer and was.type.startswith("character varying")
