"""Offer a migration's safe form, once that has been judged by the same steps and is no worse."""

import logging
from collections.abc import Callable, Iterator

from rehearsal_pipeline.model.hazards import STALLS, Hazard
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE, severity
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.safe_form import SafeForm
from rehearsal_pipeline.operations.migration import Migration
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.write import Rewrite, rewrite
from rehearsal_pipeline.sandbox.session import OwnStatementFailed
from rehearsal_pipeline.sql.files.accepting import acceptances_in

log = logging.getLogger(__name__)

Judge = Callable[[MigrationRequest], Proof]


def stalls_in(proof: Proof) -> list[Hazard]:
    return [hazard for hazard in proof.hazards if hazard.rule in STALLS and not hazard.accepted]


def safe_form_of(
    migration: Migration, written: Proof, judge: Judge
) -> tuple[SafeForm | None, tuple[Message, ...]]:
    """The safe form, or else why there is none. Neither, if the migration does not stall."""
    if not (stalls_in(written) and written.evidence) or migration.run.execution.refusal:
        return None, ()
    request = migration.request
    if request.doubt:
        return None, (message("not_wholly_run"),)
    try:
        found = rewrite(migration.run, request.up_script, written.evidence.small_tables)
        proof = judge(as_request(found.sql, request))
    except NoSafeForm as error:
        return None, (error.why,)
    except Exception as error:  # the verdict is there already, and no offer may cost the user that
        log.debug("The safe form broke off", exc_info=True)
        cause = error.failure.condition if isinstance(error, OwnStatementFailed) else None
        return None, (message("rewrite_broke_off", error=cause or type(error).__name__),)
    if faults := tuple(_faults(found, written, proof)):
        return None, faults
    return SafeForm(found.sql, found.steps, found.gives_up, proof.state), ()


def as_request(sql: str, written: MigrationRequest, down: str | None = None) -> MigrationRequest:
    """The safe form as a migration, which psql runs."""
    standing = (each for each in written.accepts if each.line is None)
    accepts = (*acceptances_in(sql), *standing)
    return MigrationRequest(
        operation="migration", name=written.name, up=sql, down=down, accepts=accepts
    )


def _faults(found: Rewrite, written: Proof, proof: Proof) -> Iterator[Message]:
    assert written.impact and proof.impact
    if stalls := stalls_in(proof):
        yield from found.unsolved or [message("rewrite_has_finding", finding=stalls[0].reason)]
        return
    known = {(hazard.rule, hazard.table) for hazard in written.hazards}
    known |= {(rule, None) for rule, _ in known}
    for hazard in proof.hazards:
        if (hazard.rule, hazard.table) not in known and not hazard.accepted:
            yield message("rewrite_has_finding", finding=hazard.reason)
    for statement in proof.impact.unjudged:
        yield message("rewrite_has_finding", finding=statement.reason)
    effects = {finding.id: finding.effect for finding in written.impact.findings}
    for finding in proof.impact.having(NOT_SAFE):
        if severity(finding.effect) > severity(effects.get(finding.id, "unaffected")):
            yield message("rewrite_is_worse_for", consumer=finding.id, reason=finding.reason)
    failed = {check.name for check in written.checks if check.outcome != "passed"}
    for check in proof.checks:
        if check.outcome == "failed" and check.name not in failed:
            yield message("rewrite_has_finding", finding=check.text)
