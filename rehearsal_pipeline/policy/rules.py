"""The rules that keep a packet from verifying. Each is a function and a paragraph in the docs."""

from collections.abc import Iterator

from rehearsal_pipeline.model.policy import Required
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Impact
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.redaction.secrets import MASK
from rehearsal_pipeline.sql.script import split

# What cannot fail a statement or show a row to the wrong role when it goes.
_GUARDS_ONLY = ("index", "constraint", "publication")


def inconsistent_evidence(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    for gap in evidence.gaps:
        if gap.severity == "inconsistent":
            yield Objection(rule="inconsistent_evidence", verdict="blocked", text=gap.text)


def missing_evidence(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    for gap in evidence.gaps:
        if gap.severity == "missing":
            rule = gap.code if gap.code == "no_application" else "missing_evidence"
            yield Objection(rule=rule, verdict="review_required", text=gap.text)


def no_owner(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if not any(owner.principals for owner in evidence.owners):
        text = f"The catalog names no owner of {evidence.table.qualified} who could sign."
        yield Objection(rule="no_owner", verdict="review_required", text=text)


def row_security_without_invoker(
    evidence: Evidence, impact: Impact, plan: Plan
) -> Iterator[Objection]:
    if evidence.table.row_security and plan.kind == "view" and not evidence.has_security_invoker:
        text = (
            f"{evidence.table.qualified} has row-level security, which a view cannot honour "
            "before PostgreSQL 15. The view is therefore granted to nobody."
        )
        yield Objection(rule="row_security_without_invoker", verdict="review_required", text=text)


def detected_change(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if evidence.already_applied:
        text = (
            f"Nobody rehearsed this change. What happened to {evidence.column} is "
            "an inference from "
            "the table's columns in the catalog, before and after."
        )
        yield Objection(rule="detected_change", verdict="review_required", text=text)


def table_not_allowed(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if not evidence.policy.tables.allows(evidence.table.qualified):
        text = f"The policy {evidence.policy.name} allows no change to {evidence.table.qualified}."
        yield Objection(rule="table_not_allowed", verdict="blocked", text=text)


def required_evidence(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    gaps, dataset = {gap.code for gap in evidence.gaps}, evidence.dataset
    present: dict[Required, bool] = {
        "source": evidence.schema_origin == "database",
        "catalog": dataset is not None,
        "queries": any(consumer.kind == "query" for consumer in evidence.consumers),
        "query_log": gaps.isdisjoint({"no_query_log", "query_log_hidden"}),
        "lineage": any(consumer.hops for consumer in evidence.consumers),
        "assertions": bool(dataset and dataset.assertions),
    }
    for kind in evidence.policy.evidence.require:
        if not present[kind]:
            text = f"The policy requires evidence of the kind `{kind}`, and there is none."
            yield Objection(rule="required_evidence", verdict="review_required", text=text)


def inexact_conversion(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if evidence.values == "lossy":
        text = f"Some values of {evidence.column} lose precision in the conversion."
        yield Objection(rule="inexact_conversion", verdict="review_required", text=text)
    elif evidence.values == "failing":
        text = (
            f"Some values of {evidence.column} cannot be converted. Correct them, or "
            "handle them in `using`."
        )
        yield Objection(rule="inexact_conversion", verdict="blocked", text=text)


def masked_secret(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    """The sandbox has the mask too, so no rehearsal would show that it is deployed."""
    scripts = f"{plan.migration};\n{plan.rollback}"
    masked = (
        [found.text for found in split(scripts) if MASK in found.text] if MASK in scripts else []
    )
    if masked:
        text = (
            f"The scripts would repeat a definition that holds a password or a token, with {MASK} "
            f"in its place: {headline(masked[0])} Move that value to a setting or a table first."
        )
        yield Objection(rule="masked_secret", verdict="blocked", text=text)


def still_needed(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if plan.kind != "contract":
        return
    consumers = {consumer.id: consumer for consumer in evidence.consumers}
    table = evidence.dataset.urn if evidence.dataset else None
    needing, doubtful = list[Consumer](), list[Consumer]()
    for finding in (f for f in impact.having(NOT_SAFE) if not f.passes_on):
        consumer = consumers[finding.id]
        is_certain = finding.effect in AFFECTED or table in consumer.by_column
        if consumer.kind != "column":
            (needing if is_certain and consumer.kind not in _GUARDS_ONLY else doubtful).append(
                consumer
            )
    if needing:
        text = f"These still need {evidence.column} as it is: {_with_owners(needing)}."
        yield Objection(rule="still_needed", verdict="blocked", text=text)
    if doubtful:
        text = f"These go with the contract, or may be affected by it: {_with_owners(doubtful)}."
        yield Objection(rule="still_needed", verdict="review_required", text=text)


def _with_owners(consumers: list[Consumer]) -> str:
    return "; ".join(f"{c.id} ({', '.join(c.owners) or 'no known owner'})" for c in consumers)


RULES = (
    detected_change,
    table_not_allowed,
    inconsistent_evidence,
    missing_evidence,
    required_evidence,
    no_owner,
    row_security_without_invoker,
    inexact_conversion,
    masked_secret,
    still_needed,
)
