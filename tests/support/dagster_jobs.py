"""Run the Dagster jobs in process."""

from contextlib import nullcontext

import dagster as dg

from rehearsal_pipeline.defs.assets import changes
from rehearsal_pipeline.defs.definitions import build_definitions
from rehearsal_pipeline.defs.standing import CHECKS
from rehearsal_pipeline.report.stages import STAGES


def execute(project, job, assets=None, config=None, on=None):
    definitions = build_definitions(lambda: project.workspace)
    with nullcontext(on) if on else dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("change", [project.change])
        return definitions.resolve_job_def(job).execute_in_process(
            config,
            instance,
            partition_key=project.change if job in ("plan", "prove", "take_receipt") else None,
            asset_selection=assets and [dg.AssetKey(name) for name in assets],
            raise_on_error=False,
        )


def materialized(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.to_user_string(): event.materialization for event in events}


def sense(sensor, project, instance=None, cursor=None):
    """One tick. A context that is left open makes later tests find its dead instance."""
    resources = {"workspace": project.workspace}
    with dg.build_sensor_context(instance, cursor=cursor, resources=resources) as context:
        return sensor(context)


def launch(project, job, on=None, **form):
    """One of the jobs that are forms."""
    config = {"ops": {f"{job.removeprefix('submit_')}_form": {"config": form}}}
    return execute(project, job, config=config, on=on)


def failure_of(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.user_failure_data.description


def colours(instance, change):
    """A letter for each stage: green, red, or a dot for grey."""
    letters = {"MATERIALIZED": "G", "FAILED": "R", "IN_PROGRESS": "?"}
    found = (instance.get_status_by_partition(dg.AssetKey(s), [change], changes) for s in STAGES)
    return "".join(letters[f[change].value] if f and f[change] else "." for f in found)


def pane(instance, stage, change):
    """The metadata that the UI has for a partition: its materialization's, as observed since."""
    wanted = dg.AssetRecordsFilter(dg.AssetKey(stage), asset_partitions=[change])
    shown, since = {}, 0
    for latest in instance.fetch_materializations(wanted, 1).records:
        shown, since = dict(latest.asset_materialization.metadata), latest.storage_id
    for record in instance.fetch_observations(wanted, 100, ascending=True).records:
        if record.storage_id > since:
            shown |= record.asset_observation.metadata
    return {name: entry.value for name, entry in shown.items()}


def check_status(instance, stage, change):
    """As the UI's list of a check's partitions has it."""
    key = dg.AssetCheckKey(dg.AssetKey(stage), CHECKS[stage])
    with dg.partition_loading_context(dynamic_partitions_store=instance):
        state = instance.event_log_storage.get_asset_check_state([(key, changes)])[key]
    found = [
        status.value
        for status, subset in state.subsets.items()
        if change in subset.value.get_partition_keys()
    ]
    return " ".join(found) or None
