"""Run the real command in a process of its own, in which something goes wrong."""

import multiprocessing
import os
import pkgutil
import resource
import signal
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Each process is forked from one that has only imported these, which saves seconds every time.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "rehearsal_pipeline.cli.main",
        "rehearsal_pipeline.defs.in_process",
        "rehearsal_pipeline.catalog.client.files",
        "rehearsal_pipeline.catalog.decisions",
        "dagster._core.storage.runs",
        "dagster._core.storage.event_log",
        "dagster._core.storage.schedules",
    ]
)


class Command:
    """`rehearsal ARGUMENTS`, with `scratch` as its TMPDIR. `fault` is called in it first."""

    def __init__(self, project, scratch, *arguments, fault=None):
        self._output = Path(tempfile.mkdtemp(dir=project.root.parent), "output")
        self._output.touch()
        given = (project.root, scratch, arguments, fault, self._output)
        self._process = _FORKS.Process(target=_main, args=given)
        self._process.start()

    @property
    def output(self):
        return self._output.read_text()

    def wait(self):
        """Its exit status, and all that it printed."""
        self._process.join()
        return self._process.exitcode, self.output


def _main(root, scratch, arguments, fault, output):
    from rehearsal_pipeline.cli.main import main

    os.chdir(root)
    os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    with output.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["rehearsal", *arguments]
    if fault:
        fault()
    main()


@dataclass
class During:
    """Do something in a stage, just before it first calls `function`."""

    stage: str
    function: str
    action: object

    def __call__(self):
        from rehearsal_pipeline.defs import assets

        run_stage = assets.run_stage

        def armed(workspace, change, stage):
            if stage == self.stage:
                before(self.function, self.action)
            return run_stage(workspace, change, stage)

        assets.run_stage = armed


def before(function, action, replace=setattr):
    path, _, name = function.rpartition(".")
    owner = pkgutil.resolve_name(path)
    original = getattr(owner, name)

    def once(*arguments, **options):
        setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    replace(owner, name, once)


def die(note):
    note.write_text(" ".join(map(str, descendants(os.getpid()))))
    os.kill(os.getpid(), signal.SIGKILL)


def limit_files(size):
    """The kernel then refuses to write past it, here and in every process started from here."""
    sys.dont_write_bytecode = True  # Python would keep a file of bytecode that was cut short
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _parents():
    """Of each living process."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                found[int(path.parent.name)] = int(parent)
    return found


def descendants(pid):
    parents, found = _parents(), [pid]
    for ancestor in found:
        found += [child for child, parent in parents.items() if parent == ancestor]
    return found[1:]


def living(pids):
    return _parents().keys() & set(pids)


def segments_of(pid):
    """The System V shared memory that this process made."""
    rows = (line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:])
    return [row[1] for row in rows if int(row[4]) == pid]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
