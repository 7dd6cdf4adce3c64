"""Take apart what the migration joined, before a drop can take rows along that could stay."""

from rehearsal_pipeline.rewrites.undo.items import Item
from rehearsal_pipeline.rewrites.undo.work import Work

_LINKS = ("partition", "inheritance")


def unlink(work: Work) -> None:
    goal = work.goal
    wanted = {(item.parent, item.refers) for item in goal.items.values() if item.kind in _LINKS}
    links = [item for item in work.items.values() if item.kind in _LINKS]
    lasting = [link for link in links if (link.parent, link.refers) in wanted]
    with_default = {link.refers for link in lasting if link.definition == "DEFAULT"}
    for link in (link for link in links if link not in lasting):
        if link.parent in goal.schema.relations:
            if link.key not in goal.items or link.refers in goal.schema.relations:
                work.attempt(link.drop)
        elif link.refers in with_default and link.key not in goal.items:
            _move_to_default(work, link)


def family_of(work: Work, table: int) -> set[int]:
    """The table itself, and those that have its rows by now."""
    family = [table]
    for oid in family:
        family += [i.parent for i in work.items.values() if i.kind in _LINKS and i.refers == oid]
    return set(family)


def _move_to_default(work: Work, link: Item) -> None:
    """The rows of a new partition, unless inserting them would set something off."""
    family, moved = family_of(work, link.refers), family_of(work, link.parent)
    own = [item for item in work.items.values() if item.parent in family]
    if any(item.kind in ("trigger", "rule") for item in own):
        return
    columns = (item for item in own if item.kind == "column" and item.parent == link.refers)
    listed = ", ".join(column.identity for column in columns if not column.expression)
    insert = (
        f"INSERT INTO {link.identity} ({listed}) OVERRIDING SYSTEM VALUE\n"
        f"SELECT {listed} FROM {link.place}"
    )
    if work.all_or_nothing(lambda: work.attempt(link.drop) and work.attempt(insert)):
        work.done.copied += moved
