"""Stage `packet`: freeze the plan and its seven artifacts under one digest."""

from rehearsal_pipeline.model.base import digest_of, parents
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.report import diffs, documents
from rehearsal_pipeline.stages.packet.checks import artifact_checks


def compile_packet(
    request: Request, evidence: Evidence, impact: Impact
) -> tuple[Packet, dict[str, str]]:
    plan, decision = impact.plan, decide(evidence, impact)
    artifacts = {
        "migration.sql": plan.migration,
        "validate.sql": plan.validation,
        "rollback.sql": plan.rollback,
        "consumers.patch": diffs.consumers_patch(evidence, impact),
        "dbt.patch": diffs.new_files(plan.dbt_files),
        "impact.json": documents.impact_json(evidence, impact),
    }
    checks = artifact_checks(request, evidence, impact, artifacts)
    faults = (
        Objection(rule=check.name, verdict="blocked", text=check.text)
        for check in checks
        if check.outcome != "passed"
    )
    decision = decision.model_copy(update={"objections": (*decision.objections, *faults)})
    artifacts["decision.md"] = documents.decision_markdown(request, evidence, impact, decision)
    packet = Packet(
        parents=parents(request, evidence, impact),
        decision=decision,
        plain_statement=impact.plain,
        limits=plan.limits,
        steps=plan.steps,
        artifacts={name: digest_of(text.encode()) for name, text in artifacts.items()},
        checks=tuple(checks),
    )
    return packet, artifacts
