"""Servers that are emptied and used again, since starting one costs more than most work in it.

Two sandboxes that are open at once still get a server each. A server is used again only if all
that its databases share is as it was at the start. What does differ is its object and transaction
ids, on which no result may depend.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.programs.postgresql import Installation
from rehearsal_pipeline.sandbox.server import Server, place_for
from rehearsal_pipeline.sandbox.session import Row
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_CLEANING_SECONDS = 60
_SHARED_CATALOGS = "SELECT relname FROM pg_class WHERE relisshared AND relkind = 'r' ORDER BY 1"
_END_OTHER_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""


class Pool:
    def __init__(self) -> None:
        self.owner = os.getpid(), threading.get_ident()
        self._idle: list[Server] = []
        self._ending: list[Server] = []
        self._when_new: dict[Server, list[Row]] = {}

    def take(self, installation: Installation, timeout: float, size: int | None) -> Server:
        """A server is emptied only now, so that the last one never is."""
        for server in [idle for idle in self._idle if idle.installation == installation]:
            self._idle.remove(server)
            if server.directory.parent == place_for(size) and self._empty(server):
                server.timeout = timeout
                return server
            self.discard(server)
        server = Server(installation, timeout, size)
        try:
            self._when_new[server] = _shared_state(server)
        except BaseException:
            server.stop()
            raise
        return server

    def give_back(self, server: Server) -> None:
        self._idle.append(server)

    def discard(self, server: Server) -> None:
        self._when_new.pop(server, None)
        server.stop()

    def wind_down(self) -> None:
        """Let the idle servers end while the caller goes on."""
        while self._idle:
            self._ending.append(self._idle.pop())
            self._ending[-1].begin_to_stop()

    def close(self) -> None:
        self.wind_down()
        while self._ending:
            self.discard(self._ending.pop())

    def _empty(self, server: Server) -> bool:
        """Whether it is as good as new afterwards."""
        server.timeout, made_here = _CLEANING_SECONDS, f"WHERE oid >= {FIRST_USER_OID}"
        try:
            admin = server.admin()
            admin.execute(_END_OTHER_SESSIONS)
            for (name,) in admin.execute(f"SELECT datname FROM pg_database {made_here}"):
                admin.execute(f"DROP DATABASE {quote(name or '')} WITH (FORCE)")
            for (name,) in admin.execute(f"SELECT rolname FROM pg_roles {made_here}"):
                admin.execute(f"DROP ROLE {quote(name or '')}")
            return _shared_state(server) == self._when_new[server]
        except EnvironmentFailure:
            return False


_pools: list[Pool] = []


@contextmanager
def reusing_servers(pool: Pool | None = None) -> Iterator[Pool]:
    """Within it, this thread's sandboxes share servers. A `pool` that is given is left open."""
    outer = pool or _own_pool()
    _pools.append(current := outer or Pool())
    try:
        yield current
    finally:
        _pools.remove(current)
        if not outer:
            current.close()


@contextmanager
def lent_server(installation: Installation, timeout: float, size: int | None) -> Iterator[Server]:
    with reusing_servers() as pool:
        server = pool.take(installation, timeout, size)
        try:
            yield server
        except BaseException:  # a statement may still be running
            pool.discard(server)
            raise
        pool.give_back(server)


def _own_pool() -> Pool | None:
    """A forked child must leave its parent's servers alone."""
    own = os.getpid(), threading.get_ident()
    return next((pool for pool in reversed(_pools) if pool.owner == own), None)


def _shared_state(server: Server) -> list[Row]:
    admin = server.admin()
    reads = (
        f"SELECT '{name}', t::text FROM {name} t" for (name,) in admin.execute(_SHARED_CATALOGS)
    )
    return admin.execute(f"{' UNION ALL '.join(reads)} ORDER BY 1, 2")
