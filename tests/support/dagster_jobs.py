"""Run the Dagster jobs in process."""

import dagster as dg

from rehearsal_pipeline.defs.definitions import build_definitions


def execute(project, job, assets=None, config=None):
    definitions = build_definitions(lambda: project.workspace)
    with dg.DagsterInstance.ephemeral() as instance:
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
