"""Columns whose value in each written row is computed from other columns of that row."""

from rehearsal_pipeline.impact.reach.triggers import set_by
from rehearsal_pipeline.sandbox.copies import pinned_columns
from rehearsal_pipeline.sandbox.schema import Relation, Schema, Trigger
from rehearsal_pipeline.sql.code.expressions import columns_in, with_columns
from rehearsal_pipeline.sql.code.plpgsql import Block, read_plpgsql
from rehearsal_pipeline.sql.code.references import References
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.syntax import Unreadable
from rehearsal_pipeline.sql.tokens import identifiers, opening

Shadows = dict[str, str]  # by column, its value as SQL over the other columns

_BEFORE_EACH_ROW = 3  # in pg_trigger.tgtype


def synced_columns(schema: Schema, table: Relation) -> Shadows:
    """Those that a trigger sets in every insert and update, in the table and all below it."""
    family = [schema.relations[oid] for oid in schema.descendants(table.oid)]
    first, *others = (_synced_in(schema, member) for member in family)
    return {name: sql for name, sql in first.items() if all(o.get(name) == sql for o in others)}


def checked_columns(table: Relation) -> Shadows:
    """Those that a validated check holds to their values, in the old rows too."""
    return {check.column: check.value for check in pinned_columns(table) if check.is_valid}


def _synced_in(schema: Schema, table: Relation) -> Shadows:
    own = (t for t in schema.triggers if t.table == table.oid and t.enabled)
    shadows: Shadows = {}
    for trigger in sorted(own, key=lambda trigger: trigger.name.encode()):  # as they fire
        if trigger.flags & _BEFORE_EACH_ROW == _BEFORE_EACH_ROW:
            changed = set_by(trigger, schema)
            shadows = {
                name: sql
                for name, sql in shadows.items()
                if changed.isdisjoint({"*", name, *columns_in(sql)})
            }
            shadows |= _assignments(trigger, table, schema)
    return shadows


def _assignments(trigger: Trigger, table: Relation, schema: Schema) -> Shadows:
    """Of a function that does nothing but `NEW.a := …NEW.b…`, and return the row."""
    routine = schema.routines.get(trigger.function)
    always_fires = {"INSERT", "UPDATE"} <= set(trigger.events) and trigger.mode in "OA"
    has_condition = trigger.columns or " WHEN (" in trigger.definition
    if not (routine and routine.language == "plpgsql" and always_fires) or has_condition:
        return {}
    try:
        fragments = read_plpgsql(routine.source, (Block(),)).fragments
    except Unreadable:
        return {}
    if not fragments or any(f.guards or f.loops or f.handlers for f in fragments):
        return {}
    *steps, last = fragments
    if not (last.returned and identifiers(last.text) == {"new"}):
        return {}
    found: Shadows = {}
    for step in steps:
        record, _, name = "".join(step.assigns).partition(".")
        if step.kind != "expression" or step.returned or step.discarded:
            return {}
        if step.assigns and (record != "new" or not table.attribute(name) or name in found):
            return {}
        if step.assigns:
            found[name] = step.text
    stored = {column.name for column in table.attributes if not column.generated} - found.keys()
    return {
        name: with_columns(sql, quote)
        for name, sql in found.items()
        if _reads_only_new_row(sql) and columns_in(sql) <= stored
        if not schema.is_volatile(with_columns(sql, lambda _: "NULL"))
    }


def _reads_only_new_row(sql: str) -> bool:
    columns = References(f"SELECT {sql}").columns
    is_of_new = all([part.name for part in column.parts][:-1] == ["new"] for column in columns)
    return bool(columns) and is_of_new and "select" not in opening(sql, len(sql))
