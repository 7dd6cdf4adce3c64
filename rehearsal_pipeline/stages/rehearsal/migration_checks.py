"""Rehearse a team's own migration and its down script. Each has to do what the packet says."""

from collections.abc import Iterator

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.stages.evidence.migration import changed_objects

_DOWN_RULES = ("down_fails", "down_differs")


def migration_checks(migration: Migration, evidence: Evidence, impact: Impact) -> Iterator[Check]:
    """The migration has run in this sandbox, and now runs on the consumers' rows too."""
    run = migration.run
    refusals = [run.execution.refusal] if run.execution.refusal else []
    if not any(hazard.rule == "depends_on_rows" for hazard in impact.hazards):
        is_counted = any(advice.rule == "counted_none" for advice in impact.advice)
        refusals += [] if is_counted else migration.migrated(evidence).refusals[:1]
    yield judged(
        "migration_applies",
        (message("failure_at_line", line=each.step.line, error=each.error) for each in refusals),
        message("script_applies", script="migration.sql"),
        message("script_does_not_apply", script="migration.sql"),
    )
    planned, made = set(evidence.changed_objects), set(changed_objects(run))
    yield judged(
        "schema_as_planned",
        sorted({changed.id for changed in planned ^ made}),
        message("schema_as_planned"),
        message("schema_not_as_planned"),
    )


def rollback_checks(migration: Migration, impact: Impact) -> Iterator[Check]:
    """A fault of the down script that the packet names is for the packet's reader to weigh."""
    way_back = migration.findings.way_back
    found = [way_back.hazard] if way_back and way_back.hazard else []
    named = {(h.rule, h.line, h.difference) for h in impact.hazards if h.rule in _DOWN_RULES}
    has_run = way_back is not None and migration.run.execution.is_faithful and not way_back.unjudged
    yield judged(
        "schema_restored" if has_run and not named else "way_back_as_planned",
        (h.reason for h in found if (h.rule, h.line, h.difference) not in named),
        message(
            "way_back_as_planned",
            has_down=migration.request.down is not None,
            restores=has_run and not found,
        ),
        message("schema_not_restored"),
    )
