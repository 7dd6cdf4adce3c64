"""Run a team's down script after its migration, and compare the schema with that from before."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from rehearsal_pipeline.execution.run import add_named_roles, may_be_the_sandbox, run_steps
from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import UnjudgedStatement
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sandbox.pg_dump import DumpDifference, dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

log = logging.getLogger(__name__)

MAX_LINES = 40  # of a difference


@dataclass(frozen=True)
class WayBack:
    hazard: Hazard | None = None
    unjudged: tuple[UnjudgedStatement, ...] = ()


def way_back(
    sandbox: Sandbox, migrated: str, up: str, down: Script, original: Callable[[], list[str]]
) -> WayBack:
    """`migrated` names the database that `up` ran on, and `original` gives its earlier dump."""
    log.info("Running the down script")
    steps = steps_of(down, undoing=up)
    add_named_roles(sandbox, steps)
    not_run = [(step, step.why_not) for step in steps if step.why_not]
    with sandbox.brief_copy(migrated) as session:
        failed = run_steps(session, steps)
        restored = dump_statements(sandbox, session)
    if failed and (not_run or may_be_the_sandbox(failed, sandbox)):
        not_run.append((failed.step, message("unjudged_fails_here", error=failed.error)))
    if not_run:
        return WayBack(
            unjudged=tuple(
                UnjudgedStatement(
                    line=step.line,
                    statement=step.part.headline,
                    reason=message("unjudged_in_down_script", why=why),
                )
                for step, why in not_run
            )
        )
    if failed:
        reason = message(
            "down_fails",
            line=failed.step.line,
            statement=failed.step.part.headline,
            error=failed.error,
        )
        way_out = message("way_out_of_down", rule="down_fails")
        return WayBack(
            Hazard(rule="down_fails", line=failed.step.line, reason=reason, way_out=way_out)
        )
    return WayBack(_difference(original(), restored))


def schema_difference(first: list[str], second: list[str]) -> DumpDifference | None:
    """Of two dumps, the order of their statements and of each table's columns aside."""
    was, now = ({_in_any_order(sql): sql for sql in dump} for dump in (first, second))
    difference = DumpDifference(
        missing=[sql for key, sql in was.items() if key not in now],
        added=[sql for key, sql in now.items() if key not in was],
    )
    return difference if difference.missing or difference.added else None


def _difference(original: list[str], restored: list[str]) -> Hazard | None:
    difference = schema_difference(original, restored)
    if difference is None:
        return None
    lines = lines_of(difference)
    objects = Counter(line.statement for line in difference.missing_lines + difference.added_lines)
    return Hazard(
        rule="down_differs",
        reason=message("down_differs", first=next(iter(objects), None), definitions=len(objects)),
        way_out=message("way_out_of_down", rule="down_differs"),
        difference=lines,
    )


def lines_of(difference: DumpDifference) -> tuple[str, ...]:
    """Each line that differs, after the start of its statement."""
    shown = []
    for sign, lines in (("-", difference.missing_lines), ("+", difference.added_lines)):
        for line in lines:
            inner = f": {line.inner}" if line.inner else ""
            shown.append(without_secrets(f"{sign} {line.statement}{inner}"))
    return tuple(shown[:MAX_LINES])


def _in_any_order(sql: str) -> str:
    """Without its spacing, and without the order of a table's columns: no script restores that."""
    lines = [line.strip() for line in sql.splitlines()]
    if sql.startswith(("CREATE TABLE", "CREATE UNLOGGED TABLE")):
        lines = sorted(line.removesuffix(",") for line in lines)
    elif sql.startswith("CREATE STATISTICS"):  # which lists its columns in the table's order
        lines = sorted(sql.replace(",", " ").split())
    return " ".join(" ".join(lines).split())
