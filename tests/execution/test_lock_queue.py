"""`readers_not_stalled` is decided by the lock timeout in force, and never by a clock."""

from concurrent.futures import wait
from types import SimpleNamespace

import pytest
from support.sandboxes import empty_sandbox

from rehearsal_pipeline.execution import lock_queue
from rehearsal_pipeline.execution.lock_queue import run_behind_transaction
from rehearsal_pipeline.report.wording import in_words

SCHEMA = """
    CREATE TABLE t (n int, lock_timeout int);
    CREATE FUNCTION unbounded() RETURNS void LANGUAGE sql SET lock_timeout = 0
        AS 'ALTER TABLE t ADD a int';
    CREATE PROCEDURE indirect() LANGUAGE sql AS 'SELECT unbounded()'"""
ADD = "ALTER TABLE t ADD a int;"
ADD_ANOTHER = "ALTER TABLE t ADD b int;"
BRIEFLY = "SET lock_timeout = '2s';"


@pytest.fixture(scope="module")
def run():
    """Gives the script's failure, the check, and the columns that the table gained."""
    with empty_sandbox() as sandbox:
        with sandbox.original() as session:
            assert session.run_together([SCHEMA])
        table = sandbox.schema.named("public", "t")
        experiment = SimpleNamespace(sandbox=sandbox, target=SimpleNamespace(table=table))

        def run_script(*lines):
            with sandbox.copy() as session:
                failure, check = run_behind_transaction(experiment, session, "\n".join(lines))
                return failure, check, session.run("TABLE t").labels[2:]

        yield run_script


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ([ADD], "line 1 waits for its lock with no lock_timeout"),
        (["SET lock_timeout = '5001ms';", ADD], "a lock_timeout of 5.001 s, and the limit is 5 s"),
        (["SET lock_timeout = '1h';", ADD], "a lock_timeout of 3600 s"),
        ([BRIEFLY, "RESET ALL;", ADD], "line 3 waits for its lock with no"),
        (["BEGIN; SET LOCAL lock_timeout = '2s'; COMMIT;", ADD], "line 2 waits"),
        ([BRIEFLY, ADD_ANOTHER, "RESET lock_timeout;", ADD], "clients: line 4 waits"),
        ([BRIEFLY, "CREATE INDEX ON t (n);", "SET lock_timeout = 0;", ADD], "clients: line 4"),
        (["CREATE INDEX CONCURRENTLY ON t (n);", ADD], "clients: line 2 waits"),
        ([BRIEFLY, f"DO $$ BEGIN SET LOCAL lock_timeout = 0; {ADD} END $$;"], "code that changes"),
        (
            [BRIEFLY, f"DO $$ BEGIN EXECUTE 'SET lock_' || 'timeout = 0'; {ADD} END $$;"],
            "code that changes",
        ),
        ([BRIEFLY, "CALL indirect();"], "code that changes"),
    ],
)
def test_a_wait_without_a_short_timeout_stalls_readers(run, lines, fault):
    failure, check, added = run(*lines)
    assert (failure, check.outcome, "a" in added) == (None, "failed", True)
    assert fault in in_words(check.text)


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (["SET lock_timeout = '5s';", ADD], "lock_wait_is_bounded"),
        # The transaction has the lock already when it lifts the timeout.
        (["BEGIN;", BRIEFLY, ADD, "RESET ALL;", ADD_ANOTHER, "COMMIT;"], "lock_wait_is_bounded"),
        (
            [BRIEFLY, f'DO $$ BEGIN {ADD} UPDATE t SET "lock_timeout" = 1; END $$;'],
            "lock_wait_is_bounded",
        ),
        (["CREATE INDEX CONCURRENTLY ON t (n);"], "no_lock_wait"),
        (["BEGIN; LOCK t NOWAIT;", ADD, "COMMIT;"], "no_lock_wait"),
        (["BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; TABLE t; COMMIT;"], "no_lock_wait"),
    ],
)
def test_a_short_wait_or_one_that_nobody_queues_behind_passes(run, lines, code):
    failure, check, _ = run(*lines)
    assert (failure, check.outcome, check.text.code) == (None, "passed", code)


def test_a_script_stops_at_its_first_failure(run):
    failure, _, added = run(BRIEFLY, ADD, "BEGIN;", ADD_ANOTHER, ADD, "COMMIT;")
    assert (failure.sqlstate, added) == ("42701", ("a",))


@pytest.mark.parametrize("then", ["", "RESET lock_timeout; ALTER TABLE t ADD c int;"])
def test_a_machine_too_slow_to_see_a_wait_gives_the_same_result(run, monkeypatch, then):
    lines = ("SET lock_timeout = '50ms';", ADD, "BEGIN;", ADD_ANOTHER, "COMMIT;", then)
    in_time = run(*lines)
    watch = lock_queue.locks_once_waiting

    def too_late(observer, pid, running):
        wait([running], 0.3)
        return watch(observer, pid, running)

    monkeypatch.setattr(lock_queue, "locks_once_waiting", too_late)
    assert run(*lines) == in_time
    assert (in_time[0], in_time[1].outcome) == (None, "failed" if then else "passed")
