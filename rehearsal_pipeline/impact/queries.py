"""A query consumer, cut into the statements that it sends."""

from dataclasses import dataclass, replace

from rehearsal_pipeline.impact.analysis import Analysis
from rehearsal_pipeline.impact.resolution import Context
from rehearsal_pipeline.model.evidence import Consumer
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.statements import prepares_session, with_parameters
from rehearsal_pipeline.sql.tokens import opening


@dataclass(frozen=True)
class Piece:
    statement: script.Statement
    sql: str  # with its placeholders as PostgreSQL spells them
    context: Context


def statements_of(text: str) -> list[script.Statement]:
    return [
        statement
        for statement in script.split(text, inline_data=False)
        if not statement.is_psql_command
        and opening(statement.text)[0] not in script.TRANSACTION_CONTROL
    ]


def pieces_of(consumer: Consumer, analysis: Analysis) -> list[Piece]:
    """Each statement stands alone, after the temporary tables and settings that precede it."""
    pieces: list[Piece] = []
    context = Context()
    for statement in statements_of(consumer.definition):
        sql = with_parameters(statement.text)
        context = analysis.findable(sql, context)
        pieces.append(Piece(statement, sql, context))
        if prepares_session(sql) or opening(sql, 6).count("set_config"):
            context = replace(context, prelude=(*context.prelude, sql))
    return pieces
