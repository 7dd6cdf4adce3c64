"""`rehearsal check`: the same stages in one process, with no store, approval or write-back."""

from collections.abc import Callable
from dataclasses import replace

from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.pipeline.as_written import as_written
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet, signed_artifacts
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.workspace.settings import Settings


def preview(
    request: Request,
    statement: str | None,
    settings: Settings,
    *,
    amend: Callable[[Evidence], Evidence] = lambda evidence: evidence,
) -> Proof:
    """`amend` adds what only the caller knows about the evidence."""
    with collect_evidence(request, settings) as collected:
        evidence, operation = amend(collected.evidence), collected.operation
        impact, impact_notes = measure_impact(operation, evidence, collected.notes)
        packet, plan_notes = plan_packet(operation, evidence, impact)
        artifacts = signed_artifacts(evidence, packet.plan)
        rehearsal, rollback = rehearse_and_roll_back(operation, evidence, impact, packet, artifacts)
        proof = Proof(
            request=request,
            evidence=evidence,
            impact=impact,
            packet=packet,
            rehearsal=rehearsal,
            rollback=rollback,
            artifacts=artifacts,
            evidence_notes=collected.notes,
            impact_notes=impact_notes,
            plan_notes=plan_notes,
        )
        if statement is None:
            return proof
        refusal = _refusal_of(statement, operation.experiment)
        return replace(proof, as_written=as_written(proof, statement, refusal))


def _refusal_of(statement: str, experiment: Experiment) -> str | None:
    with experiment.sandbox.original() as session, session.scratch():
        failure = session.run(statement).failure
    if failure is None:
        return None
    from_rows = failure.sqlstate[:2] in ("22", "23", "P0")  # such a message may quote a value
    return failure.condition if from_rows else failure.message
