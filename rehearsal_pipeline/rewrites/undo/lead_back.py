"""Find the statements that restore a schema, by running them. PostgreSQL decides their order.

Names come first, by object id. From then on both schemas are compared by name, so that a table or
a column which the migration rebuilt keeps what is in it.
"""

from collections.abc import Collection, Iterator

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.conversions import convert_back, is_computed
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Address, Item
from rehearsal_pipeline.rewrites.undo.making import HOLDERS, as_first_written, make_all
from rehearsal_pipeline.rewrites.undo.partitions import family_of, unlink
from rehearsal_pipeline.rewrites.undo.placeholders import COUNTER
from rehearsal_pipeline.rewrites.undo.refilling import advance_sequences
from rehearsal_pipeline.rewrites.undo.removing import is_surplus, remove, remove_all
from rehearsal_pipeline.rewrites.undo.renames import rename_back, set_aside
from rehearsal_pipeline.rewrites.undo.resetting import (
    clear_default_grants,
    free_sequences,
    restore_settings,
)
from rehearsal_pipeline.rewrites.undo.risks import require_rules_hold
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.sql.names import literal

MAX_ROUNDS = 6
_IN_THE_WAY = ("not null", "domain default")  # of an identity, a key or a drop


def lead_back(work: Work, given_up: Collection[Address] = ()) -> None:
    """`given_up` has new columns that are to be dropped, though an old one had their name."""
    unlink(work)
    remove_all(work, (item for item in work.items.values() if item.address in given_up))
    rename_back(work)
    _take_copies(work)
    work.met = work.items
    _name_rebuilt(work)
    free_sequences(work)
    if work.written.time_zone:
        work.attempt(f"SET LOCAL TimeZone = {literal(work.written.time_zone)}")
    for _ in range(MAX_ROUNDS):
        length = len(work.done.statements)
        _round(work)
        if any(_missing(work)) or any(_unlike(work)) or any(_surplus(work)):
            restore_settings(work, lambda setting: setting.kind in _IN_THE_WAY)
            if len(work.done.statements) > length:
                continue
        break
    advance_sequences(work)
    if any(COUNTER in sql for sql in work.done.statements):
        work.attempt(f"DROP SEQUENCE {COUNTER}")
    _refresh(work)
    # A new owner takes over the grants of the old one, and of a table's sequences too.
    restore_settings(work, lambda setting: setting.kind == "owner")
    clear_default_grants(work)
    restore_settings(work, lambda _: True)
    require_rules_hold(work)


def _take_copies(work: Work) -> None:
    """A column that was copied gets the old one's name, and a table is copied back."""
    for old, new in work.written.moved.places.items():
        wanted, now = work.goal.by_address[old], work.current(new)
        if now is None or wanted.key in work.items:
            continue
        if wanted.kind == "column":
            work.attempt(now.rename(wanted.name))
        else:
            work.holding_rows[wanted.key] = now
            work.held |= family_of(work, new.oid)


def _name_rebuilt(work: Work) -> None:
    for wanted in (item for item in work.goal.items.values() if item.kind in ("table", "column")):
        now = work.items.get(wanted.key)
        if now is None or (wanted.kind == "column" and (wanted.expression or wanted.is_inherited)):
            continue
        if now.address != wanted.address and now.parent == wanted.parent:
            work.done.loses.append(message("undo_has_copied_values", name=wanted.label))
        elif wanted.kind == "column" and now.is_like(wanted) and is_computed(work, wanted):
            work.done.loses.append(message("undo_keeps_converted", column=wanted.label))


def _round(work: Work) -> None:
    _set_aside_holders(work)
    for now, wanted in list(_unlike(work)):
        is_column = wanted.kind == "column"
        if wanted.replace and work.attempt(as_first_written(wanted.replace, wanted)):
            continue
        if is_column and now.expression and not wanted.expression:
            work.attempt(f"ALTER TABLE {now.place} ALTER COLUMN {now.identity} DROP EXPRESSION")
        elif not is_column or wanted.expression:
            remove(work, now)
    remove_all(work, _surplus(work))
    make_all(work, (item for item in _missing(work) if item.kind in HOLDERS))
    for now, wanted in list(_unlike(work)):
        if wanted.kind == "column" and not (wanted.expression or now.is_inherited):
            convert_back(work, now, wanted)
    make_all(work, _missing(work))


def _set_aside_holders(work: Work) -> None:
    """A type or a table that cannot be altered back is made again, and its values move over."""
    for _ in range(MAX_ROUNDS):  # a domain over such a type is one too
        holders = [(n, w) for n, w in _unlike(work) if w.kind in ("type", "table")]
        for now, wanted in holders:
            if wanted.kind == "table" and wanted.definition:
                raise NoUndo(message("undo_cannot_keep_rows", table=wanted.label))
            if set_aside(work, now) and wanted.kind == "table":
                work.holding_rows[wanted.key] = work.current(now.address) or now
                work.held |= family_of(work, now.address.oid)
                names = ("key", "index")  # which the table that is made again needs
                own = (i for i in work.items.values() if i.parent == now.address.oid)
                remove_all(work, (item for item in own if item.kind in names))
        if not holders:
            break


def _surplus(work: Work) -> Iterator[Item]:
    return (item for item in work.items.values() if is_surplus(work, item))


def _missing(work: Work) -> Iterator[Item]:
    present = work.items
    return (item for key, item in work.goal.items.items() if key not in present)


def _unlike(work: Work) -> Iterator[tuple[Item, Item]]:
    """But for what was made from the old definition: no other text would come of a second try."""
    present = work.items
    for key, wanted in work.goal.items.items():
        now = present.get(key)
        if now and not now.is_like(wanted) and not work.has_made(wanted):
            yield now, wanted


def _refresh(work: Work) -> None:
    for view in dict.fromkeys(i for i in work.done.made if i.kind == "materialized view"):
        if not work.attempt(f"REFRESH MATERIALIZED VIEW {view.identity}"):
            work.done.loses.append(message("undo_leaves_unfilled", view=view.label))
