"""Judge a statement that resolves on both sides of a change that drops columns.

A change of type drops some too: the generated columns that stand in its way.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.names_as_data import exposure
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.reasons import other_labels
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution
from rehearsal_pipeline.impact.resolve.unused_columns import moot_parts, unused_outputs
from rehearsal_pipeline.impact.static.rules.names_as_data import judge_lookup
from rehearsal_pipeline.impact.static.rules.rebinding import rebinding
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tokens import identifiers
from rehearsal_pipeline.sql.tree import Node

Labels = list[str | None]


@dataclass(frozen=True)
class DroppedColumnRule:
    target: Target
    delta: SchemaDelta
    names: tuple[str, ...]  # of the columns that are dropped
    also_retypes: bool

    def judge(self, pair: Pair, output: OutputTarget, *, in_records: bool) -> Assessment:
        assert pair.before.tree and pair.after.tree
        labels = trees.labels(pair.before.tree), trees.labels(pair.after.tree)
        return (
            self._misfits_its_target(output, *labels)
            or self._reads_lost_sequence(pair)
            or self._means_something_else(pair, output, *labels)
            or self._uses_whole_row(pair, output, in_records=in_records)
        )

    def _misfits_its_target(
        self, output: OutputTarget, before: Labels, after: Labels
    ) -> Assessment | None:
        """The outputs fill a function's result or a row, which has to lose just what they lose."""
        table, outputs_lost = output.table, len(before) - len(after)
        fields_lost = sum(oid == table.oid for oid, _ in self.delta.columns) if table else 0
        if output.to == "result" and outputs_lost != fields_lost:
            reason = message(
                "returns_undeclared_columns",
                returned=len(after),
                declared=len(before) - fields_lost,
                columns=self.names,
            )
            return Assessment("breaks", reason)
        if table is None or outputs_lost:
            return None
        filled = table.attributes[: len(before) - 1]
        if lost := tuple(a.name for a in filled if (table.oid, a.number) in self.delta.columns):
            reason = message("fills_row_by_position", table=table.qualified, columns=lost)
            return Assessment("changes", reason)
        return None

    def _reads_lost_sequence(self, pair: Pair) -> Assessment | None:
        default = self.target.column.default or ""
        if "lastval" in identifiers(pair.before.sql) and "nextval(" in default:
            return Assessment("unknown", message("reads_lastval", column=self.target.old))
        return None

    def _means_something_else(
        self, pair: Pair, output: OutputTarget, before: Labels, after: Labels
    ) -> Assessment | None:
        was = self._meaning(pair.before, output, is_after=False)
        if was == self._meaning(pair.after, output, is_after=True):
            return None
        has_fewer_outputs = len(after) < len(before)
        loses_an_output = has_fewer_outputs and output.to != "row" and not output.table
        # Under a change of type the two always differ, so only a lost column counts.
        if self.also_retypes and not (loses_an_output or self._names_lost_column(pair.before)):
            return None
        if has_fewer_outputs and output.to == "client":
            return Assessment("changes", other_labels(before, after))
        if rebound := rebinding(pair, self.target, self.delta):
            return rebound
        assert pair.before.tree
        if has_fewer_outputs or output.table or pair.before.tree.number("resultRelation"):
            return Assessment("changes", message("takes_columns_by_position", columns=self.names))
        return Assessment("changes", message("resolves_differently"))

    def _meaning(self, resolution: Resolution, output: OutputTarget, *, is_after: bool) -> Hashable:
        """Without the outputs that nothing takes."""

        def is_wanted(entry: Node) -> bool:
            if output.to == "nowhere":
                return False
            if output.to == "row" and entry.text("resname") in self.names:
                return False
            number = entry.number("resno")
            return output.to == "text" or output.fills(number, self.delta.columns, after=is_after)

        tree, delta = resolution.tree, self.delta
        assert tree
        tables_by_row_type = {table.type_oid: table.oid for table in self.target.family}
        unused = unused_outputs(
            tree, is_wanted, moot_parts(tree, delta.columns, tables_by_row_type)
        )
        return meaning(tree, self.target.schema, delta.rebuilt, unused, delta.renumbered)

    def _names_lost_column(self, resolution: Resolution) -> bool:
        if identifiers(resolution.sql).isdisjoint(self.names):
            return False
        return any(
            node.tag == "VAR" and trees.origins(node, scope) & self.delta.columns
            for node, scope in trees.scoped(resolution.tree)
        )

    def _uses_whole_row(self, pair: Pair, output: OutputTarget, *, in_records: bool) -> Assessment:
        exposed = exposure(
            pair.before.rewritten,
            self.target,
            set(),
            in_records=in_records,
            lost=self.delta.columns,
            shows_rows=output.to in ("client", "text"),
        )
        if exposed not in ("certain", "possible"):
            return judge_lookup(exposed, self.target)
        reason = message(
            "whole_row_loses_columns", table=self.target.table.qualified, columns=self.names
        )
        return Assessment("changes" if exposed == "certain" else "unknown", reason, by_keys=True)
