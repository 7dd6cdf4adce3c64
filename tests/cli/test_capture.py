"""The command that `capture` runs: what it can reach, and what is left when it fails."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest
from support.sandboxes import is_running

pytestmark = pytest.mark.fresh_servers

CONNECT = "import os, psycopg; db = psycopg.connect(autocommit=True); "
NAMES = ["after.sql", "migration.sql", "queries.sql"]


def capture(cli, folder, program, *flags, env=None):
    return cli(
        folder, "capture", *flags, "--out", "out", "--", sys.executable, "-c", program, env=env
    )


def written(folder):
    return sorted(path.name for path in folder.glob("out/*"))


def test_only_a_command_that_succeeds_in_the_sandbox_leaves_files(cli, tmp_path):
    # The mistaken addresses lead only to this test's own folder.
    inherited = {
        "PGSERVICE": "production",
        "PGOPTIONS": "-c search_path=nowhere",
        "TEST_DATABASE_URL": f"postgresql:///shop?host={tmp_path}",
    }
    program = (
        "psycopg.connect(os.environ['TEST_DATABASE_URL']).close(); db.execute('CREATE TABLE t ()')"
    )
    done = capture(cli, tmp_path, CONNECT + program, env=inherited)
    assert (done.returncode, written(tmp_path)) == (0, NAMES), done.stderr
    assert "TEST_DATABASE_URL" in done.stderr

    done = capture(cli, tmp_path, "", "--source", "out/after.sql")
    assert (done.returncode, written(tmp_path)) == (2, NAMES)
    assert "is a source" in done.stderr

    done = capture(cli, tmp_path, CONNECT + "db.execute('CREATE TABLE t ()'); exit(7)")
    assert (done.returncode, written(tmp_path)) == (2, [])
    assert "status 7" in done.stderr

    done = capture(cli, tmp_path, "pass")
    assert (done.returncode, written(tmp_path)) == (2, [])
    assert "sent nothing" in done.stderr

    done = cli(tmp_path, "capture", "--out", "out", "./no-such-program", "--verbose")
    assert (done.returncode, written(tmp_path)) == (2, [])
    assert "Cannot run ./no-such-program" in done.stderr


def test_a_file_of_the_users_own_is_not_replaced(cli, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "queries.sql").write_text("SELECT 1;")
    done = capture(cli, tmp_path, "pass")
    assert done.returncode == 2
    assert (tmp_path / "out" / "queries.sql").read_text() == "SELECT 1;"


def test_the_port_needs_its_password_and_goes_with_the_server_after_kill_9(tmp_path):
    program = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); input()"
    command = [sys.executable, "-m", "rehearsal_pipeline", "capture", "--out", "out", "--"]
    with subprocess.Popen(
        [*command, sys.executable, "-c", program],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as owner:
        try:
            given = json.loads(owner.stdout.readline())
            directory = Path(given["PGPASSFILE"]).parent
            postmaster = int((directory / "data" / "postmaster.pid").read_text().split()[0])
            with pytest.raises(psycopg.OperationalError, match="password is not"):
                psycopg.connect(given["DATABASE_URL"], password="mistyped")
            with psycopg.connect(given["DATABASE_URL"], user="postgres") as connection:
                assert connection.execute("SHOW is_superuser").fetchone() == ("off",)
        finally:
            owner.kill()
    deadline = time.monotonic() + 60
    while (is_running(postmaster) or directory.exists()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(postmaster)
    assert not directory.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((given["PGHOST"], int(given["PGPORT"])))
    assert written(tmp_path) == []
