"""Take the values out of a statement that somebody ran, and keep what it means."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import Edit, apply_edits, character_offset
from rehearsal_pipeline.sql.syntax import index_of, try_parse, unwrap
from rehearsal_pipeline.sql.tokens import Token, tokenize

# Their arguments may be of any type, so a parameter there has none.
_TAKE_ANYTHING = re.compile(r"concat(_ws)?|format|count|to_jsonb?|jsonb?_(build_\w+|object_agg)")
_INTERVAL_FIELDS = frozenset({"year", "month", "day", "hour", "minute", "second", "to"})
_NUMBER_TAIL = re.compile(r"(?:_\d+)+(?:\.[\d_]*)?(?:[eE][-+]?\d+)?|[xXoObB][0-9A-Fa-f_]+")


def without_comments(text: str) -> str:
    """Remove the comments, in which tracing tools put request and user ids."""
    tokens = [token for token in tokenize(text) if token.key != "/*"]
    parts = [token.text for token in tokens[:1]]
    for previous, token in pairwise(tokens):
        gap = text[previous.end : token.start]
        parts += [" " if re.search(r"\S", gap) else gap, token.text]
    return "".join(parts).rstrip(";")


def has_literals(text: str) -> bool:
    return any(token.kind in ("string", "number") for token in tokenize(text))


def with_parameters(sql: str) -> str | None:
    """The SQL as pg_stat_statements would show it. None if it has literals and does not parse."""
    keywords = _keywords_left_behind(sql)
    if not (has_literals(sql) or keywords):
        return sql
    if (nodes := _nodes(sql)) is None:
        return None if has_literals(sql) else sql
    constants = {character_offset(sql, node.location) for node in nodes[pb.A_Const]}
    found = [*_values(sql, nodes), *(token for token in keywords if token.start in constants)]
    values = enumerate(sorted(found, key=lambda token: token.start), _last_parameter(sql) + 1)
    return apply_edits(sql, (Edit(v.start, v.end, _spaced(sql, v, f"${n}")) for n, v in values))


def _keywords_left_behind(sql: str) -> list[Token]:
    """The server takes NULL, TRUE, FALSE and the field of EXTRACT out of a grouped expression,
    and not out of its repetition. The two have to match."""
    tokens = tokenize(sql)
    keys = {token.key for token in tokens}
    if keys.isdisjoint(("group", "distinct")) or not any(t.kind == "parameter" for t in tokens):
        return []
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    fields = [field for a, b, field in triples if (a.key, b.key) == ("extract", "(")]
    has_lost_one = any(field.kind == "parameter" for field in fields)
    spelled = [field for field in fields if has_lost_one and field.kind == "word"]
    return [*spelled, *(token for token in tokens if token.key in ("null", "true", "false"))]


def with_typed_parameters(sql: str, kept: Collection[str]) -> str | None:
    """Each parameter has its literal's type, so that the statement resolves as it did.

    A literal in `kept` stays. None if the statement cannot be read.
    """
    if (nodes := _nodes(sql)) is None:
        return None
    tokens, first = tokenize(sql), _last_parameter(sql) + 1
    index_at = {token.start: index for index, token in enumerate(tokens)}
    type_before = dict(_typed_literals(sql, nodes))
    untyped = set(_arguments_of_any_type(sql, nodes))
    # PostgreSQL matches these clauses with the select list, so equal values must stay equal.
    repeats = any(token.key in ("group", "distinct") for token in tokens)
    numbers: dict[object, int] = {}
    edits = []
    for value in (value for value in _values(sql, nodes) if value.value not in kept):
        at, start, end = index_at[value.start], value.start, value.end
        kind = _type_of_number(value.text) if value.kind == "number" else ""
        if value.start in untyped:
            kind = kind or "text"
        if value.start in type_before:
            start, end = type_before[value.start], _end_of_interval(tokens, at, end)
            kind = f"{sql[start : value.start].strip()}{sql[value.end : end]}"
        context = kind or tuple(token.key for token in tokens[max(at - 2, 0) : at])
        key = (value.text, context) if repeats else value.start
        number = numbers.setdefault(key, first + len(numbers))
        text = f"CAST(${number} AS {kind})" if kind else f"${number}"
        edits.append(Edit(start, end, _spaced(sql, value._replace(start=start, end=end), text)))
    return apply_edits(sql, edits)


def values_in(sql: str) -> Iterator[Token]:
    """The literals that are values. If the statement does not parse, that is all of them."""
    nodes = _nodes(sql)
    return literals_in(sql) if nodes is None else _values(sql, nodes)


def literals_in(sql: str) -> Iterator[Token]:
    """Each literal as one token, though the lexer splits `.5`, `1_000`, `0x1F` and a continued
    string."""
    pending: Token | None = None
    for token in tokenize(sql):
        if pending and token.start < pending.end:
            continue
        if pending and pending.kind == token.kind == "string":
            pending = pending._replace(text=sql[pending.start : token.end], end=token.end)
            continue
        if pending:
            yield pending
        pending = token if token.kind == "string" else None
        if token.kind == "number":
            start = token.start - 1 if sql.endswith(".", 0, token.start) else token.start
            tail = _NUMBER_TAIL.match(sql, token.end)
            end = tail.end() if tail else token.end
            pending = Token("number", sql[start:end], start, end)
    if pending:
        yield pending


def _nodes(sql: str) -> dict[type, list[Any]] | None:
    tree = parse_normalised(sql)
    return None if tree is None else index_of(tree)


def parse_normalised(sql: str) -> Any:
    """The tree, even if parameters stand where the grammar takes only a string: `interval $1`."""
    if (tree := try_parse(sql)) is not None or "$" not in sql:
        return tree
    parameters = (token for token in tokenize(sql) if token.kind == "parameter")
    strings = (Edit(p.start, p.end, "''".ljust(len(p.text))) for p in parameters)
    return try_parse(apply_edits(sql, strings))


def _last_parameter(sql: str) -> int:
    return max((int(t.text[1:]) for t in tokenize(sql) if t.kind == "parameter"), default=0)


def _spaced(sql: str, replaced: Token, text: str) -> str:
    """Pad a parameter with spaces where it replaces a quote that touched a word."""
    before = " " if sql[replaced.start - 1 : replaced.start].isalnum() else ""
    after = " " if sql[replaced.end : replaced.end + 1].isalnum() else ""
    return f"{before}{text}{after}"


def _values(sql: str, nodes: dict[type, list[Any]]) -> Iterator[Token]:
    """Every string, and every number that is not a part of the grammar."""
    structural = {node.location for node in _structural_numbers(nodes)}
    constants = {
        character_offset(sql, node.location)
        for node in nodes[pb.A_Const]
        if node.location >= 0 and node.location not in structural
    }
    # A negative number starts at its sign, and brackets may stand between the two.
    signs = {}
    for token, following in pairwise(tokenize(sql)):
        if token.start in constants and token.key in ("-", "("):
            constants.add(following.start)
            if token.key == "-":
                signs[following.start] = token.start
    for found in literals_in(sql):
        if found.kind == "string" or found.start in constants:
            start = signs.get(found.start, found.start)
            yield found._replace(text=sql[start : found.end], start=start)


def _structural_numbers(nodes: dict[type, list[Any]]) -> Iterator[pb.A_Const]:
    """Type modifiers, and the positions of columns in ORDER BY, GROUP BY and DISTINCT ON."""
    pending = [modifier for name in nodes[pb.TypeName] for modifier in name.typmods]
    grouped = []
    for select in nodes[pb.SelectStmt]:
        pending += [*select.distinct_clause, *(item.sort_by.node for item in select.sort_clause)]
        grouped += select.group_clause
    for item in grouped:
        grouped += [*item.grouping_set.content, *item.row_expr.args]
    for node in map(unwrap, [*pending, *grouped]):
        if isinstance(node, pb.A_Const) and node.HasField("ival"):
            yield node


def _typed_literals(sql: str, nodes: dict[type, list[Any]]) -> Iterator[tuple[int, int]]:
    """For each literal such as `date '2024-01-01'`, the offsets of its string and of its type."""
    for cast in nodes[pb.TypeCast]:
        kind, value = cast.type_name.location, cast.arg.a_const.location
        if cast.arg.HasField("a_const") and 0 <= kind < value:
            yield character_offset(sql, value), character_offset(sql, kind)


def _arguments_of_any_type(sql: str, nodes: dict[type, list[Any]]) -> Iterator[int]:
    for call in nodes[pb.FuncCall]:
        if _TAKE_ANYTHING.fullmatch(call.funcname[-1].string.sval):
            constants = (node.a_const for node in call.args if node.HasField("a_const"))
            yield from (character_offset(sql, constant.location) for constant in constants)


def _end_of_interval(tokens: Sequence[Token], index: int, end: int) -> int:
    for token in tokens[index + 1 : index + 4]:
        if token.key not in _INTERVAL_FIELDS:
            break
        end = token.end
    return end


def _type_of_number(text: str) -> str:
    digits = text.lstrip("- ")
    try:
        size = int(digits) if digits.isdigit() else int(digits, 0)
    except ValueError:
        return "numeric"
    if size < 2**31:
        return "integer"
    return "bigint" if size < 2**63 else "numeric"
