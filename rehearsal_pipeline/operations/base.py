"""What an operation says about itself, and how each is judged and planned."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.impact.delta.column import Target, find_table, find_target
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.measure import Findings, measure
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Gap, Values
from rehearsal_pipeline.model.records.impact import Advice, Impact
from rehearsal_pipeline.model.records.plan import Figure, Plan
from rehearsal_pipeline.model.records.request import ContractRequest, Request
from rehearsal_pipeline.model.snapshot import Rows, ValueCounts
from rehearsal_pipeline.patching.choose import Patches, PatchMethod, prove_patches
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.plan_script import comments

if TYPE_CHECKING:
    from rehearsal_pipeline.impact.dbt.builder import Builder
    from rehearsal_pipeline.impact.dbt.judging import DbtJudge

KINDS: dict[str, type["Operation"]] = {}
Counter = Callable[[str], ValueCounts | None]  # runs a read-only script on the source


@dataclass(frozen=True)
class ValueFacts:
    """What the column's values add to the evidence."""

    values: Values | None = None
    counted: ValueCounts | None = None
    gaps: tuple[Gap, ...] = ()


class Operation(ABC):
    """A request, in the sandbox of its source. `judge` finds, and `plan` writes the remedy."""

    name: ClassVar[str]
    sql_action: ClassVar[str | None] = None  # of ALTER TABLE, if a statement can ask for it

    def __init_subclass__(cls) -> None:
        KINDS[cls.name] = cls

    def __init__(self, request: Request, sandbox: Sandbox) -> None:
        self.request = request
        self.sandbox = sandbox
        self._databases: BeforeAndAfter | None = None
        self._dbt_judge: DbtJudge | None = None
        with sandbox.original() as session:
            table = find_table(session, sandbox.schema, request.schema_name, request.table)
        column = find_target(sandbox.schema, table, request.column)
        self.column = replace(column, already_applied=request.detected is not None)

    @abstractmethod
    def target(self) -> Target:
        """`self.column`, with the ALTER TABLE that changes it directly."""

    @abstractmethod
    def expand_step(self, evidence: Evidence) -> ExpandStep:
        """The migration that adds the new shape, and removes nothing."""

    @abstractmethod
    def contract_step(self, contract: ContractRequest) -> ContractStep:
        """What a contract does, on a database in which the expand step is deployed."""

    @classmethod
    def undo_action(cls, request: Request) -> str:
        """An action of ALTER TABLE that gives the schema from before a detected change."""
        raise NotImplementedError

    @cached_property
    def experiment(self) -> Experiment:
        return Experiment(self.sandbox, self.target(), self.row_adjuster())

    @property
    def experiments(self) -> list[Experiment]:
        return [self.experiment]

    @property
    def reaches_of_harm(self) -> list[Reach]:
        """Within these, a statement that was not seen is missing evidence."""
        return [self.experiment.reach]

    @property
    def rows(self) -> Rows:
        return self.experiment.rows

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

    @property
    def new_name(self) -> str:
        """The name that consumers move to, which may be the same."""
        return self.experiment.target.new

    @property
    def own_consumers(self) -> list[Consumer]:
        """What the change affects by its nature, such as the values of a converted column."""
        return []

    def examine(self, experiment: Experiment, count: Counter | None) -> ValueFacts:
        """What the change does to the column's values. `count` runs on the source, if given."""
        return ValueFacts()

    def figures(self, evidence: Evidence, plan: Plan) -> tuple[Figure, ...]:
        """Numbers from the rows at hand, for the report."""
        return ()

    def advice(self, session: Session, column: str) -> tuple[Advice, ...]:
        """Advice on a database in which the change is made, and the column has this name."""
        return ()

    def judge(self, evidence: Evidence, out_of_reach: tuple[Consumer, ...]) -> Findings:
        """What the change as written does to each consumer."""
        databases = self._as_written(evidence)
        findings = measure(self.experiment, evidence, databases, evidence.consumers, out_of_reach)
        if self.dbt:
            script = self.experiment.script_with_drops
            self._dbt_judge = self.judge_dbt(evidence, databases, script, findings)
        findings.advice = self.advice(databases.after.session, self.experiment.target.new)
        return findings

    def judge_dbt(
        self, evidence: Evidence, databases: BeforeAndAfter, script: str, findings: Findings
    ) -> "DbtJudge":
        """Adds to `findings` what `script` does to each node of the dbt project."""
        from rehearsal_pipeline.impact.dbt.judging import DbtJudge

        assert self.dbt
        # The stored project is outside the signed digest, so it has to yield the facts inside.
        if self.dbt.scope.facts != evidence.dbt:
            raise Tampered("The stored dbt project does not match its evidence.")
        judge = DbtJudge(self.dbt, evidence, databases, evidence.values)
        judge.add_findings(script, findings)
        return judge

    def plan(self, evidence: Evidence, impact: Impact) -> tuple[Plan, Patches]:
        """The scripts to deploy in its place, and patches for the consumers that it affects."""
        self.experiment.generate_rows(evidence.consumers)
        step = self.expand_step(evidence)
        plan = (
            _nothing_to_deploy(self.request) if self.request.detected else step.plan(self.sandbox)
        )
        patches = Patches()
        if method := step.patching(plan.migration):
            if self.request.detected:
                method = replace(method, reads=None)
            patches = self._patches(evidence, impact, method)
        return step.tried(plan), patches

    def _patches(self, evidence: Evidence, impact: Impact, method: PatchMethod) -> Patches:
        databases = self._as_written(evidence)
        of_dbt = {consumer.id for consumer in evidence.consumers if consumer.origin == "dbt"}
        others = {finding.id: finding for finding in impact.findings if finding.id not in of_dbt}
        patches = prove_patches(self.experiment, databases, evidence, method, others)
        if self.dbt:
            from rehearsal_pipeline.patching.dbt import DbtPatcher

            script = self.experiment.script_with_drops
            judge = self._dbt_judge or self.judge_dbt(evidence, databases, script, Findings())
            DbtPatcher(judge, method, patches).add_patches()
        return patches

    def _as_written(self, evidence: Evidence) -> BeforeAndAfter:
        """Judging and patching share these databases, and what was already resolved in them."""
        if self._databases is None:
            experiment = self.experiment
            experiment.generate_rows(evidence.consumers)
            after = experiment.shared_copy(experiment.script_with_drops)
            self._databases = experiment.databases(after, experiment.gone)
        return self._databases


def _nothing_to_deploy(request: Request) -> Plan:
    return Plan(
        kind="none",
        migration=comments("The column has been changed already, so there is nothing to deploy."),
        validation=comments("There is no migration to validate."),
        rollback=comments("Rehearsal did not make this change, and does not undo it."),
        steps=(
            message("confirm_detected_change", column=request.column),
            message("merge_patch_of_detected_change"),
        ),
    )
