"""Rebuild a sandbox from what the store holds."""

from collections.abc import Iterator
from contextlib import contextmanager

from rehearsal_pipeline.model.errors import EnvironmentFailure, Tampered
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import Rows, Snapshot
from rehearsal_pipeline.operations import open_operation
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.stages.evidence.column import column_facts
from rehearsal_pipeline.stages.evidence.migration import touched_tables
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import SNAPSHOT
from rehearsal_pipeline.workspace.stored_change import StoredChange


@contextmanager
def restored_operation(
    stored: StoredChange, entry: Entry, rows: Rows | None = None
) -> Iterator[Operation | Migration]:
    """From the snapshot attached to `entry`, with its own rows unless others are given."""
    store, evidence = stored.store, stored.need(Evidence)
    snapshot = store.attachment(entry, SNAPSHOT, Snapshot)
    if rows is None and (rows := store.rows_of(entry)) is None:
        raise EnvironmentFailure(
            f"The rows that {stored.change} was planned with are not in {store.rows.root}. "
            "Submit it again with --again."
        )
    timeout = stored.workspace.settings_for(stored.change).statement_timeout
    snapshot = snapshot.model_copy(update={"postgres_major": evidence.postgres_major})
    with open_sandbox(snapshot, rows, timeout) as sandbox:
        if sandbox.major != evidence.postgres_major:
            raise EnvironmentFailure(f"PostgreSQL {evidence.postgres_major} cannot be installed.")
        request, role = stored.need(Request), evidence.application_role
        operation = open_operation(request, sandbox, role, evidence.schema_origin)
        if not _yields(operation, evidence):
            raise Tampered(f"The stored schema of {stored.change} does not match its evidence.")
        yield operation


def _yields(operation: Operation | Migration, evidence: Evidence) -> bool:
    """The snapshot is outside the signed digest, so it has to yield the facts that are inside."""
    if isinstance(operation, Migration):
        tables, consumers = touched_tables(operation.run), operation.consumers
    else:
        table, consumers = column_facts(operation)
        tables = [table]
    signed = {c.id: c.definition for c in evidence.consumers if c.origin == "database"}
    has_the_tables = tables == [changed.table for changed in evidence.tables]
    return has_the_tables and {c.id: c.definition for c in consumers} == signed
