"""Judge a statement under a change of type, by evaluating its parts on both sides.

Each condition, sort key, output and written value is tried apart from the rest, so neither a
filter that no row passes nor a branch that no call takes can hide a difference.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import zip_longest

from rehearsal_pipeline.impact import trees
from rehearsal_pipeline.impact.evaluation import Evaluator, Results
from rehearsal_pipeline.impact.exposure import type_of
from rehearsal_pipeline.impact.flow import THE_COLUMN, Flow
from rehearsal_pipeline.impact.formulas import Call, Formula, Leaf, Renderer
from rehearsal_pipeline.impact.outlook import BY_ROWS, UNAFFECTED, Outlook, worst
from rehearsal_pipeline.impact.resolution import Pair
from rehearsal_pipeline.impact.sinks import Sink, sinks_in
from rehearsal_pipeline.impact.specimens import Specimens
from rehearsal_pipeline.impact.target import Target
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.tree import Node, walk

_FORMS = {
    "condition": "({}) IS TRUE",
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
_VALUE_ERRORS = frozenset(
    """data_exception string_data_right_truncation numeric_value_out_of_range
    datetime_field_overflow invalid_text_representation invalid_datetime_format
    '22000' '22001' '22003' '22007' '22008' '22P02'
    """.split()  # noqa: SIM905
)
_UNTRIED = Outlook(
    "unknown", "uses the column in a way that only a run can show", settled_by=BY_ROWS
)


class Retyping:
    def __init__(self, target: Target, specimens: Specimens, after: Session) -> None:
        assert target.conversion
        self.target, self.conversion, self.specimens = target, target.conversion, specimens
        self.evaluator = Evaluator(specimens, after)
        self.misfits = cache(specimens.misfits)

    def judge(self, pair: Pair, flow: Flow, lost: set[str], *, in_records: bool) -> Outlook:
        """`lost` names the columns that went too, because they were in the way."""
        assert pair.before.tree and pair.after.tree
        in_body = pair.context.frame is not None
        self._renderers = [
            Renderer(side, self.target, names, in_body=in_body, in_records=in_records)
            for side, names in zip((pair.before, pair.after), self.evaluator.names, strict=True)
        ]

        def is_wanted(sink: Sink) -> bool:
            if sink.kind != "output" or sink.number is None:
                return True
            if flow.to == "variables" and flow.types:
                return sink.number <= len(flow.types)
            return (
                flow.to not in ("row", "nowhere")
                or trees.labels(sink.node)[sink.number - 1] not in lost
            )

        sides = zip_longest(
            *(filter(is_wanted, sinks_in(tree)) for tree in (pair.before.tree, pair.after.tree))
        )
        found: list[Outlook] = []
        for was, now in sides:
            if was is None or now is None or was.kind != now.kind:
                return Outlook("changes", "reads other columns than before")
            found += self._sink(was, now, flow)
        return worst(found)

    def copied(self, *, into_table: bool) -> Outlook:
        """COPY of the column, whose file holds each value's text."""
        if any(old != new for old, new in self.specimens.pairs()):
            if not into_table:
                return Outlook("changes", "writes the column's values in another form")
        elif not (into_table and self.misfits()):
            return UNAFFECTED
        return Outlook("unknown", f"loads values that {self.conversion.type} may read otherwise")

    def _formulas(self, was: Sink, now: Sink) -> tuple[Formula, Formula]:
        first, second = self._renderers
        return first.formula(was.node, was.scope, was.number), second.formula(
            now.node, now.scope, now.number
        )

    def _sink(self, was: Sink, now: Sink, flow: Flow) -> Iterator[Outlook]:
        before, after = self._formulas(was, now)
        if len(before.leaves) != len(after.leaves) or len(before.calls) != len(after.calls):
            yield _UNTRIED
            return
        for calls in zip(before.calls, after.calls, strict=True):
            yield from self._call(*calls)
        is_output = was.kind == "output" and was.number is not None
        into = flow.types[was.number - 1 : was.number] if is_output and was.number else ()
        if was.column in self.target.columns or into == (THE_COLUMN,):
            yield self._stored(before, after, cast=is_output)
            if not all(leaf.is_column for leaf in before.leaves.values()):
                yield from self._refused_otherwise(flow, is_variable=is_output)
        elif self.evaluator.differ(before, after):
            if before.sql != after.sql and flow.handlers & _VALUE_ERRORS:
                yield Outlook(
                    "unknown", "handles an error that the new type raises for other values"
                )
            if was.kind == "condition":
                yield from self._operands(was, now)
            if is_output:
                yield self._output(before, after, flow, next(iter(into), None))
            else:
                results = self.evaluator.run(before, after, _FORMS.get(was.kind, "{}"))
                yield self._compared(results, was.kind)

    def _compared(self, results: Results, kind: str, *, by_value: bool = False) -> Outlook:
        """`by_value`: what follows may not care how the value is spelled."""
        # Where it differs for some values and fails for others, a run shows which the rows are.
        if results.failure and not results.differences:
            return _breaking(results.failure)
        if results.differences:
            if (
                (by_value or kind == "value")
                and not results.failure
                and self.evaluator.keeps_values(results)
            ):
                return _UNTRIED
            return Outlook("changes", _DIFFERENCES[kind])
        return _UNTRIED if results.is_vacuous else UNAFFECTED

    def _output(self, before: Formula, after: Formula, flow: Flow, into: str | None) -> Outlook:
        named = into and not into.startswith("<")
        results = self.evaluator.run(before, after, f"({{}})::{into}" if named else "{}")
        if results.failure or flow.to == "nowhere":
            return self._compared(results, "output") if results.failure else UNAFFECTED
        retyped = results.types[0] != results.types[1]
        if flow.to == "client" and retyped:
            return Outlook("changes", "gives its result other types")
        if flow.to == "result" and retyped:
            return Outlook("breaks", "returns another type than its function declares")
        # What later statements do with the row is judged there, from its new types.
        if flow.to == "row" and (
            before.is_passed_on or (retyped and self.evaluator.keeps_values(results))
        ):
            return UNAFFECTED
        return self._compared(results, "output", by_value=flow.to in ("row", "variables"))

    def _operands(self, was: Sink, now: Sink) -> Iterator[Outlook]:
        """A parameter may equal whatever it is compared with, which no value of ours need."""
        if was.node.tag != "OPEXPR" or now.node.tag != "OPEXPR":
            return
        operands = list(zip(was.node.items("args"), now.node.items("args"), strict=True))
        for (old, new), (other, _) in zip(operands, operands[::-1], strict=True):
            is_text = type_of(old) == type_of(new) == 25
            if is_text and trees.uncast(other).tag == "PARAM":
                formulas = self._formulas(replace(was, node=old), replace(now, node=new))
                if self.evaluator.differ(*formulas):
                    yield self._compared(self.evaluator.run(*formulas), "condition")

    def _call(self, was: Call, now: Call) -> Iterator[Outlook]:
        schema = self.target.schema
        oids = [trees.function_of(call.node) for call in (was, now)]
        routine = schema.routines.get(oids[0])
        old, new = (list(_arguments(call)) for call in (was, now))
        if len(old) != len(new) or (oids[0] != oids[1] and oids[1] <= schema.last_oid):
            yield replace(_UNTRIED, reason="calls another function of the same name")
        for sinks in zip(old, new, strict=False):
            is_row = type_of(sinks[0].node) in self.target.carriers
            if is_row and routine and not routine.takes_any_row:
                continue  # the function is judged by itself
            for outlook in self._sink(*sinks, Flow()):
                yield replace(outlook, inherited=outlook.effect == "changes")
            if type_of(sinks[0].node) != type_of(sinks[1].node) or (
                not oids[0] and self.evaluator.differ(*self._formulas(*sinks))
            ):
                yield _UNTRIED

    def _stored(self, before: Formula, after: Formula, *, cast: bool) -> Outlook:
        """Writing and then converting has to equal converting and then writing."""
        leaves = before.leaves.values()
        if before.is_passed_on and after.is_passed_on and all(leaf.is_column for leaf in leaves):
            return UNAFFECTED
        if cast:
            before = replace(before, sql=f"({before.sql})::{self.conversion.column.type}")
            after = replace(after, sql=f"({after.sql})::{self.conversion.type}")
        outlook = self._written(self.evaluator.run(before, after))
        if (
            outlook.effect == "unaffected"
            and self.misfits()
            and not all(leaf.is_column for leaf in leaves)
        ):
            unfit = self._written(self.evaluator.run(before, after, given=self.misfits()))
            if unfit.effect in ("breaks", "changes"):
                return Outlook(
                    "unknown", f"may be given a value that {self.conversion.type} cannot hold"
                )
        return outlook

    def _refused_otherwise(self, flow: Flow, *, is_variable: bool) -> Iterator[Outlook]:
        """Of a value from outside, which the two types need not both accept."""
        column, conversion = self.conversion.column, self.conversion
        if column.type != conversion.type and flow.handlers & _VALUE_ERRORS:
            yield Outlook(
                "changes",
                "handles the error for a value that does not fit, and other values fit now",
            )
        elif column.type != conversion.type and "others" in flow.handlers:
            yield Outlook("unknown", "handles any error, and the column now refuses other values")
        keys = (
            c for c in conversion.table.constraints if c.kind == "u" and column.number in c.columns
        )
        if not is_variable and (key := next(keys, None)) and self._merges_values():
            yield Outlook(
                "unknown", f"may be given a value that is now a duplicate under {key.name}"
            )

    def _merges_values(self) -> bool:
        value = Formula("l0", {0: Leaf(0, is_column=True)})
        return bool(self.evaluator.run(value, value, _FORMS["group"]).differences)

    def _written(self, results: Results) -> Outlook:
        if results.failure:
            return _breaking(results.failure)
        written = [old for old, _ in results.rows]
        images = self.conversion.images(self.specimens.session, written)
        if not self.conversion.other_columns and any(
            old and not self.specimens.is_exact(old) for old in written
        ):
            return Outlook(
                "changes", f"writes a value that {self.conversion.type} does not hold exactly"
            )
        if images != [new for _, new in results.rows]:
            return Outlook("changes", _DIFFERENCES["written"])
        return UNAFFECTED if results.rows else _UNTRIED


def _breaking(failure: Failure) -> Outlook:
    return Outlook("breaks", f"fails for some values ({failure.condition})", failure)


def _arguments(call: Call) -> Iterator[Sink]:
    parts: Sequence[Node] = call.node.items("args") or list(call.node.children())
    for part in parts:
        if part.tag == "QUERY":
            scope = (*call.scope, part)
            yield from (Sink("value", part, scope, e.number("resno")) for e in trees.outputs(part))
        elif any(node.tag in ("VAR", "PARAM") for node in walk(part)):
            yield Sink("value", part.get("arg") if part.tag == "NAMEDARGEXPR" else part, call.scope)
