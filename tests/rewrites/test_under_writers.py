"""A script under clients: what waits, what deadlocks, and what is lost. No clock decides."""

from concurrent.futures import wait

import pytest
from support.sandboxes import empty_sandbox

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.rewrites.running import observed
from rehearsal_pipeline.rewrites.script import for_psql
from rehearsal_pipeline.rewrites.writers.client import Meeting
from rehearsal_pipeline.rewrites.writers.locks import contend
from rehearsal_pipeline.rewrites.writers.units import as_signed
from rehearsal_pipeline.rewrites.writers.writes import faults_of_writes
from rehearsal_pipeline.rows.row_maker import RowMaker

SCHEMA = """
    CREATE TABLE t (n int, lock_timeout int);
    CREATE TABLE parent (id int PRIMARY KEY, size int);
    CREATE TABLE child (id serial PRIMARY KEY, parent int NOT NULL REFERENCES parent);
    CREATE VIEW sizes AS SELECT size FROM parent;
    INSERT INTO parent VALUES (1, 1), (2, 2);
    CREATE FUNCTION unbounded() RETURNS void LANGUAGE sql SET lock_timeout = 0
        AS 'ALTER TABLE t ADD a int';
    CREATE PROCEDURE indirect() LANGUAGE sql AS 'SELECT unbounded()'"""
ADD = "ALTER TABLE t ADD a int;"
ADD_ANOTHER = "ALTER TABLE t ADD b int;"
BRIEFLY = "SET lock_timeout = '2s';"


@pytest.fixture(scope="module")
def sandbox():
    with empty_sandbox() as sandbox:
        with sandbox.original() as session:
            assert session.run_together([SCHEMA])
        yield sandbox


@pytest.fixture(scope="module")
def run(sandbox):
    """Gives what was found, its faults in words, and the columns that `t` gained."""

    def run_script(*lines, writes=False):
        units = as_signed("\n".join(lines))
        with sandbox.brief_copy() as session:
            found = contend(sandbox, session, units)
            if writes:
                assert (found.failure, found.faults) == (None, [])
                found.faults = faults_of_writes(
                    sandbox, session, units, found, lambda s: RowMaker(s, sandbox.schema, {})
                )
            return found, "; ".join(map(in_words, found.faults)), session.run("TABLE t").labels[2:]

    return run_script


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ([ADD], "line 1 waits for its lock with no lock_timeout"),
        (["SET lock_timeout = '5001ms';", ADD], "a lock_timeout of 5.001 s, and the limit is 5 s"),
        (["SET lock_timeout = '1h';", ADD], "a lock_timeout of 3600 s"),
        ([BRIEFLY, "RESET ALL;", ADD], "line 3 waits for its lock with no"),
        (["BEGIN; SET LOCAL lock_timeout = '2s'; COMMIT;", ADD], "line 2 waits"),
        ([BRIEFLY, ADD_ANOTHER, "RESET lock_timeout;", ADD], "line 4 waits"),
        ([BRIEFLY, "CREATE INDEX ON t (n);", "SET lock_timeout = 0;", ADD], "line 4"),
        (["CREATE INDEX CONCURRENTLY ON t (n);", ADD], "line 2 waits"),
        ([BRIEFLY, f"DO $$ BEGIN SET LOCAL lock_timeout = 0; {ADD} END $$;"], "code that changes"),
        (
            [BRIEFLY, f"DO $$ BEGIN EXECUTE 'SET lock_' || 'timeout = 0'; {ADD} END $$;"],
            "code that changes",
        ),
        ([BRIEFLY, "CALL indirect();"], "code that changes"),
    ],
)
def test_a_wait_without_a_short_timeout_stalls_readers(run, lines, fault):
    found, faults, added = run(*lines)
    assert (found.failure, len(found.faults), "a" in added) == (None, 1, True)
    assert fault in faults


@pytest.mark.parametrize(
    ("lines", "waits"),
    [
        (["SET lock_timeout = '5s';", ADD], True),
        # The transaction has the lock already when it lifts the timeout.
        (["BEGIN;", BRIEFLY, ADD, "RESET ALL;", ADD_ANOTHER, "COMMIT;"], True),
        (
            [BRIEFLY, f'DO $$ BEGIN {ADD} UPDATE t SET "lock_timeout" = 1; END $$;'],
            True,
        ),
        (["CREATE INDEX CONCURRENTLY ON t (n);"], False),
        (["BEGIN; LOCK t NOWAIT;", ADD, "COMMIT;"], False),
        (["BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; TABLE t; COMMIT;"], False),
    ],
)
def test_a_short_wait_or_one_that_nobody_queues_behind_passes(run, lines, waits):
    found, faults, _ = run(*lines)
    assert (found.failure, faults, bool(found.waits)) == (None, "", waits)


def test_a_script_stops_at_its_first_failure(run):
    found, _, added = run(BRIEFLY, ADD, "BEGIN;", ADD_ANOTHER, ADD, "COMMIT;")
    assert (found.failure.sqlstate, added) == ("42701", ("a",))


def in_attempts(sandbox, statements):
    with sandbox.brief_copy() as session:
        step = Step("transaction", tuple(map(Statement, statements)))
        return for_psql(observed(session, [step]))


@pytest.mark.parametrize(
    ("other", "timeout"),
    [("ALTER TABLE child ADD note text", "2s"), ("ALTER VIEW sizes RENAME size TO bulk", "50ms")],
)
def test_two_plain_locks_deadlock_and_the_same_in_attempts_do_not(sandbox, run, other, timeout):
    statements = ["ALTER TABLE parent ADD note text", other, ADD.rstrip(";")]
    plain = f"BEGIN; SET LOCAL lock_timeout = '{timeout}'; {'; '.join(statements)}; COMMIT;"
    found, faults, added = run(plain)
    assert ([fault.code for fault in found.faults], added) == (["may_deadlock"], ("a",))
    assert "public.parent" in faults
    found, faults, added = run(in_attempts(sandbox, statements), writes=True)
    assert (faults, added, [limit.in_attempts for limit in found.waits]) == ("", ("a",), [True])


SHADOW = "ALTER TABLE parent ADD shadow int;"
FILL = "UPDATE parent SET shadow = size;"
SWAP = (
    "BEGIN; ALTER TABLE parent RENAME size TO old; ALTER TABLE parent RENAME shadow TO size; END;"
)
SYNC = """CREATE FUNCTION sync() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.shadow := NEW.size; RETURN NEW; END';
    CREATE TRIGGER sync BEFORE {} ON parent FOR EACH ROW EXECUTE FUNCTION sync();"""
LAST_SWAP = SWAP.replace("END;", "DROP TRIGGER sync ON parent; END;")
REQUIRE = "ALTER TABLE parent ADD CONSTRAINT filled CHECK (shadow IS NOT NULL) NOT VALID;"


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ([SHADOW, SYNC.format("INSERT OR UPDATE"), FILL, LAST_SWAP], ""),
        ([SHADOW, FILL, SWAP], "an INSERT wrote to public.parent between its steps is lost"),
        ([SHADOW, SYNC.format("INSERT"), FILL, LAST_SWAP], "an UPDATE wrote to public.parent"),
        ([SHADOW, REQUIRE, "ALTER TABLE parent DROP shadow;"], "UPDATE on public.parent fails"),
        (
            [
                SHADOW,
                FILL,
                "ALTER TABLE parent ALTER shadow SET NOT NULL, ALTER shadow SET DEFAULT 0;",
            ],
            "the migration failed (not null violation",
        ),
        # What fails afterwards too, or befalls earlier rows as well, is meant.
        (["ALTER TABLE parent RENAME size TO bulk;", SHADOW], ""),
        ([SHADOW, "DELETE FROM parent WHERE id > 100;", "ALTER TABLE parent ADD b int;"], ""),
        ([SHADOW, "ALTER TABLE parent ADD CHECK (size < 100);"], ""),
    ],
)
def test_a_write_between_the_steps_neither_fails_nor_is_lost(run, lines, fault):
    _, faults, _ = run(BRIEFLY, *lines, writes=True)
    assert fault in faults if fault else faults == ""


@pytest.mark.parametrize("then", ["", "RESET lock_timeout; ALTER TABLE t ADD c int;"])
def test_a_machine_too_slow_to_see_a_wait_gives_the_same_result(sandbox, run, monkeypatch, then):
    attempts = in_attempts(sandbox, ["ALTER TABLE child DROP parent"])
    lines = (attempts, "SET lock_timeout = '50ms';", ADD, "BEGIN;", ADD_ANOTHER, "COMMIT;", then)
    watch = Meeting._await_wait

    def too_late(self, running, **how):
        wait([running], 0.2)
        return watch(self, running, **how)

    in_time = run(*lines)
    monkeypatch.setattr(Meeting, "_await_wait", too_late)
    late = run(*lines)
    assert (late[0].waits, late[1:]) == (in_time[0].waits, in_time[1:])
    assert (late[0].failure, len(late[0].faults)) == (None, bool(then))
