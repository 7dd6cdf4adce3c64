"""Servers that are emptied and used again, since starting one costs more than most work in it.

Two sandboxes that are open at once still get a server each. A server is used again only if all
that its databases share is as it was before. It keeps a loaded source that nobody has entered, if
the next one begins alike. What does differ is its object and transaction ids, on which no result
may depend.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.programs.postgresql import Installation
from rehearsal_pipeline.sandbox import schema_cache
from rehearsal_pipeline.sandbox.load_plan import LoadPlan
from rehearsal_pipeline.sandbox.loader import Loader
from rehearsal_pipeline.sandbox.server import ORIGINAL, Server, place_for
from rehearsal_pipeline.sandbox.session import OPERATOR, Row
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
        self._when_loaded: dict[Server, list[Row]] = {}

    def take(self, installation: Installation, timeout: float, plan: LoadPlan) -> Server:
        """An empty server, or one that has `loaded` the start of the plan.

        A server is cleaned only now, so that the last one never is.
        """
        idle = [server for server in self._idle if server.installation == installation]
        done = {server: plan.done_in(server.loaded) for server in idle}
        idle.sort(key=lambda server: -done[server])
        entry = schema_cache.best_entry(installation, plan, max(done.values(), default=0))
        restored = entry and schema_cache.start_from(entry, installation, plan, timeout)
        if restored:
            for server in idle[-1:]:  # so that no more run than were ever open at once
                self._idle.remove(server)
                self.discard(server)
            return restored
        for server in idle:
            self._idle.remove(server)
            # One that has the plan's start on the disk may have had too many rows for memory.
            is_placed = server.directory.parent == place_for(plan.size) or (
                done[server] and server.directory.parent == place_for(None)
            )
            if is_placed and self._clean(server, keeps_original=done[server] > 0):
                server.timeout, server.is_used = timeout, True
                return server
            self.discard(server)
        server = Server(installation, timeout, plan.size)
        try:
            self._when_new[server] = _shared_state(server)
        except BaseException:
            server.stop()
            raise
        return server

    def note_loaded(self, server: Server) -> None:
        self._when_loaded[server] = _shared_state(server)

    def give_back(self, server: Server) -> None:
        self._idle.append(server)

    def discard(self, server: Server) -> None:
        self._when_new.pop(server, None)
        self._when_loaded.pop(server, None)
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

    def _clean(self, server: Server, *, keeps_original: bool) -> bool:
        """Whether it is as it was afterwards: right after its load, or else when it was new."""
        wanted = (self._when_loaded if keeps_original else self._when_new).get(server)
        if wanted is None:
            return False
        if not keeps_original:
            server.loaded = None
        server.timeout, made_here = _CLEANING_SECONDS, f"WHERE oid >= {FIRST_USER_OID}"
        roles = {OPERATOR, *(role.name for role in server.loaded.roles)} if server.loaded else ()
        try:
            admin = server.admin()
            admin.execute(_END_OTHER_SESSIONS)
            for (name,) in admin.execute(f"SELECT datname FROM pg_database {made_here}"):
                if not (keeps_original and name == ORIGINAL):
                    server.drop_database(name or "")
            for (name,) in admin.execute(f"SELECT rolname FROM pg_roles {made_here}"):
                if name not in roles:
                    admin.execute(f"DROP ROLE {quote(name or '')}")
            return _shared_state(server) == wanted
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
def loaded_server(
    installation: Installation, timeout: float, plan: LoadPlan
) -> Iterator[tuple[Server, Loader]]:
    with reusing_servers() as pool:
        while True:
            server = pool.take(installation, timeout, plan)
            with _discarding_on_error(pool, server):
                loader = Loader(server, plan)
                loader.load()
                if not _has_outgrown_memory(server, plan):
                    pool.note_loaded(server)
                    break
            pool.discard(server)
            plan.size = None
        with _discarding_on_error(pool, server):
            yield server, loader
        pool.give_back(server)


def _has_outgrown_memory(server: Server, plan: LoadPlan) -> bool:
    """A function may have made many rows, and each copy of the database would have them."""
    if plan.size is None or plan.has_few_rows or not server.is_in_memory:
        return False
    return (
        int(server.admin().value("SELECT pg_database_size($1::name)", [ORIGINAL]) or 0) > plan.size
    )


@contextmanager
def _discarding_on_error(pool: Pool, server: Server) -> Iterator[None]:
    try:
        try:
            yield
        except EnvironmentFailure:
            server.require_room()  # the likelier cause, and the server may have died without a word
            raise
        server.require_room()  # a function's own handler may have swallowed the server's error
    except BaseException:  # a statement may still be running
        pool.discard(server)
        raise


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
