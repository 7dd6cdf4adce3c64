"""A down script for each piece: the team's own statements where they fit, or else an undo."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rehearsal_pipeline.execution.run import run_steps
from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.execution.way_back import schema_difference
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.migration_tools.drafts import Body
from rehearsal_pipeline.migration_tools.tool import Tool
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.model.sending import IN_TRANSACTION, ONE_BY_ONE, Script
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.fix.pieces import Piece
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.rewrites import trials
from rehearsal_pipeline.rewrites.script import spelled
from rehearsal_pipeline.rewrites.source import is_setting, written_steps
from rehearsal_pipeline.rewrites.undo.derive import undo_between
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.files.sending import commits_by_itself
from rehearsal_pipeline.sql.names import comment
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import opening, words

# Some tools refuse a script without a statement.
_NOTHING = Statement("SELECT 1", comments="-- This step leaves nothing to undo.")


@dataclass(frozen=True)
class Downs:
    bodies: list[Body]
    keeps_file: bool  # all of the team's script, and nothing else, undoes the first piece


def databases_of(pieces: Sequence[Piece], run: MigrationRun) -> list[str]:
    """That before the first piece, and that after each. They must end where `run` does."""
    sandbox, names = run.sandbox, [run.sandbox.new_database()]
    for piece in pieces:
        names.append(sandbox.new_database(names[-1]))
        script = Script(piece.up.text, IN_TRANSACTION if piece.up.in_transaction else ONE_BY_ONE)
        with sandbox.server.connect(names[-1]) as session:
            if failed := run_steps(session, steps_of(script)):
                statement = failed.step.part.headline
                raise CannotFix(message("rewrite_fails", statement=statement, error=failed.error))
    with sandbox.server.connect(names[-1]) as session:
        trials.require_same_schema(run, session)
    return names


def downs_of(
    pieces: Sequence[Piece], run: MigrationRun, databases: list[str], own: Script | None, tool: Tool
) -> Downs:
    """Raises NoUndo."""
    theirs = [each for step in written_steps(own) for each in step.statements] if own else []
    settings = [each for each in theirs if is_setting(each.sql)]
    left = work = [each for each in theirs if not is_setting(each.sql)]
    bodies: list[Body] = []
    for number in reversed(range(len(pieces))):
        before, after = databases[number : number + 2]
        fitting = _fitting(run, (before, after), settings, left, is_last_chance=number == 0)
        left = [each for each in left if not any(each is used for used in fitting)]
        statements = (
            [*settings, *fitting]
            if fitting
            else _derived(run.sandbox, before, after, pieces[number])
        )
        bodies.insert(0, _as_sent(statements, pieces[number].up, tool))
    if lost := [each for each in left if _may_write_rows(each.sql)]:
        raise CannotFix(message("fix_down_writes_rows", statement=headline(lost[0].sql)))
    minds_mode = tool.has_one_mode and any(commits_by_itself(each.sql) for each in work)
    return Downs(bodies, keeps_file=bool(work) and fitting == work and not minds_mode)


def _may_write_rows(sql: str) -> bool:
    verb = opening(sql)[0]
    if verb == "do":
        return bool(words(sql) & {"insert", "update", "delete", "merge", "perform", "execute"})
    return (is_query(sql) and sql.upper().split() != ["SELECT", "1"]) or verb in (
        "call",
        "truncate",
    )


def _fitting(
    run: MigrationRun,
    databases: Sequence[str],
    settings: list[Statement],
    statements: list[Statement],
    *,
    is_last_chance: bool,
) -> list[Statement]:
    """The longest start of them that leads from the second database back to the first.
    Those whose work is done already are passed over."""
    if not statements:
        return []
    sandbox, (before, after) = run.sandbox, databases
    with sandbox.server.connect(before) as session:
        wanted = dump_statements(sandbox, session)
    done: list[Statement] = []
    fitting: list[Statement] = []
    with sandbox.brief_copy(after) as session, sandbox.beside(session) as own:
        for setting in settings:
            own.run(re.sub(r"(?i)^set\s+local\b", "SET", setting.sql))
        reached = dump_statements(sandbox, session)
        for statement in statements:
            writes = _may_write_rows(statement.sql)
            if run_steps(own, steps_of(Script(statement.sql), undoing=run.script)):
                if writes:
                    break  # what follows may remove what it was to save
                continue
            was, reached = reached, dump_statements(sandbox, session)
            if writes or is_last_chance or reached != was:
                done.append(statement)
                fitting = fitting if schema_difference(wanted, reached) else [*done]
    return fitting


def _derived(sandbox: Sandbox, before: str, after: str, piece: Piece) -> list[Statement]:
    undo = undo_between(sandbox, before, after, first=piece.undo)
    statements = [Statement(sql) for sql in (*undo.first, *undo.statements)]
    losses = "\n".join(comment(in_words(each)) for each in undo.loses)
    return [replace(first, comments=losses) for first in statements[:1]] + statements[1:]


def _as_sent(statements: list[Statement], up: Body, tool: Tool) -> Body:
    """Outside a transaction if a statement needs that and the tool allows it. Otherwise in one."""
    work = [each for each in statements if not is_setting(each.sql)]
    if not work:
        work = statements = [_NOTHING]
    needs_bare = any(commits_by_itself(each.sql) for each in work)
    may_be_bare = not (tool.has_one_mode and up.in_transaction)
    if needs_bare and may_be_bare and len(work) == 1:
        return Body((spelled(work[0]),), in_transaction=False)
    if needs_bare and tool.repeats_bare_file and not up.in_transaction:
        return Body(tuple(map(spelled, statements)), in_transaction=False)
    plain = (replace(each, sql=_not_concurrently(each.sql)) for each in statements)
    return Body(tuple(map(spelled, plain)), up.in_transaction or not tool.has_one_mode)


def _not_concurrently(sql: str) -> str:
    return re.sub(r"(?i)^((create|drop)\s+(unique\s+)?index)\s+concurrently\b", r"\1", sql)
