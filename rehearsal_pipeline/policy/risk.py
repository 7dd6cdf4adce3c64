"""Risk from 0 to 100: a plain sum of listed factors. It informs the signer, not the verdict."""

from collections.abc import Iterator

from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.impact import Effect, Impact, needs_review
from rehearsal_pipeline.model.packet import Factor, Risk
from rehearsal_pipeline.model.proof import count

MEDIUM, HIGH = 25, 60
# Points for each consumer, and the most that they add up to.
_PER_CONSUMER: dict[Effect, tuple[str, int, int]] = {
    "breaks": ("Consumers that break", 4, 20),
    "changes": ("Consumers that change silently", 8, 24),
    "unknown": ("Consumers that could not be judged", 3, 12),
}


def assess_risk(evidence: Evidence, impact: Impact) -> Risk:
    factors = tuple(_factors(evidence, impact))
    score = min(100, sum(factor.points for factor in factors))
    level = "high" if score >= HIGH else "medium" if score >= MEDIUM else "low"
    return Risk.model_validate({"score": score, "level": level, "factors": factors})


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _factors(evidence: Evidence, impact: Impact) -> Iterator[Factor]:
    names = {c.id: c.name if c.origin == "catalog" and c.name else c.id for c in evidence.consumers}
    for effect, (name, each, most) in _PER_CONSUMER.items():
        if found := [names[finding.id] for finding in impact.having([effect])]:
            yield Factor(name=name, points=min(most, each * len(found)), because=_listed(found))
    affected = impact.having(["breaks", "changes"])
    if keys := [names[finding.id] for finding in affected if needs_review(finding.uses)]:
        yield Factor(name="A join key or an aggregate", points=10, because=_listed(keys))
    if dataset := evidence.dataset:
        on_column = (None, evidence.column.lower())
        labels = [
            label.name
            for label in (*dataset.tags, *dataset.terms)
            if label.marks_personal_data and (label.column and label.column.lower()) in on_column
        ]
        if labels:
            yield Factor(name="Personal data", points=15, because=_listed(sorted(set(labels))))
        failing = [a.description or a.urn for a in dataset.assertions if a.last_result == "FAILURE"]
        if failing:
            yield Factor(name="Failing assertions", points=10, because=_listed(failing))
    if evidence.table.row_security or any(grant.column for grant in evidence.table.grants):
        because = "the table has row-level security or column grants"
        yield Factor(name="Restricted access", points=5, because=because)
    if gaps := [gap for gap in evidence.gaps if gap.severity != "blind_spot"]:
        yield Factor(name="Incomplete evidence", points=MEDIUM, because=count(len(gaps), "gap"))
