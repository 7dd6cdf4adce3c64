"""Write the plan of a contract, by carrying out its step on a copy of the database."""

from collections.abc import Iterator, Mapping

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import OPERATOR
from rehearsal_pipeline.sql.files.plan_script import Comment, PlanScript
from rehearsal_pipeline.sql.names import literal


def script_with_old_bodies(experiment: Experiment, step: ContractStep) -> str:
    """The contract with its views made again, but with no function's body replaced."""
    with experiment.sandbox.copy() as session:
        rebuild = Rebuild(experiment, session)
        step.forward(rebuild)
        rebuild.finish([])
        return PlanScript(rebuild.take_script()).text


def contract_plan(
    experiment: Experiment,
    evidence: Evidence,
    step: ContractStep,
    completes: str,
    bodies: Mapping[str, str],
) -> Plan:
    """`completes` is the id of the expand change, and `bodies` the functions' new definitions."""
    with experiment.sandbox.copy() as session:
        rebuild = Rebuild(experiment, session)
        step.forward(rebuild)
        rebuild.finish(bodies.values())
        delta = experiment.schema_delta(session)
        forward = rebuild.take_script()
        step.backward(rebuild)
        rebuild.finish(c.definition for c in evidence.consumers if c.id in bodies)
        backward = rebuild.take_script()
    if rebuild.withheld:
        backward.append(Comment("Once its values are back, these restore the rest:"))
        backward += [Comment(f"{sql};") for sql in rebuild.withheld]
    rebuilt = [experiment.schema.relations[stand_in.table] for stand_in in delta.rebuilt.values()]
    missing_views = {
        f"the view {view.qualified} is missing": f"to_regclass({literal(view.quoted)}) IS NULL"
        for view in rebuilt
        if view.is_view
    }
    no_return, warning = _no_return(step, rebuilt)
    return Plan(
        kind="contract",
        migration=PlanScript([Comment(f"The contract of {completes}."), warning, *forward]).text,
        validation=scripts.validation(step.faults() | missing_views).text,
        rollback=PlanScript([Comment("Undoes migration.sql."), warning, *backward]).text,
        limits=tuple(_limits(rebuild, rebuilt)),
        steps=(message("deploy_contract"), no_return),
        no_return=no_return,
        unrestored=tuple(rebuild.withheld),
        objections=tuple(_objections(experiment, delta)),
    )


def _no_return(step: ContractStep, rebuilt: list[Relation]) -> tuple[Message, Comment]:
    """What the rollback cannot restore: for reports, and for the head of both scripts."""
    materialized = tuple(view.qualified for view in rebuilt if view.kind == "m")
    if not materialized:
        return step.no_return, Comment(step.no_return_comment)
    return (
        message("materialized_rows_not_kept", no_return=step.no_return, views=materialized),
        Comment(
            f"{step.no_return_comment} But what {', '.join(materialized)} held is not kept: "
            "both scripts refresh it under the lock."
        ),
    )


def _objections(experiment: Experiment, delta: SchemaDelta) -> Iterator[Objection]:
    others = []
    for oid, number in delta.columns - experiment.target.columns:
        table = experiment.schema.relations[oid]
        if table.is_table:
            others.append(f"{table.qualified}.{table.numbered([number])[0].name}")
    if others:
        text = message("contract_drops_other_columns", columns=tuple(sorted(others)))
        yield Objection(rule="drops_other_columns", verdict="blocked", text=text)


def _limits(rebuild: Rebuild, rebuilt: list[Relation]) -> Iterator[Message]:
    table = rebuild.target.table
    yield message("contract_locks_table", table=table.qualified)
    if owners := {view.owner for view in rebuilt} - {table.owner, OPERATOR}:
        yield message("contract_needs_roles", roles=tuple(sorted(owners)))
    if rebuild.dropped:
        yield message("rebuilt_objects_differ")
