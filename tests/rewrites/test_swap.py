"""A type changed through a shadow column ends as the plain ALTER does, and stalls nobody."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from rehearsal_pipeline.execution.watch import Watcher
from rehearsal_pipeline.execution.way_back import schema_difference
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.planner import plan
from rehearsal_pipeline.rewrites.running import confined, run_whole
from rehearsal_pipeline.rewrites.script import for_psql
from rehearsal_pipeline.rewrites.source import written_steps
from rehearsal_pipeline.rewrites.swap.plan import with_swaps
from rehearsal_pipeline.rewrites.swap.request import plain_script
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.script import split

CASES = yaml.safe_load((Path(__file__).parents[1] / "data/migrations/swaps.yaml").read_text())
TABLES = "SELECT oid::regclass FROM pg_class WHERE relkind = 'r' AND oid >= 16384"


def pytest_generate_tests(metafunc):
    majors = metafunc.config.getoption("--pg") or [postgresql.default_major()]
    metafunc.parametrize("sandbox", majors, indirect=True, scope="module")


@pytest.fixture(scope="module")
def sandbox(request):
    with open_sandbox(Snapshot(postgres_major=request.param), Rows(), 60) as opened:
        yield opened


def run_all(session, sql):
    for statement in split(sql):
        failure = session.run(statement.text).failure
        assert not failure, (statement.text, failure.message)


@contextmanager
def holding(sandbox, schema):
    with sandbox.branch() as branch:
        with branch.original() as session:
            run_all(session, schema)
        branch.forget_schema()
        yield branch


def swapped(branch, up, small=()):
    run = MigrationRun(branch, Script(up), role=None)
    assert not run.execution.refusal
    steps, notes = with_swaps(written_steps(Script(up)), run, small)
    with branch.brief_copy() as session:
        planned = plan(session, run.before, steps, small)
    assert not planned.unsolved
    return planned.steps, {note.code for note in notes}


def rows_in(session):
    query = "SELECT to_jsonb(t) FROM {} t ORDER BY 1"
    return {name: session.execute(query.format(name)) for (name,) in session.execute(TABLES)}


def stalled_by(step, session, schema):
    """Runs it."""
    if step.kind != "transaction":
        run_whole(session, step)
        return set()
    watcher = Watcher(session, schema)
    session.begin()
    for statement in step.statements:
        failure = watcher.run(confined(statement))
        assert not failure, (statement.sql, failure.message)
    assert not session.commit()
    read = (oid for seen in watcher.observations if seen.stalled for oid in seen.scans)
    return {schema.relations[oid].qualified for oid in read}


@pytest.mark.parametrize("name", [name for name in CASES if "refused" not in CASES[name]])
def test_a_swap_ends_as_the_script_as_written(sandbox, name):
    case = CASES[name]
    writes, small = case.get("meanwhile", ""), case.get("small", ())
    with holding(sandbox, case["schema"]) as branch:
        steps, notes = swapped(branch, case["up"], small)
        with branch.copy() as ours, branch.copy() as theirs:
            for step in steps:
                assert stalled_by(step, ours, branch.schema) <= set(small)
                run_all(ours, writes)
            run_all(theirs, f"{writes * (len(steps) - 1)}\n{case['up']};\n{writes}")
            dumps = [dump_statements(branch, session) for session in (theirs, ours)]
            assert schema_difference(*dumps) is None
            assert rows_in(ours) == rows_in(theirs)
    sql = for_psql(steps)
    assert [text for text in case.get("has", ()) if text not in sql] == []
    assert [text for text in case.get("lacks", ()) if text in sql] == []
    assert notes >= set(case.get("notes", ["swap_moves_columns"]))


@pytest.mark.parametrize("name", [name for name in CASES if "refused" in CASES[name]])
def test_no_swap_is_written_where_none_can_be_right(sandbox, name):
    case = CASES[name]
    with holding(sandbox, case["schema"]) as branch, pytest.raises(NoSafeForm) as raised:
        swapped(branch, case["up"])
    assert raised.value.why.code == case["refused"]


KEYS = """
    CREATE TABLE a (id text PRIMARY KEY);
    CREATE TABLE b (a_id text REFERENCES a ON UPDATE CASCADE);
"""


@pytest.mark.parametrize(
    ("up", "sqlstate", "has_shadow"),
    [
        ("ALTER TABLE a ALTER id TYPE varchar(2)", "22001", False),
        ("ALTER TABLE a ALTER id TYPE text USING upper(id)", "23503", True),
    ],
)
def test_rows_that_the_change_refuses_stop_it_before_the_swap(sandbox, up, sqlstate, has_shadow):
    with holding(sandbox, KEYS) as branch:
        steps, _ = swapped(branch, up)
        with branch.copy() as session:
            run_all(session, "INSERT INTO a VALUES ('long'); INSERT INTO b VALUES ('long')")
            failures = (session.run(each.text).failure for each in split(for_psql(steps)))
            assert next(filter(None, failures)).sqlstate == sqlstate
            session.run("ROLLBACK")
            reply = session.run("SELECT * FROM a")
    assert reply.rows == [("long", "LONG") if has_shadow else ("long",)]


def test_the_shadow_is_filled_in_replica_mode_and_a_wrong_one_is_refused(sandbox):
    with holding(sandbox, "CREATE TABLE t (n int)") as branch:
        steps, _ = swapped(branch, "ALTER TABLE t ALTER n TYPE bigint")
        with branch.copy() as session:
            run_whole(session, steps[0])
            with branch.server.connect(session.database, admin=True) as replica:
                run_all(replica, "SET session_replication_role = replica")
                run_all(replica, "INSERT INTO public.t VALUES (7)")
            assert session.execute("SELECT * FROM t") == [("7", "7")]
            run_all(session, "ALTER TABLE t DISABLE TRIGGER USER")
            assert session.run("UPDATE t SET n = 8").failure.constraint == "n_rehearsal_is_copied"


def test_a_writer_in_another_time_zone_is_converted_in_that_of_the_script(sandbox):
    with holding(sandbox, "CREATE TABLE t (at timestamp PRIMARY KEY)") as branch:
        steps, _ = swapped(branch, "ALTER TABLE t ALTER at TYPE timestamptz")
        with branch.copy() as session:
            for number, step in enumerate(steps):
                run_all(session, f"SET TimeZone = '{'Asia/Tokyo' if number < 2 else 'UTC'}'")
                run_whole(session, step)
                if step is not steps[-1]:
                    run_all(session, f"INSERT INTO t VALUES ('2020-01-{number + 1} 12:00')")
            assert session.execute("SELECT DISTINCT at::time FROM t") == [("03:00:00",)]


@pytest.mark.parametrize(
    ("name", "query", "rows"),
    [
        ("django", "SELECT sum(id), pg_typeof(min(id)) FROM a", [("45", "integer")]),
        ("enum that gets the old name last", "SELECT max(state) FROM jobs", [("new",)]),
    ],
)
def test_the_undo_of_a_swap_fills_the_old_column(sandbox, name, query, rows):
    with holding(sandbox, CASES[name]["schema"]) as branch:
        steps, _ = swapped(branch, CASES[name]["up"])
        [swap] = (step for step in steps if step.purpose.startswith("The swap"))
        with branch.copy() as session:
            for step in steps[: steps.index(swap) + 1]:
                run_whole(session, step)
            run_all(session, ";".join(swap.undo))
            assert session.execute(query) == rows


SHOP = """
    CREATE TABLE orders (id serial PRIMARY KEY, total int DEFAULT 5);
    CREATE TABLE invoices (order_id int PRIMARY KEY REFERENCES orders);
    CREATE TABLE payments (invoice int REFERENCES invoices ON DELETE CASCADE, other int);
    CREATE VIEW sums WITH (security_barrier) AS SELECT id, total FROM orders GROUP BY id;
    CREATE VIEW paid AS SELECT invoice FROM payments JOIN sums ON id = invoice;
    COMMENT ON COLUMN sums.id IS 'the order';
    COMMENT ON CONSTRAINT payments_invoice_fkey ON payments IS 'paid';
    GRANT SELECT ON sums TO pg_monitor;
    CREATE POLICY first ON invoices USING (order_id IS NOT NULL);
    CREATE TRIGGER same BEFORE UPDATE OF invoice ON payments
      FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
    ALTER TABLE payments DISABLE TRIGGER same;
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_read_all_stats;
    INSERT INTO orders DEFAULT VALUES;
    INSERT INTO invoices VALUES (1);
    INSERT INTO payments VALUES (1, 1);
"""


@pytest.mark.parametrize(("to", "using"), [("bigint", None), ("text", "'o' || id::text")])
def test_a_request_changes_what_refers_to_the_column_and_keeps_all_else(sandbox, to, using):
    with holding(sandbox, SHOP) as branch:
        steps, _ = swapped(branch, plain_script(branch, "public", "orders", "id", to, using))
        with branch.copy() as session:
            before = dump_statements(branch, session)
            for step in steps:
                assert not stalled_by(step, session, branch.schema)
                assert session.execute("SELECT FROM paid") == [()]
            run_all(session, "INSERT INTO orders DEFAULT VALUES")
            ids = [id_ for (id_,) in session.execute("SELECT id FROM sums ORDER BY id")]
            changed = schema_difference(before, dump_statements(branch, session))
    assert ids == (["o1", "o2"] if using else ["1", "2"])
    columns = {f"id {to} NOT NULL", f"order_id {to} NOT NULL", f"invoice {to}"}
    added = {line.text.strip() for line in changed.added_lines}
    # A stub of the view, and the default.
    assert {text for text in added if "NULL::" not in text and "nextval" not in text} == columns
    lost = [line.text.strip() for line in changed.missing_lines]
    assert [text for text in lost if "integer" not in text and "nextval" not in text] == []
    assert ("AS integer" in lost) == (to == "bigint")


@pytest.mark.parametrize(
    ("more", "using", "says"),
    [
        ("", "id + total", "reads other columns"),
        ("CREATE MATERIALIZED VIEW kept AS SELECT id FROM orders", None, "too short to fill"),
    ],
)
def test_a_request_that_no_swap_can_meet_is_refused(sandbox, more, using, says):
    with holding(sandbox, SHOP + more) as branch, pytest.raises(InvalidRequest, match=says):
        plain_script(branch, "public", "orders", "id", "bigint", using)
