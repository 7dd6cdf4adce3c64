"""Run `rehearsal` and dbt in processes of their own without importing them each time.

Importing takes them several seconds, which is more than most commands need. So a parent process
imports one of them once, and forks for each command. The test runs `client.py` in place of the
program. The fork takes over the client's arguments, environment, folder and standard streams, and
the client ends with the fork's exit status.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).parent


class Preloaded:
    """One of the programs in `parent.py`. Its parent starts when it is first needed."""

    def __init__(self, program, environment):
        self._program, self._environment = program, environment
        self._client, self._lock = None, threading.Lock()

    @property
    def script(self):
        """For Python to run, with the program's arguments."""
        with self._lock:
            if self._client is None:
                self._client = self._start()
        return str(self._client)

    def _start(self):
        folder = Path(tempfile.mkdtemp(prefix="rehearsal-test-", dir="/tmp"))
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(folder / "socket"))
            listener.listen()
            parent = subprocess.Popen(
                [sys.executable, "-P", HERE / "parent.py", self._program, str(listener.fileno())],
                cwd=folder,
                env=self._environment(),
                stdin=subprocess.PIPE,  # it ends when this closes
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
            )
        atexit.register(_stop, parent, folder)
        return shutil.copy(HERE / "client.py", folder)


def _stop(parent, folder):
    parent.terminate()
    parent.communicate()
    shutil.rmtree(folder)


def _dbt_environment():
    """As bare as the one that Rehearsal gives dbt."""
    fixed = {"DO_NOT_TRACK": "1", "PYTHONUTF8": "1", "PYTHONHASHSEED": "0", "TZ": "UTC"}
    return fixed | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}


REHEARSAL = Preloaded("rehearsal", os.environ.copy)
DBT = Preloaded("dbt", _dbt_environment)


class ForkedDbtWorker:
    """Stands in for the module `dbt.worker`, whose file Rehearsal runs."""

    @property
    def __file__(self):
        return DBT.script
