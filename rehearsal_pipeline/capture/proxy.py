"""A port on the loopback address that leads to the sandbox, for those who know its password.

Not every driver can use a Unix socket, or name one in a URL. The port belongs to our own process,
so it closes however that ends.
"""

import hmac
import secrets
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from rehearsal_pipeline.capture.protocol import Conversation, Listener
from rehearsal_pipeline.sandbox.session import OPERATOR

HOST = "127.0.0.1"
_CANCEL, _ASKS_FOR_ENCRYPTION = 80877102, (80877103, 80877104)
_ASK_FOR_PASSWORD = b"R" + struct.pack("!II", 8, 3)
_WRONG_PASSWORD = b"SFATAL\0VFATAL\0C28P01\0MThe password is not the one in DATABASE_URL.\0\0"
_MAX_GREETING_BYTES = 10_000  # as in PostgreSQL
_GREETING_SECONDS = 60
_LAST_WORDS_SECONDS = 2  # for what a command sent just before it ended
_CHUNK = 1 << 16


class Recorder(Protocol):
    def connected(self, parameters: dict[str, str]) -> Listener: ...


class Proxy:
    """Every session runs as the sandbox's confined role, whatever user the client names."""

    def __init__(self, server_socket: str, recorder: Recorder) -> None:
        self._path, self._recorder = f"{server_socket}/.s.PGSQL.5432", recorder
        self.password = secrets.token_hex(16)
        self.fault: Exception | None = None  # after which the recording is incomplete
        self._listening = socket.create_server((HOST, 0), backlog=128)
        self.port: int = self._listening.getsockname()[1]
        self._lock = threading.Lock()  # the recorder hears one thing at a time
        self._is_open = True
        self._clients: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> "Proxy":
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        listening, self._listening = self._listening, socket.socket()
        with listening, self._listening:
            socket.create_connection((HOST, self.port)).close()  # to wake the thread
            self._acceptor.join()
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        for thread in list(self._clients.values()):
            thread.join(max(deadline - time.monotonic(), 0))
        with self._lock:
            self._is_open = False
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        listening = self._listening
        while listening is self._listening:
            with suppress(ConnectionError):
                client, _ = listening.accept()
                thread = threading.Thread(target=self._serve, args=[client], daemon=True)
                self._clients[client] = thread
                thread.start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.socket(socket.AF_UNIX) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.settimeout(_GREETING_SECONDS)
            while int.from_bytes((greeting := _packet(client))[:4]) in _ASKS_FOR_ENCRYPTION:
                client.sendall(b"N")
            if int.from_bytes(greeting[:4]) == _CANCEL:  # it has a secret of its own
                server.connect(self._path)
                server.sendall(_sized(greeting))
            elif self._knows_password(client):
                client.settimeout(None)
                server.connect(self._path)
                self._relay(client, server, greeting)
        del self._clients[client]

    def _knows_password(self, client: socket.socket) -> bool:
        client.sendall(_ASK_FOR_PASSWORD)
        _exactly(client, 1)
        if hmac.compare_digest(_packet(client), f"{self.password}\0".encode()):
            return True
        client.sendall(b"E" + _sized(_WRONG_PASSWORD))
        return False

    def _relay(self, client: socket.socket, server: socket.socket, greeting: bytes) -> None:
        words = greeting[4:-1].decode(errors="replace").split("\0")
        parameters = dict(zip(words[::2], words[1::2], strict=False)) | {"user": OPERATOR}
        pairs = "".join(f"{name}\0{value}\0" for name, value in parameters.items())
        server.sendall(_sized(greeting[:4] + pairs.encode() + b"\0"))
        with self._lock:
            conversation = Conversation(self._recorder.connected(parameters))
        upwards = threading.Thread(
            target=self._pass_on, args=[client, server, conversation.client_sent], daemon=True
        )
        upwards.start()
        self._pass_on(server, client, conversation.server_sent)
        upwards.join()

    def _pass_on(
        self, source: socket.socket, target: socket.socket, hear: Callable[[bytes], None]
    ) -> None:
        with suppress(OSError):
            while data := source.recv(_CHUNK):
                with self._lock:
                    try:
                        if self._is_open and not self.fault:
                            hear(data)
                    except Exception as error:  # the command goes on, and the capture then fails
                        self.fault = error
                with suppress(OSError):  # a client need not wait to hear that its work is done
                    target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)


def _sized(body: bytes) -> bytes:
    return struct.pack("!I", len(body) + 4) + body


def _packet(client: socket.socket) -> bytes:
    size = int.from_bytes(_exactly(client, 4))
    if not 4 < size <= _MAX_GREETING_BYTES:
        raise ConnectionAbortedError
    return _exactly(client, size - 4)


def _exactly(client: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := client.recv(size - len(data))):
            raise ConnectionAbortedError
        data += more
    return data
