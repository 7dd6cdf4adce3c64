"""The two sides of each comparison: a PostgreSQL that is run by hand, and `rehearsal`."""

import compileall
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import rehearsal_pipeline
from rehearsal_pipeline.programs import postgresql


def compile_package():
    """As installing it does."""
    compileall.compile_dir(rehearsal_pipeline.__path__[0], quiet=1)


@contextmanager
def fresh_server():
    """With fsync off, as the sandbox has it. Yields its DSN, and the folder of its programs."""
    programs, user = postgresql.locate(postgresql.default_major()).bin, postgresql.server_user()
    home = tempfile.mkdtemp(prefix="by-hand-", dir="/tmp")
    if user:
        os.chown(home, user["user"], user["group"])

    def run(program, *arguments):
        command = [programs / program, "-D", f"{home}/data", *arguments]
        subprocess.run(command, cwd="/", stdout=subprocess.DEVNULL, check=True, **user)

    options = f"-k {home} -c listen_addresses= -c fsync=off -c wal_level=logical"
    run("initdb", "--no-sync", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C")
    run("pg_ctl", "start", "-w", "-l", f"{home}/log", "-o", options)
    try:
        yield f"postgresql:///postgres?host={home}&user=postgres", programs
    finally:
        run("pg_ctl", "stop", "-m", "immediate")
        shutil.rmtree(home)


def through_psql(*arguments):
    """What psql says on standard error, in a server of its own."""
    with fresh_server() as (dsn, programs):
        command = [programs / "psql", "-Xq", "-d", dsn, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def memory_of(pid):
    """Of a process and all below it, in MB. Shared pages are divided among their users."""
    try:
        size = re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        below = [
            c
            for path in Path(f"/proc/{pid}/task").glob("*/children")
            for c in path.read_text().split()
        ]
    except OSError:
        return 0
    return (int(size[1]) / 1024 if size else 0) + sum(map(memory_of, below))


def files_in_memory(others):
    """In MB. A sandbox may keep its databases in /dev/shm, which no process is charged for."""
    return (shutil.disk_usage("/dev/shm").used - others) / 2**20


def cold_and_warm(folder, *arguments):
    """The times of a check with an empty cache of schemas and of the next one, and their JSON."""
    with tempfile.TemporaryDirectory() as cache:
        run = partial(check, folder, *arguments, cache=cache)
        (cold, (shown, _)), (warm, (again, _)) = timed(run), timed(run)
    assert shown == again, "The cache changed the answer."
    return cold, warm, shown


def report(name, runs):
    """Each run has the times by hand, cold and warm. Returns the median of the cold ones."""
    hand, cold, warm = map(statistics.median, zip(*runs, strict=True))
    ratios = [statistics.median(run[side] / run[0] for run in runs) for side in (1, 2)]
    print(
        f"{name}: by hand {hand:.1f} s; check {cold:.1f} s with the cache cold "
        f"({ratios[0]:.2f} times), {warm:.1f} s with it warm ({ratios[1]:.2f} times)",
        flush=True,
    )
    return cold


def check(folder, *arguments, weigh_every=None, cache=None):
    """Its JSON and the most memory that it and its PostgreSQL took, if that is weighed.

    Weighing takes time from it, so a run that is timed is weighed seldom or never. Without a
    `cache` of schemas, it gets an empty one.
    """
    if cache is None:
        with tempfile.TemporaryDirectory() as empty:
            return check(folder, *arguments, weigh_every=weigh_every, cache=empty)
    command = [sys.executable, "-m", "rehearsal_pipeline", "check", *arguments, "--json"]
    others = shutil.disk_usage("/dev/shm").used
    environment = os.environ | {"REHEARSAL_SCHEMA_CACHE": cache}
    process = subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    ended, sizes = threading.Event(), [0]

    def watch():
        while weigh_every and not ended.wait(weigh_every):
            sizes.append(memory_of(process.pid) + files_in_memory(others))

    threading.Thread(target=watch).start()
    shown, said = process.communicate()
    ended.set()
    assert process.returncode in (0, 1), said.decode()
    return json.loads(shown), max(sizes)


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result
