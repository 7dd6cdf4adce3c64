"""Give each object that has lasted its old name and schema. None is dropped for its name's sake."""

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Item, Key
from rehearsal_pipeline.rewrites.undo.read_items import read_items
from rehearsal_pipeline.rewrites.undo.removing import remove
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.sql.names import derived_name, literal

_FOLLOWING = ("default", "identity")  # they go by their column's name


def rename_back(work: Work) -> None:
    goal = work.goal
    for item in _misnamed(work):
        if item.kind == "schema":
            _rename(work, item)
    for schema in (item for item in goal.items.values() if item.kind == "schema"):
        if schema.key not in work.items and schema.create and work.attempt(schema.create):
            work.done.made.append(schema)
    misnamed = _misnamed(work)
    for item in (item for item in misnamed if item.kind == "column"):
        dropped = Key("column", goal.by_address[item.address].place, item.identity)
        work.heirs[dropped] = item.address
    # A table takes its indexes and sequences along, and a parent its children's columns.
    for item in sorted(misnamed, key=lambda item: (item.kind != "table", item.is_inherited)):
        _rename(work, item)


def _misnamed(work: Work) -> list[Item]:
    wanted = work.goal.by_address
    return [
        item
        for item in work.items.values()
        if item.address in wanted and item.kind not in _FOLLOWING
        if (item.schema, item.name) != (wanted[item.address].schema, wanted[item.address].name)
    ]


def _rename(work: Work, item: Item) -> None:
    wanted = work.goal.by_address[item.address]
    if work.all_or_nothing(lambda: _give_name(work, wanted)):
        return
    for other in read_items(work.session, work.major, f"name = {literal(wanted.name)}").values():
        if _is_in_the_way(work, other, item, wanted):
            is_new = other.address not in work.goal.by_address
            if not (is_new and other.kind != "schema" and remove(work, other)):
                set_aside(work, other)
    if work.all_or_nothing(lambda: _give_name(work, wanted)):
        return
    # Its old name is taken in the schema that it is in, and its new one in the other.
    if not work.all_or_nothing(
        lambda: set_aside(work, item) and _give_name(work, wanted, moves_first=True)
    ):
        raise NoUndo(message("undo_cannot_rename", name=wanted.label))


def _give_name(work: Work, wanted: Item, *, moves_first: bool = False) -> bool:
    now = work.current(wanted.address)
    if now is None:  # it went with something that was in the way, and will be made again
        return True
    is_named, is_placed = now.name == wanted.name, now.schema == wanted.schema
    if is_named and is_placed:
        return True
    renames = is_placed or not (is_named or moves_first)
    if not work.attempt(now.rename(wanted.name) if renames else now.move(wanted.schema)):
        return False
    return is_named or is_placed or _give_name(work, wanted)


def _is_in_the_way(work: Work, other: Item, item: Item, wanted: Item) -> bool:
    own = work.goal.by_address.get(other.address)
    if (
        other.kind in _FOLLOWING
        or other.address == item.address
        or (own and own.name == other.name)
    ):
        return False
    if other.kind == "key" and wanted.schema:  # its index is in the schema
        return True
    if wanted.kind == "key" and other.kind in ("key", "index"):
        return True
    return other.schema == wanted.schema and (bool(wanted.schema) or other.parent == item.parent)


def set_aside(work: Work, item: Item) -> bool:
    """Free its name."""
    now = work.current(item.address)
    return now is not None and work.attempt(now.rename(derived_name(now.name, "undo")))
