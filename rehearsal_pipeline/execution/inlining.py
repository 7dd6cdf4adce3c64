"""See through a function that only computes one expression under the session's own settings."""

import re

from rehearsal_pipeline.sandbox.schema import Routine, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import is_expression
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.tokens import closing, source_of, split_at, tokenize

_KEEPS_THE_SETTINGS = """SELECT FROM pg_catalog.pg_proc
    WHERE proconfig IS NOT NULL AND NOT proisstrict AND oid = $1
      AND NOT EXISTS (SELECT FROM unnest(proconfig) s
        WHERE s <> split_part(s, '=', 1) || '=' || current_setting(split_part(s, '=', 1), true))"""


def transparent(session: Session, schema: Schema) -> list[Routine]:
    return [
        routine
        for routine in schema.routines.values()
        if routine.language == "sql" and routine.source.startswith("SELECT ")
        if re.search(r"\n SET ", routine.definition) and "select" not in routine.source[6:].lower()
        if is_expression(routine.source[6:])
        if session.execute(_KEEPS_THE_SETTINGS, [str(routine.oid)])
    ]


def inlined(value: str, routines: list[Routine]) -> str:
    """`value` is as PostgreSQL prints it: a call of one of them, perhaps inside a cast."""
    tokens = tokenize(value)
    start = 1 if tokens[0].key == "(" else 0
    name = [token.name for token in tokens[start : start + 3 : 2]]
    found = [each for each in routines if [each.schema, each.name] == name]
    if len(found) != 1 or [token.key for token in tokens[start + 3 : start + 4]] != ["("]:
        return value
    end = closing(tokens, start + 3)
    arguments = [source_of(value, each) for each in split_at(tokens[start + 4 : end], ",")]
    body = found[0].source.removeprefix("SELECT ")
    places = (token for token in tokenize(body) if re.fullmatch(r"\$\d+", token.text))
    body = apply_edits(body, [Edit(t.start, t.end, arguments[int(t.text[1:]) - 1]) for t in places])
    is_cast = start and [token.key for token in tokens[end + 1 : end + 3]] == [")", "::"]
    call = body if is_cast else f"({body})::{found[0].result}"
    return apply_edits(value, [Edit(tokens[start].start, tokens[end].end, call)])
