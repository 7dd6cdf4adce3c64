"""Which stages of a change hold now. Dagster's colours and the report's track both follow this."""

from dataclasses import dataclass
from typing import Literal

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.guidance import last_stop
from rehearsal_pipeline.report.receipt import OUTCOMES

PLANNING = ("request", "evidence", "impact", "packet")
STAGES = (*PLANNING, "approval", "context_diff", "rehearsal", "rollback", "write_back", "receipt")
_VOIDED_BY_DRIFT = ("evidence", "impact", "packet", "approval")

Mark = Literal["holds", "doubtful", "stopped", "outdated", "waiting", "ahead"]
_WORDS: dict[Mark, str] = {
    "holds": "Holds",
    "doubtful": "Holds, with doubts",
    "stopped": "Stopped here",
    "outdated": "No longer holds",
    "waiting": "Waiting",
    "ahead": "Not reached",
}


@dataclass(frozen=True)
class StageStatus:
    mark: Mark
    why: str = ""

    @property
    def holds(self) -> bool:
        return self.mark in ("holds", "doubtful")

    @property
    def words(self) -> str:
        return _WORDS[self.mark]

    @property
    def text(self) -> str:
        return f"{self.words}. {self.why}".strip()


def standing_of(proof: Proof) -> str:
    """The state, unless a run has stopped or a receipt has been taken since."""
    if proof.stop and proof.state in ("submitted", "approved"):
        return "stopped"
    if proof.receipt and proof.state == "verified":
        return {"matches": "deployed", "differs": "differs"}.get(proof.receipt.outcome, "verified")
    return proof.state


def stages_of(proof: Proof) -> dict[str, StageStatus]:
    recorded = {record.stage for record in proof.records}
    reason = ConsumerNames(proof).in_words(proof.migration_standing()[1])
    if proof.stop and standing_of(proof) == "stopped":
        reason = last_stop(proof.stop)
    last, statuses = _ended_at(proof), dict[str, StageStatus]()
    may_go_on = True
    for stage in STAGES:
        if stage == last:
            status, may_go_on = StageStatus("stopped", reason), False
        elif proof.drift and stage in _VOIDED_BY_DRIFT and stage in recorded:
            status = StageStatus("outdated", reason)
        elif not may_go_on or not _applies(stage, proof):
            status = StageStatus("outdated", reason) if stage in recorded else StageStatus("ahead")
        else:
            status = _recorded(stage, proof, reason) if stage in recorded else _next(proof)
            may_go_on = status.holds
        statuses[stage] = status
    return statuses


def objections_to(stage: str, proof: Proof) -> tuple[list[str], list[str]]:
    """What stops the stage, and what only keeps it from verifying."""
    in_words = ConsumerNames(proof).in_words
    if stage == "receipt" and proof.receipt:
        faults = [in_words(c.text) for c in proof.receipt.checks if c.outcome != "passed"]
        if proof.receipt.outcome == "matches":
            return [], []
        faults = [f"{OUTCOMES[proof.receipt.outcome]}.", *faults]
        return (faults, []) if proof.receipt.outcome == "differs" else ([], faults)
    obstacles = [obstacle for obstacle in proof.obstacles if obstacle.stage == stage]
    doubts = [in_words(o.why) for o in obstacles if o.verdict == "review_required"]
    if stage == "context_diff" and proof.unchecked:
        doubts.append(f"Not checked for drift: {proof.unchecked}")
    return [in_words(o.why) for o in obstacles if o.verdict != "review_required"], doubts


def _ended_at(proof: Proof) -> str | None:
    """The stage at which something other than its own checks ended the change."""
    if proof.state in ("rejected", "invalid"):
        return "packet" if proof.packet else "request"
    if proof.drift:
        return "context_diff" if proof.context_diff else "evidence"
    if proof.stop and standing_of(proof) == "stopped" and proof.stop.during in STAGES:
        return proof.stop.during
    return None


def _applies(stage: str, proof: Proof) -> bool:
    if stage == "receipt" and proof.evidence and not proof.evidence.objects:
        return False
    return stage in PLANNING or not proof.request.detected


def _next(proof: Proof) -> StageStatus:
    return StageStatus("stopped", last_stop(proof.stop)) if proof.stop else StageStatus("waiting")


def _recorded(stage: str, proof: Proof, reason: str) -> StageStatus:
    blocking, doubts = objections_to(stage, proof)
    if blocking:
        return StageStatus("stopped", " ".join(blocking))
    if stage == "approval" and not proof.signed:
        return StageStatus("outdated", "The approval has expired.")
    if stage == "write_back" and proof.state != "verified":
        return StageStatus("waiting", f"Nothing was written, as it is not verified. {reason}")
    if doubts:
        return StageStatus("waiting" if stage == "receipt" else "doubtful", " ".join(doubts))
    return StageStatus("holds")
