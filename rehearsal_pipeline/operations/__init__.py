"""One file per operation, its do beside its undo."""

from collections.abc import Callable

from rehearsal_pipeline.model.evidence import Evidence
from rehearsal_pipeline.model.plan import Plan
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.operations import detected_rename, rename_column

_PLANNERS: dict[str, Callable[[Evidence], Plan]] = {"rename_column": rename_column.plan}


def plan_for(request: Request, evidence: Evidence) -> Plan:
    if request.detected:
        return detected_rename.plan(evidence)
    return _PLANNERS[request.operation](evidence)
