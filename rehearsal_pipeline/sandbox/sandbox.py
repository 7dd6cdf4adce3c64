"""A throwaway PostgreSQL that holds a snapshot, and hands out copies of it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cached_property
from itertools import count

from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.introspect import read_schema
from rehearsal_pipeline.sandbox.load_plan import LoadPlan
from rehearsal_pipeline.sandbox.loader import Loader
from rehearsal_pipeline.sandbox.pool import loaded_server
from rehearsal_pipeline.sandbox.roles import create_role
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.server import ORIGINAL, Server
from rehearsal_pipeline.sandbox.session import Session

log = logging.getLogger(__name__)


class Sandbox:
    def __init__(self, server: Server, snapshot: Snapshot, rows: Rows, loader: Loader) -> None:
        self.server, self.snapshot, self.rows = server, snapshot, rows
        self.major = server.installation.major
        self._original = ORIGINAL
        self._copies = count(1)
        self._made: list[str] = []
        self.companions = ExitStack()  # other processes that work on it, and end before it
        self.omissions = [*snapshot.omissions, *loader.omissions]
        self.remarks, self.roles = loader.remarks, loader.roles

    @cached_property
    def schema(self) -> Schema:
        """Copies keep the original's object ids, so this describes them too."""
        with self.original() as session:
            return read_schema(session)

    def forget_schema(self) -> None:
        """After the original has been altered."""
        self.__dict__.pop("schema", None)

    def add_role(self, role: Role) -> None:
        if create_role(self.server.admin(), role):
            self.roles[role.name] = role

    def original(self) -> Session:
        """Close it before asking for a copy: PostgreSQL copies only a database nobody is in."""
        return self.server.connect(self._original)

    def beside(self, session: Session) -> Session:
        """Another connection to the same database."""
        return self.server.connect(session.database)

    @contextmanager
    def copy(self, template: str | None = None) -> Iterator[Session]:
        with self.server.connect(self.new_database(template)) as session:
            yield session

    @contextmanager
    def brief_copy(self, template: str | None = None) -> Iterator[Session]:
        """Like `copy`, for a caller that makes many: it is dropped afterwards."""
        with self.copy(template) as session:
            yield session
        self.drop_database(session.database)

    @contextmanager
    def branch(self) -> Iterator["Sandbox"]:
        """A sandbox on the same server, whose original is a copy that may be altered freely."""
        branch = copy(self)
        branch._made, branch.companions = [], ExitStack()
        branch._original = branch.new_database()
        with branch.companions:
            yield branch
        for name in branch._made:
            self.drop_database(name)

    def start_again_from(self, other: "Sandbox") -> None:
        """For a branch: give up whatever was done to its original."""
        self._original = self.new_database(other._original)

    def drop_database(self, name: str) -> None:
        self.server.drop_database(name)

    def new_database(self, template: str | None = None) -> str:
        """The name of a copy that nobody is in yet."""
        name = f"rehearsal_copy_{next(self._copies)}"
        self.server.copy_database(template or self._original, name)
        self._made.append(name)
        return name


@contextmanager
def open_sandbox(snapshot: Snapshot, rows: Rows, timeout: float) -> Iterator[Sandbox]:
    extensions = [extension.name for extension in snapshot.extensions]
    installation = postgresql.nearest(snapshot.postgres_major, extensions)
    log.info("Loading the schema into a PostgreSQL %d sandbox", installation.major)
    with loaded_server(installation, timeout, LoadPlan(snapshot, rows)) as (server, loader):
        sandbox = Sandbox(server, snapshot, rows, loader)
        with sandbox.companions:
            yield sandbox
