"""Drop a column: mark it as deprecated, offer the table's shape without it, and later drop it."""

from rehearsal_pipeline.expand_contract.contracts.drop import DropContract, as_drop, still_required
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.view import CompatView, columns_of
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.request import ContractRequest, DropRequest, Request
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.sql.names import literal, quote

DEPRECATED = "Deprecated: this column is going to be dropped."


class DropColumn(Operation):
    name = "drop_column"
    sql_action = "AT_DropColumn"

    @classmethod
    def undo_action(cls, request: Request) -> str:
        assert isinstance(request, DropRequest)
        return f"ADD COLUMN {quote(request.column)} {request.was}"

    def target(self) -> Target:
        return as_drop(self.column)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        table, column = self.column.table, self.column.column
        # With the generated columns that are computed from it.
        dropped = self.experiment.gone.columns
        gone = tuple(sorted(a.name for a in table.attributes if (table.oid, a.number) in dropped))
        commenting = f"COMMENT ON COLUMN {table.quoted}.{quote(column.name)} IS"
        marked = f"{column.comment} {DEPRECATED}" if column.comment else DEPRECATED
        return CompatView(
            evidence,
            {name: shown for name, shown in columns_of(evidence).items() if name not in gone},
            comment=f"Offers {table.qualified} without {' and '.join(gone)}.",
            purpose=message("offers_without", table=table.qualified, columns=gone),
            also=(f"{commenting} {literal(marked)}", f"{commenting} {literal(column.comment)}"),
            steps=(
                message("do_without_column", column=column.name, view=evidence.view),
                message("contract_drops_column", column=column.name),
            ),
            limits=(message("drop_loses_values", column=column.name), *still_required(column)),
        )

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        return DropContract(self.column)
