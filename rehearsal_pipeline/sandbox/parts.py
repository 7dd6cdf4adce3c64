"""The parts of a schema's objects, each as text, and the one way in which they are compared."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

PartKind = Literal[
    "kind",  # every object has this part: `table`, `view`, `function` and so on
    "owner",
    "definition",
    "options",
    "settings",  # a routine's SET clauses, which its definition also shows
    "row_security",
    "replica_identity",
    "partition_key",
    "partition_of",
    "inherits",
    "comment",
    "range",
    "column",
    "constraint",
    "index",
    "trigger",
    "rule",
    "policy",
    "statistics",
    "grants",
    "owner_grants",  # of the owner and the sandbox's own roles, which need not be the source's
    # These two are of types and publications, which are read only along with every other kind.
    "label",
    "member",
]
EVERY_KIND: frozenset[PartKind] = frozenset(get_args(PartKind))


class PartName(NamedTuple):
    """It is the same in any database that has the part."""

    object: str  # such as `shop.orders` or `shop.taxed(numeric)`
    label: str  # such as `owner` or `column total`


@dataclass(frozen=True)
class Part:
    """Its ids are the same in copies of one database, and stay the same through a rename."""

    kind: PartKind
    text: str  # as PostgreSQL prints it, without secrets
    object_id: int = 0  # of the relation, routine, type or other object
    row_id: int = 0  # of its own catalog row, if it has one, as an index does
    column: int = 0  # the number of the column that it belongs to, if any


Parts = dict[PartName, Part]


@dataclass(frozen=True)
class PartChange:
    kind: PartKind
    before: Part | None
    after: Part | None


def compare_parts(before: Parts, after: Parts, *, ids: bool = False) -> dict[PartName, PartChange]:
    """The parts that differ, sorted by name.

    With `ids`, a part that was dropped and made again differs too, even if it reads the same.
    That is only for two copies of one database.
    """
    changes = {}
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name), after.get(name)
        if not was or not now or was.text != now.text or (ids and was.row_id != now.row_id):
            changes[name] = PartChange((was or after[name]).kind, was, now)
    return changes


def text_of(parts: Parts, name: PartName) -> str | None:
    return parts[name].text if name in parts else None


def kind_of(parts: Parts, object_name: str) -> str | None:
    """Such as `table` or `materialized view`. None if there is no such object."""
    return text_of(parts, PartName(object_name, "kind"))
