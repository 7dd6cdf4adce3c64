"""Measure a change on every consumer."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from rehearsal_pipeline.impact.consumers.assumed import as_assumed
from rehearsal_pipeline.impact.consumers.catalog_assets import judge_assets
from rehearsal_pipeline.impact.consumers.judge import Judge
from rehearsal_pipeline.impact.consumers.judgement import JudgeContext
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment, naming
from rehearsal_pipeline.impact.reach.subjects import Subject
from rehearsal_pipeline.impact.resolve.reasons import error_of
from rehearsal_pipeline.impact.static.queries import statements_of
from rehearsal_pipeline.impact.static.rules.clients import for_its_client
from rehearsal_pipeline.impact.static.unresolved import fails_in_production
from rehearsal_pipeline.model.message import count, message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Values
from rehearsal_pipeline.model.records.impact import (
    AFFECTED,
    NOT_SAFE,
    Advice,
    Basis,
    Effect,
    Finding,
    Support,
    severity,
)
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.sqlstates import SYNTAX_ERROR, UNDEFINED_COLUMN, UNDEFINED_TABLE
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import identifiers

log = logging.getLogger(__name__)

_OUT_OF_REACH = message("query_out_of_reach")
_EFFECT_ON_VALUES: dict[Values | None, Effect] = {
    "harmless": "unaffected",
    "clean": "unaffected",
    "lossy": "changes",
    "failing": "breaks",
    "unchecked": "unknown",
}


@dataclass
class Findings:
    findings: dict[str, Finding] = field(default_factory=dict)
    support: dict[str, Support] = field(default_factory=dict)
    out_of_reach: tuple[Finding, ...] = ()
    advice: tuple[Advice, ...] = ()

    def add_if_worse(self, other: "Findings", line: int | None = None) -> None:
        """Of two equal effects, the earlier stays. `line` is the cause of the other's findings."""
        for name, found in other.findings.items():
            has_cause = found.effect in NOT_SAFE and line
            finding = found.model_copy(update={"line": line}) if has_cause else found
            known = self.findings.get(name, finding)
            if known is finding or _weight(finding) > _weight(known):
                deciding, self.support[name] = finding, other.support[name]
            else:
                deciding = finding if finding.widens and known.effect == "unaffected" else known
            uses = sorted({*known.uses, *finding.uses}, key=lambda use: (use.line, use.how))
            self.findings[name] = deciding.model_copy(update={"uses": tuple(uses)})


def _weight(finding: Finding) -> tuple[int, bool]:
    return severity(finding.effect), finding.accepted is None


def measure(
    experiment: Experiment,
    evidence: Evidence,
    databases: BeforeAndAfter,
    consumers: Iterable[Consumer],
    out_of_reach: tuple[Consumer, ...] = (),
) -> Findings:
    subjects, delta = experiment.reach.subjects, databases.analysis.delta
    runnable = [
        c
        for c in consumers
        if not (c.is_catalog_asset or c.origin == "dbt")
        and not is_part_of_column(subjects.get(c.id), delta)
    ]
    log.info("Running %s before and after the change", count(len(runnable), "consumer"))
    measured = Findings()
    databases.analysis.may_be_unread = set(evidence.unread_sql)
    judge = Judge(
        JudgeContext(
            databases.analysis,
            databases.probes,
            databases.before,
            databases.after,
            experiment.not_loaded,
            databases.is_whole_migration,
        )
    )
    for consumer in runnable:
        if consumer.kind == "column":
            finding, support = stored_values(consumer, evidence.values, experiment.target)
        else:
            with naming(consumer):
                finding, support = judge.finding(consumer, subjects.get(consumer.id))
            finding = for_its_client(consumer, finding, experiment.reach)
            finding = as_assumed(finding, evidence, databases.analysis)
        measured.findings[consumer.id], measured.support[consumer.id] = finding, support
    add_out_of_reach(measured, out_of_reach, databases.before.session)
    return measured


def stored_values(
    column: Consumer, values: Values | None, target: Target
) -> tuple[Finding, Support]:
    """The effect of a change of type on the values that the column has in the source."""
    effect = _EFFECT_ON_VALUES[values]
    new_type = target.conversion.type if target.conversion else None
    reason = message(
        "stored_values", values=values, column=target.old, old=target.column.type, new=new_type
    )
    basis: Basis = "rows" if effect in AFFECTED or values == "clean" else "plan"
    return Finding(id=column.id, effect=effect, reason=reason), Support(basis=basis)


def add_out_of_reach(measured: Findings, queries: tuple[Consumer, ...], session: Session) -> None:
    refused = set(session.refused([query.definition for query in queries]))
    findings = []
    for index, query in enumerate(queries):
        finding = Finding(id=query.id, effect="unaffected", reason=_OUT_OF_REACH)
        if index in refused and (failing := _first_failure(query, session)):
            sql, failure = failing
            is_broken = fails_in_production(failure, sql) and not query.is_built
            finding = Finding(
                id=query.id,
                effect="already_broken" if is_broken else "unaffected",
                reason=message(
                    "out_of_reach_and_failing", error=error_of(failure, identifiers(sql))
                ),
                sqlstate=failure.sqlstate,
            )
            # It was only parsed, so the message has nothing but its own text.
            measured.support[query.id] = Support(basis="reading", server_message=failure.message)
        findings.append(finding)
    measured.out_of_reach = tuple(findings)


def with_assets(evidence: Evidence, findings: dict[str, Finding]) -> tuple[Finding, ...]:
    """In the evidence's order, with the catalog's assets judged by what feeds them."""
    assets = [consumer for consumer in evidence.consumers if consumer.is_catalog_asset]
    tables = {dataset.urn for dataset in evidence.datasets}
    findings = findings | {f.id: f for f in judge_assets(assets, findings.values(), tables)}
    return tuple(findings[c.id] for c in evidence.consumers if c.id in findings)


def is_part_of_column(subject: Subject | None, delta: SchemaDelta) -> bool:
    """An index or a constraint on a dropped column alone. Dropping it is what was asked for."""
    attached = subject.attachment if subject else None
    if attached is None or attached.kind not in ("index", "constraint"):
        return False
    if attached not in delta.attachments:
        return False
    own = {(oid, number) for oid, number in attached.columns if oid == attached.table}
    return bool(own) and own <= delta.columns and not attached.definition.startswith("PRIMARY KEY")


def _first_failure(query: Consumer, session: Session) -> tuple[str, Failure] | None:
    """Its first statement, if a name in that is missing or its syntax is wrong."""
    statements = [statement.text for statement in statements_of(query.definition)]
    if not statements or not all(map(is_query, statements)):
        return None
    sql = for_server(statements[0])
    failure = session.describe(sql).failure
    if failure and failure.sqlstate in (UNDEFINED_TABLE, UNDEFINED_COLUMN, SYNTAX_ERROR):
        return sql, failure
    return None
