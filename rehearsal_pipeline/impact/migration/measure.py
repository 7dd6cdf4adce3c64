"""Measure a whole migration on every consumer: each changed column alone, and then the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.measure import Findings, add_out_of_reach, measure, stored_values
from rehearsal_pipeline.impact.migration.analysis import AfterColumns, MigrationAnalysis
from rehearsal_pipeline.impact.migration.column_passes import ColumnPass, with_every_column_change
from rehearsal_pipeline.impact.migration.column_targets import ColumnChanges
from rehearsal_pipeline.impact.migration.publications import judge_publications, publication
from rehearsal_pipeline.impact.migration.scope import MigrationScope
from rehearsal_pipeline.impact.migration.trials import MigrationProbes, observers
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.trials.compare import Observer
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Values
from rehearsal_pipeline.model.records.impact import Effect, Finding, Support
from rehearsal_pipeline.sandbox.introspect import read_publications
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.queries.templates import may_hide_a_table
from rehearsal_pipeline.sql.tokens import words

# Judges more in the same two databases. It is told the column's pass, or None for the whole.
MoreJudging = Callable[[ColumnPass | None, Experiment, BeforeAndAfter, Findings], None]


class MigrationJudge:
    def __init__(self, scope: MigrationScope, columns: ColumnChanges, sandbox: Sandbox) -> None:
        """Rows are generated in the sandbox's original, so it has to be a branch."""
        self.scope, self.change, self.columns = scope, scope.change, columns
        self.experiment = Experiment(sandbox, scope.reach.target, reach=scope.reach)

    @property
    def experiments(self) -> list[Experiment]:
        """That of the whole migration comes first."""
        return [self.experiment, *(each.outline for each in self.columns.passes)]

    @property
    def reaches(self) -> list[Reach]:
        return [experiment.reach for experiment in self.experiments]

    @cached_property
    def consumers(self) -> list[Consumer]:
        """Those inside the database."""
        found = {consumer.id: consumer for consumer, _ in self._settled}
        for experiment in self.experiments:
            found |= {lost.id: lost for lost in experiment.not_loaded.consumers}
            found |= {name: each.consumer for name, each in experiment.reach.subjects.items()}
        for each in self.columns.passes:
            found |= {consumer.id: consumer for consumer in self._of_column(each)}
        return [found[name] for name in sorted(found.keys() - self.scope.changed_on_purpose)]

    def _of_column(self, each: ColumnPass) -> Iterator[Consumer]:
        target = each.target
        yield from map(
            publication, read_publications(self.change.before, target.family, target.old)
        )
        if target.conversion:
            yield _column(each.name)

    @cached_property
    def _settled(self) -> list[tuple[Consumer, Finding]]:
        """The findings for which nothing has to be run."""
        settled = list(judge_publications(self.change))
        for consumer, entry in self.scope.dropped_along.items():
            effect: Effect = "breaks" if entry.kind == "kind" else "changes"
            reason = message("dropped_along", kind=consumer.kind, name=consumer.name)
            line = self.change.lines.of(entry)
            settled.append(
                (consumer, Finding(id=consumer.id, effect=effect, reason=reason, line=line))
            )
        for fate in self.columns.unjudged:
            consumer = _column(f"{fate.table.qualified}.{fate.before.name}")
            reason = message("column_change_not_judged", column=consumer.name)
            line = self.change.lines.naming(fate.before.name)
            settled.append(
                (consumer, Finding(id=consumer.id, effect="unknown", reason=reason, line=line))
            )
        return settled

    def judge(
        self,
        evidence: Evidence,
        out_of_reach: tuple[Consumer, ...],
        migrated: Callable[[], tuple[Session, Delta]],
        values: Mapping[str, Values],
        more: MoreJudging | None,
    ) -> Findings:
        """`migrated` has the experiment's rows. `values` is by the name of each retyped column."""
        found = Findings()
        if more or self.columns.passes or self.runnable(evidence):
            found = self._by_running(evidence, self.observers(*migrated()), values, more)
        for finding in (*(finding for _, finding in self._settled), *self._by_words(evidence)):
            found.add_if_worse(Findings({finding.id: finding}, {finding.id: Support(basis="plan")}))
        add_out_of_reach(found, out_of_reach, self.change.before)
        return found

    def _by_running(
        self,
        evidence: Evidence,
        whole: tuple[Observer, Observer],
        values: Mapping[str, Values],
        more: MoreJudging | None,
    ) -> Findings:
        found, made_up_for = Findings(), set[str]()
        for each in self.columns.passes:
            measured = self._judge_column(each, evidence, made_up_for, whole, more)
            if each.target.conversion:
                column = _column(each.name)
                judged = stored_values(column, values[each.name], each.target)
                measured.findings[column.id], measured.support[column.id] = judged
            found.add_if_worse(measured, each.line)
        with self._after_columns(made_up_for) as columns:
            databases = self.databases(whole, columns)
            measured = measure(self.experiment, evidence, databases, self.runnable(evidence))
            if more:
                more(None, self.experiment, databases, measured)
        found.add_if_worse(measured)
        return found

    def _judge_column(
        self,
        each: ColumnPass,
        evidence: Evidence,
        made_up_for: set[str],
        whole: tuple[Observer, Observer],
        more: MoreJudging | None,
    ) -> Findings:
        own = {consumer.id for consumer in self._of_column(each) if consumer.kind != "column"}
        consumers = tuple(_in_reach(evidence.consumers, each.outline, own))
        with each.opened(consumers, self.experiment.rows, made_up_for) as (experiment, alone):
            databases = alone
            if each.is_made_up_for:
                probes = MigrationProbes(alone.analysis, self.experiment.maker(whole[0].session))
                databases = BeforeAndAfter(alone.analysis, probes, *whole, is_whole_migration=True)
            measured = measure(experiment, evidence, databases, consumers)
            if more and not each.is_made_up_for:
                more(each, experiment, databases, measured)
        return measured

    def runnable(self, evidence: Evidence) -> list[Consumer]:
        """The consumers that the judgement of the whole runs."""
        skipped = {consumer.id for consumer in self.scope.dropped_along}
        skipped |= self.scope.changed_on_purpose
        reached = _in_reach(evidence.consumers, self.experiment, set())
        return [c for c in reached if c.id not in skipped and not c.dialect]

    def _by_words(self, evidence: Evidence) -> Iterator[Finding]:
        """SQL of another dialect cannot be run, and only a column's rules can read it."""
        others = [entry for entry in self.scope.harmful if entry.kind != "column"]
        for query in (consumer for consumer in evidence.consumers if consumer.dialect):
            named = words(query.definition)
            entry = next((e for e in others if e.object.name.rpartition(".")[2] in named), None)
            yield Finding(
                id=query.id,
                effect="unknown" if entry else "unaffected",
                reason=message(
                    "other_dialect_names",
                    dialect=query.dialect,
                    name=entry.object.name if entry else None,
                ),
                line=self.change.lines.of(entry) if entry else None,
            )

    def observers(self, migrated: Session, delta: Delta) -> tuple[Observer, Observer]:
        sandbox = self.experiment.sandbox
        before = sandbox.companions.enter_context(sandbox.copy())
        before.settle()
        return observers(
            before,
            migrated,
            delta,
            only_adds=not self.scope.harmful,
            has_few_rows=self.experiment.rows.are_few,
        )

    def databases(
        self, whole: tuple[Observer, Observer], columns: AfterColumns | None = None
    ) -> BeforeAndAfter:
        analysis = MigrationAnalysis(self.change, self.scope.reach, self.scope.rules, columns)
        probes = MigrationProbes(analysis, self.experiment.maker(whole[0].session))
        return BeforeAndAfter(analysis, probes, *whole, is_whole_migration=True)

    @contextmanager
    def _after_columns(self, made_up_for: set[str]) -> Iterator[AfterColumns | None]:
        passes = self.columns.passes
        if not passes:
            yield None
            return
        sandbox = passes[0].sandbox
        with sandbox.brief_copy() as session:
            remade = with_every_column_change(session, self.change, passes, sandbox.schema)
            session.settle()
            yield None if remade is None else AfterColumns(session, remade, made_up_for)


def _column(name: str) -> Consumer:
    return Consumer(id=f"column:{name}", kind="column", origin="database", name=name)


def _in_reach(
    consumers: Iterable[Consumer], experiment: Experiment, own: set[str]
) -> Iterator[Consumer]:
    reach = experiment.reach
    ids = own | reach.subjects.keys() | {lost.id for lost in experiment.not_loaded.consumers}
    for consumer in consumers:
        if consumer.origin == "database":
            is_reached = consumer.id in ids
        elif consumer.origin in ("query_file", "query_log") and reach.target.old:
            text = consumer.definition
            is_reached = reach.reaches_query(text) or may_hide_a_table(text)
        else:
            is_reached = True
        if is_reached:
            yield consumer
