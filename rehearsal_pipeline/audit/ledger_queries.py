"""Ask the ledger, after making sure that it shows the store as it is now."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb

from rehearsal_pipeline.audit.ledger import Survey, ledger_file, rebuild
from rehearsal_pipeline.audit.ledger_rows import TABLES
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

MAX_ROWS = 200_000
CHANGES = "SELECT change, state, title, updated_at FROM changes ORDER BY updated_at DESC, change"
AWAITING = """
    SELECT DISTINCT change, title, risk, needs, submitted_at
    FROM awaiting JOIN changes USING (change)
    WHERE lower($1) IN (lower(principal), lower(owner)) ORDER BY submitted_at, change"""
ON_TABLE = """
    SELECT change, state, deployed, title, updated_at FROM changes WHERE change IN (
      SELECT change FROM changed_tables
      WHERE lower($1) IN (lower(table_name), lower(schema_name || '.' || table_name))
         OR (schema_name IS NULL AND ends_with(lower($1), '.' || lower(table_name))))
    ORDER BY updated_at DESC, change"""
APPROVALS = """
    SELECT change, principal, signed_at, in_force, title, resolution
    FROM approvals JOIN changes USING (change) ORDER BY signed_at DESC, change, principal"""
_CLOSED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "2GB",
}


@dataclass
class Answer:
    columns: list[str]
    rows: list[dict[str, Any]]
    built_at: datetime
    stale: str | None  # why the file could not be brought up to date
    damaged: list[str]  # changes of which the answer can say nothing


def ask(workspace: Workspace, sql: str, values: Sequence[str] = ()) -> Answer:
    file, stale = ledger_file(workspace), None
    _require_one_query(sql)
    try:
        if not _is_current(workspace):
            log.info("Rebuilding the ledger")
            rebuild(workspace)
    except EnvironmentFailure as error:
        if _built(file) is None:
            raise
        stale = str(error)
    with _open(file) as connection:
        [(built_at,)] = connection.execute("SELECT built_at FROM built").fetchall()
        listed = connection.execute("SELECT change FROM changes WHERE state = 'damaged' ORDER BY 1")
        damaged = [change for (change,) in listed.fetchall()]
        try:
            connection.execute(sql, values)
            columns = _distinct([column[0] for column in connection.description])
            rows = connection.fetchmany(MAX_ROWS + 1)
        except duckdb.Error as error:
            raise _refusal(error) from None
    if len(rows) > MAX_ROWS:
        raise InvalidInput(f"The answer is longer than the limit of {MAX_ROWS:,} rows.")
    named = [dict(zip(columns, row, strict=True)) for row in rows]
    return Answer(columns, named, built_at, stale, damaged)


def _require_one_query(sql: str) -> None:
    try:
        with duckdb.connect(config=_CLOSED) as connection:
            kinds = [statement.type for statement in connection.extract_statements(sql)]
    except duckdb.Error as error:
        raise _refusal(error) from None
    if kinds != [duckdb.StatementType.SELECT]:
        raise InvalidInput("The ledger is read-only, and takes one SELECT.")


def _refusal(error: duckdb.Error) -> InvalidInput:
    cause = str(error).partition("\n")[0].rstrip(".!")
    return InvalidInput(f"{cause}. The ledger's tables are {', '.join(TABLES)}.")


def _distinct(labels: list[str]) -> list[str]:
    """Make column labels unique. A join may repeat one, which a JSON object cannot."""
    found: list[str] = []
    for label in labels:
        numbered = (label, *(f"{label}_{number}" for number in range(1, len(labels) + 1)))
        found.append(next(name for name in numbered if name not in found))
    return found


def _open(file: Path) -> duckdb.DuckDBPyConnection:
    try:
        connection = duckdb.connect(file, read_only=True, config=_CLOSED)
        connection.execute("SET TimeZone = 'UTC'")  # as its times are, so that now() compares
        return connection
    except duckdb.Error as error:
        raise EnvironmentFailure(f"Cannot read {file}: {error}") from error


def _built(file: Path) -> tuple[str, datetime | None] | None:
    """The store digest and expiry of the ledger. None if it is absent, damaged or locked."""
    try:
        with _open(file) as connection:
            [found] = connection.execute("SELECT store_digest, expires_at FROM built").fetchall()
            return found[0], found[1]
    except (EnvironmentFailure, duckdb.Error, ValueError):
        return None


def _is_current(workspace: Workspace) -> bool:
    if (built := _built(ledger_file(workspace))) is None:
        return False
    digest, expires_at = built
    if expires_at and datetime.now(UTC) >= expires_at.replace(tzinfo=UTC):
        return False
    with workspace.store.journal.survey():
        return digest == Survey(workspace.store).digest
