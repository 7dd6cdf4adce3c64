"""The contract: make the change that a verified, deployed migration has prepared."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.expand_contract.contracts.plan import contract_plan, script_with_old_bodies
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import Experiment, run_script
from rehearsal_pipeline.impact.measure import Findings, measure
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import Advice, Impact
from rehearsal_pipeline.model.records.plan import Patch, Plan
from rehearsal_pipeline.model.records.request import ContractRequest, Request
from rehearsal_pipeline.operations.base import KINDS, Counter, Operation, ValueFacts
from rehearsal_pipeline.operations.replace_column import ReplaceColumn
from rehearsal_pipeline.patching.choose import Patches, prove_patches
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session


class MigrationNotDeployed(InvalidRequest):
    """The source fails `validate.sql` of the change that the contract completes."""


class Contract(Operation):
    name = "contract"
    request: ContractRequest

    def __init__(self, request: Request, sandbox: Sandbox) -> None:
        super().__init__(request, sandbox)
        assert request.completes
        self.expand_change = request.completes
        self._scripts: tuple[Plan, dict[str, str]] | None = None
        with sandbox.original() as session:
            if failure := run_script(session, self.expand_change.validation):
                why = failure.message if failure.raised else failure.condition
                raise MigrationNotDeployed(
                    f"The source lacks the migration of {self.expand_change.change}: {why}. "
                    "Deploy it first, and give a dump from afterwards."
                )
        self.expand_operation = KINDS[self.expand_change.request.operation](
            self.expand_change.request, sandbox
        )

    @cached_property
    def end(self) -> ContractStep:
        """The step that completes the expand change."""
        return self.expand_operation.contract_step(self.request)

    def target(self) -> Target:
        return replace(self.end.target, expects_casts_back=True)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        raise TypeError("A contract does more than add.")

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        raise InvalidRequest("A contract is the last step, and has no contract of its own.")

    def row_adjuster(self) -> Callable[[Session], None] | None:
        if isinstance(self.expand_operation, ReplaceColumn):
            keys = self.expand_operation.keys
            return lambda session: keys.fit_rows(session, self.experiment)
        return None

    @property
    def new_name(self) -> str:
        return self.expand_change.new_name

    @property
    def own_consumers(self) -> list[Consumer]:
        return self.expand_operation.own_consumers

    def examine(self, experiment: Experiment, count: Counter | None) -> ValueFacts:
        return self.expand_operation.examine(experiment, count)

    def judge(self, evidence: Evidence, out_of_reach: tuple[Consumer, ...]) -> Findings:
        """Consumers face the contract itself, with its new function bodies and rebuilt views."""
        plan, bodies = self._written(evidence)
        findings = self.judge_script(evidence, plan.migration, set(bodies), out_of_reach)
        findings.advice = self._advice_after(plan.migration)
        return findings

    def plan(self, evidence: Evidence, impact: Impact) -> tuple[Plan, Patches]:
        plan, bodies = self._written(evidence)
        note = message("contract_replaces_body")
        patches = {name: Patch(id=name, patched_sql=sql, note=note) for name, sql in bodies.items()}
        return plan, Patches(patches)

    def _written(self, evidence: Evidence) -> tuple[Plan, dict[str, str]]:
        """The contract's scripts, and the function bodies that they replace."""
        if self._scripts is None:
            self.experiment.generate_rows(evidence.consumers)
            bodies = self._bodies(evidence)
            change = self.expand_change.change
            plan = contract_plan(self.experiment, evidence, self.end, change, bodies)
            self._scripts = plan, bodies
        return self._scripts

    def _advice_after(self, script: str) -> tuple[Advice, ...]:
        # No other operation has advice, so this saves a copy of the database.
        if self.expand_change.request.operation != "change_type":
            return ()
        with self.experiment.changed(script) as after:
            return self.expand_operation.advice(after.session, self.new_name)

    def judge_script(
        self,
        evidence: Evidence,
        script: str,
        replaced: set[str],
        out_of_reach: tuple[Consumer, ...] = (),
    ) -> Findings:
        """What `script` does to each consumer. It gives the functions in `replaced` new bodies."""
        experiment = self.experiment
        with experiment.changed(script, converted=True) as after:
            delta = experiment.schema_delta(after.session)
            databases = experiment.databases(after, delta, self.end.analysis)
            databases.analysis.replaced = {name.removeprefix("function:") for name in replaced}
            findings = measure(experiment, evidence, databases, evidence.consumers, out_of_reach)
            if self.dbt:
                self.judge_dbt(evidence, databases, script, findings)
            return findings

    def _bodies(self, evidence: Evidence) -> dict[str, str]:
        """The proven new definition of each function that needs one."""
        experiment = self.experiment
        patching = self.end.patching()
        functions = [consumer for consumer in evidence.consumers if consumer.kind == "function"]
        if not (patching and functions):
            return {}
        script = script_with_old_bodies(experiment, self.end)
        with experiment.changed(script, converted=True) as after:
            delta = experiment.schema_delta(after.session)
            databases = experiment.databases(after, delta, self.end.analysis)
            findings = measure(experiment, evidence, databases, functions).findings
            patches = prove_patches(experiment, databases, evidence, patching, findings)
        return {name: p.patched_sql for name, p in patches.by_consumer.items() if p.patched_sql}
