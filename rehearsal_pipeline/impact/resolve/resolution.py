"""Have PostgreSQL resolve every name in a statement, and read back what it decided."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rehearsal_pipeline.impact.resolve.trees import Write, constant_bytes, writes_in
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.edits import character_offset
from rehearsal_pipeline.sql.names import dollar_quote, quote
from rehearsal_pipeline.sql.sqlstates import INVALID_COLUMN_REFERENCE
from rehearsal_pipeline.sql.statements import call_as_select, inner_query, is_write
from rehearsal_pipeline.sql.tokens import opening, scan
from rehearsal_pipeline.sql.tree import Node, read_tree

_TEXT_TYPES = (25, 1043)
_NO_ARBITER = INVALID_COLUMN_REFERENCE  # ON CONFLICT finds its index only when it is planned
_MARK = "rehearsal: the fragment starts"
_TRACE = """SELECT pg_catalog.set_config('debug_print_parse', 'on', true),
    pg_catalog.set_config('debug_print_rewritten', 'on', true),
    pg_catalog.set_config('client_min_messages', 'log', true)"""


@dataclass(frozen=True)
class VariableScope:
    """PL/pgSQL around a statement, which gives it the variables of the body that it is from."""

    opening: str
    closing: str

    def block(self, statements: str) -> str:
        return "DO " + dollar_quote(f"{self.opening}\n{statements}\n{self.closing}")


class Guess(NamedTuple):
    """A type for a parameter, where PostgreSQL infers none or one that does not fit."""

    number: int
    type: str  # by name, since a migration may make a type anew
    matters: bool = True  # otherwise any type would do


def type_oids(session: Session, guesses: Iterable[Guess]) -> list[int]:
    """For each parameter up to the last that is guessed. 0 leaves its type to the server."""
    oids = {guess.number: session.type_oid(guess.type) for guess in guesses}
    return [oids.get(number, 0) for number in range(1, max(oids, default=0) + 1)]


@dataclass(frozen=True)
class Context:
    """The state of the session in which a statement is resolved or run."""

    prelude: tuple[str, ...] = ()
    search_path: str | None = None
    frame: VariableScope | None = None
    role: str | None = None
    guesses: tuple[Guess, ...] = ()

    @contextmanager
    def entered(self, session: Session) -> Iterator[None]:
        with session.scratch():
            if self.search_path is not None:
                path = [self.search_path]
                session.execute("SELECT pg_catalog.set_config('search_path', $1, true)", path)
            for statement in self.prelude:
                session.attempt(statement)
            if self.role:
                session.attempt(f"SET LOCAL ROLE {quote(self.role)}")
            yield


@dataclass
class Resolution:
    """What PostgreSQL made of one statement in one database."""

    sql: str
    failure: Failure | None = None
    tree: Node | None = None  # None for a utility statement
    rewritten: list[Node] = field(default_factory=list)  # with views, rules and defaults put in
    parameter_types: tuple[int, ...] = ()
    skipped: int = 0  # characters before the text that the tree's locations count from

    def offset(self, node: Node) -> int:
        """Where a node of `tree` stands in `sql`, or -1."""
        location = node.number("location")
        if location < 0:
            return -1
        return self.skipped + character_offset(self._query[self.skipped :], location)

    @property
    def writes(self) -> list[Write]:
        return list(writes_in(self.rewritten, self.literal))

    def literal(self, node: Node) -> str | None:
        """The text of a constant, if the statement spells it out."""
        if node.tag != "CONST":
            return None
        if node.number("consttype") in _TEXT_TYPES and (content := constant_bytes(node)):
            return content.decode(errors="replace")
        token = next(scan(self.sql, at), None) if (at := self.offset(node)) >= 0 else None
        is_literal = token and (
            token.kind in ("string", "number") or token.key in ("true", "false")
        )
        return token.value if token and is_literal else None

    @property
    def _query(self) -> str:
        """The text that PostgreSQL counted bytes in. For ASCII, any text as long will do."""
        if self.sql.isascii():
            return self.sql
        return inner_query(self.sql) or self.sql


@dataclass
class Pair:
    """One statement, resolved on both sides."""

    context: Context
    before: Resolution
    after: Resolution


def resolve(session: Session, sql: str, context: Context) -> Resolution:
    memory = session.memory
    if (sql, context) not in memory:
        memory[sql, context] = _resolve(session, sql, context)
    resolution: Resolution = memory[sql, context]
    return resolution


def _resolve(session: Session, sql: str, context: Context) -> Resolution:
    query = inner_query(sql)
    is_call = opening(sql)[0] == "call"
    with context.entered(session):
        if context.frame and (query or is_call):
            return _in_frame(session, sql, query or call_as_select(sql), context.frame)
        types = type_oids(session, context.guesses)
        if query is None:
            reply = session.describe(sql, types) if is_call else session.run(sql)
            return Resolution(sql, reply.failure, parameter_types=reply.parameter_types)
        session.execute(_TRACE)
        with session.listening() as messages:
            reply = session.describe(query, types)
        if reply.failure:
            return Resolution(sql, reply.failure)
        return _traced(Resolution(sql, parameter_types=reply.parameter_types), messages)


def _in_frame(session: Session, sql: str, query: str, frame: VariableScope) -> Resolution:
    # Neither form executes: a cursor is only planned, and a write meets a read-only transaction.
    statement = query if is_write(query) else f"OPEN rehearsal_cursor FOR {query}"
    block = frame.block(
        f"DECLARE rehearsal_cursor refcursor; BEGIN RAISE NOTICE '{_MARK}'; {statement}\n; END;"
    )
    session.execute("SET LOCAL transaction_read_only = on")
    session.execute(_TRACE)
    with session.listening() as messages:
        failure = session.run(block).failure
    marks = [index for index, (message, _) in enumerate(messages) if message == _MARK]
    skipped = next(scan(query)).start
    resolution = _traced(Resolution(sql, skipped=skipped), messages[marks[-1] :] if marks else [])
    if failure and (resolution.tree is None or failure.sqlstate == _NO_ARBITER):
        position = failure.position + skipped if marks and failure.position is not None else None
        resolution.failure = replace(failure, position=position)
    return resolution


def _traced(resolution: Resolution, messages: list[tuple[str, str]]) -> Resolution:
    parsed = (detail for message, detail in messages if message == "parse tree:")
    rewritten = (detail for message, detail in messages if message == "rewritten parse tree:")
    resolution.tree = next(iter(read_tree(next(parsed, ""))), None)
    resolution.rewritten = read_tree(next(rewritten, ""))
    return resolution
