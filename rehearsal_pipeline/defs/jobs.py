"""Plan and prove are two jobs, so that waiting for a signature is never a failure."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from rehearsal_pipeline.defs.assets import failure
from rehearsal_pipeline.defs.display import show_change
from rehearsal_pipeline.defs.standing import Standing
from rehearsal_pipeline.model.errors import InvalidInput, RehearsalError
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.operations.base import KINDS
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.pipeline.safe_request import parse_as_safe_form
from rehearsal_pipeline.report.receipt import OUTCOMES
from rehearsal_pipeline.stages.request.parse import (
    MAX_MIGRATION_BYTES,
    from_fields,
    parse_change,
    read_pairs,
)
from rehearsal_pipeline.workspace.settings import Settings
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
    sql: str = Field(default="", description="A migration. Or else fill in table and column.")
    down: str = Field(default="", description="Its down script.")
    name: str = Field(default="migration.sql", description="What to call the migration.")
    as_written: bool = Field(
        default=False, description="Sign one column's ALTER TABLE, with no expand step."
    )
    safe: bool = Field(default=False, description="Sign the safe form of a migration that stalls.")
    operation: str = Field(default="rename_column", description=", ".join(sorted(KINDS)))
    table: str = Field(default="", description="Such as shop.orders.")
    column: str = ""
    to: str = Field(default="", description="The new name, type or key.")
    more: str = Field(
        default="", description="Other fields as YAML, such as `strategy: dual_write`."
    )


def _migration_in(form: RequestForm, settings: Settings) -> Request:
    if form.table or form.column or form.to or form.more.strip():
        raise InvalidInput("Give `sql`, or else `table` and `column`, and not both.")
    for text in (form.sql, form.down, form.name):
        if re.search("[\0\ud800-\udfff]", text):
            raise InvalidInput("The form takes text, without NUL or a lone surrogate.")
        if len(text.encode()) > MAX_MIGRATION_BYTES:
            raise InvalidInput(f"A script is over the limit of {MAX_MIGRATION_BYTES // MIB} MiB.")
    name = f"{form.name.removesuffix('.sql')}.sql"
    down = form.down if form.down.strip() else None
    if form.safe and form.as_written:
        raise InvalidInput("Give `safe` or `as_written`, not both.")
    if form.safe:
        return parse_as_safe_form(form.sql, name, settings, down)
    return parse_change(form.sql, name, settings, down=down, as_written=form.as_written)


def _request_in(form: RequestForm) -> Request:
    if form.down.strip() or form.as_written or form.safe:
        raise InvalidInput("`down`, `safe` and `as_written` need a migration in `sql`.")
    given = [
        (name, value)
        for name in ("operation", "table", "column", "to")
        if (value := getattr(form, name))
    ]
    more = read_pairs(form.more, "`more`")
    if form.more.strip() and not more:
        raise InvalidInput("`more` takes fields, each as `name: value`.")
    return from_fields([*given, *more], "The form")


class SignatureForm(dg.Config):
    change: str = Field(description="The partition's name.")
    signature: str = Field(
        description="The output of the packet asset's `sign with` or `resolve with` command."
    )
    resolution: str = Field(default="", description="A reason that was signed in some other way.")


class RejectionForm(dg.Config):
    change: str = Field(description="The partition's name.")
    reason: str = Field(description="Why not.")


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
        is_migration = bool(config.sql.strip())
        request = _migration_in(config, workspace.settings) if is_migration else _request_in(config)
        proof = submissions.submit_if_it_fits(workspace, request, workspace.settings)
    _answer(context, workspace, proof)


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
    _answer(context, workspace, proof)


@dg.op
def rejection_form(
    context: dg.OpExecutionContext, config: RejectionForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    with _as_failure():
        change = workspace.store.find(config.change)
        proof = submissions.reject(workspace, change, config.reason, "someone in Dagster")
    _answer(context, workspace, proof)


def _answer(context: dg.OpExecutionContext, workspace: Workspace, proof: Proof) -> None:
    change = proof.change or ""
    link = dg.MetadataValue.url(workspace.settings.review_link(change))
    context.add_output_metadata({"change": change, "state": proof.state, "report": link})
    show_change(context.instance, workspace, change)


@dg.job(description="File a migration or a request. The request sensor then plans it.")
def submit_request() -> None:
    request_form()


@dg.job(description="Hand in an owner's signature. The approval sensor then proves the change.")
def submit_signature() -> None:
    signature_form()


@dg.job(description="Stop a change, and record why.")
def submit_rejection() -> None:
    rejection_form()


class RecheckForm(dg.Config):
    change: str = Field(description="The partition's name.")


@dg.op
def recheck_evidence(
    context: dg.OpExecutionContext, config: RecheckForm, workspace: dg.ResourceParam[Workspace]
) -> None:
    with _as_failure():
        change = workspace.store.find(config.change)
        proof = run_stage(workspace, change, "recheck")
    show_change(context.instance, workspace, change)
    shown = Standing(proof, workspace.settings).of("context_diff" if proof.drift else "receipt")
    if proof.drift:
        raise dg.Failure(f"{proof.state}: {shown['reason']}", shown, allow_retries=False)
    if proof.receipt and proof.receipt.outcome == "differs":
        raise dg.Failure(f"{OUTCOMES['differs']}.", shown, allow_retries=False)


@dg.job(description="Check a packet for drift now. The catalog sensor starts this.")
def recheck() -> None:
    recheck_evidence()
