"""Follow one connection in PostgreSQL's wire protocol, and pair each answer with its statement.

The server's log would not do: it has neither COPY's rows nor the types of parameters, and does not
say which statement of a query failed.
"""

import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.sql import script

# The first bytes of the messages, by their names in PostgreSQL's manual. From the client:
_QUERY, _PARSE, _BIND, _DESCRIBE, _EXECUTE, _CLOSE, _SYNC, _FUNCTION_CALL = b"QPBDECSF"
_COPY_DATA, _COPY_DONE, _COPY_FAIL = _COPYING = b"dcf"
_ANSWERED = b"QPBDECSF" + _COPYING
# And from the server:
_PARSED, _BOUND, _CLOSED, _PARAMETER_TYPES, _ROW_DESCRIPTION, _NO_DATA = b"123tTn"
_COMPLETE, _EMPTY, _SUSPENDED, _ERROR, _READY, _COPY_IN, _STATUS = b"CIsEZGS"
_HEADER = struct.Struct("!BI")
_CODECS = {"SQL_ASCII": "utf8", "UNICODE": "utf8", "KOI8R": "koi8_r", "KOI8U": "koi8_u"}


class Value(NamedTuple):
    content: str | bytes | None  # bytes if it was sent in binary
    type_oid: int  # 0 if neither side said
    is_declared: bool  # by the client. Otherwise the server inferred the type


@dataclass(frozen=True)
class Sent:
    """One statement."""

    sql: str
    values: tuple[Value, ...] = ()
    copied: str | bytes | None = None  # the rows of a COPY ... FROM STDIN


class Listener(Protocol):
    def succeeded(self, sent: Sent, tag: str) -> None: ...

    def failed(self, sent: Sent | None, sqlstate: str) -> None: ...

    def idle(self) -> None:
        """No transaction is open."""


class LostTrack(EnvironmentFailure):
    def __init__(self) -> None:
        super().__init__("The server's answers do not match the statements that the command sent.")


class _Fields:
    """A message's body, read from left to right."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def string(self) -> bytes:
        start, self._at = self._at, self._body.index(0, self._at) + 1
        return self._body[start : self._at - 1]

    def number(self, form: str) -> int:
        return int(struct.unpack(f"!{form}", self._take(struct.calcsize(f"!{form}")))[0])

    def numbers(self, form: str) -> list[int]:
        return [self.number(form) for _ in range(self.number("H"))]

    def value(self) -> bytes | None:
        size = self.number("i")
        return None if size < 0 else self._take(size)

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._body[self._at - size : self._at]


@dataclass
class _Prepared:
    sql: str
    declared: list[int]
    inferred: list[int] = field(default_factory=list)


class Conversation:
    """It is told each side's bytes before the other side gets them."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._from_client, self._from_server = bytearray(), bytearray()
        self._waiting: deque[tuple[int, bytes]] = deque()  # the client's unanswered messages
        self._statements: deque[str] | None = None  # those of a Query that are yet to be answered
        self._prepared: dict[bytes, _Prepared] = {}
        self._portals: dict[bytes, Sent] = {}
        self._codec = "utf8"
        self._copies_binary: bool | None = None  # None outside a COPY ... FROM STDIN
        self._has_failed = False

    def client_sent(self, data: bytes) -> None:
        self._waiting += (m for m in _messages(self._from_client, data) if m[0] in _ANSWERED)

    def server_sent(self, data: bytes) -> None:
        for kind, body in _messages(self._from_server, data):
            if kind in (_COMPLETE, _EMPTY, _SUSPENDED):
                self._complete(body.rstrip(b"\0").decode())
            elif kind == _READY:
                self._ready(is_idle=body == b"I")
            elif kind == _ERROR:
                self._error({part[:1]: part[1:] for part in body.split(b"\0")})
            elif kind == _PARSED:
                self._parse(self._take(_PARSE))
            elif kind == _BOUND:
                self._bind(self._take(_BIND))
            elif kind == _CLOSED:
                self._take(_CLOSE)
            elif kind == _PARAMETER_TYPES:
                if prepared := self._prepared.get(self._head()[1][1:-1]):
                    prepared.inferred = _Fields(body).numbers("I")
            elif kind in (_ROW_DESCRIPTION, _NO_DATA) and self._head()[0] == _DESCRIBE:
                self._take(_DESCRIBE)
            elif kind == _COPY_IN:
                self._start_copy(is_binary=bool(body[0]))
            elif kind == _STATUS and body.startswith(b"client_encoding\0"):
                name = body.split(b"\0")[1].decode()
                self._codec = _CODECS.get(name, name.replace("WIN", "cp"))

    def _head(self) -> tuple[int, bytes]:
        while self._waiting and self._waiting[0][0] in _COPYING:  # left from a COPY that failed
            self._waiting.popleft()
        return self._waiting[0] if self._waiting else (0, b"")

    def _take(self, kind: int) -> _Fields:
        if self._head()[0] != kind:
            raise LostTrack
        return _Fields(self._waiting.popleft()[1])

    def _parse(self, fields: _Fields) -> None:
        name, text = fields.string(), fields.string().decode(self._codec)
        statement = next(script.split(text, inline_data=False), None)
        self._prepared[name] = _Prepared(statement.text if statement else "", fields.numbers("I"))

    def _bind(self, fields: _Fields) -> None:
        portal, name = fields.string(), fields.string()
        if name not in self._prepared:  # PREPARE made it, and the protocol runs it
            raise LostTrack
        prepared, formats = self._prepared[name], fields.numbers("H") or [0]
        values = []
        for index in range(fields.number("H")):
            data, is_binary = fields.value(), formats[index % len(formats)]
            declared = sum(prepared.declared[index : index + 1])
            inferred = sum(prepared.inferred[index : index + 1])
            content = data if is_binary or data is None else data.decode(self._codec)
            values.append(Value(content, declared or inferred, bool(declared)))
        self._portals[portal] = Sent(prepared.sql, tuple(values))

    def _next_statement(self) -> Sent | None:
        """None for an empty query, and for a portal that only gives more of its rows."""
        kind, body = self._head()
        if kind != _QUERY:
            return self._portals.pop(self._take(_EXECUTE).string(), None)
        if self._statements is None:
            statements = script.split(body[:-1].decode(self._codec, "replace"), inline_data=False)
            self._statements = deque(statement.text for statement in statements)
        return Sent(self._statements.popleft()) if self._statements else None

    def _complete(self, tag: str) -> None:
        is_query = self._head()[0] == _QUERY
        copied = self._copied_rows()
        sent = self._next_statement()
        if sent and sent.sql:
            self._listener.succeeded(Sent(sent.sql, sent.values, copied), tag)
        elif is_query and tag:
            raise LostTrack

    def _start_copy(self, *, is_binary: bool) -> None:
        self._copies_binary = is_binary
        # A client that could not know of the COPY has sent a Sync, which the server now ignores.
        if self._head()[0] == _EXECUTE and self._waiting[-1][0] == _SYNC:
            while len(self._waiting) > 1 and self._waiting[1][0] == _SYNC:
                del self._waiting[1]

    def _copied_rows(self) -> str | bytes | None:
        is_binary, self._copies_binary = self._copies_binary, None
        if is_binary is None:
            return None
        request, rows = self._waiting.popleft(), bytearray()
        while (message := self._waiting.popleft())[0] != _COPY_DONE:
            rows += message[1]
        self._waiting.appendleft(request)
        return bytes(rows) if is_binary else rows.decode(self._codec)

    def _error(self, fields: dict[bytes, bytes]) -> None:
        sent = self._next_statement() if self._head()[0] in (_QUERY, _EXECUTE) else None
        self._has_failed, self._copies_binary = True, None
        self._listener.failed(sent, fields[b"C"].decode())

    def _ready(self, *, is_idle: bool) -> None:
        if self._statements and not self._has_failed:
            raise LostTrack
        # After an error, the server skips the client's messages up to its Sync.
        while self._waiting and self._waiting.popleft()[0] not in (_SYNC, _QUERY, _FUNCTION_CALL):
            pass
        self._statements, self._has_failed = None, False
        if is_idle:
            self._portals.clear()
            self._listener.idle()


def _messages(buffer: bytearray, data: bytes) -> Iterator[tuple[int, bytes]]:
    """The messages that `data` completes. What is left over stays in the buffer."""
    buffer += data
    while len(buffer) >= _HEADER.size:
        kind, size = _HEADER.unpack_from(buffer)
        if len(buffer) <= size:
            return
        body = bytes(buffer[_HEADER.size : size + 1])
        del buffer[: size + 1]
        yield kind, body
