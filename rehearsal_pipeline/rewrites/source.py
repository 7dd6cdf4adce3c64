"""Read a team's script as steps: its transactions, with the comments of each statement."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.sql.files.migration_file import Part
from rehearsal_pipeline.sql.files.sending import commits_by_itself
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import opening, source_of, tokenize

# They tell a tool how to send the file as it was, and would mislead about the new one.
_TOOL_MARKER = re.compile(
    r"(?im)^[ \t]*--+[ \t]*(\+goose|\+migrate|migrate:|atlas:|> statement-breakpoint|no-transaction"
    r"|liquibase formatted|changeset |rollback |(up|down) migration|tern:).*\n?"
)


def written_steps(script: Script) -> list[Step]:
    """A statement outside any transaction is a step of its own."""
    comments, last_words = _comments(script.text)
    steps: list[Step] = []
    block: list[Statement] | None = None
    carried = ""
    for each in steps_of(script):
        part = each.part
        above, remark = comments.pop((part.line, part.sql), ("", ""))
        carried = _joined(carried, above)
        if part.copy_data is not None or opening(part.sql)[0] in ("savepoint", "declare"):
            raise NoSafeForm(message("cannot_be_split", line=part.line, statement=part.headline))
        if part.role in ("begin", "commit") or part.sql.startswith("\\"):
            carried = _joined(carried, remark)
            if part.role == "commit" and block is not None:
                steps += _of_block(block)
                block = [] if opening(part.sql, 3)[1:] == ["and", "chain"] else None
            elif part.role == "begin":
                block = block or []
            continue
        statement = Statement(part.sql, part.line, True, carried, remark)
        carried = ""
        if block is None:
            steps.append(_on_its_own(statement, part, is_left_out=each.sql is None))
        else:
            block.append(statement)
    steps += _of_block(block or [])
    return _ending_with(steps, _joined(carried, last_words))


def _on_its_own(statement: Statement, part: Part, *, is_left_out: bool) -> Step:
    if is_setting(part.sql):
        return Step("setting", (statement,))
    if is_left_out:
        return Step("verbatim", (statement,))
    return Step("alone" if commits_by_itself(part.sql) else "transaction", (statement,))


def is_setting(sql: str) -> bool:
    keys = opening(sql, 5)
    if keys[0] == "select":
        return "set_config" in keys
    return keys[0] in ("set", "reset") and keys[1] not in ("constraints", "transaction")


def _of_block(statements: list[Statement]) -> Iterator[Step]:
    """What it sets at its start has to hold in each of the steps that it is cut into."""
    resets = []
    while statements and is_setting(statements[0].sql):
        first, *statements = statements
        verb, *rest = tokenize(first.sql)
        if verb.key == "set" and rest[0].key == "local":
            name = {"time": "timezone"}.get(rest[1].key, rest[1].text)
            name += f".{rest[3].text}" if rest[2:] and rest[2].key == "." else ""
            resets.append(Step("setting", (Statement(f"RESET {name}", first.line),)))
            first = replace(first, sql=f"SET {source_of(first.sql, rest[1:])}", is_teams=False)
        yield Step("setting", (first,))
    if statements:
        yield Step("transaction", tuple(statements))
    yield from resets


def _comments(text: str) -> tuple[dict[tuple[int, str], tuple[str, str]], str]:
    """Those above and after each statement, by its line and text. Then the file's last."""
    statements = list(split(text))
    starts = [*(statement.start for statement in statements), len(text)]
    found, above = {}, text[: starts[0]]
    for statement, following in zip(statements, starts[1:], strict=True):
        after = text[statement.start + len(statement.text) : following]
        after = after.lstrip().removeprefix(";")
        remark, _, rest = after.partition("\n")
        if not remark.strip().startswith("--"):
            remark, rest = "", after
        found[statement.line, statement.text] = (_tidy(above), _tidy(remark))
        above = rest
    return found, _tidy(above)


def _tidy(comments: str) -> str:
    return _TOOL_MARKER.sub("", comments.replace("\r\n", "\n")).strip().lstrip(";").strip()


def _joined(*comments: str) -> str:
    return "\n".join(filter(None, comments))


def _ending_with(steps: list[Step], comments: str) -> list[Step]:
    if not (steps and comments):
        return steps
    *first, last = steps[-1].statements
    last = replace(last, remark=f"{last.remark}\n{comments}")
    return [*steps[:-1], replace(steps[-1], statements=(*first, last))]
