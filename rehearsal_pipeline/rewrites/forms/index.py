"""CREATE INDEX becomes a concurrent build, on each partition if the table has any."""

from collections.abc import Iterable
from dataclasses import replace

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.forms.base import Replacement, Stalling
from rehearsal_pipeline.rewrites.locking import retrying, short_timeout
from rehearsal_pipeline.rewrites.made import MadeIndex
from rehearsal_pipeline.sql.files.ddl import NewIndex, new_index
from rehearsal_pipeline.sql.files.plan_script import block
from rehearsal_pipeline.sql.names import literal, spell


def create_index(stalling: Stalling) -> Replacement | None:
    written = new_index(stalling.sql)
    if written is None:
        return None
    indexes = [index for index in stalling.made.indexes if not index.table.is_partitioned]
    steps = [build(stalling, index, written) for index in indexes]
    renames = list(renaming(stalling, indexes))
    if any(index.is_inherited for index in indexes):  # the parent's then adopts these
        return Replacement(before=steps, instead=[*renames, stalling.statement])
    # Later statements may count on a unique one, and an index that is replaced is still needed.
    if written.is_unique or renames:
        return Replacement(before=steps, instead=renames)
    return Replacement(after=steps, names=frozenset(index.name for index in indexes))


def build(stalling: Stalling, index: MadeIndex, written: NewIndex | None = None) -> Step:
    written = written or new_index(index.definition)
    assert written
    name = stalling.name_meanwhile(index.name)
    step = built(index.table.schema, index.table.sql, name, written, stalling.statement.line)
    return step if name == index.name else replace(step, tidying=step.undo[0])


def built(schema: str, table: str, name: str, index: NewIndex, line: int | None = None) -> Step:
    """`table` is SQL."""
    qualified = spell(schema, name)
    is_invalid = (
        "EXISTS (SELECT FROM pg_index\n"
        f"  WHERE indexrelid = to_regclass({literal(qualified)}) AND NOT indisvalid)"
    )
    clearing = [
        f"IF NOT {is_invalid} THEN RETURN; END IF;",
        "-- A build that was stopped has left it invalid, and IF NOT EXISTS would keep it so.",
        retrying([short_timeout(1), f"DROP INDEX {qualified};"]),
    ]
    return Step(
        "alone",
        (Statement(index.on(table, name), line),),
        f"Build the index {name}, while reads and writes go on.",
        clearing=block("\n".join(clearing)),
        undo=(f"DROP INDEX CONCURRENTLY IF EXISTS {qualified}",),
    )


def renaming(stalling: Stalling, indexes: Iterable[MadeIndex]) -> Iterable[Statement]:
    for index in indexes:
        if (meanwhile := stalling.name_meanwhile(index.name)) != index.name:
            was = spell(index.table.schema, meanwhile)
            yield stalling.ours(f"ALTER INDEX {was} RENAME TO {spell(index.name)}")
