"""Work out what an EXECUTE could run, as far as its literals and known values tell."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import fold, literal, quote
from rehearsal_pipeline.sql.tokens import Token, closing, opening, split_at, tokenize

HOLE = "rehearsal_hole"  # stands for text that is only known at run time
MAX_ALTERNATIVES = 32

_ANY_NUMBER = f"{HOLE}_number"
_FORMAT = re.compile(r"%(?:(\d+)\$)?-?\d*([sIL%])")
_NUMBER = re.compile(r"(int[248]?|integer|bigint|smallint|numeric)\b(?!\s*\[)", re.IGNORECASE)
_TAKE_FROM = frozenset({"extract", "trim", "substring", "overlay"})  # as in extract(year FROM x)
_BEFORE_RELATION = frozenset({"from", "join", "update", "into", "table", "only"})
_CLAUSES = frozenset({"from", "select", "where", "by", "having", "returning", "set", "window", ";"})
_BEFORE_VALUE = frozenset({"=", "<", ">", "<=", ">=", "<>", "!=", "limit", "offset", "like"})
_NAMES_NO_COLUMN = frozenset(
    {"drop", "truncate", "analyze", "vacuum", "reindex", "lock", "set", "reset", "notify", "listen"}
)

Values = Mapping[str, Sequence[str]]


def commands(fragment: Fragment, body: Sequence[Fragment], known: Mapping[str, str]) -> list[str]:
    """The texts that `fragment` may execute. `known` gives the values of some variables."""
    values: dict[str, Sequence[str]] = {name: [value] for name, value in known.items()}
    variables = (variable for block in fragment.scope for variable in block.variables)
    numbers = {variable.name for variable in variables if _NUMBER.match(variable.type)}
    declared = {variable.name for block in fragment.scope[1:] for variable in block.variables}

    def held(name: str) -> Sequence[str]:
        return values.get(name, [] if name in declared else [HOLE])

    at, entered = body.index(fragment), set[int]()
    for earlier in body[: at + 1]:
        for loop in set(earlier.loops).intersection(fragment.loops) - entered:
            entered.add(loop)
            # What a later step assigns comes round again, made from whatever the loop varies.
            varied = {name for step in body if loop in step.loops for name in step.assigns}
            unsettled = values | {n: [_ANY_NUMBER if n in numbers else HOLE] for n in varied}
            for later in (step for step in body[at:] if loop in step.loops):
                for name in later.assigns:
                    again = [_ANY_NUMBER] if name in numbers else _assigned(later, unsettled)
                    values[name] = _limited([*held(name), *again])
        for name in earlier.assigns if earlier is not fragment else ():
            always = earlier.guards == fragment.guards[: len(earlier.guards)]
            values[name] = _limited([*([] if always else held(name)), *_assigned(earlier, values)])
    texts = _evaluate(tokenize(fragment.text), values)
    return [_values_as_null(_with_numbers(text)) for text in texts]


def _assigned(step: Fragment, values: Values) -> list[str]:
    is_plain = step.kind == "expression" and not step.source
    return _evaluate(tokenize(step.text), values) if is_plain else [HOLE]


def has_holes(command: str) -> bool:
    return any(HOLE in (token.name or "") for token in tokenize(command))


def names_no_column(command: str) -> bool:
    """Whether it is a maintenance statement, which takes a relation and never a column."""
    keys = [token.key for token in tokenize(command)]
    attaches = "partition" in keys and not {"select", "by"} & set(keys)
    return attaches or opening(command)[0] in _NAMES_NO_COLUMN


def on_table(command: str, table: str) -> str:
    """The command with `table` wherever its relation is only known at run time."""
    found = _open_relations(command)
    return apply_edits(command, (Edit(first.start, last.end, table) for first, last in found))


def may_aim_at(command: str, schema: str | None, name: str) -> bool:
    """Whether a relation that is only known at run time could be this one."""
    return any(
        _fits(last, name) and (first is last or schema is None or _fits(first, schema))
        for first, last in _open_relations(command)
    )


def _fits(token: Token, name: str) -> bool:
    known_parts = (token.name or HOLE).split(HOLE)
    return bool(re.fullmatch(".*".join(map(re.escape, known_parts)), name, re.DOTALL))


def leaves_one_relation_open(command: str) -> bool:
    return len(list(_open_relations(command))) == 1


def _open_relations(command: str) -> Iterator[tuple[Token, Token]]:
    """The first and last token of each relation's name that has a hole in it."""
    tokens, clauses = tokenize(command), [""]  # one for each depth of parentheses
    for index, token in enumerate(tokens[:-1]):
        key, previous = token.key, tokens[index - 1].key
        if key == "from" and (previous == "distinct" or clauses[-1] in _TAKE_FROM):
            continue
        if key in ("(", "["):
            clauses.append(previous if previous in _TAKE_FROM else "")
        elif key in (")", "]") and clauses[1:]:
            clauses.pop()
        elif key in _CLAUSES:
            clauses[-1] = key
        if key in _BEFORE_RELATION or (key in (",", "using") and clauses[-1] == "from"):
            dotted = index + 3 < len(tokens) and tokens[index + 2].key == "."
            last = tokens[index + (3 if dotted else 1)]
            if HOLE in (last.name or "") or HOLE in (tokens[index + 1].name or ""):
                yield tokens[index + 1], last


def is_open(command: str) -> bool:
    """Whether the command could be aimed at any table."""
    if names_no_column(command):
        return False
    return is_unknown(command) or on_table(command, "t") != command


def is_unknown(command: str) -> bool:
    """Whether it could be any statement at all."""
    return HOLE in opening(command)[0]


def with_arguments(command: str, using: Sequence[str]) -> str:
    return apply_edits(
        command,
        (
            Edit(token.start, token.end, f"({using[int(token.text[1:]) - 1]})")
            for token in tokenize(command)
            if token.kind == "parameter" and 0 < int(token.text[1:]) <= len(using)
        ),
    )


def _with_numbers(command: str) -> str:
    """Fill in a number that stands alone, where any will do. One inside a name stays a hole."""
    alone = (token for token in tokenize(command) if token.text == _ANY_NUMBER)
    numbered = apply_edits(command, (Edit(token.start, token.end, "1") for token in alone))
    return numbered.replace(_ANY_NUMBER, HOLE)


def _values_as_null(command: str) -> str:
    return apply_edits(
        command,
        (
            Edit(token.start, token.end, "NULL")
            for previous, token in itertools.pairwise(tokenize(command))
            if (token.key == HOLE and previous.key in _BEFORE_VALUE) or token.text == f"'{HOLE}'"
        ),
    )


def _limited(texts: Sequence[str]) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    return distinct if len(distinct) <= MAX_ALTERNATIVES else [*distinct[:MAX_ALTERNATIVES], HOLE]


def _combinations(parts: Sequence[Sequence[Token]], values: Values) -> list[tuple[str, ...]]:
    choices = itertools.product(*(_evaluate(part, values) for part in parts))
    return list(itertools.islice(choices, MAX_ALTERNATIVES + 1))


def _evaluate(tokens: Sequence[Token], values: Values) -> list[str]:
    parts = split_at(tokens, "||")
    if len(parts) > 1:
        return _limited(["".join(choice) for choice in _combinations(parts, values)])
    tokens = split_at(tokens, "::")[0]
    if not tokens:
        return [HOLE]
    if all(token.kind in ("string", "number") for token in tokens):
        return ["".join(token.value for token in tokens)]
    if (name := "".join(token.name or token.text for token in tokens)) in values:
        return list(values[name])
    if tokens[0].key == "(" and closing(tokens, 0) == len(tokens) - 1:
        return _evaluate(tokens[1:-1], values)
    if len(tokens) > 3 and tokens[1].key == "(" and closing(tokens, 1) == len(tokens) - 1:
        parts = split_at(tokens[2:-1], ",")
        if tokens[0].key == "coalesce" and len(parts) == 2 and "tg_name" in values:
            argument = "".join(token.name or token.text for token in parts[0])
            if re.fullmatch(r"tg_argv\[\d+]", argument):  # a trigger's arguments are all known
                return _evaluate(parts[argument not in values], values)
        choices = _combinations(parts, values)
        return _limited([_call(tokens[0].key, arguments) for arguments in choices])
    return [HOLE]


def _call(function: str, arguments: Sequence[str]) -> str:
    if function == "quote_ident":
        return quote(arguments[0])
    if function in ("quote_literal", "quote_nullable"):
        return literal(arguments[0])
    if function == "lower":
        return fold(arguments[0]) if arguments[0].isascii() else HOLE
    if function == "concat":
        return "".join(arguments)
    if function != "format":
        return HOLE
    position = 0

    def fill(match: re.Match[str]) -> str:
        nonlocal position
        if match[2] == "%":
            return "%"
        position = int(match[1]) if match[1] else position + 1
        value = arguments[position] if position < len(arguments) else HOLE
        return {"s": value, "I": quote(value), "L": literal(value)}[match[2]]

    return _FORMAT.sub(fill, arguments[0])
