"""Evaluate the formulas from before and after a change of type on the same values."""

from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations

from rehearsal_pipeline.impact.delta.conversion import Text
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, Assessment
from rehearsal_pipeline.impact.types.expressions.edge_values import EdgeValues, is_same_value
from rehearsal_pipeline.impact.types.expressions.formulas import Formula, Leaf, Names
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.session import Failure, Reply, Session
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import SYNTAX_OR_NAME_CLASS

_DEFAULT_COLLATIONS = (0, 100)
_MAX_LITERALS = 8
_OTHER_VALUES = 8
_DIVISION = "OPERATOR(pg_catalog./)"

UNTRIED = Assessment("unknown", message("needs_a_run"), cleared_by=BY_ROWS)

Cell = tuple[Text, Text]  # before and after


@dataclass
class Results:
    """What a formula gave on each side of the change."""

    rows: list[Cell] = field(default_factory=list)  # without those that failed before the change
    types: tuple[int, int] = (0, 0)
    failure: Failure | None = None  # after the change alone

    @property
    def differences(self) -> list[Cell]:
        return [(old, new) for old, new in self.rows if old != new]

    @property
    def is_vacuous(self) -> bool:
        return all(old is None for old, _ in self.rows)


@dataclass(frozen=True)
class _Input:
    casts: tuple[str, str]
    pool: list[Cell]


def breaking(failure: Failure) -> Assessment:
    return Assessment(
        "breaks", message("fails_for_some_values", condition=failure.condition), failure
    )


class Evaluator:
    def __init__(self, edge_values: EdgeValues, after: Session) -> None:
        self.edge_values, self.conversion = edge_values, edge_values.conversion
        self.sessions = (edge_values.session, after)
        self.names = [Names(session) for session in self.sessions]
        self._pairs = cache(edge_values.pairs)
        self._stored_in = cache(self._read_column)

    def differ(self, before: Formula, after: Formula) -> bool:
        """Whether the change could make a difference, so that it is worth evaluating them."""
        leaves = zip(before.leaves.values(), after.leaves.values(), strict=False)
        return before.sql != after.sql or any(
            was.is_column or _shape(was) != _shape(now) for was, now in leaves
        )

    def run(
        self,
        before: Formula,
        after: Formula,
        form: str = "{}",
        given: list[str] | None = None,
        *,
        raw: bool = False,
    ) -> Results:
        """`form` wraps each formula. `given` are values for every leaf but the column.

        `raw`: parameters are spelled as clients may send them, and not as the server prints them.
        """
        literals = tuple(dict.fromkeys(before.literals))[:_MAX_LITERALS]
        literals += _products(literals) if _DIVISION in before.sql else ()
        leaves = zip(before.leaves.values(), after.leaves.values(), strict=True)
        inputs = [self._input(was, now, self._pairs(literals), given) for was, now in leaves]
        if raw:
            kinds = zip(before.leaves.values(), after.leaves.values(), strict=True)
            retyped = [was.is_parameter and was.type != now.type for was, now in kinds]
            spelled: list[Cell] = [(text, text) for text in self.edge_values.raw_spellings]
            if not (spelled and any(retyped)):
                return Results()
            inputs = [
                replace(i, pool=spelled) if is_raw else i
                for i, is_raw in zip(inputs, retyped, strict=True)
            ]
        length = max([before.arms, *(len(source.pool) for source in inputs)])
        # In step, so that equal values meet, and then shifted against each other.
        shifts = (0, 1, -1, 5) if len(inputs) > 1 else range(min(before.arms, 4))
        strides = range(len(inputs)) if len(inputs) != 1 else [1]
        rows = [
            [
                source.pool[(index + shift * stride) % len(source.pool)]
                for stride, source in zip(strides, inputs, strict=True)
            ]
            for shift in shifts
            for index in range(length)
        ]

        def evaluate(side: int, chosen: list[int]) -> Reply:
            values = ", ".join(
                f"({', '.join([str(i), *(literal(cell[side]) for cell in rows[i])])})"
                for i in chosen
            )
            typed = (
                f"column{n + 2}{source.casts[side]} AS l{n}" for n, source in enumerate(inputs)
            )
            table = (
                f"SELECT {', '.join(['column1 AS i', *typed])} FROM (VALUES {values}) v OFFSET 0"
            )
            inner = f"SELECT i, {(before, after)[side].sql} AS value FROM ({table}) s"
            sql = f"SELECT {form.replace('{}', 'value')} FROM ({inner}) s ORDER BY i"
            return self.sessions[side].attempt(sql)

        chosen = list(range(len(rows)))
        if (old := evaluate(0, chosen)).failure:
            is_ours = old.failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS)  # no value would help
            chosen = [] if is_ours else [i for i in chosen if not evaluate(0, [i]).failure]
            if not chosen or (old := evaluate(0, chosen)).failure:
                return Results()
        if failure := (new := evaluate(1, chosen)).failure:
            if failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS):
                return Results()
            chosen = [i for i in chosen if not evaluate(1, [i]).failure]
            if (
                not chosen
                or (new := evaluate(1, chosen)).failure
                or (old := evaluate(0, chosen)).failure
            ):
                return Results(failure=failure)
        cells = [(was, now) for (was,), (now,) in zip(old.rows, new.rows, strict=True)]
        return Results(cells, (old.types[0], new.types[0]), failure)

    def reads_otherwise(self, before: Formula, after: Formula, form: str) -> bool:
        return bool(self.run(before, after, form, raw=True).differences)

    def compares_other_quotients(self, before: Formula, after: Formula) -> bool:
        """Whether a comparison is given a quotient that differs under the new type.

        Some value then lies between the two quotients, and for it the comparison differs too.
        """
        operands = dict.fromkeys(zip(before.compared, after.compared, strict=False))
        for was, now in (pair for pair in operands if _DIVISION in pair[0] and pair[0] != pair[1]):
            results = self.run(replace(before, sql=was), replace(after, sql=now))
            kind = self.edge_values.schema.types.get(results.types[1])
            if kind and not all(is_same_value(*cell, kind) for cell in results.differences):
                return True
        return False

    def keeps_values(self, results: Results) -> bool:
        """Each result after the change is the one from before, in its new type."""
        old, new = (self.names[0].type(oid) for oid in results.types)
        kind, session = self.edge_values.schema.types.get(results.types[1]), self.sessions[0]
        is_converted = results.types == (self.conversion.column.type_oid, self.conversion.type_oid)
        for was, now in dict.fromkeys(results.differences):
            cast = session.attempt(f"SELECT {literal(was)}::{old}::{new}").rows
            if not (
                (kind and cast and is_same_value(cast[0][0], now, kind))
                or (is_converted and self.conversion.images(session, [was]) == [now])
            ):
                return False
        return True

    def _input(self, was: Leaf, now: Leaf, pairs: list[Cell], given: list[str] | None) -> _Input:
        column, conversion = self.conversion.column, self.conversion
        types = ((was.type, was.typmod), (now.type, now.typmod))
        converted = ((column.type_oid, column.typmod), (conversion.type_oid, conversion.typmod))
        if was.is_column and not was.type:
            return _Input(
                (f"::{column.typed}", f"::{conversion.type}{conversion.collate}"),
                pairs or [(None, None)],
            )
        old, new = self.cast(0, was), self.cast(1, now)
        retyped = types[0] != types[1]
        if was.is_column or (retyped and types == converted and not was.is_parameter):
            return _Input((old, new), pairs or [(None, None)])
        texts = self._texts(was, [text for text, _ in pairs if text is not None], given)
        if was.is_parameter and retyped and given is None:
            name = self.names[1].type(now.type)
            known = {text for text, _ in pairs}
            texts = [t for t in texts if t in known or self.edge_values.values.cast(t, name)]
        through = f"::{self.names[0].type(was.type)}" if retyped and not was.is_parameter else ""
        return _Input((old, through + new), [(text, text) for text in texts] or [(None, None)])

    def cast(self, side: int, leaf: Leaf) -> str:
        kind = self.edge_values.schema.types.get(leaf.type)
        if kind is None or kind.kind == "p":
            return "::text"
        sql = f"::{self.names[side].type(leaf.type, leaf.typmod)}"
        if leaf.collation in _DEFAULT_COLLATIONS:
            return sql
        return f"{sql} COLLATE {self.names[side].of('collation', leaf.collation)}"

    def _texts(self, leaf: Leaf, edge_values: list[str], given: list[str] | None) -> list[str]:
        kind, old = self.edge_values.schema.types.get(leaf.type), self.edge_values.old
        if kind is None or kind.kind == "p":
            return []
        name = self.names[0].type(leaf.type, leaf.typmod)
        texts = list(self.edge_values.values.valid(edge_values if given is None else given, name))
        if given is None:
            texts += self._stored_in(leaf.origin) if leaf.origin else []
            is_alike = kind is old or kind.category == old.category == "S"
            texts += [] if is_alike and texts else self.edge_values.of_type(kind, name)
        return texts

    def _read_column(self, origin: tuple[int, int]) -> list[str]:
        table = self.edge_values.schema.relations.get(origin[0])
        if table is None or not self.edge_values.own_rows or not table.numbered(origin[1:]):
            return []
        name = quote(table.numbered(origin[1:])[0].name)
        rows = (
            self.sessions[0]
            .attempt(f"SELECT {name} FROM {table.quoted} LIMIT {_OTHER_VALUES}")
            .rows
        )
        return [text for (text,) in rows if text is not None]


def _products(literals: tuple[str, ...]) -> tuple[str, ...]:
    """In `x / 2 = 500`, the values that matter lie near 1000."""
    whole = [int(text) for text in literals if text.isdecimal() and len(text) < 10][:3]
    return tuple(str(a * b) for a, b in combinations(whole, 2))


def _shape(leaf: Leaf) -> tuple[int, int, int]:
    return leaf.type, leaf.typmod, leaf.collation
