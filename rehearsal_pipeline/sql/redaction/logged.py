"""Reduce a statement from `pg_stat_statements` to its shape, with no value or comment left."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from rehearsal_pipeline.sql.code.plpgsql import read_plpgsql
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.redaction.literals import (
    has_literals,
    values_in,
    with_parameters,
    without_comments,
)
from rehearsal_pipeline.sql.statements import inner_query, is_query, temporary_copy
from rehearsal_pipeline.sql.syntax import Unreadable
from rehearsal_pipeline.sql.tokens import (
    Token,
    body_of,
    closing,
    identifiers,
    opening,
    source_of,
    tokenize,
    top_level,
    words,
)

_LIST_ENDS = ([")"], ["]"])
_SHAPES_KEPT = 16_384  # more than a log usually holds
_VACUUM_OPTIONS = ("full", "freeze", "verbose", "analyze", "analyse")
_FORCING = ("force_quote", "force_not_null", "force_null")


@lru_cache(_SHAPES_KEPT)
def shape_of(text: str) -> str | None:
    """The statement without its values. None if it names no column, or they cannot be taken out.

    The server leaves the values in some utility statements, and in any statement whose entry it
    dropped between preparing and running it.
    """
    text = without_comments(text)
    verb = opening(text)[0]
    query = text if is_query(text) or verb == "call" else _query_in(text)
    if query:
        return with_parameters(query.strip())
    if temporary_copy(text) and not has_literals(text):  # made with LIKE, for one session
        return text
    if verb == "copy":
        return _table_copy(text)
    return _analysis(text) if verb in ("analyze", "analyse", "vacuum") else None


def _query_in(text: str) -> str | None:
    """The query inside a statement. A partition's FOR VALUES and a publication's FOR TABLE are
    none."""
    keys = [token.key for _, token in top_level(tokenize(text))]
    return None if keys[:1] == ["create"] and "as" not in keys else inner_query(text)


def view_made_by(text: str) -> str | None:
    """The name in a plain CREATE VIEW or CREATE MATERIALIZED VIEW."""
    if opening(text)[:2] not in (["create", "view"], ["create", "materialized"]):
        return None
    pairs = pairwise(tokenize(text))
    return next((name.name for name, after in pairs if after.key in ("as", "(", "with")), None)


def may_use_columns(text: str) -> bool:
    """Whether it runs code or a query. DDL is taken for a migration that has already run."""
    return opening(text)[0] in ("do", "call", "copy") or _query_in(text) is not None


def names_in_unread(text: str) -> set[str]:
    """What a statement without a shape may use. The DDL in a block counts as it does outside."""
    body = body_of(text) if opening(text)[0] == "do" else None
    if body is None:
        return words(text)
    try:
        fragments = read_plpgsql(body.value, ()).fragments
    except Unreadable:
        return words(text) | words(body.value)
    if any(fragment.kind == "dynamic" for fragment in fragments):
        return words(body.value)
    steps = (f.text for f in fragments if f.kind != "statement" or may_use_columns(f.text))
    return {name for step in steps for name in identifiers(step)}


def outline_of(text: str) -> tuple[str, ...]:
    """A key that is equal for statements that differ only in layout and in plain values."""
    body = body_of(text) if opening(text)[0] == "do" else None
    tokens = tokenize(body.value if body else text)
    runs_text = any(token.key == "execute" for token in tokens)
    kinds = () if runs_text else ("string", "number", "parameter")
    return tuple("$" if token.kind in kinds else token.key for token in tokens if token.key != ";")


def schemas_named(shape: str, table: str) -> set[str | None]:
    """The schemas with which the statement qualifies this table's name."""
    tokens = tokenize(shape)
    triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
    return {
        schema.name
        for index, (schema, dot, name) in enumerate(triples)
        if (dot.key, name.name) == (".", table)
        and tokens[index - 1].key in ("from", "join", "into", "update", "only", "using", ",")
    }


def with_lists_of_one(shape: str) -> str:
    """Cut each IN or VALUES list to one item, or each length in the log would be a new consumer."""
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
    """The first item of the list that the token at `index` opens. Empty if it opens none."""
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
    """The shape of a COPY: what names or matches columns, but no file, program or other option."""
    tokens = tokenize(text)
    at = next((i for i, token in top_level(tokens) if token.key in ("from", "to")), None)
    if at is None:
        return None
    stream = "STDIN" if tokens[at].key == "from" else "STDOUT"
    where = next((i for i, token in top_level(tokens) if token.key == "where"), len(tokens))
    options = list(_copy_options(tokens[at:where]))
    parts = [source_of(text, tokens[: at + 1]), stream]
    if options:
        parts.append(f"(FORMAT csv, {', '.join(options)})")
    shape = " ".join([*parts, source_of(text, tokens[where:])]).rstrip()
    # COPY takes no parameter, and NULL fits wherever a value does.
    values = values_in(shape) if has_literals(shape) else ()
    return apply_edits(shape, [Edit(value.start, value.end, "NULL") for value in values])


def _copy_options(tokens: Sequence[Token]) -> Iterator[str]:
    keys = [token.key for token in tokens] + [""]
    for index, key in enumerate(keys):
        if key == "header":
            yield "HEADER MATCH" if keys[index + 1].strip("'").lower() == "match" else "HEADER"
        elif key in _FORCING and keys[index + 1] == "(":
            listed = tokens[index + 2 : closing(tokens, index + 1)]
            yield f"{key.upper()} ({', '.join(token.text for token in listed if token.name)})"
        elif key == "force":  # the older syntax, whose list has no brackets
            start = index + (3 if keys[index + 1] == "not" else 2)
            end = start + 1
            while keys[end : end + 1] == [","]:
                end += 2
            if names := [token.text for token in tokens[start:end] if token.name]:
                yield f"{'_'.join(keys[index:start]).upper()} ({', '.join(names)})"


def _analysis(text: str) -> str | None:
    """The shape of an ANALYZE or a VACUUM that lists columns."""
    tokens = tokenize(text)
    start = closing(tokens, 1) + 1 if opening(text)[1] == "(" else 1
    while opening(source_of(text, tokens[start:]))[0] in _VACUUM_OPTIONS:
        start += 1
    tables = source_of(text, tokens[start:])
    return f"ANALYZE {tables}" if "(" in tables and not has_literals(tables) else None
