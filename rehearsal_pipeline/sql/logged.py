"""Reduce a statement from `pg_stat_statements` to its shape, with no value or comment left."""

import re
from itertools import pairwise

import postgast

from rehearsal_pipeline.sql.statements import inner_query, is_query
from rehearsal_pipeline.sql.tokens import opening, source_of, tokenize, top_level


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
        shape = str(postgast.normalize(query.strip()))
    except postgast.PgQueryError:
        return None
    return None if any(token.kind == "string" for token in tokenize(shape)) else shape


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
