"""Start and stop a private PostgreSQL server."""

import fcntl
import json
import os
import select
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.programs.postgresql import Installation, server_user
from rehearsal_pipeline.sandbox import supervisor
from rehearsal_pipeline.sandbox.cluster import empty_cluster
from rehearsal_pipeline.sandbox.load_plan import Loaded
from rehearsal_pipeline.sandbox.session import ADMIN, OPERATOR, Session, is_ready
from rehearsal_pipeline.sql.names import quote

PREFIX = "rehearsal-sandbox-"
ORIGINAL = "original"  # the database that the source is loaded into
START_SECONDS = 60
_LONGEST_PARENT = 50  # a socket's path has room for about 100 bytes
_IN_MEMORY, _SPARE_BYTES = Path("/dev/shm"), 4096 * MIB
_COPIES = 16  # of its database at once, at the most
_LEAST_FREE_BYTES = MIB  # one file of its write-ahead log
_NOT_YET = "the database system is "  # starting up, or recovering from its archive
_SESSIONS_IN = """FROM pg_stat_get_activity(NULL)
    WHERE datid = (SELECT oid FROM pg_database WHERE datname = $1)"""
_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "restart_after_crash": "off",  # it would come back without its latest commits
    "autovacuum": "off",
    "jit": "off",
    "max_parallel_workers": "0",
    "max_logical_replication_workers": "0",
    "max_connections": "64",
    "max_locks_per_transaction": "640",
    "shared_buffers": "48MB",  # the system's own cache holds the rest
    "min_wal_size": "2MB",
    "wal_recycle": "off",  # a file of the log that is used again has old rows at its end
    "dynamic_shared_memory_type": "mmap",
    "temp_file_limit": "2GB",
    "log_min_messages": "fatal",
    "log_min_error_statement": "panic",  # statements may hold rows
    "lc_messages": "C",
    "timezone": "UTC",
}


class DidNotStart(EnvironmentFailure):
    """The server was never ready."""


class Server:
    """Listens on a socket in a folder that only its own user can enter."""

    def __init__(
        self,
        installation: Installation,
        timeout: float,
        size: int | None = None,
        archive: Path | None = None,
    ) -> None:
        """Given the `size` that a database may reach, it is kept in memory if there is ample room.

        It starts from the files in `archive`, or else empty.
        """
        self.installation, self.timeout = installation, timeout
        self.loaded: Loaded | None = None  # what ORIGINAL holds, until somebody enters it
        self.is_used = False  # by an earlier sandbox
        self._admin: Session | None = None
        self._cache: dict[object, Any] = {}
        parent = place_for(size)
        for place in (_scratch_parent(), _IN_MEMORY):
            _sweep(place)
        try:
            self._start(archive or empty_cluster(installation, parent), parent)
        except DidNotStart as error:
            if archive or not str(error).endswith(supervisor.DAMAGED):
                raise
            self._start(empty_cluster(installation, parent, anew=True), parent)

    def _start(self, archive: Path, parent: Path) -> None:
        options = [part for item in _SETTINGS.items() for part in ("-c", "=".join(item))]
        order = {
            "prefix": PREFIX,
            "parent": str(parent),
            "cluster": str(archive),
            "command": [str(self.installation.bin / "postgres"), *options],
            "user": server_user(),
        }
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, json.dumps(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
        )
        try:
            self.directory = self._await_start()
        except BaseException:
            self.stop()
            raise

    @property
    def socket(self) -> str:
        return str(self.directory / "data")

    @property
    def is_in_memory(self) -> bool:
        return self.directory.parent == _IN_MEMORY != _scratch_parent()

    def connect(self, database: str, *, admin: bool = False) -> Session:
        if database == ORIGINAL:
            self.loaded = None
        session = Session(self.socket, database, ADMIN if admin else OPERATOR, self.timeout)
        session.of_server = self._cache
        return session

    def admin(self) -> Session:
        """One connection for making and dropping databases, which is most of what connects."""
        if self._admin is None:
            self._admin = self.connect("postgres", admin=True)
        self._admin.timeout = self.timeout
        return self._admin

    def copy_database(self, template: str, name: str) -> None:
        self._await_leaving(template)
        strategy = "STRATEGY file_copy" if self.installation.major >= 15 else ""
        self.admin().execute(
            f"CREATE DATABASE {name} OWNER {OPERATOR} TEMPLATE {template} {strategy}"
        )

    def drop_database(self, name: str) -> None:
        self.admin().execute(f"SELECT pg_terminate_backend(pid) {_SESSIONS_IN}", [name])
        self._await_leaving(name)
        self.admin().execute(f"DROP DATABASE IF EXISTS {quote(name)} WITH (FORCE)")

    def _await_leaving(self, database: str) -> None:
        """A closed session takes a moment to end. PostgreSQL would wait 100 ms for it."""
        for _ in range(100):
            if not self.admin().execute(f"SELECT pid {_SESSIONS_IN}", [database]):
                return
            time.sleep(0.001)

    def dump(self, database: str, *options: str) -> str:
        command = [str(self.installation.bin / "pg_dump"), *options, "--encoding=UTF8"]
        command += ["--host", self.socket, "--port=5432", "--username", ADMIN, database]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", env={}, check=False)
        if done.returncode:
            raise EnvironmentFailure(f"pg_dump failed in the sandbox: {done.stderr.strip()}")
        return done.stdout

    def dump_schema(self, database: str) -> list[str]:
        keyed = ("\\restrict ", "\\unrestrict ")  # their key is new in every dump
        # No sandbox has the other two, and looking for them takes a tenth of the time.
        options = ("--schema-only", "--no-security-labels", "--no-subscriptions")
        lines = self.dump(database, *options).splitlines()
        return [line for line in lines if not line.startswith(keyed)]

    def require_room(self) -> None:
        disk = shutil.disk_usage(place := self.directory.parent)
        if disk.total and disk.free < _LEAST_FREE_BYTES:  # some file systems give no figures
            raise EnvironmentFailure(
                f"The disk that holds the sandbox, in {place}, is full. Make room, or set TMPDIR."
            )

    def begin_to_stop(self) -> None:
        if self._admin:
            self._admin.close()
        if self._supervisor.stdin:
            self._supervisor.stdin.close()
            self._supervisor.stdin = None

    def stop(self) -> None:
        self.begin_to_stop()
        self._supervisor.communicate()

    def _await_start(self) -> Path:
        assert self._supervisor.stdout
        line = self._supervisor.stdout.readline()
        if not line.startswith("{"):
            cause = (line + self._supervisor.stdout.read()).strip().rpartition("\n")[2]
            raise DidNotStart(f"The sandbox could not be set up: {cause}")
        directory = Path(json.loads(line)["directory"])
        deadline = time.monotonic() + START_SECONDS
        while not is_ready(str(directory / "data")):
            has_ended = select.select([self._supervisor.stdout], [], [], 0.003)[0]
            log = (directory / "log").read_text(errors="replace")
            errors = [e for e in log.splitlines() if "FATAL" in e and _NOT_YET not in e]
            if errors or has_ended or time.monotonic() > deadline:
                mute = f"it ended without a word. Check that {directory.parent} has room."
                cause = " ".join(errors) or log or (mute if has_ended else "it gave no answer.")
                raise DidNotStart(f"The sandbox did not start: {cause}")
        return directory


def place_for(size: int | None) -> Path:
    return _IN_MEMORY if size is not None and _has_memory_to_spare(size) else _scratch_parent()


def _scratch_parent() -> Path:
    preferred = Path(tempfile.gettempdir()).resolve()
    open_to_all = all(p.stat().st_mode & stat.S_IXOTH for p in (preferred, *preferred.parents))
    fits = len(os.fsencode(preferred)) <= _LONGEST_PARENT and "," not in str(preferred)
    return preferred if fits and (open_to_all or not server_user()) else Path("/tmp")


def _has_memory_to_spare(size: int) -> bool:
    if "TMPDIR" in os.environ or not os.access(_IN_MEMORY, os.W_OK):
        return False
    return shutil.disk_usage(_IN_MEMORY).free > _SPARE_BYTES + _COPIES * size


def _sweep(parent: Path) -> None:
    """Remove sandboxes whose supervisor was killed along with its owner."""
    for directory in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if directory.lstat().st_uid == os.geteuid() and (directory / "data").exists():
                with (directory / "lock").open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    supervisor.free_shared_memory(directory / "data")
                    shutil.rmtree(directory)
