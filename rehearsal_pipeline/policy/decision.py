"""Apply the policy: the rules' objections, the risk, and who has to sign."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.hazards import Hazard
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.policy import LEVELS
from rehearsal_pipeline.model.quorum import owners_by_tables, people
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Impact
from rehearsal_pipeline.model.records.packet import Decision, PolicyStamp, Risk, Signers
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.policy.migration_rules import MIGRATION_RULES
from rehearsal_pipeline.policy.risk import assess_risk
from rehearsal_pipeline.policy.rules import COLUMN_RULES, NO_APPLICATION_RULE, RULES


def decide(
    evidence: Evidence, impact: Impact, plan: Plan, hazards: Sequence[Hazard] = ()
) -> Decision:
    """`hazards` are those of one column's statement that is to run as written."""
    policy, hazards = evidence.policy, hazards or impact.hazards
    rules = (*MIGRATION_RULES, *RULES) if evidence.is_of_migration else (*RULES, *COLUMN_RULES)
    objections = [objection for rule in rules for objection in rule(evidence, impact, plan)]
    risk = assess_risk(evidence, impact, plan, _lacking(evidence, objections, hazards), hazards)
    signers = Signers(
        owners=getattr(policy.signers, risk.level), downstream=_downstream(evidence, impact, risk)
    )
    return Decision(
        policy=PolicyStamp(name=policy.name, version=policy.version, digest=policy.digest),
        risk=risk,
        signers=signers,
        objections=(*objections, *plan.objections, *_by_risk(evidence, risk, signers)),
    )


def _lacking(
    evidence: Evidence, objections: Sequence[Objection], hazards: Sequence[Hazard]
) -> list[str]:
    """Cites everything that shows the evidence to be incomplete."""
    cites = [f"evidence.gaps.{gap.code}" for gap in evidence.gaps if gap.severity != "blind_spot"]
    cites += [
        f"objections.{o.rule}" for o in objections if o.rule in ("required_evidence", "no_owner")
    ]
    return cites + [f"findings.{h.rule}" for h in hazards if h.rule == NO_APPLICATION_RULE]


def _downstream(evidence: Evidence, impact: Impact, risk: Risk) -> tuple[tuple[str, ...], ...]:
    """For each consumer at risk, those of its owners who could sign."""
    start = evidence.policy.signers.downstream_from
    if start == "never" or LEVELS.index(risk.level) < LEVELS.index(start):
        return ()
    able = {owner.id for owner in evidence.downstream_owners if owner.principals}
    at_risk = {finding.id for finding in impact.having(NOT_SAFE)}
    groups = {
        tuple(sorted(able.intersection(c.owners))) for c in evidence.consumers if c.id in at_risk
    }
    return tuple(sorted(groups - {()}))


def _by_risk(evidence: Evidence, risk: Risk, signers: Signers) -> Iterator[Objection]:
    limits = evidence.policy.risk
    if limits.block and risk.score >= limits.block:
        text = message("objection_risk_blocks", score=risk.score, threshold=limits.block)
        yield Objection(rule="risk_threshold", verdict="blocked", text=text)
    elif limits.review and risk.score >= limits.review:
        text = message("objection_risk_needs_review", score=risk.score, threshold=limits.review)
        yield Objection(rule="risk_threshold", verdict="review_required", text=text)
    for tables, owners in owners_by_tables(evidence).items():
        known, needed = len(people(owners)), signers.owners
        if 0 < known < needed:
            text = message("objection_too_few_owners", level=risk.level, needed=needed, known=known)
            if len(evidence.tables) > 1:
                text = message("objection_for_tables", tables=first_few(tables), objection=text)
            yield Objection(rule="too_few_owners", verdict="blocked", text=text)
