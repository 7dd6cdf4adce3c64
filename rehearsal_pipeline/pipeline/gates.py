"""What has to hold before a stage may run. Each gate checks those before it."""

from dataclasses import replace
from datetime import datetime

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import (
    ChangeRejected,
    Drifted,
    NotSigned,
    NotVerified,
    Refused,
    StageMissing,
    Tampered,
)
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import outstanding
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Approval, Packet
from rehearsal_pipeline.model.records.results import (
    ContextDiff,
)
from rehearsal_pipeline.report.wording import all_in_words, in_words
from rehearsal_pipeline.stages.approval import recheck_signature
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange


def require_signable(stored: StoredChange, proof: Proof) -> Packet:
    if proof.rejection:
        raise ChangeRejected(stored.change)
    if proof.packet is None:
        raise StageMissing(f"{stored.change} has no packet yet. Plan it with `rehearsal run`.")
    if proof.request.detected:
        raise Refused(f"{stored.change} has happened already, so there is nothing to approve.")
    if proof.recheck and proof.recheck.differences and not proof.is_deployed:
        raise Drifted(f"{stored.change} is blocked. {in_words(proof.reason)}")
    if edited := next(stored.edited_copies(), None):
        raise Tampered(edited)
    if blocking := [o.text for o in proof.objections if o.verdict == "blocked"]:
        raise Refused(f"{stored.change} is blocked: {in_words(blocking[0])}")
    return proof.packet


def approved_at(stored: StoredChange, proof: Proof) -> datetime | None:
    """When the keys of a finished proof had to be valid. One may have been retired since."""
    return stored.entry(Approval).at if proof.was_verified else None


def require_signed(
    stored: StoredChange, proof: Proof, settings: Settings, at: datetime | None = None
) -> Approval:
    packet, evidence = require_signable(stored, proof), stored.need(Evidence)
    signers = settings.path(settings.allowed_signers)
    valid, refusals = [], []
    for signature in proof.signatures:
        try:
            recheck_signature(signature, packet, evidence, signers, at)
            valid.append(signature)
        except Refused as refusal:
            refusals.append(refusal)
    if waiting := outstanding(packet.decision.signers, evidence, valid):
        if refusals:
            raise refusals[0]
        lapsed = "Its earlier approval has expired or is void. " if proof.renewal else ""
        needs = all_in_words(waiting, "; ")
        raise NotSigned(f"{stored.change} is not signed. {lapsed}It needs {needs}.")
    return Approval(parents=parents(packet), signatures=tuple(valid))


def require_approved(
    stored: StoredChange, proof: Proof, settings: Settings, at: datetime | None = None
) -> Approval:
    if require_signed(stored, proof, settings, at) != stored.need(Approval):
        raise Refused(f"The approval of {stored.change} is not of its current signature.")
    return stored.need(Approval)


def require_undrifted(
    stored: StoredChange, proof: Proof, settings: Settings, at: datetime | None = None
) -> ContextDiff:
    require_approved(stored, proof, settings, at)
    if stored.need(ContextDiff).differences:
        raise Drifted(f"{stored.change} is blocked. {in_words(proof.reason)}")
    return stored.need(ContextDiff)


def require_verified(
    stored: StoredChange, proof: Proof, settings: Settings, at: datetime | None = None
) -> None:
    """Whatever a recheck has found since, which may be the deployment itself."""
    proof = replace(proof, recheck=None)
    require_undrifted(stored, proof, settings, at)
    if proof.state != "verified":
        raise NotVerified(f"{stored.change} is not verified. {in_words(proof.reason)}")
