"""Derive the way back from a migration, or from one step of it, and prove it."""

import logging
from collections.abc import Sequence

from rehearsal_pipeline.execution.run import run_steps
from rehearsal_pipeline.execution.steps import made_in_advance, steps_of
from rehearsal_pipeline.findings.awkward_run import AwkwardRun
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Undo
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.undo import proof
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Address
from rehearsal_pipeline.rewrites.undo.lead_back import lead_back
from rehearsal_pipeline.rewrites.undo.moved import last_copies
from rehearsal_pipeline.rewrites.undo.read_items import read_items
from rehearsal_pipeline.rewrites.undo.read_settings import read_settings
from rehearsal_pipeline.rewrites.undo.script import as_undo
from rehearsal_pipeline.rewrites.undo.work import Done, Goal, Work
from rehearsal_pipeline.rewrites.undo.written import Written, losses_of, written_by
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tokens import opening, words

log = logging.getLogger(__name__)

_HAVING_PARTS = ("kind", "column")


def undo_of(run: MigrationRun, awkward: AwkwardRun) -> Undo:
    """Raises NoUndo. `awkward` is the run on rows, which has shown what the migration writes."""
    log.info("Writing the undo")
    require_wholly_run(run)
    written = written_by(run, awkward.writes, awkward.lost_values)
    goal = _goal(run.sandbox, run.change.before, run.original_dump, run.before)
    try:
        return _proven(run, goal, written, ())
    except NoUndo:
        if not written.moved.unrelated:
            raise
    return _proven(run, goal, written, written.moved.unrelated)


def _proven(run: MigrationRun, goal: Goal, written: Written, given_up: Sequence[Address]) -> Undo:
    sandbox, migrated = run.sandbox, run.execution.database
    done = _derive(sandbox, migrated, goal, written, given_up=given_up)
    staying = losses_of(written, run.before, set(run.delta.new_ids))
    losing = {w.table for w in written.writes if w.columns or w.event in ("DELETE", "TRUNCATE")}
    copies = last_copies(run, written.moved, losing, done.copied)
    moved = sorted(run.before.relations[oid].qualified for oid in run.change.moved_sequences)
    positions = (message("undo_keeps_position", sequence=name) for name in moved)
    undo = as_undo((), done.statements, (*staying, *done.loses, *positions, *copies))
    proof.require_restores(sandbox, migrated, undo.sql, goal.dump)
    if _can_meet_rows(done, goal):
        proof.require_takes_rows(run, undo.sql, list(dict.fromkeys(done.to_try)))
    return undo


def undo_between(
    sandbox: Sandbox, before_database: str, after_database: str, first: Sequence[str] = ()
) -> Undo:
    """Raises NoUndo. The second database stems from a copy of the first, and nobody is in it.

    `first` runs before the transaction. What the step did to rows is not seen, and not named.
    """
    with sandbox.server.connect(before_database) as before:
        goal = _goal(sandbox, before, dump_statements(sandbox, before), read_schema(before))
    done = _derive(sandbox, after_database, goal, Written(), first)
    undo = as_undo(first, done.statements, done.loses)
    proof.require_restores(sandbox, after_database, undo.sql, goal.dump)
    if to_try := list(dict.fromkeys(done.to_try)):
        tables = {item.parent or item.address.oid for item in to_try}
        proof.require_takes_new_rows(sandbox, after_database, undo.sql, to_try, tables)
    return undo


def require_wholly_run(run: MigrationRun) -> None:
    """Only then is the sandbox's schema, before and after, that of production."""
    execution = run.execution
    lacks_ddl = any(each.step.verb in ("alter", "create", "do") for each in execution.lacking_rows)
    has_stand_in = any("foreign" in opening(step.part.sql)[:2] for step in execution.steps)
    is_whole = execution.is_faithful and not (execution.refusal or execution.is_left_open)
    if not is_whole or lacks_ddl or has_stand_in or made_in_advance(run.script).extensions:
        raise NoUndo(message("undo_not_wholly_run"))
    # What the sandbox could not load may go with these, and would not come back.
    dropped = (e for e in run.delta.entries if e.change == "dropped" and e.kind in _HAVING_PARTS)
    names = {entry.object.name.rpartition(".")[2] for entry in dropped}
    for omission in (each for each in run.sandbox.omissions if each.kind != "rows"):
        if named := sorted(names & words(omission.sql)):
            raise NoUndo(message("undo_lacks_definitions", name=named[0]))


def _goal(sandbox: Sandbox, before: Session, dump: list[str], schema: Schema) -> Goal:
    major = sandbox.major
    return Goal(read_items(before, major), read_settings(before, major), dump, schema)


def _derive(
    sandbox: Sandbox,
    migrated: str,
    goal: Goal,
    written: Written,
    first: Sequence[str] = (),
    given_up: Sequence[Address] = (),
) -> Done:
    with sandbox.brief_copy(migrated) as session:
        if failed := run_steps(session, steps_of(Script("".join(f"{sql};\n" for sql in first)))):
            statement = failed.step.part.headline
            raise NoUndo(message("undo_fails", statement=statement, error=failed.error))
        work = Work(session, sandbox.major, goal, written)
        lead_back(work, given_up)
    return work.done


def _can_meet_rows(done: Done, goal: Goal) -> bool:
    """A rule that comes back held before, unless a value was written, converted or made up."""
    columns = (item for item in done.made if item.kind == "column")
    return (
        bool(done.to_try)
        or any(item.kind == "materialized view" for item in done.made)
        or any(column.expression or any(goal.rules_on(column)) for column in columns)
    )
