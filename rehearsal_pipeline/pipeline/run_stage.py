"""The stages on a stored change. Each checks the whole chain itself before it does anything.

Dagster only calls these, so neither its Materialize button nor run config can skip a gate.
"""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import (
    ChangeRejected,
    Drifted,
    EnvironmentFailure,
    InvalidRequest,
    Refused,
    RehearsalError,
    Tampered,
)
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Delivery
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Approval, Packet, Signature
from rehearsal_pipeline.model.records.results import (
    ContextDiff,
    Rehearsal,
    Rollback,
    Stop,
    WriteBack,
)
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.pipeline.gates import (
    approved_at,
    require_approved,
    require_signed,
    require_undrifted,
    require_verified,
)
from rehearsal_pipeline.pipeline.narrating import narrative_of
from rehearsal_pipeline.pipeline.outcomes import record_delivery, record_receipt
from rehearsal_pipeline.pipeline.recheck import established, recheck
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.stages.context_diff import Drift, find_drift
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet, signed_artifacts
from rehearsal_pipeline.stages.receipt.take import take_receipt
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.stages.request.contract_link import deployed_contract, require_completed
from rehearsal_pipeline.stages.restore import restored_operation
from rehearsal_pipeline.stages.write_back.catalog import concluded, write_back
from rehearsal_pipeline.stages.write_back.tag import tag_lock
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import NOTES, SNAPSHOT
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


def run_stage(workspace: Workspace, change: str, stage: str) -> Proof:
    """Safe to repeat. A verdict is stored and returned; only a refusal or a failure raises."""
    with workspace.lock(change):
        stored = StoredChange(workspace, change)
        proof = stored.proof()
        if proof.rejection:
            raise ChangeRejected(change)
        try:
            require_completed(workspace, proof.request)
            _STAGES[stage](stored, proof, workspace.settings_for(change))
        except OSError as error:
            raise EnvironmentFailure(f"{stage} failed: {error}") from error
        except RehearsalError as error:
            _note_stop(stored, proof, stage, error)
            raise
        try:
            return publish(workspace, change)
        except OSError as error:
            raise EnvironmentFailure(f"{stage} is stored, but not its copies: {error}") from error


def _note_stop(stored: StoredChange, proof: Proof, stage: str, error: RehearsalError) -> None:
    final = stage == "evidence" and isinstance(error, InvalidRequest)
    message = without_secrets(str(error))
    stop = Stop(during=stage, exit_status=error.exit_status, message=message, final=final)
    with suppress(Tampered, OSError):
        # Otherwise nothing was waiting on this run.
        if proof.state in ("submitted", "approved") and stage != "recheck":
            stored.store.add(stored.change, stop)
        if stored.store.journal.entries(stored.change) != stored.entries:
            publish(stored.workspace, stored.change)


def _evidence(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    if proof.signatures:  # from here on, new evidence is drift, which is context_diff's to report
        return
    with ExitStack() as stack:
        collected = stack.enter_context(collect_evidence(proof.request, settings, proof.evidence))
        if collected.evidence != proof.evidence:
            attached = {SNAPSHOT: collected.operation.sandbox.snapshot, NOTES: collected.notes}
            stored.store.add(stored.change, collected.evidence, attached, collected.operation.rows)
            entry = stored.store.journal.entries(stored.change)[-1]
            _pass_on(stored, "impact", entry, collected.operation, stack)


def _pass_on(
    stored: StoredChange,
    stage: str,
    entry: Entry,
    operation: Operation | Migration,
    stack: ExitStack,
) -> None:
    """`entry` has the snapshot that is loaded in the operation's sandbox."""
    operation.sandbox.server.require_room()
    stored.workspace.keeper.keep((stage, entry.digest), operation, stack)


def _operation(
    stored: StoredChange, stage: str, entry: Entry, stack: ExitStack
) -> Operation | Migration:
    restored = restored_operation(stored, entry)
    return stored.workspace.keeper.enter((stage, entry.digest), restored, stack)


def _impact(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    evidence = stored.need(Evidence)
    if proof.impact is None:
        with ExitStack() as stack:
            operation = _operation(stored, "impact", stored.entry(Evidence), stack)
            impact, notes = measure_impact(operation, evidence, proof.evidence_notes)
            _pass_on(stored, "packet", stored.entry(Evidence), operation, stack)
        stored.store.add(stored.change, impact, {NOTES: notes})


def _packet(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    if proof.packet is None:
        evidence, impact = stored.need(Evidence), stored.need(Impact)
        with ExitStack() as stack:
            operation = _operation(stored, "packet", stored.entry(Evidence), stack)
            packet, notes = plan_packet(operation, evidence, impact)
        for name, text in signed_artifacts(evidence, packet.plan).items():
            stored.store.objects.put(name, text.encode())
        stored.store.add(stored.change, packet, {NOTES: notes})
        if narrative := narrative_of(proof, settings):
            with suppress(OSError, EnvironmentFailure):
                stored.store.keep_narrative(packet, narrative)
    if proof.request.detected:
        stored = StoredChange(stored.workspace, stored.change)
        _delivery(stored, stored.proof(), settings)


def _approval(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    stored.keep(require_signed(stored, proof, settings))


def _context_diff(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    require_approved(stored, proof, settings)
    # Drift voids the approval for good, and a finished proof is history.
    if not (proof.write_back or (proof.context_diff and proof.context_diff.differences)):
        with ExitStack() as stack:
            drift = _look(stored, proof, settings, stack)
            if drift.operation:
                drift.operation.sandbox.server.require_room()
            _record_drift(stored, drift)
            if drift.operation and not drift.differences:
                entry = stored.store.journal.entries(stored.change)[-1]
                _pass_on(stored, "rehearsal", entry, drift.operation, stack)


def _look(
    stored: StoredChange, proof: Proof, settings: Settings, stack: ExitStack | None = None
) -> Drift:
    drift = find_drift(proof, settings, stored=stored, left_open=stack)
    return replace(drift, differences=established(drift, settings))


def _record_drift(stored: StoredChange, drift: Drift) -> None:
    above = parents(stored.need(Packet), stored.need(Approval))
    record = ContextDiff(parents=above, differences=drift.differences)
    attached = {SNAPSHOT: drift.snapshot} if drift.snapshot else {}
    stored.store.add(stored.change, record, attached, drift.rows)


def _rehearsal(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    """With the rollback, which has to run on the database that the rehearsal wrote to."""
    diff, packet = require_undrifted(stored, proof, settings), stored.need(Packet)
    if proof.rollback:
        return
    evidence, impact = stored.need(Evidence), stored.need(Impact)
    with ExitStack() as stack:
        operation = _operation(stored, "rehearsal", stored.entry(ContextDiff), stack)
        records = rehearse_and_roll_back(operation, evidence, impact, packet, proof.artifacts, diff)
    for record in records:
        stored.keep(record)


def _write_back(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    require_undrifted(stored, proof, settings)
    if stored.need(Rehearsal).failed or stored.need(Rollback).failed:
        raise Refused(f"{stored.change} failed its rehearsal. {in_words(proof.reason)}")
    done = stored.get(WriteBack)
    if done and done.outcome == "not_verified":
        return
    unwritten = not done or (done.outcome == "not_configured" and settings.write_back)
    undelivered = settings.forge and not proof.delivery
    # This stage may be run alone, long after the drift check.
    if (unwritten or undelivered) and not proof.is_deployed:
        drift = _look(stored, proof, settings)
        if drift.differences and done:
            raise Drifted(
                f"The evidence of {stored.change} has changed since it was verified. "
                f"If it has been deployed, run `rehearsal receipt {stored.change}` first."
            )
        if drift.differences:
            _record_drift(stored, drift)
            return
    proof = proof if done else concluded(proof)
    if proof.state == "verified":  # the forge first, so that its failure leaves the catalog alone
        record_delivery(stored, proof, settings)
    if unwritten:
        with tag_lock(stored):
            stored.keep(write_back(proof, settings, stored.entry(Signature).at))


def _delivery(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    """Follows pull requests. Only those of a detected change are first opened here."""
    if not proof.request.detected:
        require_verified(stored, proof, settings)
        stored.need(Delivery)
    elif proof.packet is None or proof.state == "blocked":
        return
    record_delivery(stored, proof, settings)


def _receipt(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    if proof.request.detected:
        raise Refused(f"{stored.change} has happened already, so there is nothing to deploy.")
    require_verified(stored, proof, settings, approved_at(stored, proof))
    if contract := deployed_contract(stored.workspace, stored.change):
        raise Refused(f"Its contract is deployed by now. Run `rehearsal receipt {contract}`.")
    record_receipt(stored, proof, settings, take_receipt(stored, proof, settings))


_STAGES: dict[str, Callable[[StoredChange, Proof, Settings], None]] = {
    "request": lambda *_: None,
    "evidence": _evidence,
    "impact": _impact,
    "packet": _packet,
    "approval": _approval,
    "context_diff": _context_diff,
    "rehearsal": _rehearsal,
    "write_back": _write_back,
    "delivery": _delivery,
    "receipt": _receipt,
    "recheck": recheck,
}
