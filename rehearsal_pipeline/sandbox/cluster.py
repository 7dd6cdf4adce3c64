"""A server's files as one archive, from which other servers start.

Each file in it has a checksum, and it is replaced whole, so runs can share it without a lock.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import replacing
from rehearsal_pipeline.programs.conda import cache_directory
from rehearsal_pipeline.programs.postgresql import Installation, server_user
from rehearsal_pipeline.sandbox.session import ADMIN

_INITDB = ("--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "--wal-segsize=1")


def build_of(installation: Installation) -> str:
    """Only servers for which this is the same can share files."""
    program = installation.bin / "postgres"
    return f"{program} {program.stat().st_mtime_ns} {ADMIN} {_INITDB}"


def empty_cluster(installation: Installation, scratch_parent: Path, *, anew: bool = False) -> Path:
    """The output of initdb. Unpacking it is several times quicker than making it."""
    name = short(digest_of(build_of(installation).encode()))
    archive = cache_directory() / f"initdb-{name}.zip"
    if archive.is_file() and not anew:
        return archive
    with tempfile.TemporaryDirectory(prefix="rehearsal-initdb-", dir=scratch_parent) as scratch:
        if user := server_user():
            os.chown(scratch, user["user"], user["group"])
        command = [str(installation.bin / "initdb"), *_INITDB, "-U", ADMIN, f"{scratch}/data"]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd="/", env={}, check=False, **user
        )
        if done.returncode:
            raise EnvironmentFailure(f"initdb failed: {done.stderr.strip()}")
        # The maps of free space and of visible pages are hints, and a quarter of each copy's files.
        data = Path(scratch, "data")
        pack(data, archive, mode=0o644, is_wanted=lambda name: not name.endswith(("_fsm", "_vm")))
    return archive


def pack(
    data: Path,
    archive: Path,
    *,
    mode: int,
    is_wanted: Callable[[str], bool],
    notes: dict[str, str] | None = None,
) -> None:
    """`is_wanted` gets each file's path below `data`. `notes` are further files, by name."""
    with replacing(archive) as draft, ZipFile(draft, "w") as files:
        os.fchmod(draft.fileno(), mode)
        _add_folder(files, str(data), "", is_wanted)
        for name, text in (notes or {}).items():
            files.writestr(name, text)
        files.comment = b"%d" % len(files.infolist())  # a zip's list of files has no checksum


def _add_folder(files: ZipFile, folder: str, place: str, is_wanted: Callable[[str], bool]) -> None:
    # In this order, global/pg_control is no newer than the log in pg_wal.
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name = place + entry.name
        if entry.is_dir():
            files.mkdir(name)
            _add_folder(files, entry.path, f"{name}/", is_wanted)
        elif entry.is_file() and is_wanted(name):
            with open(entry, "rb", buffering=0) as file:  # noqa: PTH123 (there are thousands)
                files.writestr(ZipInfo(name), file.read())
