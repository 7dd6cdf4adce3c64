"""The bridge: a view in which the old key is looked up from the new."""

from rehearsal_pipeline.expand_contract.contracts.drop import as_drop, still_required
from rehearsal_pipeline.expand_contract.interface import ExpectedValue
from rehearsal_pipeline.expand_contract.replacement.invariants import Invariants
from rehearsal_pipeline.expand_contract.replacement.keys import MISMATCH
from rehearsal_pipeline.expand_contract.view import CompatView, ViewColumn, columns_of
from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sql.names import quote

_PAIRS_TO_TRY = 50


class Bridge(CompatView):
    def __init__(self, evidence: Evidence, invariants: Invariants) -> None:
        self.invariants = invariants
        self.keys = invariants.keys
        column, mapping = self.keys.column, self.keys.mapping
        old, new = column.old, self.keys.successor.name
        table, source = column.table.qualified, mapping.table.qualified
        lookup = self.keys.lookup(column.table.quoted)
        is_ambiguous = f"""EXISTS (
        SELECT FROM {mapping.table.quoted} WHERE {quote(mapping.new)} IS NOT NULL
        GROUP BY {quote(mapping.new)} HAVING count(DISTINCT {quote(mapping.old)}) > 1
    )"""
        super().__init__(
            evidence,
            columns_of(evidence)
            | {old: ViewColumn(old, column.column.type, lookup, frozenset({new}))},
            comment=f"Offers {table} with {old} looked up from {new} in {source}.",
            purpose=message("offers_looked_up_key", table=table, old=old, new=new, mapping=source),
            steps=(
                message("move_to_bridge", column=old, view=evidence.view),
                message("contract_drops_old_key", column=old, view=evidence.view),
            ),
            limits=(
                message(
                    "bridge_is_read_only", old=old, new=new, view=evidence.view, mapping=source
                ),
                message("bridge_needs_select", view=evidence.view, mapping=source),
                *still_required(column.column),
            ),
            faults={
                "the mapping gives some new key two old ones": is_ambiguous,
                MISMATCH: self.keys.mismatch,
            },
            patches=PatchMethod("view", "view", late=(f"{as_drop(column).statement} CASCADE",)),
        )

    def plan(self, sandbox: Sandbox) -> Plan:
        plan = super().plan(sandbox)
        reach = self.invariants.experiment.reach
        tests = self.package.invariant_tests(self.invariants.queries, reach)
        return plan.model_copy(update={"dbt_files": plan.dbt_files | tests})

    def insert(self, row: NewRow) -> tuple[str, str]:
        """The row gets a pair of keys that the mapping knows, if the table accepts one."""
        keys, mapping = self.keys, self.keys.mapping
        pairs = (
            f"SELECT {quote(mapping.old)}, {quote(mapping.new)} FROM {mapping.table.quoted} "
            f"LIMIT {_PAIRS_TO_TRY}"
        )
        with self.invariants.experiment.sandbox.original() as session, session.scratch():
            for sql in row.parents:
                session.attempt(sql)
            for old, new in session.attempt(pairs).rows:
                mapped = row.with_value(keys.column.old, old).with_value(keys.successor.name, new)
                if not session.attempt(mapped.insert()).failure:
                    return super().insert(mapped)
        return super().insert(row)

    def readings(self) -> list[ExpectedValue]:
        old = self.keys.column.old
        return [ExpectedValue(old, self.view, quote(old), self.keys.lookup(self.table))]

    def checks(self, databases: BeforeAndAfter, script: str) -> list[Check]:
        return [self.invariants.check(databases.before.session, self.evidence, script)]
