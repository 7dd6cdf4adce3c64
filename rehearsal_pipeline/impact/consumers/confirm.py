"""Put what reading a consumer says to the test, by running it on both sides of the change."""

from collections.abc import Iterable
from dataclasses import replace

from rehearsal_pipeline.impact.consumers.judgement import JudgeContext, Judgement
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.static.failing_before import failing_before
from rehearsal_pipeline.impact.static.unresolved import fails_in_production
from rehearsal_pipeline.impact.trials.arguments import Trial
from rehearsal_pipeline.impact.trials.compare import Comparison
from rehearsal_pipeline.impact.trials.runs import TrialRuns, run_trials
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import AFFECTED, Effect
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import (
    DUPLICATE_COLUMN,
    DUPLICATE_FUNCTION,
    DUPLICATE_OBJECT,
    DUPLICATE_SCHEMA,
    DUPLICATE_TABLE,
    OF_ROWS,
    SYNTAX_OR_NAME_CLASS,
)
from rehearsal_pipeline.sql.tokens import identifiers

_DUPLICATES = (
    DUPLICATE_SCHEMA,
    DUPLICATE_TABLE,
    DUPLICATE_COLUMN,
    DUPLICATE_OBJECT,
    DUPLICATE_FUNCTION,
)


def confirm_by_trials(
    context: JudgeContext,
    assessment: Assessment,
    trials: Iterable[Trial],
    sql: str = "",
    query: Consumer | None = None,
) -> Judgement:
    """`sql` is the text that the trials run, and `query` the consumer that sends it, if any."""
    target = context.analysis.target
    runs = run_trials(
        context.before,
        context.after,
        trials,
        stop_at_match=assessment.effect == "unaffected" and not context.is_whole_migration,
        look_for_failure=assessment.effect == "breaks" or context.is_whole_migration,
        # What a lost constraint now lets through is reported on that constraint.
        ignore_earlier_failures=target.already_applied or not target.only_renames,
    )
    difference = runs.difference
    may_be_ours = difference and context.is_whole_migration and _refuses_our_values(difference)
    if difference and may_be_ours and assessment.effect not in AFFECTED:
        reason = assessment.reason if assessment.effect == "unknown" else None
        reason = reason or message("fails_for_our_values", what=difference.what)
        return Judgement(replace(assessment, effect="unknown", reason=reason), "rows")
    if difference and (difference.outcome == "breaks" or assessment.effect != "breaks"):
        return Judgement(_with_difference(assessment, difference), "rows")
    if assessment.effect in AFFECTED:
        if assessment.inherited and runs.outcomes == {"same"}:
            return Judgement(assessment.as_unknown(message("doubt_runs_were_equal")), "rows")
        return Judgement(assessment, "plan")
    if failure := _failure_of_every_run(assessment, runs, sql):
        origin = query.origin if query else "database"
        failing = failing_before(
            assessment, failure, sql, origin, context.analysis.reach, context.not_loaded
        )
        if failing.effect != "unaffected":
            return Judgement(failing, "rows")
        if query:
            return Judgement(failing, "plan")
    # A run on rows that the migration has written shows at least that nothing fails.
    outcomes = runs.outcomes | ({"same"} if "other_rows" in runs.outcomes else set())
    if outcomes & assessment.cleared_by:
        assessment = UNAFFECTED
    if assessment.effect == "unknown":
        return Judgement(assessment, "reading")
    return Judgement(assessment, "rows" if runs.matched else "plan")


def is_about_names(failure: Failure) -> bool:
    """As opposed to the rows, our made-up values, or DDL that has been run once already."""
    return failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS) and failure.sqlstate not in _DUPLICATES


def _refuses_our_values(run: Comparison) -> bool:
    return bool(run.failure and run.has_our_values and run.failure.sqlstate.startswith(OF_ROWS))


def _with_difference(assessment: Assessment, run: Comparison) -> Assessment:
    """A run has confirmed what reading found, or settled what it left open."""
    effect: Effect = "breaks" if run.outcome == "breaks" else "changes"
    if effect == assessment.effect == "breaks":
        return replace(assessment, failure=assessment.failure or run.failure)
    if effect == assessment.effect:
        return assessment
    settled = replace(assessment, effect=effect, failure=run.failure, doubt=None)
    if assessment.effect == "unaffected" or assessment.reason in (None, run.what):
        return replace(settled, reason=run.what)
    if run.failure and run.failure == assessment.doubted_failure:  # the reason has it already
        return settled
    return replace(settled, seen_in_run=run.what)


def _failure_of_every_run(assessment: Assessment, runs: TrialRuns, sql: str) -> Failure | None:
    """If a name stops each run on both sides, and our made-up arguments are not to blame."""
    failures = [run.failure for run in runs.comparisons if run.failure and not run.failure.raised]
    if not failures or len(failures) < len(runs.comparisons):
        return None
    if not all(map(is_about_names, failures)):
        return None
    # Dynamic SQL, and a doubt that reading found without an error, may well rest on an argument.
    may_rest_on_arguments = assessment.effect != "unaffected" or "execute" in identifiers(sql)
    if may_rest_on_arguments and not assessment.failure:
        return None
    # A run may stop at one fault, while reading found another.
    return next((f for f in failures if not fails_in_production(f, sql)), failures[0])
