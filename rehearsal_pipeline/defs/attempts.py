"""Which runs a sensor starts, and what becomes of those that died without a word."""

import time
from collections.abc import Iterator

import dagster as dg

from rehearsal_pipeline.model.errors import EnvironmentFailure, RehearsalError
from rehearsal_pipeline.model.records.results import Stop
from rehearsal_pipeline.monitor.overview import ChangeStatus, glance_at
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.workspace import Workspace

MAX_ATTEMPTS = 3
SILENT_SECONDS = 600
RUN_KEY = "dagster/run_key"
_Status = dg.DagsterRunStatus
_WORKING = (_Status.STARTING, _Status.STARTED)
_UNFINISHED = (_Status.QUEUED, _Status.NOT_STARTED, _Status.CANCELING, *_WORKING)


def due_runs(
    context: dg.SensorEvaluationContext, workspace: Workspace, job: str, pending: list[ChangeStatus]
) -> Iterator[dg.RunRequest]:
    """The runs to request. One under a used key would take another change's place in the tick."""
    instance = context.instance
    busy = {run.tags.get(RUN_KEY) for run in unfinished(instance, workspace, job)}
    for glance in pending:
        if glance.attempt[1] >= MAX_ATTEMPTS or _key(glance) in busy:
            continue
        ended = instance.get_runs(dg.RunsFilter(tags={RUN_KEY: _key(glance)}), limit=1)
        if not ended:
            yield dg.RunRequest(_key(glance), partition_key=glance.change)
        elif ended[0].status == _Status.FAILURE:  # one that a person canceled stays so
            try:
                if again := _after_death(workspace, glance, job):
                    yield dg.RunRequest(_key(again), partition_key=glance.change)
            except (RehearsalError, OSError) as error:
                context.log.warning("%s", error)


def _key(glance: ChangeStatus) -> str:
    """A run key is spent even if its run fails, so each attempt has its own."""
    return "{}:{}:{}".format(glance.change, *glance.attempt)


def _after_death(workspace: Workspace, glance: ChangeStatus, job: str) -> ChangeStatus | None:
    """Records the stop that the run could not, and returns the next attempt if there is one."""
    change = glance.change
    if workspace.is_locked(change):
        return None
    with workspace.lock(change):
        now = glance_at(workspace, change)
        if (now.state, now.attempt) != (glance.state, glance.attempt):
            return None
        message = "The run was killed, or crashed. Dagster has its log."
        stop = Stop(during=job, exit_status=EnvironmentFailure.exit_status, message=message)
        workspace.store.add(change, stop)
        publish(workspace, change)
        now = glance_at(workspace, change)
    return now if now.attempt[1] < MAX_ATTEMPTS else None


def unfinished(
    instance: dg.DagsterInstance, workspace: Workspace, job: str, lock: str | None = None
) -> list[dg.DagsterRun]:
    """The job's runs that are queued or alive.

    A run that died along with its launcher stays started, and keeps its place in the queue. So one
    that neither has its lock nor has logged lately is marked as failed here.
    """
    alive = []
    for run in instance.get_runs(dg.RunsFilter(job_name=job, statuses=_UNFINISHED)):
        name = lock or run.tags.get("dagster/partition")
        is_silent = run.status in _WORKING and _is_silent(instance, run)
        if is_silent and name and not workspace.is_locked(name):
            instance.report_run_failed(run, "Its process is gone.")
        else:
            alive.append(run)
    return alive


def _is_silent(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    latest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return all(time.time() - record.timestamp > SILENT_SECONDS for record in latest)
