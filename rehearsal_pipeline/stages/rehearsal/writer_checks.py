"""Run the scripts of a plan while other clients use what they lock."""

from collections.abc import Iterator

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.rewrites.writers.locks import Contention, contend
from rehearsal_pipeline.rewrites.writers.units import as_signed
from rehearsal_pipeline.rewrites.writers.writes import faults_of_writes
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase


def migrate(database: RehearsalDatabase, script: str) -> Iterator[Check]:
    experiment, units = database.experiment, as_signed(script)
    sandbox, table = experiment.sandbox, experiment.target.table.qualified
    found = contend(sandbox, database.session, units)
    database.is_migrated = found.failure is None
    yield judged(
        "migration_applies",
        [found.failure.condition] if found.failure else [],
        message("script_applies", script="migration.sql"),
        message("script_does_not_apply", script="migration.sql"),
    )
    if found.failure:
        return
    faults, failed = found.faults, message("migration_stalls_clients", table=table)
    if not faults:
        faults = faults_of_writes(sandbox, database.session, units, found, experiment.maker)
        failed = message("under_concurrent_writer")
    yield judged("readers_not_stalled", faults, _how_it_waits(found, table), failed)


def _how_it_waits(found: Contention, table: str) -> Message:
    if timeouts := [limit.milliseconds for limit in found.waits if limit.milliseconds]:
        return message("lock_wait_is_bounded", table=table, milliseconds=max(timeouts))
    if found.waits:
        return message("locks_taken_in_attempts")
    return message("no_lock_wait", table=table)


def run_rollback(database: RehearsalDatabase, script: str) -> Check:
    found = contend(database.experiment.sandbox, database.session, as_signed(script))
    return judged(
        "rollback_applies",
        [found.failure.condition] if found.failure else found.faults,
        message("script_applies", script="rollback.sql"),
        message("script_does_not_apply", script="rollback.sql"),
    )
