"""The second column is the table's last, so the contract changes the order of the columns."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve.assessment import Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.static.rules.column_order import ColumnOrder
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.introspect import read_schema


def new_order(pair: ColumnPair) -> Iterator[Message]:
    """A limit of both steps, unless the new column comes to stand where the old one did."""
    table, old = pair.target.table, pair.target.old
    names = [column.name for column in table.attributes]
    order = [name for name in dict.fromkeys([*names, pair.new]) if name != old]
    if order != [pair.new if name == old else name for name in names if name != pair.new]:
        yield message(
            "contract_moves_column",
            table=table.qualified,
            old=old,
            new=pair.new,
            order=tuple(order),
        )


class OrderedAnalysis(CallAnalysis):
    """Also judges what takes the table's columns by position."""

    @cached_property
    def _order(self) -> ColumnOrder:
        renamed = {(self.target.table.qualified, self.target.old): self.target.new}
        return ColumnOrder(self.schema, read_schema(self.after), renamed)

    def own(
        self,
        pair: Pair,
        *,
        labels: bool,
        flow: OutputTarget | None = None,
        in_records: bool = False,
    ) -> Assessment:
        found = super().own(pair, labels=labels, flow=flow, in_records=in_records)
        if pair.after is pair.before:  # PostgreSQL stores it resolved, so it takes nothing anew
            return found
        output = flow or OutputTarget("client" if labels else "text")
        return worst([found, self._order.judge(pair, output, in_records=in_records)])
