"""The code location that `workspace.yaml` loads."""

import warnings
from collections.abc import Callable, Iterator

import dagster as dg

from rehearsal_pipeline.defs import jobs, ledger, nightly, sensors
from rehearsal_pipeline.defs.assets import build_assets
from rehearsal_pipeline.workspace.workspace import Workspace


def build_definitions(open_workspace: Callable[[], Workspace] = Workspace.open) -> dg.Definitions:
    def workspace_of_run(_: object) -> Iterator[Workspace]:
        workspace = open_workspace()
        with workspace.keeper.keeping():
            yield workspace

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # checks that know their partition
        return dg.Definitions(
            assets=[*build_assets(), ledger.ledger],
            jobs=[
                jobs.plan,
                jobs.prove,
                jobs.take_receipt,
                jobs.submit_request,
                jobs.submit_signature,
                jobs.submit_rejection,
                jobs.recheck,
                nightly.sweep,
                ledger.rebuild_ledger,
            ],
            schedules=[nightly.nightly_sweep, ledger.ledger_schedule],
            sensors=[
                sensors.request_sensor,
                sensors.approval_sensor,
                sensors.catalog_sensor,
                sensors.pull_request_sensor,
                sensors.receipt_sensor,
                sensors.webhook_sensor,
                sensors.state_sensor,
            ],
            # A resource without config, so that no run can choose its own signers or store.
            resources={"workspace": dg.ResourceDefinition(workspace_of_run, {})},
            executor=dg.in_process_executor,
        )


defs = build_definitions()
