"""The rules that keep a packet from verifying. Each is a function and a paragraph in the docs."""

from collections.abc import Iterator, Sequence
from typing import Final

from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.policy import Required
from rehearsal_pipeline.model.quorum import owners_by_tables, people
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE, Impact
from rehearsal_pipeline.model.records.plan import Objection, Plan
from rehearsal_pipeline.model.verdict import sentences
from rehearsal_pipeline.policy.subjects import subjects_of
from rehearsal_pipeline.sql.files.migration_file import headline
from rehearsal_pipeline.sql.redaction.secrets import MASK
from rehearsal_pipeline.sql.script import split

# The name of a gap, of the objection that it raises, and of the hazard of a statement as written.
NO_APPLICATION_RULE: Final = "no_application"

# What cannot fail a statement or show a row to the wrong role when it goes.
_GUARDS_ONLY = ("index", "constraint", "publication")


def inconsistent_evidence(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    for gap in evidence.gaps:
        if gap.severity == "inconsistent":
            yield Objection(rule="inconsistent_evidence", verdict="blocked", text=gap.text)


def missing_evidence(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    for gap in evidence.gaps:
        if gap.severity == "missing":
            rule = NO_APPLICATION_RULE if gap.code == NO_APPLICATION_RULE else "missing_evidence"
            yield Objection(rule=rule, verdict="review_required", text=gap.text)


def no_owner(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    for tables, owners in owners_by_tables(evidence).items():
        if not people(owners):
            text = message("objection_no_object_owner")
            if tables:
                text = message("objection_no_owner", table=_named(tables))
            yield Objection(rule="no_owner", verdict="review_required", text=text)


def row_security_without_invoker(
    evidence: Evidence, impact: Impact, plan: Plan
) -> Iterator[Objection]:
    if evidence.table.row_security and plan.kind == "view" and not evidence.has_security_invoker:
        text = message("objection_row_security", table=evidence.table.qualified)
        yield Objection(rule="row_security_without_invoker", verdict="review_required", text=text)


def detected_change(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if evidence.already_applied:
        text = message("objection_detected_change", column=evidence.column)
        yield Objection(rule="detected_change", verdict="review_required", text=text)


def table_not_allowed(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    tables = [changed.table.qualified for changed in evidence.tables]
    tables += [o.name for o in evidence.changed_objects if o.type.endswith(("table", "view"))]
    policy = evidence.policy
    if denied := [table for table in dict.fromkeys(tables) if not policy.tables.allows(table)]:
        text = message("objection_table_not_allowed", policy=policy.name, table=_named(denied))
        yield Objection(rule="table_not_allowed", verdict="blocked", text=text)


def _named(tables: Sequence[str]) -> str | Message:
    return tables[0] if len(tables) == 1 else first_few(tables)


def required_evidence(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    gaps = {gap.code for gap in evidence.gaps}
    datasets = [changed.dataset for changed in evidence.tables]
    has_queries = any(consumer.kind == "query" for consumer in evidence.consumers)
    present: dict[Required, bool] = {
        "source": evidence.schema_origin == "database",
        "catalog": all(datasets),
        "queries": has_queries or not evidence.tables,
        "query_log": gaps.isdisjoint({"no_query_log", "query_log_hidden"}),
        "lineage": _has_lineage(evidence, impact),
        "assertions": all(dataset and dataset.assertions for dataset in datasets),
    }
    for kind in evidence.policy.evidence.require:
        if not present[kind]:
            text = message("objection_required_evidence", kind=kind)
            yield Objection(rule="required_evidence", verdict="review_required", text=text)


def _has_lineage(evidence: Evidence, impact: Impact) -> bool:
    """Nothing downstream is looked for if a migration only adds."""
    is_needed = bool(subjects_of(evidence, impact))
    return any(consumer.hops for consumer in evidence.consumers) or not is_needed


def inexact_conversion(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if evidence.values == "lossy":
        text = message("objection_values_lossy", column=evidence.column)
        yield Objection(rule="inexact_conversion", verdict="review_required", text=text)
    elif evidence.values == "failing":
        text = message("objection_values_failing", column=evidence.column)
        yield Objection(rule="inexact_conversion", verdict="blocked", text=text)


def masked_secret(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    """The sandbox has the mask too, so no rehearsal would show that it is deployed."""
    scripts = f"{plan.migration};\n{plan.rollback}"
    if MASK not in scripts:
        return
    if masked := [statement.text for statement in split(scripts) if MASK in statement.text]:
        text = message("objection_masked_secret", mask=MASK, statement=headline(masked[0]))
        yield Objection(rule="masked_secret", verdict="blocked", text=text)


def still_needed(evidence: Evidence, impact: Impact, plan: Plan) -> Iterator[Objection]:
    if plan.kind != "contract":
        return
    consumers = {consumer.id: consumer for consumer in evidence.consumers}
    table = evidence.dataset.urn if evidence.dataset else None
    needing: list[Consumer] = []
    doubtful: list[Consumer] = []
    for finding in impact.having(NOT_SAFE):
        consumer = consumers[finding.id]
        if finding.passes_on or finding.accepted or consumer.kind == "column":
            continue
        is_certain = finding.effect in AFFECTED or table in consumer.by_column
        if is_certain and consumer.kind not in _GUARDS_ONLY:
            needing.append(consumer)
        else:
            doubtful.append(consumer)
    if needing:
        text = message(
            "objection_still_needed", column=evidence.column, consumers=_with_owners(needing)
        )
        if any(consumer.origin == "query_log" for consumer in needing):
            days = evidence.policy.evidence.idle_days
            text = sentences(text, message("logged_may_retire", days=days))
        yield Objection(rule="still_needed", verdict="blocked", text=text)
    if doubtful:
        text = message(
            "objection_maybe_needed", column=evidence.column, consumers=_with_owners(doubtful)
        )
        yield Objection(rule="still_needed", verdict="review_required", text=text)


def _with_owners(consumers: list[Consumer]) -> tuple[Message, ...]:
    return tuple(message("consumer_with_owners", consumer=c.id, owners=c.owners) for c in consumers)


RULES = (
    detected_change,
    table_not_allowed,
    inconsistent_evidence,
    missing_evidence,
    required_evidence,
    no_owner,
)
# For a request on one column. Those for a team's own migration are in `migration_rules.py`.
COLUMN_RULES = (
    row_security_without_invoker,
    inexact_conversion,
    masked_secret,
    still_needed,
)
