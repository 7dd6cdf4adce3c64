"""Plan and prove are two jobs, so that waiting for a signature is never a failure."""

import dagster as dg
from pydantic import Field

from rehearsal_pipeline.defs.assets import failure
from rehearsal_pipeline.defs.metadata import standing
from rehearsal_pipeline.model.errors import RehearsalError
from rehearsal_pipeline.stages import filing
from rehearsal_pipeline.stages.gated import run_stage
from rehearsal_pipeline.stages.request import FIELDS, from_fields
from rehearsal_pipeline.stages.workspace import Workspace

plan = dg.define_asset_job(
    "plan",
    dg.AssetSelection.assets("request", "evidence", "impact", "packet"),
    description="From a request to a packet that an owner can sign.",
)
prove = dg.define_asset_job(
    "prove",
    dg.AssetSelection.assets("approval", "context_diff", "rehearsal", "rollback", "write_back"),
    description="From a signed packet to a proof in the catalog.",
)


class RequestForm(dg.Config):
    operation: str = "rename_column"
    table: str = Field(description="Such as shop.orders.")
    column: str
    to: str = Field(description="The new name.")


class SignatureForm(dg.Config):
    change: str = Field(description="The partition's name.")
    signature: str = Field(description="The output of the packet asset's `sign with` command.")


@dg.op
def request_form(
    context: dg.OpExecutionContext, config: RequestForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    try:
        request = from_fields([(name, getattr(config, name)) for name in FIELDS], "The form")
        proof = filing.submit(workspace, request)
    except RehearsalError as error:
        raise failure(error) from None
    context.add_output_metadata({"change": proof.change, "state": proof.state})


@dg.op
def signature_form(
    context: dg.OpExecutionContext, config: SignatureForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    try:
        proof = filing.add_signature(
            workspace, workspace.store.find(config.change), config.signature
        )
    except RehearsalError as error:
        raise failure(error) from None
    context.add_output_metadata({"change": proof.change, "state": proof.state})


@dg.job(description="File a request. The request sensor then plans it.")
def submit_request() -> None:
    request_form()


@dg.job(description="Hand in an owner's signature. The approval sensor then proves the change.")
def submit_signature() -> None:
    signature_form()


class RecheckForm(dg.Config):
    change: str = Field(description="The partition's name.")


@dg.op
def recheck_evidence(
    context: dg.OpExecutionContext, config: RecheckForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    try:
        proof = run_stage(workspace, workspace.store.find(config.change), "recheck")
    except RehearsalError as error:
        raise failure(error) from None
    shown = standing(proof)
    context.log_event(dg.AssetObservation("packet", partition=proof.change, metadata=shown))
    if proof.drift:
        raise dg.Failure(f"{proof.state}: {proof.reason}", shown, allow_retries=False)


@dg.job(description="Check a packet for drift now. The catalog sensor starts this.")
def recheck() -> None:
    recheck_evidence()
