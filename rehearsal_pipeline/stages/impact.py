"""Stage `impact`: what the plain change does to each consumer, measured in the sandbox."""

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact, ImpactNotes
from rehearsal_pipeline.model.snapshot import EvidenceNotes
from rehearsal_pipeline.operations.base import Operation


def measure_impact(
    operation: Operation, evidence: Evidence, notes: EvidenceNotes
) -> tuple[Impact, ImpactNotes]:
    impact, support = operation.measure(evidence, notes.out_of_reach)
    return impact.model_copy(update={"parents": parents(evidence)}), support
