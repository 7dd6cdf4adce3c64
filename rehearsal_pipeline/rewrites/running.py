"""Run steps in the sandbox, to see the locks that each takes and how each shows in the catalog."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rehearsal_pipeline.execution import steps as execution
from rehearsal_pipeline.execution.run import FailedStep, run_step
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.locking import locks_of, taking
from rehearsal_pipeline.rewrites.progress import Facts, done_when, facts_in
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.tokens import opening, tokenize


def confined(statement: Statement) -> execution.Step:
    """As the sandbox runs it in any migration."""
    [step] = execution.steps_of(Script(statement.sql))
    return step


def refusal(statement: Statement, failure: Failure) -> NoSafeForm:
    step = confined(statement)
    error = FailedStep(step, failure).error
    return NoSafeForm(message("rewrite_fails", statement=step.part.headline, error=error))


def run_statements(session: Session, statements: Sequence[Statement]) -> None:
    for statement in statements:
        step = confined(statement)
        if step.sql and (failure := run_step(session, step)):
            session.run("ROLLBACK")
            raise refusal(statement, failure)


def run_whole(session: Session, step: Step) -> None:
    if step.kind != "transaction":
        run_statements(session, step.statements)
        return
    session.execute("BEGIN")
    run_statements(session, step.statements)
    _commit(session, step)


def _commit(session: Session, step: Step) -> None:
    if failure := session.run("COMMIT").failure:
        raise refusal(step.statements[-1], failure)


def observed(session: Session, steps: Sequence[Step]) -> list[Step]:
    """Runs them, and gives each its `locking` and its `done_when`."""
    states, locked, unguarded = [facts_in(session)], list[Step](), set[int]()
    for step in steps:
        if step.kind == "transaction":
            session.execute("BEGIN")
            locks = locks_of(session, partial(run_statements, session, step.statements))
            _commit(session, step)
            # As one block, it could not be told from a step that reads under its locks.
            if step.scans_first and any(lock.is_on_table for lock in locks):
                unguarded.add(len(locked))
            locked.append(replace(step, locking=None if step.scans_first else taking(locks)))
        else:
            run_statements(session, step.statements)
            locked.append(step)
        states.append(facts_in(session))
    # A second run builds these again, so they say nothing of how far the first one came.
    rebuilt = {tokenize(step.tidying)[-1].name for step in steps if step.tidying}
    states = [frozenset(fact for fact in state if fact.name not in rebuilt) for state in states]
    return [
        replace(
            step,
            done_when=None if number in unguarded else _guard(step, *states[number:]),
            shows_in_catalog=states[number] != states[number + 1],
        )
        for number, step in enumerate(locked)
    ]


def _guard(step: Step, before: Facts, *later: Facts) -> str | None:
    if step.kind not in ("transaction", "batches"):
        return None
    # What stays in place can be validated again at no cost, and reads better without a block.
    is_lasting = all(later[0] - before <= state for state in later)
    if (
        is_lasting
        and step.statements[1:] == ()
        and "validate" in opening(step.statements[0].sql, 8)
    ):
        return None
    return done_when(before, later)
