"""SET NOT NULL reads no row once a validated check says the same."""

from rehearsal_pipeline.rewrites.forms.backfill import in_batches
from rehearsal_pipeline.rewrites.forms.base import Replacement, Stalling
from rehearsal_pipeline.rewrites.forms.constraint import validated
from rehearsal_pipeline.sql.names import derived_name, spell


def set_not_null(stalling: Stalling) -> Replacement | None:
    action = stalling.action
    if not (action and action.keys[0] == "alter" and action.keys[-3:] == ["set", "not", "null"]):
        return None
    table, column = stalling.table(action.table), action.tokens[-4].name or ""
    name = derived_name(f"{table.name}_{column}", "is_filled")
    # For a row type, IS NOT NULL would ask it of every field.
    adding, validating = validated(
        stalling, table, name, f"CHECK ({spell(column)} IS DISTINCT FROM NULL)"
    )
    # The application may have written more NULLs since the backfill, and now it no longer can.
    again = [
        in_batches(stalling.session, write, stalling.ours(write.sql), only_null=column)
        for write in stalling.backfills
        if column in write.assigned and stalling.table(write.table) == table
    ]
    dropping = stalling.ours(f"ALTER TABLE {table.sql} DROP CONSTRAINT {spell(name)}")
    return Replacement([adding, *filter(None, again), validating], [stalling.statement, dropping])
