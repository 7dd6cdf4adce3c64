"""Add to the evidence what the judgement is to take on trust, each with its blind spot."""

from rehearsal_pipeline.findings.accepting import accepted_dynamic_sql
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, in_order
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.snapshot import LogReading
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.sql.files.accepting import standing_acceptance
from rehearsal_pipeline.stages.evidence.gaps import blind_spot
from rehearsal_pipeline.stages.evidence.queries.idle_queries import (
    LogHistory,
    idle_gaps,
    idle_queries,
)
from rehearsal_pipeline.stages.evidence.queries.query_log import reading_of
from rehearsal_pipeline.workspace.settings import Settings


def with_idle_queries(
    evidence: Evidence, calls: dict[Consumer, int], log: QueryLog | None, history: LogHistory
) -> tuple[Evidence, LogReading | None]:
    """Also gives the log's counters, which later evidence is compared with."""
    if log is None:
        return evidence, None
    now, days = reading_of(log, {c.id for c in calls}), evidence.policy.evidence.idle_days
    forgotten = (c.id for c, number in calls.items() if not number and c.id in history.consumers)
    ids = [*now.counters, *forgotten]
    idle = idle_queries(ids, now, log, history.readings, days)
    gaps = in_order([*evidence.gaps, *idle_gaps(idle, now, days)])
    return evidence.model_copy(update={"idle": idle, "gaps": gaps}), now


def with_unread_sql(
    evidence: Evidence, request: Request, settings: Settings, reaches: list[Reach]
) -> Evidence:
    """The functions in reach whose dynamic SQL a comment or the settings accept."""
    acceptances = [*request.accepts, *map(standing_acceptance, settings.accept)]
    dynamic = {
        routine.qualified
        for reach in (reaches if acceptances else ())
        for routine in reach.reached_routines
        if any(fragment.kind == "dynamic" for fragment in reach.code(routine.oid).fragments)
    }
    accepted = {
        name: acceptance
        for name in sorted(dynamic)
        if (acceptance := accepted_dynamic_sql(name, acceptances, evidence.policy))
    }
    gaps = (
        blind_spot(
            "accepted_dynamic_sql",
            message("gap_accepted_dynamic_sql", function=name, because=acceptance.reason),
        )
        for name, acceptance in accepted.items()
    )
    by_id = {f"function:{name}": acceptance for name, acceptance in accepted.items()}
    return evidence.model_copy(
        update={"unread_sql": by_id, "gaps": in_order([*evidence.gaps, *gaps])}
    )
