"""What a transaction takes away only for a moment must not be missing between two steps.

No query need show the harm: a trigger that is off misses writes, and a table without its policies
shows every row or none.
"""

from collections.abc import Iterable

from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

Safeguards = dict[tuple[str, str], str]  # the state of each, by its kind and its name

_SAFEGUARDS = f"""WITH relation AS (
      SELECT *, oid::regclass::text AS name FROM pg_catalog.pg_class WHERE oid >= {FIRST_USER_OID})
    SELECT 'relation', name, '' FROM relation WHERE relkind IN ('r', 'p', 'v', 'm')
    UNION ALL SELECT 'access', name, concat(relrowsecurity, relforcerowsecurity,
      ARRAY(SELECT polname FROM pg_catalog.pg_policy WHERE polrelid = relation.oid ORDER BY 1))
    FROM relation WHERE relkind IN ('r', 'p')
    UNION ALL SELECT 'trigger', tgname || ' on ' || name, tgenabled::text
    FROM pg_catalog.pg_trigger JOIN relation ON relation.oid = tgrelid WHERE NOT tgisinternal
    UNION ALL SELECT 'rule', rulename || ' on ' || name, ev_enabled::text
    FROM pg_catalog.pg_rewrite JOIN relation ON relation.oid = ev_class WHERE ev_type <> '1'
    UNION ALL SELECT 'key', conname || ' on ' || name, ''
    FROM pg_catalog.pg_constraint JOIN relation ON relation.oid = conrelid WHERE contype = 'f'
    UNION ALL SELECT 'key', name, ''
    FROM pg_catalog.pg_index JOIN relation ON relation.oid = indexrelid WHERE indisunique
    UNION ALL SELECT 'function', oid::regprocedure::text, ''
    FROM pg_catalog.pg_proc WHERE oid >= {FIRST_USER_OID}"""


def safeguards_in(session: Session) -> Safeguards:
    rows = session.execute(_SAFEGUARDS)
    return {(kind or "", name or ""): state or "" for kind, name, state in rows}


def require_kept(start: Safeguards, between: Iterable[Safeguards], end: Safeguards) -> None:
    """At each commit in between, each has to be as at the start or as at the end."""
    lacking = [
        name
        for state in between
        for (kind, name), last in sorted(end.items())
        if state.get((kind, name)) not in (start.get((kind, name)), last)
    ]
    if lacking:
        raise NoSafeForm(message("split_leaves_a_gap", names=first_few(lacking)))
