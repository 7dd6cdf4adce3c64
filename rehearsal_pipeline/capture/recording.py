"""All that a command sent, sorted by database as it arrives."""

from dataclasses import dataclass
from functools import partial

from rehearsal_pipeline.capture.layout import Layout, read_layout
from rehearsal_pipeline.capture.migration_script import MigrationScript
from rehearsal_pipeline.capture.protocol import Sent
from rehearsal_pipeline.capture.query_list import Query, QueryLog, plain_shape
from rehearsal_pipeline.capture.transactions import Ran, SessionTracker, Transaction
from rehearsal_pipeline.capture.unseen_rows import RowsSought
from rehearsal_pipeline.capture.values import Inliner
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.sandbox.server import Server
from rehearsal_pipeline.sql.activity import Activity, activity_of, named_database
from rehearsal_pipeline.sql.redaction.logged import outline_of
from rehearsal_pipeline.sql.statements import is_query

_OF_THE_SYSTEM = "SELECT {0}name FROM {1} WHERE {0}namespace = 'pg_catalog'::regnamespace"
_BUILT_IN_WRITERS = frozenset(
    {"nextval", "setval", "lo_creat", "lo_create", "lo_from_bytea", "lo_put", "lo_unlink"}
)
_MAX_REMEMBERED = 20_000


@dataclass
class _Database:
    """From its creation until it is dropped. Another of the same name is another database."""

    name: str
    queries: QueryLog
    layout: Layout | None = None  # None if DDL has committed since it was read
    is_changed: bool = False


class Recording:
    def __init__(self, server: Server, main: str) -> None:
        """`main` is the database that the command is pointed at."""
        self._server, self.main = server, main
        self._inliner = Inliner(server)
        self._databases: dict[str, _Database] = {}
        self._dropped: list[_Database] = []
        self._activities: dict[object, Activity] = {}
        self._shapes: dict[object, str | None] = {}
        self.script = MigrationScript(self.inlined)
        self.has_statements = False
        self.is_main_replaced = False
        self.rows_sought = RowsSought(self._read_layout(main))
        with server.connect("postgres", admin=True) as admin:
            self._catalogs, self._built_in = (
                {name or "" for (name,) in admin.execute(_OF_THE_SYSTEM.format(*catalog))}
                for catalog in (("rel", "pg_class"), ("pro", "pg_proc"))
            )

    def close(self) -> None:
        self._inliner.close()

    def connected(self, parameters: dict[str, str]) -> SessionTracker:
        return SessionTracker(parameters, self)

    def inlined(self, sent: Sent, database: str) -> str | None:
        return self._inliner.inlined(sent, database)

    def activity(self, sql: str) -> Activity:
        self.has_statements = True
        if (key := self._key(sql)) not in self._activities:
            self._activities[key] = activity_of(sql, self._catalogs)
        return self._activities[key]

    def _shape(self, sql: str) -> str | None:
        if (key := self._key(sql)) not in self._shapes:
            self._shapes[key] = plain_shape(sql)
        return self._shapes[key]

    def _key(self, sql: str) -> object:
        """A test suite sends few statements many times, and parsing each would slow it down."""
        if len(self._activities) > _MAX_REMEMBERED:
            self._activities.clear()
            self._shapes.clear()
        return outline_of(sql) if is_query(sql) else sql

    def ended(self, transaction: Transaction) -> None:
        first, done = transaction.statements[0], transaction.is_committed
        if done and (name := named_database(first.sent.sql)):
            self._of_database(name, transaction)
            return
        name = transaction.database
        if name not in self._databases:
            self._databases[name] = _Database(name, QueryLog(self._shape))
        database = self._databases[name]
        if done and any(ran.activity.kind == "definition" for ran in transaction.statements):
            database.layout, database.is_changed = None, True
        database.queries.add(transaction, partial(self._layout, database))
        if done and name == self.main:
            self.script.add(transaction, partial(self._changes, database))
            self.rows_sought.add(transaction, partial(self._layout, database))

    def _of_database(self, name: str, transaction: Transaction) -> None:
        """A statement that creates, drops or renames it."""
        if transaction.statements[0].activity.verb != "create" and name in self._databases:
            self._dropped.append(self._databases.pop(name))
        if name == self.main:
            self.is_main_replaced = True
            self.script.add(transaction, lambda _: True)

    def _changes(self, database: _Database, ran: Ran) -> bool:
        if ran.activity.kind != "read":
            return ran.activity.kind in ("write", "definition")
        # Only a volatile function can write. One that is gone by now may have been one.
        others = ran.activity.functions - self._built_in
        return bool(ran.activity.functions & _BUILT_IN_WRITERS) or any(
            self._layout(database).is_volatile.get(name, True) for name in others
        )

    def exists(self, name: str) -> bool:
        with self._server.connect("postgres", admin=True) as admin:
            found = "SELECT FROM pg_database WHERE datname = $1 AND datallowconn"
            return admin.value(f"SELECT EXISTS ({found})", [name]) == "t"

    def _layout(self, database: _Database) -> Layout:
        if database.layout is None:
            database.layout = self._read_layout(database.name)
        return database.layout

    def _read_layout(self, name: str) -> Layout:
        try:
            with self._server.connect(name, admin=True) as admin:
                return read_layout(admin)
        except EnvironmentFailure:
            if self.exists(name):
                raise
            return Layout()

    @property
    def others_changed(self) -> list[str]:
        every = (*self._dropped, *self._databases.values())
        return sorted({d.name for d in every if d.is_changed and d.name != self.main})

    def queries(self) -> tuple[set[Query], set[Query]]:
        """The current ones, and those that only ran against an earlier schema."""
        dumped = self._read_layout(self.main)
        finals = [(database, Layout()) for database in self._dropped]
        finals += [(d, self._read_layout(name)) for name, d in self._databases.items()]
        found = [each for d, final in finals for each in d.queries.queries(final, dumped)]
        current = {query for query, is_current in found if is_current}
        return current, {query for query, _ in found} - current
