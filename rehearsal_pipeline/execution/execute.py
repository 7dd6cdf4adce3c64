"""Run a migration on the source as it was loaded, and keep all that the run shows."""

import logging
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.execution.run import (
    FailedStep,
    add_named_roles,
    may_be_the_sandbox,
    run_steps,
)
from rehearsal_pipeline.execution.steps import Step, steps_of
from rehearsal_pipeline.execution.swaps import SwapWatcher
from rehearsal_pipeline.execution.watch import Observation, Watcher
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sandbox.copies import ProvenCopy
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.parts import EVERY_KIND
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import sqlstates
from rehearsal_pipeline.sql.tokens import line_at, opening, words

log = logging.getLogger(__name__)

MAX_LEFT_OUT = 20  # each costs another run
# What other sessions can see after these is as good as what they see at the end.
_ONLY_ADDING = frozenset(
    """comment grant insert update delete merge copy with select set reset lock analyze vacuum
    savepoint release""".split()  # noqa: SIM905
)
_NEW_OBJECTS = frozenset({"table", "type", "domain", "schema", "sequence", "extension", "index"})


class ScriptDoesNotParse(InvalidRequest):
    """A statement is not SQL."""


@dataclass
class Transaction:
    observations: list[Observation]
    committed: bool = True


@dataclass
class Execution:
    steps: list[Step]  # those that failed for the sandbox's sake have nothing left to run
    database: str = ""  # as the migration left it. Nobody is in it
    transactions: list[Transaction] = field(default_factory=list)
    refusal: FailedStep | None = None
    lacking_rows: list[FailedStep] = field(default_factory=list)  # other rows may let these pass
    on_the_way: dict[int, Schema] = field(default_factory=dict)  # by the number of steps so far
    skipped: list[Step] = field(default_factory=list)  # by IF EXISTS
    copies: dict[ProvenCopy, Step] = field(default_factory=dict)  # with the step that drops each
    added_roles: list[str] = field(default_factory=list)
    is_left_open: bool = False
    committed: int = 0  # how many of the steps

    @property
    def observations(self) -> list[Observation]:
        return [seen for transaction in self.transactions for seen in transaction.observations]

    @property
    def is_faithful(self) -> bool:
        """Whether the sandbox ran all that production will."""
        return not any(step.why_not for step in self.steps)


def execute(
    sandbox: Sandbox, before: Schema, script: Script, *, has_whole_schema: bool
) -> Execution:
    """A statement that fails only for the sandbox's sake is left out, and the run starts again."""
    log.info("Running the migration")
    steps = steps_of(script)
    _require_parsable(sandbox, steps)
    added_roles = add_named_roles(sandbox, steps)
    lacking_rows: list[FailedStep] = []
    for attempts_left in reversed(range(MAX_LEFT_OUT + 1)):
        execution = _run(sandbox, before, steps)
        failed = execution.refusal
        if failed is None:
            break
        index = steps.index(failed.step)
        follows_a_gap = any(step.why_not for step in steps[:index]) or not has_whole_schema
        why_not = message("unjudged_fails_here", error=failed.error)
        if _lacks_rows(failed, before, has_rows=bool(sandbox.rows)) and not follows_a_gap:
            lacking_rows.append(failed)
            steps[index] = replace(failed.step, sql=None)
        elif may_be_the_sandbox(failed, sandbox) or (follows_a_gap and _misses_a_name(failed)):
            steps[index] = replace(failed.step, sql=None, why_not=why_not)
        else:
            break
        sandbox.drop_database(execution.database)
        if attempts_left == 1:
            not_reached = message("unjudged_not_reached")
            steps[index + 1 :] = [
                replace(s, sql=None, why_not=not_reached) for s in steps[index + 1 :]
            ]
    execution.lacking_rows, execution.added_roles = lacking_rows, added_roles
    return execution


def _require_parsable(sandbox: Sandbox, steps: list[Step]) -> None:
    """The server decides, since it may know newer syntax than our parser does."""
    for step in (step for step in steps if step.part.syntax_error and step.sql):
        with sandbox.original() as session:
            failure = session.describe(step.part.sql).failure
        if failure and failure.sqlstate == sqlstates.SYNTAX_ERROR:
            line = step.line + line_at(step.part.sql, failure.position or 0) - 1
            # The message quotes the token, which may be a value.
            is_quotable = not any(mark in failure.message for mark in "'$")
            error = failure.message if is_quotable else "syntax error"
            raise ScriptDoesNotParse(f"The migration is not valid SQL at line {line}: {error}.")


def _run(sandbox: Sandbox, before: Schema, steps: list[Step]) -> Execution:
    execution = Execution(list(steps), sandbox.new_database())
    to_judge = commits_to_judge(steps)
    with sandbox.server.connect(execution.database) as session:
        watcher = Watcher(session, before)
        swaps = SwapWatcher(session, before, watcher)

        def run(step: Step) -> Failure | None:
            failure = swaps.run(step, lambda: _noting_skips(session, watcher, step, execution))
            execution.is_left_open = session.in_transaction and not failure
            return failure

        def end_transaction(*, committed: bool) -> None:
            if watcher.observations:
                execution.transactions.append(Transaction(watcher.observations, committed))
                watcher.observations = []

        def at_commit(step: Step) -> None:
            end_transaction(committed=step.part.role != "rollback")
            execution.committed = steps.index(step, execution.committed) + 1
            if step in to_judge:
                with sandbox.beside(session) as other:
                    execution.on_the_way[execution.committed] = read_schema(other, parts=EVERY_KIND)

        execution.refusal = run_steps(session, steps, run, at_commit)
        end_transaction(committed=execution.refusal is None)
        execution.copies = swaps.proven
    return execution


def _noting_skips(
    session: Session, watcher: Watcher, step: Step, execution: Execution
) -> Failure | None:
    if not any(
        action.if_exists and action.action != "AT_AddColumn" for action in step.part.actions
    ):
        return watcher.run(step)
    with session.listening() as messages:
        failure = watcher.run(step)
    skips = (text for text, _ in messages if text.endswith("does not exist, skipping"))
    if any(text.startswith(("column", "relation")) for text in skips):
        execution.skipped.append(step)
    return failure


def commits_to_judge(steps: list[Step]) -> set[Step]:
    """The steps that may end a transaction which alters something, before another that does."""
    ends: list[Step] = []
    alters = in_block = False
    pending = None
    for step in (step for step in steps if step.sql):
        role = step.part.role
        changes_schema = role == "statement" and step.verb not in _ONLY_ADDING
        if changes_schema and pending:
            ends.append(pending)
            pending = None
        alters |= changes_schema and not _only_creates(step)
        in_block = role == "begin" or (in_block and role not in ("commit", "rollback"))
        if alters and not in_block:
            pending, alters = step, False
    return set(ends)


def _only_creates(step: Step) -> bool:
    keys = opening(step.part.sql)
    return keys[0] == "create" and keys[1] in _NEW_OBJECTS


def _lacks_rows(failed: FailedStep, before: Schema, *, has_rows: bool) -> bool:
    """Whether production's rows may let it pass. `has_rows`: the source's files have some."""
    failure, sql = failed.failure, failed.step.part.sql
    if failed.step.part.role == "commit":
        return False
    if failure.sqlstate == sqlstates.FOREIGN_KEY_VIOLATION:
        return True
    reads_a_table = "select" in words(sql) and words(sql) & before.relation_names
    return failed.is_of_rows and bool(reads_a_table or has_rows)


def _misses_a_name(failed: FailedStep) -> bool:
    state = failed.failure.sqlstate
    return failed.is_of_rows or state.startswith(
        (
            sqlstates.SYNTAX_OR_NAME_CLASS,
            sqlstates.INVALID_SCHEMA_NAME,
            sqlstates.DEPENDENT_OBJECTS_STILL_EXIST,
        )
    )
