"""Stage `receipt`: read the source again, and compare it with what was proven."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rehearsal_pipeline.impact.experiment import run_script
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Refused
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.results import Check, ContextDiff, Difference, judged
from rehearsal_pipeline.model.snapshot import Rows
from rehearsal_pipeline.postgres.source import Source, is_dsn
from rehearsal_pipeline.report.receipt import schema_diff
from rehearsal_pipeline.sandbox.inventory import take_inventory
from rehearsal_pipeline.sandbox.sandbox import Sandbox, open_sandbox
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.stages.evidence.sources import gather
from rehearsal_pipeline.stages.receipt.proven_schema import ProvenSchema
from rehearsal_pipeline.stages.restore import restored_operation
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange

log = logging.getLogger(__name__)

_VALIDATION = "validation_passes"
_READS_EVERY_ROW = "SET LOCAL row_security = off;"


def take_receipt(stored: StoredChange, proof: Proof, settings: Settings) -> Receipt:
    if not settings.source:
        raise InvalidInput("A catalog cannot show what is deployed. Set `source` for a receipt.")
    log.info("Comparing the source with what was proven")
    entry = stored.entry(ContextDiff)
    with restored_operation(stored, entry, stored.store.rows_of(entry) or Rows()) as operation:
        proven = ProvenSchema.of(proof, operation.experiment)
    return compare_source(proof, proven, settings)


def compare_source(proof: Proof, proven: ProvenSchema, settings: Settings) -> Receipt:
    assert proof.packet and proof.rollback
    with _deployed(proof, settings) as (sandbox, live):
        with sandbox.original() as session:
            found = take_inventory(session)
        # pg_dump leaves these out.
        for table, index, definition in live.invalid_indexes() if live else ():
            found.parts.setdefault((table, f"index {index}"), f"{definition} (invalid)")
        begun = proven.is_begun(found)
        unlike = proven.unlike(found, begun=begun)
        differences = [
            Difference(field=": ".join(key), approved=wanted, now=found.parts.get(key))
            for key, wanted in unlike.items()
        ] + proven.unread(sandbox.omissions)
        checks = [_schema_check(differences, begun=begun, is_live=live is not None)]
        try:
            checks += [_validation(proof, sandbox, live, settings)] if begun else []
        except (EnvironmentFailure, Refused) as error:
            if not differences:
                raise
            log.warning("%s", error)  # the difference is known, and has to be recorded
            checks.append(
                Check(name=_VALIDATION, outcome="unknown", text="validate.sql could not decide.")
            )
    holds = all(check.outcome == "passed" for check in checks)
    return Receipt(
        parents=parents(proof.packet, proof.rollback),
        outcome="matches" if holds else "differs" if begun else "not_deployed",
        differences=tuple(differences),
        diff=schema_diff(differences),
        checks=tuple(checks),
    )


@contextmanager
def _deployed(proof: Proof, settings: Settings) -> Iterator[tuple[Sandbox, Source | None]]:
    """In a sandbox like the proven one, so that the same server words both sides."""
    assert proof.evidence
    major = proof.evidence.postgres_major
    # Files beside a database say nothing about what it holds.
    sources = tuple(filter(is_dsn, settings.source)) or settings.source
    inputs = gather(proof.request, settings.model_copy(update={"source": sources}), None, major)
    snapshot = inputs.snapshot.model_copy(update={"postgres_major": major})
    with open_sandbox(snapshot, inputs.rows, settings.statement_timeout) as sandbox:
        yield sandbox, inputs.live[0] if inputs.live else None


def _schema_check(differences: list[Difference], *, begun: bool, is_live: bool) -> Check:
    name, source = "schema_as_proven", "The source database" if is_live else "The source's dump"
    if not begun:
        return Check(name=name, outcome="failed", text=f"{source} holds nothing of migration.sql.")
    return judged(
        name,
        (difference.field for difference in differences),
        f"{source} holds the table and the migration's objects as they were proven.",
        f"{source} differs from what was proven",
    )


def _validation(proof: Proof, sandbox: Sandbox, live: Source | None, settings: Settings) -> Check:
    script = proof.artifacts["validate.sql"]
    if live:
        place, fault = "the source", live.validate(script, settings.statement_timeout)
    else:
        place, fault = "a sandbox that holds the dump", _validate_dump(proof, sandbox, script)
    return judged(
        _VALIDATION,
        [fault] if fault else [],
        f"validate.sql passes on {place}.",
        f"validate.sql fails on {place}",
    )


def _validate_dump(proof: Proof, sandbox: Sandbox, script: str) -> str | None:
    assert proof.evidence
    table = proof.evidence.table
    with sandbox.original() as session:
        if failure := run_script(session, script):
            # Any other message may quote a row.
            return failure.message if literal(failure.message) in script else failure.condition
        rows = session.run(f"SELECT FROM {quote(table.schema_name, table.name)} LIMIT 1").rows
    if _READS_EVERY_ROW in script and not rows:
        raise Refused(
            f"validate.sql has to read every row of {table.qualified}, and the dump holds none. "
            "Give the database as the source, or a dump with its rows."
        )
    return None
