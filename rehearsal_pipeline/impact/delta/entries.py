"""What a migration changed in the catalog, observed in two copies of one database.

Copies keep their object ids. So objects and their parts are matched by id first, which shows a
rename, and then by name, which shows what was dropped and made again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from rehearsal_pipeline.sandbox.parts import Part, PartKind
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.stored_forms import is_stored_alike
from rehearsal_pipeline.sql.tokens import tokenize

Change = Literal["added", "dropped", "renamed", "altered"]
LabelledPart = tuple[str, Part]
T = TypeVar("T")

_ROUTINES = ("function", "procedure", "aggregate")


@dataclass(frozen=True)
class CatalogObject:
    oid: int
    type: str  # such as `table`, `function` or `enum`
    key: str  # as PostgreSQL spells it, with a routine's argument types
    name: str  # for people
    parts: tuple[LabelledPart, ...]


@dataclass(frozen=True)
class Entry:
    """One difference. Its kind is `kind` if it is about the object as a whole."""

    kind: PartKind
    change: Change
    old: CatalogObject | None
    new: CatalogObject | None
    label: str = ""  # of the part, as before the migration unless it is added
    new_label: str = ""
    before: Part | None = None
    after: Part | None = None

    @property
    def object(self) -> CatalogObject:
        either = self.old or self.new
        assert either
        return either

    @property
    def oid(self) -> int:
        """Of the object before the migration, or 0 if it is new."""
        return self.old.oid if self.old else 0

    @property
    def is_on_lasting_object(self) -> bool:
        return self.old is not None and self.new is not None

    @property
    def part_name(self) -> str:
        """Of the column, constraint, label or other part, as it was unless it is added."""
        return name_in(self.label)

    @property
    def identity(self) -> Hashable:
        """Equal for the same difference in two runs of the migration, or at two of its commits."""
        outcome = self.after.text.removesuffix(" NOT VALID") if self.after else None
        return self.kind, self.change, self.object.key, self.label, self.new_label, outcome


def name_in(label: str) -> str:
    """The name or the literal that ends a label, such as `total` in `column total`."""
    tokens = tokenize(label)
    return (tokens[-1].name or tokens[-1].value) if tokens[1:] else ""


def matched_objects(
    before: Schema, after: Schema
) -> list[tuple[CatalogObject | None, CatalogObject | None]]:
    def name_of_routine(candidate: CatalogObject) -> Hashable:
        return candidate.name if candidate.type in _ROUTINES else None

    return _match(
        _objects(before), _objects(after), lambda o: o.oid, lambda o: o.key, name_of_routine
    )


def entries_of(
    old: CatalogObject | None,
    new: CatalogObject | None,
    before: Schema,
    after: Schema,
    successors: Mapping[int, int],
) -> Iterator[Entry]:
    """`successors` has the old column's number for each column that has taken its place."""
    if old is None or new is None:
        change: Change = "added" if new else "dropped"
        for name, part in (part for side in (old, new) if side for part in side.parts):
            label = "" if part.kind == "kind" else name
            yield Entry(
                part.kind,
                change,
                old,
                new,
                label,
                label,
                part if old else None,
                part if new else None,
            )
        return
    if len(old.parts) == len(new.parts) and all(
        was is now for (_, was), (_, now) in zip(old.parts, new.parts, strict=True)
    ):
        return  # it was read once for both, since nothing that it rests on has changed
    if old.name != new.name:
        yield Entry("kind", "renamed", old, new)
    is_remade = old.oid != new.oid
    for was, now in _match(old.parts, new.parts, *_part_keys(new, successors, is_remade=is_remade)):
        if was and now:
            entry = Entry(was[1].kind, "altered", old, new, was[0], now[0], was[1], now[1])
            if was[0] != now[0] and entry.kind not in ("grants", "owner_grants", "comment"):
                yield replace(entry, change="renamed")
            # Under the same text, a view or a function that was made again may mean another.
            is_new_code = is_remade and entry.kind in ("definition", "kind")
            if is_new_code or not is_stored_alike(was[1], now[1], before.stored, after.stored):
                yield entry
        elif was:
            yield Entry(was[1].kind, "dropped", old, new, was[0], "", was[1], None)
        elif now:
            yield Entry(now[1].kind, "added", old, new, now[0], now[0], None, now[1])


def _objects(schema: Schema) -> list[CatalogObject]:
    parts: dict[str, list[LabelledPart]] = defaultdict(list)
    for place, part in sorted(schema.parts.items()):
        parts[place.object].append((place.label, part))
    objects = []
    for key, own in parts.items():
        whole = next(part for _, part in own if part.kind == "kind")
        oid, kind = whole.object_id, whole.text.removeprefix("unlogged ")
        known = schema.relations.get(oid) or schema.routines.get(oid)
        name = known.qualified if known else key.removeprefix(f"{kind} ")
        objects.append(CatalogObject(oid, kind, key, name, tuple(own)))
    return objects


def _part_keys(
    new: CatalogObject, successors: Mapping[int, int], *, is_remade: bool
) -> Iterator[Callable[[LabelledPart], Hashable]]:
    later = {id(part) for _, part in new.parts} if successors else set()

    def as_it_was(item: LabelledPart) -> Hashable:
        """An index or a constraint on a successor stands in for the one on the old column."""
        return item[0] if item[1].kind in ("index", "constraint") else None

    def by_id(item: LabelledPart) -> Hashable:
        label, part = item
        if part.column:  # the label ends in the column's name
            number = successors.get(part.column, part.column)
            if part.column in successors and id(part) not in later:
                return None
            return part.kind, number, label.partition(" on ")[0] if " on " in label else ""
        return (part.kind, part.row_id) if part.row_id else None

    def by_label(item: LabelledPart) -> Hashable:
        # A column that was dropped and added again is another column.
        return None if item[1].column and not is_remade else item[0]

    if successors:
        yield as_it_was
    if not is_remade:
        yield by_id
    yield by_label


def _match(
    olds: Iterable[T], news: Iterable[T], *keys: Callable[[T], Hashable]
) -> list[tuple[T | None, T | None]]:
    """Pair those that alone share a key, trying each key in turn. None is no key."""
    pairs: list[tuple[T | None, T | None]] = []
    unmatched = list(olds), list(news)
    for key in keys:
        by_key: dict[Hashable, tuple[list[T], list[T]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate(unmatched):
            for item in items:
                by_key[key(item)][side].append(item)
        unmatched = [], []
        for value, (was, now) in by_key.items():
            if value is not None and len(was) == len(now) == 1:
                pairs.append((was[0], now[0]))
            else:
                unmatched[0].extend(was)
                unmatched[1].extend(now)
    return pairs + [(old, None) for old in unmatched[0]] + [(None, new) for new in unmatched[1]]
