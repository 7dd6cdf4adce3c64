"""Write the safe form for a request that asks for it, before it is stored."""

from rehearsal_pipeline.migration_tools.single_file import MigrationFile
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest, Request
from rehearsal_pipeline.pipeline.check import with_offer
from rehearsal_pipeline.pipeline.offering import as_offered
from rehearsal_pipeline.pipeline.safe_form import stalls_in
from rehearsal_pipeline.pipeline.signable import signable
from rehearsal_pipeline.pipeline.swap import is_swap, plain_request
from rehearsal_pipeline.stages.request.parse import (
    is_sql,
    migration_file,
    migration_request,
    ways_to_send,
)
from rehearsal_pipeline.workspace.settings import Settings


def parse_as_safe_form(
    text: str, name: str, settings: Settings, down: str | None = None
) -> MigrationRequest:
    if not is_sql(text, name):
        raise InvalidInput(f"{name} is a request, and only SQL has a safe form to sign.")
    file = migration_file(text, name, down, settings)
    return signable(_stalling(file, settings), name)


def _stalling(file: MigrationFile, settings: Settings) -> Proof:
    """In a way of sending it in which it stalls, if there is one."""
    for request in ways_to_send(migration_request(file, settings), file):
        if stalls_in(proof := with_offer(request, _schema_only(settings))):
            break
    return as_offered(proof, file)


def resolved(request: Request, settings: Settings) -> Request:
    """A swap is stored as the safe form that it stands for."""
    if not is_swap(request):
        return request
    settings = _schema_only(settings)
    return signable(with_offer(plain_request(request, settings), settings), request.title)


def _schema_only(settings: Settings) -> Settings:
    return settings.model_copy(update={"sample_rows": 0, "count_values_in": ()})
