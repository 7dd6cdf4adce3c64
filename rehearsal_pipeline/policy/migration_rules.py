"""The objections to a team's own migration. Each sums up its findings in one sentence."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, Impact
from rehearsal_pipeline.model.records.plan import Objection, Plan


def refused(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    """No acceptance lifts it."""
    reasons = [hazard.reason for hazard in impact.hazards if hazard.rule == "refused"]
    if impact.refusal and not reasons:
        reasons = [message("objection_refused", refusal=impact.refusal)]
    if reasons:
        yield Objection(rule="refused", verdict="blocked", text=reasons[0])


def affected_consumers(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if ids := [finding.id for finding in impact.having(AFFECTED) if not finding.accepted]:
        text = message("objection_affects", total=len(ids), consumers=_names(evidence, ids))
        yield Objection(rule="affected_consumers", verdict="blocked", text=text)


def unknown_consumers(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if ids := [finding.id for finding in impact.having(["unknown"]) if not finding.accepted]:
        text = message("objection_may_affect", total=len(ids), consumers=_names(evidence, ids))
        yield Objection(rule="unknown_consumers", verdict="review_required", text=text)


def unaccepted_hazards(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    by_rule: dict[str, list[Hazard]] = {}
    for hazard in impact.hazards:
        if hazard.rule != "refused" and not hazard.accepted:
            by_rule.setdefault(hazard.rule, []).append(hazard)
    for rule, hazards in by_rule.items():
        text = hazards[0].reason
        if len(hazards) > 1:
            tables = [hazard.table for hazard in hazards if hazard.table]
            named = first_few(tables) if tables else None
            text = message("objection_hazards", rule=rule, total=len(hazards), tables=named)
        yield Objection(rule=rule, verdict="review_required", text=text)


def unjudged_statements(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if impact.unjudged:
        first, more = impact.unjudged[0], len(impact.unjudged) - 1
        text = message("objection_unjudged", line=first.line, reason=first.reason, more=more)
        yield Objection(rule="unjudged_statements", verdict="review_required", text=text)


def reviewed_advice(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    for rule in dict.fromkeys(evidence.policy.findings.review_advice):
        if advice := next((a for a in (*impact.advice, *plan.advice) if a.rule == rule), None):
            text = message("objection_advice", rule=rule, reason=advice.reason)
            yield Objection(rule=rule, verdict="review_required", text=text)


def _names(evidence: Evidence, ids: Sequence[str]) -> Message:
    names = {c.id: c.name for c in evidence.consumers if c.is_catalog_asset and c.name}
    return first_few([names.get(consumer, consumer) for consumer in ids])


MIGRATION_RULES = (
    refused,
    affected_consumers,
    unknown_consumers,
    unaccepted_hazards,
    unjudged_statements,
    reviewed_advice,
)
