"""Convert a column back to its old type. A value that does not fit fails, and is never cut."""

import re
from collections.abc import Iterator
from decimal import Decimal

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.rewrites.undo.items import Item
from rehearsal_pipeline.rewrites.undo.removing import CODE, RULES, dependents, remove
from rehearsal_pipeline.rewrites.undo.work import Work
from rehearsal_pipeline.sql.tokens import tokenize
from rehearsal_pipeline.sql.usings import inverse_of

_LENGTH = re.compile(r"\(\d+(,-?\d+)?\)")
_INTEGERS = ("smallint", "integer", "bigint")
_FLOATS = ("real", "double precision")
_HIGHEST = {"integer": 2**31 - 1, "bigint": 2**63 - 1}
_UNBOUNDED = ("text", "character varying")
_WIDTHS = {"uuid": 36, "boolean": 5, "date": 10}  # as text
_LABELS = """SELECT enumlabel FROM pg_catalog.pg_type t
    JOIN pg_catalog.pg_enum ON enumtypid IN (t.oid, typelem, typbasetype)
    WHERE t.oid = $1::regtype"""


def type_of(column: Item) -> str:
    return column.definition.partition(" COLLATE ")[0]


def convert_back(work: Work, now: Item, wanted: Item) -> bool:
    using = _undoing(work, wanted)
    is_understood = using is not None

    def retype() -> bool:
        values = _without_carry(now, wanted) if using == wanted.identity else using
        return set_values(work, wanted, values or wanted.identity, type_of(now))

    def clearing(kinds: frozenset[str]) -> bool:
        for other in dependents(work, now, of_its_parts=False):
            if other.kind in kinds or (other.kind == "column" and other.expression):
                remove(work, other)
        return retype()

    if not (
        retype()
        or work.all_or_nothing(lambda: clearing(CODE))
        or work.all_or_nothing(lambda: clearing(CODE | RULES))
    ):
        return False
    is_same_column = now.address == wanted.address
    if not _takes_every_value(work, now, wanted):
        is_rewritten = work.written.gives_values(wanted.parent, wanted.columns)
        if is_rewritten or not is_understood:
            raise NoUndo(message("undo_may_not_convert", column=wanted.label, type=type_of(wanted)))
        if not (
            is_same_column and using == wanted.identity and _has_only_old_values(work, now, wanted)
        ):
            work.done.to_try.append(wanted)
    if not is_understood:
        work.done.loses.append(message("undo_keeps_converted", column=wanted.label))
    elif (is_cut := _is_cut(work, now, wanted)) or not _is_exact(work, now, wanted):
        if is_cut or type_of(now) in _FLOATS or type_of(wanted) not in _INTEGERS:
            work.done.rounded.append(wanted)
        work.done.loses.append(
            message("undo_loses_precision", column=wanted.label, type=type_of(wanted))
        )
    return True


def _without_carry(now: Item, wanted: Item) -> str:
    """With fewer digits 999.99 has become 1000, for which its old type has no room."""
    (old, size), (new, room) = _size(type_of(wanted)), _size(type_of(now))
    column, decimals = wanted.identity, 0 if new in _INTEGERS else room[-1] if room else None
    if new in _FLOATS and old in _HIGHEST:
        top = _HIGHEST[old]
        return f"(CASE {column} WHEN {top}::{new} THEN {top} ELSE {column}::{old} END)"
    if old != "numeric" or not size or new not in (*_INTEGERS, *_FLOATS, "numeric"):
        return column
    if new in _FLOATS:
        column += "::numeric"
    elif decimals is None or decimals >= size[1]:
        return column
    limit = Decimal(10) ** (size[0] - size[1])
    highest = Decimal(f"{'9' * size[0]}E{-size[1]}")
    nearest = f"sign({wanted.identity}::numeric) * {highest:f}"
    return f"(CASE abs({column}) WHEN {limit:f} THEN {nearest} ELSE {column} END)"


def _undoing(work: Work, wanted: Item) -> str | None:
    """The expression that takes back the migration's USING. None if there is no telling."""
    expression: str | None = wanted.identity
    for name, using in reversed(work.written.usings.get(wanted.address[1:], [])):
        expression = expression and inverse_of(using, name, expression)
    return expression


def is_computed(work: Work, column: Item) -> bool:
    """Whether the migration gave it values that the undo does not take back."""
    undoing, now = _undoing(work, column), work.met.get(column.key)
    if undoing and now and now.is_like(column):  # it has its old type, so nothing converts it
        return undoing != column.identity or _is_cut(work, now, column)
    return undoing is None


def _is_cut(work: Work, now: Item, wanted: Item) -> bool:
    """Whether a USING has dropped digits or characters, which its inverse cannot know."""
    usings = " ".join(using for _, using in work.written.usings.get(wanted.address[1:], []))
    is_shorter = _LENGTH.search(usings) and not _is_within(type_of(wanted), type_of(now))
    return bool(is_shorter or {"/", "round"} & {token.key for token in tokenize(usings)})


def set_values(work: Work, column: Item, values: str, of_type: str) -> bool:
    """By rewriting the table, which fires no trigger."""
    retyping = f"ALTER TABLE {column.place} ALTER COLUMN {column.identity} TYPE {column.definition}"
    if values == column.identity and work.attempt(retyping):
        return True
    casts = _casts(values, of_type, type_of(column))
    return any(work.attempt(f"{retyping} USING {cast}") for cast in casts)


def _casts(values: str, old: str, new: str) -> Iterator[str]:
    """Without the length, since a cast to `varchar(5)` cuts what is longer."""
    bare = re.sub(r"^character(?=\[|$)", "bpchar", _LENGTH.sub("", new))
    bare = re.sub(r"^bit(?=\[|$)", "varbit", bare)
    yield values
    yield f"{values}::{bare}"
    if "boolean" in (old, bare):
        yield f"{values}::integer::{bare}"
    yield f"{values}::text{'[]' if old.endswith('[]') and bare.endswith('[]') else ''}::{bare}"


def _labels(work: Work, type_name: str) -> set[str]:
    return {label or "" for (label,) in work.session.execute(_LABELS, [type_name])}


def _takes_every_value(work: Work, now: Item, wanted: Item) -> bool:
    old, new = type_of(now), type_of(wanted)
    labels = _labels(work, old)
    is_alike = old.endswith("[]") == new.endswith("[]")
    return (
        new in (*_UNBOUNDED, old)
        or _is_within(old, new)
        or (is_alike and bool(labels) and labels <= _labels(work, new))
    )


def _has_only_old_values(work: Work, now: Item, wanted: Item) -> bool:
    """Whether a plain cast has left only what its old type had, or what is as short."""
    old, new = type_of(wanted), type_of(now)
    labels = _labels(work, old)
    name, size = _size(old)
    if name == "character varying" and size:
        return new in _INTEGERS or bool(_labels(work, new)) or _fits(new, size[0])
    if new == "text":
        return True
    return _is_within(old, new) or (bool(labels) and labels <= _labels(work, new))


def _fits(new: str, length: int) -> bool:
    return _WIDTHS.get(new, length + 1) <= length or _size(new)[0] in _UNBOUNDED


def _is_exact(work: Work, now: Item, wanted: Item) -> bool:
    """Whether no value is changed, neither by the migration nor on the way back."""
    types = type_of(now), type_of(wanted)
    if _is_within(*types) or _is_within(*reversed(types)):
        return True
    return all(
        _labels(work, each) or _LENGTH.sub("", each).removesuffix("[]") in _UNBOUNDED
        for each in types
    )


def _is_within(narrow: str, wide: str) -> bool:
    """Whether the second type has all the values of the first, and rounds as it does."""
    if narrow in _INTEGERS and wide in _INTEGERS:
        return _INTEGERS.index(narrow) <= _INTEGERS.index(wide)
    (name, size), (other, room) = (_size(each) for each in (narrow, wide))
    if name in _UNBOUNDED and other in _UNBOUNDED:
        return not room or (bool(size) and size <= room)
    if name == other == "numeric" and size and room:
        return size[1:] == room[1:] and size[0] <= room[0]
    return narrow == wide


def _size(type_name: str) -> tuple[str, list[int]]:
    found = _LENGTH.search(type_name)
    return _LENGTH.sub("", type_name), list(map(int, found[0][1:-1].split(","))) if found else []
