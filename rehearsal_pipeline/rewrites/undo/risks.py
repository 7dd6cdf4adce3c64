"""Refuse an undo that brings back a rule which the migration's own writes may have broken.

A trial shows only our rows, and a statement may treat production's in another way.
"""

from collections.abc import Iterable

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.conversions import is_computed
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Item
from rehearsal_pipeline.rewrites.undo.work import Work


def require_rules_hold(work: Work) -> None:
    goal = work.goal
    for rule in (item for item in work.done.made if _is_restored_rule(work, item)):
        every = [a.number for a in goal.schema.relations[rule.parent].attributes]
        columns = rule.columns if any(rule.columns) else every
        compares_rows = rule.is_unique or rule.kind == "foreign key"
        loses_parents = rule.kind == "foreign key" and (
            work.written.takes_values(rule.refers, rule.refers_columns)
            or _may_have_changed(work, rule.refers, rule.refers_columns)
        )
        # Values that were apart, or within a bound, need not be once they are rounded.
        rounded = {each.address.number for each in work.done.rounded if each.parent == rule.parent}
        is_blurred = rule.key not in work.met and not rounded.isdisjoint(columns)
        if (
            is_blurred
            or loses_parents
            or _may_have_changed(work, rule.parent, columns, seeds=compares_rows)
        ):
            raise NoUndo(message("undo_may_meet_written_rows", rule=rule.label))
    for setting in (each for each in work.restored if each.kind == "not null"):
        if _may_have_changed(work, setting.oid, [setting.column]):
            column = goal.column(setting.oid, setting.column)
            raise NoUndo(message("undo_may_meet_written_rows", rule=f"{column.label} NOT NULL"))
    for check in (item for item in work.done.made if item.kind == "domain check"):
        for table in goal.schema.relations.values():
            columns = [a.number for a in table.attributes if a.type_oid == check.parent]
            if columns and table.is_table and _may_have_changed(work, table.oid, columns):
                raise NoUndo(message("undo_may_meet_written_rows", rule=check.label))


def _is_restored_rule(work: Work, item: Item) -> bool:
    """As opposed to one that the migration kept, and that the undo drops only for a while."""
    if not (item.is_unique or item.kind in ("check", "foreign key", "partition")):
        return False
    if (
        item.definition.endswith("NOT VALID")
        or not work.goal.schema.relations[item.parent].is_table
    ):
        return False
    return not (item.key in work.met and work.met[item.key].is_like(item))


def _may_have_changed(
    work: Work, table: int, numbers: Iterable[int], *, seeds: bool = False
) -> bool:
    """If it is the undo that fills a column, its value was chosen to fit."""
    columns = [work.goal.column(table, number) for number in numbers if number > 0]
    kept = [column for column in columns if work.has_values(column)]
    for column in kept:
        now = work.met.get(column.key)
        if now is None or now.address != column.address:  # the migration filled it
            work.done.to_try.append(column)
    if len(kept) < len(columns) or not kept:
        return False
    return any(is_computed(work, column) for column in kept) or work.written.gives_values(
        table, (column.address.number for column in kept), seeds=seeds
    )
