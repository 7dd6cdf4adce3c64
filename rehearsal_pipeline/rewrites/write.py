"""Write the safe form of a migration, and try all of it that needs no consumer."""

import logging
from collections.abc import Container
from dataclasses import dataclass

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.safe_form import Step
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites import trials
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.fill_limits import with_limits
from rehearsal_pipeline.rewrites.given_up import given_up
from rehearsal_pipeline.rewrites.planner import plan
from rehearsal_pipeline.rewrites.running import observed
from rehearsal_pipeline.rewrites.script import for_psql
from rehearsal_pipeline.rewrites.source import written_steps
from rehearsal_pipeline.rewrites.swap.plan import with_swaps
from rehearsal_pipeline.rewrites.unwrapping import unwrapped

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rewrite:
    """It is a migration, and has yet to be judged as one."""

    sql: str
    steps: tuple[Step, ...]
    gives_up: tuple[Message, ...]
    unsolved: tuple[Message, ...]  # the statements that still stall, and why


def rewrite(run: MigrationRun, script: Script, small: Container[str]) -> Rewrite:
    """Raises NoSafeForm. `run` is that of `script`, and `small` has the tables that are."""
    log.info("Writing the safe form")
    if not run.execution.is_faithful or run.execution.is_left_open or run.execution.lacking_rows:
        raise NoSafeForm(message("not_wholly_run"))
    sandbox, written = run.sandbox, written_steps(script)
    swapped, notes = with_swaps(unwrapped(written, run, small), run, small)
    with sandbox.brief_copy() as session:
        planned = plan(session, run.before, swapped, small)
    if [step.statements for step in planned.steps] == [step.statements for step in written]:
        raise NoSafeForm(next(iter(planned.unsolved), message("no_form_known", statement=None)))
    with sandbox.brief_copy() as session:
        guarded, limits = with_limits(session, planned.steps)
        steps = observed(session, guarded)
        trials.require_same_schema(run, session)
    sql = for_psql(steps)
    with sandbox.branch() as branch:
        trials.fill(branch, run)
        if not trials.require_same_rows(branch, run, sql):
            branch.start_again_from(sandbox)
        trials.require_safe_under_writers(branch, run, sql)
        no_resume = trials.cannot_resume_after(branch, steps, sql)
    gives_up = (*given_up(run, steps, no_resume), *notes, *limits)
    return Rewrite(sql, tuple(steps), gives_up, tuple(planned.unsolved))
