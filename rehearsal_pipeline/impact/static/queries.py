"""A query consumer, cut into the statements that it sends."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from rehearsal_pipeline.impact.resolve.resolution import Context, type_oids
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.statements import prepares_session
from rehearsal_pipeline.sql.tokens import opening

# As sqlc, yesql and pgtyped name a query. Only sqlc follows the name with a command.
_HEADER = re.compile(r"(?:--|/\*)\s*(?:name:|@name)\s*([\w-]+)(?:[ \t]+:(\w+))?")


@dataclass(frozen=True)
class QueryStatement:
    """One statement of a query, ready to be resolved and run."""

    source: script.Statement  # as it is written
    sql: str  # with its placeholders as PostgreSQL spells them
    context: Context
    name: str | None = None  # that a comment above it gives
    is_sqlc: bool = False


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


def is_of_sqlc(text: str) -> bool:
    header = _HEADER.search(text)
    return bool(header and header[2])


def pieces_of(consumer: Consumer, analysis: CallAnalysis) -> list[QueryStatement]:
    """Each statement stands alone, after the temporary tables and settings that precede it."""
    resolved: list[QueryStatement] = []
    context, end = Context(), 0
    for statement in statements_of(consumer.definition):
        headers = list(_HEADER.finditer(consumer.definition, end, statement.start))
        end = statement.start + len(statement.text)
        name, command = headers[-1].groups() if headers else (None, None)
        if consumer.origin == "query_file" and consumer.name:  # the consumer has the name
            name = None
        sql = for_server(statement.text)
        context = analysis.findable(sql, context)
        resolved += (
            QueryStatement(statement, sql, each, name, is_sqlc=command is not None)
            for each in _as_logged_roles(consumer, sql, context, analysis)
        )
        if prepares_session(sql):
            context = replace(context, prelude=(*context.prelude, sql))
    return resolved


def _as_logged_roles(
    consumer: Consumer, sql: str, context: Context, analysis: CallAnalysis
) -> list[Context]:
    """Only the rules of a whole migration ask who runs a statement. A column's rules do not."""
    if not consumer.roles or analysis.target.old:
        return [context]
    contexts = (replace(context, role=role) for role in consumer.roles)
    return list(dict.fromkeys(c if _may_run(sql, c, analysis) else context for c in contexts))


def _may_run(sql: str, context: Context, analysis: CallAnalysis) -> bool:
    """A dump may lack the role or its grants. As that role, every run would fail on both sides."""
    resolution = analysis.pair(sql, context).before
    if resolution.failure:
        return False
    with context.entered(analysis.before):
        if analysis.before.value("SELECT current_user") != context.role:
            return False
        values = [None] * len(resolution.parameter_types)
        types = type_oids(analysis.before, context.guesses)
        with analysis.before.scratch():
            return not analysis.before.run(f"EXPLAIN {sql}", values, types=types).failure
