"""What an operation says about itself, and what every one of them does with that."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from rehearsal_pipeline.execution import locks
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.impact.delta.column import Target, find_table, find_target
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.measure import Findings, measure, with_assets
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Gap, Values
from rehearsal_pipeline.model.records.impact import (
    Advice,
    DroppedObject,
    Figure,
    Impact,
    ImpactNotes,
)
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import ValueCounts
from rehearsal_pipeline.patching.choose import PatchMethod, add_patches
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session

if TYPE_CHECKING:
    from rehearsal_pipeline.impact.dbt.builder import Builder

KINDS: dict[str, type["Operation"]] = {}
Counter = Callable[[str], ValueCounts | None]  # runs a read-only script on the source


@dataclass(frozen=True)
class ValueFacts:
    """What the column's values add to the evidence."""

    values: Values | None = None
    counted: ValueCounts | None = None
    gaps: tuple[Gap, ...] = ()


class Operation(ABC):
    name: ClassVar[str]
    sql_action: ClassVar[str | None] = None  # of ALTER TABLE, if a statement can ask for it
    # A request's fields besides `operation`. Those in `nested` may hold names with values.
    required: ClassVar[tuple[str, ...]] = ("table", "column")
    optional: ClassVar[tuple[str, ...]] = ()
    nested: ClassVar[tuple[str, ...]] = ()
    to_is_name: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        KINDS[cls.name] = cls

    def __init__(self, request: Request, sandbox: Sandbox) -> None:
        self.request, self.sandbox = request, sandbox
        with sandbox.original() as session:
            table = find_table(session, sandbox.schema, request.schema_name, request.table)
        found = find_target(sandbox.schema, table, request.column)
        self.column = replace(found, already_applied=request.detected is not None)

    @abstractmethod
    def target(self) -> Target:
        """`self.column`, with the plain statement that changes it."""

    @abstractmethod
    def migration(self, evidence: Evidence) -> ExpandStep:
        """The step that only adds."""

    @abstractmethod
    def ending(self, contract: Request) -> ContractStep:
        """What a contract does, on a database in which that step is deployed."""

    @classmethod
    def undoing(cls, request: Request) -> str:
        """An action of ALTER TABLE that gives the schema from before a detected change."""
        raise NotImplementedError

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.sandbox, self.target(), self.row_adjuster())

    def row_adjuster(self) -> Callable[[Session], None] | None:
        """What makes generated rows fit the request, if it asks more of them than the schema."""
        return None

    @cached_property
    def dbt(self) -> "Builder | None":
        project = self.sandbox.snapshot.dbt
        if project is None:
            return None
        from rehearsal_pipeline.impact.dbt.builder import Builder

        return Builder(self.experiment, project)

    def judge_dbt(
        self,
        evidence: Evidence,
        databases: BeforeAndAfter,
        script: str,
        patching: PatchMethod | None,
        found: Findings,
    ) -> None:
        if self.dbt is None:
            return
        from rehearsal_pipeline.impact.dbt.judging import DbtJudge
        from rehearsal_pipeline.patching.dbt import DbtPatcher

        # The stored project is outside the signed digest, so it has to yield the facts inside.
        if self.dbt.scope.facts != evidence.dbt:
            raise Tampered("The stored dbt project does not match its evidence.")
        judge = DbtJudge(self.dbt, evidence, databases)
        judge.add_findings(script, found)
        if patching:
            DbtPatcher(judge, patching, found).add_patches()

    @property
    def new_name(self) -> str:
        return self.experiment.target.new

    @property
    def own_consumers(self) -> list[Consumer]:
        return []

    def examine(self, experiment: Experiment, count: Counter | None) -> ValueFacts:
        return ValueFacts()

    def figures(self, evidence: Evidence, plan: Plan) -> tuple[Figure, ...]:
        return ()

    def advice(self, session: Session, column: str) -> tuple[Advice, ...]:
        """About a database in which the change is made, and the column has this name."""
        return ()

    def measure(
        self, evidence: Evidence, out_of_reach: tuple[Consumer, ...]
    ) -> tuple[Impact, ImpactNotes]:
        experiment = self.experiment
        experiment.generate_rows(evidence.consumers)
        migration = self.migration(evidence)
        plan = _nothing_to_deploy(self.request) if self.request.detected else migration.plan()
        patching = migration.patching(plan.migration)
        if patching and self.request.detected:
            patching = replace(patching, reads=None)
        with experiment.databases(
            experiment.shared_copy(experiment.script_with_drops), experiment.gone
        ) as databases:
            found = measure(experiment, evidence, databases, evidence.consumers, out_of_reach)
            if patching:
                add_patches(experiment, databases, evidence, patching, found)
            self.judge_dbt(evidence, databases, experiment.script_with_drops, patching, found)
            advice = self.advice(databases.after.session, experiment.target.new)
        objections = (*plan.objections, *migration.objections_on_trial(plan.migration))
        plan = plan.model_copy(update={"objections": objections})
        return self.impact(evidence, plan, found, advice)

    def impact(
        self, evidence: Evidence, plan: Plan, found: Findings, advice: tuple[Advice, ...]
    ) -> tuple[Impact, ImpactNotes]:
        experiment = self.experiment
        plain = list(locks.observe_locks(experiment, experiment.script_with_drops, "plain"))
        work = [item for statement in plain for item in statement.work]
        ours = list(locks.observe_locks(experiment, plan.migration, "migration"))
        if plan.kind != "contract" and any(
            w.startswith(locks.REWRITES) for s in ours for w in s.work
        ):
            text = "The migration itself rewrites the table, while reads and writes wait."
            slow = Objection(rule="migration_rewrites", verdict="review_required", text=text)
            plan = plan.model_copy(update={"objections": (*plan.objections, slow)})
        refusal = experiment.refusal.condition if experiment.refusal else None
        if evidence.values == "failing":
            refusal = refusal or "a value cannot be converted"
        impact = Impact(
            direct_change="refused" if refusal else "applies",
            plain=experiment.target.plain,
            plan=plan,
            refusal=refusal,
            rewrites=any(item.startswith(locks.REWRITES) for item in work),
            rebuilds_indexes=any(item.startswith(locks.REBUILDS) for item in work),
            vanishes=tuple(
                DroppedObject(id=name, silently=not experiment.refusal or name.startswith(_SILENT))
                for name in sorted(set(experiment.gone.ids(experiment.schema)))
            ),
            findings=with_assets(evidence, found.findings),
        )
        return impact, ImpactNotes(
            advice=advice,
            partitions=tuple(child.qualified for child in experiment.target.family[1:]),
            locks=(*plain, *ours),
            figures=self.figures(evidence, plan),
            support=found.support,
            out_of_reach=found.out_of_reach,
            remarks=tuple(experiment.remarks),
        )


# Even a refusal does not name these.
_SILENT = ("index:", "constraint:", "sequence:")


def _nothing_to_deploy(request: Request) -> Plan:
    return Plan(
        kind="none",
        migration="-- The column has been changed already, so there is nothing to deploy.\n",
        validation="-- There is no migration to validate.\n",
        rollback="-- Rehearsal did not make this change, and does not undo it.\n",
        steps=(
            f"Confirm that this is what happened to {request.column}.",
            "Merge consumers.patch, and run the functions that it adds.",
        ),
    )
