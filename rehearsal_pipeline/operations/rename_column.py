"""Rename a column: offer both names, in a view or in the table, and later rename it in place."""

from dataclasses import replace

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.expand_contract.dual_write.contract import Handover
from rehearsal_pipeline.expand_contract.dual_write.plan import DualWrite, require_simple
from rehearsal_pipeline.expand_contract.dual_write.triggers import Sync
from rehearsal_pipeline.expand_contract.interface import ContractStep, ExpandStep
from rehearsal_pipeline.expand_contract.rebuild import Rebuild
from rehearsal_pipeline.expand_contract.view import CompatView, columns_of
from rehearsal_pipeline.impact.delta.column import Target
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
        column, new = self.column, truncate(self.request.to)
        column.require_free(new)
        if self.request.strategy == "dual_write":
            require_simple(column)
        plain = column.altering(f"RENAME COLUMN {quote(column.old)} TO {quote(new)}")
        return replace(column, new=new, statement=plain)

    def expand_step(self, evidence: Evidence) -> ExpandStep:
        old, new = evidence.column, evidence.new_name
        if self.request.strategy == "dual_write":
            return DualWrite(self.experiment, evidence, Sync(self.experiment.target, new))
        columns = columns_of(evidence)
        columns[new] = columns[old]
        writes = f"a write may set {old} or {new}, not both."
        if self._has_default:
            # An INSERT assigns every column of a view that has a default, so only one name can have
            # it. Under the other, DEFAULT would mean NULL. The planner sees through this CASE.
            columns[old] = replace(columns[old], sql=f"CASE WHEN true THEN {quote(old)} END")
            writes = f"a write has to name {new}, which has the default: {old} is read-only there."
        return CompatView(
            evidence,
            columns,
            note=f"Offers {evidence.table.qualified}.{old} also as {new}.",
            steps=(
                "Merge consumers.patch, which moves queries to the view and the new name. "
                "They work both before and after the next step.",
                f"Once nothing outside the database needs {old}, file a contract. It renames the "
                "column and replaces the function bodies that name it. The view stays.",
            ),
            limits=(f"SELECT * from the view has one more column than the table, and {writes}",),
            patches=PatchMethod("name", "view", late=(self.experiment.script_with_drops,)),
        )

    @property
    def _has_default(self) -> bool:
        column = self.column.column
        of_domain = self.column.schema.types[column.type_oid].has_default
        return not column.generated and (column.default is not None or of_domain)

    def contract_step(self, contract: ContractRequest) -> ContractStep:
        if self.request.strategy == "dual_write":
            return Handover(Sync(self.column, truncate(self.request.to)))
        return _Renaming(self.target())


class _Renaming(ContractStep):
    no_return = "No step loses data: rollback.sql renames the column back."

    def __init__(self, target: Target) -> None:
        self.target, self.survives = target, (quote(target.old), quote(target.new))

    def patching(self) -> PatchMethod:
        return PatchMethod("name")

    def forward(self, rebuild: Rebuild) -> None:
        rebuild.run(self.target.statement)

    def backward(self, rebuild: Rebuild) -> None:
        rebuild.alter(f"RENAME COLUMN {quote(self.target.new)} TO {quote(self.target.old)}")

    def faults(self) -> dict[str, str]:
        renamed = scripts.has_column(self.target.table.quoted, self.target.new)
        return {"the column does not have its new name": f"NOT {renamed}"}
