"""Checks that hold one column of a row to a value that is computed from others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sql.code.expressions import columns_in
from rehearsal_pipeline.sql.tokens import Token, closing, source_of, tokenize, top_level


@dataclass(frozen=True)
class CopyCheck:
    """`CHECK (column IS NOT DISTINCT FROM value)`, perhaps with both sides as text."""

    name: str
    column: str
    value: str  # without its cast to text, if the sides are compared as that
    as_text: bool
    is_valid: bool

    @property
    def inputs(self) -> set[str]:
        return columns_in(self.value)


@dataclass(frozen=True)
class ProvenCopy:
    """A column that had the converted value of another in every row, when that was dropped."""

    table: int
    dropped: Attribute  # as the source has it
    copy: Attribute
    value: str  # over the columns of the source
    as_text: bool


def pinned_columns(table: Relation) -> list[CopyCheck]:
    """Of two plain columns that have to be alike, the later counts as the copy."""
    numbers = {column.name: column.number for column in table.attributes}
    return [
        check
        for check in copy_checks(table)
        if all(numbers.get(name, 0) < numbers[check.column] for name in check.inputs)
    ]


def copy_checks(table: Relation) -> Iterator[CopyCheck]:
    """Of two plain columns, each is a copy of the other."""
    for check in table.constraints:
        is_partial = "NOT ENFORCED" in check.definition or "NO INHERIT" in check.definition
        if check.kind == "c" and not is_partial:
            is_valid = not check.definition.endswith("NOT VALID")
            for column, value, as_text in _readings(check.definition):
                if table.attribute(column):
                    yield CopyCheck(check.name, column, value, as_text, is_valid)


@lru_cache(1024)
def _readings(definition: str) -> tuple[tuple[str, str, bool], ...]:
    """As PostgreSQL prints it: `CHECK ((NOT (a IS DISTINCT FROM b)))`."""
    if " IS DISTINCT FROM " not in definition:
        return ()
    tokens = tokenize(definition)
    negated = _inside(tokens[1 : closing(tokens, 1) + 1])
    test = _inside(negated[1:])
    keys = [token.key for token in test]
    marks = [at for at, _ in top_level(test) if keys[at : at + 3] == ["is", "distinct", "from"]]
    if negated[0].key != "not" or len(marks) != 1 or len(test) == len(negated) - 1:
        return ()
    sides = test[: marks[0]], test[marks[0] + 3 :]
    found = []
    for side, other in (sides, sides[::-1]):
        own = _uncollated(side)
        as_text = _before_text(own) is not None
        column = _before_text(own) or _inside(own)
        value = source_of(definition, (as_text and _before_text(other)) or _inside(other))
        inputs = columns_in(value)
        if len(column) == 1 and column[0].name and inputs and column[0].name not in inputs:
            found.append((column[0].name, value, as_text))
    return tuple(found)


def _inside(tokens: Sequence[Token]) -> Sequence[Token]:
    while tokens and tokens[0].key == "(" and closing(tokens, 0) == len(tokens) - 1:
        tokens = tokens[1:-1]
    return tokens


def _uncollated(tokens: Sequence[Token]) -> Sequence[Token]:
    """Without a `COLLATE "C"`, which only makes the comparison exact."""
    tokens = _inside(tokens)
    return tokens[:-2] if [token.text for token in tokens[-2:]] == ["COLLATE", '"C"'] else tokens


def _before_text(tokens: Sequence[Token]) -> Sequence[Token] | None:
    """The operand of `(…)::text`."""
    tokens = _inside(tokens)
    if [token.key for token in tokens[-2:]] != ["::", "text"] or tokens[0].key != "(":
        return None
    return _inside(tokens[:-2]) if closing(tokens, 0) == len(tokens) - 3 else None
