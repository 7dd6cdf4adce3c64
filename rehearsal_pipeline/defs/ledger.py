"""The ledger's asset, its job and its schedule. No stage reads it."""

import dagster as dg

from rehearsal_pipeline.defs.assets import GROUP, failure
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.workspace.workspace import Workspace


@dg.asset(
    group_name=GROUP,
    kinds={"duckdb"},
    description="Every change in the store, as a DuckDB file for people to query.",
)
def ledger(workspace: dg.ResourceParam[Workspace]) -> dg.MaterializeResult[None]:
    # Imported here, so that the runs of a proof do not load DuckDB.
    from dagster_duckdb import DuckDBResource

    from rehearsal_pipeline.audit.ledger import ledger_file, rebuild

    # Each rebuild is a new file, which is then swapped in, so the resource has no fixed path.
    try:
        counts = rebuild(workspace, lambda draft: DuckDBResource(database=draft).get_connection())
    except RehearsalError as error:
        raise failure(error) from None
    rows = {table: number for table, number in counts.items() if table != "built"}
    path = dg.MetadataValue.path(ledger_file(workspace))
    return dg.MaterializeResult(metadata={"file": path, **rows})


rebuild_ledger = dg.define_asset_job(
    "rebuild_ledger", [ledger], description="Derive the ledger from the store again."
)
ledger_schedule = dg.ScheduleDefinition(
    name="ledger_schedule",
    job=rebuild_ledger,
    cron_schedule="30 * * * *",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
