"""A script as the units that commit: each transaction, and each statement outside one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from rehearsal_pipeline.execution.run import run_step
from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.tokens import opening, words


@dataclass(frozen=True, eq=False)
class Sent:
    """A statement, and the way to run it."""

    line: int
    sql: str
    run: Callable[[Session], Failure | None]

    @property
    def begins(self) -> bool:
        return opening(self.sql)[0] in ("begin", "start")

    @property
    def ends(self) -> bool:
        keys = opening(self.sql)
        return keys[0] in ("commit", "end", "rollback", "abort") and "to" not in keys


def _ours(sql: str, line: int) -> Sent:
    return Sent(line, sql, lambda session: session.run(sql).failure)


@dataclass(frozen=True, eq=False)
class Unit:
    statements: tuple[Sent, ...]

    @property
    def line(self) -> int:
        return self.statements[0].line

    @property
    def is_lone(self) -> bool:
        return len(self.statements) == 1

    @property
    def is_setting(self) -> bool:
        return opening(self.statements[0].sql)[0] in ("set", "reset")

    @property
    def body(self) -> tuple[Sent, ...]:
        """All of it in a transaction that is left open."""
        return (
            (_ours("BEGIN", self.line), *self.statements) if self.is_lone else self.statements[:-1]
        )

    @property
    def ending(self) -> Sent:
        """What follows `body`."""
        return _ours("COMMIT", self.line) if self.is_lone else self.statements[-1]

    @property
    def undone(self) -> tuple[Sent, ...]:
        return (*self.body, _ours("ROLLBACK", self.line))

    def tables_named(self, schema: Schema) -> list[Relation]:
        named = {word for statement in self.statements for word in words(statement.sql)}
        return [t for t in schema.relations.values() if t.is_table and t.name in named]


def run_all(session: Session, statements: Iterable[Sent]) -> Failure | None:
    for statement in statements:
        if failure := statement.run(session):
            session.run("ROLLBACK")
            return failure
    return None


def as_signed(text: str) -> list[Unit]:
    """Its exact bytes, as psql sends them."""

    def run(statement: script.Statement, session: Session) -> Failure | None:
        return session.run(statement.text, copy_data=statement.copy_data).failure

    return list(_units(Sent(s.line, s.text, partial(run, s)) for s in script.split(text)))


def as_confined(text: str) -> list[Unit]:
    """As the sandbox runs a team's statements."""
    steps = (step for step in steps_of(Script(text)) if step.sql)
    return list(_units(Sent(s.line, s.part.sql, partial(run_step, step=s)) for s in steps))


def _units(statements: Iterable[Sent]) -> Iterator[Unit]:
    unit: list[Sent] = []
    for statement in statements:
        unit.append(statement)
        if statement.ends or not unit[0].begins:
            yield Unit(tuple(unit))
            unit = []
    if unit:  # a transaction left open is lost when psql exits
        yield Unit((*unit, _ours("ROLLBACK", unit[-1].line)))
