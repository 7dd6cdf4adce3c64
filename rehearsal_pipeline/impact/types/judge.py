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
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.resolve.trees import type_of
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues
from rehearsal_pipeline.impact.types.expressions.evaluation import (
    UNTRIED,
    Evaluator,
    Results,
    breaking,
)
from rehearsal_pipeline.impact.types.expressions.formulas import Call, Formula, Renderer
from rehearsal_pipeline.impact.types.expressions.sinks import Sink, sinks_in
from rehearsal_pipeline.impact.types.widening.overflow import Overflow
from rehearsal_pipeline.impact.types.writes import WriteJudge
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.tree import Node, walk

_FORMS = {
    "order": "rank() OVER (ORDER BY {})",
    "group": "min(i) OVER (PARTITION BY {})",
}
_DIFFERENCES = {
    "condition": "keeps other rows in a condition",
    "order": "sorts in another order",
    "group": "puts other rows together",
    "value": "passes another value on",
    "written": "writes another value",
    "output": "gives another value",
}
_MISDECLARED = Assessment("breaks", "returns another type than its function declares")
_ESCAPES = Assessment("unknown", "keeps the column's value, which differs, in a variable")


class TypeChangeJudge:
    def __init__(
        self, target: Target, edge_values: EdgeValues, after: Session, gone: SchemaDelta
    ) -> None:
        assert target.conversion
        self.target, self.conversion, self.edge_values = target, target.conversion, edge_values
        self.evaluator, self.gone = Evaluator(edge_values, after), gone
        self.storing = WriteJudge(target, self.evaluator)
        self.overflow = Overflow(target, self.evaluator)

    def judge(self, pair: Pair, flow: OutputTarget, *, in_records: bool) -> Assessment:
        assert pair.before.tree and pair.after.tree
        in_body = pair.context.frame is not None
        self._renderers = [
            Renderer(side, self.target, names, in_body=in_body, in_records=in_records)
            for side, names in zip((pair.before, pair.after), self.evaluator.names, strict=True)
        ]

        lost = self.gone.column_names(self.target.schema)  # they were in the way

        def wanted(tree: Node, *, after: bool) -> Iterator[Sink]:
            for sink in sinks_in(tree):
                if sink.kind != "output" or sink.number is None or flow.to == "text":
                    yield sink
                elif flow.to in ("row", "nowhere"):
                    yield from [sink] * (trees.labels(tree)[sink.number - 1] not in lost)
                elif flow.fills(sink.number, self.gone.columns, after=after):
                    yield sink

        sides = zip_longest(
            wanted(pair.before.tree, after=False), wanted(pair.after.tree, after=True)
        )
        found = list(self.storing.unnamed(pair.before))
        for was, now in sides:
            if was is None or now is None or was.kind != now.kind:
                return Assessment("changes", "reads other columns than before")
            found += self._sink(was, now, flow)
        if flow.takes_new_values and worst(found).effect not in AFFECTED:
            found += self.overflow.judge(pair, flow, in_records=in_records)
        return worst(found)

    def copied(self, *, into_table: bool) -> Assessment:
        """COPY of the column, whose file holds each value's text."""
        if any(old != new for old, new in self.edge_values.pairs()):
            if not into_table:
                return Assessment("changes", "writes the column's values in another form")
        elif not (into_table and self.storing.misfits):
            return UNAFFECTED
        return Assessment("unknown", f"loads values that {self.conversion.type} may read otherwise")

    def _formulas(self, was: Sink, now: Sink) -> tuple[Formula, Formula]:
        first, second = self._renderers
        return first.formula(was.node, was.scope, was.number), second.formula(
            now.node, now.scope, now.number
        )

    def _sink(self, was: Sink, now: Sink, flow: OutputTarget) -> Iterator[Assessment]:
        before, after = self._formulas(was, now)
        if len(before.leaves) != len(after.leaves) or len(before.calls) != len(after.calls):
            yield UNTRIED
            return
        for calls in zip(before.calls, after.calls, strict=True):
            yield from self._call(*calls)
        is_output = was.kind == "output" and was.number is not None
        into = flow.types[was.number - 1 : was.number] if is_output and was.number else ()
        if was.column in self.target.columns or into == (THE_COLUMN,):
            yield from self.storing.stored(before, after, flow, is_variable=is_output)
            if is_output and flow.to == "result" and now.number:
                returned = type_of(trees.outputs(now.node)[now.number - 1].get("expr"))
                yield from [_MISDECLARED] * (returned not in (0, 705, self.conversion.type_oid))
            if is_output and not flow.table and self._is_untraceable and before.is_passed_on:
                yield _ESCAPES
        elif self.evaluator.differ(before, after):
            if before.sql != after.sql and flow.handlers & self.storing.value_errors:
                yield Assessment(
                    "unknown", "handles an error that the new type raises for other values"
                )
            if self.evaluator.compares_other_quotients(before, after):
                yield Assessment("unknown", "compares a quotient that comes out otherwise")
            if was.kind == "condition":
                yield from self._operands(was, now)
            if is_output:
                yield self._output(before, after, flow, next(iter(into), None))
                label = trees.labels(was.node)[(was.number or 1) - 1]
                if (
                    flow.to == "row"
                    and self._is_untraceable
                    and before.sql == "l0"
                    and label != self.target.old
                ):
                    yield _ESCAPES
            else:
                form = _FORMS.get(was.kind, "{}")
                results = self.evaluator.run(before, after, form)
                yield self._compared(results, was.kind)
                if not results.differences and self.evaluator.reads_otherwise(before, after, form):
                    yield Assessment("unknown", "reads a parameter's offset or spelling otherwise")

    @property
    def _is_untraceable(self) -> bool:
        """Elsewhere, a variable's new type shows that it holds the column's value."""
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
            return Assessment("changes", _DIFFERENCES[kind])
        if self.conversion.other_columns and not self.edge_values.own_rows:
            return Assessment(
                "unknown", "uses values that depend on other columns, and no rows show those"
            )
        return UNTRIED if results.is_vacuous and not self.edge_values.only_relabels else UNAFFECTED

    def _output(
        self, before: Formula, after: Formula, flow: OutputTarget, into: str | None
    ) -> Assessment:
        named = into and not into.startswith("<") and flow.to != "result"
        results = self.evaluator.run(before, after, f"({{}})::{into}" if named else "{}")
        if results.failure or flow.to == "nowhere":
            return self._compared(results, "output") if results.failure else UNAFFECTED
        retyped = results.types[0] != results.types[1]
        if flow.to == "client" and retyped:
            return Assessment("changes", "gives its result other types")
        if flow.to == "result" and retyped:
            return _MISDECLARED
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
            yield Assessment(
                "unknown", f"may be given a bound that {self.conversion.type} cannot hold"
            )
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
            yield replace(UNTRIED, reason="calls another function of the same name")
        if routine and was.node.number("inputcollid") != now.node.number("inputcollid"):
            yield Assessment("unknown", f"passes another collation to {routine.qualified}")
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


def _arguments(call: Call) -> Iterator[Sink]:
    parts: Sequence[Node] = call.node.items("args") or list(call.node.children)
    for part in parts:
        if part.tag == "QUERY":
            scope = (*call.scope, part)
            yield from (Sink("value", part, scope, e.number("resno")) for e in trees.outputs(part))
        elif any(node.tag in ("VAR", "PARAM") for node in walk(part)):
            yield Sink("value", part.get("arg") if part.tag == "NAMEDARGEXPR" else part, call.scope)
