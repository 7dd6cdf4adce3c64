"""Take the values and comments out of SQL that a catalog recorded as somebody ran it."""

import re
from collections.abc import Collection

from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.names import dollar_quote, literal
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.redaction.literals import (
    literals_in,
    values_in,
    with_typed_parameters,
    without_comments,
)
from rehearsal_pipeline.sql.statements import inner_query, is_query
from rehearsal_pipeline.sql.tokens import body_of, opening, scan

# It is no statement in any dialect, so its consumer is unknown.
WITHHELD = "(a statement that cannot be shown without its values)"
# These tell nothing about anyone, and much about what a statement does.
_VOCABULARY = frozenset(
    {"", "0", "1", "epoch", "second", "minute", "hour", "day", "week", "month", "quarter", "year"}
)


def without_values(
    text: str, dialect: str | None, names: Collection[str], columns: set[str]
) -> str:
    """Take the values out. A literal stays if it is one of the schema's `names`, or names
    `columns`."""
    kept = {v.value for v in literals_in(text) if v.value in names} | columns | _VOCABULARY
    if dialect:
        from rehearsal_pipeline.sql.code.dialects import with_literals_replaced

        found = with_literals_replaced(text, dialect, kept, lambda v: _stand_in(v, columns))
        return WITHHELD if found is None else found
    if "\\'" in text and any(token.key == "\\" for token in scan(text)):
        return WITHHELD  # where its strings end depends on a setting
    statements = [statement.text for statement in script.split(text, inline_data=False)]
    cleaned = (_statement(without_comments(sql), kept, columns) for sql in statements)
    return ";\n".join(filter(None, cleaned))


def _statement(sql: str, kept: Collection[str], columns: set[str]) -> str:
    keys = opening(sql)
    if keys[0] == "do" and (body := body_of(sql)):
        if any(found.value not in kept for found in literals_in(body.value)):
            return WITHHELD
        code = dollar_quote(without_comments(body.value))
        return apply_edits(sql, [Edit(body.start, body.end, code)])
    if all(found.value in kept for found in literals_in(sql)):
        return sql
    if keys[0] == "set":
        return sql if {"search_path", "schema", "role"} & set(keys) else ""
    takes_parameters = is_query(sql) or keys[0] == "call" or ("table" in keys and "create" in keys)
    query = inner_query(sql)
    if query or keys[0] == "call":
        runnable = for_server(sql if takes_parameters else (query or "").strip())
        if shape := with_typed_parameters(runnable, kept):
            return shape
    if "\\'" in sql:
        return WITHHELD
    edits = (
        Edit(v.start, v.end, _stand_in(v.value, columns) if v.kind == "string" else "1")
        for v in values_in(sql)
        if v.value not in kept
    )
    return apply_edits(sql, edits)


def _stand_in(value: str, columns: set[str]) -> str:
    spelled = set(re.findall(r"\w+", value.lower()))
    return literal(" ".join(["...", *sorted(name for name in columns if name.lower() in spelled)]))
