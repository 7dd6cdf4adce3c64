"""Give a partition a colour that no run gave it.

Dagster's open-source storage cannot take a materialization back. A partition is red if the last
run that planned it failed without it, and grey if that run succeeded and it never had one. So a
run that executes nothing stands for each such move.
"""

import uuid
from collections.abc import Iterable

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationPlanned,
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.events import AssetMaterializationPlannedData

from rehearsal_pipeline.defs.assets import changes
from rehearsal_pipeline.defs.standing import CHECKS

WITHDRAWN, NOT_REACHED = "no_longer_holds", "not_reached"  # the names of those runs


def turn_red(instance: dg.DagsterInstance, change: str, stages: Iterable[str], why: str) -> None:
    run = _add_run(instance, WITHDRAWN, change, dg.DagsterRunStatus.STARTED)
    try:
        for stage in stages:
            _plan(instance, run, stage, change)
    finally:
        instance.report_run_failed(run, why)


def keep_red(instance: dg.DagsterInstance, event: dg.AssetMaterialization) -> None:
    """Dagster shows a partition's metadata only beside a materialization, so a red one gets one.

    The run that failed then plans it again.
    """
    change = event.partition or ""
    planned = instance.get_latest_planned_materialization_info(event.asset_key, change)
    run = instance.get_run_by_id(planned.run_id) if planned else None
    if run and run.status == dg.DagsterRunStatus.FAILURE:
        instance.report_runless_asset_event(event)
        _plan(instance, run, event.asset_key.to_user_string(), change)


def turn_grey(instance: dg.DagsterInstance, change: str, stages: list[str]) -> None:
    run = _add_run(instance, NOT_REACHED, change, dg.DagsterRunStatus.SUCCESS)
    for stage in stages:
        _plan(instance, run, stage, change)
        if stage in CHECKS:
            planned = AssetCheckEvaluationPlanned(
                asset_key=dg.AssetKey(stage),
                check_name=CHECKS[stage],
                partitions_subset=changes.empty_subset().with_partition_keys([change]),
            )
            kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION_PLANNED
            event = dg.DagsterEvent(kind.value, run.job_name, event_specific_data=planned)
            instance.report_dagster_event(event, run.run_id)
    # Only a materialization would take them out of the failed ones that Dagster has cached.
    instance.wipe_asset_cached_status([dg.AssetKey(stage) for stage in stages])


def report_check(instance: dg.DagsterInstance, change: str, result: dg.AssetCheckResult) -> None:
    """Dagster counts a check only if it names the partition's latest materialization."""
    assert result.asset_key and result.check_name
    target = None
    if latest := latest_materialization(instance, result.asset_key, change):
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
        )
    instance.report_runless_asset_event(
        dg.AssetCheckEvaluation(
            result.asset_key,
            result.check_name,
            result.passed,
            result.metadata,
            target,
            result.severity,
            partition=change,
        )
    )


def latest_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey, change: str
) -> dg.EventLogRecord | None:
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[change])
    return next(iter(instance.fetch_materializations(wanted, limit=1).records), None)


def _add_run(
    instance: dg.DagsterInstance, name: str, change: str, status: dg.DagsterRunStatus
) -> dg.DagsterRun:
    tags = {"dagster/partition": change, "dagster/max_retries": "0"}
    return instance.add_run(dg.DagsterRun(name, str(uuid.uuid4()), status=status, tags=tags))


def _plan(instance: dg.DagsterInstance, run: dg.DagsterRun, stage: str, change: str) -> None:
    planned = AssetMaterializationPlannedData(dg.AssetKey(stage), change)
    event = dg.DagsterEvent.build_asset_materialization_planned_event(run.job_name, stage, planned)
    instance.report_dagster_event(event, run.run_id)
