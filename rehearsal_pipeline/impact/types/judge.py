"""Judge a statement under a change of type, by evaluating its parts on both sides.

Each condition, sort key, output and written value is tried apart from the rest, so neither a
filter that no row passes nor a branch that no call takes can hide a difference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.outputs import THE_COLUMN, OutputTarget
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.excerpts import excerpt_of
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution
from rehearsal_pipeline.impact.resolve.trees import type_of
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.expressions.evaluation import (
    UNTRIED,
    Evaluator,
    Results,
    breaking,
)
from rehearsal_pipeline.impact.types.expressions.formulas import Call, Formula
from rehearsal_pipeline.impact.types.expressions.renderer import Renderer
from rehearsal_pipeline.impact.types.expressions.sinks import Sink, sinks_in
from rehearsal_pipeline.impact.types.widening.overflow import Overflow
from rehearsal_pipeline.impact.types.writes import WriteJudge
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tree import Node, walk

_FORMS = {
    "order": "rank() OVER (ORDER BY {})",
    "group": "min(i) OVER (PARTITION BY {})",
}
_UNTYPED = (0, 705)  # of NULL and of a literal, which take any type


class TypeChangeJudge:
    def __init__(
        self, target: Target, edge_values: EdgeValues, after: Session, delta: SchemaDelta
    ) -> None:
        assert target.conversion
        self.target, self.conversion, self.edge_values = target, target.conversion, edge_values
        self.evaluator, self.delta = Evaluator(edge_values, after), delta
        self.storing = WriteJudge(target, self.evaluator)
        self.overflow = Overflow(target, self.evaluator)
        self._escapes = Assessment(
            "unknown", message("converted_value_in_variable", column=target.old)
        )

    def judge(self, pair: Pair, flow: OutputTarget, *, in_records: bool) -> Assessment:
        assert pair.before.tree and pair.after.tree
        in_body = pair.context.frame is not None
        self._renderers = [
            Renderer(side, self.target, names, in_body=in_body, in_records=in_records)
            for side, names in zip((pair.before, pair.after), self.evaluator.names, strict=True)
        ]

        lost = self.delta.column_names(self.target.schema)  # they were in the way

        def wanted(tree: Node, *, after: bool) -> Iterator[Sink]:
            for sink in sinks_in(tree):
                if sink.kind != "output" or sink.number is None or flow.to == "text":
                    yield sink
                elif flow.to in ("row", "nowhere"):
                    if trees.labels(tree)[sink.number - 1] not in lost:
                        yield sink
                elif flow.fills(sink.number, self.delta.columns, after=after):
                    yield sink

        sides = zip_longest(
            wanted(pair.before.tree, after=False), wanted(pair.after.tree, after=True)
        )
        assessments = list(self.storing.unnamed(pair.before))
        sinks: dict[int, Sink] = {}  # the first from which each assessment came, by its id
        for was, now in sides:
            if was is None or now is None or was.kind != now.kind:
                return Assessment("changes", message("resolves_differently"))
            for assessment in self._sink(was, now, flow):
                assessments.append(assessment)
                sinks.setdefault(id(assessment), was)
        if flow.takes_new_values and worst(assessments).effect not in AFFECTED:
            assessments += self.overflow.judge(pair, flow, in_records=in_records)
        deciding = worst(assessments)
        if deciding.effect != "unaffected" and id(deciding) in sinks:
            return _with_expression(deciding, sinks[id(deciding)], pair.before)
        return deciding

    def copied(self, *, into_table: bool) -> Assessment:
        """COPY of the column, whose file holds each value's text."""
        column, new_type = self.target.old, self.conversion.type
        prints_differently = any(old != new for old, new in self.edge_values.pairs())
        if into_table and (prints_differently or self.storing.misfits):
            reason = message("copy_loads_into_new_type", column=column, type=new_type)
            return Assessment("unknown", reason)
        if prints_differently:
            reason = message("copy_writes_new_type", column=column, type=new_type)
            return Assessment("changes", reason)
        return UNAFFECTED

    def _formulas(self, was: Sink, now: Sink) -> tuple[Formula, Formula]:
        first, second = self._renderers
        before = first.formula(was.node, was.scope, was.number)
        return before, second.formula(now.node, now.scope, now.number)

    def _sink(self, was: Sink, now: Sink, flow: OutputTarget) -> Iterator[Assessment]:
        before, after = self._formulas(was, now)
        if len(before.leaves) != len(after.leaves) or len(before.calls) != len(after.calls):
            yield UNTRIED
            return
        for calls in zip(before.calls, after.calls, strict=True):
            yield from self._call(*calls)
        number = was.number if was.kind == "output" else None
        into = next(iter(flow.types[number - 1 :]), None) if number else None
        if was.column in self.target.columns or into == THE_COLUMN:
            yield from self.storing.stored(before, after, flow, is_variable=bool(number))
            if number and flow.to == "result" and now.number:
                returned = type_of(trees.outputs(now.node)[now.number - 1].get("expr"))
                if returned not in (*_UNTYPED, self.conversion.type_oid):
                    yield self._misdeclared(self.conversion.type_oid, returned)
            if number and not flow.table and self._is_untraceable and before.is_passed_on:
                yield self._escapes
            return
        if not self.evaluator.differ(before, after):
            return
        column, new_type = self.target.old, self.conversion.type
        if before.sql != after.sql and flow.handlers & self.storing.value_errors:
            yield Assessment(
                "unknown", message("handles_value_error", column=column, type=new_type)
            )
        if self.evaluator.compares_other_quotients(before, after):
            yield Assessment("unknown", message("compares_quotient", column=column, type=new_type))
        if was.kind == "condition":
            yield from self._operands(was, now)
        if number:
            label = trees.labels(was.node)[number - 1]
            yield self._output(before, after, flow, into, label)
            is_renamed_copy = before.sql == "l0" and label != column
            if flow.to == "row" and self._is_untraceable and is_renamed_copy:
                yield self._escapes
            return
        form = _FORMS.get(was.kind, "{}")
        results = self.evaluator.run(before, after, form)
        yield self._compared(results, was.kind)
        if not results.differences and self.evaluator.reads_otherwise(before, after, form):
            yield self.storing.misreads_parameter

    def _misdeclared(self, declared: int, returned: int) -> Assessment:
        names = self.evaluator.names[1]
        reason = message(
            "returns_undeclared_type", declared=names.type(declared), returned=names.type(returned)
        )
        return Assessment("breaks", reason)

    @property
    def _is_untraceable(self) -> bool:
        """Whether the values change and the type does not.

        A variable that has the column's value can then not be told by its new type.
        """
        return self.conversion.type == self.conversion.column.type and not self.conversion.is_cast

    def _compared(self, results: Results, kind: str, *, by_value: bool = False) -> Assessment:
        """`by_value`: what follows may not care how the value is spelled."""
        # Where it differs for some values and fails for others, a run shows which the rows are.
        if kind == "condition":  # NULL keeps no row either
            results.rows = [
                (old, old if "t" not in (old, new) else new) for old, new in results.rows
            ]
        if results.failure and not results.differences:
            return breaking(results.failure)
        if results.differences:
            if (
                (by_value or kind == "value")
                and not results.failure
                and self.evaluator.keeps_values(results)
            ):
                return UNTRIED
            return Assessment("changes", self.storing.differs_in(kind))
        if self.conversion.other_columns and not self.edge_values.own_rows:
            inputs = tuple(sorted(self.conversion.other_columns))
            reason = message("conversion_needs_rows", column=self.target.old, inputs=inputs)
            return Assessment("unknown", reason)
        return UNTRIED if results.is_vacuous and not self.edge_values.only_relabels else UNAFFECTED

    def _output(
        self,
        before: Formula,
        after: Formula,
        flow: OutputTarget,
        into: str | None,
        label: str | None,
    ) -> Assessment:
        named = into and not into.startswith("<") and flow.to != "result"
        results = self.evaluator.run(before, after, f"({{}})::{into}" if named else "{}")
        if results.failure or flow.to == "nowhere":
            return self._compared(results, "output") if results.failure else UNAFFECTED
        retyped = results.types[0] != results.types[1]
        if flow.to == "client" and retyped:
            sides = zip(self.evaluator.names, results.types, strict=True)
            old, new = (names.type(oid) for names, oid in sides)
            return Assessment(
                "changes", message("other_result_type", column=label, old=old, new=new)
            )
        if flow.to == "result" and retyped:
            return self._misdeclared(*results.types)
        # What later statements do with the row is judged there, from its new types.
        if flow.to == "row" and (
            before.is_passed_on or (retyped and self.evaluator.keeps_values(results))
        ):
            return UNAFFECTED
        return self._compared(results, "output", by_value=flow.to in ("row", "variables"))

    def _operands(self, was: Sink, now: Sink) -> Iterator[Assessment]:
        """A parameter may equal whatever it is compared with, which no value of ours need."""
        if was.node.tag != "OPEXPR" or now.node.tag != "OPEXPR":
            return
        operator = self.evaluator.names[0].of("operator", was.node.number("opno"))
        is_bound = operator.rstrip("=)").endswith(("<", ">")) and not operator.endswith("<>)")
        # Unlike a key to look up, a bound may lie far beyond the values in the column.
        beyond = (
            self.edge_values.misfits(admitted=False)
            if is_bound and self.edge_values.old.category == "N"
            else []
        )
        if beyond and self.evaluator.run(*self._formulas(was, now), given=beyond).failure:
            yield Assessment("unknown", message("bound_may_not_fit", type=self.conversion.type))
        operands = list(zip(was.node.items("args"), now.node.items("args"), strict=True))
        for (old, new), (other, _) in zip(operands, operands[::-1], strict=True):
            is_text = type_of(old) == type_of(new) == 25
            if is_text and trees.uncast(other).tag == "PARAM":
                formulas = self._formulas(replace(was, node=old), replace(now, node=new))
                if self.evaluator.differ(*formulas):
                    yield self._compared(self.evaluator.run(*formulas), "condition")

    def _call(self, was: Call, now: Call) -> Iterator[Assessment]:
        schema = self.target.schema
        oids = [trees.function_of(call.node) for call in (was, now)]
        routine = schema.routines.get(oids[0])
        old, new = (list(_arguments(call)) for call in (was, now))
        if len(old) != len(new) or (oids[0] != oids[1] and oids[1] <= schema.last_oid):
            yield replace(
                UNTRIED,
                reason=message("calls_other_overload", function=schema.function_names.get(oids[0])),
            )
        if routine and was.node.number("inputcollid") != now.node.number("inputcollid"):
            yield Assessment(
                "unknown", message("passes_other_collation", function=routine.qualified)
            )
        for sinks in zip(old, new, strict=False):
            is_row = type_of(sinks[0].node) in self.target.containing_types
            if is_row and routine and not routine.takes_any_row:
                continue  # the function is judged by itself
            for assessment in self._sink(*sinks, OutputTarget()):
                yield replace(assessment, inherited=assessment.effect == "changes")
            if type_of(sinks[0].node) != type_of(sinks[1].node) or (
                not oids[0] and self.evaluator.differ(*self._formulas(*sinks))
            ):
                yield UNTRIED


def _with_expression(assessment: Assessment, sink: Sink, resolution: Resolution) -> Assessment:
    """With the text and the line of the expression that the assessment is about."""
    node = sink.node
    if sink.number:
        node = trees.producers(sink.node, sink.scope, sink.number)[0][0]
    excerpt = excerpt_of(resolution, node)
    if excerpt is None:
        return assessment
    if node.tag == "VAR" and sink.kind == "output":  # the reason names the column already
        return replace(assessment, line=excerpt.line)
    reason = message("in_expression", what=assessment.reason, expression=excerpt.text)
    return replace(assessment, reason=reason, line=excerpt.line)


def _arguments(call: Call) -> Iterator[Sink]:
    parts: Sequence[Node] = call.node.items("args") or list(call.node.children)
    for part in parts:
        if part.tag == "QUERY":
            scope = (*call.scope, part)
            yield from (Sink("value", part, scope, e.number("resno")) for e in trees.outputs(part))
        elif any(node.tag in ("VAR", "PARAM") for node in walk(part)):
            yield Sink("value", part.get("arg") if part.tag == "NAMEDARGEXPR" else part, call.scope)
