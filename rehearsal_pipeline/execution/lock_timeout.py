"""The `lock_timeout` that a statement runs under."""

import re
from string import digits

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tokens import opening

_MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
# Not `SET "lock_timeout"`, which is how a backfill updates a column of that name.
_SETS_TIMEOUT = re.compile(
    r"""\b set \s+ lock_timeout \b
      | \b (set \s+ local | set \s+ session | reset) \s+ "? lock_timeout \b
      | \b reset \s+ all \b
      | \b set_config \s* \( \s* '+ lock_timeout '""",
    re.IGNORECASE | re.VERBOSE,
)
_CALLABLE = f"""
    SELECT proname AS name,
      concat_ws(' SET ', prosrc, pg_catalog.array_to_string(proconfig, ' SET ')) AS code
    FROM pg_catalog.pg_proc
    WHERE oid >= {FIRST_USER_OID} AND prorettype <> 'pg_catalog.trigger'::pg_catalog.regtype"""


def lock_timeout_ms(session: Session) -> int:
    """0 if there is none."""
    # Unlike a query, SHOW takes no snapshot, so the script may still SET TRANSACTION after it.
    shown = session.value("SHOW lock_timeout") or "0"
    unit = shown.lstrip(digits)
    return int(shown.removesuffix(unit)) * _MILLISECONDS[unit]


def calls_code_that_sets_timeout(session: Session, sql: str) -> bool:
    """Such a setting may be gone when the statement ends, and no other session can read it."""
    if opening(sql)[0] not in ("do", "call", "select", "with"):
        return False
    routines = session.records(_CALLABLE)
    reached = [sql]
    for code in reached:
        if _SETS_TIMEOUT.search(code):
            return True
        for routine in routines:
            if routine["code"] not in reached and _calls(code, routine["name"]):
                reached.append(routine["code"])
    return False


def _calls(code: str, name: str) -> bool:
    if name.lower() not in code.lower():
        return False
    return bool(re.search(rf'(?<!\w){re.escape(name)}"?\s*\(', code, re.IGNORECASE))
