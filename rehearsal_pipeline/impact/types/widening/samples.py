"""What an expression makes of the values that only the column's new type holds."""

from collections.abc import Iterable
from dataclasses import dataclass

from rehearsal_pipeline.impact.types.expressions.evaluation import Evaluator
from rehearsal_pipeline.impact.types.expressions.formulas import Formula, Leaf
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.sqlstates import SYNTAX_OR_NAME_CLASS

_VARIANTS = 5  # of the values that stand beside the column's


@dataclass(frozen=True)
class Samples:
    """What an expression gives for the column's old values, and for those that are new."""

    old: tuple[str, ...] = ()
    new: tuple[str, ...] = ()
    type: int = 0

    def __bool__(self) -> bool:
        return bool(self.new)


NOTHING = Samples()


def merged(parts: Iterable[Samples]) -> Samples:
    some = [part for part in parts if part]
    return Samples(
        tuple(dict.fromkeys(text for part in some for text in part.old)),
        tuple(dict.fromkeys(text for part in some for text in part.new)),
        some[0].type if some else 0,
    )


def through(formula: Formula, given: list[Samples], evaluator: Evaluator) -> Samples:
    """`given`: what each of the formula's leaves carries."""
    if not any(given):
        return NOTHING
    old, _ = _results(formula, [leaf.old for leaf in given], evaluator)
    new, type_oid = _results(formula, [leaf.new for leaf in given], evaluator)
    kind = evaluator.edge_values.schema.types.get(type_oid)
    if kind and kind.kind == "p":  # a row without a type cannot be read back from its text
        return NOTHING
    return Samples(old, tuple(text for text in new if text not in old), type_oid)


def _results(
    formula: Formula, given: list[tuple[str, ...]], evaluator: Evaluator
) -> tuple[tuple[str, ...], int]:
    """For each of the given values, beside a few for the other leaves. Some may fail."""
    leaves, session = list(formula.leaves.values()), evaluator.sessions[1]
    others = [_beside(leaf, formula, evaluator) for leaf in leaves]
    rows = dict.fromkeys(
        tuple(
            # Shifted against each other, or NEW.total - OLD.total would always be 0.
            texts[(index + variant * n) % len(texts)] if texts else pool[variant % len(pool)]
            for n, (texts, pool) in enumerate(zip(given, others, strict=True))
        )
        for variant in range(_VARIANTS)
        for index in range(max(map(len, given)))
    )
    listed = [", ".join(map(literal, row)) for row in rows for _ in range(formula.arms)]
    in_whole_row = f"::{evaluator.conversion.type}"
    casts = (
        in_whole_row if leaf.is_column and not leaf.type else evaluator.cast(1, leaf)
        for leaf in leaves
    )
    typed = ", ".join(f"column{n + 2}{cast} AS l{n}" for n, cast in enumerate(casts))
    results, type_oid = dict[str, None](), 0
    batches = [[f"({i}, {row})" for i, row in enumerate(listed)]] if listed else []
    for batch in batches:
        source = f"SELECT column1 AS i, {typed} FROM (VALUES {', '.join(batch)}) v OFFSET 0"
        reply = session.attempt(f"SELECT {formula.sql} FROM ({source}) s")
        if reply.failure is None:
            results |= dict.fromkeys(text for (text,) in reply.rows if text is not None)
            type_oid = reply.types[0]
        elif len(batch) > 1 and not reply.failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS):
            batches += [[row] for row in batch]
    return tuple(results), type_oid


def _beside(leaf: Leaf, formula: Formula, evaluator: Evaluator) -> list[str | None]:
    """NULL and the formula's own literals lead into its branches."""
    kind = evaluator.edge_values.schema.types.get(leaf.type)
    if kind is None or kind.kind == "p":
        return [None]
    name, values = evaluator.names[0].type(leaf.type, leaf.typmod), evaluator.edge_values.values
    usual = [values.nth(leaf.type, name, n) for n in (1, 2)]
    return [None, *usual, *values.valid(formula.literals[:_VARIANTS], name)]
