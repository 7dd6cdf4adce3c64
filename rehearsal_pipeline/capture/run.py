"""One capture, from the sources to the files."""

import logging
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rehearsal_pipeline.capture import files
from rehearsal_pipeline.capture.after_dump import dump_with_rows
from rehearsal_pipeline.capture.environment import (
    Address,
    environment_for,
    forget_libpq_variables,
    redirected,
)
from rehearsal_pipeline.capture.migration_script import not_captured
from rehearsal_pipeline.capture.proxy import HOST, Proxy
from rehearsal_pipeline.capture.query_list import render_queries
from rehearsal_pipeline.capture.recording import Recording
from rehearsal_pipeline.capture.unseen_rows import Unseen
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.programs import postgresql
from rehearsal_pipeline.report.wording import listed
from rehearsal_pipeline.sandbox.pg_dump import compare_dumps, dump_statements
from rehearsal_pipeline.sandbox.sandbox import Sandbox, open_sandbox
from rehearsal_pipeline.sandbox.session import OPERATOR, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.stages.evidence.sources import gather
from rehearsal_pipeline.workspace.settings import Settings

log = logging.getLogger(__name__)

DATABASE = "rehearsal"
_UNTRUSTED_EXTENSIONS = """SELECT extname FROM pg_extension JOIN pg_available_extension_versions
    ON (name, version) = (extname, extversion) WHERE superuser AND NOT trusted"""
# Those of programs that the command left running.
_END_SESSIONS = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = '{OPERATOR}' AND datname <> $1"""


class CommandFailed(InvalidInput):
    """The user's command could not be run, failed, or never used the sandbox."""


class NotReproduced(EnvironmentFailure):
    """What was recorded does not lead to the schema that the command left."""


@dataclass(frozen=True)
class Captured:
    transactions: int
    queries: int
    remarks: list[str]


def capture(command: Sequence[str], settings: Settings, out: Path) -> Captured:
    files.clear(out, [settings.path(name) for name in settings.source if not is_dsn(name)])
    snapshot, rows = _sources(settings)
    forget_libpq_variables()  # they were for a live source
    with open_sandbox(snapshot, rows, settings.statement_timeout) as sandbox:
        _prepare(sandbox)
        # This session starts first, so that no ALTER ROLE of the command's applies to it.
        with sandbox.copy() as replay:
            with closing(Recording(sandbox.server, DATABASE)) as recording:
                password = _run(command, sandbox, recording)
            with sandbox.server.connect("postgres", admin=True) as admin:
                admin.execute(_END_SESSIONS, [replay.database])
            if not (recording.is_main_replaced or recording.script.lost):
                _require_reproduced(sandbox, replay, recording.script.text)
        with sandbox.original() as original:
            unseen = list(recording.rows_sought.unseen(original))
        current, earlier = recording.queries()
        remarks = [*_remarks(sandbox, recording, len(earlier)), *map(_of_unseen_rows, unseen)]
        gaps = (f"\n{not_captured(_of_unseen_rows(rows))}\n" for rows in unseen)
        texts = {
            files.MIGRATION: recording.script.text + "".join(gaps),
            files.QUERIES: render_queries(current),
            files.AFTER: dump_with_rows(sandbox, DATABASE) if recording.exists(DATABASE) else "",
        }
    files.write(out, texts, password)
    return Captured(recording.script.transactions, len(current), remarks)


def _sources(settings: Settings) -> tuple[Snapshot, Rows]:
    if not settings.source:
        return Snapshot(postgres_major=settings.pg_version or postgresql.default_major()), Rows()
    source = gather(None, settings, None, None)
    for remark in source.remarks:
        log.info("%s", remark)
    if source.snapshot.steps and not source.rows:
        log.info("The sources have no rows, so a migration tool will think that nothing has run.")
    return source.snapshot, source.rows


def _prepare(sandbox: Sandbox) -> None:
    """Make the command's database, and let it make others that are as capable."""
    server = sandbox.server
    with server.connect("postgres", admin=True) as admin:
        admin.execute(f"ALTER DATABASE {sandbox.new_database()} RENAME TO {DATABASE}")
        admin.execute(f"GRANT CREATE ON DATABASE {DATABASE} TO PUBLIC")
        admin.execute(f"ALTER ROLE {OPERATOR} CREATEDB")
    with server.connect(DATABASE, admin=True) as admin:
        extensions = [name for (name,) in admin.execute(_UNTRUSTED_EXTENSIONS) if name]
    if extensions or sandbox.major < 15:
        with server.connect("template1", admin=True) as admin:
            if sandbox.major < 15:  # from then on, a database's owner owns it anyway
                admin.execute(f"ALTER SCHEMA public OWNER TO {OPERATOR}")
            for name in extensions:
                admin.run(f"CREATE EXTENSION IF NOT EXISTS {quote(name)} SCHEMA public CASCADE")


def _run(command: Sequence[str], sandbox: Sandbox, recording: Recording) -> str:
    """Returns the password that the command was given. Its arguments may hold others."""
    with Proxy(sandbox.server.socket, recording) as proxy:
        address = Address(HOST, proxy.port, DATABASE, OPERATOR, proxy.password)
        environment = environment_for(os.environ, address, str(sandbox.server.directory / "none"))
        if names := sorted(redirected(os.environ, address).keys() & os.environ.keys()):
            log.info("Pointing %s at the sandbox", listed(names))
        log.info("Running the command")
        try:
            status = subprocess.run(command, env=environment, check=False).returncode
        except OSError as error:
            raise CommandFailed(f"Cannot run {command[0]}: {error.strerror}.") from error
    if status:
        sandbox.server.require_room()
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise CommandFailed(f"The command {how}, so no files were written.")
    if proxy.fault:
        raise proxy.fault
    if not recording.has_statements:
        raise CommandFailed(
            "The command sent nothing to the sandbox, so no files were written. It must take its "
            "database from DATABASE_URL or the PG* variables. Check that it did not use another."
        )
    return proxy.password


def _require_reproduced(sandbox: Sandbox, replay: Session, migration: str) -> None:
    """A statement can fail and still leave something behind, as a block that commits does."""
    for statement in script.split(migration):
        if statement.text == "BEGIN":
            replay.begin()
        elif statement.text == "COMMIT":
            replay.commit()
        else:  # a row may be refused, since work that was rolled back drew on sequences
            replay.attempt(statement.text, copy_data=statement.copy_data)
    with sandbox.server.connect(DATABASE, admin=True) as result:
        difference = compare_dumps(*(dump_statements(sandbox, each) for each in (result, replay)))
    found = [*difference.missing, *difference.added] if difference else []
    if differing := [sql for sql in found if not sql.startswith("SET ")]:
        raise NotReproduced(
            "The statements that succeeded do not lead to the schema that the command left, so no "
            f"files were written. The first difference is in: {headline(differing[0])}"
        )


def _remarks(sandbox: Sandbox, recording: Recording, earlier: int) -> Iterator[str]:
    yield from sandbox.remarks
    if sandbox.omissions:
        places = listed(list(dict.fromkeys(omission.where for omission in sandbox.omissions))[:5])
        yield f"The sandbox could not load all of the sources as written, as at {places}."
    if recording.is_main_replaced:
        yield "The command dropped the database that it was given, so migration.sql does too."
    if (others := recording.others_changed) and not recording.script.transactions:
        yield f"The command changed only {listed(others)}, which only queries.sql covers."
    for opening_words in dict.fromkeys(recording.script.lost):
        yield f"migration.sql lacks a statement whose values cannot be written: {opening_words}"
    if earlier:
        yield f"Statements left out for having run against an earlier schema: {earlier:,}."


def _of_unseen_rows(unseen: Unseen) -> str:
    found = "which has no rows here" if unseen.is_empty else "and found no row that it looked for"
    return (
        f"A migration read {unseen.table}, {found}. What it does with such rows was not captured. "
        "Add a --source that has some."
    )
