"""Turn what drivers, tools and psql accept into what the server does, as reversible edits."""

import re
from functools import lru_cache

from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.tokens import Token, tokenize, top_level

_TYPED_LITERALS = frozenset({"interval", "date", "time", "timestamp", "timestamptz", "uuid"})
_PLACEHOLDER = re.compile(
    r"""%\(\w+\)s | %s\b | [:@][A-Za-z_]\w* | :'\w+' | \?\d* | [#$]\{[\w.]+\}
    | sqlc\.n?arg\(\s*'?\w+'?\s*\)""",
    re.VERBOSE,
)
_BEFORE_VALUE = frozenset(
    {"=", "<", ">", "<=", ">=", "<>", "!=", "(", ",", "+", "-", "*", "/", "||", "limit", "offset"}
    | {"like", "ilike", "between", "and", "or", "then", "else", "when", "select", "where", "in"}
)


def server_edits(sql: str) -> list[Edit]:
    tokens, edits = tokenize(sql), []
    if tokens[0].key == "\\":
        return _client_copy(tokens)
    numbers: dict[str, int] = {}
    numbered = any(token.kind == "parameter" for token in tokens)
    for index, token in enumerate(tokens[1:], 1):
        previous = tokens[index - 1]
        # pg_stat_statements puts parameters where the grammar takes only literals.
        if token.kind == "parameter" and previous.key in _TYPED_LITERALS:
            edits.append(Edit(previous.start, token.end, f"CAST({token.text} AS {previous.text})"))
        elif token.kind == "parameter" and tokens[index - 2].key == "extract":
            # The field is lost. The parameter must stay, or the others would be renumbered.
            stand_in = f"0 * {token.text}::integer + extract(epoch"
            edits.append(Edit(tokens[index - 2].start, token.end, stand_in))
        elif previous.key in _BEFORE_VALUE and not numbered:
            match = _PLACEHOLDER.match(sql, token.start)
            if match and not (edits and token.start < edits[-1].end):
                name = str(token.start) if match[0] in ("?", "%s") else match[0]
                number = numbers.setdefault(name, len(numbers) + 1)
                form = "(${})" if previous.key == "in" else "${}"
                edits.append(Edit(token.start, match.end(), form.format(number)))
    return edits


def _client_copy(tokens: list[Token]) -> list[Edit]:
    """psql's \\copy is a COPY through the connection."""
    edits = [Edit(tokens[0].start, tokens[0].end, " ")]
    at = next((i for i, token in top_level(tokens[:-1]) if token.key in ("from", "to")), None)
    if at is not None:
        end = at + 1 + (tokens[at + 1].key == "program")
        while end + 1 < len(tokens) and tokens[end + 1].start == tokens[end].end:
            end += 1  # a path without quotes
        stream = "STDIN" if tokens[at].key == "from" else "STDOUT"
        edits.append(Edit(tokens[at + 1].start, tokens[min(end, len(tokens) - 1)].end, stream))
    return edits


@lru_cache(512)
def for_server(sql: str) -> str:
    return apply_edits(sql, server_edits(sql))
