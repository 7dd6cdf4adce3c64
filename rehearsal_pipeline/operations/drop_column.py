"""Drop a column: mark it as deprecated, offer the table's shape without it, and later drop it."""

from rehearsal_pipeline.expand_contract.dropping import Dropping, dropping, still_required
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.view import CompatView, columns_of
from rehearsal_pipeline.impact.delta.column import Target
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
        return dropping(self.column)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        table, column = self.column.table, self.column.column
        gone = {
            a.name
            for a in table.attributes
            if (table.oid, a.number) in self.experiment.gone.columns
        }
        commenting = f"COMMENT ON COLUMN {table.quoted}.{quote(column.name)} IS"
        marked = " ".join(filter(None, [column.comment, DEPRECATED]))
        loss = f"Dropping {column.name} loses its values for good. Keep a backup if in doubt."
        return CompatView(
            evidence,
            {name: shown for name, shown in columns_of(evidence).items() if name not in gone},
            note=f"Offers {table.qualified} without {' and '.join(sorted(gone))}.",
            also=(f"{commenting} {literal(marked)};", f"{commenting} {literal(column.comment)};"),
            steps=(
                "Change each affected consumer to do without the column. Pointing one at the view "
                "shows now what it will see afterwards.",
                (
                    f"Once nothing needs {column.name}, file a contract, which drops it. "
                    "The view stays."
                ),
            ),
            limits=(loss, *still_required(column)),
        )

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        return Dropping(self.column)
