"""Drop what the migration added or redefined. Never with CASCADE: production may have more."""

from collections.abc import Collection, Iterable

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.items import Address, Item
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.sql.sqlstates import DEPENDENT_OBJECTS_STILL_EXIST

# These hold no data and have no state, so they can be dropped to be made again.
CODE = frozenset(
    {"view", "materialized view", "function", "procedure", "aggregate", "operator", "cast"}
    | {"trigger", "rule", "policy", "default", "published", "statistics"}
)
RULES = frozenset({"index", "key", "check", "foreign key", "domain check"})
_FIRST = ("view", "materialized view", "table", "column")  # much else goes along with them
_LAST = ("function", "procedure", "sequence", "type", "extension", "schema")

# A view's rule stands for the view, and a generated column's expression for the column.
_DEPENDENTS = """
    WITH RECURSIVE own(class, oid, number) AS (
      SELECT $1::regclass::oid, $2::oid, $3::int
      UNION SELECT * FROM (
        WITH o AS (SELECT * FROM own)
        SELECT classid, objid, objsubid FROM o JOIN pg_catalog.pg_depend
          ON (refclassid, refobjid) = (class, oid) AND number IN (0, refobjsubid)
        WHERE deptype <> 'n' AND $4::boolean
        UNION ALL
        SELECT class, inhrelid, c.attnum::int FROM o JOIN pg_catalog.pg_inherits ON inhparent = oid
        JOIN pg_catalog.pg_attribute p ON (p.attrelid, p.attnum) = (oid, number)
        JOIN pg_catalog.pg_attribute c ON (c.attrelid, c.attname) = (inhrelid, p.attname)) more)
    SELECT DISTINCT
      CASE WHEN w.oid IS NULL AND attnum IS NULL THEN classid::regclass::text ELSE 'pg_class' END,
      COALESCE(ev_class, attrelid, objid)::int8, COALESCE(attnum, objsubid)
    FROM own JOIN pg_catalog.pg_depend
      ON (refclassid, refobjid) = (class, own.oid) AND number IN (0, refobjsubid)
    LEFT JOIN pg_catalog.pg_rewrite w ON w.oid = objid AND rulename = '_RETURN'
    LEFT JOIN pg_catalog.pg_attrdef d ON d.oid = objid
    LEFT JOIN pg_catalog.pg_attribute
      ON (attrelid, attnum) = (adrelid, adnum) AND attgenerated <> ''
    WHERE NOT $4::boolean OR (classid, objid, objsubid) NOT IN (SELECT * FROM own)
    ORDER BY 2 DESC, 3"""


def dependents(work: Work, item: Item, *, of_its_parts: bool) -> list[Item]:
    """The newest first. `of_its_parts`: leave out what goes with it, and look behind that."""
    values = [*map(str, item.address), str(of_its_parts)]
    rows = work.session.execute(_DEPENDENTS, values)
    addresses = (Address(catalog or "", int(oid or 0), int(n or 0)) for catalog, oid, n in rows)
    by_address = {each.address: each for each in work.items.values()}
    return [by_address[each] for each in addresses if each in by_address and each != item.address]


def can_be_made_again(item: Item) -> bool:
    return item.kind in CODE | RULES or (item.kind == "column" and bool(item.expression))


def is_surplus(work: Work, item: Item) -> bool:
    has_rows = item.kind in ("table", "column", "partition", "inheritance")
    waits = item.address.oid in work.held and item.address.oid not in work.done.copied
    if item.kind == "label" or (has_rows and waits):
        return False
    return item.key not in work.goal.items


def remove_all(work: Work, items: Iterable[Item]) -> None:
    """What cannot go yet stays."""
    listed = list(items)[::-1]  # the newest first
    whole = {item.address.oid for item in listed if not item.parent}

    def rank(item: Item) -> tuple[int, bool]:
        if item.kind in _FIRST:
            return _FIRST.index(item.kind) - len(_FIRST), item.is_inherited
        return _LAST.index(item.kind) + 1 if item.kind in _LAST else 0, item.is_inherited

    for item in sorted(listed, key=rank):
        if item.parent not in whole:
            remove(work, item)


def remove(work: Work, item: Item, on_the_way: Collection[Address] = ()) -> bool:
    """With what depends on it, unless that holds data which is to stay."""
    if item.address in on_the_way:
        return False
    if _drop(work, item):
        return True
    if work.failures[-1].sqlstate != DEPENDENT_OBJECTS_STILL_EXIST:
        return False
    others = dependents(work, item, of_its_parts=True)
    if not all(can_be_made_again(other) or is_surplus(work, other) for other in others):
        return False

    def with_others() -> bool:
        for other in others:
            remove(work, other, (*on_the_way, item.address))
        return _drop(work, item)

    return work.all_or_nothing(with_others)


def _drop(work: Work, item: Item) -> bool:
    if not work.attempt(item.drop):
        return False
    if item.kind == "table" and item.address.oid not in work.done.copied:
        work.done.loses.append(message("undo_removes_table", table=work.name_of(item)))
    elif item.kind == "column" and not item.expression:
        work.done.loses.append(message("undo_removes_column", column=work.name_of(item)))
    return True
