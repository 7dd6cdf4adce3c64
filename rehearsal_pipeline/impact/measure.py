"""Measure the plain change on every consumer, then patch those that it affects."""

import logging

from rehearsal_pipeline.impact.bench import Bench, naming
from rehearsal_pipeline.impact.downstream import judge_assets
from rehearsal_pipeline.impact.judge import Judge
from rehearsal_pipeline.impact.offers import add_patches
from rehearsal_pipeline.impact.queries import statements_of
from rehearsal_pipeline.model.evidence import Consumer, Evidence
from rehearsal_pipeline.model.impact import Finding, Impact, ImpactNotes, Support
from rehearsal_pipeline.model.plan import Plan
from rehearsal_pipeline.model.proof import count
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.placeholders import for_server
from rehearsal_pipeline.sql.statements import is_query

log = logging.getLogger(__name__)


def measure(
    bench: Bench, evidence: Evidence, plan: Plan, out_of_reach: tuple[Consumer, ...] = ()
) -> tuple[Impact, ImpactNotes]:
    bench.stock(evidence.consumers)
    runnable = [consumer for consumer in evidence.consumers if not consumer.is_catalog_asset]
    log.info("Running %s before and after the plain change", count(len(runnable), "consumer"))
    findings: dict[str, Finding] = {}
    support: dict[str, Support] = {}
    with bench.changed(plan.plain) as after, bench.experiment(after) as experiment:
        observers = (experiment.before, after)
        judge = Judge(experiment.analysis, experiment.probes, observers, bench.losses)
        for consumer in runnable:
            with naming(consumer):
                subject = bench.reach.subjects.get(consumer.id)
                findings[consumer.id], support[consumer.id] = judge.finding(consumer, subject)
        findings |= add_patches(bench, experiment, evidence, plan, findings)
        others = tuple(_out_of_reach(query, experiment.before.session) for query in out_of_reach)
    assets = [consumer for consumer in evidence.consumers if consumer.is_catalog_asset]
    table = evidence.dataset.urn if evidence.dataset else ""
    findings |= {found.id: found for found in judge_assets(assets, findings.values(), table)}
    impact = Impact(
        direct_change="applies",  # a rename that PostgreSQL refuses is an invalid request
        findings=tuple(findings[consumer.id] for consumer in evidence.consumers),
    )
    return impact, ImpactNotes(support=support, out_of_reach=others, remarks=tuple(bench.remarks))


def _out_of_reach(query: Consumer, session: Session) -> Finding:
    statements = [statement.text for statement in statements_of(query.definition)]
    if statements and all(map(is_query, statements)):
        failure = session.describe(for_server(statements[0])).failure
        if failure and failure.sqlstate in ("42P01", "42703", "42601"):
            reason = f"It cannot reach the table, and fails here already ({failure.condition})."
            return Finding(
                id=query.id, effect="already_broken", reason=reason, sqlstate=failure.sqlstate
            )
    reason = "It names nothing through which it could reach the table."
    return Finding(id=query.id, effect="unaffected", reason=reason)
