"""A team's own migration, in the sandbox of its source. It is judged and signed as written."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from rehearsal_pipeline.execution.watch import Observation
from rehearsal_pipeline.findings.accepting import Accepting
from rehearsal_pipeline.findings.collect import MigrationFindings
from rehearsal_pipeline.findings.on_the_way import OnTheWay
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.trial_rows import MigratedRows, migrate_rows
from rehearsal_pipeline.findings.unexplained import unexplained_difference
from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.impact.measure import Findings, with_assets
from rehearsal_pipeline.impact.migration.measure import MigrationJudge
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.hazards import SHOWING_THE_APPLICATION, Hazard
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import (
    Advice,
    DroppedObject,
    Impact,
    ImpactNotes,
    ObservedStatement,
    ObservedTransaction,
    UnjudgedStatement,
)
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.snapshot import EvidenceNotes, Rows
from rehearsal_pipeline.patching.migration import patches_for
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import comments

if TYPE_CHECKING:
    from rehearsal_pipeline.impact.dbt.migration import MigrationBuilds


class Migration:
    def __init__(
        self,
        request: MigrationRequest,
        sandbox: Sandbox,
        role: str | None,
        *,
        has_whole_schema: bool,
    ) -> None:
        """`role` runs the application's queries. A catalog shows only a part of the schema."""
        self.request, self.sandbox = request, sandbox
        self.run = MigrationRun(
            sandbox, request.up_script, role=role, has_whole_schema=has_whole_schema
        )
        self.findings = MigrationFindings(self.run, request.down_script, request.tool)
        branch = sandbox.companions.enter_context(sandbox.branch())
        self.judge = MigrationJudge(self.run.scope, self.run.columns, branch)
        self.on_the_way = OnTheWay(self.run)
        self._migrated: MigratedRows | None = None

    @property
    def experiment(self) -> Experiment:
        """That of the whole migration, in which the consumers get their rows."""
        return self.judge.experiment

    @property
    def experiments(self) -> list[Experiment]:
        """With those of each changed column, and of each commit on the way."""
        return [*self.judge.experiments, *(j.experiment for j in self.on_the_way.judges.values())]

    @property
    def reaches_of_harm(self) -> list[Reach]:
        """Within these, a statement that was not seen is missing evidence."""
        takes_more = any(entry.kind != "column" for entry in self.run.scope.harmful)
        whole, *columns = self.judge.reaches
        return (
            [whole, *columns] if takes_more or (self.run.scope.harmful and not columns) else columns
        )

    @property
    def rows(self) -> Rows:
        return self.experiment.rows

    @cached_property
    def consumers(self) -> list[Consumer]:
        """Those inside the database."""
        judges = (*self.on_the_way.judges.values(), self.judge)
        found = {consumer.id: consumer for judge in judges for consumer in judge.consumers}
        return [c for name, c in found.items() if name not in self.run.scope.changed_on_purpose]

    @cached_property
    def dbt(self) -> "MigrationBuilds | None":
        project = self.sandbox.snapshot.dbt
        if project is None:
            return None
        from rehearsal_pipeline.impact.dbt.migration import MigrationBuilds

        script = "".join(
            f"{step.sql}\n;\n"
            for step in self.run.applied
            if step.sql and step.part.copy_data is None
        )
        return MigrationBuilds(self.judge, project, script)

    def migrated(self, evidence: Evidence) -> MigratedRows:
        if self._migrated is None:
            self.experiment.generate_rows(evidence.consumers)
            self._migrated = migrate_rows(self.run, self.experiment.sandbox)
        return self._migrated

    def impact(self, evidence: Evidence, notes: EvidenceNotes) -> tuple[Impact, ImpactNotes]:
        measured, refusal = self._measure(evidence, notes), self.run.execution.refusal
        found = self.findings.found(evidence.small_tables, evidence.counted)
        hazards = [each for each in found if isinstance(each, Hazard)] + list(self._hazards(notes))
        accepting = Accepting(self.request.accepts, evidence.policy, self.run.before)
        hazards = sorted(map(accepting.hazard, hazards), key=lambda hazard: hazard.line or 0)
        findings = tuple(map(accepting.finding, with_assets(evidence, measured.findings)))
        advice = [each for each in found if isinstance(each, Advice)]
        advice += [*self._advice(measured), *accepting.advice()]
        impact = Impact(
            parents=parents(evidence),
            script=self.request.up,
            refusal=message("refused_with", condition=refusal.failure.condition)
            if refusal
            else None,
            rewrites=any(seen.rewrites for seen in self.run.execution.observations),
            vanishes=tuple(
                DroppedObject(id=c.id, silently=True) for c in self.run.scope.dropped_along
            ),
            findings=findings,
            hazards=tuple(hazards),
            unjudged=tuple(self._unjudged()),
            advice=tuple(sorted(advice, key=lambda each: each.line or 0)),
        )
        return impact, ImpactNotes(
            transactions=tuple(
                ObservedTransaction(
                    statements=tuple(map(self._observed, each.observations)),
                    committed=each.committed,
                )
                for each in self.run.execution.transactions
            ),
            support=measured.support,
            out_of_reach=measured.out_of_reach,
            remarks=tuple(self.experiment.remarks),
            refused_rows=self.findings.examples,
        )

    def _measure(self, evidence: Evidence, notes: EvidenceNotes) -> Findings:
        more = self.dbt.judging(evidence) if self.dbt else None
        session, values = self.migrated(evidence).session, self.findings.values(evidence.counted)

        def migrated() -> tuple[Session, Delta]:
            return session, self.run.delta_in(session)

        measured = self.judge.judge(evidence, notes.out_of_reach, migrated, values, more)
        self.on_the_way.add_findings(evidence, measured, self.findings.conversions_tried_at)
        return measured

    def _hazards(self, notes: EvidenceNotes) -> Iterator[Hazard]:
        if unexplained := unexplained_difference(self.run):
            yield unexplained
        harmful = self.run.needing_the_application
        if harmful and not (notes.seen and notes.seen.statements):
            is_table = harmful[0].oid in self.run.before.relations
            yield Hazard(
                rule="no_application",
                table=harmful[0].object.name if is_table else None,
                line=self.run.change.lines.of(harmful[0]),
                reason=message(
                    "no_application_for", names=first_few(e.object.name for e in harmful)
                ),
                way_out=SHOWING_THE_APPLICATION,
            )

    def _advice(self, measured: Findings) -> Iterator[Advice]:
        if self.request.down is None:
            yield Advice(rule="no_down_script", reason=message("advice_no_down_script"))
        if widening := sorted(
            name for name, finding in measured.findings.items() if finding.widens
        ):
            reason = message("advice_widens", consumers=first_few(widening), total=len(widening))
            yield Advice(rule="gains_columns", reason=reason)

    def _unjudged(self) -> Iterator[UnjudgedStatement]:
        if doubt := self.request.doubt:
            reason = message("file_is_unclear", file=self.request.name, doubt=doubt)
            yield UnjudgedStatement(line=1, statement=self.request.name, reason=reason)
        yield from self.findings.unjudged()

    def _observed(self, seen: Observation) -> ObservedStatement:
        def names(oids: "set[int] | dict[int, str]") -> tuple[str, ...]:
            return tuple(sorted(self.run.before.relations[oid].qualified for oid in oids))

        relations = self.run.before.relations
        writes = seen.step.verb not in ("alter", "create", "drop", "comment", "grant", "lock")
        return ObservedStatement(
            line=seen.step.line,
            statement=seen.step.part.headline,
            locks=dict(
                sorted((relations[oid].qualified, seen.strongest(oid)) for oid in seen.locks)
            ),
            scans=names(seen.scans),
            rewrites=names(seen.rewrites),
            writes=names(
                {o for o, modes in seen.locks.items() if writes and "RowExclusive" in modes}
            ),
            stalls=names(seen.stalled),
        )

    def plan(self, evidence: Evidence, impact: Impact) -> Plan:
        request = self.request
        losing = [hazard for hazard in impact.hazards if hazard.rule == "destroys_data"]
        no_return = None
        if losing:
            no_return = message(
                "migration_has_no_return",
                line=losing[0].line,
                tables=first_few(hazard.table or "" for hazard in losing),
                has_down=request.down is not None,
            )
        nothing = "This migration has no down script, so there is no proven way back."
        return Plan(
            kind="migration",
            migration=request.up,
            validation=comments("`rehearsal receipt` compares the schema."),
            rollback=comments(nothing) if request.down is None else request.down,
            patches=tuple(patches_for(self.judge, evidence, impact)),
            steps=(message("deploy_the_migration"), message("take_the_receipt")),
            limits=request.gives_up,
            no_return=no_return,
        )
