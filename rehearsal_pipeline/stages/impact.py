"""Stage `impact`: what the change as written does to the tables and to each consumer."""

from rehearsal_pipeline.execution.locks import observe_locks
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.impact.measure import with_assets
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import DroppedObject, Impact, ImpactNotes
from rehearsal_pipeline.model.snapshot import EvidenceNotes
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.operations.migration import Migration

# PostgreSQL drops these without naming them, even when it refuses for the sake of others.
_DROPPED_SILENTLY = ("index:", "constraint:", "sequence:")


def measure_impact(
    operation: Operation | Migration, evidence: Evidence, notes: EvidenceNotes
) -> tuple[Impact, ImpactNotes]:
    if isinstance(operation, Migration):
        return operation.impact(evidence, notes)
    found, experiment = operation.judge(evidence, notes.out_of_reach), operation.experiment
    locks = tuple(observe_locks(experiment, experiment.script_with_drops, "plain"))
    impact = Impact(
        parents=parents(evidence),
        script=experiment.target.statement,
        refusal=_refusal(experiment, evidence),
        rewrites=any(statement.does("rewrites_table") for statement in locks),
        rebuilds_indexes=any(statement.does("rebuilds_index") for statement in locks),
        vanishes=tuple(
            DroppedObject(
                id=name, silently=not experiment.refusal or name.startswith(_DROPPED_SILENTLY)
            )
            for name in sorted(set(experiment.gone.ids(experiment.schema)))
        ),
        findings=with_assets(evidence, found.findings),
    )
    return impact, ImpactNotes(
        advice=found.advice,
        partitions=tuple(child.qualified for child in experiment.target.family[1:]),
        locks=locks,
        support=found.support,
        out_of_reach=found.out_of_reach,
        remarks=tuple(experiment.remarks),
    )


def _refusal(experiment: Experiment, evidence: Evidence) -> Message | None:
    if experiment.refusal:
        return message("refused_with", condition=experiment.refusal.condition)
    if evidence.values == "failing":  # the source's values refuse what the sandbox's let through
        return message("value_not_convertible")
    return None
