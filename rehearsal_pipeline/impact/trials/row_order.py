"""Give two databases the same order of rows and the same plans, for the length of a transaction.

SQL leaves open which of the rows that tie comes first. A backfill moves rows and a new index
changes plans, so a statement may give other rows after either, and be as right as it was before.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

USED_TABLES = f"""SELECT DISTINCT c.oid::int8 FROM pg_catalog.pg_locks l
    JOIN pg_catalog.pg_class c ON c.oid = l.relation
    WHERE pid = pg_catalog.pg_backend_pid() AND c.oid >= {FIRST_USER_OID}
      AND relkind IN ('r', 'm')"""
_TABLES = """SELECT c.oid::int8, pg_catalog.format('%I.%I', nspname, relname) AS name,
      ARRAY(SELECT attname FROM pg_catalog.pg_attribute
        WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
      concat(reltuples, ' ', relpages, ARRAY(
        SELECT pg_catalog.pg_get_indexdef(indexrelid) FROM pg_catalog.pg_index
        WHERE indrelid = c.oid ORDER BY 1), ARRAY(
        SELECT ROW(attnum, atttypid, atttypmod) FROM pg_catalog.pg_attribute
        WHERE attrelid = c.oid ORDER BY attnum)) AS build
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid"""
_PLACES = """SELECT pg_catalog.jsonb_object_agg(hash, place) FROM (
    SELECT pg_catalog.md5(ROW({columns})::text) AS hash, row_number() OVER (ORDER BY ctid) AS place
    FROM ONLY {table}) r"""
_PLACE = """CREATE FUNCTION pg_temp.{name}(record) RETURNS int LANGUAGE plpgsql IMMUTABLE
    AS $$ BEGIN RETURN '{places}'::jsonb ->> pg_catalog.md5($1::text); END $$"""
# What is left reads tables from first row to last, whichever indexes and widths they have.
_ONE_PLAN = """SELECT
      pg_catalog.set_config(name, CASE vartype WHEN 'bool' THEN 'off' ELSE '1' END, true)
    FROM pg_catalog.pg_settings WHERE name IN ('enable_indexscan', 'enable_indexonlyscan',
      'enable_bitmapscan', 'enable_hashagg', 'enable_mergejoin', 'enable_nestloop',
      'enable_incremental_sort', 'join_collapse_limit')"""


@dataclass(frozen=True)
class Contents:
    oid: int
    name: str  # qualified, as SQL
    checksums: dict[str, str | None]  # of each column's values, in any order
    build: str  # what the planner knows of it: its size, its indexes and its columns


@dataclass(frozen=True)
class Order:
    """The order that a table's rows have in the first database."""

    table: str
    columns: str  # as SQL: those that have the same values in the other database
    places: str  # a JSON object, by the hash of those values


def contents_of(session: Session, oids: Collection[int]) -> list[Contents]:
    found = []
    for table in session.records(_TABLES, ["{" + ",".join(map(str, oids)) + "}"]):
        sums = (f"sum(pg_catalog.hashtext(ROW({quote(name)})::text))" for name in table["columns"])
        for row in session.attempt(f"SELECT {', '.join(sums)} FROM ONLY {table['name']}").rows[:1]:
            checksums = dict(zip(table["columns"], row, strict=True))
            found.append(Contents(table["oid"], table["name"], checksums, table["build"]))
    return found


def shared_orders(
    first: Session, second: Session, oids: Collection[int]
) -> tuple[list[Order], list[Order]] | None:
    """For each side. None if neither the order of these tables' rows nor a plan can differ."""
    orders: tuple[list[Order], list[Order]] = [], []
    may_differ, later = False, contents_of(second, oids)
    for was in contents_of(first, oids):
        namesakes = (table for table in later if table.name == was.name)
        now = next(namesakes, None) or next((t for t in later if t.oid == was.oid), None)
        if now and (pairs := list(_equal_columns(was, now))):
            old, new = (", ".join(map(quote, names)) for names in zip(*pairs, strict=True))
            places = first.value(_PLACES.format(columns=old, table=was.name)) or "{}"
            has_moved = places != second.value(_PLACES.format(columns=new, table=now.name))
            may_differ |= has_moved or was.build != now.build
            orders[0].append(Order(was.name, old, places))
            orders[1].append(Order(now.name, new, places))
    return orders if may_differ else None


def _equal_columns(was: Contents, now: Contents) -> Iterator[tuple[str, str]]:
    """Paired by their values, so that renamed and rebuilt ones are too."""
    for name, checksum in was.checksums.items():
        equal = [other for other, its in now.checksums.items() if checksum and its == checksum]
        if name in equal:
            yield name, name
        elif renamed := [other for other in equal if other not in was.checksums]:
            yield name, renamed[0]


@contextmanager
def in_order(session: Session, orders: list[Order], direction: str) -> Iterator[None]:
    """CLUSTER fires no trigger, and leaves each row's version as it was."""
    with session.scratch():
        for number, order in enumerate(orders):
            name = f"rehearsal_order_{number}"
            place = f"pg_temp.{name}(ROW({order.columns}))"
            for sql in (
                _PLACE.format(name=name, places=order.places),
                f"GRANT EXECUTE ON FUNCTION pg_temp.{name} TO PUBLIC",
                # First, since the others write the table's size in place, past any rollback.
                f"ALTER TABLE {order.table} SET (fillfactor = 100)",
                f"CREATE INDEX {name} ON {order.table} ({place} {direction})",
                f"CLUSTER {order.table} USING {name}",
                f"ANALYZE {order.table}",
            ):
                session.attempt(sql)
        session.execute(_ONE_PLAN)
        session.execute("SET LOCAL enable_seqscan = on")
        yield
