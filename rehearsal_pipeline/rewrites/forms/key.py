"""A unique or primary key takes over an index that was built concurrently."""

from collections.abc import Iterator

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.forms.base import Piece, Replacement, Stalling
from rehearsal_pipeline.rewrites.forms.index import build
from rehearsal_pipeline.rewrites.made import MadeConstraint
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.tokens import opening

_ALLOWS_NULL = """SELECT FROM pg_catalog.pg_attribute
    WHERE attrelid = $1 AND attname = $2 AND NOT attnotnull"""


def add_key(stalling: Stalling) -> Replacement | None:
    action, keys = stalling.action, stalling.made.of_kind("p", "u", "x")
    if not (action and action.constraint and keys):
        return None
    if keys[0].kind == "x" or "overlaps" in opening(action.constraint, len(action.constraint)):
        raise NoSafeForm(message("no_form_for_exclusion"))
    key = keys[0]
    nullable = [
        column
        for column in key.columns
        if key.kind == "p" and stalling.session.execute(_ALLOWS_NULL, [str(key.table.oid), column])
    ]
    if nullable:
        required = (f"{action.head} ALTER COLUMN {spell(name)} SET NOT NULL" for name in nullable)
        return Replacement(instead=[*map(stalling.ours, required), stalling.statement])
    before, instead = through_indexes(stalling, keys)
    if key.table.is_partitioned:  # its key then adopts those of the partitions
        instead.append(stalling.statement)
    return Replacement(before, instead)


def through_indexes(
    stalling: Stalling, keys: list[MadeConstraint]
) -> tuple[list[Piece], list[Piece]]:
    """The builds, and the statements that make keys of them."""
    on_leaves = {(key.table, key.name): key for key in keys if not key.table.is_partitioned}
    indexes = [index for index in stalling.made.indexes if (index.table, index.name) in on_leaves]
    builds: list[Piece] = [build(stalling, index) for index in indexes]
    return builds, [*_adopting(stalling, list(on_leaves.values()))]


def _adopting(stalling: Stalling, keys: list[MadeConstraint]) -> Iterator[Statement]:
    for key in keys:
        timing = " DEFERRABLE" * key.is_deferrable + " INITIALLY DEFERRED" * key.is_deferred
        yield stalling.ours(
            f"ALTER TABLE {key.table.sql} ADD CONSTRAINT {spell(key.name)} "
            f"{'PRIMARY KEY' if key.kind == 'p' else 'UNIQUE'} "
            f"USING INDEX {spell(stalling.name_meanwhile(key.name))}{timing}"
        )
