"""The effect on a consumer that fails before the change: broken already, or only broken here?"""

from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.not_loaded import NotLoaded
from rehearsal_pipeline.impact.resolve.assessment import Assessment, worst
from rehearsal_pipeline.impact.resolve.reasons import error_of
from rehearsal_pipeline.impact.static.unresolved import ABOUT_A_COLUMN, fails_in_production
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Origin
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import (
    INSUFFICIENT_PRIVILEGE,
    INVALID_SCHEMA_NAME,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.tokens import identifiers

_NOT_IN_THE_SOURCE = (UNDEFINED_TABLE, INVALID_SCHEMA_NAME)


def failing_before(
    assessment: Assessment,
    failure: Failure,
    sql: str,
    origin: Origin,
    reach: Reach,
    not_loaded: NotLoaded,
) -> Assessment:
    """`assessment` is what its text shows."""
    is_lost = not_loaded.explain(failure)
    error = error_of(failure, identifiers(sql))
    may_work = origin == "query_log" or is_lost  # what is in the log has run
    has_no_other_fault = assessment.is_stale or assessment.effect == "unaffected"
    if fails_in_production(failure, sql) and has_no_other_fault and not may_work:
        return Assessment("already_broken", message("fails_already", error=error), failure)
    if origin == "catalog" and not reach.reaches_query(sql):
        # The catalog ties it to the table, in a way that its text does not show.
        assessment = worst([assessment, Assessment("unknown", failure=failure)])
    if assessment.effect == "unaffected":
        return Assessment("unaffected", message("cannot_run_and_is_clear", error=error), failure)
    if assessment.failure is None:
        return assessment
    if assessment.effect == "breaks" and assessment.failure.sqlstate in ABOUT_A_COLUMN:
        return assessment  # PostgreSQL misses the column before it comes to the other fault
    if failure.sqlstate == INSUFFICIENT_PRIVILEGE:
        reason = message("needs_refused_privilege")
    elif is_lost:
        reason = message("uses_object_not_loaded", error=error)
    elif failure.sqlstate in _NOT_IN_THE_SOURCE:
        reason = message("uses_object_not_in_source", error=error)
    else:
        reason = message("cannot_run_as_given", error=error)
    return Assessment("unknown", reason, failure)
