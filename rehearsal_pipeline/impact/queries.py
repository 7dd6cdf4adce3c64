"""A query consumer, cut into the statements that it sends."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from rehearsal_pipeline.impact.analysis import Analysis
from rehearsal_pipeline.impact.resolution import Context
from rehearsal_pipeline.model.evidence import Consumer
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.placeholders import for_server
from rehearsal_pipeline.sql.statements import prepares_session
from rehearsal_pipeline.sql.tokens import opening


@dataclass(frozen=True)
class Piece:
    statement: script.Statement
    sql: str  # with its placeholders as PostgreSQL spells them
    context: Context


@lru_cache(512)
def statements_of(text: str) -> tuple[script.Statement, ...]:
    # Files of named queries, as sqlc and yesql read them, need no semicolons.
    separated = re.sub(r"(?m)^-- name:", ";--name:", text)
    return tuple(
        statement
        for statement in script.split(separated, inline_data=False)
        if opening(statement.text)[0] not in script.TRANSACTION_CONTROL
        and (not statement.is_psql_command or opening(statement.text)[1] == "copy")
    )


def pieces_of(consumer: Consumer, analysis: Analysis) -> list[Piece]:
    """Each statement stands alone, after the temporary tables and settings that precede it."""
    pieces: list[Piece] = []
    context = Context()
    for statement in statements_of(consumer.definition):
        sql = for_server(statement.text)
        context = analysis.findable(sql, context)
        pieces.append(Piece(statement, sql, context))
        if prepares_session(sql):
            context = replace(context, prelude=(*context.prelude, sql))
    return pieces
