"""Watch what each statement of a script locks, rewrites and scans."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

from rehearsal_pipeline.execution.watch import WEAKEST_FIRST
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import StatementLocks
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.files.plan_script import PlanStatement, read_statements
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.sqlstates import ACTIVE_SQL_TRANSACTION, INVALID_TRANSACTION_TERMINATION

ScriptLabel = Literal["plain", "migration"]  # the statement as written, or migration.sql

_NOT_IN_TRANSACTION = (ACTIVE_SQL_TRANSACTION, INVALID_TRANSACTION_TERMINATION)
_POLL_SECONDS = 0.005
_LOCKS = """SELECT relation::int8, mode, granted FROM pg_catalog.pg_locks
    WHERE pid = $1 AND (locktype = 'relation' OR NOT granted)"""
_STORAGE = f"""
    SELECT c.oid::regclass::text AS name, relfilenode::int8 AS file, relkind = 'i' AS is_index,
      coalesce(indrelid, c.oid)::int8 AS table, pg_stat_get_xact_numscans(c.oid) AS scans
    FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid
    WHERE c.oid >= {FIRST_USER_OID} AND relkind IN ('r', 'i')"""


@dataclass(frozen=True)
class Lock:
    """A row of `pg_locks`."""

    relation: int | None  # None while waiting for another transaction to end
    mode: str
    granted: bool


@dataclass(frozen=True)
class _Storage:
    """The file of a table or an index. A rewrite gives it a new one."""

    name: str
    file: int
    is_index: bool
    table: int
    scans: int  # in this transaction


class _Watcher:
    def __init__(self, experiment: Experiment, session: Session, label: ScriptLabel) -> None:
        self._experiment, self._session, self._label = experiment, session, label
        self._pid = backend_pid(session)

    def in_open_transaction(self, sql: str) -> StatementLocks | Failure:
        """The transaction still has the statement's locks when the statement ends."""
        before = self._storage()
        if failure := self._session.run(sql).failure:
            return failure
        return self._observed(sql, _locks_of(self._session, self._pid), before)

    def on_its_own(self, statement: PlanStatement) -> StatementLocks | Failure:
        self._session.execute("BEGIN")
        observed = self.in_open_transaction(statement.sql)
        self._session.run("COMMIT")
        if isinstance(observed, Failure) and observed.sqlstate in _NOT_IN_TRANSACTION:
            return self._outside_transaction(statement)
        return observed

    def _outside_transaction(self, statement: PlanStatement) -> StatementLocks | Failure:
        """A statement that commits shows its locks only while it waits, so it is made to wait."""
        before = self._storage()
        table = self._experiment.target.table.quoted
        locks: list[Lock] = []
        with (
            self._experiment.sandbox.beside(self._session) as blocker,
            ThreadPoolExecutor(1) as pool,
        ):
            blocker.execute("BEGIN")
            blocker.execute(f"LOCK {table} IN ROW EXCLUSIVE MODE")
            blocker.execute("SAVEPOINT weaker")
            blocker.execute(f"LOCK {table} IN EXCLUSIVE MODE")
            running = pool.submit(self._session.run, statement.sql)
            for release in ("ROLLBACK TO weaker", "ROLLBACK"):
                locks += locks_once_waiting(blocker, self._pid, running)
                blocker.execute(release)
            if failure := running.result().failure:
                return failure
        observed = self._observed(statement.sql, locks, before)
        # Scans are counted for each transaction, and the statement has ended its own.
        work = [done for done in observed.work if done.code != "scans_table"]
        if statement.is_do_block:
            work.append(message("updates_in_batches"))
        return observed.model_copy(update={"work": tuple(work)})

    def _storage(self) -> dict[str, _Storage]:
        return {row["name"]: _Storage(**row) for row in self._session.records(_STORAGE)}

    def _observed(self, sql: str, locks: list[Lock], before: dict[str, _Storage]) -> StatementLocks:
        work: list[Message] = []
        reads_whole: set[tuple[str, str]] = set()
        for _, now in sorted(self._storage().items()):
            table = self._experiment.schema.relations.get(now.table)
            if table and (done := _work_on(table, now, before)):
                work.append(done)
                if table.is_table:
                    reads_whole.add((table.schema, table.name))
        strongest = self._strongest(locks)
        worst = max(strongest.values(), default=0)
        return StatementLocks(
            script=self._label,
            statement=sql,
            locks={name: WEAKEST_FIRST[strength] for name, strength in sorted(strongest.items())},
            reads_wait=worst >= WEAKEST_FIRST.index("AccessExclusive"),
            writes_wait=worst >= WEAKEST_FIRST.index("Share"),
            work=tuple(work),
            reads_whole=tuple(sorted(reads_whole)),
        )

    def _strongest(self, locks: list[Lock]) -> dict[str, int]:
        """For each table and view, the place of its strongest lock in `WEAKEST_FIRST`."""
        strongest: dict[str, int] = {}
        for lock in locks:
            relation = self._experiment.schema.relations.get(lock.relation or 0)
            if relation and relation.kind != "S":
                strength = WEAKEST_FIRST.index(lock.mode.removesuffix("Lock"))
                strongest[relation.qualified] = max(strongest.get(relation.qualified, 0), strength)
        return strongest


def _work_on(table: Relation, now: _Storage, before: dict[str, _Storage]) -> Message | None:
    """What a statement did to the table, or to one of its indexes."""
    was = before.get(now.name)
    if now.is_index:
        if was and was.file == now.file:
            return None
        if any(other.file == now.file for other in before.values()):  # it was only renamed
            return None
        if was:
            return message("rebuilds_index", index=now.name)
        return message("builds_index", index=now.name)
    if was and was.file != now.file:
        return message("rewrites_table", table=table.qualified)
    if was and now.scans > was.scans:
        return message("scans_table", table=table.qualified)
    return None


def observe_locks(
    experiment: Experiment, text: str, label: ScriptLabel
) -> Iterator[StatementLocks]:
    """Statements that lock no table are left out. The run stops at the first one that fails."""
    statements = read_statements(text)
    is_one_transaction = all(statement.kind != "commit" for statement in statements[:-1])
    with ExitStack() as stack:
        if is_one_transaction:  # which can be rolled back, and so needs no copy of the database
            session = stack.enter_context(experiment.sandbox.original())
            stack.enter_context(session.scratch())
        else:
            session = stack.enter_context(experiment.sandbox.copy())
        watcher = _Watcher(experiment, session, label)
        for statement in statements:
            if statement.kind in ("begin", "commit") and is_one_transaction:
                continue
            if statement.kind != "work":
                session.run(statement.sql)
                continue
            if session.in_transaction:
                observed = watcher.in_open_transaction(statement.sql)
            else:
                observed = watcher.on_its_own(statement)
            if isinstance(observed, Failure):
                return
            if observed.locks:
                yield observed


def backend_pid(session: Session) -> str | None:
    return session.value("SELECT pg_catalog.pg_backend_pid()")


def locks_once_waiting(observer: Session, pid: str | None, running: Future[Any]) -> list[Lock]:
    """The locks of a backend as soon as it waits for one, or none if its statement ends first."""
    while not running.done():
        locks = _locks_of(observer, pid)
        if not all(lock.granted for lock in locks):
            return locks
        wait([running], _POLL_SECONDS)
    return []


def _locks_of(observer: Session, pid: str | None) -> list[Lock]:
    return [Lock(**row) for row in observer.records(_LOCKS, [pid])]
