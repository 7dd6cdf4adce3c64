"""Cut a safe form into migrations. A tool records each, so a failed run can go on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rehearsal_pipeline.migration_tools.drafts import Body, step_heading
from rehearsal_pipeline.migration_tools.tool import Tool
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.rewrites.script import SESSION_TIMEOUTS, for_a_tool, spelled
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import comment, literal, spell
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import identifiers, opening, tokenize

_TIMEOUTS = ("lock_timeout", "statement_timeout")
# Without one of these, a statement has the same result.
_TUNING = re.compile(
    r"\w*timeout|\w*work_mem|max_parallel_\w+|client_min_messages|synchronous_commit"
)
_BUILD = re.compile(r"(CREATE (?:UNIQUE )?INDEX CONCURRENTLY) IF NOT EXISTS ")


@dataclass(frozen=True)
class Piece:
    up: Body
    undo: tuple[str, ...]  # what has to run first to take it back


@dataclass
class _Run:
    """Steps that share a migration."""

    steps: list[Step]
    settings: list[Statement]


def pieces_of(steps: Sequence[Step], tool: Tool, written: str) -> list[Piece]:
    """`written` is the script that they replace."""
    if not tool.repeats_bare_file:
        steps = [each for step in steps for each in _without_clearing(step, written)]
    runs = _runs(steps, tool)
    resets = [s.statements[0] for s in steps if _is_our_reset(s)]
    pieces = []
    for number, run in enumerate(runs, 1):
        heading = (step_heading(number, len(runs)),)
        is_transaction = run.steps[0].kind == "transaction"
        statements = _in_transaction(run) if is_transaction else _bare(run, resets, tool)
        undo = tuple(sql for step in reversed(run.steps) for sql in step.undo)
        pieces.append(Piece(Body(tuple(statements), is_transaction, heading), undo))
    return pieces


def _is_our_reset(step: Step) -> bool:
    """It ends what the team set with SET LOCAL."""
    first = step.statements[0]
    return step.kind == "setting" and not first.is_teams and opening(first.sql)[0] == "reset"


def _runs(steps: Sequence[Step], tool: Tool) -> list[_Run]:
    runs: list[_Run] = []
    settings: list[Statement] = []
    for step in steps:
        if _is_our_reset(step):
            settings = [each for each in settings if each.is_teams]
        elif step.kind == "setting":
            settings = [*settings, step.statements[0]]
        elif (
            runs
            and tool.repeats_bare_file
            and runs[-1].settings == settings
            and all(map(_can_be_repeated, (step, runs[-1].steps[-1])))
        ):
            runs[-1].steps.append(step)
        else:
            runs.append(_Run([step], settings))
    return runs


def _can_be_repeated(step: Step) -> bool:
    return step.kind in ("alone", "batches") and not step.statements[0].is_teams


def _in_transaction(run: _Run) -> Iterator[str]:
    [step] = run.steps
    for setting in run.settings:
        yield spelled(setting if setting.is_teams else replace(setting, sql=_local(setting.sql)))
    statements = _titled(step)
    if step.scans_first or len(statements) == len(step.statements):  # nobody waits for it
        yield from (f"{_local(sql)};" for sql in SESSION_TIMEOUTS)
    yield from statements


def _local(setting: str) -> str:
    return re.sub(r"^SET ", "SET LOCAL ", setting)


def _bare(run: _Run, resets: list[Statement], tool: Tool) -> Iterator[str]:
    statements = [sql for step in run.steps for sql in _titled(step)]
    if not tool.repeats_bare_file:
        [step] = run.steps
        _require_no_need_of(run.settings, step)
        yield from statements
        return
    yield from map(spelled, run.settings)
    yield from (f"{sql};" for sql in SESSION_TIMEOUTS)
    yield from statements
    # The tool's later migrations share the session.
    ending = [f"RESET {name}" for name in _TIMEOUTS]
    ending += [each.sql for each in resets if not all(s.is_teams for s in run.settings)]
    yield from (f"{sql};" for sql in dict.fromkeys(ending))


def _require_no_need_of(settings: list[Statement], step: Step) -> None:
    """Another search path would show as another schema, but need not show in the rows."""
    for setting in settings:
        names = identifiers(setting.sql)
        is_path = "search_path" in names and step.kind == "alone"
        if not (
            is_path or opening(setting.sql)[0] == "reset" or any(map(_TUNING.fullmatch, names))
        ):
            raise CannotFix(message("fix_setting_cannot_hold", setting=headline(setting.sql)))


def _titled(step: Step) -> list[str]:
    first, *others = for_a_tool(step)
    return [f"{comment(step.purpose)}\n{first}" if step.purpose else first, *others]


def _without_clearing(step: Step, written: str) -> Iterator[Step]:
    """Nothing can run before a retry there, so the retry must not pass over an invalid index."""
    if not step.clearing:
        yield step
        return
    [statement] = step.statements
    step, build = replace(step, clearing=None), _BUILD.match(statement.sql)
    if build is None:
        left = (
            "If it fails, drop the invalid indexes that it leaves, which end in _ccnew or _ccold."
        )
        yield replace(step, purpose=f"{step.purpose} {left}")
        return
    name = tokenize(statement.sql[build.end() :])[0].name or ""
    if _may_exist(statement, written):
        yield step
        yield _requiring_valid(name)
        return
    advice = comment(f"If it fails, DROP INDEX CONCURRENTLY {spell(name)} before you run it again.")
    sql, comments = f"{build[1]} {statement.sql[build.end() :]}", f"{advice}\n{statement.comments}"
    yield replace(step, statements=(replace(statement, sql=sql, comments=comments.strip()),))


def _may_exist(build: Statement, written: str) -> bool:
    """The team has said so, as when the index was built by hand in production."""
    theirs = (each.text for each in split(written) if each.line == build.line)
    return any("index if not exists" in " ".join(opening(sql, 6)) for sql in theirs)


def _requiring_valid(name: str) -> Step:
    error = f"The index is invalid. Run REINDEX INDEX CONCURRENTLY {spell(name)}, and then go on."
    body = (
        "IF NOT EXISTS (SELECT FROM pg_index JOIN pg_class ON oid = indexrelid\n"
        f"  WHERE relname = {literal(name)} AND NOT indisvalid) THEN RETURN; END IF;\n"
        f"RAISE EXCEPTION USING MESSAGE = {literal(error)};"
    )
    purpose = "IF NOT EXISTS keeps an index that a failed build has left invalid."
    return Step("transaction", (Statement(block(body)),), purpose)
