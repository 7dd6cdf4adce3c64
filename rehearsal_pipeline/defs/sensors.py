"""Start the jobs. What is pending is read from the store, never from Dagster's own events."""

from datetime import UTC, datetime
from itertools import islice

import dagster as dg

from rehearsal_pipeline.defs.assets import changes
from rehearsal_pipeline.defs.attempts import RUN_KEY, due_runs, unfinished
from rehearsal_pipeline.defs.display import show_all
from rehearsal_pipeline.defs.jobs import plan, prove, recheck, take_receipt
from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.monitor.notify import announce
from rehearsal_pipeline.monitor.overview import overview
from rehearsal_pipeline.monitor.pull_request_watch import due_receipt, follow_pull_requests
from rehearsal_pipeline.pipeline.inbox import drain_inbox
from rehearsal_pipeline.workspace.workspace import Workspace

INTERVAL_SECONDS = 5
FORGE_INTERVAL_SECONDS = 60
RECEIPT_INTERVAL_SECONDS = WEBHOOK_INTERVAL_SECONDS = 30
MAX_PER_TICK = 25


def _start_runs(
    context: dg.SensorEvaluationContext, workspace: Workspace, job: str, state: str, idle: str
) -> dg.SensorResult:
    glances = overview(workspace)
    for glance in glances:
        if glance.damage:  # one damaged change must not hold up the others
            context.log.warning("%s", glance.damage)
    pending = [glance for glance in glances if glance.state == state]
    runs = list(islice(due_runs(context, workspace, job, pending), MAX_PER_TICK))
    known = {glance.change for glance in glances}
    unlisted = sorted(known - set(context.instance.get_dynamic_partitions("change")))
    return dg.SensorResult(
        run_requests=runs,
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
    return _start_runs(
        context, workspace, plan.name, "submitted", " ".join(faults) or "No new request."
    )


@dg.sensor(
    job=prove,
    minimum_interval_seconds=INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def approval_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SensorResult:
    """Proves each change whose packet an owner has signed."""
    return _start_runs(context, workspace, prove.name, "approved", "No signed packet is waiting.")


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
    from rehearsal_pipeline.monitor.schema_watch import watch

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
        return dg.SensorResult(
            skip_reason="Neither GitHub nor Gitea is configured (the setting `forge`)."
        )
    followed = follow_pull_requests(workspace)
    for fault in followed.faults:
        context.log.warning("%s", fault)
    read = f"Read the pull requests of {count(followed.read, 'change')}."
    return dg.SensorResult(skip_reason=" ".join([read, *followed.faults]))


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
    listed = set(context.instance.get_dynamic_partitions("change"))
    unfinished(context.instance, workspace, take_receipt.name)  # so that a dead one is cleared
    for glance in overview(workspace):
        change = glance.change
        if not glance.awaits_receipt or change not in listed:
            continue
        try:
            attempt = due_receipt(workspace, change, datetime.now(UTC))
        except RehearsalError as error:
            context.log.warning("%s", error)
            continue
        if attempt and not _is_spent(context, attempt) and not workspace.is_locked(change):
            runs.append(dg.RunRequest(attempt, partition_key=change))
    return dg.SensorResult(runs[:MAX_PER_TICK], None if runs else "No receipt is due.")


def _is_spent(context: dg.SensorEvaluationContext, key: str) -> bool:
    """Whether a run has had this key.

    Dagster would skip the request too, but only after it took another change's place in the tick.
    """
    return bool(context.instance.get_runs_count(dg.RunsFilter(tags={RUN_KEY: key})))


@dg.sensor(
    minimum_interval_seconds=WEBHOOK_INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def webhook_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SkipReason:
    """Tells the webhook of drift, failures and packets that await a signature."""
    if not workspace.settings.webhook:
        return dg.SkipReason("No webhook is configured.")
    if fault := announce(workspace, fresh=False):
        context.log.warning("%s", fault)
    return dg.SkipReason(fault or "The webhook has been told what there is.")


@dg.sensor(
    minimum_interval_seconds=INTERVAL_SECONDS,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def state_sensor(
    context: dg.SensorEvaluationContext, workspace: dg.ResourceParam[Workspace]
) -> dg.SkipReason:
    """Keeps the partitions' colours and metadata, and the asset `changes`, true."""
    shown = show_all(context.instance, workspace)
    return dg.SkipReason(f"Showed {count(shown, 'change')} anew." if shown else "Nothing moved.")
