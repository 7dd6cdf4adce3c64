"""Prove that a new restriction refuses nothing that the old schema accepts."""

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.delta.restrictions import Restriction, refused_rows, unique_indexes
from rehearsal_pipeline.sandbox.schema import Constraint, Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.names import quote


def is_implied(restriction: Restriction, delta: Delta, before: Session) -> bool:
    if restriction.key:
        return earlier_key(restriction, delta) is not None
    if restriction.kind in ("unique", "exclusion"):
        return _has_stricter_index(restriction, delta, before)
    return has_only_old_columns(restriction, delta) and has_no_row_where(
        refused_rows(restriction, delta), restriction.table, before
    )


def has_only_old_columns(restriction: Restriction, delta: Delta) -> bool:
    return all(delta.column_before(restriction.after, column) for column in restriction.columns)


def earlier_key(restriction: Restriction, delta: Delta) -> Constraint | None:
    """A foreign key that joined the same columns before the migration."""
    key = restriction.key
    assert key
    parent = delta.after.relations.get(key.parent)
    if parent is None:
        return None
    own = (
        delta.column_before(restriction.after, a) for a in restriction.after.numbered(key.columns)
    )
    theirs = (delta.column_before(parent, a) for a in parent.numbered(key.parent_columns))
    links = {(a and a.number, b and b.number) for a, b in zip(own, theirs, strict=True)}
    for old in restriction.table.foreign_keys:
        is_same = links == set(zip(old.columns, old.parent_columns, strict=True))
        if is_same and old.parent == delta.old_ids.get(key.parent):
            return old
    return None


def _has_stricter_index(restriction: Restriction, delta: Delta, before: Session) -> bool:
    def old_name(name: str) -> str:
        column = restriction.after.attribute(name)
        was = delta.column_before(restriction.after, column) if column else None
        return quote(was.name) if was else "NULL"

    def spelled(sql: str | None, *, is_new: bool = False) -> str | None:
        return sql and with_columns(sql, old_name if is_new else quote)

    keys = {spelled(key, is_new=True) for key in restriction.expressions}
    predicate = spelled(restriction.predicate, is_new=True)
    for index in unique_indexes(before, restriction.table):
        old_keys = set(map(spelled, index["keys"]))
        if restriction.kind == "exclusion":
            fits = index["excludes"] and old_keys == keys
        else:
            fits = not index["excludes"] and old_keys <= keys
            columns = (restriction.table.attribute(key.strip('"')) for key in index["keys"])
            fits &= restriction.nulls_are_distinct or all(c and c.not_null for c in columns)
        if fits and spelled(index["predicate"]) in (None, predicate):
            return True
    return False


def has_no_row_where(condition: str, table: Relation, before: Session) -> bool:
    """The planner leaves out a table, called `r`, whose constraints contradict the condition."""
    with before.scratch():
        for check in table.constraints:  # one that is NOT VALID has been checking writes too
            if check.kind == "c" and check.definition.endswith("NOT VALID"):
                name = quote(check.name)
                before.attempt(f"ALTER TABLE {table.quoted} VALIDATE CONSTRAINT {name}")
        before.execute("SET LOCAL constraint_exclusion = on")
        query = f"SELECT FROM {table.quoted} r WHERE {condition}"
        plan = before.attempt(f"EXPLAIN (COSTS OFF) {query}").rows
    return [(line or "").strip() for (line,) in plan][-1:] == ["One-Time Filter: false"]
