"""Stage `rehearsal`: run the packet's exact bytes, and see that nothing behaves differently."""

import logging
from collections.abc import Iterator, Mapping

from rehearsal_pipeline.execution.locks import run_behind_transaction
from rehearsal_pipeline.expand_contract.default_privileges import Defaults
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, run_script
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import Check, ContextDiff, Rehearsal, Rollback, judged
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.contract import Contract
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.stages.packet.checks import artifact_checks, manifest_check
from rehearsal_pipeline.stages.rehearsal.contract_checks import contract_checks
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase
from rehearsal_pipeline.stages.rehearsal.expand_checks import additive_checks
from rehearsal_pipeline.stages.rehearsal.rollback import roll_back

log = logging.getLogger(__name__)


def rehearse_and_roll_back(
    operation: Operation,
    evidence: Evidence,
    impact: Impact,
    packet: Packet,
    artifacts: Mapping[str, str],
    drift_check: ContextDiff | None = None,
) -> tuple[Rehearsal, Rollback]:
    """Both stages at once, since the rollback runs on the database that the rehearsal wrote to."""
    log.info("Rehearsing the migration")
    experiment = operation.experiment
    experiment.generate_rows(evidence.consumers)
    with experiment.changed() as after:
        databases, session = experiment.databases(after), after.session
        for sql in Defaults(session, experiment.schema.last_oid).at_their_worst():
            session.execute(sql)
        end = operation.end if isinstance(operation, Contract) else None
        rehearsed = RehearsalDatabase(experiment, session, evidence, impact, packet.plan, end)
        checks = (
            *artifact_checks(operation.request, evidence, packet.plan, artifacts),
            manifest_check(packet, artifacts),
            *_migrate(operation, rehearsed, databases, artifacts),
        )
        undone = tuple(roll_back(rehearsed, artifacts["rollback.sql"]))
    above = parents(packet, drift_check) if drift_check else parents(packet)
    rehearsal = Rehearsal(parents=above, checks=checks)
    return rehearsal, Rollback(parents=parents(rehearsal), checks=undone)


def _migrate(
    operation: Operation,
    rehearsed: RehearsalDatabase,
    databases: BeforeAndAfter,
    artifacts: Mapping[str, str],
) -> Iterator[Check]:
    script, session = artifacts["migration.sql"], rehearsed.session
    failure, waiting = run_behind_transaction(operation.experiment, session, script)
    rehearsed.applied = failure is None
    yield judged(
        "migration_applies",
        [failure.condition] if failure else [],
        "migration.sql applies.",
        "migration.sql does not apply",
    )
    if failure:
        return
    yield waiting
    yield _validates(session, artifacts["validate.sql"])
    if isinstance(operation, Contract):
        yield from contract_checks(rehearsed, databases, operation, script)
        return
    step = operation.expand_step(rehearsed.evidence)
    yield from additive_checks(rehearsed, databases, step, script)
    if operation.dbt:
        from rehearsal_pipeline.stages.rehearsal.dbt_checks import dbt_checks

        yield from dbt_checks(rehearsed, operation.dbt, step.patching(script), script)


def _validates(session: Session, script: str) -> Check:
    failure = run_script(session, script)
    faults = [] if failure is None else [failure.message if failure.raised else failure.condition]
    return judged("validation_passes", faults, "validate.sql passes.", "validate.sql fails")
