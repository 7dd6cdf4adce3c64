"""The contract that renames a column in place."""

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sql.names import quote


class RenameContract(ContractStep):
    no_return = message("rename_loses_nothing")
    no_return_comment = "No step loses data: rollback.sql renames the column back."

    def __init__(self, target: Target) -> None:
        self.target = target
        self.survives = (quote(target.old), quote(target.new))

    def patching(self) -> PatchMethod:
        return PatchMethod("name")

    def forward(self, rebuild: Rebuild) -> None:
        rebuild.run(self.target.statement)

    def backward(self, rebuild: Rebuild) -> None:
        rebuild.alter(f"RENAME COLUMN {quote(self.target.new)} TO {quote(self.target.old)}")

    def faults(self) -> dict[str, str]:
        renamed = scripts.has_column(self.target.table.quoted, self.target.new)
        return {"the column does not have its new name": f"NOT {renamed}"}
