"""The sweep for drift: one run for all changes, each night."""

from collections import Counter
from typing import get_args

import dagster as dg

from rehearsal_pipeline.defs import metadata
from rehearsal_pipeline.defs.assets import failure
from rehearsal_pipeline.defs.attempts import unfinished
from rehearsal_pipeline.defs.display import show_change
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.monitor import sweep as drift_sweep
from rehearsal_pipeline.workspace.workspace import Workspace

RESULT = "result"
_QUIET = ("clean", "deployed")


@dg.op(out=dg.Out(dg.Nothing))
def sweep_evidence(
    context: dg.OpExecutionContext, workspace: dg.ResourceParam[Workspace]
) -> dg.Output[None]:
    counts = Counter[str]()
    listed = []
    try:
        for swept in drift_sweep.sweep(workspace):
            counts[swept.outcome] += 1
            if swept.outcome != "clean":
                listed.append({f: getattr(swept, f) for f in ("change", "outcome", "reason")})
            if swept.news:  # as it is found, and not when the sweep ends
                show_change(context.instance, workspace, swept.change)
    except RehearsalError as error:
        raise failure(error) from None
    result = {
        "counts": {name: counts[name] for name in get_args(drift_sweep.Outcome)},
        "changes": listed,
    }
    shown = {
        "changes": metadata.table(listed, "outcome", "change", "reason"),
        RESULT: dg.MetadataValue.json(result),
    }
    if counts.keys() - set(_QUIET):
        said = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items())
        raise dg.Failure(f"Not every change is clean: {said}.", shown, allow_retries=False)
    return dg.Output(None, metadata=shown)


@dg.job(
    description="Read the evidence again for every change that may yet be deployed.",
    # Last in the queue. It may outlast the limit that a deployment sets for a proof.
    run_tags={"dagster/priority": "-1", "dagster/max_runtime": str(23 * 3600)},
)
def sweep() -> None:
    sweep_evidence()


@dg.schedule(
    job=sweep,
    cron_schedule="0 2 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
def nightly_sweep(
    context: dg.ScheduleEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.RunRequest | dg.SkipReason:
    """Sweeps for drift, unless the last sweep is still running."""
    if unfinished(context.instance, workspace, sweep.name, drift_sweep.LOCK):
        return dg.SkipReason("The last sweep has not finished.")
    return dg.RunRequest()
