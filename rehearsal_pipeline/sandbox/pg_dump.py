"""A schema as the statements that pg_dump prints, and how two such dumps differ.

pg_dump is the outside witness: it shows what Rehearsal's own `Schema` may have overlooked.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql import script


@dataclass(frozen=True)
class DumpLine:
    text: str  # without the comma that a following column gives it
    statement: str  # the start of the statement that it is in, such as `CREATE TABLE shop.orders`
    is_first: bool

    @property
    def inner(self) -> str | None:
        """The line for a reader, unless `statement` shows it already."""
        return None if self.is_first else self.text.strip()


@dataclass(frozen=True)
class DumpDifference:
    missing: list[str]  # the statements that only the first dump has
    added: list[str]  # and those that only the second has

    @property
    def missing_lines(self) -> list[DumpLine]:
        """A table that gains a column is another statement, but has lost no line."""
        return _lines_only_in(self.missing, self.added)

    @property
    def added_lines(self) -> list[DumpLine]:
        return _lines_only_in(self.added, self.missing)


def dump_statements(sandbox: Sandbox, session: Session) -> list[str]:
    """In pg_dump's order, without their semicolons."""
    return list(_split("\n".join(sandbox.server.dump_schema(session.database))))


def compare_dumps(first: Sequence[str], second: Sequence[str]) -> DumpDifference | None:
    """None if they are equal. If they differ only in order, nothing is missing or added."""
    if list(first) == list(second):
        return None
    was, now = Counter(first), Counter(second)
    return DumpDifference(missing=list((was - now).elements()), added=list((now - was).elements()))


def one_per_statement(lines: list[DumpLine]) -> list[DumpLine]:
    first: dict[str, DumpLine] = {}
    for line in lines:
        first.setdefault(line.statement, line)
    return list(first.values())


@lru_cache(maxsize=2)  # after a rollback, the dump from before the migration comes again
def _split(dump: str) -> tuple[str, ...]:
    return tuple(statement.text for statement in script.split(dump))


def _lines_only_in(statements: list[str], others: list[str]) -> list[DumpLine]:
    unmatched = Counter(line.text for sql in others for line in _lines_of(sql))
    only_here = []
    for sql in statements:
        for line in _lines_of(sql):
            if unmatched[line.text]:
                unmatched[line.text] -= 1
            else:
                only_here.append(line)
    return only_here


def _lines_of(sql: str) -> list[DumpLine]:
    lines = f"{sql};".split("\n")
    start = lines[0].removesuffix(";").removesuffix(" (")
    return [
        DumpLine(line.removesuffix(","), start, is_first=number == 0)
        for number, line in enumerate(lines)
    ]
