"""Stage `rehearsal`: run the packet's exact bytes, and see that nothing behaves differently."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rehearsal_pipeline.execution.locks import run_behind_transaction
from rehearsal_pipeline.expand_contract.default_privileges import Defaults
from rehearsal_pipeline.impact.experiment import run_script
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.contract import Contract
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.stages.packet.checks import artifact_checks, manifest_check
from rehearsal_pipeline.stages.rehearsal.contract_checks import contract_checks
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase
from rehearsal_pipeline.stages.rehearsal.expand_checks import additive_checks

log = logging.getLogger(__name__)


@contextmanager
def rehearse(
    operation: Operation,
    evidence: Evidence,
    impact: Impact,
    packet: Packet,
    artifacts: Mapping[str, str],
) -> Iterator[RehearsalDatabase]:
    log.info("Rehearsing the migration")
    experiment, script = operation.experiment, artifacts["migration.sql"]
    experiment.generate_rows(evidence.consumers)
    with experiment.changed() as after, experiment.databases(after) as databases:
        session = after.session
        for sql in Defaults(session, experiment.schema.last_oid).at_their_worst():
            session.execute(sql)
        end = operation.end if isinstance(operation, Contract) else None
        rehearsed = RehearsalDatabase(experiment, session, evidence, impact, end)
        rehearsed.checks += artifact_checks(operation.request, evidence, impact, artifacts)
        rehearsed.checks.append(manifest_check(packet, artifacts))
        failure, waiting = run_behind_transaction(experiment, session, script)
        rehearsed.applied = failure is None
        rehearsed.checks.append(
            judged(
                "migration_applies",
                [failure.condition] if failure else [],
                "migration.sql applies.",
                "migration.sql does not apply",
            )
        )
        if rehearsed.applied:
            rehearsed.checks += [waiting, _validates(session, artifacts["validate.sql"])]
            if isinstance(operation, Contract):
                rehearsed.checks += contract_checks(rehearsed, databases, operation, script)
            else:
                migration = operation.migration(evidence)
                rehearsed.checks += additive_checks(rehearsed, databases, migration, script)
                if operation.dbt:
                    from rehearsal_pipeline.stages.rehearsal.dbt_checks import dbt_checks

                    patching = migration.patching(script)
                    rehearsed.checks += dbt_checks(rehearsed, operation.dbt, patching, script)
        yield rehearsed


def _validates(session: Session, script: str) -> Check:
    failure = run_script(session, script)
    faults = [] if failure is None else [failure.message if failure.raised else failure.condition]
    return judged("validation_passes", faults, "validate.sql passes.", "validate.sql fails")
