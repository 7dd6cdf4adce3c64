"""Reduce a statement from `pg_stat_statements` to its shape, with no value or comment left."""

import re
from collections.abc import Sequence
from itertools import pairwise

from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.statements import inner_query, is_query
from rehearsal_pipeline.sql.syntax import Unreadable, normalize
from rehearsal_pipeline.sql.tokens import Token, closing, opening, source_of, tokenize, top_level

_LIST_ENDS = ([")"], ["]"])


def shape_of(text: str) -> str | None:
    """None for a statement that names no column, or whose values cannot be taken out."""
    text = _without_comments(text)
    if not text or is_query(text):
        return text or None
    # The server leaves the literals in utility statements.
    query = text if opening(text)[0] == "call" else inner_query(text)
    if query is None:
        return _table_copy(text)
    try:
        shape = normalize(query.strip())
    except Unreadable:
        return None
    return None if any(token.kind == "string" for token in tokenize(shape)) else shape


def with_lists_of_one(shape: str) -> str:
    """The log keeps each length of an IN or VALUES list apart, and each would be a new consumer."""
    tokens, edits, numbers = tokenize(shape), list[Edit](), dict[str, int]()
    forms = ["$" if token.kind == "parameter" else token.key for token in tokens]
    repeats: dict[int, int] = {}  # where each run of repeated items starts, and ends
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if index in repeats:
            index = repeats[index]
            edits.append(Edit(token.start, tokens[index - 1].end, ""))
            continue
        if token.kind == "parameter":
            number = numbers.setdefault(token.text, len(numbers) + 1)
            edits.append(Edit(token.start, token.end, f"${number}"))
        elif "$" in forms[first := _first_item(tokens, forms, index)]:
            again, end = [",", *forms[first]], first.stop
            while forms[end : end + len(again)] == again:
                end += len(again)
            if end > first.stop and (token.key == "values" or forms[end : end + 1] in _LIST_ENDS):
                repeats[first.stop] = end
        index += 1
    return apply_edits(shape, edits)


def _first_item(tokens: Sequence[Token], forms: list[str], index: int) -> slice:
    """Of the list that the token at `index` opens, if it opens one."""
    if forms[index : index + 2] == ["values", "("]:
        return slice(index + 1, closing(tokens, index + 1) + 1)
    for opener in (["in", "("], ["any", "(", "array", "["]):
        if forms[index : index + len(opener)] == opener:
            start, depth = index + len(opener), 0
            for end in range(start, len(forms)):
                depth += (forms[end] in ("(", "[")) - (forms[end] in (")", "]"))
                if depth < 0 or (depth == 0 and forms[end] == ","):
                    return slice(start, end)
    return slice(0, 0)


def _table_copy(text: str) -> str | None:
    tokens = tokenize(text)
    at = next((i for i, token in top_level(tokens) if token.key in ("from", "to")), None)
    if tokens[0].key != "copy" or at is None:
        return None
    stream = "STDIN" if tokens[at].key == "from" else "STDOUT"
    header = " (FORMAT csv, HEADER)" if any(t.key == "header" for t in tokens[at:]) else ""
    return f"{source_of(text, tokens[: at + 1])} {stream}{header}"


def _without_comments(text: str) -> str:
    """Tracing tools put request and user ids there, and the server keeps the first it saw."""
    tokens = tokenize(text)
    parts = [token.text for token in tokens[:1]]
    for previous, token in pairwise(tokens):
        gap = text[previous.end : token.start]
        parts += [" " if re.search(r"\S", gap) else gap, token.text]
    return "".join(parts).rstrip(";")
