"""Find the data that a migration copied to a new place before it dropped the old one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.rewrites.undo.items import Address
from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sql.copies import assignments_in, table_copy_in
from rehearsal_pipeline.sql.tokens import identifiers, words
from rehearsal_pipeline.sql.usings import inverse_of

# By table and column from before: the column's name at the time, and what was computed from it.
Usings = dict[tuple[int, int], list[tuple[str, str]]]
NOT_UNDERSTOOD = ""


@dataclass
class Moved:
    places: dict[Address, Address] = field(default_factory=dict)  # the new one for each old one
    usings: Usings = field(default_factory=dict)
    # New columns that have a dropped one's name, and nothing of its values.
    unrelated: list[Address] = field(default_factory=list)


def moved_by(run: MigrationRun) -> Moved:
    moved = Moved()
    for fate in (fate for fate in run.delta.columns if fate.after is None):
        if fate.table.is_table and fate.table.oid in run.delta.after.relations:
            _follow_column(run, fate.table, fate.before, moved)
    for source, copy in filter(None, (table_copy_in(step.part.sql) for step in run.applied)):
        olds = [t for t in _tables(run, run.delta.dropped) if t.name == source and t.kind == "r"]
        news = [t for t in _new_tables(run) if t.name == copy]
        if len(olds) == len(news) == 1 and not _is_in_a_family(run, olds[0]):
            names = [[a.name for a in table.attributes] for table in (*olds, *news)]
            if names[0] == names[1][: len(names[0])]:
                moved.places[_address(olds[0])] = _address(news[0])
    return moved


def _follow_column(run: MigrationRun, table: Relation, old: Attribute, moved: Moved) -> None:
    added = {column.name: column for column in run.delta.added_columns(table)}
    namesake, place = added.get(old.name), (table.oid, old.number)
    steps = [s for s in run.applied if {table.name, "update"} <= words(s.part.sql)]
    known = {column.name for column in table.attributes} - {old.name}
    assigned = [a for step in steps for a in assignments_in(step.part.sql) if a.table == table.name]
    for each in assigned:
        is_only = [other.column for other in assigned].count(each.column) == 1
        is_whole = is_only and each.tested in ("", old.name, each.column)
        new = namesake or added.get(each.column)
        is_copy = each.column not in known and inverse_of(each.value, old.name, old.name)
        if new and is_whole and is_copy and _address(table, new) not in moved.places.values():
            moved.places[_address(table, old)] = _address(table, new)
            moved.usings[place] = [(old.name, each.value)]
            return
    if namesake and any(old.name in words(step.part.sql) for step in steps):
        moved.usings[place] = [(old.name, NOT_UNDERSTOOD)]
    elif namesake and not steps:
        moved.unrelated.append(_address(table, namesake))


def last_copies(
    run: MigrationRun, moved: Moved, losing: set[int], copied: list[int]
) -> Iterator[Message]:
    """What the undo drops, though it was filled from a table that lost rows or values."""
    gone = {fate.table.oid for fate in run.delta.columns if fate.after is None}
    sources = _tables(run, losing | gone | run.delta.dropped)
    kept = set(moved.places.values())
    for step in (step for step in run.applied if {"select", "update"} & words(step.part.sql)):
        named = words(step.part.sql)
        if "view" in identifiers(step.part.sql) or not any(t.name in named for t in sources):
            continue
        for table in _new_tables(run):
            if table.name in named and table.oid not in copied:
                yield message("undo_removes_a_copy", name=table.qualified)
        for table in (t for t in run.before.relations.values() if t.is_table and t.name in named):
            for column in run.delta.added_columns(table):
                is_kept = table.attribute(column.name) or _address(table, column) in kept
                if column.name in named and not is_kept:
                    yield message("undo_removes_a_copy", name=f"{table.qualified}.{column.name}")


def _tables(run: MigrationRun, oids: set[int]) -> list[Relation]:
    return [table for oid, table in run.before.relations.items() if oid in oids and table.is_table]


def _new_tables(run: MigrationRun) -> list[Relation]:
    tables = (table for table in run.delta.after.relations.values() if table.is_table)
    return [table for table in tables if table.oid not in run.delta.old_ids]


def _is_in_a_family(run: MigrationRun, table: Relation) -> bool:
    return bool(table.parents or run.before.children.get(table.oid))


def _address(table: Relation, column: Attribute | None = None) -> Address:
    return Address("pg_class", table.oid, column.number if column else 0)
