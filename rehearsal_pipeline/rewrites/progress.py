"""Tell from the catalog alone which steps have committed, so that a script can be run again.

A table of our own for that would be sent to subscribers, and would be drift to every other tool.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_MOST = 4  # conditions that all have to hold, so that one stray object does not pass for a step

# Each condition is false, and no error, in a database that lacks what it names. None compares the
# text of a definition, which another server may print differently.
_FACTS = f"""WITH relation AS (
      SELECT c.oid, relname, relkind, relispartition,
        format('to_regclass(%L)', format('%I.%I', nspname, relname)) AS it
      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE c.oid >= {FIRST_USER_OID} AND relkind <> 't' AND nspname !~ '^pg_'),
    member(name, source, owner, label, rank, test) AS (
      SELECT attname, 'pg_attribute WHERE attrelid', attrelid, 'attname', rank, test
      FROM pg_attribute JOIN relation ON oid = attrelid AND relkind IN ('r', 'p', 'v'),
      LATERAL (VALUES (0, ''),
        (1, format(' AND atttypid = to_regtype(%L)', format_type(atttypid, NULL))),
        (1, ' AND atttypmod = ' || nullif(atttypmod, -1)),
        (1, CASE WHEN attnotnull THEN ' AND attnotnull' END),
        (1, CASE WHEN atthasdef THEN ' AND atthasdef' END),
        (1, CASE WHEN attidentity <> '' THEN ' AND attidentity <> ''''' END)) t(rank, test)
      WHERE attnum > 0 AND NOT attisdropped
      UNION ALL SELECT conname, 'pg_constraint WHERE conrelid', conrelid, 'conname', rank, test
      FROM pg_constraint, LATERAL (VALUES (0, ''),
        (1, CASE WHEN convalidated THEN ' AND convalidated' END),
        (2, CASE WHEN contype = 'f' THEN format(' AND (confupdtype, confdeltype) = (%L, %L)',
          confupdtype, confdeltype) END),
        (2, ' AND cardinality(conkey) = ' || cardinality(conkey))) t(rank, test)
      WHERE contype <> 'n'
      UNION ALL SELECT tgname, 'pg_trigger WHERE tgrelid', tgrelid, 'tgname', 0, ''
      FROM pg_trigger WHERE NOT tgisinternal
      UNION ALL SELECT polname, 'pg_policy WHERE polrelid', polrelid, 'polname', 0, ''
      FROM pg_policy)
    SELECT rank, name::text, format('EXISTS (SELECT FROM %s = %s AND %s = %L%s)',
      source, it, label, name, test)
    FROM member JOIN relation ON oid = owner WHERE test IS NOT NULL
    UNION ALL SELECT 0, relname, it || ' IS NOT NULL' FROM relation
    UNION ALL SELECT 1, relname, format('EXISTS (SELECT FROM pg_inherits WHERE inhrelid = %s)', it)
    FROM relation WHERE relispartition
    UNION ALL SELECT 0, proname, format('to_regprocedure(%L) IS NOT NULL', oid::regprocedure)
    FROM pg_proc WHERE oid >= {FIRST_USER_OID} AND pronamespace <> pg_my_temp_schema()
      AND NOT proargtypes::oid[] && ARRAY(SELECT oid FROM pg_type WHERE oid >= {FIRST_USER_OID})
    UNION ALL SELECT 0, typname, format('to_regtype(%L) IS NOT NULL', oid::regtype)
    FROM pg_type WHERE oid >= {FIRST_USER_OID} AND typtype IN ('d', 'e', 'r')
    UNION ALL SELECT 0, typname, format(
      'EXISTS (SELECT FROM pg_enum WHERE enumtypid = to_regtype(%L) AND enumlabel = %L)',
      t.oid::regtype, enumlabel) FROM pg_enum JOIN pg_type t ON t.oid = enumtypid
    UNION ALL SELECT 0, nspname, format('to_regnamespace(%L) IS NOT NULL', quote_ident(nspname))
    FROM pg_namespace WHERE oid >= {FIRST_USER_OID} AND nspname !~ '^pg_'"""


class Fact(NamedTuple):
    rank: int  # the plainest come first
    name: str  # of the object or the column that it is about
    condition: str


Facts = frozenset[Fact]


def facts_in(session: Session) -> Facts:
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        rows = session.execute(_FACTS)
    return frozenset(Fact(int(rank or 0), name or "", sql or "") for rank, name, sql in rows)


def done_when(before: Facts, later: Sequence[Facts]) -> str | None:
    """A condition that is false in `before`, and true in each later state that differs from it."""
    signs = [
        {(0, fact.rank, fact.condition) for fact in state - before}
        | {(1, fact.rank, f"NOT {fact.condition}") for fact in before - state}
        for state in later
    ]
    signs = list(filter(None, signs))
    alternatives = []
    while signs:
        # Each alternative covers as many of the next states as it can.
        common, covered = signs[0], 1
        while covered < len(signs) and common & signs[covered]:
            common, covered = common & signs[covered], covered + 1
        best = min(common)[:2]
        chosen = sorted(sign[2] for sign in common if sign[:2] == best)[:_MOST]
        alternatives.append("\n    AND ".join(chosen))
        signs = signs[covered:]
    return "\n  OR ".join(alternatives) or None
