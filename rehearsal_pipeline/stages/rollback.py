"""Stage `rollback`: undo the migration on the database that the rehearsal wrote to."""

import logging
from collections import Counter

from rehearsal_pipeline.impact.bench import run_script
from rehearsal_pipeline.model.results import Check
from rehearsal_pipeline.stages.rehearsal import Rehearsed, judged, table_contents

log = logging.getLogger(__name__)


def roll_back(rehearsed: Rehearsed, script: str) -> list[Check]:
    if not rehearsed.applied:
        text = "The rollback was not run, because the migration did not apply."
        return [Check(name="rollback_applies", outcome="unknown", text=text)]
    log.info("Rolling it back")
    bench, session = rehearsed.bench, rehearsed.session
    contents = table_contents(bench, session)
    failure = run_script(session, script)
    schema = bench.sandbox.server.dump_schema(session.database)
    after = table_contents(bench, session)
    return [
        judged(
            "rollback_applies",
            [failure.condition] if failure else [],
            "rollback.sql applies.",
            "rollback.sql does not apply",
        ),
        judged(
            "schema_restored",
            _schema_faults(rehearsed.original_schema, schema),
            "pg_dump gives the same schema as before the migration.",
            "The schema differs after the rollback",
        ),
        judged(
            "rows_kept",
            (name for name in contents if contents[name] != after[name]),
            "Every row is kept" + (", the new one too." if rehearsed.wrote else "."),
            "The rollback loses or changes rows of",
        ),
    ]


def _schema_faults(original: list[str], now: list[str]) -> list[str]:
    def statements(lines: Counter[str]) -> list[str]:
        return [line.strip() for line in lines if line.strip() and not line.startswith("--")]

    if original == now:
        return []
    was, is_now = Counter(original), Counter(now)
    faults = [f"left behind: {line}" for line in statements(is_now - was)[:2]]
    faults += [f"missing: {line}" for line in statements(was - is_now)[:2]]
    return faults or ["its parts are in another order"]
