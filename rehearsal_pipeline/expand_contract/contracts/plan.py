"""Write the plan of a contract, by carrying out its step on a copy of the database."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.rewrites.script import for_psql
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql.files.plan_script import comments
from rehearsal_pipeline.sql.names import literal


def script_with_old_bodies(experiment: Experiment, step: ContractStep) -> str:
    """The contract with its views made again, but with no function's body replaced."""
    with experiment.sandbox.copy() as session:
        rebuild = Rebuild(experiment, session)
        step.forward(rebuild)
        rebuild.finish([])
        return for_psql(rebuild.take_steps())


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
        forward = rebuild.take_steps()
        step.backward(rebuild)
        rebuild.finish(c.definition for c in evidence.consumers if c.id in bodies)
        backward = rebuild.take_steps()
    rebuilt = [experiment.schema.relations[stand_in.table] for stand_in in delta.rebuilt.values()]
    missing_views = {
        f"the view {view.qualified} is missing": f"to_regclass({literal(view.quoted)}) IS NULL"
        for view in rebuilt
        if view.is_view
    }
    no_return, warning = _no_return(step, rebuilt)
    with experiment.sandbox.brief_copy() as session:
        migration = _script(session, forward, f"The contract of {completes}.", warning)
        rollback = _script(session, backward, "Undoes migration.sql.", warning)
    if rebuild.withheld:
        rest = (f"{sql};" for sql in rebuild.withheld)
        rollback += comments("Once its values are back, these restore the rest:", *rest)
    return Plan(
        kind="contract",
        migration=migration,
        validation=scripts.validation(step.faults() | missing_views),
        rollback=rollback,
        limits=(*step.limits, *_limits(rebuild, rebuilt)),
        steps=(message("deploy_contract"), no_return),
        no_return=no_return,
        unrestored=tuple(rebuild.withheld),
        objections=tuple(_objections(experiment, delta)),
    )


def _script(session: Session, steps: list[Step], *head: str) -> str:
    """A second run fails, and does not skip what is done: someone else may have done it."""
    steps = [replace(step, done_when=None) for step in scripts.with_locks(session, steps)]
    return for_psql(steps, comments(*head, "Run it with psql and ON_ERROR_STOP."))


def _no_return(step: ContractStep, rebuilt: list[Relation]) -> tuple[Message, str]:
    """What the rollback cannot restore: for reports, and for the head of both scripts."""
    materialized = tuple(view.qualified for view in rebuilt if view.kind == "m")
    if not materialized:
        return step.no_return, step.no_return_comment
    return (
        message("materialized_rows_not_kept", no_return=step.no_return, views=materialized),
        (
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
