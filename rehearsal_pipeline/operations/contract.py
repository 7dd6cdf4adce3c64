"""The contract: make the change that a verified, deployed migration has prepared."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import Experiment, run_script
from rehearsal_pipeline.impact.measure import Findings, measure
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import Advice, Impact
from rehearsal_pipeline.model.records.plan import Objection, Patch, Plan
from rehearsal_pipeline.model.records.request import ContractRequest, Request
from rehearsal_pipeline.operations.base import KINDS, Counter, Operation, ValueFacts
from rehearsal_pipeline.operations.replace_column import ReplaceColumn
from rehearsal_pipeline.patching.choose import Patches, prove_patches
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql.names import literal


class Contract(Operation):
    name = "contract"
    request: ContractRequest

    def __init__(self, request: Request, sandbox: Sandbox) -> None:
        super().__init__(request, sandbox)
        assert request.completes
        self.earlier = request.completes
        self._scripts: tuple[Plan, dict[str, str]] | None = None
        with sandbox.original() as session:
            if failure := run_script(session, self.earlier.validation):
                why = failure.message if failure.raised else failure.condition
                raise InvalidRequest(
                    f"The source does not hold the migration of {self.earlier.change}: {why}. "
                    "Deploy it first, and give a dump from afterwards."
                )
        self.begun = KINDS[self.earlier.request.operation](self.earlier.request, sandbox)

    @cached_property
    def end(self) -> ContractStep:
        return self.begun.contract_step(self.request)

    def target(self) -> Target:
        return replace(self.end.target, expects_casts_back=True)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        raise TypeError("A contract does more than add.")

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        raise InvalidRequest("A contract is the last step, and has no contract of its own.")

    def row_adjuster(self) -> Callable[[Session], None] | None:
        if isinstance(expand := self.begun, ReplaceColumn):
            return lambda session: expand.match_mapping(session, self.experiment)
        return None

    @property
    def new_name(self) -> str:
        return self.earlier.new_name

    @property
    def own_consumers(self) -> list[Consumer]:
        return self.begun.own_consumers

    def examine(self, experiment: Experiment, count: Counter | None) -> ValueFacts:
        return self.begun.examine(experiment, count)

    def judge(self, evidence: Evidence, out_of_reach: tuple[Consumer, ...]) -> Findings:
        """Consumers face the contract itself, with its new function bodies and rebuilt views."""
        plan, bodies = self._written(evidence)
        found = self.judge_script(evidence, plan.migration, set(bodies), out_of_reach)
        found.advice = self._advice_after(plan.migration)
        return found

    def plan(self, evidence: Evidence, impact: Impact) -> tuple[Plan, Patches]:
        plan, bodies = self._written(evidence)
        note = "The contract replaces its body."
        patches = {name: Patch(id=name, patched_sql=sql, note=note) for name, sql in bodies.items()}
        return plan, Patches(patches)

    def _written(self, evidence: Evidence) -> tuple[Plan, dict[str, str]]:
        """The contract's scripts, and the function bodies that they replace."""
        if self._scripts is None:
            self.experiment.generate_rows(evidence.consumers)
            bodies = self._bodies(evidence)
            self._scripts = self._plan(evidence, bodies), bodies
        return self._scripts

    def _advice_after(self, script: str) -> tuple[Advice, ...]:
        if self.earlier.request.operation != "change_type":  # which saves a copy of the database
            return ()
        with self.experiment.changed(script) as after:
            return self.begun.advice(after.session, self.new_name)

    def judge_script(
        self,
        evidence: Evidence,
        script: str,
        replaced: set[str],
        out_of_reach: tuple[Consumer, ...] = (),
    ) -> Findings:
        experiment = self.experiment
        with experiment.changed(script, converted=True) as after:
            databases = experiment.databases(after, experiment.schema_delta(after.session))
            databases.analysis.replaced = {name.removeprefix("function:") for name in replaced}
            found = measure(experiment, evidence, databases, evidence.consumers, out_of_reach)
            if self.dbt:
                self.judge_dbt(evidence, databases, script, found)
            return found

    def _bodies(self, evidence: Evidence) -> dict[str, str]:
        """The proven new definition of each function that needs one."""
        experiment, patching = self.experiment, self.end.patching()
        functions = [consumer for consumer in evidence.consumers if consumer.kind == "function"]
        if not (patching and functions):
            return {}
        # With the views back, but before any body is replaced.
        script = self._plan(evidence, {}, undo=False).migration
        with experiment.changed(script, converted=True) as after:
            databases = experiment.databases(after, experiment.schema_delta(after.session))
            found = measure(experiment, evidence, databases, functions)
            patches = prove_patches(experiment, databases, evidence, patching, found.findings)
        return {name: p.patched_sql for name, p in patches.by_consumer.items() if p.patched_sql}

    def _plan(self, evidence: Evidence, bodies: dict[str, str], *, undo: bool = True) -> Plan:
        experiment, end = self.experiment, self.end
        with experiment.sandbox.copy() as session:
            rebuild = Rebuild(experiment, session)
            end.forward(rebuild)
            rebuild.finish(bodies.values())
            gone, forward = experiment.schema_delta(session), rebuild.script()
            if undo:
                end.backward(rebuild)
                rebuild.finish(c.definition for c in evidence.consumers if c.id in bodies)
        views = [experiment.schema.relations[stand_in.table] for stand_in in gone.rebuilt.values()]
        rebuilt = {
            f"the view {v.qualified} is missing": f"to_regclass({literal(v.quoted)}) IS NULL"
            for v in views
            if v.is_view
        }
        others = sorted(
            f"{table.qualified}.{table.numbered([number])[0].name}"
            for oid, number in gone.columns - experiment.target.columns
            if (table := experiment.schema.relations[oid]).is_table
        )
        text = f"The contract would drop {', '.join(others)} too. Drop or redefine that first."
        by_hand = scripts.noted(
            *["Once its values are back, these restore the rest:"] * bool(rebuild.withheld),
            *(f"  {sql};" for sql in rebuild.withheld),
        )
        no_return = end.no_return
        if stored := ", ".join(view.qualified for view in views if view.kind == "m"):
            no_return += (
                f" But what {stored} held is not kept: both scripts refresh it under the lock."
            )
        return Plan(
            kind="contract",
            migration=scripts.noted(f"The contract of {self.earlier.change}.", no_return) + forward,
            validation=scripts.validation(end.faults() | rebuilt),
            rollback=scripts.noted("Undoes migration.sql.", no_return) + rebuild.script() + by_hand,
            limits=tuple(self._limits(views, rebuild)),
            steps=("Take a backup, deploy migration.sql, then run validate.sql.", no_return),
            no_return=no_return,
            unrestored=tuple(rebuild.withheld),
            objections=(Objection(rule="drops_other_columns", verdict="blocked", text=text),)
            * bool(others),
        )

    def _limits(self, views: list[Relation], rebuild: Rebuild) -> Iterator[str]:
        yield "The table is locked against reads and writes until migration.sql commits."
        owners = {view.owner for view in views} - {self.column.table.owner, OPERATOR}
        if owners:
            yield (
                "Deploy it as a superuser, or as a member of these too: "
                f"{', '.join(sorted(owners))}."
            )
        if rebuild.dropped:
            yield (
                "What is made again goes into the default tablespace, without security labels, "
                "and has its owner as the grantor of every privilege."
            )
