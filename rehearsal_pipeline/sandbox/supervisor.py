"""Own one sandbox server, and remove it when the process that asked for it is gone.

This runs as a script in a session of its own. Its standard input is a pipe from the owner, which
the kernel closes however the owner ends, `kill -9` included.
"""

import ctypes
import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

MEMORY_LIMIT = 4 << 30  # for each server process
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _IPC_RMID = 1, 36, 0


def _confine() -> None:
    if sys.platform == "linux":
        # Should this process be killed too, the server still ends. The next run sweeps its files.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT)
        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))


def _serve(directory: Path, order: dict[str, Any]) -> None:
    user = order["user"]
    data = directory / "data"
    shutil.copytree(order["cluster"], data)
    if user:
        directory.chmod(0o711)
        for path in (data, *data.rglob("*")):
            os.chown(path, user["user"], user["group"])
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(
            [*order["command"], "-D", data, "-k", data],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={"LC_ALL": "C"},
            preexec_fn=_confine,  # noqa: PLW1509 (this process has one thread)
            **user,
        )
    try:
        print(json.dumps({"directory": str(directory)}), flush=True)
        sys.stdin.read()
    finally:
        server.send_signal(signal.SIGQUIT)
        if server.wait() < 0 and sys.platform == "linux":
            _clear_after_crash(data)


def _clear_after_crash(data: Path) -> None:
    """A server that is killed leaves its shared memory, and busy backends that never notice."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            orphan = int(process.name)
            if os.waitpid(orphan, os.WNOHANG)[0] == 0:  # it raises for any that is not our child
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
    with suppress(OSError, IndexError, ValueError):
        segment = int((data / "postmaster.pid").read_text().splitlines()[6].split()[1])
        ctypes.CDLL(None).shmctl(segment, _IPC_RMID, None)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)  # the server's orphans become ours
    order = json.loads(sys.argv[1])
    directory = Path(tempfile.mkdtemp(prefix=order["prefix"], dir=order["parent"]))
    try:
        with (directory / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _serve(directory, order)
    finally:
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main()
