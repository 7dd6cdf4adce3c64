"""Sandboxes, and the processes that hold them."""

import subprocess
import sys
from pathlib import Path

from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.sandbox import open_sandbox

HOLD_A_SANDBOX = """
import time
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.programs.postgresql import default_major
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
with open_sandbox(Snapshot(postgres_major=default_major()), Rows(), 60) as sandbox:
    print(sandbox.server.directory, sandbox.server._supervisor.pid, flush=True)
    time.sleep(120)
"""


def empty_sandbox(timeout=60):
    return open_sandbox(Snapshot(postgres_major=postgresql.default_major()), Rows(), timeout)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.returncode == 0 and not state.stdout.strip().startswith(b"Z")


def held_sandbox():
    owner = subprocess.Popen(
        [sys.executable, "-c", HOLD_A_SANDBOX], stdout=subprocess.PIPE, text=True
    )
    directory, supervisor = owner.stdout.readline().split()
    postmaster = int(Path(directory, "data", "postmaster.pid").read_text().split()[0])
    assert is_running(postmaster)
    return owner, Path(directory), int(supervisor), postmaster
