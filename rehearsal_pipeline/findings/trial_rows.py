"""A database with the consumers' rows, on which the migration has run."""

from dataclasses import dataclass

from rehearsal_pipeline.execution.run import FailedStep, run_steps
from rehearsal_pipeline.findings.awkward_run import (
    MAX_ATTEMPTS,
    meets_its_own_row,
    remove_refused_rows,
)
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session


@dataclass
class MigratedRows:
    session: Session
    refusals: list[FailedStep]  # of rows, which were then taken out


def migrate_rows(run: MigrationRun, branch: Sandbox) -> MigratedRows:
    """Rows that it refuses are removed from the branch's original, so both sides lack them."""
    refusals: list[FailedStep] = []
    for _ in range(MAX_ATTEMPTS):
        name = branch.new_database()
        with branch.server.connect(name) as session:
            failed = run_steps(session, run.applied)
        if failed is None:
            break
        refusals += [] if meets_its_own_row(failed, run) else [failed]
        branch.drop_database(name)
        if not remove_refused_rows(branch, run, failed):
            break
    if failed:  # it is known to work on the source as it was loaded
        branch.start_again_from(run.sandbox)
        name = branch.new_database(run.execution.database)
    migrated = branch.companions.enter_context(branch.server.connect(name))
    migrated.settle()
    return MigratedRows(migrated, refusals)
