"""The rules that keep a packet from verifying. Each is a function and a paragraph in the docs."""

from collections.abc import Iterator

from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.impact import Impact
from rehearsal_pipeline.model.packet import Decision, Objection
from rehearsal_pipeline.policy.risk import assess_risk


def inconsistent_evidence(evidence: Evidence) -> Iterator[Objection]:
    for gap in evidence.gaps:
        if gap.severity == "inconsistent":
            yield Objection(rule="inconsistent_evidence", verdict="blocked", text=gap.text)


def missing_evidence(evidence: Evidence) -> Iterator[Objection]:
    for gap in evidence.gaps:
        if gap.severity == "missing":
            yield Objection(rule="missing_evidence", verdict="review_required", text=gap.text)


def no_owner(evidence: Evidence) -> Iterator[Objection]:
    if not any(owner.principals for owner in evidence.owners):
        text = f"The catalog names no owner of {evidence.table.qualified} who could sign."
        yield Objection(rule="no_owner", verdict="review_required", text=text)


def row_security_without_invoker(evidence: Evidence) -> Iterator[Objection]:
    if evidence.table.row_security and not (evidence.has_security_invoker or evidence.happened):
        text = (
            f"{evidence.table.qualified} has row-level security, which a view cannot honour "
            "before PostgreSQL 15. The view is therefore granted to nobody."
        )
        yield Objection(rule="row_security_without_invoker", verdict="review_required", text=text)


def detected_change(evidence: Evidence) -> Iterator[Objection]:
    if evidence.happened:
        text = (
            f"Nobody rehearsed this change. That it was a rename is an inference: in the catalog, "
            f"{evidence.column} went and {evidence.new_name} came, with the same type."
        )
        yield Objection(rule="detected_change", verdict="review_required", text=text)


RULES = (
    detected_change,
    inconsistent_evidence,
    missing_evidence,
    no_owner,
    row_security_without_invoker,
)


def decide(evidence: Evidence, impact: Impact) -> Decision:
    objections = tuple(objection for rule in RULES for objection in rule(evidence))
    return Decision(risk=assess_risk(evidence, impact), objections=objections)
