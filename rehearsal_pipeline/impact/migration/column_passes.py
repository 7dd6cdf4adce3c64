"""Judge each renamed, dropped or retyped column alone, by the rules for one column.

Those rules are exact where a comparison of two trees is not. Each change is made in a copy of
its own, and what the rest of the migration makes up for is left to the judgement of the whole.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from rehearsal_pipeline.impact.delta.cascade import apply_with_drops
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta, schema_delta
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.rules.views import ViewRule
from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.reach.routines import ScopeBuilder
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Pair, resolve
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Routine, Schema, Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import tokenize


@dataclass(eq=False)
class ColumnPass:
    change: Change
    sandbox: Sandbox  # whose original has the types and functions that conversions need
    target: Target
    line: int | None

    @cached_property
    def outline(self) -> Experiment:
        """For what the change reaches. It has no rows, and makes no copy."""
        return Experiment(self.sandbox, self.target)

    @property
    def name(self) -> str:
        return f"{self.target.table.qualified}.{self.target.old}"

    @cached_property
    def edge_values(self) -> EdgeValues | None:
        """Of a change of type. They live in a copy, since the original has to stay free."""
        if self.target.conversion is None:
            return None
        session = self.sandbox.companions.enter_context(self.sandbox.copy())
        return EdgeValues(session, self.target.schema, self.target.conversion, own_rows=False)

    @contextmanager
    def opened(
        self, consumers: tuple[Consumer, ...], rows: Rows, made_up_for: set[str]
    ) -> Iterator[tuple[Experiment, BeforeAndAfter]]:
        """Statements that the rest of the migration makes up for are added to the set."""
        with self.sandbox.branch() as branch:
            branch.rows = rows
            experiment = Experiment(branch, self.target)
            experiment.generate_rows(consumers)
            with branch.original() as session, session.scratch():
                session.run_together([experiment.script_with_drops])
                restoring = restore_views(session, self.change, experiment.gone.relations)
                gone = experiment.schema_delta(session)
            after = experiment.shared_copy(experiment.script_with_drops, *restoring)
            analysis = partial(_PassAnalysis, self.change, made_up_for)
            yield experiment, experiment.databases(after, self._only_lost(gone), analysis)

    def _only_lost(self, gone: SchemaDelta) -> SchemaDelta:
        """Without what stood in the way, and what the migration has made again."""
        delta = self.change.delta
        kept = {(delta.old_ids.get(member.table), member.name) for member in delta.after.members}
        return replace(
            gone,
            routines=gone.routines & delta.dropped,
            triggers=[t for t in gone.triggers if (t.table, t.name) not in kept],
            attachments=[a for a in gone.attachments if (a.table, a.name) not in kept],
            constraints=[
                (t, c)
                for t, c in gone.constraints
                if (t, c.name) not in kept
                if not delta.swaps or (t, c) in delta.losses.constraints  # a twin is renamed
            ],
        )

    @cached_property
    def is_made_up_for(self) -> bool:
        """Whether a run without the rest of the migration could fail where production would not."""
        delta, reach, gone = self.change.delta, self.outline.reach, self.outline.gone
        replaced = delta.redefined | {stand_in.table for stand_in in self.change.stand_ins.values()}
        reuses_name = self._name_is_reused
        has_other_triggers = any(
            e.oid in reach.read | reach.written for e in delta.on_lasting("trigger")
        )
        return bool(
            replaced & (reach.read | reach.routines)
            or reuses_name
            or has_other_triggers
            or self._only_lost(gone) != gone
            or (self.target.conversion and self.target.conversion.type_oid > delta.before.last_oid)
        )

    @property
    def _name_is_reused(self) -> bool:
        delta, target = self.change.delta, self.target
        table = delta.relation_after(target.table.oid)
        namesake = table.attribute(target.old) if table else None
        return namesake is not None and namesake != delta.column_after(target.table, target.column)


def restore_views(session: Session, change: Change, dropped: set[int]) -> list[str]:
    """Make those again, as they were, that the migration has too. Returns what worked."""
    schema, done = change.delta.before, list[str]()
    pending = [schema.relations[oid] for oid in sorted(dropped - change.delta.dropped)]
    statements = [
        f"CREATE {'MATERIALIZED' if view.kind == 'm' else ''} VIEW {view.quoted} AS "
        f"{(view.definition or '').rstrip(';')}"
        for view in pending
        if view.is_view
    ]
    # Each round makes those whose own views are there by now.
    while made := [
        sql for sql in statements if sql not in done and not session.attempt(sql).failure
    ]:
        done += made
    return done


class _PassAnalysis(CallAnalysis):
    def __init__(
        self,
        change: Change,
        made_up_for: set[str],
        reach: Reach,
        before: Session,
        after: Session,
        delta: SchemaDelta,
        type_judge: TypeChangeJudge | None,
    ) -> None:
        super().__init__(reach, before, after, delta, type_judge)
        self._change, self._made_up_for = change, made_up_for

    def own(
        self,
        pair: Pair,
        *,
        labels: bool,
        flow: OutputTarget | None = None,
        in_records: bool = False,
    ) -> Assessment:
        found = super().own(pair, labels=labels, flow=flow, in_records=in_records)
        if found.effect == "unaffected" and not pair.before.failure:
            return found
        works = not resolve(self._change.after, pair.before.sql, pair.context).failure
        if pair.before.failure:
            return Assessment(reason=message("already_fits")) if works else found
        if (pair.after.failure and works) or self._replaced & trees.relations_in(
            pair.before.rewritten
        ):
            self._made_up_for.add(pair.before.sql)
            return UNAFFECTED
        return found

    @cached_property
    def _replaced(self) -> set[int]:
        """The relations that a statement now finds in another form than this change gives them."""
        change, views = self._change, ViewRule(self._change)
        relations = change.delta.before.relations
        replaced = change.delta.redefined | {s.table for s in change.stand_ins.values()}
        if self.target.conversion is None:
            return replaced
        # A view that takes over a table's name hands the new type on.
        redefined = (relations[oid] for oid in change.delta.redefined & relations.keys())
        return {view.oid for view in redefined if not views.keeps_its_query(view)}

    def trigger(self, trigger: Trigger, known: KnownFacts, *, entered: bool = True) -> Assessment:
        delta = self._change.delta
        place = (
            delta.new_ids.get(trigger.table),
            delta.new_ids.get(trigger.function, trigger.function),
        )
        if trigger in self.delta.triggers and not self._change.lines.naming(trigger.name):
            return super().trigger(trigger, known, entered=entered)
        if not any((t.table, t.function) == place for t in delta.after.triggers if t.enabled):
            return UNAFFECTED
        return super().trigger(trigger, known, entered=entered)

    def fragment_pairs(
        self, fragment: Fragment, scope_builder: ScopeBuilder, known: KnownFacts
    ) -> Iterator[tuple[Pair, Message | None]]:
        """Only those that a replaced function still has."""
        routine = scope_builder.code.routine
        now = self._change.delta.routine_after(routine.oid) if routine else None
        if routine and routine.oid in self._change.delta.redefined and not _is_in(fragment, now):
            return iter(())
        return super().fragment_pairs(fragment, scope_builder, known)


def _is_in(fragment: Fragment, routine: Routine | None) -> bool:
    def spelled(text: str) -> str:
        return " ".join(token.name or token.text for token in tokenize(text))

    # An INTO clause is blanked out of the fragment, which may leave it in two pieces.
    body = spelled(routine.source or routine.definition) if routine else ""
    return all(
        f" {spelled(piece)} " in f" {body} "
        for piece in fragment.text.split("    ")
        if piece.strip()
    )


def with_every_column_change(
    session: Session, change: Change, passes: list[ColumnPass], schema: Schema
) -> SchemaDelta | None:
    """Make them all in the session's database. Returns what was made again, or None on failure."""
    session.begin()
    renames = [each.target for each in passes if each.target.only_renames]
    for each in (each for each in passes if not each.target.only_renames):
        if not _apply(session, each.target):
            session.commit()
            return None
    restore_views(
        session, change, schema_delta(schema, read_schema(session), frozenset()).relations
    )
    remade = schema_delta(schema, read_schema(session), frozenset())
    # By way of other names, since two columns may swap theirs.
    for place, target in enumerate(renames):
        session.attempt(target.altering(f'RENAME {quote(target.old)} TO "rehearsal {place}"'))
    for place, target in enumerate(renames):
        session.attempt(target.altering(f'RENAME "rehearsal {place}" TO {quote(target.new)}'))
    session.commit()
    return remade


def _apply(session: Session, target: Target) -> bool:
    try:
        apply_with_drops(session, target)
    except InvalidRequest:  # an earlier one has taken the column along
        return target.conversion is None
    return True
