"""Stage `rehearsal`: run the packet's exact bytes, and see that nothing behaves differently."""

import logging
from collections.abc import Iterator, Mapping

from rehearsal_pipeline.expand_contract.default_privileges import Defaults
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, run_script
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import Check, ContextDiff, Rehearsal, Rollback, judged
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.contract import Contract
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.stages.packet.checks import artifact_checks, manifest_check
from rehearsal_pipeline.stages.rehearsal.contract_checks import contract_checks
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase
from rehearsal_pipeline.stages.rehearsal.expand_checks import expand_checks
from rehearsal_pipeline.stages.rehearsal.migration_checks import migration_checks, rollback_checks
from rehearsal_pipeline.stages.rehearsal.rollback import roll_back
from rehearsal_pipeline.stages.rehearsal.writer_checks import migrate

log = logging.getLogger(__name__)


def rehearse_and_roll_back(
    operation: Operation | Migration,
    evidence: Evidence,
    impact: Impact,
    packet: Packet,
    artifacts: Mapping[str, str],
    drift_check: ContextDiff | None = None,
) -> tuple[Rehearsal, Rollback]:
    """Both stages at once, since the rollback runs on the database that the rehearsal wrote to."""
    log.info("Rehearsing the migration")
    checks = [
        *artifact_checks(operation.request, evidence, packet.plan, artifacts),
        manifest_check(packet, artifacts),
    ]
    if isinstance(operation, Migration):
        checks += migration_checks(operation, evidence, impact)
        undone = list(rollback_checks(operation, impact))
    else:
        done, undone = _rehearse_plan(operation, evidence, impact, packet, artifacts)
        checks += done
    parent_digests = parents(packet, drift_check) if drift_check else parents(packet)
    rehearsal = Rehearsal(parents=parent_digests, checks=tuple(checks))
    return rehearsal, Rollback(parents=parents(rehearsal), checks=tuple(undone))


def _rehearse_plan(
    operation: Operation,
    evidence: Evidence,
    impact: Impact,
    packet: Packet,
    artifacts: Mapping[str, str],
) -> tuple[list[Check], list[Check]]:
    """Of the scripts that Rehearsal has written for a request: the migration, and its rollback."""
    experiment = operation.experiment
    experiment.generate_rows(evidence.consumers)
    with experiment.changed() as after:
        copies = experiment.databases(after)
        session = after.session
        for sql in Defaults(session, experiment.schema.last_oid).at_their_worst():
            session.execute(sql)
        contract = operation.end if isinstance(operation, Contract) else None
        database = RehearsalDatabase(experiment, session, evidence, impact, packet.plan, contract)
        done = list(_migrate(operation, database, copies, artifacts))
        return done, roll_back(database, artifacts["rollback.sql"])


def _migrate(
    operation: Operation,
    database: RehearsalDatabase,
    copies: BeforeAndAfter,
    artifacts: Mapping[str, str],
) -> Iterator[Check]:
    script = artifacts["migration.sql"]
    session = database.session
    yield from migrate(database, script)
    if not database.is_migrated:
        return
    yield _validates(session, artifacts["validate.sql"])
    if isinstance(operation, Contract):
        yield from contract_checks(database, copies.before.session, operation, script)
        return
    step = operation.expand_step(database.evidence)
    yield from expand_checks(database, copies, step, script)
    if operation.dbt:  # imported late, since most changes have no dbt project
        from rehearsal_pipeline.stages.rehearsal.dbt_checks import dbt_checks

        yield from dbt_checks(database, operation.dbt, step.patching(script), script)


def _validates(session: Session, script: str) -> Check:
    failure = run_script(session, script)
    return judged(
        "validation_passes",
        [failure.text_without_values(script)] if failure else [],
        message("validation_passes"),
        message("validation_fails"),
    )
