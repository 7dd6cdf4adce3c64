"""Start the jobs. What is pending is read from the store, never from Dagster's own events."""

from datetime import UTC, datetime

import dagster as dg

from rehearsal_pipeline.defs.assets import changes
from rehearsal_pipeline.defs.jobs import plan, prove, recheck, take_receipt
from rehearsal_pipeline.defs.metadata import standing
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.model.proof import count
from rehearsal_pipeline.stages.filing import drain_inbox
from rehearsal_pipeline.stages.following import due_receipt, follow_pull_requests
from rehearsal_pipeline.stages.history import History
from rehearsal_pipeline.stages.workspace import Workspace

INTERVAL_SECONDS = 5
FORGE_INTERVAL_SECONDS = 60
RECEIPT_INTERVAL_SECONDS = 30
MAX_ATTEMPTS = 3
MAX_PER_TICK = 25


def _start_runs(
    context: dg.SensorEvaluationContext, workspace: Workspace, state: str, idle: str
) -> dg.SensorResult:
    runs = []
    known = workspace.store.journal.changes()
    for change in known:
        try:
            history = History(workspace, change)
            pending = history.proof().state == state
        except RehearsalError as error:  # one damaged change must not hold up the others
            context.log.warning("%s", error)
            continue
        start, stops = history.attempt
        if pending and stops < MAX_ATTEMPTS:
            # A run key is spent even if its run fails, so each attempt has its own.
            runs.append(dg.RunRequest(f"{change}:{start}:{stops}", partition_key=change))
    unlisted = sorted(set(known) - set(context.instance.get_dynamic_partitions("change")))
    return dg.SensorResult(
        run_requests=runs[:MAX_PER_TICK],
        dynamic_partitions_requests=[changes.build_add_request(unlisted)] if unlisted else [],
        skip_reason=None if runs else idle,
    )


@dg.sensor(
    job=plan,
    minimum_interval_seconds=INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def request_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    """Plans each new request, whether from the command line, the inbox or the Launchpad."""
    faults = drain_inbox(workspace, MAX_PER_TICK)
    for fault in faults:
        context.log.warning("%s", fault)
    return _start_runs(context, workspace, "submitted", " ".join(faults) or "No new request.")


@dg.sensor(
    job=prove,
    minimum_interval_seconds=INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def approval_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    """Proves each change whose packet an owner has signed."""
    return _start_runs(context, workspace, "approved", "No signed packet is waiting.")


@dg.sensor(
    job=recheck,
    minimum_interval_seconds=INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def catalog_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    """Follows DataHub's change log: rechecks the packets that a schema change touches, and opens
    a change for one that nobody rehearsed."""
    if not workspace.settings.has_live_catalog:
        return dg.SensorResult(skip_reason="The catalog is not a DataHub server.")
    from rehearsal_pipeline.stages.watching import watch

    noticed = watch(workspace, context.cursor)
    for message in noticed.messages:
        context.log.warning("%s", message)
    runs = [
        dg.RunRequest(
            f"{change}:{short(digest_of(noticed.cursor.encode()))}",
            run_config={"ops": {"recheck_evidence": {"config": {"change": change}}}},
        )
        for change in sorted(noticed.recheck)
    ]
    idle = " ".join(noticed.messages) or "No schema change touches a packet."
    return dg.SensorResult(runs, None if runs else idle, noticed.cursor)


@dg.sensor(
    minimum_interval_seconds=FORGE_INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def pull_request_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    """Reads each open pull request, and merges the fixes that may merge by themselves."""
    if not workspace.settings.forge:
        return dg.SensorResult(skip_reason="No forge is configured.")
    followed = follow_pull_requests(workspace)
    for fault in followed.faults:
        context.log.warning("%s", fault)
    read = f"Read the pull requests of {count(followed.read, 'change')}."
    return dg.SensorResult(
        skip_reason=" ".join([read, *followed.faults]),
        asset_events=[
            dg.AssetObservation(
                "write_back" if proof.write_back else "packet",
                partition=proof.change,
                metadata=standing(proof),
            )
            for proof in followed.moved
        ],
    )


@dg.sensor(
    job=take_receipt,
    minimum_interval_seconds=RECEIPT_INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def receipt_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    """Takes a receipt once a migration is merged, and again, ever less often, until it is live."""
    runs = []
    for change in context.instance.get_dynamic_partitions("change"):
        try:
            attempt = due_receipt(workspace, change, datetime.now(UTC))
        except RehearsalError as error:
            context.log.warning("%s", error)
            continue
        if attempt and not _is_spent(context, attempt) and not workspace.is_locked(change):
            runs.append(dg.RunRequest(attempt, partition_key=change))
    return dg.SensorResult(runs[:MAX_PER_TICK], None if runs else "No receipt is due.")


def _is_spent(context: dg.SensorEvaluationContext, key: str) -> bool:
    """Dagster would skip it too, but it would have taken another change's place in the tick."""
    return bool(context.instance.get_runs_count(dg.RunsFilter(tags={"dagster/run_key": key})))
