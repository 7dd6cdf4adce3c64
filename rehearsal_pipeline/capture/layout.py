"""The tables and functions that a database had at one moment."""

from dataclasses import dataclass, field

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.activity import VERSION_TABLES
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

# Nothing here waits for a lock on a table, which the command's other sessions may hold.
_COLUMNS = f"""SELECT c.oid::bigint, relname, attname,
      concat(typname, atttypmod, attnotnull) AS kind
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    WHERE c.oid >= {FIRST_USER_OID} AND relkind IN ('r', 'p', 'v', 'm', 'f')
      AND relpersistence <> 't' AND attnum > 0 AND NOT attisdropped
      AND NOT EXISTS (SELECT FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')"""
_FUNCTIONS = f"""SELECT proname, bool_or(provolatile = 'v') AS is_volatile,
      bool_or(objid IS NULL) AS is_own
    FROM pg_proc p LEFT JOIN pg_depend
      ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    WHERE p.oid >= {FIRST_USER_OID} GROUP BY 1"""

Columns = frozenset[tuple[str, str]]  # each name, with its type and whether it is required


@dataclass(frozen=True)
class Layout:
    """Names have no schema, so a new tenant with the same tables changes nothing."""

    tables: dict[str, Columns] = field(default_factory=dict)
    oids: dict[str, set[int]] = field(default_factory=dict)  # by table
    is_volatile: dict[str, bool] = field(default_factory=dict)  # by function
    own_functions: frozenset[str] = frozenset()  # those of no extension


def read_layout(session: Session) -> Layout:
    tables: dict[str, set[tuple[str, str]]] = {}
    oids: dict[str, set[int]] = {}
    for row in session.records(_COLUMNS):
        if row["relname"] not in VERSION_TABLES:
            tables.setdefault(row["relname"], set()).add((row["attname"], row["kind"]))
            oids.setdefault(row["relname"], set()).add(row["oid"])
    functions = session.records(_FUNCTIONS)
    return Layout(
        {name: frozenset(columns) for name, columns in tables.items()},
        oids,
        {row["proname"]: row["is_volatile"] for row in functions},
        frozenset(row["proname"] for row in functions if row["is_own"]),
    )
