"""One connection to the sandbox, fit for running other people's SQL.

It talks to libpq directly: one statement per call, results as the text a client would get, and a
deadline kept on our side, where no `SET` or exception handler can lift it.
"""

import errno
import json
import os
import select
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.sqlstates import (
    CONNECTION_EXCEPTION_CLASS,
    CONNECTION_FAILURE,
    DATA_CORRUPTED,
    INDEX_CORRUPTED,
    INSUFFICIENT_PRIVILEGE,
    INSUFFICIENT_RESOURCES_CLASS,
    INTERNAL_ERROR,
    IO_ERROR,
    OPERATOR_INTERVENTION_CLASS,
    PROTOCOL_VIOLATION,
)

ADMIN = "rehearsal_admin"  # the only superuser; it never runs the source's code
OPERATOR = "rehearsal_operator"
MAX_ROWS = 200_000
MAX_RESULT_BYTES = 128 * MIB
_PIPELINED = 200

Row = tuple[str | None, ...]
Values = Sequence[str | None]
_Status = pq.ExecStatus
_Field = pq.DiagnosticField
_IN_TRANSACTION = (pq.TransactionStatus.INTRANS, pq.TransactionStatus.INERROR)
# Lost connections, exhausted resources, shutdowns and timeouts say nothing about the change.
_ENVIRONMENT = (
    CONNECTION_EXCEPTION_CLASS,
    INSUFFICIENT_RESOURCES_CLASS,
    OPERATOR_INTERVENTION_CLASS,
    IO_ERROR,
    DATA_CORRUPTED,
    INDEX_CORRUPTED,
)
# Nor do these faults of its disk, which PostgreSQL files as internal errors or as denials.
_OF_THE_DISK = tuple(f": {os.strerror(n)}" for n in (errno.EDQUOT, errno.EFBIG, errno.EROFS))


@dataclass(frozen=True)
class Failure:
    sqlstate: str
    message: str = field(default="", compare=False)
    position: int | None = field(default=None, compare=False)
    constraint: str | None = field(default=None, compare=False)
    column: str | None = field(default=None, compare=False)
    table: str | None = field(default=None, compare=False)  # qualified
    raised: bool = field(default=False, compare=False)  # by RAISE, so the text is the user's
    nested: bool = field(default=False, compare=False)  # inside a function

    @property
    def condition(self) -> str:
        """Such as `undefined column, 42703`. Unlike the message, it never quotes a row."""
        try:
            name = psycopg.errors.lookup(self.sqlstate).__name__.rstrip("_")
        except KeyError:
            return self.sqlstate
        spaced = "".join(f" {c.lower()}" if c.isupper() else c for c in name).strip()
        return f"{spaced}, {self.sqlstate}"

    def text_without_values(self, script: str) -> str:
        """The message if the script itself spells it out. Any other message may quote a row."""
        return self.message if literal(self.message) in script else self.condition


class OwnStatementFailed(EnvironmentFailure):
    """PostgreSQL refused one of Rehearsal's own statements."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"The sandbox refused a statement of ours ({failure.condition}).")
        self.failure = failure


@dataclass
class Reply:
    failure: Failure | None = None
    tag: str = ""
    labels: tuple[str, ...] = ()
    types: tuple[int, ...] = ()
    rows: list[Row] = field(default_factory=list)
    parameter_types: tuple[int, ...] = ()
    truncated: bool = False
    size: int = 0


def _conninfo(socket: str, database: str, user: str) -> bytes:
    # Every value is stated, so that the PG* variables meant for the source do not apply.
    options = "-c check_function_bodies=off -c debug_pretty_print=off"
    if user == ADMIN:
        options += " -c search_path=pg_catalog -c role=none"
    return make_conninfo(
        host=socket,
        hostaddr="",
        port="5432",
        dbname=database,
        user=user,
        options=options,
        client_encoding="UTF8",
        target_session_attrs="any",
        channel_binding="disable",
        gssencmode="disable",
        sslmode="disable",
    ).encode()


def is_ready(socket: str) -> bool:
    return bool(pq.PGconn.ping(_conninfo(socket, "postgres", ADMIN)) == pq.Ping.OK)


def _text(value: bytes | None) -> str | None:
    return None if value is None else bytes(value).decode(errors="replace")


def _failure(result: pq.abc.PGresult) -> Failure:
    def read(name: int) -> str | None:
        return _text(result.error_field(name))

    position = read(_Field.STATEMENT_POSITION) or read(_Field.INTERNAL_POSITION)
    table = read(_Field.TABLE_NAME)
    failure = Failure(
        sqlstate=read(_Field.SQLSTATE) or CONNECTION_FAILURE,
        message=read(_Field.MESSAGE_PRIMARY) or "",
        position=int(position) - 1 if position else None,
        constraint=read(_Field.CONSTRAINT_NAME),
        column=read(_Field.COLUMN_NAME),
        table=f"{read(_Field.SCHEMA_NAME)}.{table}" if table else None,
        raised=read(_Field.SOURCE_FUNCTION) == "exec_stmt_raise",
        nested=read(_Field.CONTEXT) is not None,
    )
    is_vague = failure.sqlstate in (INTERNAL_ERROR, INSUFFICIENT_PRIVILEGE) and not failure.raised
    if is_vague and failure.message.endswith(_OF_THE_DISK):
        cause = failure.message.rpartition(": ")[2]
        raise EnvironmentFailure(f"The sandbox server cannot write to its disk: {cause}.")
    protocol_only = failure.sqlstate == PROTOCOL_VIOLATION and read(_Field.SEVERITY) == "ERROR"
    if failure.sqlstate.startswith(_ENVIRONMENT) and not (failure.raised or protocol_only):
        raise EnvironmentFailure(f"The sandbox server failed ({failure.condition}).")
    return failure


class Session:
    def __init__(self, socket: str, database: str, user: str, timeout: float) -> None:
        self.socket, self.database, self.timeout = socket, database, timeout
        self.of_server: dict[object, Any] = {}  # a cache that the sessions of one server share
        self._listeners: list[list[tuple[str, str]]] = []
        self._depth = 0
        self._has_prepared = False
        self._memory: dict[object, Any] | None = None
        self._connection = pq.PGconn.connect(_conninfo(socket, database, user))
        if self._connection.status != pq.ConnStatus.OK:
            cause = self._connection.get_error_message()
            raise EnvironmentFailure(f"Cannot connect to the sandbox: {cause}")
        self._connection.notice_handler = self._note

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.finish()

    @property
    def in_transaction(self) -> bool:
        return self._connection.transaction_status in _IN_TRANSACTION

    def settle(self) -> None:
        """Promise that nothing more is committed in this database, so that `memory` may be kept."""
        self._memory = {}

    @property
    def memory(self) -> dict[object, Any]:
        """A cache for answers that depend on the database alone.

        It keeps nothing before `settle`, or inside a transaction, where the database can change.
        """
        if self._depth or self._memory is None:
            return {}
        return self._memory

    def run(
        self, sql: str, values: Values = (), copy_data: str | None = None, types: Sequence[int] = ()
    ) -> Reply:
        """Run one statement. The server infers each parameter's type that `types` has no id for."""
        encoded = [None if value is None else value.encode() for value in values]
        oids = [*types, *[0] * len(values)][: len(values)] if types else None
        with self._guarded():
            self._connection.send_query_params(sql.encode(), encoded or None, oids or None)
            self._connection.set_single_row_mode()
            reply = self._collect(copy_data)
        if reply.tag == "PREPARE":
            self._has_prepared = True
        return reply

    def run_together(self, statements: Sequence[str]) -> bool:
        """Run them in one transaction. False if any fails, and then none has run."""
        with self._guarded():
            self._connection.send_query("\n;".join(statements).encode())
            return self._collect().failure is None

    def attempt(self, sql: str, values: Values = (), copy_data: str | None = None) -> Reply:
        """Like `run`, but a failure leaves the open transaction usable."""
        if not self._depth:
            return self.run(sql, values, copy_data)
        self._control("SAVEPOINT attempt")
        reply = self.run(sql, values, copy_data)
        if reply.failure:
            self._control("ROLLBACK TO attempt; RELEASE attempt")
        else:
            self._control("RELEASE attempt")
        return reply

    def execute(self, sql: str, values: Values = ()) -> list[Row]:
        """Run a statement that has to work."""
        reply = self.run(sql, values)
        if reply.failure:
            raise OwnStatementFailed(reply.failure)
        return reply.rows

    def value(self, sql: str, values: Values = ()) -> str | None:
        return self.execute(sql, values)[0][0]

    def records(self, sql: str, values: Values = ()) -> list[dict[str, Any]]:
        rows = self.value(f"SELECT pg_catalog.json_agg(r) FROM ({sql}) r", values)
        return list(json.loads(rows or "[]"))

    def catalog_rows(self, sql: str) -> list[list[str]]:
        """For a query of ours with many rows, which are quicker to take at once. NULL is empty."""
        with self._guarded():
            self._connection.send_query_params(sql.encode(), None)
            result = self._next_result()
            self._collect()
        assert result
        if result.status == _Status.FATAL_ERROR:
            raise OwnStatementFailed(_failure(result))
        cell, columns = result.get_value, range(result.nfields)
        return [
            [str(cell(row, column) or b"", "utf-8", "replace") for column in columns]
            for row in range(result.ntuples)
        ]

    def type_oid(self, name: str) -> int:
        """0 if the database has no such type."""
        if built_in := psycopg.postgres.types.get(name):
            return built_in.array_oid if name.endswith("[]") else built_in.oid
        rows = self.attempt("SELECT pg_catalog.to_regtype($1)::pg_catalog.oid", [name]).rows
        return int(rows[0][0] or 0) if rows else 0

    def describe(self, sql: str, types: Sequence[int] = ()) -> Reply:
        """Resolve a statement without running it."""
        with self._guarded():
            self._connection.send_prepare(b"", sql.encode(), list(types) or None)
            if (reply := self._collect()).failure:
                return reply
            self._connection.send_describe_prepared(b"")
            return self._collect()

    def refused(self, texts: Sequence[str]) -> Iterator[int]:
        """The indexes of the texts that do not resolve. Many are sent before any answer is read."""
        connection = self._connection
        for start in range(0, len(texts), _PIPELINED):
            batch = range(start, min(start + _PIPELINED, len(texts)))
            with self._guarded():
                connection.enter_pipeline_mode()
                for index in batch:
                    connection.send_prepare(b"", texts[index].encode())
                    connection.pipeline_sync()
                failed = []
                for index in batch:
                    if self._collect().failure:
                        failed.append(index)
                    self._next_result()  # the answer to the sync
                connection.exit_pipeline_mode()
            yield from failed

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """A transaction, or a savepoint inside one, that is always rolled back."""
        name = f"scratch_{self._depth}"
        is_nested = self._depth or self.in_transaction  # which a migration may have begun
        self._control(f"SAVEPOINT {name}" if is_nested else "BEGIN")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            # After a timeout or a crash the connection is busy or gone, and is not used again.
            if self.in_transaction:
                self._control(f"ROLLBACK TO {name}" if is_nested else "ROLLBACK")
                if self._has_prepared:  # which no rollback undoes
                    self._control("DEALLOCATE ALL")
                    self._has_prepared = False

    def _control(self, sql: str) -> None:
        """Run transaction control, which needs no deadline: it is quick and runs nobody's code."""
        with self._guarded():
            result = self._connection.exec_(sql.encode())
        if result.status != _Status.COMMAND_OK:
            raise OwnStatementFailed(_failure(result))

    def begin(self) -> None:
        self.execute("BEGIN")
        self._depth = 1

    def commit(self) -> Failure | None:
        self._depth = 0
        return self.run("COMMIT").failure

    @contextmanager
    def listening(self) -> Iterator[list[tuple[str, str]]]:
        """Gather the server's messages, each with its detail."""
        self._listeners.append([])
        try:
            yield self._listeners[-1]
        finally:
            self._listeners.pop()

    def _note(self, result: pq.abc.PGresult) -> None:
        for messages in (each for each in self._listeners if len(each) < MAX_ROWS):
            parts = (_Field.MESSAGE_PRIMARY, _Field.MESSAGE_DETAIL)
            message, detail = (_text(result.error_field(part)) or "" for part in parts)
            messages.append((message, detail))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        self._deadline = time.monotonic() + self.timeout
        try:
            yield
        except psycopg.OperationalError as error:
            raise EnvironmentFailure("The connection to the sandbox was lost.") from error

    def _wait(self) -> None:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0 or not select.select([self._connection.socket], [], [], remaining)[0]:
            raise EnvironmentFailure(
                f"A statement ran for more than {self.timeout:g} s in the sandbox. "
                "If it needs longer, raise `statement_timeout`."
            )
        self._connection.consume_input()

    def _next_result(self) -> pq.abc.PGresult | None:
        while self._connection.is_busy():
            self._wait()
        return self._connection.get_result()

    def _collect(self, copy_data: str | None = None) -> Reply:
        reply, connection = Reply(), self._connection
        while True:
            result = self._next_result()
            if result is None:
                return reply
            if result.status == _Status.FATAL_ERROR:
                reply.failure = None if reply.truncated else _failure(result)
            elif result.status == _Status.COPY_IN:
                connection.put_copy_data((copy_data or "").encode())
                connection.put_copy_end()
            elif result.status == _Status.COPY_OUT:
                self._collect_copy(reply)
            else:
                columns = range(result.nfields)
                if not reply.labels:
                    reply.labels = tuple(_text(result.fname(i)) or "" for i in columns)
                    reply.types = tuple(result.ftype(i) for i in columns)
                    reply.parameter_types = tuple(map(result.param_type, range(result.nparams)))
                if result.status == _Status.SINGLE_TUPLE:
                    self._add(reply, [result.get_value(0, i) for i in columns])
                else:
                    reply.tag = _text(result.command_status) or ""

    def _collect_copy(self, reply: Reply) -> None:
        while True:
            size, data = self._connection.get_copy_data(1)
            if size < 0:  # the end
                return
            if size == 0:
                self._wait()
            else:
                self._add(reply, [bytes(data)])

    def _add(self, reply: Reply, row: list[bytes | None]) -> None:
        if reply.truncated:
            return
        reply.rows.append(tuple(map(_text, row)))
        reply.size += sum(len(value) for value in row if value)
        if len(reply.rows) > MAX_ROWS or reply.size > MAX_RESULT_BYTES:
            reply.truncated = True
            self._connection.get_cancel().cancel()
