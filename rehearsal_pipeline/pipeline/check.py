"""`rehearsal check`: the same stages in one process, with no store, approval or write-back."""

from dataclasses import replace

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.pipeline.as_written import as_written, run_lone_statement
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet, signed_artifacts
from rehearsal_pipeline.stages.rehearsal.run import rehearse_and_roll_back
from rehearsal_pipeline.stages.request.contract_link import with_earlier
from rehearsal_pipeline.stages.request.parse import acceptances_of, read_change
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.workspace import Workspace


def check_change(given: str, settings: Settings, down: str | None = None) -> Proof:
    """`given` is a file's name or the text itself: a migration, one statement or a request."""
    request, script = read_change(given, settings, down=down)
    if script:
        request = request.model_copy(update={"accepts": acceptances_of(script, settings)})
    return preview(with_earlier(Workspace(settings), request), script, settings)


def preview(request: Request, script: str | None, settings: Settings) -> Proof:
    """`script` has the lone ALTER TABLE that the request stands for, if the user wrote one."""
    with collect_evidence(request, settings) as collected:
        evidence, operation = collected.evidence, collected.operation
        statement = run_lone_statement(script, collected) if script else None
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
    return replace(proof, as_written=as_written(proof, statement)) if statement else proof
