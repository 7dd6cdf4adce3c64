"""Follow the values that only the new type holds to the places where a statement keeps them.

No row has such a value yet, so no run of the statement can show that a place is too narrow.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.impact import trees
from rehearsal_pipeline.impact.capacity import Capacity, Loss
from rehearsal_pipeline.impact.evaluation import Evaluator
from rehearsal_pipeline.impact.exposure import type_of
from rehearsal_pipeline.impact.flow import Flow
from rehearsal_pipeline.impact.formulas import Formula, Leaf, Renderer, integer_of
from rehearsal_pipeline.impact.outlook import Outlook
from rehearsal_pipeline.impact.places import Place
from rehearsal_pipeline.impact.resolution import Pair
from rehearsal_pipeline.impact.sinks import Sink, sinks_in
from rehearsal_pipeline.impact.target import Target
from rehearsal_pipeline.impact.trees import Scope
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.tree import Node, walk

_VARIANTS = 5  # of the values that stand beside the column's
_EXPRESSION = 4  # SubLinkType
_FROM_ROW_ASSIGNMENT = 3  # ParamKind, of SET (a, b) = (SELECT ...)
_CAST_FORMATS = ("funcformat", "relabelformat", "coerceformat", "coercionformat")
_EXPLICIT, _IMPLICIT = 1, 2  # CoercionForm


@dataclass(frozen=True)
class Carried:
    """What an expression gives for the column's old values, and for those that are new."""

    old: list[str]
    new: list[str]


class Overflow:
    def __init__(self, target: Target, evaluator: Evaluator) -> None:
        self.target, self.evaluator, self.conversion = target, evaluator, evaluator.conversion
        self.specimens, self.capacity = evaluator.specimens, Capacity(evaluator.specimens)
        # By body and name. A body's statements are judged in their order.
        self._variables: dict[tuple[str, str | None], Carried] = {}

    def judge(self, pair: Pair, flow: Flow, renderers: Sequence[Renderer]) -> Iterator[Outlook]:
        assert pair.before.tree and pair.after.tree
        self._renderers, self._body = renderers, flow.body
        for was, now in zip(sinks_in(pair.before.tree), sinks_in(pair.after.tree), strict=False):
            if was.kind == now.kind and (place := self._place(now, flow)):
                yield from self._kept(was, now, place)

    def _place(self, sink: Sink, flow: Flow) -> Place | None:
        if sink.kind == "output" and sink.number:
            return next(iter(flow.places[sink.number - 1 :]), None)
        if sink.column is None or sink.column in self.target.columns:
            return None
        table = self.target.schema.relations.get(sink.column[0])
        if table and (columns := table.numbered(sink.column[1:])):
            name = f"{table.qualified}.{columns[0].name}"
            return Place(name, columns[0].type, column=(table, columns[0]))
        return self._made_since(sink)

    def _made_since(self, sink: Sink) -> Place:
        """A column of a temporary table, say. The cast that PostgreSQL put in shows its type."""
        assert sink.column
        query, node = sink.scope[-1], sink.node
        entry = query.items("rtable")[query.number("resultRelation") - 1]
        name = (
            f"{entry.get('eref').text('aliasname')}.{trees.column_names(entry)[sink.column[1] - 1]}"
        )
        typmod = int(node.get("vartypmod") or node.get("resulttypmod") or -1)
        if node.tag == "FUNCEXPR" and _cast_format(node) and node.items("args")[1:]:
            typmod = integer_of(node.items("args")[1])
        return Place(name, self.evaluator.names[1].type(type_of(node), typmod))

    def _kept(self, was: Sink, now: Sink, place: Place) -> Iterator[Outlook]:
        base = self.capacity.base_type(place.type) if place.type else None
        given = zip(_given(was, base), _given(now, base), strict=False)
        evaluated = [self._evaluate(before, after) for before, after in given]
        if place.is_overwritten:
            self._variables.pop((self._body, place.variable), None)
        for carried, type_oid in evaluated:
            if not carried.new:
                continue
            if place.variable:
                known = self._variables.get((self._body, place.variable), Carried([], []))
                self._variables[self._body, place.variable] = Carried(
                    list(dict.fromkeys(known.old + carried.old)),
                    list(dict.fromkeys(known.new + carried.new)),
                )
            if place.type and base and (loss := self._loss(carried, type_oid, place)):
                yield Outlook(
                    "unknown",
                    f"copies the column into {place.name} ({place.type}), which {loss} values "
                    f"that {self.conversion.type} holds",
                )

    def _loss(self, carried: Carried, type_oid: int, place: Place) -> Loss | None:
        assert place.type
        source, capacity = self.evaluator.names[1].type(type_oid), self.capacity
        kind = self.target.schema.types.get(type_oid)
        # A length does not grow with the column's range, and a sum can outgrow any type.
        is_number = kind is not None and kind.category == "N"
        may_lose = not is_number or (
            self.specimens.new.category == "N" and capacity.is_too_narrow(place.type)
        )
        if may_lose and (losses := capacity.losses(carried.new, source, place.type).values()):
            if "refuses" in losses:
                return "refuses"
            # Rounding that the old values met too is what the statement is meant to do.
            if "cuts" not in capacity.losses(carried.old, source, place.type).values():
                return "cuts"
        if self._passes_checks(carried.old, place) and not self._passes_checks(carried.new, place):
            return "refuses"
        return None

    def _passes_checks(self, texts: list[str], place: Place) -> bool:
        if place.column is None:
            return True
        table, column = place.column
        held = self.specimens.values.valid(texts, column.type)
        checked = any(c.kind == "c" and c.columns == [column.number] for c in table.constraints)
        return not checked or all(
            self.specimens.passes_checks(table, column, text, column.type) for text in held
        )

    def _formulas(self, was: Sink, now: Sink) -> tuple[Formula, Formula]:
        first, second = self._renderers
        return first.formula(was.node, was.scope), second.formula(now.node, now.scope)

    def _carried_by(self, was: Leaf, now: Leaf) -> Carried | None:
        column, conversion = self.conversion.column, self.conversion
        if known := self._variables.get((self._body, now.variable)):
            return known
        converted = ((column.type_oid, column.typmod), (conversion.type_oid, conversion.typmod))
        follows = ((was.type, was.typmod), (now.type, now.typmod)) == converted
        is_whole_row = not was.type
        if (was.is_column and not is_whole_row) or (follows and not was.is_parameter):
            return Carried(self.capacity.old_values, self.capacity.new_values)
        if was.call and now.call:  # which is not evaluated, and may hand an argument back
            arguments = (
                [Sink("value", trees.uncast(node), call.scope) for node in call.node.items("args")]
                for call in (was.call, now.call)
            )
            for pair in zip(*arguments, strict=False):
                carried, type_oid = self._evaluate(*pair)
                kinds = [self.target.schema.types.get(oid) for oid in (type_oid, now.type)]
                if carried.new and len({kind and kind.category for kind in kinds}) == 1:
                    return carried
        return None

    def _evaluate(self, was: Sink, now: Sink) -> tuple[Carried, int]:
        """With the type of the results."""
        before, after = self._formulas(was, now)
        leaves = list(after.leaves.values())
        carried = [
            self._carried_by(*pair) for pair in zip(before.leaves.values(), leaves, strict=False)
        ]
        if len(carried) < len(leaves) or not any(found and found.new for found in carried):
            return Carried([], []), 0
        old, _ = self._results(after, [found.old if found else None for found in carried])
        new, type_oid = self._results(after, [found.new if found else None for found in carried])
        return Carried(old, [text for text in new if text not in old]), type_oid

    def _results(self, formula: Formula, given: list[list[str] | None]) -> tuple[list[str], int]:
        """For each of the given values, beside a few for the other leaves. Some may fail."""
        leaves, session = list(formula.leaves.values()), self.evaluator.sessions[1]
        others = [self._beside(leaf, formula) for leaf in leaves]
        rows = dict.fromkeys(
            tuple(
                # Shifted against each other, or NEW.total - OLD.total would always be 0.
                texts[(index + variant * n) % len(texts)] if texts else pool[variant % len(pool)]
                for n, (texts, pool) in enumerate(zip(given, others, strict=True))
            )
            for variant in range(_VARIANTS)
            for index in range(max(len(texts or ()) for texts in given))
        )
        listed = [", ".join(map(literal, row)) for row in rows for _ in range(formula.arms)]
        casts = (self.evaluator.cast(1, leaf) for leaf in leaves)
        typed = ", ".join(f"column{n + 2}{cast} AS l{n}" for n, cast in enumerate(casts))
        results, type_oid = dict[str, None](), 0
        batches = [[f"({i}, {row})" for i, row in enumerate(listed)]] if listed else []
        for batch in batches:
            source = f"SELECT column1 AS i, {typed} FROM (VALUES {', '.join(batch)}) v OFFSET 0"
            reply = session.attempt(f"SELECT {formula.sql} FROM ({source}) s")
            if reply.failure is None:
                results |= dict.fromkeys(text for (text,) in reply.rows if text is not None)
                type_oid = reply.types[0]
            elif len(batch) > 1 and not reply.failure.sqlstate.startswith("42"):
                batches += [[row] for row in batch]
        return list(results), type_oid

    def _beside(self, leaf: Leaf, formula: Formula) -> list[str | None]:
        """NULL and the formula's own literals lead into its branches."""
        kind = self.target.schema.types.get(leaf.type)
        if kind is None or kind.kind == "p":
            return [None]
        name, values = self.evaluator.names[0].type(leaf.type, leaf.typmod), self.specimens.values
        usual = [values.nth(leaf.type, name, n) for n in (1, 2)]
        return [None, *usual, *values.valid(formula.literals[:_VARIANTS], name)]


def _given(sink: Sink, base: int | None) -> Iterator[Sink]:
    """The expressions that a place of type `base` is given, before they are made to fit it."""
    pending = [(sink.node, sink.scope)]
    if sink.number:
        pending = trees.producers(sink.node, sink.scope, sink.number)
    while pending:
        node, scope = pending.pop(0)
        while _cast_format(node) == _IMPLICIT or (
            _cast_format(node) == _EXPLICIT and type_of(node) == base
        ):
            node = node.get("arg") or node.items("args")[0]
        if behind := _behind(node, scope):
            pending += behind
        else:
            yield Sink("value", node, scope)


def _cast_format(node: Node) -> int | None:
    found = next((node.number(name) for name in _CAST_FORMATS if name in node.fields), None)
    return found if found in (_EXPLICIT, _IMPLICIT) else None


def _behind(node: Node, scope: Scope) -> list[tuple[Node, Scope]]:
    """The expressions that this one only hands on."""
    if node.tag == "COALESCEEXPR":
        return [(argument, scope) for argument in node.items("args")]
    if node.tag == "SUBLINK" and node.number("subLinkType") == _EXPRESSION:
        return trees.producers(node.get("subselect"), (*scope, node.get("subselect")), 1)
    if node.tag == "PARAM" and node.number("paramkind") == _FROM_ROW_ASSIGNMENT:
        link, number = divmod(node.number("paramid"), 1 << 16)
        queries = [n.get("subselect") for n in walk(scope[-1]) if n.number("subLinkId") == link]
        return trees.producers(queries[0], (*scope, queries[0]), number)
    if node.tag != "VAR" or node.number("varattno") < 1:
        return []
    entry, number, home = trees.base_entry(node, scope)
    if entry.number("rtekind") == trees.VALUES:
        return [(row[number - 1], home) for row in entry.items("values_lists")]
    inner = None if entry.flag("self_reference") else trees.inner_query(entry, home)
    return trees.producers(*inner, number) if inner else []
