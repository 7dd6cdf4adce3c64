"""Tell that SQL is nested too deeply to parse or judge, without parsing it."""

import re
from dataclasses import dataclass
from itertools import islice

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.tokens import scan

MAX_DEPTH = 400
MAX_FOREIGN_RUN = 4000  # tokens without a comma, a bracket and its content being one
_SUBSCRIPT_WEIGHT = MAX_FOREIGN_RUN // MAX_DEPTH  # a longer chain takes sqlglot minutes
_OPERATOR_SIGNS = "+-*/%^|&#~:@!?`"
_OPERATOR_WORDS = ("not", "collate", "at", "operator")
_COMPARISON_SIGNS = "<>="
_COMPARISON_WORDS = ("is", "isnull", "notnull", "in", "like", "ilike", "similar", "between")
_SET_OPERATIONS = ("union", "intersect", "except")
_ENDS_OPERAND = (",", "and", "or", "when", "then", "else", "from", "where", "on")
_OPENERS = ("(", "[", "case")
_WORDS = "|".join(("case", "join", *_OPERATOR_WORDS, *_COMPARISON_WORDS, *_SET_OPERATIONS))
_MAY_DEEPEN = re.compile(
    rf"[(\[{re.escape(_OPERATOR_SIGNS + _COMPARISON_SIGNS)}]|(?:{_WORDS})\b", re.IGNORECASE
)


@dataclass
class _Level:
    """PostgreSQL nests `a + b + c`, and chains of joins and unions, as if they had brackets."""

    opener: str = ""
    unions: int = 0
    joins: int = 0
    operators: int = 0
    has_comparison: bool = False
    awaits_and: bool = False  # that of a BETWEEN
    inner: int = 0  # the deepest bracket of the present operand
    deepest: int = 0  # of the operands so far

    def add(self, key: str, previous: str) -> None:
        if key in _SET_OPERATIONS:
            self._end_operand()
            self.unions, self.joins = self.unions + 1, 0
        elif key == "join":
            self.joins += 1
        elif key == "and" and self.awaits_and:
            self.awaits_and = False
        elif key in _ENDS_OPERAND and (previous, key) != ("distinct", "from"):
            self._end_operand()
        elif key in _OPERATOR_WORDS or key[0] in _OPERATOR_SIGNS:
            self.operators += 1
        elif key in _COMPARISON_WORDS or key[0] in _COMPARISON_SIGNS:
            if self.has_comparison:  # only a chain of them nests
                self.operators += 1
            self.has_comparison = True
            self.awaits_and |= key == "between"

    def _end_operand(self) -> None:
        self.deepest = max(self.deepest, self.joins + self.operators + self.inner)
        self.operators, self.inner, self.has_comparison = 0, 0, False

    def depth(self) -> int:
        return self.unions + max(self.deepest, self.joins + self.operators + self.inner)


def require_shallow(sql: str, name: str) -> None:
    if is_too_deep(sql):
        raise InvalidInput(f"{name} is nested more deeply than the limit of {MAX_DEPTH} levels.")


def is_too_deep_for_sqlglot(sql: str) -> bool:
    """It also nests chains of AND, of subscripts and of any dialect's own operators."""
    runs = [0]
    for token in scan(sql) if len(sql) > MAX_FOREIGN_RUN else ():
        if token.key == ",":
            runs[-1] = 0
        elif token.key in (")", "]") and len(runs) > 1:
            runs.pop()
        else:
            runs[-1] += _SUBSCRIPT_WEIGHT if token.key == "[" else 1
            if token.key in ("(", "["):
                runs.append(runs[-1])
        if runs[-1] > MAX_FOREIGN_RUN:
            return True
    return is_too_deep(sql)


def is_too_deep(sql: str) -> bool:
    # Nearly every statement has too few such signs to be worth reading.
    if len(sql) <= MAX_DEPTH or not any(islice(_MAY_DEEPEN.finditer(sql), MAX_DEPTH, None)):
        return False
    levels, previous = [_Level()], ""
    for token in scan(sql):
        key = "name" if token.kind == "word" and previous == "." else token.key
        if key in _OPENERS and (previous, key) != ("as", "case"):
            levels.append(_Level(key))
        elif len(levels) > 1 and (key in (")", "]") or (levels[-1].opener, key) == ("case", "end")):
            closed = levels.pop()
            levels[-1].inner = max(levels[-1].inner, closed.depth() + 1)
        elif key == ";":
            levels = [_Level()]
        else:
            levels[-1].add(key, previous)
        if len(levels) - 1 + levels[-1].depth() > MAX_DEPTH:
            return True
        previous = key
    return False
