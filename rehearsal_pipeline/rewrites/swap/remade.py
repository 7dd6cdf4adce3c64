"""The indexes and constraints that a statement makes, or makes again, as the catalog has them.

Each is read twice: as it is, and as its twin has to be defined on the shadows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rehearsal_pipeline.rewrites.made import Table, table_named
from rehearsal_pipeline.rewrites.swap.shadow import Shadow
from rehearsal_pipeline.rewrites.swap.type_names import TypeNames, qualifying
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import derived_name, spell
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_NAMES = """ARRAY(SELECT attname FROM unnest({}) WITH ORDINALITY u(number, place)
    JOIN pg_attribute ON (attrelid, attnum) = ({}, number) ORDER BY place)"""
_INDEXES = f"""SELECT indrelid::int8 AS "table", c.relname AS name,
      pg_get_indexdef(indexrelid) AS definition, indisunique AS is_unique,
      indisexclusion AS is_exclusion, indisreplident AS is_replica_identity,
      indisclustered AS is_clustered, obj_description(c.oid, 'pg_class') AS comment,
      (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid) AS parent,
      contype::text AS kind, pg_get_constraintdef(k.oid) AS key,
      concat(CASE WHEN condeferrable THEN ' DEFERRABLE' END,
        CASE WHEN condeferred THEN ' INITIALLY DEFERRED' END) AS timing,
      obj_description(k.oid, 'pg_constraint') AS key_comment,
      {_NAMES.format("conkey", "indrelid")} AS columns
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    LEFT JOIN pg_constraint k ON conindid = indexrelid AND contype IN ('p', 'u')
    WHERE indexrelid >= {FIRST_USER_OID} AND indexrelid NOT IN (SELECT unnest($1::oid[]))
      AND relnamespace <> 'pg_toast'::regnamespace
    ORDER BY c.relname, indrelid"""
_CONSTRAINTS = f"""SELECT conrelid::int8 AS "table", conname AS name, contype::text AS kind,
      pg_get_constraintdef(k.oid) AS definition, convalidated AS is_valid,
      conparentid <> 0 OR NOT conislocal AS is_inherited,
      obj_description(k.oid, 'pg_constraint') AS comment,
      {_NAMES.format("conkey", "conrelid")} AS columns, nullif(confrelid, 0)::int8 AS parent,
      {_NAMES.format("confkey", "confrelid")} AS parent_columns,
      confupdtype::text AS on_update, confdeltype::text AS on_delete,
      condeferrable AND NOT condeferred AS is_deferred_by_name
    FROM pg_constraint k WHERE conrelid >= {FIRST_USER_OID} AND contype IN ('c', 'f')
      AND k.oid NOT IN (SELECT unnest($1::oid[]))
      -- A foreign key has a further row for each partition of the table that it refers to.
      AND NOT EXISTS (SELECT FROM pg_constraint p
        WHERE p.oid = k.conparentid AND p.conrelid = k.conrelid)
    ORDER BY (SELECT count(*) FROM pg_partition_ancestors(conrelid)) DESC, conname, conrelid"""


@dataclass(frozen=True)
class Index:
    table: Table
    name: str
    definition: str
    is_unique: bool
    is_exclusion: bool
    is_replica_identity: bool
    is_clustered: bool
    comment: str | None
    parent: str | None  # as SQL: the partitioned index that it is a part of
    # Of the key that it enforces, if any.
    kind: str | None
    key: str | None
    timing: str
    key_comment: str | None
    columns: list[str]


@dataclass(frozen=True)
class Constraint:
    """A check or a foreign key."""

    table: Table
    name: str
    kind: str
    definition: str
    is_valid: bool
    is_inherited: bool
    comment: str | None
    columns: list[str]
    parent: Table | None
    parent_columns: list[str]
    on_update: str
    on_delete: str
    is_deferred_by_name: bool

    def adding(self, name: str, *, is_checked: bool = False) -> str:
        unchecked = " NOT VALID" if self.is_valid and not is_checked else ""
        altering = f"ALTER TABLE {self.table.sql}"
        return f"{altering} ADD CONSTRAINT {spell(name)} {self.definition}{unchecked}"


@dataclass(frozen=True)
class Remade:
    """Each with its twin, which still has the final name."""

    indexes: list[tuple[Index, Index]]
    constraints: list[tuple[Constraint, Constraint]]  # those of partitions first


def twin_name(name: str) -> str:
    return derived_name(name, "new")


def constraints_in(session: Session, known: str = "{}") -> list[Constraint]:
    with qualifying(session):
        return [Constraint(**row) for row in _rows(session, _CONSTRAINTS, known)]


def remade_since(
    session: Session, known: str, shadows: Sequence[Shadow], names: TypeNames
) -> Remade:
    with qualifying(session):
        indexes = [Index(**row) for row in _rows(session, _INDEXES, known)]
    with qualifying(session, names):
        for shadow in shadows:
            for table, name in shadow.place_now(session):
                session.execute(
                    f"ALTER TABLE {table} RENAME {spell(name or '')} TO {spell(shadow.name)}"
                )
        index_twins = [Index(**row) for row in _rows(session, _INDEXES, known)]
        twins = constraints_in(session, known)
    return Remade(
        list(zip(indexes, index_twins, strict=True)),
        list(zip(constraints_in(session, known), twins, strict=True)),
    )


def _rows(session: Session, query: str, known: str) -> list[dict[str, Any]]:
    rows = session.records(query, [known])
    for row in rows:
        for key in ("table", "parent"):
            if isinstance(row[key], int):
                row[key] = table_named(session, str(row[key]))
    return rows
