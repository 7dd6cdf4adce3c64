"""Dagster's Celery launcher, made to notice a worker whose whole host has gone."""

import dagster as dg
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG

ANSWER_SECONDS = 10


class WatchfulCeleryLauncher(CeleryRunLauncher):
    """The original trusts the result backend, in which a dead worker's task stays `STARTED`."""

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        task = run.tags.get(DAGSTER_CELERY_TASK_ID_TAG)
        if task is None:  # `rehearsal run` executes its runs itself
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        health = super().check_run_worker_health(run)
        if health.status != WorkerStatus.RUNNING:
            return health
        worker = (self.celery.AsyncResult(task).info or {}).get("hostname")
        if worker is None:  # it has just ended
            return health
        answers = self.celery.control.inspect([worker], ANSWER_SECONDS).query_task(task) or {}
        if task in answers.get(worker, ()):
            return health
        return CheckRunHealthResult(WorkerStatus.FAILED, f"{worker} no longer has the run.")

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        return bool(run and DAGSTER_CELERY_TASK_ID_TAG in run.tags and super().terminate(run_id))
