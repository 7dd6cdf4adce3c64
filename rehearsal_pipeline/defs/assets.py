"""One asset for each stage, and one partition for each change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import dagster as dg

from rehearsal_pipeline.defs.standing import CHECKS, Standing, of_all
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.monitor.overview import overview
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.workspace.workspace import Workspace

GROUP = "rehearsal"
EXIT_STATUS = "exit status"
changes = dg.DynamicPartitionsDefinition(name="change")


@dataclass(frozen=True)
class _Stage:
    after: str | None  # the stage that it reads
    description: str


_STAGES = {
    "request": _Stage(None, "The migration or the column change that was asked for."),
    "evidence": _Stage(
        "request", "Schema, owners, tags, lineage and queries, and what is missing."
    ),
    "impact": _Stage("evidence", "What the change as written breaks, stalls and destroys."),
    "packet": _Stage("impact", "The script to deploy, frozen under the digest to sign."),
    "approval": _Stage(
        "packet", "The SSH signatures that the policy asks for, over the packet's digest."
    ),
    "context_diff": _Stage("approval", "The evidence read again. A difference blocks."),
    "rehearsal": _Stage("context_diff", "The migration, run in a throwaway PostgreSQL."),
    "rollback": _Stage("rehearsal", "The rollback, run there after a write."),
    "write_back": _Stage("rollback", "The Decision document and verified tag in the catalog."),
    "receipt": _Stage(
        "write_back", "The source database, read again and compared with what was proven."
    ),
}


def _results(
    context: dg.AssetExecutionContext, stages: Sequence[str], standing: Standing
) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]:
    """Only a stage that holds has an output, which is what Dagster shows as green."""
    for stage in stages:
        status, record = standing.stages[stage], standing.records.get(stage)
        checks = [standing.check_of(stage)] if stage in CHECKS else []
        if status.holds and record:
            yield dg.MaterializeResult(
                asset_key=stage,
                data_version=dg.DataVersion(record.digest),
                metadata=standing.lasting(stage),
                check_results=checks,  # after the output, or they would be of an earlier one
            )
        else:
            yield from checks
        context.log_event(standing.observation(stage))
        if not (status.holds or (status.mark == "waiting" and record)):  # waiting is no failure
            why = standing.of(stage)
            said = status.why if stage == "receipt" else f"{why['state']}: {why['reason']}"
            raise dg.Failure(said, why, allow_retries=False)


def _spec(name: str) -> dg.AssetSpec:
    stage = _STAGES[name]
    deps = [stage.after] if stage.after else []
    may_wait = name in ("write_back", "receipt")
    return dg.AssetSpec(name, deps=deps, description=stage.description, skippable=may_wait)


def _assets_for(*stages: str) -> dg.AssetsDefinition:
    """Several stages in one step when they have to share a sandbox."""

    @dg.multi_asset(
        name="_and_".join(stages),
        specs=[_spec(stage) for stage in stages],
        check_specs=[
            dg.AssetCheckSpec(CHECKS[stage], asset=stage, blocking=True, partitions_def=changes)
            for stage in stages
            if stage in CHECKS
        ],
        group_name=GROUP,
        partitions_def=changes,
    )
    def run(
        context: dg.AssetExecutionContext, workspace: dg.ResourceParam[Workspace]
    ) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]:
        try:
            proof = run_stage(workspace, context.partition_key, stages[0])
        except RehearsalError as error:
            raise failure(error) from None
        # What stopped an earlier run is no result of this one.
        standing = Standing(replace(proof, stop=None), workspace.settings)
        yield from _results(context, stages, standing)

    return run


def failure(error: RehearsalError) -> dg.Failure:
    said = without_secrets(str(error))
    return dg.Failure(said, {EXIT_STATUS: error.exit_status}, allow_retries=False)


@dg.asset(
    name="changes",
    group_name=GROUP,
    description="Every change, with its state, its reason and a link. `state_sensor` keeps it so.",
)
def all_changes(workspace: dg.ResourceParam[Workspace]) -> dg.MaterializeResult[None]:
    statuses = overview(workspace, fresh=True)
    return dg.MaterializeResult(metadata=of_all(statuses, workspace.settings))


def build_assets() -> list[dg.AssetsDefinition]:
    alone = [stage for stage in _STAGES if stage not in ("rehearsal", "rollback")]
    return [*map(_assets_for, alone), _assets_for("rehearsal", "rollback"), all_changes]
