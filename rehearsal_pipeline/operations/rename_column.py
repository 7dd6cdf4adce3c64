"""Rename a column: offer both names, in a view or in the table, and later rename it in place."""

from dataclasses import replace

from rehearsal_pipeline.expand_contract.contracts.rename import RenameContract
from rehearsal_pipeline.expand_contract.dual_write.contract import DualWriteContract
from rehearsal_pipeline.expand_contract.dual_write.expand import DualWrite, require_simple
from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.view import CompatView, columns_of
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.request import ContractRequest, RenameRequest, Request
from rehearsal_pipeline.operations.base import Operation
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.sql.names import quote, truncate


class RenameColumn(Operation):
    name = "rename_column"
    sql_action = "RENAME"
    request: RenameRequest

    @classmethod
    def undo_action(cls, request: Request) -> str:
        return f"RENAME {quote(request.becomes)} TO {quote(request.column)}"

    def target(self) -> Target:
        column = self.column
        new = truncate(self.request.to)
        column.require_free(new)
        if self.request.strategy == "dual_write":
            require_simple(column)
        statement = column.altering(f"RENAME COLUMN {quote(column.old)} TO {quote(new)}")
        return replace(column, new=new, statement=statement)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        old, new = evidence.column, evidence.new_name
        if self.request.strategy == "dual_write":
            return DualWrite(self.experiment, evidence, ColumnPair(self.experiment.target, new))
        columns = columns_of(evidence)
        columns[new] = columns[old]
        if self._has_default:
            # An INSERT assigns every column of a view that has a default, so only one name can have
            # it. Under the other, DEFAULT would mean NULL. The planner sees through this CASE.
            columns[old] = replace(columns[old], sql=f"CASE WHEN true THEN {quote(old)} END")
        table = evidence.table.qualified
        return CompatView(
            evidence,
            columns,
            comment=f"Offers {table}.{old} also as {new}.",
            purpose=message("offers_both_names", table=table, old=old, new=new),
            steps=(message("move_to_new_name"), message("contract_renames_column", old=old)),
            limits=(
                message("view_has_both_names", old=old, new=new, has_default=self._has_default),
            ),
            patches=PatchMethod("name", "view", late=(self.experiment.script_with_drops,)),
        )

    @property
    def _has_default(self) -> bool:
        column = self.column.column
        of_domain = self.column.schema.types[column.type_oid].has_default
        return not column.generated and (column.default is not None or of_domain)

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        if self.request.strategy == "dual_write":
            return DualWriteContract(ColumnPair(self.column, truncate(self.request.to)))
        return RenameContract(self.target())
