"""Sandboxes, and the processes that hold them."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.sandbox.loader import Loader
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sandbox.stand_ins.supply import snapshot_of
from rehearsal_pipeline.sql.files.dump import Dump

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


def sandbox_of(*files):
    """With these texts as its source, one after another."""
    dump = Dump()
    for number, text in enumerate(files):
        dump.read(f"{number}.sql", text)
    snapshot, _ = snapshot_of(dump, postgresql.default_major())
    return open_sandbox(snapshot, Rows(steps=tuple(dump.rows)), 60)


def contents_of(sandbox):
    """All that a load leaves. The original stays as it is."""
    with sandbox.brief_copy() as session:
        dump = sandbox.server.dump(session.database).splitlines()
        roles = session.execute("SELECT rolname, rolconfig FROM pg_roles ORDER BY 1")
    lines = [line for line in dump if "restrict " not in line]
    return lines, roles, sandbox.omissions, sandbox.remarks, sandbox.roles


@contextmanager
def noting_loads():
    """The files that are loaded meanwhile."""
    loaded, apply = [], Loader._apply

    def noted(loader, steps, **options):
        loaded.append(steps[-1].where.partition(":")[0])
        apply(loader, steps, **options)

    with patch.object(Loader, "_apply", noted):
        yield loaded
