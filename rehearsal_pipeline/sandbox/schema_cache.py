"""Servers with a schema loaded, kept between runs by the digest of what was loaded.

An entry ends before the first file that has a statement about rows, so it holds none. The cache
only saves time: whatever goes wrong with it, the schema is loaded from its source.
"""

import logging
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from rehearsal_pipeline.model.base import ENGINE_VERSION, Frozen, digest_of, short
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.programs.postgresql import Installation
from rehearsal_pipeline.sandbox.cluster import build_of, pack
from rehearsal_pipeline.sandbox.load_plan import Loaded, LoadPlan
from rehearsal_pipeline.sandbox.server import ORIGINAL, Server
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

log = logging.getLogger(__name__)

LEAST_STATEMENTS = 250  # fewer are loaded in the time that starting from an entry takes
MAX_ENTRIES, MAX_BYTES = 8, 2048 * MIB
_NOTE = "rehearsal.json"
_OF_A_RUNNING_SERVER = ("postmaster.", ".s.PGSQL", "pg_dynshmem/", "pg_stat", _NOTE)
_HAS_ROWS = f"""SELECT EXISTS (SELECT FROM pg_largeobject_metadata) OR EXISTS (
    SELECT FROM pg_class c WHERE oid >= {FIRST_USER_OID} AND relkind IN ('r', 'm')
      AND pg_relation_size(oid) > 0 AND NOT EXISTS (SELECT FROM pg_depend
        WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e'))"""
# The next machine may have what these lacked.
_OF_THE_MACHINE = re.compile(r"(?i)\b(collat|text\s+search\b)")
_COLLATION_VERSIONS = f"""SELECT pg_collation_actual_version(oid) FROM pg_collation
    WHERE oid >= {FIRST_USER_OID}
      OR oid IN (SELECT refobjid FROM pg_depend
                 WHERE refclassid = 'pg_collation'::regclass AND objid <> 0)
    ORDER BY oid"""
_DATABASE_COLLATION_VERSION = """SELECT pg_database_collation_actual_version(oid) FROM pg_database
    WHERE datname = current_database()"""


class _Note(Frozen):
    """What an entry says of itself."""

    name: str
    collation_versions: str  # PostgreSQL copies no database once its library has changed
    loaded: Loaded


def folder() -> Path | None:
    """Apart from the other cache, which people share because it holds nothing of theirs."""
    configured = os.environ.get("REHEARSAL_SCHEMA_CACHE")
    if configured is not None:
        return Path(configured).absolute() if configured else None
    try:
        return platformdirs.user_cache_path("rehearsal-schemas")
    except RuntimeError:  # the user has no home, as in some containers
        return None


def best_entry(installation: Installation, plan: LoadPlan, done: int) -> Path | None:
    """The one with the most files, if it saves enough over a server that has `done` of them."""
    place = folder()
    if place is None or plan.statements(done, len(plan.files)) < LEAST_STATEMENTS:
        return None
    prefix, present = _prefix(installation, plan), set[str]()
    with suppress(OSError):
        present = {path.name for path in place.iterdir()}
    for digest, number in reversed(plan.starts.items()):
        if (name := _name(prefix, digest)) in present:
            return place / name if plan.statements(done, number) >= LEAST_STATEMENTS else None
    return None


def start_from(
    entry: Path, installation: Installation, plan: LoadPlan, timeout: float
) -> Server | None:
    """None if the entry is damaged, stale or another's, and then it is removed."""
    server = None
    try:
        server = Server(installation, timeout, plan.size, entry)
        note = _Note.model_validate_json(Path(server.socket, _NOTE).read_bytes())
        with server.connect(ORIGINAL, admin=True) as admin:
            is_current = note == _note(server, plan, note.loaded, admin)
        if is_current and entry.name == note.name:
            server.loaded = note.loaded
            with suppress(OSError):
                os.utime(entry)
            log.info("Starting from a cached schema")
            return server
    except (EnvironmentFailure, OSError, ValueError):
        log.debug("A cached schema could not be used", exc_info=True)
    if server:
        server.stop()
    with suppress(OSError):
        entry.unlink()
    return None


def files_worth_keeping(server: Server, plan: LoadPlan, done: int) -> int:
    """0 for none. The log of a server that was used before may still have somebody's rows."""
    number = sum(not file.has_rows for file in plan.files)
    is_worth = plan.statements(done, number) >= LEAST_STATEMENTS
    return number if is_worth and folder() and not server.is_used else 0


def keep(server: Server, plan: LoadPlan, loaded: Loaded, admin: Session) -> None:
    """`admin` is in the loaded database, where nothing else runs."""
    place = folder()
    lacks_something = loaded.remarks or any(_OF_THE_MACHINE.search(o.sql) for o in loaded.omissions)
    if place is None or lacks_something or admin.value(_HAS_ROWS) == "t":
        return
    note = _note(server, plan, loaded, admin)
    admin.execute("SELECT pg_switch_wal()")  # the log so far may have rows that came and went
    admin.execute("CHECKPOINT")
    [(first, last)] = admin.execute(
        "SELECT redo_wal_file, pg_walfile_name(pg_current_wal_lsn()) FROM pg_control_checkpoint()"
    )

    def is_wanted(name: str) -> bool:
        if name.startswith("pg_wal/"):
            return f"pg_wal/{first}" <= name <= f"pg_wal/{last}"
        return not name.startswith(_OF_A_RUNNING_SERVER)

    notes = {_NOTE: note.model_dump_json()}
    try:
        place.mkdir(0o700, parents=True, exist_ok=True)
        pack(Path(server.socket), place / note.name, mode=0o600, is_wanted=is_wanted, notes=notes)
        _remove_oldest(place)
    except OSError:
        log.debug("The schema could not be cached", exc_info=True)


def _note(server: Server, plan: LoadPlan, loaded: Loaded, admin: Session) -> _Note:
    versions = admin.execute(_COLLATION_VERSIONS)
    if server.installation.major >= 15:
        versions += admin.execute(_DATABASE_COLLATION_VERSION)
    name = _name(_prefix(server.installation, plan), loaded.digest)
    return _Note(name=name, collation_versions=str(versions), loaded=loaded)


def _remove_oldest(place: Path) -> None:
    entries = sorted(place.glob("schema-*.zip"), key=lambda path: -path.stat().st_mtime_ns)
    size = 0
    for number, entry in enumerate(entries):
        size += entry.stat().st_size
        if number and (number >= MAX_ENTRIES or size > MAX_BYTES):
            entry.unlink(missing_ok=True)


def _name(prefix: str, digest: str) -> str:
    return f"schema-{prefix}-{digest[:32]}.zip"


def _prefix(installation: Installation, plan: LoadPlan) -> str:
    """Of all that decides a load, other than its source."""
    controls = [installation.control_file(extension.name) for extension in plan.extensions]
    extensions = [path and path.stat().st_mtime_ns for path in controls]
    return short(digest_of(f"{build_of(installation)} {extensions} {_own_code()}".encode()))


@cache
def _own_code() -> str:
    here = Path(__file__).parent
    paths = sorted([*here.glob("*.py"), *here.parent.glob("sql/files/*.py")])
    return f"{ENGINE_VERSION} {digest_of(b''.join(path.read_bytes() for path in paths))}"
