"""Measure a change on every consumer."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from rehearsal_pipeline.impact.consumers.catalog_assets import judge_assets
from rehearsal_pipeline.impact.consumers.judge import Judge
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, naming
from rehearsal_pipeline.impact.static.queries import statements_of
from rehearsal_pipeline.impact.static.unresolved import fails_in_production
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Values
from rehearsal_pipeline.model.records.impact import AFFECTED, Advice, Effect, Finding, Support
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.sqlstates import SYNTAX_ERROR, UNDEFINED_COLUMN, UNDEFINED_TABLE
from rehearsal_pipeline.sql.statements import is_query

log = logging.getLogger(__name__)

_OUT_OF_REACH = "It names nothing through which it could reach the table."
_VALUES: dict[Values | None, tuple[Effect, str]] = {
    "harmless": ("unaffected", "The new type holds every value of the old one."),
    "clean": ("unaffected", "Every value in the source converts exactly."),
    "lossy": ("changes", "Some of its values lose precision."),
    "failing": ("breaks", "Some of its values cannot be converted."),
    "unchecked": (
        "unknown",
        "The new type cannot hold every value, and the source's were not counted.",
    ),
}


@dataclass
class Findings:
    findings: dict[str, Finding] = field(default_factory=dict)
    support: dict[str, Support] = field(default_factory=dict)
    out_of_reach: tuple[Finding, ...] = ()
    advice: tuple[Advice, ...] = ()


def measure(
    experiment: Experiment,
    evidence: Evidence,
    databases: BeforeAndAfter,
    consumers: Iterable[Consumer],
    out_of_reach: tuple[Consumer, ...] = (),
) -> Findings:
    runnable = [
        c
        for c in consumers
        if not (
            c.is_catalog_asset or c.origin == "dbt" or _is_part_of_column(experiment, c, databases)
        )
    ]
    log.info("Running %s before and after the change", count(len(runnable), "consumer"))
    found = Findings()
    observers = (databases.before, databases.after)
    judge = Judge(databases.analysis, databases.probes, observers, experiment.not_loaded)
    for consumer in runnable:
        if consumer.kind == "column":
            effect, reason = _VALUES[evidence.values]
            found.findings[consumer.id] = Finding(id=consumer.id, effect=effect, reason=reason)
            found.support[consumer.id] = Support(
                basis="rows" if effect in AFFECTED or evidence.values == "clean" else "plan"
            )
            continue
        with naming(consumer):
            subject = experiment.reach.subjects.get(consumer.id)
            found.findings[consumer.id], found.support[consumer.id] = judge.finding(
                consumer, subject
            )
    session = databases.before.session
    doubtful = set(session.refused([query.definition for query in out_of_reach]))
    found.out_of_reach = tuple(
        (index in doubtful and _failing(query, session))
        or Finding(id=query.id, effect="unaffected", reason=_OUT_OF_REACH)
        for index, query in enumerate(out_of_reach)
    )
    return found


def with_assets(evidence: Evidence, findings: dict[str, Finding]) -> tuple[Finding, ...]:
    """In the evidence's order, with the catalog's assets judged by what feeds them."""
    assets = [consumer for consumer in evidence.consumers if consumer.is_catalog_asset]
    table = evidence.dataset.urn if evidence.dataset else ""
    findings = findings | {f.id: f for f in judge_assets(assets, findings.values(), table)}
    return tuple(findings[c.id] for c in evidence.consumers if c.id in findings)


def _is_part_of_column(
    experiment: Experiment, consumer: Consumer, databases: BeforeAndAfter
) -> bool:
    """An index or a constraint on a dropped column alone. Dropping it is what was asked for."""
    subject, gone = experiment.reach.subjects.get(consumer.id), databases.analysis.gone
    attached = subject.attachment if subject else None
    if (
        attached not in gone.attachments
        or not attached
        or attached.kind not in ("index", "constraint")
    ):
        return False
    own = {(oid, number) for oid, number in attached.columns if oid == attached.table}
    return bool(own) and own <= gone.columns and not attached.definition.startswith("PRIMARY KEY")


def _failing(query: Consumer, session: Session) -> Finding | None:
    statements = [statement.text for statement in statements_of(query.definition)]
    if statements and all(map(is_query, statements)):
        sql = for_server(statements[0])
        failure = session.describe(sql).failure
        if failure and failure.sqlstate in (UNDEFINED_TABLE, UNDEFINED_COLUMN, SYNTAX_ERROR):
            return Finding(
                id=query.id,
                effect="already_broken" if fails_in_production(failure, sql) else "unaffected",
                reason=f"It cannot reach the table, and fails here already ({failure.condition}).",
                sqlstate=failure.sqlstate,
            )
    return None
