"""Locks that hold across hosts. The holder keeps rewriting an object, so a dead one's runs out."""

import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.store.bucket import Key, Version

log = logging.getLogger(__name__)

LEASE_SECONDS = 60
_RENEWALS_PER_LEASE = 6
_POLL_SECONDS = 0.5


class Leases:
    def __init__(self, root: Key, seconds: float) -> None:
        self._root, self._seconds = root, seconds
        self.held: dict[str, _Lease] = {}
        self._server_is_checked = False

    def is_held(self, name: str) -> bool:
        return _holder((self._root / name).read()) is not None

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        lease = _Lease(self._root / name, self._seconds)
        lease.take()
        done = threading.Event()
        renewing = threading.Thread(target=lease.renew_until, args=(done,), daemon=True)
        renewing.start()
        self.held[name] = lease
        try:
            if not self._server_is_checked:
                self._check_server()
            yield
        finally:
            del self.held[name]
            done.set()
            renewing.join()
            with suppress(EnvironmentFailure):  # then it runs out by itself
                lease.rewrite(0)

    def confirm(self, name: str) -> None:
        """A holder that was stalled for longer than its lease must not record what it decided."""
        if (lease := self.held.get(name)) and not lease.rewrite(self._seconds):
            raise EnvironmentFailure(f"The lock on {name} ran out, and another run took it.")

    def _check_server(self) -> None:
        """Some servers accept a condition and ignore it, and then nothing here would be safe."""
        probe = self._root / ".probe"
        probe.write(_content(0))
        if probe.write(_content(0)) or probe.write(_content(0), replacing=f'"{"0" * 32}"'):
            raise EnvironmentFailure(
                f"The server of {self._root} ignores If-None-Match or If-Match, "
                "so it cannot keep a shared store."
            )
        self._server_is_checked = True


class _Lease:
    def __init__(self, key: Key, seconds: float) -> None:
        self._key, self._seconds = key, seconds
        self.entries: int | None = None  # in the journal, as far as the holder knows
        self._tag: str | None = None
        self._unanswered: list[bytes] = []
        self._writing = threading.Lock()

    def take(self) -> None:
        told = None
        while self._tag is None:
            found = self._key.read()
            if holder := _holder(found):
                if holder != told:
                    log.info("Waiting for %s, which %s holds", self._key, told := holder)
                time.sleep(_POLL_SECONDS)
            else:
                self._tag = self._key.write(
                    _content(self._seconds), replacing=found.tag if found else None
                )

    def rewrite(self, seconds: float) -> bool:
        """Renew the lease. False once someone else has taken it."""
        with self._writing:
            if self._tag and self._unanswered:  # a write that failed may have landed all the same
                found = self._key.read()
                self._tag = found.tag if found and found.data in self._unanswered else self._tag
            if self._tag:
                self._unanswered.append(_content(seconds))
                self._tag = self._key.write(self._unanswered[-1], replacing=self._tag)
                self._unanswered.clear()
            return self._tag is not None

    def renew_until(self, done: threading.Event) -> None:
        while not done.wait(self._seconds / _RENEWALS_PER_LEASE):
            with suppress(EnvironmentFailure):  # the next renewal may get through
                self.rewrite(self._seconds)


def _content(seconds: float) -> bytes:
    """A lease's bytes. They are never the same twice, so that no entity tag comes back."""
    holder = f"process {os.getpid()} on {socket.gethostname()}"
    return json.dumps({"holder": holder, "seconds": seconds, "nonce": uuid.uuid4().hex}).encode()


def _holder(found: Version | None) -> str | None:
    if found is None:
        return None
    try:
        lease = json.loads(found.data)
        seconds, holder = float(lease["seconds"]), str(lease["holder"])
    except (ValueError, KeyError, TypeError):
        seconds, holder = LEASE_SECONDS, "something else"
    return holder if seconds and found.age <= seconds else None
