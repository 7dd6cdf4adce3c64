"""One asset for each stage, and one partition for each change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import dagster as dg

from rehearsal_pipeline.defs import metadata
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.workspace.workspace import Workspace

GROUP = "rehearsal"
EXIT_STATUS = "exit status"
changes = dg.DynamicPartitionsDefinition(name="change")


@dataclass(frozen=True)
class _Stage:
    after: str | None  # the stage that it reads
    description: str
    check: str | None = None


_STAGES = {
    "request": _Stage(None, "The migration or the column change that was asked for."),
    "evidence": _Stage(
        "request", "Schema, owners, tags, lineage and queries, and what is missing."
    ),
    "impact": _Stage("evidence", "What the change as written breaks, stalls and destroys."),
    "packet": _Stage(
        "impact", "The script to deploy, frozen under the digest to sign.", check="policy_allows"
    ),
    "approval": _Stage(
        "packet", "The SSH signatures that the policy asks for, over the packet's digest."
    ),
    "context_diff": _Stage(
        "approval", "The evidence read again. A difference blocks.", check="no_drift"
    ),
    "rehearsal": _Stage(
        "context_diff", "The migration, run in a throwaway PostgreSQL.", check="checks_hold"
    ),
    "rollback": _Stage("rehearsal", "The rollback, run there after a write.", check="checks_hold"),
    "write_back": _Stage("rollback", "The Decision document and verified tag in the catalog."),
    "receipt": _Stage(
        "write_back",
        "The source database, read again and compared with what was proven.",
        check="as_proven",
    ),
}


def _objections(stage: str, proof: Proof) -> tuple[list[str], list[str]]:
    """What stops the stage, and what only keeps it from verifying."""
    in_words = ConsumerNames(proof).in_words
    if stage == "receipt" and proof.receipt:
        faults = [in_words(c.text) for c in proof.receipt.checks if c.outcome != "passed"]
        return (faults, []) if proof.receipt.outcome == "differs" else ([], faults)
    found_by = "context_diff" if stage == "write_back" else stage  # which checks for drift again
    obstacles = [obstacle for obstacle in proof.obstacles if obstacle.stage == found_by]
    return (
        [in_words(o.why) for o in obstacles if o.verdict != "review_required"],
        [in_words(o.why) for o in obstacles if o.verdict == "review_required"],
    )


def _results(
    context: dg.AssetExecutionContext, stages: Sequence[str], proof: Proof, workspace: Workspace
) -> Iterator[dg.AssetCheckResult | dg.MaterializeResult[None]]:
    records = {record.stage: record for record in proof.records}
    report = {"report": dg.MetadataValue.path(workspace.out_folder(proof.change or "") / REPORT)}
    for stage in stages:
        blocking, doubts = _objections(stage, proof)
        details = metadata.of_stage(records[stage], proof) if stage in records else {}
        if check := _STAGES[stage].check:
            yield dg.AssetCheckResult(
                asset_key=stage,
                check_name=check,
                passed=not (blocking or doubts),
                severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
                description=" ".join(blocking or doubts) or None,
                metadata=details | metadata.standing(proof) if blocking else None,
            )
        if blocking:  # without an output and by raising, so that the partition shows red
            why = metadata.standing(proof) | details | report
            context.log_event(dg.AssetObservation(stage, partition=proof.change, metadata=why))
            said = " ".join(blocking) if stage == "receipt" else f"{proof.state}: {why['reason']}"
            raise dg.Failure(said, why, allow_retries=False)
        yield dg.MaterializeResult(
            asset_key=stage,
            data_version=dg.DataVersion(records[stage].digest),
            metadata=details | report,
        )


def _spec(name: str) -> dg.AssetSpec:
    stage = _STAGES[name]
    deps = [stage.after] if stage.after else []
    return dg.AssetSpec(name, deps=deps, description=stage.description)


def _assets_for(*stages: str) -> dg.AssetsDefinition:
    """Several stages in one step when they have to share a sandbox."""

    @dg.multi_asset(
        name="_and_".join(stages),
        specs=[_spec(stage) for stage in stages],
        check_specs=[
            dg.AssetCheckSpec(check, asset=stage, blocking=True, partitions_def=changes)
            for stage in stages
            if (check := _STAGES[stage].check)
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
            why = {"stopped": str(error)}
            context.log_event(
                dg.AssetObservation(stages[0], partition=context.partition_key, metadata=why)
            )
            raise failure(error) from None
        yield from _results(context, stages, proof, workspace)

    return run


def failure(error: RehearsalError) -> dg.Failure:
    return dg.Failure(str(error), {EXIT_STATUS: error.exit_status}, allow_retries=False)


def build_assets() -> list[dg.AssetsDefinition]:
    alone = [stage for stage in _STAGES if stage not in ("rehearsal", "rollback")]
    return [*map(_assets_for, alone), _assets_for("rehearsal", "rollback")]
