"""Watch what each statement of a script locks, rewrites and scans."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

from rehearsal_pipeline.impact.experiment import Experiment, run_script
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import StatementLocks
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.sqlstates import (
    ACTIVE_SQL_TRANSACTION,
    INVALID_TRANSACTION_TERMINATION,
    LOCK_NOT_AVAILABLE,
)
from rehearsal_pipeline.sql.tokens import opening

PATIENCE_SECONDS = 5  # that a reader may be kept waiting
_WEAKEST_FIRST = (
    *("AccessShare", "RowShare", "RowExclusive", "ShareUpdateExclusive"),
    *("Share", "ShareRowExclusive", "Exclusive", "AccessExclusive"),
)
_LOCK_NOT_AVAILABLE = LOCK_NOT_AVAILABLE
_NOT_IN_TRANSACTION = (ACTIVE_SQL_TRANSACTION, INVALID_TRANSACTION_TERMINATION)
_LOCKS = """SELECT relation::int8, mode, granted FROM pg_catalog.pg_locks
    WHERE pid = $1 AND (locktype = 'relation' OR NOT granted)"""
_STORAGE = """
    SELECT c.oid::regclass::text AS name, relfilenode::int8 AS file, relkind = 'i' AS is_index,
      coalesce(indrelid, c.oid)::int8 AS relation, pg_stat_get_xact_numscans(c.oid) AS scans
    FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid
    WHERE c.oid >= 16384 AND relkind IN ('r', 'i')"""


@dataclass
class _Watcher:
    experiment: Experiment
    session: Session
    label: Literal["plain", "migration"]

    def __post_init__(self) -> None:
        self.pid = self.session.value("SELECT pg_catalog.pg_backend_pid()")

    def inside(self, sql: str) -> StatementLocks | Failure:
        """In an open transaction, which shows its locks afterwards."""
        before = self._storage()
        if failure := self.session.run(sql).failure:
            return failure
        return self._locking(sql, self.session.records(_LOCKS, [self.pid]), before)

    def outside(self, sql: str) -> StatementLocks | Failure:
        """It commits by itself, so it is made to queue behind ever weaker locks of ours."""
        before, table = self._storage(), self.experiment.target.table.quoted
        asked: list[dict[str, Any]] = []
        with self.experiment.sandbox.beside(self.session) as other, ThreadPoolExecutor(1) as pool:
            for step in (
                "BEGIN",
                f"LOCK {table} IN ROW EXCLUSIVE MODE",
                "SAVEPOINT s",
                f"LOCK {table} IN EXCLUSIVE MODE",
            ):
                other.execute(step)
            running = pool.submit(self.session.run, sql)
            for release in ("ROLLBACK TO s", "ROLLBACK"):
                asked += _await_queue(other, self.pid, running)
                other.execute(release)
            failure = running.result().failure
        found = self._locking(sql, asked, before)
        work = [done for done in found.work if done.code != "scans_table"]
        if opening(sql)[0] == "do":
            work.append(message("updates_in_batches"))
        return failure or found.model_copy(update={"work": tuple(work)})

    def _storage(self) -> dict[str, dict[str, Any]]:
        return {row["name"]: row for row in self.session.records(_STORAGE)}

    def _locking(
        self, sql: str, locks: list[dict[str, Any]], before: dict[str, dict[str, Any]]
    ) -> StatementLocks:
        relations = self.experiment.schema.relations
        strongest: dict[str, int] = {}
        for lock in locks:
            if (relation := relations.get(lock["relation"])) and relation.kind != "S":
                strength = _WEAKEST_FIRST.index(lock["mode"].removesuffix("Lock"))
                strongest[relation.qualified] = max(strongest.get(relation.qualified, 0), strength)
        work, reads_whole = list[Message](), set[tuple[str, str]]()
        for name, now in sorted(self._storage().items()):
            was, table, done = before.get(name), relations.get(now["relation"]), len(work)
            if table and now["is_index"] and (not was or was["file"] != now["file"]):
                is_renamed = any(row["file"] == now["file"] for row in before.values())
                if was and not is_renamed:
                    work.append(message("rebuilds_index", index=name))
                elif not is_renamed:
                    work.append(message("builds_index", index=name))
            elif table and was and was["file"] != now["file"]:
                work.append(message("rewrites_table", table=table.qualified))
            elif table and was and not now["is_index"] and now["scans"] > was["scans"]:
                work.append(message("scans_table", table=table.qualified))
            if table and table.is_table and len(work) > done:
                reads_whole.add((table.schema, table.name))
        worst = max(strongest.values(), default=0)
        return StatementLocks(
            script=self.label,
            statement=sql,
            locks={name: _WEAKEST_FIRST[strength] for name, strength in sorted(strongest.items())},
            reads_wait=worst >= _WEAKEST_FIRST.index("AccessExclusive"),
            writes_wait=worst >= _WEAKEST_FIRST.index("Share"),
            work=tuple(work),
            reads_whole=tuple(sorted(reads_whole)),
        )


def observe_locks(
    experiment: Experiment, text: str, label: Literal["plain", "migration"]
) -> Iterator[StatementLocks]:
    """Statements that lock no table are left out. It stops at one that fails."""
    statements = [statement.text for statement in script.split(text)]
    verbs = [opening(sql)[0] for sql in statements]
    with ExitStack() as stack:
        if in_one := "commit" not in verbs[:-1]:  # then it needs no copy of the database
            session = stack.enter_context(experiment.sandbox.original())
            stack.enter_context(session.scratch())
        else:
            session = stack.enter_context(experiment.sandbox.copy())
        watcher, is_open = _Watcher(experiment, session, label), in_one
        for sql, verb in zip(statements, verbs, strict=True):
            if verb in ("begin", "commit", "set", "reset"):
                if not (in_one and verb in ("begin", "commit")):
                    session.run(sql)
                    is_open = {"begin": True, "commit": False}.get(verb, is_open)
                continue
            if not is_open:
                session.execute("BEGIN")
            found = watcher.inside(sql)
            if not is_open:
                session.run("COMMIT")
                if isinstance(found, Failure) and found.sqlstate in _NOT_IN_TRANSACTION:
                    found = watcher.outside(sql)
            if isinstance(found, Failure):
                return
            if found.locks:
                yield found


def _await_queue(observer: Session, pid: str | None, running: Future[Any]) -> list[dict[str, Any]]:
    """The locks of a session once it waits for one. None if it ends first."""
    while not running.done():
        locks = observer.records(_LOCKS, [pid])
        if not all(lock["granted"] for lock in locks):
            return locks
        wait([running], 0.005)
    return []


def run_behind_transaction(
    experiment: Experiment, session: Session, text: str
) -> tuple[Failure | None, Check]:
    """Run a script while a long transaction uses the table, and again if that made it give up."""
    table, pid = experiment.target.table.quoted, session.value("SELECT pg_catalog.pg_backend_pid()")
    uses = ("BEGIN", f"SELECT FROM {table} LIMIT 1", f"LOCK {table} IN ROW EXCLUSIVE MODE")
    with (
        experiment.sandbox.beside(session) as holder,
        experiment.sandbox.beside(session) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        for sql in uses:
            holder.run(sql)
        running = pool.submit(run_script, session, text)
        stalled = None
        if queued := _await_queue(client, pid, running):
            client.execute(f"SET lock_timeout = '{PATIENCE_SECONDS}s'")
            stalled = run_script(client, ";".join(uses))
        holder.execute("ROLLBACK")
        failure = running.result()
    if failure and failure.sqlstate == _LOCK_NOT_AVAILABLE:
        failure = run_script(session, text)
    is_stalled = stalled and stalled.sqlstate == _LOCK_NOT_AVAILABLE
    return failure, judged(
        "readers_not_stalled",
        [f"they waited for more than {PATIENCE_SECONDS} s"] if is_stalled else [],
        "Stuck behind a long transaction, it gave up at its lock timeout and let a client through."
        if queued
        else "It does not have to wait for a long transaction, so no client queues behind it.",
        "Behind a long transaction, the migration stalls other clients",
    )
