"""Follow the values that only the new type holds to the places where a statement keeps them.

No row has such a value yet, so no run of the statement can show that a place is too narrow.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.reach.routines import Code, read_routine
from rehearsal_pipeline.impact.reach.triggers import fired_by, firing
from rehearsal_pipeline.impact.reach.variables import Place, column_place
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, resolve
from rehearsal_pipeline.impact.resolve.trees import Scope, type_of
from rehearsal_pipeline.impact.types.expressions.evaluation import Evaluator
from rehearsal_pipeline.impact.types.expressions.formulas import Leaf
from rehearsal_pipeline.impact.types.expressions.sinks import Sink, sinks_in
from rehearsal_pipeline.impact.types.widening.capacity import Capacity
from rehearsal_pipeline.impact.types.widening.documents import fields_filled_by, member
from rehearsal_pipeline.impact.types.widening.fit import FitJudge
from rehearsal_pipeline.impact.types.widening.passages import (
    Arguments,
    arguments_of,
    calls_in,
    casts_in,
    given_to,
    just_written,
    made_by,
    typmod_of,
)
from rehearsal_pipeline.impact.types.widening.samples import NOTHING, Samples, merged, through
from rehearsal_pipeline.impact.types.widening.steps import Held, Step
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Trigger
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.tokens import identifiers, tokenize
from rehearsal_pipeline.sql.tree import Node

_COMPILED = ("c", "internal")  # such functions compute, and store nothing
_MAX_DEPTH = 8
_ANY_PLACE = Place(message("place_result", function=None, column=None), None)


@dataclass
class Visit:
    """What became of the values in one pass through a body."""

    assessments: list[Assessment] = field(default_factory=list)
    results: list[Samples] = field(default_factory=list)
    held_before: dict[Fragment | None, Held] = field(default_factory=dict)


class Overflow:
    # Set once there is an analysis, which needs this object first.
    statements_in: Callable[[Code, Trigger | None], Iterable[tuple[Pair, OutputTarget]]]

    def __init__(self, target: Target, evaluator: Evaluator) -> None:
        self.target, self.evaluator, self.conversion = target, evaluator, evaluator.conversion
        self.edge_values, self.capacity = evaluator.edge_values, Capacity(evaluator.edge_values)
        self.schema, self.names = target.schema, evaluator.names[1]
        self.fit = FitJudge(self.capacity, self.names)
        self._code = cache(lambda oid: read_routine(self.schema.routines[oid], target))
        self._visits: dict[Hashable, Visit] = {}
        self._inputs: dict[Hashable, Held] = {}
        self._in_made_tables: Held = {}  # a file's statements are judged in their order
        self._depth = 0

    def judge(self, pair: Pair, flow: OutputTarget, *, in_records: bool) -> list[Assessment]:
        if not self._column:
            return []
        step = Step(self.target, self.evaluator, pair, flow, {}, in_records)
        if flow.scope_builder:
            visit = self._visit(flow.scope_builder.code, flow.scope_builder.trigger, {})
            step.held |= visit.held_before.get(flow.fragment, {})
        else:
            step.held |= self._in_made_tables | self._feeding([step])
        assessments = list(self._follow(step))
        if not flow.scope_builder:
            makers = (pair.after.sql, *pair.context.prelude)
            self._in_made_tables |= {
                key: samples
                for key, samples in step.held.items()
                if isinstance(key, tuple) and key[0] in makers
            }
        return assessments

    @property
    def _column(self) -> Samples:
        capacity = self.capacity
        return Samples(
            tuple(capacity.old_values), tuple(capacity.new_values), self.conversion.type_oid
        )

    # Bodies

    def _steps(self, code: Code, trigger: Trigger | None, held: Held) -> list[Step]:
        statements = self.statements_in(code, trigger)
        return [Step(self.target, self.evaluator, pair, flow, held) for pair, flow in statements]

    def _visit(self, code: Code, trigger: Trigger | None, given: Held) -> Visit:
        key = (code, trigger.table if trigger else None, *given.items())
        if key in self._visits:
            return self._visits[key]
        if self._depth > _MAX_DEPTH:
            return Visit([Assessment("unknown", message("values_passed_on_too_often"))])
        visit = self._visits[key] = Visit()  # a recursive call finds it unfinished
        self._depth += 1
        try:
            held = self._inputs_of(code, trigger) | given
            for step in self._steps(code, trigger, held):
                visit.held_before.setdefault(step.flow.fragment, dict(held))
                if step.pair.after.tree:
                    visit.assessments += self._follow(step)
                elif step.pair.after.failure and _names_any(step):
                    visit.assessments.append(
                        Assessment("unknown", message("values_in_unresolved_sql"))
                    )
        finally:
            self._depth -= 1
        arguments = enumerate(code.routine.arguments if code.routine else [], 1)
        outputs = [f"${n}" for n, argument in arguments if argument.mode in "obt"]
        returned = [key[1] for key in held if isinstance(key, tuple) and key[0] == "result"]
        for n in range(1, max([len(outputs), *returned]) + 1):
            keys = [("result", n), *outputs[n - 1 : n]]
            visit.results.append(merged(held.get(key, NOTHING) for key in keys))
        return visit

    def _inputs_of(self, code: Code, trigger: Trigger | None) -> Held:
        key = (code, trigger.table if trigger else None)
        if key not in self._inputs:
            self._inputs[key] = {}  # for a recursive call
            self._inputs[key] = self._feeding(self._steps(code, trigger, {}))
        return self._inputs[key]

    def _feeding(self, steps: list[Step]) -> Held:
        """Whatever these statements store in the column will be given its new values too."""
        sources: Held = {}
        for step in (step for step in reversed(steps) if step.pair.after.tree):
            sinks = [sink for sink in sinks_in(step.tree) if sink.column in self.target.columns]
            outputs = range(1, len(trees.outputs(step.tree)) + 1)
            for number, place in zip(outputs, step.flow.places, strict=False):
                if place.variable and (name := step.variable(place.variable)) in sources:
                    sinks.append(Sink("output", step.tree, (step.tree,), number))
                    if place.is_overwritten:
                        del sources[name]
            for routine, arguments in calls_in(step.pair.after, self.schema):
                inputs = self._inputs_of(self._code(routine.oid), None)
                sinks += [sink for n, sink in arguments.items() if f"${n}" in inputs]
            for part in (part for sink in sinks for part in given_to(sink)):
                sources |= self._sources(step, part)
        return sources

    def _sources(self, step: Step, sink: Sink) -> Held:
        """The leaves from which an expression can get a value that only the new type holds."""
        formula, column = step.formula(sink), self._column
        sources: Held = {}
        for leaf in formula.leaves.values():
            kind = self.schema.types.get(leaf.type)
            if not (leaf.node and kind) or kind.kind == "p" or leaf.is_column:
                continue
            type_name = self.names.type(leaf.type, leaf.typmod)
            lost = self.capacity.losses(column.old + column.new, self.conversion.type, type_name)
            old, new = (tuple(t for t in ts if t not in lost) for ts in (column.old, column.new))
            samples = Samples(old, new, leaf.type)
            given = [samples if other is leaf else NOTHING for other in formula.leaves.values()]
            results = through(formula, given, self.evaluator)
            source = self.names.type(results.type)
            refused = self.capacity.losses(results.new, source, self.conversion.type)
            stored = [text for text in results.new if text not in refused]
            if self.capacity.losses(stored, source, self.conversion.column.type):
                sources[step.holder(leaf.node, leaf.scope)] = samples
        return sources

    # Places

    def _follow(self, step: Step) -> Iterator[Assessment]:
        kept: Held = {}  # apart, since the statement reads what was there before it
        written: defaultdict[int, Held] = defaultdict(dict)
        for sink, place, holder in self._destinations(step):
            parts = self._parts(step, sink, place.type)
            yield from self.fit.into(place, parts)
            if holder and (place.is_overwritten or any(parts)):
                earlier = NOTHING if place.is_overwritten else step.held.get(holder, NOTHING)
                kept[holder] = merged([earlier, kept.get(holder, NOTHING), *parts])
            if place.column and (samples := merged(parts)):
                table, column = place.column
                yield from self._derived(table, column, samples)
                written[table.oid][f"new.{column.name}"] = samples
        for samples, place in zip(self._row_assigned(step), step.flow.places, strict=False):
            yield from self.fit.into(place, [samples])
            if place.variable:
                kept[step.variable(place.variable)] = samples
        yield from self._fired(step, written)
        yield from self._called(step)
        yield from self._unpacked(step)
        yield from self._cast(step)
        step.held |= kept

    def _destinations(self, step: Step) -> Iterator[tuple[Sink, Place, Hashable]]:
        """Each with the holder, if any, in which later statements find the value."""
        sql, places = step.pair.after.sql, step.flow.places
        for sink in sinks_in(step.tree):
            if sink.kind == "output" and sink.number:
                place = next(iter(places[sink.number - 1 :]), _ANY_PLACE)
                if place.variable:
                    yield sink, place, step.variable(place.variable)
                elif made_by(sql):
                    yield sink, place, (sql, sink.number)
                elif step.flow.fragment and step.flow.fragment.returned:
                    yield sink, place, ("result", sink.number)
            elif sink.column and sink.column not in self.target.columns:
                oid, number = sink.column
                table = self.schema.relations.get(oid)
                if table and (columns := table.numbered([number])):
                    yield sink, _place_of(table, columns[0]), None
                    continue
                # Of a temporary table, say. The cast that PostgreSQL put in shows its type.
                query = sink.scope[-1]
                entry = query.items("rtable")[query.number("resultRelation") - 1]
                alias, names = entry.get("eref").text("aliasname"), trees.column_names(entry)
                place = Place(column_place(alias, names[number - 1]), self._type_name(sink.node))
                yield sink, place, step.column(entry, number)

    def _type_name(self, node: Node) -> str:
        return self.names.type(type_of(node), typmod_of(node))

    def _row_assigned(self, step: Step) -> list[Samples]:
        """The fields of a whole row, which PL/pgSQL assigns or returns one by one."""
        outputs, fragment = trees.outputs(step.tree), step.flow.fragment
        if len(outputs) != 1 or not fragment or not any(p.is_field for p in step.flow.places):
            return []
        [*_, row] = given_to(Sink("value", outputs[0].get("expr"), (step.tree,)))
        node = row.node
        if node.tag == "ROWEXPR":
            return [self._value(step, replace(row, node=part)) for part in node.items("args")]
        if node.tag == "FUNCEXPR":
            return self._returned(step, node, row.scope) if self._is_row(node) else []
        prefix, kind = f"{step.holder(node, row.scope)}.", self.schema.types.get(type_of(node))
        if table := self.schema.relations.get(kind.relation if kind else 0):
            return [
                self._column
                if (table.oid, a.number) in self.target.columns
                else step.held.get(prefix + a.name, NOTHING)
                for a in table.attributes
            ]
        return [samples for key, samples in step.held.items() if str(key).startswith(prefix)]

    def _is_row(self, node: Node) -> bool:
        kind = self.schema.types.get(type_of(node))
        return kind is not None and kind.category in "CP"

    def _derived(
        self, table: Relation, column: Attribute, samples: Samples
    ) -> Iterator[Assessment]:
        """The generated columns over a written one, and the checks that it shares with others."""
        for attached in self.schema.attached_to[table.oid]:
            is_generated = attached.kind == "generated_column"
            is_check = attached.kind == "constraint" and attached.definition.startswith("CHECK")
            is_enforced = is_check and not attached.definition.endswith("NOT ENFORCED")
            reads_it = column.name in identifiers(attached.expression or "")
            if not (reads_it and (is_generated or is_enforced)):
                continue
            sql = f"SELECT {attached.expression} FROM {table.quoted}"
            sides = (resolve(session, sql, Context()) for session in self.evaluator.sessions)
            pair, held = Pair(Context(), *sides), Held({(table.oid, column.number): samples})
            if pair.after.tree is None:
                continue
            step = Step(self.target, self.evaluator, pair, OutputTarget(), held)
            output = Sink("output", step.tree, (step.tree,), 1)
            if is_generated and (generated := table.attribute(attached.name)):
                place = _place_of(table, generated)
                yield from self.fit.into(place, self._parts(step, output, place.type))
            elif "f" in self._value(step, output).new:
                yield self.fit.too_narrow(_place_of(table, column), "refuses")

    def _fired(self, step: Step, written: dict[int, Held]) -> Iterator[Assessment]:
        for write in (write for write in step.pair.after.writes if write.table in written):
            for trigger, cause in fired_by(write, self.schema):
                is_same_row = cause.table in self.schema.descendants(write.table)
                if is_same_row and trigger.function in self.schema.routines:
                    visit = self._visit(self._code(trigger.function), trigger, written[write.table])
                    path = firing(trigger, self.schema, with_function=True)
                    yield from (assessment.through(path) for assessment in visit.assessments)

    def _called(self, step: Step) -> Iterator[Assessment]:
        for routine, arguments in calls_in(step.pair.after, self.schema):
            for number, sink in arguments.items():
                argument = routine.arguments[number - 1]
                if not argument.is_polymorphic:
                    name = message(
                        "place_argument",
                        function=routine.qualified,
                        argument=argument.name or f"${number}",
                    )
                    place = Place(name, argument.type)
                    yield from self.fit.into(place, self._parts(step, sink, place.type))
            given, code = self._passed(step, arguments), self._code(routine.oid)
            if not given or routine.language in _COMPILED:
                continue
            path = message("passes_values", column=self.target.old, function=routine.qualified)
            if code.body is None:
                yield Assessment("unknown", message("body_is_unreadable")).behind(path)
            for assessment in self._visit(code, None, given).assessments:
                yield assessment.through(path)

    def _passed(self, step: Step, arguments: Arguments) -> Held:
        passed = ((f"${n}", self._value(step, sink)) for n, sink in arguments.items())
        return {name: samples for name, samples in passed if samples}

    def _unpacked(self, step: Step) -> Iterator[Assessment]:
        for node, scope in trees.scoped(step.tree):
            for place, samples in self._from_json(step, node, scope):
                yield from self.fit.into(place, [samples])

    def _from_json(self, step: Step, call: Node, scope: Scope) -> list[tuple[Place, Samples]]:
        """The fields of the row that a function fills from a document, by their names."""
        places = fields_filled_by(call, scope[-1], self.target, self.names)
        if not places:
            return []
        documents = self._value(step, Sink("value", call.items("args")[:2][-1], scope))
        return [(place, member(documents, name)) for name, place in places.items()]

    def _cast(self, step: Step) -> Iterator[Assessment]:
        for cast, operand in casts_in(step.tree):
            type_name = self._type_name(cast)
            if not (self.target.expects_casts_back and type_name == self.conversion.column.type):
                parts = self._parts(step, operand, type_name)
                yield from self.fit.cast(type_name, parts)

    # Values

    def _parts(self, step: Step, sink: Sink, type_name: str | None) -> list[Samples]:
        """What a place of this type is given, before it is cast to fit."""
        base = self.capacity.base_type(type_name) if type_name else None
        return [samples for part in given_to(sink, base) if (samples := self._evaluate(step, part))]

    def _value(self, step: Step, sink: Sink) -> Samples:
        return merged(self._evaluate(step, part) for part in given_to(sink))

    def _evaluate(self, step: Step, sink: Sink, form: str = "{}") -> Samples:
        if sink.node.flag("constisnull"):
            return self._spliced(step)
        formula = step.formula(sink)
        formula.sql = form.format(formula.sql)
        given = [self._carried_by(step, leaf) for leaf in formula.leaves.values()]
        return through(formula, given, self.evaluator)

    def _spliced(self, step: Step) -> Samples:
        """A value that is put into the text of dynamic SQL stands there as NULL."""
        fragment = step.flow.fragment
        if fragment is None or fragment.kind != "dynamic":
            return NOTHING
        names = [token.name or token.text for token in tokenize(fragment.text)]
        if (".", self.target.old) in pairwise(names):
            return self._column
        return merged(step.held.get(step.variable(name), NOTHING) for name in names)

    def _carried_by(self, step: Step, leaf: Leaf) -> Samples:
        node, scope = leaf.node, leaf.scope
        if node is None:
            return self._column if leaf.is_column else NOTHING
        holder = step.holder(node, scope)
        if known := step.held.get(holder):
            return known
        if leaf.is_column or holder in step.retyped:
            return self._column
        number = 1
        if node.tag == "FIELDSELECT":
            node, number = node.get("arg"), node.number("fieldnum")
        elif node.tag == "VAR":
            if written := just_written(node, scope):
                return merged(self._value(step, sink) for sink in written)
            entry, number, scope = trees.base_entry(node, scope)
            node = next((call.get("funcexpr") for call in entry.items("functions")), node)
        if node.tag != "FUNCEXPR" or (node is leaf.node and self._is_row(node)):
            return NOTHING
        return next(iter(self._returned(step, node, scope)[max(number, 1) - 1 :]), NOTHING)

    def _returned(self, step: Step, call: Node, scope: Scope) -> list[Samples]:
        """For each column of a function's result."""
        routine = self.schema.routines.get(call.number("funcid"))
        if routine and (code := self._code(routine.oid)).body:
            given = self._passed(step, arguments_of(call, scope, routine))
            return self._visit(code, None, given).results
        if fields := self._from_json(step, call, scope):
            return [samples for _, samples in fields]
        # It is not evaluated, and may hand an argument back, or the elements of one.
        is_unnest = self.schema.function_names.get(call.number("funcid")) == "unnest"
        for argument in call.items("args"):
            sink = Sink("value", trees.uncast(argument), scope)
            if is_unnest:
                return [self._evaluate(step, sink, "unnest({})")]
            samples = self._value(step, sink)
            kinds = [self.schema.types.get(oid) for oid in (samples.type, type_of(call))]
            if samples and len({kind.category if kind else None for kind in kinds}) == 1:
                return [samples]
        return []


def _place_of(table: Relation, column: Attribute) -> Place:
    return Place(column_place(table.qualified, column.name), column.type, column=(table, column))


def _names_any(step: Step) -> bool:
    """Whether a statement without a tree names a variable that has new values."""
    holders = {str(key).partition(".")[0] for key, samples in step.held.items() if samples}
    return any(step.variable(t.name or t.text) in holders for t in tokenize(step.pair.after.sql))
