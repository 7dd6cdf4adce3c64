"""The indexes and constraints that a statement makes, under the names that PostgreSQL chose."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_TABLE = """SELECT c.oid::int8, nspname, relname, relkind = 'p' FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::regclass"""
_IDS = f"""SELECT ARRAY(SELECT oid FROM pg_catalog.pg_class WHERE oid >= {FIRST_USER_OID}
    UNION ALL SELECT oid FROM pg_catalog.pg_constraint WHERE oid >= {FIRST_USER_OID})"""
_INDEXES = f"""SELECT indrelid::int8 AS "table", relname AS name, relispartition AS is_inherited,
      pg_catalog.pg_get_indexdef(indexrelid) AS definition
    FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid
    WHERE indexrelid >= {FIRST_USER_OID} AND indexrelid NOT IN (SELECT unnest($1::oid[]))
      AND relnamespace <> 'pg_toast'::regnamespace ORDER BY indexrelid"""
_CONSTRAINTS = f"""SELECT conrelid::int8 AS "table", conname AS name, contype::text AS kind,
      pg_catalog.pg_get_constraintdef(oid) AS definition, convalidated AS is_valid,
      condeferrable AS is_deferrable, condeferred AS is_deferred,
      conparentid <> 0 OR NOT conislocal AS is_inherited,
      ARRAY(SELECT attname FROM pg_catalog.pg_attribute
        WHERE attrelid = conrelid AND attnum = ANY (conkey) ORDER BY attnum) AS columns
    FROM pg_catalog.pg_constraint c WHERE oid NOT IN (SELECT unnest($1::oid[]))
      AND conrelid >= {FIRST_USER_OID}
      -- A foreign key has a further row for each partition of the table that it refers to.
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint p
        WHERE p.oid = c.conparentid AND p.conrelid = c.conrelid)
    ORDER BY oid"""
_SEQUENCE = """SELECT relname FROM pg_catalog.pg_class
    WHERE relkind = 'S' AND oid NOT IN (SELECT unnest($1::oid[]))"""
_LEAVES = """WITH RECURSIVE family(oid) AS (SELECT $1::oid
      UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = oid)
    SELECT oid::int8 FROM family JOIN pg_catalog.pg_class USING (oid) WHERE relkind = 'r'
    ORDER BY relname"""


@dataclass(frozen=True)
class Table:
    oid: int
    schema: str
    name: str
    is_partitioned: bool

    @property
    def sql(self) -> str:
        return spell(self.schema, self.name)


@dataclass(frozen=True)
class MadeIndex:
    table: Table
    name: str
    is_inherited: bool
    definition: str


@dataclass(frozen=True)
class MadeConstraint:
    table: Table
    name: str
    kind: str  # pg_constraint.contype
    definition: str
    is_valid: bool
    is_deferrable: bool
    is_deferred: bool
    is_inherited: bool
    columns: list[str]


@dataclass(frozen=True)
class Made:
    indexes: tuple[MadeIndex, ...] = ()
    constraints: tuple[MadeConstraint, ...] = ()
    sequence: str | None = None  # its name, if it makes one

    def of_kind(self, *kinds: str) -> list[MadeConstraint]:
        return [constraint for constraint in self.constraints if constraint.kind in kinds]


def table_named(session: Session, spelled: str) -> Table:
    [(oid, schema, name, is_partitioned)] = session.execute(_TABLE, [spelled])
    return Table(int(oid or 0), schema or "", name or "", is_partitioned == "t")


def leaves_of(session: Session, table: Table) -> list[Table]:
    """The tables that hold its rows."""
    rows = session.execute(_LEAVES, [str(table.oid)])
    return [table_named(session, oid or "") for (oid,) in rows]


def known_ids(session: Session) -> str:
    return session.value(_IDS) or "{}"


def made_by(session: Session, work: Callable[[], object]) -> Made:
    known = [known_ids(session)]
    work()

    def read(query: str) -> list[dict[str, Any]]:
        rows = session.records(query, known)
        return [row | {"table": table_named(session, str(row["table"]))} for row in rows]

    return Made(
        tuple(MadeIndex(**row) for row in read(_INDEXES)),
        tuple(MadeConstraint(**row) for row in read(_CONSTRAINTS)),
        next((name for (name,) in session.execute(_SEQUENCE, known)), None),
    )
