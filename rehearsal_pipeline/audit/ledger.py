"""Rebuild the ledger: a DuckDB file, derived from the store, on which no proof depends."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import duckdb
from filelock import FileLock

from rehearsal_pipeline.audit.ledger_rows import TABLES, Row, columns_of, expiry, rows_of
from rehearsal_pipeline.audit.verify import named_files
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Tampered
from rehearsal_pipeline.store.store import Store
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

Connect = Callable[[str], AbstractContextManager[duckdb.DuckDBPyConnection]]
_BATCH_ROWS = 20_000


def ledger_file(workspace: Workspace) -> Path:
    return workspace.home / "ledger.duckdb"


class Survey:
    """Where each journal ends, and which changes rest on a damaged file."""

    def __init__(self, store: Store) -> None:
        self.changes = store.journal.changes()
        self.damage: dict[str, str] = {}
        ends = {}

        @cache
        def check(digest: str, name: str) -> None:
            store.objects.get(digest, name)

        for change in self.changes:
            try:
                entries = store.journal.entries(change)
                for entry in entries:
                    for digest, name in named_files(store, entry):
                        check(digest, name)
                ends[change] = [entry.digest for entry in entries[-1:]]
            except Tampered as error:
                self.damage[change] = str(error)
        seen = [version("rehearsal"), TABLES, ends, self.damage]
        self.digest = digest_of(json.dumps(seen).encode())


def rebuild(workspace: Workspace, connect: Connect = duckdb.connect) -> dict[str, int]:
    """Returns how many rows each table has. Whoever has the old file open keeps reading that."""
    file, scratch = ledger_file(workspace), workspace.home / "tmp" / "ledger"
    try:
        with FileLock(workspace.home / "locks" / "ledger.lock"), workspace.store.journal.survey():
            shutil.rmtree(scratch, ignore_errors=True)  # of a rebuild that was killed
            scratch.mkdir(parents=True)
            try:
                with connect(str(scratch / file.name)) as connection:
                    counts = _fill(connection, _rows(workspace))
                # Someone who wrote to the old file has left a log, which is not the new one's.
                Path(f"{file}.wal").unlink(missing_ok=True)
                (scratch / file.name).replace(file)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except (OSError, duckdb.Error) as error:
        raise EnvironmentFailure(f"Cannot rebuild {file}: {error}") from error
    return counts


def _rows(workspace: Workspace) -> Iterator[Row]:
    # The survey comes first, so that whatever is stored meanwhile makes this file stale.
    now, survey = datetime.now(UTC), Survey(workspace.store)
    expiries = []
    for change in survey.changes:
        try:
            if change in survey.damage:
                raise Tampered(survey.damage[change])
            stored = StoredChange(workspace, change)
            proof = stored.proof()
            rows = list(rows_of(stored, proof))
            expiries.append(expiry(stored, proof))
        except (Tampered, InvalidInput) as error:
            rows = [("changes", {"state": "damaged", "reason": str(error)})]
        yield from ((table, {"change": change, **row}) for table, row in rows)
    expires = min((at for at in expiries if at and at >= now), default=None)
    yield "built", {"built_at": now, "expires_at": expires, "store_digest": survey.digest}


def _fill(connection: duckdb.DuckDBPyConnection, rows: Iterable[Row]) -> dict[str, int]:
    counts, pending = dict.fromkeys(TABLES, 0), iter(rows)
    connection.begin()
    for table in TABLES:
        columns = ", ".join(f'"{name}" {kind}' for name, kind in columns_of(table).items())
        connection.execute(f"CREATE TABLE {table} ({columns})")
    # As JSON, since DuckDB takes about a millisecond for each row that is given as parameters.
    while batch := list(islice(pending, _BATCH_ROWS)):
        for table in TABLES:
            if found := [row for name, row in batch if name == table]:
                connection.execute(
                    f"INSERT INTO {table} SELECT unnest(from_json_strict(line, $shape)) "
                    "FROM (SELECT unnest(string_split($lines, chr(10))) AS line)",
                    {"shape": json.dumps(columns_of(table)), "lines": _as_lines(table, found)},
                )
                counts[table] += len(found)
    connection.commit()
    connection.execute("CHECKPOINT")  # closing would do it too, but would not report a failure
    return counts


def _as_lines(table: str, rows: list[dict[str, object]]) -> str:
    nulls = dict.fromkeys(columns_of(table))
    return "\n".join(json.dumps(nulls | row, default=_in_utc) for row in rows)


def _in_utc(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
