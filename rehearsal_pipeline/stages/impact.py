"""Stage `impact`: what the plain change does to each consumer, measured in the sandbox."""

from rehearsal_pipeline.impact.bench import Bench
from rehearsal_pipeline.impact.measure import measure
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.impact import Impact, ImpactNotes
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.model.snapshot import EvidenceNotes
from rehearsal_pipeline.operations import plan_for


def measure_impact(
    request: Request, evidence: Evidence, notes: EvidenceNotes, bench: Bench
) -> tuple[Impact, ImpactNotes]:
    impact, support = measure(bench, evidence, plan_for(request, evidence), notes.out_of_reach)
    return impact.model_copy(update={"parents": parents(evidence)}), support
