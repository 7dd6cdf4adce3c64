"""The undo that `check` offers: a derived one, or else the team's own if that has held."""

import logging
from collections.abc import Iterator

from rehearsal_pipeline.findings.collect import MigrationFindings
from rehearsal_pipeline.findings.destroys_data import destroys_data
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.safe_form import Undo
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.rewrites.undo import proof
from rehearsal_pipeline.rewrites.undo.derive import require_wholly_run, undo_of
from rehearsal_pipeline.rewrites.undo.errors import NoUndo
from rehearsal_pipeline.sql.files.sending import as_sent
from rehearsal_pipeline.sql.tokens import words

log = logging.getLogger(__name__)

_THEIRS = "-- The team's own down script. Run it with psql and ON_ERROR_STOP.\n\n"


def undo_for(
    findings: MigrationFindings, down: Script | None, *, has_whole_schema: bool = True
) -> tuple[Undo | None, Message | None]:
    """The undo, or else why there is none. Neither, if PostgreSQL refuses the migration.

    A derived one comes first: it is known what that does to the rows.
    """
    if findings.run.execution.refusal:
        return None, None
    if not has_whole_schema:
        return None, message("undo_needs_whole_schema")
    try:
        return _derived_or_teams(findings, down)
    except Exception as error:  # the verdict does not rest on the undo, and must not go with it
        log.debug("The undo went wrong", exc_info=True)
        return None, message("went_wrong", error=type(error).__name__)


def _derived_or_teams(
    findings: MigrationFindings, down: Script | None
) -> tuple[Undo | None, Message | None]:
    try:
        return undo_of(findings.run, findings.awkward), None
    except NoUndo as error:
        theirs = _teams_own(findings, down) if down and _may_know_better(down, error.why) else None
        return theirs, None if theirs else error.why


def _may_know_better(down: Script, why_not: Message) -> bool:
    """Rows that are in the way of ours are in the way of theirs, unless that mends them."""
    if why_not.code == "undo_may_meet_written_rows":
        return not words(down.text).isdisjoint(("update", "delete", "insert", "merge", "using"))
    return why_not.code != "undo_not_tried"


def _teams_own(findings: MigrationFindings, down: Script) -> Undo | None:
    run, back, awkward = findings.run, findings.way_back, findings.awkward
    if not back or back.hazard or back.unjudged or awkward.down_failure or not awkward.delta:
        return None
    parts = [part for part in as_sent(down) if part.role != "ignored"]
    if any(part.copy_data is not None for part in parts):
        return None
    sql = _THEIRS + "".join(f"{part.sql};\n" for part in parts)
    try:
        require_wholly_run(run)
        proof.require_restores(run.sandbox, run.execution.database, sql, run.original_dump)
    except NoUndo:
        return None
    return Undo(sql, tuple(_losses(findings)), is_teams=True)


def _losses(findings: MigrationFindings) -> Iterator[Message]:
    yield message("undo_is_teams")
    yield from (hazard.reason for hazard in destroys_data(findings.run, findings.awkward))
