"""Stage `rehearsal`: run the packet's exact bytes, and see that nothing behaves differently."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rehearsal_pipeline.impact.bench import run_script
from rehearsal_pipeline.impact.locks import run_behind_transaction
from rehearsal_pipeline.migration.default_privileges import Defaults
from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.impact import Impact
from rehearsal_pipeline.model.packet import Packet
from rehearsal_pipeline.model.results import Check, judged
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.contract import Contract
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.stages.additive_checks import additive_checks
from rehearsal_pipeline.stages.artifact_checks import artifact_checks, manifest_check
from rehearsal_pipeline.stages.contract_checks import contract_checks
from rehearsal_pipeline.stages.rehearsed import Rehearsed

log = logging.getLogger(__name__)


@contextmanager
def rehearse(
    operation: Operation,
    evidence: Evidence,
    impact: Impact,
    packet: Packet,
    artifacts: Mapping[str, str],
) -> Iterator[Rehearsed]:
    log.info("Rehearsing the migration")
    bench, script = operation.bench, artifacts["migration.sql"]
    bench.stock(evidence.consumers)
    with bench.changed() as after, bench.experiment(after) as experiment:
        session = after.session
        for sql in Defaults(session, bench.schema.last_oid).at_their_worst():
            session.execute(sql)
        end = operation.end if isinstance(operation, Contract) else None
        rehearsed = Rehearsed(bench, session, evidence, impact, end)
        rehearsed.checks += artifact_checks(operation.request, evidence, impact, artifacts)
        rehearsed.checks.append(manifest_check(packet, artifacts))
        failure, waiting = run_behind_transaction(bench, session, script)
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
                rehearsed.checks += contract_checks(rehearsed, experiment, operation, script)
            else:
                migration = operation.migration(evidence)
                rehearsed.checks += additive_checks(rehearsed, experiment, migration, script)
                if operation.dbt:
                    from rehearsal_pipeline.stages.dbt_checks import dbt_checks

                    patching = migration.patching(script)
                    rehearsed.checks += dbt_checks(rehearsed, operation.dbt, patching, script)
        yield rehearsed


def _validates(session: Session, script: str) -> Check:
    failure = run_script(session, script)
    faults = [] if failure is None else [failure.message if failure.raised else failure.condition]
    return judged("validation_passes", faults, "validate.sql passes.", "validate.sql fails")
