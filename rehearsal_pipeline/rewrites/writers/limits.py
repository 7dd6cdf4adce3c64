"""How long a statement may wait for a lock, going by its session and its text."""

import re
from dataclasses import dataclass

from rehearsal_pipeline.execution.lock_timeout import calls_code_that_sets_timeout, lock_timeout_ms
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.rewrites.writers.units import Sent
from rehearsal_pipeline.sandbox.session import Session

LONGEST_TIMEOUT_MS = 5000  # for which other clients may be kept waiting

# As `rewrites/locking.py` and `rewrites/script.py` write them.
_ATTEMPTS = re.compile(r"FOR rehearsal_try IN .*'lock_timeout'.*'deadlock_timeout'", re.DOTALL)
_IN_SECONDS = re.compile(r"SET LOCAL lock_timeout = '([1-9]\d*)s';")


@dataclass(frozen=True)
class Limit:
    milliseconds: int | None = None  # 0 is no limit, and None one that is not known
    in_attempts: bool = False  # which each end before a deadlock would be looked for

    def fault(self, line: int) -> Message | None:
        if self.in_attempts:
            return None
        if self.milliseconds is None:
            return message("waits_under_own_timeout", line=line)
        if self.milliseconds == 0:
            return message("waits_without_timeout", line=line)
        if self.milliseconds > LONGEST_TIMEOUT_MS:
            return message(
                "waits_too_long",
                line=line,
                milliseconds=self.milliseconds,
                limit=LONGEST_TIMEOUT_MS,
            )
        return None


def limit_of(session: Session, statement: Sent, timeout_before: int) -> Limit:
    """Just after it has run."""
    if _ATTEMPTS.search(statement.sql):
        return Limit(in_attempts=True)
    if calls_code_that_sets_timeout(session, _IN_SECONDS.sub("", statement.sql)):
        return Limit()
    if seconds := _IN_SECONDS.findall(statement.sql):
        return Limit(1000 * max(map(int, seconds)))
    return Limit(timeout_before if lock_timeout_ms(session) == timeout_before else None)
