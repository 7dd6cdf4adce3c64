"""Stage `receipt`: read the source again, and compare it with what was proven."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from rehearsal_pipeline.impact.experiment import run_script
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Refused
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.results import Check, ContextDiff, Difference, judged
from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.postgres.source import Source, is_dsn
from rehearsal_pipeline.sandbox.parts import Part, PartName
from rehearsal_pipeline.sandbox.sandbox import Sandbox, open_sandbox
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.stages.evidence.sources import gather
from rehearsal_pipeline.stages.receipt.proven_schema import ProvenSchema
from rehearsal_pipeline.stages.restore import restored_operation
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange

log = logging.getLogger(__name__)

_VALIDATION = "validation_passes"
_READS_EVERY_ROW = "SET LOCAL row_security = off;"


class NoSourceForReceipt(InvalidInput):
    """Only a database or its dump shows what is deployed."""


class DumpHasNoRows(Refused):
    """A validation that compares every row would pass on none, and prove nothing."""


class NothingToCompare(Refused):
    """A migration that only changes rows leaves no trace in the schema."""


def take_receipt(stored: StoredChange, proof: Proof, settings: Settings) -> Receipt:
    if not settings.source:
        raise NoSourceForReceipt(
            "A catalog cannot show what is deployed. Set `source` for a receipt."
        )
    log.info("Comparing the source with what was proven")
    entry = stored.entry(ContextDiff)
    with restored_operation(stored, entry, stored.store.rows_of(entry) or Rows()) as operation:
        if not isinstance(operation, Migration):
            proven = ProvenSchema.of(proof, operation.experiment)
        elif not (proven := ProvenSchema.of_migration(proof, operation.sandbox)).shows_in_schema:
            raise NothingToCompare(
                f"{stored.change} changes no schema, so no receipt can show that it has run."
            )
    return compare_source(proof, proven, settings)


def compare_source(proof: Proof, proven: ProvenSchema, settings: Settings) -> Receipt:
    assert proof.packet and proof.rollback
    with _load_source(proof, settings) as (sandbox, live):
        deployed = _deployed_schema(proven, sandbox, live)
        is_begun = proven.is_begun(deployed)
        differences = proven.differences(deployed, is_begun=is_begun)
        differences += proven.not_compared(sandbox.omissions)
        checks = [_schema_check(differences, is_begun=is_begun, is_live=live is not None)]
        if is_begun and proof.packet.plan.kind != "migration":  # which has no validation
            try:
                checks.append(_validation(proof, sandbox, live, settings))
            except (EnvironmentFailure, Refused) as error:
                if not differences:
                    raise
                log.warning("%s", error)  # the difference is known, and has to be recorded
                undecided = message("validation_undecided")
                checks.append(Check(name=_VALIDATION, outcome="unknown", text=undecided))
    return Receipt(
        parents=parents(proof.packet, proof.rollback),
        outcome=_outcome(checks, is_begun=is_begun),
        differences=tuple(differences),
        checks=tuple(checks),
    )


def _outcome(
    checks: list[Check], *, is_begun: bool
) -> Literal["matches", "differs", "not_deployed"]:
    if not is_begun:
        return "not_deployed"
    return "matches" if all(check.outcome == "passed" for check in checks) else "differs"


@contextmanager
def _load_source(proof: Proof, settings: Settings) -> Iterator[tuple[Sandbox, Source | None]]:
    """Into a sandbox like the proven one, so that the same PostgreSQL prints both schemas."""
    assert proof.evidence
    major = proof.evidence.postgres_major
    # Files beside a database say nothing about what is deployed in it.
    sources = tuple(filter(is_dsn, settings.source)) or settings.source
    inputs = gather(proof.request, settings.model_copy(update={"source": sources}), None, major)
    snapshot = inputs.snapshot.model_copy(update={"postgres_major": major})
    with open_sandbox(snapshot, inputs.rows, settings.statement_timeout) as sandbox:
        yield sandbox, inputs.live[0] if inputs.live else None


def _deployed_schema(proven: ProvenSchema, sandbox: Sandbox, live: Source | None) -> Schema:
    with sandbox.original() as session:
        schema = proven.read(session)
    if live:
        for table, index, definition in live.invalid_indexes():  # which pg_dump leaves out
            part = Part("index", f"{definition} (invalid)")
            schema.parts.setdefault(PartName(table, f"index {index}"), part)
    return schema


def _schema_check(differences: list[Difference], *, is_begun: bool, is_live: bool) -> Check:
    name = "schema_as_proven"
    if not is_begun:
        text = message("source_lacks_migration", is_live=is_live)
        return Check(name=name, outcome="failed", text=text)
    return judged(
        name,
        (difference.field for difference in differences),
        message("source_is_as_proven", is_live=is_live),
        message("source_differs_from_proof", is_live=is_live),
    )


def _validation(proof: Proof, sandbox: Sandbox, live: Source | None, settings: Settings) -> Check:
    script = proof.artifacts["validate.sql"]
    if live:
        fault = live.validate(script, settings.statement_timeout)
    else:
        fault = _validate_dump(proof, sandbox, script)
    return judged(
        _VALIDATION,
        [fault] if fault else [],
        message("validation_passes_on_source", is_live=live is not None),
        message("validation_fails_on_source", is_live=live is not None),
    )


def _validate_dump(proof: Proof, sandbox: Sandbox, script: str) -> str | None:
    """What the script finds wrong, if anything."""
    assert proof.evidence
    table = proof.evidence.table
    with sandbox.original() as session:
        if failure := run_script(session, script):
            return failure.text_without_values(script)
        rows = session.run(f"SELECT FROM {quote(table.schema_name, table.name)} LIMIT 1").rows
    if _READS_EVERY_ROW in script and not rows:
        raise DumpHasNoRows(
            f"validate.sql has to read every row of {table.qualified}, and the dump has none. "
            "Give the database as the source, or a dump with its rows."
        )
    return None
