"""The output of initdb, kept in the cache because copying it is several times quicker."""

import os
import shutil
import subprocess
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.programs.conda import cache_directory
from rehearsal_pipeline.programs.postgresql import Installation, server_user
from rehearsal_pipeline.sandbox.session import ADMIN
from rehearsal_pipeline.sandbox.supervisor import copy_cluster

_INITDB = ("--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "--wal-segsize=1")


def empty_cluster(installation: Installation, scratch_parent: Path) -> Path:
    """Each build of PostgreSQL has its own. One that is damaged is made again."""
    program = installation.bin / "postgres"
    build = f"{program} {program.stat().st_mtime_ns} {ADMIN} {_INITDB}"
    cluster = cache_directory() / f"initdb-{short(digest_of(build.encode()))}"
    checksum = cluster.with_suffix(".checksum")
    with FileLock(f"{cluster}.lock"):
        with suppress(OSError):
            if checksum.read_bytes() == b"%d" % _checksum(str(cluster)):
                return cluster
        shutil.rmtree(cluster, ignore_errors=True)
        _make(cluster, installation, scratch_parent)
        checksum.write_bytes(b"%d" % _checksum(str(cluster)))
    return cluster


def _make(cluster: Path, installation: Installation, scratch_parent: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="rehearsal-initdb-", dir=scratch_parent) as scratch:
        if user := server_user():
            os.chown(scratch, user["user"], user["group"])
        command = [str(installation.bin / "initdb"), *_INITDB, "-U", ADMIN, f"{scratch}/data"]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd="/", env={}, check=False, **user
        )
        if done.returncode:
            raise EnvironmentFailure(f"initdb failed: {done.stderr.strip()}")
        copy_cluster(Path(scratch, "data"), cluster)


def _checksum(folder: str, so_far: int = 0) -> int:
    """Of names and contents. It is a quick one, since it looks for accidents at every start."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        so_far = zlib.crc32(os.fsencode(entry.name), so_far)
        if entry.is_dir():
            so_far = _checksum(entry.path, so_far)
        else:
            so_far = zlib.crc32(Path(entry.path).read_bytes(), so_far)
    return so_far
