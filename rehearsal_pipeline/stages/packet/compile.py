"""Stage `packet`: write the plan, and freeze it and its artifacts under one digest."""

from rehearsal_pipeline.execution.locks import observe_locks
from rehearsal_pipeline.model.base import digest_of, parents
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.plan import Objection, Plan, PlanNotes
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.policy.decision import decide
from rehearsal_pipeline.stages.packet.checks import artifact_checks, written_patches


def plan_packet(
    operation: Operation | Migration, evidence: Evidence, impact: Impact
) -> tuple[Packet, PlanNotes]:
    if isinstance(operation, Migration):
        plan = operation.plan(evidence, impact)
        return compile_packet(operation.request, evidence, impact, plan), PlanNotes()
    plan, patches = operation.plan(evidence, impact)
    locks = tuple(observe_locks(operation.experiment, plan.migration, "migration"))
    objections = list(plan.objections)
    if plan.kind != "contract" and any(statement.does("rewrites_table") for statement in locks):
        text = message("objection_migration_rewrites", table=evidence.table.qualified)
        objections.append(
            Objection(rule="migration_rewrites", verdict="review_required", text=text)
        )
    in_order = (patches.by_consumer.get(finding.id) for finding in impact.findings)
    plan = plan.model_copy(
        update={"patches": tuple(filter(None, in_order)), "objections": tuple(objections)}
    )
    notes = PlanNotes(
        locks=locks,
        figures=operation.figures(evidence, plan),
        patches_run=tuple(sorted(patches.run)),
    )
    return compile_packet(operation.request, evidence, impact, plan), notes


def compile_packet(request: Request, evidence: Evidence, impact: Impact, plan: Plan) -> Packet:
    artifacts = signed_artifacts(evidence, plan)
    checks = artifact_checks(request, evidence, plan, artifacts)
    faults = (
        Objection(rule=check.name, verdict="blocked", text=check.text)
        for check in checks
        if check.outcome != "passed"
    )
    decision = decide(evidence, impact, plan)
    return Packet(
        parents=parents(request, evidence, impact),
        decision=decision.model_copy(update={"objections": (*decision.objections, *faults)}),
        plan=plan,
        artifacts={name: digest_of(text.encode()) for name, text in artifacts.items()},
        checks=tuple(checks),
    )


def signed_artifacts(evidence: Evidence, plan: Plan) -> dict[str, str]:
    return {
        "migration.sql": plan.migration,
        "validate.sql": plan.validation,
        "rollback.sql": plan.rollback,
        **written_patches(evidence, plan),
    }
