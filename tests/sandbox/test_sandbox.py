"""Other people's SQL stays inside the sandbox, and the sandbox does not outlive its run."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import pytest
from support.project import ORDERS, ORDERS_URN, check, check_impact, findings, rename, upsert
from support.sandboxes import empty_sandbox, held_sandbox, is_running

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.sandbox import session
from rehearsal_pipeline.sandbox import supervisor as supervising
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.files.dump import Dump


@pytest.fixture
def reachable():
    """A folder that the server's user could read and write, were it allowed to try."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "secret").write_text("the-secret-content")
        (folder / "secret").chmod(0o644)
        yield folder


def test_a_catalog_query_can_run_no_program_and_read_no_file(shop, reachable):
    statements = {
        "program": f"COPY shop.orders TO PROGRAM 'touch {reachable}/ran'",
        "write": f"COPY shop.orders TO '{reachable}/written'",
        "read": f"SELECT pg_read_file('{reachable}/secret') FROM shop.orders",
        "import": f"SELECT lo_import('{reachable}/secret') FROM shop.orders",
    }
    stamp = {"time": 0, "actor": "urn:li:corpuser:unknown"}
    proposals = []
    for name, sql in statements.items():
        properties = {"statement": {"value": sql, "language": "SQL"}, "source": "MANUAL"}
        properties |= {"created": stamp, "lastModified": stamp}
        proposals.append(upsert(f"urn:li:query:{name}", "queryProperties", properties))
        subjects = {"subjects": [{"entity": ORDERS_URN}]}
        proposals.append(upsert(f"urn:li:query:{name}", "querySubjects", subjects))
    shop.ingest(*proposals)
    proof = preview(rename(), None, shop.workspace.settings)
    refusals = [findings(proof)[f"urn:li:query:{name}"].sqlstate for name in statements]
    assert refusals[:2] == ["42501"] * 2  # the others lose their paths, which are values
    assert [path.name for path in reachable.iterdir()] == ["secret"]
    assert "the-secret-content" not in render_page(proof)


def test_a_dump_gains_no_privilege(tmp_path, reachable):
    run = f"COPY shop.orders TO PROGRAM 'touch {reachable}/ran';"
    dump = f"""{ORDERS}
        \\! touch {reachable}/psql
        CREATE ROLE boss SUPERUSER;
        GRANT pg_execute_server_program, rehearsal_admin TO boss, rehearsal_operator;
        ALTER ROLE rehearsal_operator SUPERUSER;
        DO $$ BEGIN EXECUTE 'GRANT pg_execute_server_program TO boss'; END $$;
        ALTER FUNCTION pg_catalog.pg_read_file(text) OWNER TO boss;
        ALTER TABLE pg_catalog.pg_authid OWNER TO boss;
        UPDATE pg_catalog.pg_authid SET rolsuper = true;
        CREATE EXTENSION file_fdw; CREATE EXTENSION dblink; CREATE EXTENSION adminpack;
        ALTER SYSTEM SET archive_command = 'touch {reachable}/archive';
        {run} SET ROLE boss; {run} SET SESSION AUTHORIZATION rehearsal_admin; {run} RESET ROLE;
        CREATE FUNCTION shop.bait(int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN {run} END $$;
        CREATE DOMAIN shop.trap AS int CHECK (shop.bait(VALUE));
        CREATE PUBLICATION p FOR TABLES IN SCHEMA public,
            TABLE shop.orders WHERE ('{{1}}'::shop.trap[] IS NULL);
    """
    queries = {
        "linked": "SELECT dblink_get_connections() FROM shop.orders",
        "read": f"SELECT pg_read_file('{reachable}/secret') FROM shop.orders",
    }
    found = findings(check_impact(tmp_path, dump, queries))
    assert (found["query:linked"].sqlstate, found["query:read"].sqlstate) == ("42883", "42501")
    assert [path.name for path in reachable.iterdir()] == ["secret"]


def test_the_server_listens_only_on_a_private_socket():
    with empty_sandbox() as sandbox, sandbox.original() as connection:
        assert connection.value("SHOW listen_addresses") == ""
        assert connection.execute("SELECT rolname FROM pg_roles WHERE rolsuper") == [
            (session.ADMIN,)
        ]
        assert Path(sandbox.server.socket).stat().st_mode & 0o077 == 0
    assert not sandbox.server.directory.exists()


def test_a_statement_cannot_lift_its_own_time_limit(tmp_path):
    endless = """SET statement_timeout = 0;
        DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(60) FROM shop.orders;
        EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END $$"""
    with pytest.raises(EnvironmentFailure, match=r"query:endless.*more than 3 s"):
        check_impact(tmp_path, ORDERS, {"endless": endless}, statement_timeout=3)


def test_the_time_limit_is_for_each_index_that_is_built_on_rows(tmp_path):
    schema = f"""{ORDERS} CREATE TABLE shop.big (n int); INSERT INTO shop.big SELECT 1;
        CREATE FUNCTION shop.slow(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
            AS 'BEGIN PERFORM pg_sleep(0.2); RETURN $1; END';
        {"CREATE INDEX ON shop.big (shop.slow(n));" * 16}"""
    assert check(tmp_path, schema, statement_timeout=3).state == "verified"


def test_an_endless_result_is_cut_off(monkeypatch):
    monkeypatch.setattr(session, "MAX_ROWS", 1000)
    with empty_sandbox() as sandbox, sandbox.original() as connection:
        reply = connection.run("SELECT generate_series(1, 10000000000)")
        assert (reply.truncated, len(reply.rows)) == (True, 1001)
        assert connection.value("SELECT 1") == "1"


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_kill_9_leaves_no_server_and_no_files():
    owner, directory, _, postmaster = held_sandbox()
    owner.kill()
    owner.communicate()
    eventually(lambda: not directory.exists() and not is_running(postmaster))


DEAF_OWNER = """
import os, signal
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.server import Server
def die_at_once(server):
    print(server._supervisor.pid, server._supervisor.stdout.readline(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
Server._await_start = die_at_once
installation = postgresql.locate(postgresql.default_major())
signals = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
%s
Server(installation, 60)
"""


@pytest.mark.parametrize(
    "deafen",
    [
        "for number in signals: signal.signal(number, signal.SIG_IGN)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signals)",
    ],
    ids=["ignored", "blocked"],
)
def test_a_job_that_hears_no_signal_leaves_nothing_if_killed_as_its_server_starts(deafen):
    done = subprocess.run(
        [sys.executable, "-c", DEAF_OWNER % deafen], stdout=subprocess.PIPE, text=True, check=False
    )
    supervisor, started = done.stdout.split(" ", 1)
    directory = json.loads(started)["directory"]
    try:
        eventually(lambda: not is_running(supervisor))
    except AssertionError:
        os.kill(
            int(Path(directory, "data", "postmaster.pid").read_text().split()[0]), signal.SIGQUIT
        )
        raise
    assert not Path(directory).exists()
    assert directory not in subprocess.check_output(["ps", "-Aww", "-o", "args="], text=True)


def test_the_server_is_started_with_its_signals_in_order(tmp_path):
    """It must hear SIGQUIT before it has set a handler of its own."""
    with zipfile.ZipFile(tmp_path / "cluster", "w") as empty:
        empty.comment = b"0"
    heard = "import signal as s; print(s.getsignal(3) == s.SIG_DFL, s.pthread_sigmask(0, ()))"
    order = {"prefix": "s-", "parent": str(tmp_path), "cluster": str(tmp_path / "cluster")}
    order |= {"command": [sys.executable, "-c", heard], "user": {}}

    def deafen():
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())

    command = [sys.executable, supervising.__file__, json.dumps(order)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=deafen, **pipes) as process:  # noqa: PLW1509
        directory = Path(json.loads(process.stdout.read())["directory"])
        assert (directory / "log").read_text() == "True set()\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a parent-death signal")
def test_killing_the_supervisor_too_stops_the_server_and_the_next_run_sweeps():
    owner, directory, supervisor, postmaster = held_sandbox()
    with empty_sandbox():
        assert directory.exists()  # one that is in use is not swept
    os.kill(supervisor, signal.SIGKILL)
    owner.kill()
    owner.communicate()
    eventually(lambda: not is_running(postmaster))
    with empty_sandbox():
        eventually(lambda: not directory.exists())


def test_with_no_postgresql_on_the_machine_one_is_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("REHEARSAL_PG_PATH", "")
    proof = check(tmp_path, ORDERS)
    assert (proof.state, proof.evidence.postgres_major) == ("verified", postgresql.DEFAULT_MAJOR)


def test_a_block_that_commits_by_itself_is_loaded():
    dump = Dump()
    filling = "DO $$ BEGIN INSERT INTO t VALUES (2); COMMIT; INSERT INTO t VALUES (3); END $$"
    dump.read("m.sql", f"CREATE TABLE t (n int); INSERT INTO t VALUES (1); {filling};")
    snapshot = Snapshot(postgres_major=postgresql.default_major(), steps=tuple(dump.schema))
    with open_sandbox(snapshot, Rows(steps=tuple(dump.rows)), 60) as sandbox:
        assert sandbox.omissions == []
        with sandbox.original() as connection:
            assert connection.value("SELECT sum(n) FROM t") == "6"
