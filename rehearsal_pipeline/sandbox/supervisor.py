"""Own one sandbox server, and remove it when the process that asked for it is gone.

This runs as a script in a session of its own. Its standard input is a pipe from the owner, which
the kernel closes however the owner ends, `kill -9` included.
"""

import ctypes
import fcntl
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from zipfile import ZipFile

DAMAGED = "its archive is damaged."
MEMORY_LIMIT = 4 << 30  # for each server process
STOP_SECONDS = 10  # PostgreSQL gives its own children five
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _IPC_RMID = 1, 36, 0


def _reset_signals() -> None:
    """What `&`, nohup or a job runner ignores or blocks is inherited, by the server too."""
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, lambda *_: sys.exit(1))  # a child starts with the default instead
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # or the server's exit status would be lost
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _confine(supervisor: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # an early SIGQUIT would leave a core file
    if sys.platform == "linux":
        # Should this process be killed too, the server still ends. The next run sweeps its files.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT)
        if os.getppid() != supervisor:  # it was killed before that took effect
            os._exit(1)
        with suppress(ValueError):  # a lower limit is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))


def _read(archive: str) -> Iterator[tuple[str, bytes]]:
    """Each folder and file. Opening one compares its name, and reading it its checksum."""
    try:
        with ZipFile(archive) as files:
            if len(files.infolist()) != int(files.comment):
                raise ValueError("It lists another number of files.")
            for member in files.infolist():
                if member.filename.startswith("/") or ".." in member.filename:
                    raise ValueError(member.filename)
                yield member.filename, files.read(member)
    except Exception:  # zipfile's errors share no base class
        sys.exit(DAMAGED)


def _unpack(archive: str, data: Path, user: dict[str, Any]) -> None:
    """Quicker than `extractall`, which looks for each file's folder."""
    os.umask(0o077)
    for name, content in chain([("/", b"")], _read(archive)):
        path = f"{data}/{name}"
        if name.endswith("/"):
            os.mkdir(path)  # noqa: PTH102
        else:
            with open(path, "xb") as file:  # noqa: PTH123
                file.write(content)
        if user:
            os.chown(path, user["user"], user["group"])


def _serve(directory: Path, order: dict[str, Any]) -> None:
    user = order["user"]
    data = directory / "data"
    _unpack(order["cluster"], data, user)
    if user:
        directory.chmod(0o711)
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(
            [*order["command"], "-D", data, "-k", data],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env={"LC_ALL": "C"},
            preexec_fn=partial(_confine, os.getpid()),  # noqa: PLW1509 (this process has one thread)
            **user,
        )
    try:
        print(json.dumps({"directory": str(directory)}), flush=True)
        while server.poll() is None and not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
    finally:
        server.send_signal(signal.SIGQUIT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(STOP_SECONDS)
        server.kill()  # if it is still there
        if server.wait() < 0 and sys.platform == "linux":
            _clear_after_crash(data)
    # The end of our output tells the owner that the server is gone. Its log is kept until then.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.stdin.read()


def _clear_after_crash(data: Path) -> None:
    """A server that is killed leaves its shared memory, and busy backends that never notice."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            orphan = int(process.name)
            if os.waitpid(orphan, os.WNOHANG)[0] == 0:  # it raises for any that is not our child
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)
    free_shared_memory(data)


def free_shared_memory(data: Path) -> None:
    """Only a segment that this dead server made: since a restart, its id may be another's."""
    with suppress(OSError, IndexError, ValueError):
        lines = (data / "postmaster.pid").read_text().splitlines()
        creator, segment = lines[0], lines[6].split()[1]
        listed = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
        if any((row[1], row[4]) == (segment, creator) for row in listed):
            ctypes.CDLL(None).shmctl(int(segment), _IPC_RMID, None)


def main() -> None:
    _reset_signals()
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
    try:
        main()
    except OSError as error:
        sys.exit(f"{error.filename2 or error.filename or 'The system'}: {error.strerror}.")
