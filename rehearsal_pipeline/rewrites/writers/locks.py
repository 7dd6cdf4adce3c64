"""See whether a script's locks would stall other clients, or deadlock with them.

Each transaction runs once alone, which shows its locks. Then it runs again for each relation that
it locks, behind a client that uses this one and, once the script waits, goes on to the others.
All runs but the last are rolled back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from rehearsal_pipeline.execution.lock_timeout import lock_timeout_ms
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.rewrites.locking import Lock, locks_of
from rehearsal_pipeline.rewrites.writers.client import Meeting, Outcome, meeting
from rehearsal_pipeline.rewrites.writers.limits import Limit, limit_of
from rehearsal_pipeline.rewrites.writers.units import Sent, Unit, run_all
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Failure, OwnStatementFailed, Session
from rehearsal_pipeline.sql import sqlstates

_COMMITS_ITSELF = (sqlstates.ACTIVE_SQL_TRANSACTION, sqlstates.INVALID_TRANSACTION_TERMINATION)
# A script that is kept off the processor for a second makes even a short attempt a long one.
_CLIENT_TRIES = 3


@dataclass
class Contention:
    failure: Failure | None = None  # of the script, and not for the clients' sake
    faults: list[Message] = field(default_factory=list)
    waits: list[Limit] = field(default_factory=list)  # behind which other clients would queue
    locked: dict[Unit, list[str]] = field(default_factory=dict)  # tables against writers, as SQL


def contend(sandbox: Sandbox, session: Session, units: Sequence[Unit]) -> Contention:
    """Runs the script on the session's database, up to its end or its first failure."""
    with meeting(sandbox, session) as met:
        run = _Run(sandbox, met)
        for unit in units:
            if failure := run.add(unit):
                run.found.failure = failure
                break
    return run.found


class _Run:
    def __init__(self, sandbox: Sandbox, met: Meeting) -> None:
        self._sandbox, self._met, self._session = sandbox, met, met.script
        self._limits: dict[Sent, Limit] = {}
        self._is_victim = False
        self.found = Contention()

    def add(self, unit: Unit) -> Failure | None:
        if unit.is_setting:
            return run_all(self._session, unit.statements)
        try:
            locks = locks_of(self._session, partial(self._noting_limits, unit.body))
        except OwnStatementFailed as error:
            self._session.run("ROLLBACK")
            is_apart = unit.is_lone and error.failure.sqlstate in _COMMITS_ITSELF
            return self._add_apart(unit) if is_apart else error.failure
        # Whoever uses a sequence has its table already.
        if not (locks := [lock for lock in locks if lock.kind != "S"]):
            return run_all(self._session, [unit.ending])
        self._session.execute("ROLLBACK")
        self.found.locked[unit] = [lock.name for lock in locks if lock.is_on_table]
        return self._add_locking(unit, locks)

    def _noting_limits(self, statements: Sequence[Sent]) -> None:
        for statement in statements:
            timeout = lock_timeout_ms(self._session)
            if failure := statement.run(self._session):
                raise OwnStatementFailed(failure)
            self._limits[statement] = limit_of(self._session, statement, timeout)

    def _add_locking(self, unit: Unit, locks: list[Lock]) -> Failure | None:
        queued = []
        for lock in locks:
            self._is_victim = False
            outcome = self._met.run(
                unit.statements if lock is locks[-1] else unit.undone,
                partial(_use, self._met.client, lock.name, lock.kind),
                partial(self._go_on, lock, locks),
                may_sleep=False,
            )
            queued += [outcome.queued] if outcome.queued else []
            # Its own timeout frees the client as a deadlock does, and either may come first.
            if deadlocks := len(locks) > 1 and (self._is_victim or _was_stopped(outcome)):
                names = tuple(lock.name for lock in locks)
                self.found.faults.append(message("may_deadlock", line=unit.line, relations=names))
                break
        if not deadlocks:
            self._note_waits(queued)
        if outcome.failure or lock is not locks[-1]:
            return run_all(self._session, unit.statements)
        return None

    def _go_on(self, held: Lock, locks: list[Lock], waiting: Sent) -> None:
        """What clients do while the script waits for one of them."""
        client, in_attempts = self._met.client, self._limits.get(waiting, Limit()).in_attempts
        for lock in locks:
            tries = range(_CLIENT_TRIES if in_attempts else 1)
            self._is_victim |= all(_is_deadlock(_use(client, lock.name, lock.kind)) for _ in tries)
        if in_attempts:  # a newcomer gets through, though the first client is still there
            with self._sandbox.beside(client) as newcomer, newcomer.scratch():
                _use(newcomer, held.name, held.kind)

    def _add_apart(self, unit: Unit) -> Failure | None:
        """It commits by itself, so it runs once, behind a client of the tables that it names."""
        [statement] = unit.statements
        timeout = lock_timeout_ms(self._session)
        tables = [table.quoted for table in unit.tables_named(self._sandbox.schema)]
        outcome = self._met.run(
            unit.statements, lambda: [_use(self._met.client, table, "r") for table in tables]
        )
        failure = statement.run(self._session) if outcome.gave_up else outcome.failure
        limit = self._limits[statement] = limit_of(self._session, statement, timeout)
        # Whether one of its short attempts is seen is a matter of chance.
        if outcome.queued and not limit.in_attempts:
            self._note_waits([statement])
        self.found.locked[unit] = tables
        return failure

    def _note_waits(self, statements: list[Sent]) -> None:
        for statement in sorted(dict.fromkeys(statements), key=lambda each: each.line):
            limit = self._limits.get(statement, Limit())
            self.found.waits.append(limit)
            self.found.faults += filter(None, [limit.fault(statement.line)])


def _use(client: Session, name: str, kind: str) -> Failure | None:
    """Take the lock of a table's writer, or of a view's reader."""
    if kind in "rp":
        return client.attempt(f"LOCK {name} IN ROW EXCLUSIVE MODE").failure
    return client.attempt(f"SELECT FROM {name} LIMIT 0").failure


def _is_deadlock(failure: Failure | None) -> bool:
    return failure is not None and failure.sqlstate == sqlstates.DEADLOCK_DETECTED


def _was_stopped(outcome: Outcome) -> bool:
    return bool(outcome.queued and outcome.gave_up) or _is_deadlock(outcome.failure)
