"""Put together the strings that SQL builds, and remember where each character was written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rehearsal_pipeline.sql.tokens import Token, closing, split_at

HOLE = "\0"  # stands for a part that only the running statement knows
Span = tuple[int, int]

_MAX_DEPTH = 20
_BUILDERS = frozenset({"format", "concat", "concat_ws", "quote_literal", "quote_nullable"})
_BEFORE_VARIABLE = frozenset({";", "declare", "begin", "then", "else", "loop", "(", ","})
_CHARACTER = re.compile(r"''|.", re.DOTALL)
_ESCAPED_CHARACTER = re.compile(
    r"''|\\(?:[0-7]{1,3}|x[0-9A-Fa-f]{1,2}|u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)|.", re.DOTALL
)
_FORMAT_FIELD = re.compile(r"%%|%(?:(\d{1,4})\$)?-?\d*([sIL])")


@dataclass
class Built:
    """A string's value. Each character has its place in the SQL, unless the server adds it."""

    characters: list[str] = field(default_factory=list)
    places: list[Span | None] = field(default_factory=list)

    @classmethod
    def added(cls, text: str) -> "Built":
        return cls(list(text), [None] * len(text))

    @property
    def text(self) -> str:
        return "".join(self.characters)

    def extend(self, other: "Built", part: slice = slice(None)) -> None:
        self.characters += other.characters[part]
        self.places += other.places[part]

    def quoted(self) -> "Built":
        found = Built.added("'")
        for character, place in zip(self.characters, self.places, strict=True):
            times = 2 if character == "'" else 1
            found.extend(Built([character] * times, [place] * times))
        found.extend(Built.added("'"))
        return found


def content_of(literal: Token) -> Span:
    """The span between a literal's quotes, of which the closing one may be missing."""
    text = literal.text
    mark = text[: text.index("$", 1) + 1] if text[0] == "$" else "'"
    start = text.index(mark) + len(mark)
    end = text.rfind(mark, start)
    is_closed = end >= 0 and (text.endswith(mark) or text[0] in "Uu")
    return literal.start + start, literal.start + end if is_closed else literal.end


def built_strings(tokens: Sequence[Token]) -> Iterator[Built]:
    """Each literal, as a part of what `||`, format() or concat() make of it."""
    reader = _Reader(tokens)
    for index, token in enumerate(tokens):
        following = tokens[index + 1].key if index + 1 < len(tokens) else ""
        begins = token.kind == "string" or (token.key in _BUILDERS and following == "(")
        if (begins or (token.name and following == "||")) and token.start not in reader.taken:
            yield reader.chain(tokens, index, 0)


class _Reader:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.taken: set[int] = set()  # where the operands that have been read start
        self._variables = dict(_assignments(tokens))

    def chain(self, tokens: Sequence[Token], index: int, depth: int) -> Built:
        found = Built()
        while index < len(tokens):
            operand, index = self._operand(tokens, index, depth)
            found.extend(operand)
            # PostgreSQL prints a chain with a bracket around each link.
            while index + 1 < len(tokens) and tokens[index].key in ("::", ")"):
                index += 2 if tokens[index].key == "::" else 1
            if index < len(tokens) and tokens[index].key == "||":
                index += 1
            elif not (index < len(tokens) and _continues(tokens[index - 1], tokens[index])):
                break
        return found

    def _operand(self, tokens: Sequence[Token], index: int, depth: int) -> tuple[Built, int]:
        while index + 2 < len(tokens) and tokens[index].name and tokens[index + 1].key == ".":
            index += 2
        token = tokens[index]
        self.taken.add(token.start)
        if token.kind == "string":
            return _literal(token), index + 1
        opener = index + 1 if token.name else index
        if opener == len(tokens) or tokens[opener].key != "(":
            assigned = self._variables.get(token.name or "")
            return _literal(assigned) if assigned else Built.added(HOLE), index + 1
        end = closing(tokens, opener)
        if depth == _MAX_DEPTH:  # the literals inside are read each on its own
            self.taken.update(t.start for t in tokens[opener:end] if t.kind != "string")
        if depth == _MAX_DEPTH or token.key not in {*_BUILDERS, "("}:
            return Built.added(HOLE), end + 1
        arguments = [self.chain(a, 0, depth + 1) for a in split_at(tokens[opener + 1 : end], ",")]
        return _called(token.key, arguments), end + 1


def _continues(first: Token, second: Token) -> bool:
    """Whether the literal continues the last one: SQL joins two that only a line break
    separates."""
    return first.kind == second.kind == "string"


def _assignments(tokens: Sequence[Token]) -> Iterator[tuple[str, Token]]:
    """Each variable that is given a literal, as by `name text := '...'`."""
    for index in range(2, len(tokens)):
        if tokens[index].kind == "string" and tokens[index - 1].key in (":=", "=", "default"):
            starts = range(index - 2, max(index - 9, 0), -1)
            named = (tokens[at].name for at in starts if tokens[at - 1].key in _BEFORE_VARIABLE)
            if name := next(filter(None, named), None):
                yield name, tokens[index]


def _literal(token: Token) -> Built:
    start, end = content_of(token)
    content = token.text[start - token.start : end - token.start]
    if token.text[0] == "$":
        return Built(list(content), [(at, at + 1) for at in range(start, end)])
    found = Built()
    for match in (_ESCAPED_CHARACTER if token.text[0] in "Ee" else _CHARACTER).finditer(content):
        spelled = match[0]
        is_plain = len(spelled) == 1
        found.characters.append(
            spelled if is_plain else Token("string", f"E'{spelled}'", 0, 0).value
        )
        found.places.append((start + match.start(), start + match.end()))
    return found


def _called(function: str, arguments: list[Built]) -> Built:
    first, *rest = arguments
    if function == "format":
        return _formatted(first, rest)
    if function.startswith("quote_"):
        return first.quoted()
    separator, parts = (first, rest) if function == "concat_ws" else (Built(), arguments)
    found = Built()
    for number, part in enumerate(parts):
        if number:
            found.extend(separator)
        found.extend(part)
    return found


def _formatted(template: Built, arguments: list[Built]) -> Built:
    found, position, number, unused = Built(), 0, 0, dict(enumerate(arguments, 1))
    for match in _FORMAT_FIELD.finditer(template.text):
        if match[2]:
            number = int(match[1]) if match[1] else number + 1
            argument = arguments[number - 1] if 0 < number <= len(arguments) else Built.added(HOLE)
            unused.pop(number, None)
            found.extend(template, slice(position, match.start()))
            found.extend(argument.quoted() if match[2] == "L" else argument)
            position = match.end()
    found.extend(template, slice(position, None))
    for argument in unused.values():  # the template may be a variable's
        found.extend(Built.added(f" {HOLE} "))
        found.extend(argument)
    return found
