"""Stage `rollback`: undo the migration on the database that the rehearsal wrote to."""

import logging

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.sandbox.pg_dump import compare_dumps, one_per_statement
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase, checksum
from rehearsal_pipeline.stages.rehearsal.writer_checks import run_rollback

log = logging.getLogger(__name__)

_NAMED = 2  # of the statements left behind, and of those missing, so that both kinds are shown


def roll_back(database: RehearsalDatabase, script: str) -> list[Check]:
    if not database.is_migrated:
        return [Check(name="rollback_applies", outcome="unknown", text=message("rollback_not_run"))]
    log.info("Rolling it back")
    session, table = database.session, database.experiment.target.table
    # A contract's own column is in no table's checksum, so its values are followed apart.
    survives = database.contract.survives if database.contract else None
    values = checksum(session, table.quoted, survives[1]) if survives else None
    checksums = database.checksums()

    applies = run_rollback(database, script)

    changed = database.tables_changed_since(checksums)
    if survives and checksum(session, table.quoted, survives[0]) != values:
        changed.append(table.qualified)
    return [
        applies,
        judged(
            "schema_restored",
            _schema_faults(database),
            message(
                "schema_restored",
                is_contract=database.contract is not None,
                has_unrestored=bool(database.plan.unrestored),
            ),
            message("schema_not_restored"),
        ),
        judged(
            "rows_kept",
            dict.fromkeys(changed),
            message("rollback_keeps_rows", has_new_row=database.has_new_row),
            message("rollback_changes_rows"),
        ),
    ]


def _schema_faults(database: RehearsalDatabase) -> list[Message]:
    unrestored = set(database.plan.unrestored)
    expected = [sql for sql in database.original_dump if sql not in unrestored]
    difference = compare_dumps(expected, database.dump())
    if difference is None:
        return []
    faults = []
    for line in one_per_statement(difference.added_lines)[:_NAMED]:
        faults.append(message("definition_left_behind", statement=line.statement, line=line.inner))
    for line in one_per_statement(difference.missing_lines)[:_NAMED]:
        faults.append(message("definition_missing", statement=line.statement, line=line.inner))
    return faults or [message("definitions_reordered")]
