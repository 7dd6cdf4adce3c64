"""Apply to a finding what the evidence takes on trust."""

from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Finding


def as_assumed(finding: Finding, evidence: Evidence, analysis: CallAnalysis) -> Finding:
    idle = evidence.idle.get(finding.id)
    if idle and finding.effect in NOT_SAFE:
        is_retired = idle == "retired"
        reason = message(
            "no_longer_called",
            is_retired=is_retired,
            days=evidence.policy.evidence.idle_days,
            otherwise=finding.reason,
        )
        effect = "unaffected" if is_retired else "unknown"
        return finding.model_copy(
            update={"effect": effect, "reason": reason, "sqlstate": None, "passes_on": False}
        )
    if finding.id in analysis.left_unread and finding.effect == "unaffected":
        accepted = evidence.unread_sql[finding.id]
        reason = message("runs_unread_sql")
        return finding.model_copy(
            update={"effect": "unknown", "reason": reason, "accepted": accepted}
        )
    return finding


def rests_on_idleness(finding: Finding) -> bool:
    return finding.reason.code == "no_longer_called"
