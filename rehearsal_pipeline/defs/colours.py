"""Give a change's partitions and checks a status that no job gave them.

Dagster's open-source storage cannot take a materialization back. A partition is red if the last
run that planned it failed without it, and grey if that run succeeded and it never had one. So a
run that executes nothing stands for each such move.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationPlanned,
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.events import AssetMaterializationPlannedData, EventSpecificData

from rehearsal_pipeline.defs.assets import changes
from rehearsal_pipeline.defs.metadata import Metadata
from rehearsal_pipeline.defs.standing import CHECKS, FOUND

WITHDRAWN, MOVED = "no_longer_holds", "state_moved"  # the names of those runs
_Event = dg.DagsterEventType


class Partitions:
    def __init__(self, instance: dg.DagsterInstance, change: str) -> None:
        self._instance, self._change = instance, change

    def latest(self, key: dg.AssetKey) -> dg.EventLogRecord | None:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=[self._change])
        return next(iter(self._instance.fetch_materializations(wanted, limit=1).records), None)

    def observe(self, stage: str, metadata: Metadata) -> None:
        event = dg.AssetObservation(stage, partition=self._change, metadata=metadata)
        self._instance.report_runless_asset_event(event)

    def turn_red(self, stages: Sequence[str], why: str) -> None:
        with self._run(WITHDRAWN, failing_with=why) as run:
            for stage in stages:
                self._plan(run, stage)

    def keep_red(self, event: dg.AssetMaterialization) -> None:
        """Dagster shows a partition's metadata only beside a materialization, so a red one gets
        one. The run that failed then plans it again."""
        instance = self._instance
        planned = instance.get_latest_planned_materialization_info(event.asset_key, self._change)
        run = instance.get_run_by_id(planned.run_id) if planned else None
        if run and run.status == dg.DagsterRunStatus.FAILURE:
            instance.report_runless_asset_event(event)
            self._plan(run, event.asset_key.to_user_string())

    def turn_grey(self, stages: Sequence[str]) -> None:
        own = changes.empty_subset().with_partition_keys([self._change])
        with self._run(MOVED) as run:
            for stage in stages:
                self._plan(run, stage)
                if check := CHECKS.get(stage):
                    planned = AssetCheckEvaluationPlanned(
                        asset_key=dg.AssetKey(stage), check_name=check, partitions_subset=own
                    )
                    self._log(run, _Event.ASSET_CHECK_EVALUATION_PLANNED, planned)
        # Only a materialization would take them out of the failed ones that Dagster has cached.
        self._instance.wipe_asset_cached_status([dg.AssetKey(stage) for stage in stages])

    def report_checks(self, results: Sequence[dg.AssetCheckResult]) -> None:
        """In a run, because Dagster takes only one result for a partition without one."""
        if news := [found for found in map(self._evaluation, results) if not self._is_known(found)]:
            with self._run(MOVED) as run:
                for evaluation in news:
                    self._log(run, _Event.ASSET_CHECK_EVALUATION, evaluation)

    def _evaluation(self, result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
        """It counts only while it names the partition's latest materialization."""
        assert result.asset_key and result.check_name
        target = None
        if latest := self.latest(result.asset_key):
            target = AssetCheckEvaluationTargetMaterializationData(
                storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
            )
        return dg.AssetCheckEvaluation(
            result.asset_key,
            result.check_name,
            result.passed,
            result.metadata,
            target,
            result.severity,
            partition=self._change,
        )

    def _is_known(self, evaluation: dg.AssetCheckEvaluation) -> bool:
        history = self._instance.event_log_storage.get_asset_check_execution_history(
            evaluation.asset_check_key, 1, partition_filter=PartitionKeyFilter(key=self._change)
        )
        known = (record.evaluation for record in history if record.status.value != "PLANNED")
        return any(each and _gist(each) == _gist(evaluation) for each in known)

    @contextmanager
    def _run(self, name: str, failing_with: str | None = None) -> Iterator[dg.DagsterRun]:
        tags = {"dagster/partition": self._change, "dagster/max_retries": "0"}
        run = self._instance.add_run(dg.DagsterRun(name, str(uuid.uuid4()), tags=tags))
        self._log(run, _Event.RUN_START)
        try:
            yield run
        finally:
            if failing_with is None:
                self._log(run, _Event.RUN_SUCCESS)
            else:
                self._instance.report_run_failed(run, failing_with)

    def _plan(self, run: dg.DagsterRun, stage: str) -> None:
        planned = AssetMaterializationPlannedData(dg.AssetKey(stage), self._change)
        self._log(run, _Event.ASSET_MATERIALIZATION_PLANNED, planned)

    def _log(self, run: dg.DagsterRun, kind: _Event, data: EventSpecificData | None = None) -> None:
        event = dg.DagsterEvent(kind.value, run.job_name, event_specific_data=data)
        self._instance.report_dagster_event(event, run.run_id)


def _gist(evaluation: dg.AssetCheckEvaluation) -> tuple[object, ...]:
    target = evaluation.target_materialization_data
    found = evaluation.metadata.get(FOUND)
    return evaluation.passed, evaluation.severity, found, target and target.storage_id
