"""Stage `rollback`: undo the migration on the database that the rehearsal wrote to."""

import logging
from collections import Counter

from rehearsal_pipeline.impact.experiment import run_script
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase

log = logging.getLogger(__name__)


def roll_back(rehearsed: RehearsalDatabase, script: str) -> list[Check]:
    if not rehearsed.applied:
        text = "The rollback was not run, because the migration did not apply."
        return [Check(name="rollback_applies", outcome="unknown", text=text)]
    log.info("Rolling it back")
    end, table = rehearsed.end, rehearsed.experiment.target.table
    survives = end.survives if end and end.survives else None
    contents = rehearsed.contents()
    values = survives and rehearsed.checksum(table.quoted, survives[1])
    failure = run_script(rehearsed.session, script)
    after = rehearsed.contents()
    changed = [name for name in contents if contents[name] != after[name]]
    if survives and values != rehearsed.checksum(table.quoted, survives[0]):
        changed.append(table.qualified)
    unrestored = set(rehearsed.plan.unrestored)
    wanted = [line for line in rehearsed.original_schema if line not in unrestored]
    restored = "pg_dump gives the same schema as before the migration"
    restored += ", apart from the order of columns" * bool(
        end
    ) + " and what needs the lost values" * bool(unrestored)
    return [
        judged(
            "rollback_applies",
            [failure.condition] if failure else [],
            "rollback.sql applies.",
            "rollback.sql does not apply",
        ),
        judged(
            "schema_restored",
            _schema_faults(wanted, rehearsed.schema()),
            f"{restored}.",
            "The schema differs after the rollback",
        ),
        judged(
            "rows_kept",
            dict.fromkeys(changed),
            "Every row is kept" + (", the new one too." if rehearsed.wrote else "."),
            "The rollback loses or changes rows of",
        ),
    ]


def _schema_faults(original: list[str], now: list[str]) -> list[str]:
    def statements(lines: Counter[str]) -> list[str]:
        return [
            line.strip().partition("\n")[0]
            for line in lines
            if line.strip() and not line.startswith("--")
        ]

    if original == now:
        return []
    was, is_now = Counter(original), Counter(now)
    faults = [f"left behind: {line}" for line in statements(is_now - was)[:2]]
    faults += [f"missing: {line}" for line in statements(was - is_now)[:2]]
    return faults or ["its parts are in another order"]
