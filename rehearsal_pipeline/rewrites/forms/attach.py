"""A partition is attached behind validated checks, with its indexes and keys built beforehand."""

from rehearsal_pipeline.rewrites.forms.base import Piece, Replacement, Stalling
from rehearsal_pipeline.rewrites.forms.constraint import validated
from rehearsal_pipeline.rewrites.forms.index import build
from rehearsal_pipeline.rewrites.forms.key import through_indexes
from rehearsal_pipeline.rewrites.made import Table, leaves_of
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import derived_name, spell
from rehearsal_pipeline.sql.tokens import opening, source_of, split_at, tokenize

_BOUNDS = "SELECT pg_catalog.pg_get_partition_constraintdef($1::regclass)"
_BOUNDS_OF_PARENT = """SELECT pg_catalog.pg_get_partition_constraintdef(inhparent)
    FROM pg_catalog.pg_inherits WHERE inhrelid = $1::regclass"""
_DEFAULT_PARTITION = """SELECT partdefid::int8 FROM pg_catalog.pg_partitioned_table
    JOIN pg_catalog.pg_inherits ON inhparent = partrelid
    WHERE inhrelid = $1::regclass AND partdefid NOT IN (0, inhrelid)"""


def attach_partition(stalling: Stalling) -> Replacement | None:
    spelled = _partition_in(stalling)
    if spelled is None:
        return None
    session, is_new = stalling.session, stalling.action is None
    with session.scratch():
        session.execute(stalling.sql)
        defaults = [oid or "" for (oid,) in session.execute(_DEFAULT_PARTITION, [spelled])]
        bounds = {} if is_new else {stalling.table(spelled): session.value(_BOUNDS, [spelled])}
        # The default's own bounds would say the same, but PostgreSQL could not see that they do.
        bounds |= {
            stalling.table(oid): f"NOT ({_own_bounds(session, spelled)})" for oid in defaults
        }
    before: list[Piece] = []
    adopting: list[Piece] = []
    if not is_new:
        keys = stalling.made.of_kind("p", "u")
        before, adopting = through_indexes(stalling, keys)
        names = {key.name for key in keys}
        plain = (i for i in stalling.made.indexes if i.name not in names)
        before += [build(stalling, index) for index in plain if not index.table.is_partitioned]
        for key in (key for key in stalling.made.of_kind("f") if _is_leaf(key.table, stalling)):
            before += validated(stalling, key.table, key.name, key.definition)
    dropping = []
    for table, condition in ((table, sql) for table, sql in bounds.items() if sql):
        name = derived_name(table.name, "in_bounds")
        before += validated(stalling, table, name, f"CHECK ({condition})")
        dropping.append(stalling.ours(f"ALTER TABLE {table.sql} DROP CONSTRAINT {spell(name)}"))
    return Replacement(before, [*adopting, stalling.statement, *dropping])


def _own_bounds(session: Session, partition: str) -> str:
    """Without those that it has from the tables above it."""
    own, above = (
        _conditions(session.value(query, [partition])) for query in (_BOUNDS, _BOUNDS_OF_PARENT)
    )
    return " AND ".join(own[len(above) :])


def _conditions(bounds: str | None) -> list[str]:
    parts = split_at(tokenize(bounds)[1:-1], "and") if bounds else []
    return [f"({source_of(bounds or '', part)})" for part in parts]


def _is_leaf(table: Table, stalling: Stalling) -> bool:
    """Of the partition, and not a table that refers to its parent."""
    spelled = _partition_in(stalling) or ""
    return table in leaves_of(stalling.session, stalling.table(spelled))


def _partition_in(stalling: Stalling) -> str | None:
    """The one that ATTACH PARTITION or CREATE TABLE ... PARTITION OF names."""
    tokens = tokenize(stalling.sql)
    keys = opening(stalling.sql, len(tokens))
    if (action := stalling.action) and action.keys[:2] == ["attach", "partition"]:
        end = next(at for at, key in enumerate(action.keys) if key in ("for", "default"))
        return source_of(stalling.sql, action.tokens[2:end])
    ends = [at for at in range(min(len(keys), 12)) if keys[at : at + 2] == ["partition", "of"]]
    if keys[0] != "create" or not ends:
        return None
    start = keys.index("exists" if "exists" in keys[: ends[0]] else "table") + 1
    return source_of(stalling.sql, tokens[start : ends[0]])
