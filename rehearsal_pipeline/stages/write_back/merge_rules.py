"""Why a fix does not merge by itself."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.policy import LEVELS, PullRequestRules
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import Finding, Usage
from rehearsal_pipeline.report.diffs import Fix
from rehearsal_pipeline.sql.tokens import tokenize

_RISKY_USES: tuple[Usage, ...] = ("joined", "grouped", "aggregated", "written")
_WRITING = {"insert", "update", "delete", "merge", "copy", "into", "create", "call", "do"}


def reason_to_wait(proof: Proof) -> Message | None:
    """Why nobody should merge a fix yet."""
    assert proof.packet
    receipt, packet = proof.receipt, proof.packet.digest
    if receipt and receipt.parents.get("packet", packet) == packet:
        if receipt.outcome == "matches":
            return None
        if receipt.outcome == "differs":
            return message("fix_awaits_matching_receipt")
    if proof.drift:
        return message("fix_awaits_receipt_after_drift")
    return None if proof.request.detected else message("fix_awaits_receipt")


def review_reasons(proof: Proof, fix: Fix, packs: Sequence[PullRequestRules]) -> Iterator[Message]:
    """Why a fix needs a person, even once there is no reason to wait."""
    assert proof.packet and proof.impact
    level = proof.packet.decision.risk.level
    if not all(pack.merge_fixes for pack in packs):
        yield message("fix_merging_is_off")
    elif any(LEVELS.index(level) > LEVELS.index(pack.merge_up_to) for pack in packs):
        yield message("fix_risk_too_high", level=level)
    if proof.request.detected and any(o.rule != "detected_change" for o in proof.objections):
        yield message("fix_has_objections")
    if all(edit.before is None for edit in fix.edits):
        yield message("fix_only_adds_files")
    for consumer in fix.mends:
        yield from _risks(consumer, proof.impact.finding_of(consumer.id))
        if consumer.id not in proof.plan_notes.patches_run:
            yield message("fix_not_run", consumer=consumer.id)


def _risks(consumer: Consumer, finding: Finding) -> Iterator[Message]:
    uses = {use.how for use in finding.uses}
    if not uses:
        yield message("fix_of_unknown_use", consumer=consumer.id)
    for use in _RISKY_USES:
        if use in uses:
            yield message("fix_of_risky_use", consumer=consumer.id, use=use)
    if "written" not in uses and _may_write(consumer):
        yield message("fix_may_write", consumer=consumer.id)
    if finding.needs_full_refresh:
        yield message("fix_needs_full_refresh", consumer=consumer.id)


def _may_write(consumer: Consumer) -> bool:
    if consumer.origin == "dbt":
        return consumer.kind == "snapshot"
    if consumer.origin == "query_file":
        return any(token.key in _WRITING for token in tokenize(consumer.definition))
    return False
