"""Sandbox servers that are emptied and used again, since starting one costs more than most tests.

Two sandboxes that are open at once still get a server each. A server is used again only if all
that its databases share is as it was at the start. What does differ is its object and transaction
ids, on which no result may depend.
"""

import os
import tempfile

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.sandbox.server import Server
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

_CLEANING_SECONDS = 60
_SHARED_CATALOGS = "SELECT relname FROM pg_class WHERE relisshared AND relkind = 'r' ORDER BY 1"
_END_OTHER_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""


class WarmServers:
    """Those of one test process. `take` stands in for the constructor of `Server`."""

    def __init__(self):
        self.idle = []
        self._owner = (os.getpid(), tempfile.gettempdir())

    def take(self, installation, timeout, size=None):
        # A forked child must not share ours, and a test that moves TMPDIR wants to look there.
        if (os.getpid(), tempfile.gettempdir()) != self._owner:
            return Server(installation, timeout, size)
        for server in self.idle:
            if server.installation == installation:
                self.idle.remove(server)
                server.timeout = timeout
                return server
        return _WarmServer(self, installation, timeout, size)

    def close(self):
        while self.idle:
            Server.stop(self.idle.pop())


class _WarmServer(Server):
    def __init__(self, pool, installation, timeout, size):
        self._pool, self._when_new = pool, None
        super().__init__(installation, timeout, size)
        with self.connect("postgres", admin=True) as admin:
            self._when_new = _shared_state(admin)

    def stop(self):
        if self._when_new and self._empty():
            self._pool.idle.append(self)
        else:
            super().stop()

    def _empty(self):
        """Whether it is as good as new afterwards."""
        self.timeout = _CLEANING_SECONDS
        made_here = f"WHERE oid >= {FIRST_USER_OID}"
        try:
            with self.connect("postgres", admin=True) as admin:
                admin.execute(_END_OTHER_SESSIONS)
                for (name,) in admin.execute(f"SELECT datname FROM pg_database {made_here}"):
                    admin.execute(f"DROP DATABASE {quote(name)} WITH (FORCE)")
                for (name,) in admin.execute(f"SELECT rolname FROM pg_roles {made_here}"):
                    admin.execute(f"DROP ROLE {quote(name)}")
                return _shared_state(admin) == self._when_new
        except EnvironmentFailure:
            return False


def _shared_state(admin):
    names = [name for (name,) in admin.execute(_SHARED_CATALOGS)]
    return {name: sorted(admin.execute(f"SELECT t::text FROM {name} t")) for name in names}
