"""`rehearsal check`: the same stages in one process, with no store, approval or write-back."""

from contextlib import suppress
from dataclasses import replace

from rehearsal_pipeline.migration_tools.single_file import MigrationFile
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest, Request
from rehearsal_pipeline.model.safe_form import Offer
from rehearsal_pipeline.model.verdict import severity
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.pipeline.as_written import NotAlone, as_written, run_lone_statement
from rehearsal_pipeline.pipeline.offering import as_offered
from rehearsal_pipeline.pipeline.safe_form import safe_form_of, stalls_in
from rehearsal_pipeline.pipeline.signable import signable
from rehearsal_pipeline.pipeline.swap import is_swap, plain_request
from rehearsal_pipeline.rewrites.undo.offer import undo_for
from rehearsal_pipeline.stages.evidence.collect import LoadedEvidence, collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet, signed_artifacts
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.stages.request.contract_link import with_earlier
from rehearsal_pipeline.stages.request.parse import (
    is_sql,
    lone_change,
    migration_file,
    migration_request,
    parse_change,
    text_and_name,
    ways_to_send,
)
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.workspace import Workspace


def check_change(given: str, settings: Settings, down: str | None = None) -> Proof:
    """`given` is a file's name or the text itself: a migration, one statement or a request."""
    text, name = text_and_name(given)
    if is_sql(text, name):
        return check_file(migration_file(text, name, down, settings), settings)
    request = parse_change(text, name, settings, down=down)
    if is_swap(request):
        written = with_offer(plain_request(request, settings), settings)
        return replace(
            preview(signable(written, request.title), None, settings), offer=written.offer
        )
    return preview(with_earlier(Workspace(settings), request), None, settings)


def check_file(file: MigrationFile, settings: Settings, *, is_in_folder: bool = False) -> Proof:
    """If its tool may send it in either of two ways, the result is the worse."""
    ways = ways_to_send(migration_request(file, settings), file)
    proofs = [_check_migration(request, settings, is_in_folder) for request in ways]
    worst = max(proofs, key=lambda proof: (severity(proof.verdict), len(proof.hazards)))
    return as_offered(worst, file)


def _check_migration(request: MigrationRequest, settings: Settings, is_in_folder: bool) -> Proof:
    lone = lone_change(request)
    if lone and not lone[1].if_exists:  # it gets a plan for expand and contract beside it
        # In a folder's file, a missing column is no mistyped argument: PostgreSQL refuses it.
        with suppress(NotAlone, *([InvalidRequest] if is_in_folder else [])):
            change = lone[0].model_copy(update={"accepts": request.accepts})
            proof = preview(change, request, settings)
            if stalls_in(proof):  # its safe form is held against a judgement of the same kind
                return replace(proof, offer=with_offer(request, settings).offer)
            return proof
    return with_offer(request, settings)


def with_offer(request: MigrationRequest, settings: Settings) -> Proof:
    """The proof of the migration as written, with its safe form and its undo."""
    with collect_evidence(request, settings) as collected:
        proof, migration = _proof_of(request, None, collected), collected.operation
        assert isinstance(migration, Migration)
        safe_form, why_not = safe_form_of(migration, proof, lambda r: preview(r, None, settings))
        is_whole = collected.evidence.schema_origin == "database"
        undo, why_no_undo = undo_for(
            migration.findings, request.down_script, has_whole_schema=is_whole
        )
    return replace(proof, offer=Offer(safe_form, why_not, undo, why_no_undo))


def preview(request: Request, written: MigrationRequest | None, settings: Settings) -> Proof:
    """`written` has the lone ALTER TABLE that the request stands for, if the user wrote one."""
    with collect_evidence(request, settings) as collected:
        return _proof_of(request, written, collected)


def _proof_of(
    request: Request, written: MigrationRequest | None, collected: LoadedEvidence
) -> Proof:
    evidence, operation = collected.evidence, collected.operation
    statement = run_lone_statement(written, collected) if written else None
    impact, impact_notes = measure_impact(operation, evidence, collected.notes)
    packet, plan_notes = plan_packet(operation, evidence, impact)
    artifacts = signed_artifacts(evidence, packet.plan)
    rehearsal, rollback = rehearse_and_roll_back(operation, evidence, impact, packet, artifacts)
    proof = Proof(
        request=request,
        evidence=evidence,
        impact=impact,
        packet=packet,
        rehearsal=rehearsal,
        rollback=rollback,
        artifacts=artifacts,
        evidence_notes=collected.notes,
        impact_notes=impact_notes,
        plan_notes=plan_notes,
    )
    if statement is None:
        return proof
    return replace(proof, as_written=as_written(proof, statement), offer=statement.offer)
