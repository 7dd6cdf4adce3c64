"""The contract that drops a column."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Attribute
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import identifiers, opening


def as_drop(target: Target) -> Target:
    """The same column, with the statement that drops it."""
    return replace(
        target, statement=target.altering(f"DROP COLUMN {quote(target.old)}"), conversion=None
    )


def still_required(column: Attribute) -> Iterator[Message]:
    """A limit of the migration, if writers cannot yet do without the column."""
    if column.not_null and not (column.default or column.identity):
        yield message("column_still_required", column=column.name)


class DropContract(ContractStep):
    def __init__(self, target: Target) -> None:
        self.target = as_drop(target)
        self.no_return = message("drop_is_final", column=target.old)
        self.no_return_comment = (
            f"Once migration.sql commits, the values of {target.old} are gone. rollback.sql brings "
            "the column back empty, and only a backup can fill it."
        )

    def forward(self, rebuild: Rebuild) -> None:
        rebuild.drop_dependents(self.target.old)
        rebuild.run(self.target.statement)
        rebuild.restore(rebuild.original)

    def backward(self, rebuild: Rebuild) -> None:
        column = self.target.column
        rebuild.drop_again()  # the views that lack the column
        computed = f" GENERATED ALWAYS AS ({column.default}) STORED" if column.generated else ""
        rebuild.alter(f"ADD COLUMN {quote(column.name)} {column.typed}{computed}")
        is_filled = column.generated or self.refill(rebuild)
        missing = rebuild.missing(rebuild.original)
        if not is_filled:
            on_column = (sql for sql in missing if column.name in identifiers(sql))
            rebuild.withheld = [sql for sql in on_column if _needs_values(sql)]
        rebuild.restore(sql for sql in missing if sql not in rebuild.withheld)

    def refill(self, rebuild: Rebuild) -> bool:
        """Give the column its values back, if they can be had elsewhere. True if so."""
        return False

    def faults(self) -> dict[str, str]:
        exists = scripts.has_column(self.target.table.quoted, self.target.old)
        return {"the column is still there": exists}


def _needs_values(sql: str) -> bool:
    """An empty column may pass these in the sandbox, and fail them on the real rows."""
    verb, noun = opening(sql, 2)
    if verb == "alter" and not identifiers(sql).isdisjoint({"constraint", "identity"}):
        return True
    return noun == "unique" or sql.endswith("SET NOT NULL")
