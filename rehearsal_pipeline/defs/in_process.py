"""Run the jobs without a daemon. The UI shows these runs like any other."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import dagster as dg

from rehearsal_pipeline.defs.assets import EXIT_STATUS
from rehearsal_pipeline.defs.definitions import build_definitions
from rehearsal_pipeline.defs.display import show_change
from rehearsal_pipeline.defs.instance import open_instance, storage_failures
from rehearsal_pipeline.defs.nightly import RESULT
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Refused
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.monitor.notify import announce
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_ERRORS = {kind.exit_status: kind for kind in (Refused, InvalidInput, EnvironmentFailure)}


def advance(workspace: Workspace, change: str) -> Proof:
    """Run the jobs that take the change as far as it can go."""
    if StoredChange(workspace, change).proof().state in ("submitted", "invalid"):
        _execute(workspace, "plan", change)
    proof = StoredChange(workspace, change).proof()
    unwritten = proof.write_back and proof.write_back.outcome == "not_configured"
    if proof.state == "approved" or (unwritten and workspace.settings_for(change).write_back):
        _execute(workspace, "prove", change)
    elif proof.request.detected and proof.packet and not proof.rejection:
        # Past Dagster, as in pull_request_sensor: no asset only follows pull requests. The `plan`
        # job would do so too, but it first collects the evidence anew, and may replace the packet.
        run_stage(workspace, change, "delivery")
    elif proof.state == "verified":  # never repeat a verdict without checking what it rests on
        _execute(workspace, "prove", change, only="write_back")
    else:  # the last run may have ended between its record and its copies
        with workspace.lock(change):
            publish(workspace, change)
    return StoredChange(workspace, change).proof()


def take_receipt(workspace: Workspace, change: str) -> Proof:
    _execute(workspace, "take_receipt", change)
    return StoredChange(workspace, change).proof()


def sweep(workspace: Workspace) -> dict[str, Any]:
    """How many changes had each outcome, and those that were not clean."""
    for event in _execute(workspace, "sweep", None).all_events:
        shown: Mapping[str, Any] = {}
        if event.is_step_failure and (failure := event.step_failure_data.user_failure_data):
            shown = failure.metadata
        elif event.is_successful_output:
            shown = event.step_output_data.metadata
        if RESULT in shown:
            return dict(shown[RESULT].value)
    raise EnvironmentFailure("The sweep gave no result.")


def _execute(
    workspace: Workspace, job: str, change: str | None, only: str | None = None
) -> dg.ExecuteInProcessResult:
    """Run a job, or `only` one asset of it, and raise any failure that is not a verdict."""
    log.info("Running the Dagster job `%s`%s", job, f" for {change}" if change else "")
    # Two first runs would race to create Dagster's tables.
    with workspace.lock("dagster"), storage_failures(workspace):
        instance = open_instance(workspace)
        instance.add_dynamic_partitions("change", [change] if change else [])
    with storage_failures(workspace), instance, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        definition = build_definitions(lambda: workspace).resolve_job_def(job)
        result = definition.execute_in_process(
            _QUIET,
            instance,
            partition_key=change,
            raise_on_error=False,
            asset_selection=[dg.AssetKey(only)] if only else None,
        )
        if change:
            show_change(instance, workspace, change)
    if fault := announce(workspace):
        log.warning("%s", fault)
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data is None:
            raise EnvironmentFailure(f"{event.step_key} failed: {failure.error_display_string}")
        # Without an exit status it is a verdict, which is in the store.
        if status := failure.user_failure_data.metadata.get(EXIT_STATUS):
            raise _ERRORS[int(str(status.value))](failure.user_failure_data.description)
    return result
