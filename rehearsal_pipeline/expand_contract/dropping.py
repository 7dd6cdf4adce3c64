"""The contract that drops a column."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.sandbox.schema import Attribute
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import identifiers, opening


def dropping(target: Target) -> Target:
    return replace(
        target, statement=target.altering(f"DROP COLUMN {quote(target.old)}"), conversion=None
    )


def still_required(column: Attribute) -> Iterator[str]:
    """A limit of the migration, if writers cannot yet do without the column."""
    if column.not_null and not (column.default or column.identity):
        yield (
            f"{column.name} is NOT NULL and has no default, so an INSERT has to name it and "
            "cannot use the view. Give it a default or allow NULL, so that writers can stop."
        )


class Dropping(ContractStep):
    def __init__(self, target: Target) -> None:
        self.target = dropping(target)
        self.no_return = (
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
        computed = f" GENERATED ALWAYS AS ({column.default}) STORED" * column.generated
        rebuild.alter(f"ADD COLUMN {quote(column.name)} {column.typed}{computed}")
        is_filled = column.generated or self.refill(rebuild)
        missing = rebuild.missing(rebuild.original)
        naming = (sql for sql in missing if column.name in identifiers(sql))
        rebuild.withheld = [] if is_filled else list(filter(_needs_values, naming))
        rebuild.restore(sql for sql in missing if sql not in rebuild.withheld)

    def refill(self, rebuild: Rebuild) -> bool:
        """Whether its values could be had from elsewhere."""
        return False

    def faults(self) -> dict[str, str]:
        return {
            "the column is still there": scripts.has_column(
                self.target.table.quoted, self.target.old
            )
        }


def _needs_values(sql: str) -> bool:
    """An empty column may pass these in the sandbox, and fail them on the real rows."""
    adds = opening(sql)[0] == "alter" and {"constraint", "identity"} & identifiers(sql)
    return bool(adds) or opening(sql)[1] == "unique" or sql.endswith("SET NOT NULL")
