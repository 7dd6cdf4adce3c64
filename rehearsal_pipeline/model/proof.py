"""Everything known about one change, and the verdict that follows from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.hazards import NO_APPLICATION, SHOWING_THE_APPLICATION, Hazard
from rehearsal_pipeline.model.quorum import outstanding
from rehearsal_pipeline.model.records.delivery import Delivery, Receipt
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Impact, ImpactNotes
from rehearsal_pipeline.model.records.packet import (
    Approval,
    Decision,
    Packet,
    Rejection,
    Signature,
    Verdict,
)
from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.records.results import (
    ENGINE_FIELD,
    Check,
    ContextDiff,
    Difference,
    Recheck,
    Rehearsal,
    Rollback,
    Stop,
    WriteBack,
)
from rehearsal_pipeline.model.snapshot import EvidenceNotes

State = Verdict | Literal["submitted", "invalid", "awaiting_approval", "approved", "rejected"]


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


@dataclass(frozen=True)
class AsWritten:
    """The user's own ALTER TABLE, when `check` was asked whether it may run."""

    sql: str
    refusal: str | None  # the condition that PostgreSQL raised
    hazards: tuple[Hazard, ...]
    decision: Decision  # the policy's, with those hazards in its risk


@dataclass(frozen=True)
class RelatedChange:
    """Another open change to the same table."""

    change: str
    title: str
    state: State


@dataclass(frozen=True)
class Proof:
    request: Request
    change: str | None = None  # None in a preview
    evidence: Evidence | None = None
    impact: Impact | None = None
    packet: Packet | None = None
    signatures: tuple[Signature, ...] = ()  # that have not expired
    renewal: int = 0
    approval: Approval | None = None
    rejection: Rejection | None = None
    context_diff: ContextDiff | None = None
    recheck: Recheck | None = None
    rehearsal: Rehearsal | None = None
    rollback: Rollback | None = None
    write_back: WriteBack | None = None
    delivery: Delivery | None = None
    receipt: Receipt | None = None
    stop: Stop | None = None
    as_written: AsWritten | None = None
    artifacts: dict[str, str] = field(default_factory=dict)
    evidence_notes: EvidenceNotes = field(default_factory=EvidenceNotes)
    impact_notes: ImpactNotes = field(default_factory=ImpactNotes)
    # Looked up only for display, since it reads other changes.
    related: Callable[[], tuple[RelatedChange, ...]] = field(
        default=tuple, compare=False, repr=False
    )

    @property
    def preview(self) -> bool:
        return self.change is None

    @property
    def waiting_for(self) -> list[str]:
        if not (self.packet and self.evidence):
            return []
        return outstanding(self.packet.decision.signers, self.evidence, self.signatures)

    @property
    def signed(self) -> bool:
        return bool(self.signatures) and not self.waiting_for

    @property
    def in_force(self) -> tuple[Signature, ...]:
        """An approval leaves out a signature whose key was withdrawn, and may itself expire."""
        return self.approval.signatures if self.approval and self.signed else self.signatures

    @property
    def resolution(self) -> Signature | None:
        """An owner's signed answer to the packet's objections."""
        if not (self.evidence and self.evidence.policy.evidence.resolvable):
            return None
        return next((signature for signature in self.in_force if signature.resolution), None)

    @property
    def was_verified(self) -> bool:
        """Deploying a migration changes the evidence, and a later drift check may say so."""
        return replace(self, recheck=None).state == "verified"

    @property
    def is_deployed(self) -> bool:
        return bool(self.receipt and self.receipt.outcome == "matches")

    @property
    def is_open(self) -> bool:
        """It may yet be deployed."""
        is_over = self.state in ("invalid", "rejected", "blocked", "failed") or self.is_deployed
        return not (is_over or self.request.detected)

    @property
    def unchecked(self) -> str | None:
        """Why the latest look for drift could not read the evidence."""
        return self.recheck.unchecked if self.recheck and self.is_open else None

    @property
    def records(self) -> list[Record]:
        stages = (
            self.request,
            self.evidence,
            self.impact,
            self.packet,
            self.approval,
            self.context_diff,
            self.rehearsal,
            self.rollback,
            self.write_back,
            self.receipt,
        )
        return [record for record in stages if record]

    @property
    def checks(self) -> list[Check]:
        return [c for stage in (self.rehearsal, self.rollback) if stage for c in stage.checks]

    @property
    def drift(self) -> tuple[Difference, ...]:
        recheck = None if self.is_deployed else self.recheck  # deploying changes the evidence
        found = (check.differences for check in (self.context_diff, recheck) if check)
        return next(filter(None, found), ())

    @property
    def objections(self) -> tuple[Objection, ...]:
        return self.packet.decision.objections if self.packet else ()

    @property
    def hazards(self) -> tuple[Hazard, ...]:
        if self.as_written:
            return self.as_written.hazards
        if not (self.evidence and any(g.code == "no_application" for g in self.evidence.gaps)):
            return ()
        unseen = Hazard(
            rule="no_application",
            table=self.evidence.table.qualified,
            reason=NO_APPLICATION,
            way_out=SHOWING_THE_APPLICATION,
        )
        return (unseen,)

    @property
    def state(self) -> State:
        return self._standing()[0]

    @property
    def reason(self) -> str:
        return self._standing()[1]

    @property
    def verdict(self) -> State | None:
        return self.state if self.state in get_args(Verdict) else None

    def _standing(self) -> tuple[State, str]:
        state, reason = self.migration_standing()
        if self.as_written is None or self.impact is None or self.evidence is None:
            return state, reason
        written = self.as_written
        offer = "The safe migration beside it is " + (
            "verified." if state == "verified" else f"not verified: {reason}"
        )
        if written.refusal:
            return "blocked", f"PostgreSQL refuses it ({written.refusal}). {offer}"
        unsafe = count(len(self.impact.having(NOT_SAFE)), "consumer")
        if self.impact.having(AFFECTED):
            return "blocked", f"As written, it breaks, changes or may affect {unsafe}. {offer}"
        by_risk = [o for o in written.decision.objections if o not in self.objections]
        by_risk = [objection for objection in by_risk if objection.rule == "risk_threshold"]
        doubts = [hazard.reason for hazard in written.hazards if not hazard.accepted]
        doubts += [objection.text for objection in by_risk]
        if self.impact.having(NOT_SAFE):
            doubts.insert(0, f"As written, it may affect {unsafe}.")
        if self.evidence.schema_origin == "catalog":
            doubts.append(
                "A catalog does not show functions and triggers. "
                "Give --source to judge the statement as written."
            )
        if any(objection.verdict == "blocked" for objection in by_risk):
            return "blocked", " ".join([*doubts, offer])
        if doubts:
            worst: State = "review_required" if state == "verified" else state
            return worst, " ".join([*doubts, offer])
        if state != "verified":
            return state, reason
        accepted = (
            f"{hazard.reason} That is accepted because {hazard.accepted.reason.rstrip('.')}."
            for hazard in written.hazards
            if hazard.accepted
        )
        return state, " ".join(["As written, it affects no known consumer.", *accepted])

    def migration_standing(self) -> tuple[State, str]:
        """Where the packet's migration stands, and why."""
        if self.rejection:
            return "rejected", f"Rejected by {self.rejection.recorded_by}: {self.rejection.reason}"
        if self.stop and self.stop.final:
            return "invalid", self.stop.message
        if self.packet is None or self.impact is None:
            return "submitted", "The request is filed and has no packet yet."
        if blocking := [o.text for o in self.objections if o.verdict == "blocked"]:
            return "blocked", " ".join(blocking)
        if self.drift:
            changed = count(len(self.drift), "field")
            reason = f"The evidence has drifted from the packet: {changed} changed."
            if self.recheck and (others := self.recheck.caused_by):
                reason += f" It shows the deployment of {', '.join(others)}, on the same table."
            elif any(difference.field == ENGINE_FIELD for difference in self.drift):
                reason += " An older Rehearsal planned it, and that may be the cause."
            return "blocked", reason
        if failed := [check.text for check in self.checks if check.outcome == "failed"]:
            return "failed", " ".join(failed)
        doubts = [] if self.resolution else [objection.text for objection in self.objections]
        doubts += [check.text for check in self.checks if check.outcome == "unknown"]
        if not (self.rehearsal and self.rollback and (self.preview or self.write_back)):
            if self.signed:
                return "approved", "The packet is signed, and its proof is not finished."
            if doubts:
                return "review_required", " ".join(doubts)
            ready = "The packet is ready"
            if self.renewal and not self.signatures:
                ready = "Its earlier approval has expired or is void. The packet is ready"
            return "awaiting_approval", f"{ready}, and needs {'; '.join(self.waiting_for)}."
        if doubts:
            return "review_required", " ".join(doubts)
        proven = (
            "No known consumer behaves differently under the migration, "
            "the new shape works, and the rollback restores the schema and every row."
        )
        if self.impact.plan.no_return:
            proven = f"The contract and its rollback work as planned. {self.impact.plan.no_return}"
        if self.resolution:
            proven += (
                f" {self.resolution.principal} resolved its review: {self.resolution.resolution}"
            )
        return "verified", proven
