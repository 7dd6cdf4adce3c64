"""A query consumer, cut into the statements that it sends."""

from dataclasses import dataclass, replace

from rehearsal_pipeline.impact.analysis import Analysis
from rehearsal_pipeline.impact.resolution import Context
from rehearsal_pipeline.model.evidence import Consumer
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.statements import prepares_session, with_parameters
from rehearsal_pipeline.sql.tokens import opening

_UNDEFINED_NAME = ("42P01", "42883")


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
        failure = analysis.pair(sql, context).before.failure
        if failure and failure.sqlstate in _UNDEFINED_NAME and context.search_path is None:
            # Applications often set a search path that the query does not show.
            path = f'{quote(analysis.target.table.schema)}, "$user", public'
            wider = replace(context, search_path=path)
            context = context if analysis.pair(sql, wider).before.failure else wider
        pieces.append(Piece(statement, sql, context))
        if prepares_session(sql) or opening(sql, 6).count("set_config"):
            context = replace(context, prelude=(*context.prelude, sql))
    return pieces
