"""A request with `strategy: swap` is short for a plain script, as its safe form."""

from typing import TypeGuard

from rehearsal_pipeline.impact.delta.column import find_table, find_target
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.records.request import (
    ChangeTypeRequest,
    MigrationRequest,
    Request,
    id_stem,
)
from rehearsal_pipeline.rewrites.swap.request import plain_script
from rehearsal_pipeline.sandbox.sandbox import open_sandbox
from rehearsal_pipeline.sql.files.accepting import standing_acceptance
from rehearsal_pipeline.stages.evidence.sources import gather
from rehearsal_pipeline.workspace.settings import Settings


def is_swap(request: Request) -> TypeGuard[ChangeTypeRequest]:
    return isinstance(request, ChangeTypeRequest) and request.strategy == "swap"


def plain_request(request: ChangeTypeRequest, settings: Settings) -> MigrationRequest:
    if request.new_column or request.reverse:
        raise InvalidInput("A swap keeps the column's name. It takes no new_column or reverse.")
    if not settings.source:
        raise InvalidInput("A swap needs the whole schema. Give --source: a DSN or a dump.")
    source = gather(request, settings, None, None)
    with open_sandbox(source.snapshot, source.rows, settings.statement_timeout) as sandbox:
        with sandbox.original() as session:
            table = find_table(session, sandbox.schema, request.schema_name, request.table)
        column = find_target(sandbox.schema, table, request.column).old
        sql = plain_script(sandbox, table.schema, table.name, column, request.to, request.using)
    return MigrationRequest(
        operation="migration",
        name=f"{id_stem(f'swap {table.name} {column}')}.sql",
        up=sql,
        accepts=tuple(map(standing_acceptance, settings.accept)),
    )
