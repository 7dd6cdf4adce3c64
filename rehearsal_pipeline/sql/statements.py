"""What kind of statement a text is, and which part of it PostgreSQL can resolve."""

from functools import lru_cache
from itertools import pairwise, takewhile

from rehearsal_pipeline.sql.edits import Edit, apply_edits, blank
from rehearsal_pipeline.sql.tokens import (
    Token,
    closing,
    identifiers,
    opening,
    split_at,
    tokenize,
    top_level,
)

_READS = frozenset({"select", "with", "values", "table", "("})
_WRITES = frozenset({"insert", "update", "delete", "merge"})


def is_query(sql: str) -> bool:
    """Whether it is a read or a write, and not a utility statement."""
    return opening(sql)[0] in _READS | _WRITES


def is_write(sql: str) -> bool:
    return any(token.key in _WRITES for _, token in top_level(tokenize(sql)))


@lru_cache(512)
def is_ordered(sql: str) -> bool:
    tokens = tokenize(inner_query(sql) or "")
    return any(token.key == "order" for _, token in top_level(tokens))


@lru_cache(512)
def joins_on_keys(sql: str) -> bool:
    """Whether it has several joins, each on an equality, so that their written order runs well."""
    keys = [token.key for token in tokenize(sql)]
    joins = [index for index, key in enumerate(keys) if key == "join"]
    parts = (keys[start + 1 : end] for start, end in pairwise([*joins, len(keys)]))
    conditions = (set(takewhile(lambda key: key not in ("where", ")"), part)) for part in parts)
    return len(joins) > 3 and all(
        "using" in c or ({"on", "="} <= c and "or" not in c) for c in conditions
    )


def prepares_session(sql: str) -> bool:
    """Whether later statements of the same file or body may need this one to have run."""
    keys = opening(sql)
    selects_into = keys[0] in _READS and inner_query(sql) != sql
    if selects_into or (keys[0] == "select" and "set_config" in opening(sql, 5)):
        return True
    return keys[0] in ("create", "drop", "alter", "set", "reset", "declare", "prepare")


@lru_cache(512)
def inner_query(sql: str) -> str | None:
    """The query in a statement, with everything around it blanked out to keep its offsets."""
    tokens = tokenize(sql)
    keys = [token.key for token in tokens] + [""]
    outer = list(top_level(tokens))
    if keys[0] in _READS | _WRITES:
        for index, token in outer:
            if token.key == "into" and keys[index - 1] not in ("insert", "merge", "."):
                end = next((t.start for i, t in outer if i > index and t.key == "from"), len(sql))
                return apply_edits(sql, [blank(token.start, end)])
        return sql
    if keys[:2] == ["copy", "("]:
        return _only(sql, tokens[2 : closing(tokens, 1)])
    if keys[0] == "explain":
        verbs = (_READS | _WRITES) - {"("}
        start = next((i for i, t in outer if t.key in verbs or t.key == "create"), len(tokens))
        explained = _only(sql, tokens[start:])
        return explained and inner_query(explained)
    if keys[0] in ("prepare", "declare") or (
        keys[0] == "create" and {"table", "view"} & set(keys[:6])
    ):
        start = next((i + 1 for i, t in outer if t.key in ("as", "for")), len(tokens))
        tail = {"data": 3 if "no" in keys[-3:] else 2} if "with" in keys[-4:] else {}
        if keys[start] in _READS | _WRITES:
            return _only(sql, tokens[start : len(tokens) - tail.get(keys[-2], 0)])
    return None


def _only(sql: str, tokens: list[Token]) -> str | None:
    return " " * tokens[0].start + sql[tokens[0].start : tokens[-1].end] if tokens else None


def copy_target(sql: str) -> str | None:
    """The table that a COPY ... FROM fills."""
    tokens = tokenize(sql)
    keys = [token.key for _, token in top_level(tokens)]
    if keys[:1] != ["copy"] or "from" not in keys:
        return None
    return sql[tokens[1].start : tokens[3 if keys[2] == "." else 1].end]


def copied_columns(sql: str) -> list[str]:
    """Those that a COPY of a table lists."""
    tokens = tokenize(sql)
    start = 4 if [token.key for token in tokens[2:3]] == ["."] else 2
    if [token.key for token in tokens[start : start + 1]] != ["("]:
        return []
    return [token.name for token in tokens[start : closing(tokens, start)] if token.name]


def created_name(sql: str) -> str | None:
    """The table or view that a statement makes from another's columns."""
    tokens = tokenize(sql)
    keys = [token.key for token in tokens]
    if keys[:1] != ["create"] or not {"table", "view"} & set(keys[:6]):
        return None
    at = next((i for i, key in enumerate(keys) if key in ("as", "(", "on", "with")), 0)
    return tokens[at - 1].name if {"*", "like", "table"} & set(keys[at:]) else None


def temporary_copy(sql: str) -> str | None:
    """The temporary table that a statement makes with another's columns, without naming them."""
    if not _is_temporary(sql):
        return None
    if opening(sql)[0] == "create":
        return created_name(sql)
    tokens = tokenize(sql)
    into = next(index for index, token in top_level(tokens) if token.key == "into")
    after = (t for t in tokens[into + 1 :] if t.key not in ("local", "temp", "temporary", "table"))
    has_star = any(token.key == "*" for _, token in top_level(tokens[:into]))
    return next((token.name for token in after), None) if has_star else None


def has_header(sql: str) -> bool:
    return opening(sql)[0] == "copy" and "header" in identifiers(sql)


def returning_as_select(sql: str) -> str:
    """A query with the columns that a write returns. Other statements stay as they are."""
    tokens = tokenize(sql)
    outer = list(top_level(tokens))
    returning = next((token for _, token in outer if token.key == "returning"), None)
    verb = next((index for index, token in outer if token.key in _WRITES), None)
    if returning is None or verb is None:
        return sql
    start = verb + (1 if tokens[verb].key == "update" else 2)
    stops = {"set", "using", "where", "returning", "(", "values", "select", "default", "overriding"}
    end = next(token.start for index, token in outer if index > start and token.key in stops)
    return f"SELECT {sql[returning.end :]}\nFROM {sql[tokens[start].start : end]}"


def call_arguments(sql: str, name: str) -> list[list[list[Token]]]:
    """The arguments of each call of a function or procedure in the text."""
    tokens = tokenize(sql)
    return [
        [list(part) for part in split_at(tokens[index + 2 : closing(tokens, index + 1)], ",")]
        for index, token in enumerate(tokens[:-1])
        if token.name == name and tokens[index + 1].key == "("
    ]


def call_as_select(sql: str) -> str:
    """The arguments of a CALL as a query, at the same offsets."""
    tokens = tokenize(sql)
    first = next((token for token in tokens if token.key == "("), tokens[-1])
    edits = [Edit(0, first.end, "SELECT".ljust(first.end)), blank(tokens[-1].start, len(sql))]
    edits += [blank(name.start, arrow.end) for name, arrow in pairwise(tokens) if arrow.key == "=>"]
    return apply_edits(sql, edits)


def shows_labels(sql: str) -> bool:
    """Whether the labels of the statement's query reach a client or a lasting object."""
    return has_header(sql) or not (opening(sql)[0] in ("copy", "explain") or _is_temporary(sql))


def _is_temporary(sql: str) -> bool:
    """Whether it creates something that goes when its session ends."""
    if not prepares_session(sql):
        return False
    keys = [token.key for _, token in top_level(tokenize(sql))]
    if keys[0] != "create":
        keys = keys[keys.index("into") :] if "into" in keys else []
    rest = [key for key in keys[1:] if key not in ("or", "replace", "local", "global")]
    return rest[:1] in (["temp"], ["temporary"]) and rest[1:2] not in (["from"], ["."])


def names_columns(sql: str) -> bool:
    """Whether the labels of its query become the columns of a table, a view or a cursor."""
    query = inner_query(sql)
    if query is None or opening(sql)[0] == "copy":
        return False
    if opening(sql)[0] == "explain":  # with ANALYZE, it runs what it explains
        keys = {token.key for _, token in top_level(tokenize(sql))}
        return bool(keys & {"create", "declare"}) or ("into" in keys and not is_write(sql))
    return query != sql
