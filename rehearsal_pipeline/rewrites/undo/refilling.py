"""Bring back a column or a table, with something in it wherever the existing rows need that."""

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.conversions import set_values, type_of
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Item, Key
from rehearsal_pipeline.rewrites.undo.partitions import family_of
from rehearsal_pipeline.rewrites.undo.placeholders import placeholder
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.sql.names import literal

_INTEGERS = ("smallint", "integer", "bigint")


def add_column(work: Work, column: Item) -> bool:
    adding = f"ALTER TABLE {column.place} ADD COLUMN {column.identity} {column.definition}"
    required = " NOT NULL" if work.goal.attribute(column).not_null else ""
    if column.expression:
        return work.attempt(f"{adding} GENERATED ALWAYS AS {column.expression}{required}")
    if work.session.attempt("SELECT $1::regtype", [type_of(column)]).failure:
        return False
    if column.key in work.heirs and (heir := work.current(work.heirs[column.key])):
        if not (work.attempt(adding) and set_values(work, column, heir.identity, type_of(heir))):
            return False
        work.done.to_try.append(column)
        work.done.loses.append(message("undo_has_copied_values", name=column.label))
        return True
    value = placeholder(work, column, _left_empty(work, column))
    if not work.attempt(f"{adding} DEFAULT {value}{required}" if value else adding):
        return False
    if value and value != work.goal.attribute(column).default:
        work.attempt(f"ALTER TABLE {column.place} ALTER COLUMN {column.identity} DROP DEFAULT")
    if value:
        work.done.to_try.append(column)
    work.done.loses.append(
        message("undo_lacks_column", column=column.label, has_placeholder=bool(value))
    )
    return True


def _left_empty(work: Work, column: Item) -> set[int]:
    table = work.goal.schema.relations[column.parent]
    optional = (work.goal.column(table.oid, a.number) for a in table.attributes if not a.not_null)
    return {each.address.number for each in optional if each.key not in work.met}


def fill_table(work: Work, table: Item) -> None:
    """For a table that has just been made."""
    holder = work.holding_rows.pop(table.key, None)
    if holder is None:
        if not table.definition:  # a partitioned table has no rows of its own
            work.done.loses.append(message("undo_lacks_table", table=table.label))
        return
    wanted = (each for each in work.goal.items.values() if each.parent == table.address.oid)
    columns = [each for each in wanted if each.kind == "column" and not each.expression]
    listed = ", ".join(column.identity for column in columns)
    if not work.attempt(
        f"INSERT INTO {table.identity} ({listed})\nSELECT {listed} FROM {holder.identity}"
    ):
        raise NoUndo(message("undo_cannot_keep_rows", table=table.label))
    work.done.copied += family_of(work, holder.address.oid)
    work.done.to_try.append(table)
    work.done.loses.append(message("undo_has_copied_values", name=table.label))


def add_parents(work: Work, key: Item) -> bool:
    """Before a foreign key to a table that came back empty: a row for each value that refers."""
    goal = work.goal
    own = [goal.column(key.parent, number) for number in key.columns]
    theirs = [goal.column(key.refers, number) for number in key.refers_columns]
    parent = goal.table(key.refers)
    if key.definition.endswith("NOT VALID") or not all(work.has_values(each) for each in own):
        return True
    if all(work.has_values(each) for each in theirs):
        return True
    if not work.has_made(parent) or parent.definition:
        raise NoUndo(message("undo_lacks_referred_values", column=theirs[0].label, key=key.label))
    values = {t.identity: f"c.{o.identity}" for t, o in zip(theirs, own, strict=True)}
    attributes = goal.schema.relations[key.refers].attributes
    empty = {a.number for a in attributes if not a.not_null} - set(key.refers_columns)
    for attribute in (a for a in attributes if not a.generated):
        column = goal.column(key.refers, attribute.number)
        if column.identity not in values:
            value = placeholder(work, column, empty)
            if value or attribute.default:
                values[column.identity] = value or "NULL"
    listed = ", ".join(column.identity for column in own)
    is_there = " AND ".join(f"p.{each.identity} = {values[each.identity]}" for each in theirs)
    work.done.to_try.append(own[0])
    work.done.loses.append(message("undo_adds_parents", table=parent.label, child=key.place))
    return work.attempt(
        f"INSERT INTO {parent.identity} ({', '.join(values)}) OVERRIDING SYSTEM VALUE\n"
        f"SELECT {', '.join(values.values())}\n"
        f"FROM (SELECT DISTINCT {listed} FROM {key.place} WHERE ({listed}) IS NOT NULL) c\n"
        f"WHERE NOT EXISTS (SELECT FROM {parent.identity} p WHERE {is_there})"
    )


def advance_sequences(work: Work) -> None:
    """One that was made again would give out the numbers that rows have already."""
    goal, made = work.goal, work.done.made
    sequences = [item.identity for item in made if item.kind == "sequence"]
    sequences += [item.expression for item in made if item.kind == "identity"]
    for sequence in dict.fromkeys(sequences):
        users = (item for item in goal.items.values() if _takes_from(item, sequence))
        keys = (Key("column", user.place, user.identity) for user in users)
        columns = [goal.items[key] for key in keys if key in goal.items]
        columns = [each for each in columns if each.definition in _INTEGERS]
        for column in (each for each in columns if not each.is_inherited):
            highest = f"max({column.identity})"
            work.attempt(
                f"SELECT setval({literal(sequence)}, {highest}) FROM {column.place}\n"
                f"HAVING {highest} >= (SELECT last_value FROM {sequence})"
            )
        if not columns:
            work.done.loses.append(message("undo_restarts_sequence", sequence=sequence))


def _takes_from(item: Item, sequence: str) -> bool:
    if item.kind == "default":
        return item.definition == f"nextval({literal(sequence)}::regclass)"
    return item.kind == "identity" and item.expression == sequence
