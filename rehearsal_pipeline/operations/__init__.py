"""One file for each operation that a request can name. Each is found by being in this folder."""

import importlib
import pkgutil

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.records.evidence import Origin
from rehearsal_pipeline.model.records.request import MODELS, MigrationRequest, Request
from rehearsal_pipeline.operations.base import KINDS, Operation
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sandbox.sandbox import Sandbox

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def open_operation(
    request: Request, sandbox: Sandbox, role: str | None = None, origin: Origin = "database"
) -> Operation | Migration:
    """Raises unless the request fits the database. `origin` is that of the sandbox's schema."""
    if isinstance(request, MigrationRequest):
        return Migration(request, sandbox, role, has_whole_schema=origin == "database")
    if not isinstance(request, MODELS[request.operation]):
        raise InvalidRequest(f"The stored options do not fit {request.operation}. Submit it anew.")
    try:
        operation = KINDS[request.operation](request, sandbox)
        _ = operation.experiment  # which tries the statement
    except InvalidRequest as error:
        for omission in sandbox.omissions:
            if omission.kind == "skipped" and request.table.lower() in omission.sql.lower():
                hint = (
                    f"The statement at {omission.where} did not load ({in_words(omission.reason)})."
                )
                error.args = (f"{error} {hint}",)
                break
        raise
    return operation
