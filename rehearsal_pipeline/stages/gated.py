"""The stages on a stored change. Each checks the whole chain itself before it does anything.

Dagster only calls these, so neither its Materialize button nor run config can skip a gate.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.delivery import Delivery
from rehearsal_pipeline.model.errors import (
    EnvironmentFailure,
    InvalidRequest,
    Refused,
    RehearsalError,
    Tampered,
)
from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.impact import Impact
from rehearsal_pipeline.model.packet import Approval, Packet, Signature
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.results import (
    ContextDiff,
    Rehearsal,
    Rollback,
    Stop,
    WriteBack,
)
from rehearsal_pipeline.stages.context_diff import Drift, find_drift
from rehearsal_pipeline.stages.contracts import deployed_contract, require_completed
from rehearsal_pipeline.stages.evidence import collect_evidence
from rehearsal_pipeline.stages.gates import (
    approved_at,
    require_approved,
    require_signed,
    require_undrifted,
    require_verified,
)
from rehearsal_pipeline.stages.history import NOTES, SNAPSHOT, History
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.outcomes import record_delivery, record_receipt
from rehearsal_pipeline.stages.packet import compile_packet
from rehearsal_pipeline.stages.publishing import publish
from rehearsal_pipeline.stages.receipt import take_receipt
from rehearsal_pipeline.stages.rechecking import established, recheck
from rehearsal_pipeline.stages.rehearsal import rehearse
from rehearsal_pipeline.stages.rollback import roll_back
from rehearsal_pipeline.stages.settings import Settings
from rehearsal_pipeline.stages.stored_bench import stored_bench
from rehearsal_pipeline.stages.tagging import tag_lock
from rehearsal_pipeline.stages.workspace import Workspace
from rehearsal_pipeline.stages.write_back import concluded, write_back


def run_stage(workspace: Workspace, change: str, stage: str) -> Proof:
    """Safe to repeat. A verdict is stored and returned; only a refusal or a failure raises."""
    with workspace.lock(change):
        history = History(workspace, change)
        proof = history.proof()
        if proof.rejection:
            raise Refused(f"{change} was rejected. Submit it again to start over.")
        try:
            require_completed(workspace, proof.request)
            _STAGES[stage](history, proof, workspace.settings_for(change))
        except OSError as error:
            raise EnvironmentFailure(f"{stage} failed: {error}") from error
        except RehearsalError as error:
            _note_stop(history, proof, stage, error)
            raise
        try:
            return publish(workspace, change)
        except OSError as error:
            raise EnvironmentFailure(f"{stage} is stored, but not its copies: {error}") from error


def _note_stop(history: History, proof: Proof, stage: str, error: RehearsalError) -> None:
    final = stage == "evidence" and isinstance(error, InvalidRequest)
    stop = Stop(during=stage, exit_status=error.exit_status, message=str(error), final=final)
    with suppress(Tampered, OSError):
        # Otherwise nothing was waiting on this run.
        if proof.state in ("submitted", "approved") and stage != "recheck":
            history.store.add(history.change, stop)
        if history.store.journal.entries(history.change) != history.entries:
            publish(history.workspace, history.change)


def _evidence(history: History, proof: Proof, settings: Settings) -> None:
    if proof.signatures:  # from here on, new evidence is drift, which is context_diff's to report
        return
    with collect_evidence(proof.request, settings, proof.evidence) as collected:
        if collected.evidence != proof.evidence:
            attached = {SNAPSHOT: collected.bench.sandbox.snapshot, NOTES: collected.notes}
            history.store.add(history.change, collected.evidence, attached, collected.bench.rows)


def _impact(history: History, proof: Proof, settings: Settings) -> None:
    evidence = history.need(Evidence)
    if proof.impact is None:
        with stored_bench(history, history.entry(Evidence)) as operation:
            impact, notes = measure_impact(operation, evidence, proof.evidence_notes)
        history.store.add(history.change, impact, {NOTES: notes})


def _packet(history: History, proof: Proof, settings: Settings) -> None:
    if proof.packet is None:
        packet, texts = compile_packet(proof.request, history.need(Evidence), history.need(Impact))
        for name, text in texts.items():
            history.store.objects.put(name, text.encode())
        history.store.add(history.change, packet)
    if proof.request.detected:
        history = History(history.workspace, history.change)
        _delivery(history, history.proof(), settings)


def _approval(history: History, proof: Proof, settings: Settings) -> None:
    history.keep(require_signed(history, proof, settings))


def _context_diff(history: History, proof: Proof, settings: Settings) -> None:
    require_approved(history, proof, settings)
    # Drift voids the approval for good, and a finished proof is history.
    if not (proof.write_back or (proof.context_diff and proof.context_diff.differences)):
        _record_drift(history, _look(history, proof, settings))


def _look(history: History, proof: Proof, settings: Settings) -> Drift:
    drift = find_drift(proof, settings, history=history)
    return replace(drift, differences=established(drift, settings))


def _record_drift(history: History, drift: Drift) -> None:
    above = parents(history.need(Packet), history.need(Approval))
    record = ContextDiff(parents=above, differences=drift.differences)
    attached = {SNAPSHOT: drift.snapshot} if drift.snapshot else {}
    history.store.add(history.change, record, attached, drift.rows)


def _rehearsal(history: History, proof: Proof, settings: Settings) -> None:
    """With the rollback, which has to run on the database that the rehearsal wrote to."""
    diff, packet = require_undrifted(history, proof, settings), history.need(Packet)
    if proof.rollback:
        return
    evidence, impact = history.need(Evidence), history.need(Impact)
    with (
        stored_bench(history, history.entry(ContextDiff)) as operation,
        rehearse(operation, evidence, impact, packet, proof.artifacts) as rehearsed,
    ):
        rehearsal = Rehearsal(parents=parents(packet, diff), checks=tuple(rehearsed.checks))
        checks = roll_back(rehearsed, proof.artifacts["rollback.sql"])
    history.keep(rehearsal)
    history.keep(Rollback(parents=parents(rehearsal), checks=tuple(checks)))


def _write_back(history: History, proof: Proof, settings: Settings) -> None:
    require_undrifted(history, proof, settings)
    if history.need(Rehearsal).failed or history.need(Rollback).failed:
        raise Refused(f"{history.change} failed its rehearsal. {proof.reason}")
    done = history.get(WriteBack)
    if done and done.outcome == "not_verified":
        return
    unwritten = not done or (done.outcome == "not_configured" and settings.write_back)
    undelivered = settings.forge and not proof.delivery
    # This stage may be run alone, long after the drift check.
    if (unwritten or undelivered) and not proof.is_deployed:
        drift = _look(history, proof, settings)
        if drift.differences and done:
            raise Refused(
                f"The evidence of {history.change} has changed since it was verified. "
                f"If it has been deployed, run `rehearsal receipt {history.change}` first."
            )
        if drift.differences:
            _record_drift(history, drift)
            return
    proof = proof if done else concluded(proof)
    if proof.state == "verified":  # the forge first, so that its failure leaves the catalog alone
        record_delivery(history, proof, settings)
    if unwritten:
        with tag_lock(history):
            history.keep(write_back(proof, settings, history.entry(Signature).at))


def _delivery(history: History, proof: Proof, settings: Settings) -> None:
    """Follows pull requests. Only those of a detected change are first opened here."""
    if not proof.request.detected:
        require_verified(history, proof, settings)
        history.need(Delivery)
    elif proof.packet is None or proof.state == "blocked":
        return
    record_delivery(history, proof, settings)


def _receipt(history: History, proof: Proof, settings: Settings) -> None:
    if proof.request.detected:
        raise Refused(f"{history.change} has happened already, so there is nothing to deploy.")
    require_verified(history, proof, settings, approved_at(history, proof))
    if contract := deployed_contract(history.workspace, history.change):
        raise Refused(f"Its contract is deployed by now. Run `rehearsal receipt {contract}`.")
    record_receipt(history, proof, settings, take_receipt(history, proof, settings))


_STAGES: dict[str, Callable[[History, Proof, Settings], None]] = {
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
