"""One statement on a value's way, and the names under which it finds that value."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.resolve.trees import Scope, type_of
from rehearsal_pipeline.impact.types.expressions.evaluation import Evaluator
from rehearsal_pipeline.impact.types.expressions.formulas import Formula, variable_at
from rehearsal_pipeline.impact.types.expressions.renderer import Renderer
from rehearsal_pipeline.impact.types.expressions.sinks import Sink
from rehearsal_pipeline.impact.types.widening.passages import maker_of, typmod_of
from rehearsal_pipeline.impact.types.widening.samples import Samples
from rehearsal_pipeline.sql.tokens import tokenize
from rehearsal_pipeline.sql.tree import Node

Held = dict[Hashable, Samples]  # by `Step.holder`


@dataclass
class Step:
    target: Target
    evaluator: Evaluator
    pair: Pair
    flow: OutputTarget
    held: Held
    in_records: bool = False

    @property
    def tree(self) -> Node:
        assert self.pair.after.tree
        return self.pair.after.tree

    def formula(self, sink: Sink) -> Formula:
        renderer = Renderer(
            self.pair.after,
            self.target,
            self.evaluator.names[1],
            in_body=self.pair.context.frame is not None,
            in_records=self.in_records,
        )
        return renderer.formula(sink.node, sink.scope, sink.number)

    def holder(self, node: Node, scope: Scope) -> Hashable:
        """The same for each mention of one variable, parameter or column."""
        if node.tag == "PARAM" and not node.number("paramkind"):
            if self.flow.scope_builder:
                return self.variable(variable_at(self.pair.after, node))
            return f"${node.number('paramid')}"
        if node.tag == "VAR":
            return self.column(*trees.base_entry(node, scope)[:2])
        return node

    def column(self, entry: Node, number: int) -> Hashable:
        if entry.number("relid") in self.target.schema.relations:
            return entry.number("relid"), number
        return (entry.number("relid") and maker_of(entry, self.pair)) or entry, number

    def variable(self, written: str) -> str:
        """Without a block's label, and with an alias replaced by what it stands for."""
        blocks = self.flow.fragment.scope if self.flow.fragment else ()
        declared = {v.name: v.type for block in blocks for v in block.variables}
        name, *fields = written.split(".")
        if fields and name not in declared and any(block.label == name for block in blocks):
            name, *fields = fields
        while declared.get(name, "").lower().startswith("alias for"):
            alias = tokenize(declared.pop(name))[-1]
            name = alias.name or alias.text
        return ".".join([name, *fields])

    @cached_property
    def retyped(self) -> set[Hashable]:
        """The holders whose type follows the column's, such as NEW's field or a view's column."""
        conversion = self.evaluator.conversion
        old = (conversion.column.type_oid, conversion.column.typmod)
        new = (conversion.type_oid, conversion.typmod)
        tags = (
            ("VAR", "FIELDSELECT", "PARAM") if self.flow.scope_builder else ("VAR", "FIELDSELECT")
        )
        before, after = (
            [(node, scope) for node, scope in trees.scoped(side.tree) if node.tag in tags]
            for side in (self.pair.before, self.pair.after)
        )
        if len(before) != len(after):  # a column was in the way, so they do not line up
            return {self.holder(node, scope) for node, scope in after if _typed(node) == new}
        return {
            self.holder(now, scope)
            for (was, _), (now, scope) in zip(before, after, strict=True)
            if (_typed(was), _typed(now)) == (old, new)
        }


def _typed(node: Node) -> tuple[int, int]:
    return type_of(node), typmod_of(node)
