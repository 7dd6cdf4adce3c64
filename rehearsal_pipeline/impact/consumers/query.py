"""Judge a query: the SQL that a client sends, from a file, a log or the catalog."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.consumers.confirm import confirm_by_trials, is_about_names
from rehearsal_pipeline.impact.consumers.judgement import JudgeContext, Judgement
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.static.failing_before import failing_before
from rehearsal_pipeline.impact.static.other_readings import in_every_reading
from rehearsal_pipeline.impact.static.queries import QueryStatement, pieces_of
from rehearsal_pipeline.impact.static.rules.sqlc import star_covers
from rehearsal_pipeline.impact.static.temporary_copies import copy_for_others
from rehearsal_pipeline.impact.static.uses import uses_in
from rehearsal_pipeline.impact.types.recorded_values import hidden_arguments, hidden_literals
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import AFFECTED, Effect, StatementEffect, Use
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.queries.constants import has_lost_constants
from rehearsal_pipeline.sql.queries.templates import assignments
from rehearsal_pipeline.sql.sqlstates import UNDEFINED_COLUMN
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import identifiers, line_at, words

_EFFECT_OF_READING: dict[str, Effect] = {
    "names_column": "breaks",
    "shows_all": "changes",
    "clear": "unaffected",
    "unclear": "unknown",
}


def judge_query(context: JudgeContext, query: Consumer) -> Iterator[Judgement]:
    """A judgement for each statement, and for each doubt about the text as a whole."""
    analysis, target = context.analysis, context.analysis.target
    if query.dialect:
        yield _in_other_dialect(query, query.dialect, target)
        return
    statements = pieces_of(query, analysis)
    if "\\gexec" in query.definition:
        yield Judgement(Assessment("unknown", message("uses_gexec")), "reading")
    if any(words(text) & target.names for text in assignments(query.definition)):
        reason = message("column_name_in_variable", column=target.old)
        yield Judgement(Assessment("unknown", reason), "reading")
    for statement in statements:
        judgement = _judge_statement(context, statement, query)
        if judgement.assessment.effect == "unaffected" and _columns_losing_their_names(analysis):
            copying = copy_for_others(statement, statements, analysis)
            if copying != UNAFFECTED:
                judgement = Judgement(copying, "reading")
        assessment, line = judgement.assessment, statement.source.line
        if assessment.line or len(statements) > 1:
            assessment = assessment.starting_at(line)
        judgement = replace(judgement, assessment=assessment)
        if len(statements) > 1 or statement.name:
            effect = StatementEffect(
                name=statement.name,
                line=line,
                effect=assessment.effect,
                reason=assessment.about("statement"),
            )
            judgement = replace(judgement, statement=effect)
        yield judgement


def _in_other_dialect(query: Consumer, dialect: str, target: Target) -> Judgement:
    from rehearsal_pipeline.sql.code.dialects import read_foreign  # sqlglot is slow to import

    reading = read_foreign(query.definition, dialect, target.table.name, target.old, target.new)
    effect = _EFFECT_OF_READING[reading]
    if target.conversion and effect in AFFECTED:
        effect = "unknown"
    reason = message("read_in_other_dialect", reading=reading, column=target.old, dialect=dialect)
    return Judgement(Assessment(effect, reason), "reading")


def _judge_statement(
    context: JudgeContext, statement: QueryStatement, query: Consumer
) -> Judgement:
    analysis, target, sql = context.analysis, context.analysis.target, statement.sql
    pair = analysis.pair(sql, statement.context)
    assessment = analysis.statement(sql, statement.context)
    uses = frozenset(
        Use(how=how, line=statement.source.line + line_at(sql, offset) - 1)
        for how, offset in uses_in(pair.before, target)
    )
    if failure := pair.before.failure:
        if assessment.effect == "unaffected" and assessment.reason:
            return Judgement(assessment, "plan")
        if assessment.effect == "unknown" and not assessment.failure:
            return Judgement(assessment, "reading")
        if is_query(sql) or is_about_names(failure):
            failing = failing_before(
                assessment, failure, sql, query.origin, analysis.reach, context.not_loaded
            )
            return Judgement(failing, "plan")
    if (
        statement.is_sqlc
        and assessment.effect != "breaks"
        and star_covers(pair.before, _columns_losing_their_names(analysis))
    ):
        reason = message("sqlc_expands_star", column=target.old)
        return Judgement(Assessment("breaks", reason, Failure(UNDEFINED_COLUMN)), "plan", uses)
    if pair.before.tree is None and {"header", "match"} <= identifiers(sql):
        by_header = Assessment("unknown", message("matches_header", column=target.old))
        assessment = worst([assessment, by_header])
    if analysis.type_judge and (query.origin in ("query_log", "catalog") or query.is_captured):
        assessment = worst([assessment, hidden_literals(pair, analysis.type_judge, analysis.after)])
    if analysis.type_judge:
        has_stand_ins = has_lost_constants(statement.source.text)
        arguments = hidden_arguments(pair, analysis.type_judge, has_stand_ins=has_stand_ins)
        assessment = worst([assessment, arguments])
    agreed = in_every_reading(assessment, pair, analysis)
    if agreed is not assessment and assessment.effect in AFFECTED:  # a run takes one reading
        return Judgement(agreed, "plan", uses)
    trials = context.probes.of_statement(statement)
    return replace(confirm_by_trials(context, agreed, trials, sql, query), uses=uses)


def _columns_losing_their_names(analysis: CallAnalysis) -> set[tuple[int, int]]:
    return analysis.target.columns if analysis.target.only_renames else analysis.delta.columns
