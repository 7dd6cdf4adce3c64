"""Run a script while a long transaction uses the table, and see whether other clients would stall.

A statement that waits for a table's lock makes every later client queue behind it, until its
`lock_timeout` ends the wait. Nothing here is timed: `pg_locks` shows the wait, the session shows
its timeout, and the long transaction ends as soon as both are known.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rehearsal_pipeline.execution.lock_timeout import calls_code_that_sets_timeout, lock_timeout_ms
from rehearsal_pipeline.execution.locks import backend_pid, locks_once_waiting
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.script import Statement
from rehearsal_pipeline.sql.sqlstates import LOCK_NOT_AVAILABLE

LONGEST_TIMEOUT_MS = 5000  # for which other clients may be kept waiting


@dataclass
class _Wait:
    """A statement that waited for a table's lock, so that other clients would queue behind it."""

    line: int
    timeout_ms: int  # 0 is none
    sets_own_timeout: bool = False


class _ContendedRun:
    """Each statement meets a transaction that has read the table and may write to it."""

    def __init__(
        self, table: str, session: Session, blocker: Session, pool: ThreadPoolExecutor
    ) -> None:
        self._table, self._session, self._blocker, self._pool = table, session, blocker, pool
        self._pid = backend_pid(session)
        self._gave_up: set[Statement] = set()
        self.waits: dict[Statement, _Wait] = {}
        # The script is idle while the blocker takes its locks, so waiting for one gains nothing.
        blocker.execute("SET lock_timeout = 1")

    def run(self, statements: list[Statement]) -> Failure | None:
        """As `psql -v ON_ERROR_STOP=1` would, but a transaction that gives up is run again."""
        position = transaction_start = 0
        while position < len(statements):
            statement = statements[position]
            if not self._session.in_transaction:
                transaction_start = position
            may_retry = statement not in self._gave_up
            failure = self._run_statement(statement)
            if failure is None:
                position += 1
                continue
            self._session.run("ROLLBACK")
            if failure.sqlstate != LOCK_NOT_AVAILABLE or not may_retry:
                return failure
            self._gave_up.add(statement)
            position = transaction_start
        self._session.run("ROLLBACK")  # a transaction left open is lost when psql exits
        return None

    def _run_statement(self, statement: Statement) -> Failure | None:
        session = self._session
        timeout_ms = lock_timeout_ms(session)
        if statement in self._gave_up:
            failure = session.run(statement.text, copy_data=statement.copy_data).failure
        else:
            failure, has_waited = self._run_behind_blocker(statement)
            if has_waited:
                self.waits[statement] = _Wait(statement.line, timeout_ms)
        if failure is None and statement in self.waits:
            has_changed = lock_timeout_ms(session) != timeout_ms
            if has_changed or calls_code_that_sets_timeout(session, statement.text):
                self.waits[statement].sets_own_timeout = True
        return failure

    def _run_behind_blocker(self, statement: Statement) -> tuple[Failure | None, bool]:
        """How the statement ended, and whether it waited for a table's lock."""
        with self._blocker.scratch():
            # Either fails if the script already has a lock that keeps such a client out.
            self._blocker.attempt(f"SELECT FROM {self._table} LIMIT 0")
            self._blocker.attempt(f"LOCK {self._table} IN ROW EXCLUSIVE MODE")
            running = self._pool.submit(
                self._session.run, statement.text, copy_data=statement.copy_data
            )
            locks = locks_once_waiting(self._blocker, self._pid, running)
        failure = running.result().failure
        # CREATE INDEX CONCURRENTLY waits for the transaction itself, and nobody queues behind that.
        was_seen_waiting = any(lock.relation and not lock.granted for lock in locks)
        # On a slow machine the timeout may come before the wait is seen.
        return failure, was_seen_waiting or _is_lock_timeout(failure)


def _is_lock_timeout(failure: Failure | None) -> bool:
    """NOWAIT has the same SQLSTATE, but never waits."""
    if failure is None or failure.sqlstate != LOCK_NOT_AVAILABLE:
        return False
    return failure.message.endswith("lock timeout")


def run_behind_transaction(
    experiment: Experiment, session: Session, text: str
) -> tuple[Failure | None, Check]:
    """Run the script to its end. Returns how it failed, if it did, and `readers_not_stalled`."""
    table = experiment.target.table
    with experiment.sandbox.beside(session) as blocker, ThreadPoolExecutor(1) as pool:
        contended = _ContendedRun(table.quoted, session, blocker, pool)
        failure = contended.run(list(script.split(text)))
    waits = sorted(contended.waits.values(), key=lambda wait: wait.line)
    if waits:
        longest = max(wait.timeout_ms for wait in waits)
        passed = message("lock_wait_is_bounded", table=table.qualified, milliseconds=longest)
    else:
        passed = message("no_lock_wait", table=table.qualified)
    failed = message("migration_stalls_clients", table=table.qualified)
    return failure, judged("readers_not_stalled", _stalls(waits), passed, failed)


def _stalls(waits: list[_Wait]) -> Iterator[Message]:
    for wait in waits:
        if wait.sets_own_timeout:
            yield message("waits_under_own_timeout", line=wait.line)
        elif wait.timeout_ms == 0:
            yield message("waits_without_timeout", line=wait.line)
        elif wait.timeout_ms > LONGEST_TIMEOUT_MS:
            yield message(
                "waits_too_long",
                line=wait.line,
                milliseconds=wait.timeout_ms,
                limit=LONGEST_TIMEOUT_MS,
            )
