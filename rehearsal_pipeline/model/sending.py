"""How a migration tool sends a script, which decides its transactions."""

from dataclasses import dataclass
from typing import Literal

from rehearsal_pipeline.model.base import Frozen


class Batch(Frozen):
    """The statements from `line` up to the next batch."""

    line: int = 1
    in_transaction: bool = False  # the tool says BEGIN before it, and COMMIT after
    # PostgreSQL itself makes one transaction of a query of several statements, or of a pipeline.
    protocol: Literal["statements", "query", "pipeline"] = "statements"
    needs_open_transaction: bool = False  # at its end, or the tool's own COMMIT fails


Batches = tuple[Batch, ...]  # with none, a script runs as in psql

ONE_BY_ONE: Batches = ()
IN_TRANSACTION: Batches = (Batch(in_transaction=True),)
AS_ONE_QUERY: Batches = (Batch(protocol="query"),)
AS_ONE_QUERY_IN_TRANSACTION: Batches = (Batch(in_transaction=True, protocol="query"),)


@dataclass(frozen=True)
class Script:
    text: str
    batches: Batches = ONE_BY_ONE
