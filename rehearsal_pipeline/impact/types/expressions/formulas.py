"""A formula: SQL for one expression of a statement, over inputs whose values we choose."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tokens import scan
from rehearsal_pipeline.sql.tree import Node

WHOLE_ROW = "(SELECT whole_row FROM (SELECT "
_NAMES = {
    "function": "SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc",
    "operator": "SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) "
    "FROM pg_operator",
    "collation": "SELECT format('%s.%I', collnamespace::regnamespace, collname) FROM pg_collation",
}


@dataclass(frozen=True)
class Leaf:
    """An input of a formula, for which we choose the values."""

    type: int
    typmod: int = -1
    collation: int = 0
    origin: tuple[int, int] | None = None  # the table column that it reads
    is_column: bool = False  # the one under change
    is_parameter: bool = False  # a client sends it as text, whatever its type
    node: Node | None = None  # the variable, column, field or call that it stands for
    scope: Scope = ()


@dataclass(frozen=True)
class Call:
    """What is not evaluated here, because it may write, vary or return a set."""

    node: Node
    scope: Scope


@dataclass
class Formula:
    sql: str = ""  # over l0, l1, ... and the row number i
    leaves: dict[Hashable, Leaf] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    literals: list[str] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)  # the operands of its comparisons
    arms: int = 1  # the rows that it takes to reach every arm of a UNION or VALUES

    @property
    def is_passed_on(self) -> bool:
        """One value or row, with nothing done to it."""
        return len(self.leaves) == 1 and (self.sql == "l0" or self.sql.startswith(WHOLE_ROW))


class Names:
    """The names of types, functions, operators and collations in one database."""

    def __init__(self, session: Session) -> None:
        self._ask = cache(lambda sql: next(iter(session.execute(sql)), (None,))[0] or "missing")

    def type(self, oid: int, typmod: int = -1) -> str:
        return self._ask(f"SELECT pg_catalog.format_type({oid}, {typmod})")

    def of(self, kind: str, oid: int) -> str:
        return self._ask(f"{_NAMES[kind]} WHERE oid = {oid}")


def variable_at(resolution: Resolution, parameter: Node) -> str:
    """A variable or its field, as a function's body names it."""
    tokens = islice(scan(resolution.sql, max(resolution.offset(parameter), 0)), 3)
    names = [token.name or token.text for token in tokens]
    return "".join(names if names[1:2] == ["."] else names[:1])


def integer_of(constant: Node) -> int:
    stored = bytes(int(atom) & 0xFF for atom in constant.fields["constvalue"][2:-1])
    return int.from_bytes(stored[: constant.number("constlen")], "little", signed=True)
