"""A server that is used again keeps nothing of the sandbox before, and none outlasts its run."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.sandboxes import empty_sandbox

from rehearsal_pipeline.model.errors import ChangeRejected, EnvironmentFailure
from rehearsal_pipeline.pipeline.history.parallel import in_parallel
from rehearsal_pipeline.sandbox.pool import reusing_servers

TESTS = Path(__file__).parents[1]
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it has one core")
HANGING = """
import time
from rehearsal_pipeline.pipeline.history.parallel import in_parallel
from support.sandboxes import empty_sandbox

def hang():
    with empty_sandbox() as sandbox:
        print(f"{sandbox.server.directory}\\n", end="", flush=True)
        time.sleep(600)

in_parallel([hang, hang])
"""


@contextmanager
def lent():
    with empty_sandbox() as sandbox:
        yield sandbox.server


def test_databases_roles_and_sessions_are_gone():
    with reusing_servers():
        with lent() as first:
            left_open = first.connect("postgres", admin=True)
            left_open.execute("CREATE ROLE someone")
            left_open.execute("CREATE DATABASE something OWNER someone")
        with lent() as again, lent() as beside, left_open:
            assert again is first and beside is not first
            with pytest.raises(EnvironmentFailure):
                left_open.execute("SELECT 1")
            again.admin().execute("CREATE ROLE someone")
            again.admin().execute("CREATE DATABASE something")
    assert not (first.directory.exists() or beside.directory.exists())


def test_a_server_that_cannot_be_made_as_new_or_that_saw_an_error_is_stopped():
    with reusing_servers():
        with lent() as first:
            first.admin().execute("ALTER ROLE ALL SET work_mem = '5MB'")
        with pytest.raises(KeyError), lent() as second:
            raise KeyError
        assert second is not first
        assert not (first.directory.exists() or second.directory.exists())


def fail(error, after=0):
    def task():
        time.sleep(after)
        raise error

    return task


@needs_two_cores
def test_tasks_give_their_results_in_order_or_the_first_one_s_error():
    assert in_parallel([lambda n=n: n for n in range(9)]) == list(range(9))
    with pytest.raises(ChangeRejected, match="^first was rejected"):
        in_parallel([fail(ChangeRejected("first"), after=0.3), fail(KeyError())])
    with pytest.raises(RuntimeError, match="KeyError"):
        in_parallel([int, fail(KeyError())])
    with pytest.raises(EnvironmentFailure, match="was killed"):
        in_parallel([int, lambda: os.kill(os.getpid(), signal.SIGKILL)])


@needs_two_cores
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_the_workers_servers_end_with_the_command(how):
    program = f"import signal; signal.signal(2, signal.default_int_handler)\n{HANGING}"
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": TESTS}
    with subprocess.Popen([sys.executable, "-c", program], text=True, **streams) as command:
        folders = [Path(command.stdout.readline().strip()) for _ in range(2)]
        assert all(folder.name and folder.exists() for folder in folders)
        command.send_signal(how)
    deadline = time.monotonic() + 60
    while any(folder.exists() for folder in folders):
        assert time.monotonic() < deadline
        time.sleep(0.05)
