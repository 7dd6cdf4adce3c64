"""Refuse a query that is nested too deeply to judge, without parsing it."""

import re
from dataclasses import dataclass

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.tokens import scan

MAX_DEPTH = 400
_OPERATOR_SIGNS = "+-*/%^|&#~:"
_SET_OPERATIONS = ("union", "intersect", "except")
_ENDS_OPERAND = (",", "and", "or", "when", "then", "else", "from", "where", "on")
_MAY_DEEPEN = re.compile(r"[-+*/%^|&#~:(\[]|case|join|union|intersect|except", re.IGNORECASE)


@dataclass
class _Level:
    """PostgreSQL nests `a + b + c`, and chains of joins and unions, as if they had brackets."""

    unions: int = 0
    joins: int = 0
    operators: int = 0
    inner: int = 0  # the deepest bracket of the present operand
    deepest: int = 0  # of the operands so far

    def end_operand(self) -> None:
        self.deepest = max(self.deepest, self.joins + self.operators + self.inner)
        self.operators = self.inner = 0

    def depth(self) -> int:
        self.end_operand()
        return self.unions + self.deepest


def require_shallow(sql: str, name: str) -> None:
    if is_too_deep(sql):
        raise InvalidInput(f"{name} is nested more deeply than the limit of {MAX_DEPTH} levels.")


def is_too_deep(sql: str) -> bool:
    # Nearly every query has too few such signs to be worth reading.
    if len(sql) <= MAX_DEPTH or len(_MAY_DEEPEN.findall(sql)) <= MAX_DEPTH:
        return False
    levels = [_Level()]
    for token in scan(sql):
        level, key = levels[-1], token.key
        if key in ("(", "[", "case"):
            levels.append(_Level())
        elif key in (")", "]", "end") and len(levels) > 1:
            levels.pop()
            levels[-1].inner = max(levels[-1].inner, level.depth() + 1)
        elif key == ";":
            if levels[0].depth() > MAX_DEPTH:
                return True
            levels = [_Level()]
        elif key in _SET_OPERATIONS:
            level.end_operand()
            level.unions, level.joins = level.unions + 1, 0
        elif key == "join":
            level.joins += 1
        elif key in _ENDS_OPERAND:
            level.end_operand()
        elif token.kind == "symbol" and key[0] in _OPERATOR_SIGNS:
            level.operators += 1
        if max(len(levels) - 1, level.unions, level.joins, level.operators) > MAX_DEPTH:
            return True
    return levels[0].depth() > MAX_DEPTH
