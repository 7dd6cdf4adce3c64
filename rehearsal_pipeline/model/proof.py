"""Everything known about one change, and the verdict that follows from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import get_args

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.hazards import (
    NO_APPLICATION,
    SHOWING_THE_APPLICATION,
    Acceptance,
    Hazard,
)
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.narrative import Narrative
from rehearsal_pipeline.model.quorum import outstanding, resolutions
from rehearsal_pipeline.model.records.delivery import Delivery, Receipt
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Advice, Impact, ImpactNotes
from rehearsal_pipeline.model.records.packet import (
    Approval,
    Decision,
    Packet,
    Rejection,
    Signature,
)
from rehearsal_pipeline.model.records.plan import Objection, PlanNotes
from rehearsal_pipeline.model.records.request import MigrationRequest, Request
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
from rehearsal_pipeline.model.safe_form import Offer
from rehearsal_pipeline.model.snapshot import EvidenceNotes
from rehearsal_pipeline.model.verdict import Obstacle, State, Verdict, sentences, verdict_of


@dataclass(frozen=True)
class AsWritten:
    """The user's own ALTER TABLE, when `check` was asked whether it may run."""

    sql: str
    refusal: Message | None
    hazards: tuple[Hazard, ...]
    decision: Decision  # the policy's, with those hazards in its risk
    line: int | None = None  # of the statement, in its file
    down: str | None = None
    tool: str | None = None
    advice: tuple[Advice, ...] = ()
    accepted: dict[str, Acceptance] = field(default_factory=dict)  # by the consumer's id
    refused_rows: dict[str, dict[str, str | None]] = field(default_factory=dict)


@dataclass(frozen=True)
class RelatedChange:
    """Another open change to one of the same tables."""

    change: str
    title: str
    state: str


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
    offer: Offer = field(default_factory=Offer)  # of `check`, for SQL as written
    narrative: Narrative | None = None
    artifacts: dict[str, str] = field(default_factory=dict)  # those that the packet lists
    evidence_notes: EvidenceNotes = field(default_factory=EvidenceNotes)
    impact_notes: ImpactNotes = field(default_factory=ImpactNotes)
    plan_notes: PlanNotes = field(default_factory=PlanNotes)
    # Looked up only for display, since it reads other changes.
    related: Callable[[], tuple[RelatedChange, ...]] = field(
        default=tuple, compare=False, repr=False
    )

    @property
    def preview(self) -> bool:
        return self.change is None

    @property
    def waiting_for(self) -> list[Message]:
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
        return (
            next(iter(resolutions(self.evidence, self.in_force)), None) if self.evidence else None
        )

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
        if isinstance(self.request, MigrationRequest):
            return self.impact.hazards if self.impact else ()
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
        if self.as_written:
            return verdict_of(self.obstacles)
        return self.migration_standing()[0]

    @property
    def verdict(self) -> State | None:
        return self.state if self.state in get_args(Verdict) else None

    @property
    def obstacles(self) -> list[Obstacle]:
        return [*self._obstacles_as_written(), *self._obstacles_to_migration()]

    @property
    def reason(self) -> Message:
        state, reason = self.migration_standing()
        if self.as_written is None:
            return reason
        if found := [obstacle.why for obstacle in self._obstacles_as_written()]:
            if form := self.offer.safe_form:  # it asks less of the team than expand and contract
                is_verified = form.verdict == "verified"
                if is_verified or state != "verified":
                    has_one = message("offer_has_safe_form", is_verified=is_verified)
                    return sentences(*found, has_one)
            if state == "verified":
                return sentences(*found, message("safe_form_verified"))
            return sentences(*found, message("safe_form_not_verified", why=reason))
        if state != "verified":
            return reason
        accepted = (
            message("hazard_accepted", hazard=hazard.reason, because=hazard.accepted.reason)
            for hazard in self.hazards
            if hazard.accepted
        )
        if consumers := len(self.as_written.accepted):
            return sentences(message("statement_accepted", consumers=consumers), *accepted)
        return sentences(message("statement_verified"), *accepted)

    def migration_standing(self) -> tuple[State, Message]:
        """Where the packet's migration stands, and why."""
        if rejection := self.rejection:
            return "rejected", message(
                "rejected", by=rejection.recorded_by, reason=rejection.reason
            )
        if self.stop and self.stop.final:
            return "invalid", message("invalid_request", error=self.stop.message)
        if self.packet is None:
            return "submitted", message("not_planned")
        obstacles = list(self._obstacles_to_migration())
        verdict = verdict_of(obstacles)
        is_finished = self.rehearsal and self.rollback and (self.preview or self.write_back)
        if not is_finished and self.signed and verdict in ("verified", "review_required"):
            return "approved", message("proof_unfinished")
        if obstacles:
            return verdict, sentences(*(o.why for o in obstacles if o.verdict == verdict))
        if not is_finished:
            lapsed = self.renewal > 0 and not self.signatures
            needs = tuple(self.waiting_for)
            return "awaiting_approval", message("awaiting_approval", lapsed=lapsed, needs=needs)
        return verdict, self._what_was_proven(self.packet)

    def _obstacles_to_migration(self) -> Iterator[Obstacle]:
        for objection in self.objections:
            if objection.verdict == "blocked" or not self.resolution:
                yield Obstacle(objection.verdict, objection.text, Packet.stage)
        if self.drift:
            yield Obstacle("blocked", self._why_drifted(), ContextDiff.stage)
        for record in filter(None, (self.rehearsal, self.rollback)):
            for check in record.checks:
                if check.outcome == "failed":
                    yield Obstacle("failed", check.text, record.stage)
                elif check.outcome == "unknown":
                    yield Obstacle("review_required", check.text, record.stage)

    def _obstacles_as_written(self) -> Iterator[Obstacle]:
        written = self.as_written
        if not (written and self.impact and self.evidence):
            return
        if written.refusal:
            yield Obstacle("blocked", message("statement_refused", refusal=written.refusal))
            return
        effects = [f.effect for f in self.impact.having(NOT_SAFE) if f.id not in written.accepted]
        unsafe = len(effects)
        if AFFECTED.intersection(effects):
            yield Obstacle("blocked", message("statement_affects", consumers=unsafe))
            return
        if unsafe:
            yield Obstacle("review_required", message("statement_may_affect", consumers=unsafe))
        for hazard in written.hazards:
            if not hazard.accepted:
                yield Obstacle("review_required", hazard.reason)
        for objection in written.decision.objections:
            if objection.rule == "risk_threshold" and objection not in self.objections:
                yield Obstacle(objection.verdict, objection.text)
        if self.evidence.schema_origin == "catalog":
            yield Obstacle("review_required", message("statement_needs_source"))

    def _why_drifted(self) -> Message:
        drifted = message("drifted", fields=len(self.drift))
        if self.recheck and (others := self.recheck.caused_by):
            return sentences(drifted, message("drift_from_other_change", changes=others))
        if any(difference.field == ENGINE_FIELD for difference in self.drift):
            return sentences(drifted, message("drift_from_upgrade"))
        return drifted

    def _what_was_proven(self, packet: Packet) -> Message:
        assert self.evidence
        no_return = packet.plan.no_return
        resolved = {
            signed.key_fingerprint: message(
                "review_resolved", by=signed.principal, resolution=signed.resolution
            )
            for signed in resolutions(self.evidence, self.in_force)
        }
        proven = [message("expand_verified")]
        if isinstance(self.request, MigrationRequest):
            accepted = self._accepted()
            proven = [
                message("migration_verified", has_exceptions=bool(accepted or resolved)),
                *accepted,
                no_return or message("way_back", has_down=self.request.down is not None),
            ]
        elif no_return:
            proven = [message("contract_verified", no_return=no_return)]
        return sentences(*proven, *resolved.values())

    def _accepted(self) -> list[Message]:
        """One sentence for each reason that a migration gives for accepting something."""
        assert self.impact
        by_reason: dict[str, list[Message | str]] = {}
        for hazard in self.impact.hazards:
            if hazard.accepted:
                item = message("finding_on_table", rule=hazard.rule, table=hazard.table)
                by_reason.setdefault(hazard.accepted.reason, []).append(item)
        for finding in self.impact.findings:
            if finding.accepted:
                by_reason.setdefault(finding.accepted.reason, []).append(finding.id)
        return [
            message("items_accepted", items=tuple(dict.fromkeys(items)), because=reason)
            for reason, items in by_reason.items()
        ]
