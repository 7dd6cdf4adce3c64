"""Write steps as SQL: as one script for psql, or each for a file that a tool runs once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rehearsal_pipeline.migration_tools.psql import FIRST_LINE_OF_SAFE_FORM
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.sql.files.accepting import split_off_acceptances
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import comment, dollar_quote
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import identifiers, opening

_HEAD = f"""{FIRST_LINE_OF_SAFE_FORM}
-- Run it with psql and ON_ERROR_STOP, outside a transaction. Each step commits by itself."""
# Nobody queues behind a slow step, so it may wait long. A step that blocks clients sets its own.
SESSION_TIMEOUTS = ("SET lock_timeout = '10min'", "SET statement_timeout = 0")
_TIMEOUTS = {"lock_timeout", "statement_timeout", "all"}
_BRIEF_WAIT = "SET LOCAL lock_timeout = '2s'"


def for_psql(steps: Sequence[Step], head: str = _HEAD) -> str:
    """A step that has committed is skipped when the script is run again."""
    total = sum(step.kind != "setting" for step in steps)
    pieces, number, has_our_timeouts = [head.rstrip()], 0, False
    for step in steps:
        if step.kind == "setting":
            has_our_timeouts &= _TIMEOUTS.isdisjoint(identifiers(step.statements[0].sql))
            pieces.append(spelled(step.statements[0]))
            continue
        if not has_our_timeouts:
            pieces.append("\n".join(f"{sql};" for sql in SESSION_TIMEOUTS))
            has_our_timeouts = True
        number += 1
        title = comment(f"Step {number} of {total}. {step.purpose}")
        pieces.append("\n".join([title, *_unless_done(step)]))
    if tidying := [f"{step.tidying};" for step in steps if step.tidying]:
        pieces.append("\n".join(["-- Only a second run leaves these behind.", *tidying]))
    pieces.append("RESET lock_timeout;\nRESET statement_timeout;")
    return "\n\n".join(pieces) + "\n"


def for_a_tool(step: Step) -> list[str]:
    """Its statements, each with its comments and its semicolon. They are not inside any block,
    where tools such as sqlc would miss them. A `transaction` step needs the tool's transaction."""
    first = [step.clearing] if step.clearing else []
    if step.locking:
        first.append(block(step.locking))
    elif step.kind == "transaction" and not _only_validates(step):
        first.append(_BRIEF_WAIT)
    return [*(f"{sql};" for sql in first), *map(spelled, step.statements)]


def _unless_done(step: Step) -> Iterator[str]:
    skipping = f"IF {step.done_when} THEN RETURN; END IF;" if step.done_when else None
    if step.kind == "transaction" and skipping:
        lines = [skipping, step.locking or ("" if _only_validates(step) else f"{_BRIEF_WAIT};")]
        if step.locking and any(is_query(statement.sql) for statement in step.statements):
            lines.append("SET LOCAL enable_seqscan = off;  -- while clients wait")
        for each in step.statements:  # inside the block, an `accept` comment is only text
            (comments, above), (remark, after) = map(
                split_off_acceptances, (each.comments, each.remark)
            )
            yield from (*above, *after)
            lines.append(spelled(replace(each, comments=comments, remark=remark), in_block=True))
        yield block("\n".join(filter(None, lines))) + ";"
    elif step.kind == "transaction" and not _only_validates(step):
        yield from ("BEGIN;", *for_a_tool(step), "COMMIT;")
    elif step.kind == "batches" and skipping:
        [statement] = step.statements
        start, _, rest = statement.sql.partition("\nBEGIN\n")
        yield from filter(None, [statement.comments])
        yield f"{start}\nBEGIN\n{skipping}\n{rest}; {statement.remark}".rstrip()
    else:
        yield from for_a_tool(step)


def _only_validates(step: Step) -> bool:
    [first, *others] = step.statements
    return not others and "validate" in opening(first.sql, 8) and opening(first.sql)[0] == "alter"


def spelled(statement: Statement, *, in_block: bool = False) -> str:
    sql = statement.sql
    # PL/pgSQL refuses rows that go nowhere, and reads INTO and CALL in its own way.
    returns_rows = opening(sql)[0] in ("select", "with", "values", "table", "show", "(", "explain")
    if in_block and (returns_rows or "returning" in identifiers(sql)):
        sql = f"EXECUTE {dollar_quote(sql)}"
    remark = statement.remark
    ending = f"; {remark}" if remark and not remark.startswith("\n") else f";{remark}"
    return "\n".join(filter(None, [statement.comments, sql + ending]))
