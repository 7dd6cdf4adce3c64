"""Plan and prove are two jobs, so that waiting for a signature is never a failure."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from rehearsal_pipeline.defs.assets import failure
from rehearsal_pipeline.defs.metadata import drift_events, standing
from rehearsal_pipeline.model.errors import InvalidInput, RehearsalError
from rehearsal_pipeline.operations.base import KINDS
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.report.receipt import OUTCOMES
from rehearsal_pipeline.stages.request.parse import from_fields, read_pairs
from rehearsal_pipeline.workspace.workspace import Workspace

plan = dg.define_asset_job(
    "plan",
    dg.AssetSelection.assets("request", "evidence", "impact", "packet"),
    description="From a request to a packet that an owner can sign.",
)
prove = dg.define_asset_job(
    "prove",
    dg.AssetSelection.assets("approval", "context_diff", "rehearsal", "rollback", "write_back"),
    description="From a signed packet to a proof in the catalog.",
    run_tags={"dagster/priority": "1"},  # someone has signed, and is waiting
)
take_receipt = dg.define_asset_job(
    "take_receipt",
    dg.AssetSelection.assets("receipt"),
    description="From a deployment to its receipt.",
)


class RequestForm(dg.Config):
    operation: str = Field(default="rename_column", description=", ".join(sorted(KINDS)))
    table: str = Field(description="Such as shop.orders.")
    column: str
    to: str = Field(default="", description="The new name, type or key.")
    more: str = Field(
        default="", description="Other fields as YAML, such as `strategy: dual_write`."
    )


class SignatureForm(dg.Config):
    change: str = Field(description="The partition's name.")
    signature: str = Field(description="The output of the packet asset's `sign with` command.")
    resolution: str = Field(default="", description="The reason, if it was signed with the digest.")


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except RehearsalError as error:
        raise failure(error) from None


@dg.op
def request_form(
    context: dg.OpExecutionContext, config: RequestForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    with _as_failure():
        given = [
            (name, value)
            for name in ("operation", "table", "column", "to")
            if (value := getattr(config, name))
        ]
        more = read_pairs(config.more, "`more`")
        if config.more.strip() and not more:
            raise InvalidInput("`more` takes fields, each as `name: value`.")
        request = from_fields([*given, *more], "The form")
        proof = submissions.submit(workspace, request)
    context.add_output_metadata({"change": proof.change, "state": proof.state})


@dg.op
def signature_form(
    context: dg.OpExecutionContext, config: SignatureForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    with _as_failure():
        proof = submissions.add_signature(
            workspace,
            workspace.store.find(config.change),
            config.signature,
            config.resolution or None,
        )
    context.add_output_metadata({"change": proof.change, "state": proof.state})


@dg.job(description="File a request. The request sensor then plans it.")
def submit_request() -> None:
    request_form()


@dg.job(description="Hand in an owner's signature. The approval sensor then proves the change.")
def submit_signature() -> None:
    signature_form()


class RecheckForm(dg.Config):
    change: str = Field(description="The partition's name.")


@dg.op(out={})
def recheck_evidence(
    config: RecheckForm, workspace: dg.ResourceParam[Workspace]
) -> Iterator[dg.AssetObservation | dg.AssetCheckEvaluation]:
    with _as_failure():
        proof = run_stage(workspace, workspace.store.find(config.change), "recheck")
    shown = standing(proof)
    yield from drift_events(proof)
    if proof.drift:
        raise dg.Failure(f"{proof.state}: {shown['reason']}", shown, allow_retries=False)
    if proof.receipt and proof.receipt.outcome == "differs":
        raise dg.Failure(f"{OUTCOMES['differs']}.", shown, allow_retries=False)


@dg.job(description="Check a packet for drift now. The catalog sensor starts this.")
def recheck() -> None:
    recheck_evidence()
