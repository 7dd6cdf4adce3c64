"""What a write relied on that goes with the change: a unique key, a check or a cascade."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Constraint, Schema
from rehearsal_pipeline.sql.tree import walk

_ANY_VIOLATION = {"integrity_constraint_violation", "'23000'"}
_VIOLATIONS = {
    "u": {"unique_violation", "'23505'"},
    "c": {"check_violation", "'23514'"},
    "f": {"foreign_key_violation", "'23503'"},
    "x": {"exclusion_violation", "'23P01'"},
}


def lost_safeguards(
    resolution: Resolution,
    write: Write,
    handlers: frozenset[str],
    delta: SchemaDelta,
    schema: Schema,
) -> Iterator[Assessment]:
    """A write that used to fail and now succeeds is no finding, unless it expected the failure."""
    tables = schema.descendants(write.table) if write.table in schema.relations else []
    skips_duplicates = any(
        n.tag == "ONCONFLICTEXPR" and not (n.get("arbiterElems") or n.number("constraint"))
        for n in walk(resolution.tree)
    )
    if write.event == "INSERT" and handlers & {*_ANY_VIOLATION, "not_null_violation", "'23502'"}:
        numbers = sorted(number for oid, number in delta.columns if oid == write.table)
        for column in schema.relations[write.table].numbered(numbers) if numbers else ():
            if column.not_null and not (column.default or column.identity):
                yield Assessment("changes", message("handles_lost_not_null", column=column.name))
    for table, lost in delta.constraints:
        constraint = message(
            "object_on_table", name=lost.name, table=schema.relations[table].qualified
        )
        kept = {number for number in lost.columns if (table, number) not in delta.columns}
        referenced = lost.parent in tables and _moves_key(write, lost)
        if referenced and _cascades(write, lost, bool(kept)):
            yield Assessment("changes", message("no_longer_cascades", constraint=constraint))
        checked = table in tables and (
            write.event == "INSERT"
            or (write.event == "UPDATE" and (write.columns is None or write.columns & kept))
        )
        if not (referenced or (checked and kept)):
            continue
        if skips_duplicates and checked and lost.kind in "ux":
            yield Assessment("changes", message("inserts_duplicates", constraint=constraint))
        if handlers & (_VIOLATIONS[lost.kind] | _ANY_VIOLATION):
            yield Assessment("changes", message("handles_lost_violation", constraint=constraint))
        elif "others" in handlers:
            yield Assessment("unknown", message("handles_any_lost_error", constraint=constraint))


def _moves_key(write: Write, key: Constraint) -> bool:
    sets_key = write.columns is None or bool(write.columns & set(key.parent_columns))
    return write.event in ("DELETE", "TRUNCATE") or (write.event == "UPDATE" and sets_key)


def _cascades(write: Write, key: Constraint, keeps_column: bool) -> bool:
    """Setting a column that goes anyway leaves nothing to see."""
    if write.event == "TRUNCATE":
        return write.cascades
    if write.event == "DELETE" and "ON DELETE CASCADE" in key.definition:
        return True
    return keeps_column and any(
        f"ON {write.event} {action}" in key.definition for action in ("SET", "CASCADE")
    )
