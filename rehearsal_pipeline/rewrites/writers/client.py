"""Run statements while a client has a transaction open, which ends as soon as they wait for it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass

from rehearsal_pipeline.rewrites.writers.units import Sent, run_all
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.sqlstates import LOCK_NOT_AVAILABLE

_POLL_SECONDS = 0.003
# A backfill that skips locked rows sleeps until they are free. So do attempts at a lock.
_WAITS_FOR = """SELECT locktype FROM pg_catalog.pg_locks WHERE pid = $1 AND NOT granted
    UNION ALL SELECT 'sleep' FROM pg_catalog.pg_stat_get_activity($1)
    WHERE wait_event = 'PgSleep'"""


@dataclass(frozen=True)
class Outcome:
    failure: Failure | None
    queued: Sent | None  # it waited for a relation's lock, so that other clients would queue

    @property
    def gave_up(self) -> bool:
        return self.failure is not None and self.failure.sqlstate == LOCK_NOT_AVAILABLE


class Meeting:
    """The session of a script, and that of a client."""

    def __init__(self, script: Session, client: Session, pool: ThreadPoolExecutor) -> None:
        self.script, self.client, self._pool = script, client, pool
        self._pid = script.value("SELECT pg_catalog.pg_backend_pid()")

    def run(
        self,
        statements: Sequence[Sent],
        first: Callable[[], object],
        meanwhile: Callable[[Sent], object] = lambda _: None,
        *,
        may_sleep: bool = True,
    ) -> Outcome:
        """The client does `first` before they start, and `meanwhile` once one of them waits.

        Without `may_sleep`, a pause between two attempts at a lock is not yet such a wait.
        """
        self.client.begin()
        first()
        for number, statement in enumerate(statements, 1):
            running = self._pool.submit(statement.run, self.script)
            waits_for = self._await_wait(running, may_sleep=may_sleep)
            if not (waits_for or running.result()):
                continue
            try:
                if waits_for:
                    meanwhile(statement)
            finally:
                self.client.commit()
            if failure := running.result():
                self.script.run("ROLLBACK")
            # On a slow machine the timeout may come before the wait is seen.
            queued = statement if waits_for == "relation" or _is_lock_timeout(failure) else None
            return Outcome(failure or run_all(self.script, statements[number:]), queued)
        self.client.commit()
        return Outcome(None, None)

    def _await_wait(self, running: Future[Failure | None], *, may_sleep: bool) -> str | None:
        """What the script waits for. None if its statement ends first."""
        while wait([running], _POLL_SECONDS).not_done:
            for (kind,) in self.client.execute(_WAITS_FOR, [self._pid]):
                if may_sleep or kind != "sleep":
                    return kind
        return None


def _is_lock_timeout(failure: Failure | None) -> bool:
    """NOWAIT has the same SQLSTATE, but never waits."""
    if failure is None or failure.sqlstate != LOCK_NOT_AVAILABLE:
        return False
    return failure.message.endswith("lock timeout")


@contextmanager
def meeting(sandbox: Sandbox, client: Session) -> Iterator[Meeting]:
    with sandbox.beside(client) as script, ThreadPoolExecutor(1) as pool:
        yield Meeting(script, client, pool)
