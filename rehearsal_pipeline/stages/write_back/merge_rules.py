"""Why a fix does not merge by itself."""

from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.policy import LEVELS, PullRequestRules
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import Finding, Usage
from rehearsal_pipeline.report.diffs import Fix
from rehearsal_pipeline.sql.tokens import tokenize

_RISKY_USES: dict[Usage, str] = {
    "joined": "uses the column as a join key",
    "grouped": "groups by the column",
    "aggregated": "aggregates the column",
    "written": "writes the column",
}
_WRITING = {"insert", "update", "delete", "merge", "copy", "into", "create", "call", "do"}


def too_early(proof: Proof) -> str | None:
    """Why nobody should merge a fix yet."""
    assert proof.packet
    receipt, packet = proof.receipt, proof.packet.digest
    outcome = receipt and receipt.parents.get("packet", packet) == packet and receipt.outcome
    if outcome == "matches":
        return None
    if outcome == "differs":
        return "The receipt shows a deployment that differs from what was proven."
    if proof.drift:
        return "The evidence has drifted, and no receipt shows the migration deployed."
    return None if proof.request.detected else "No receipt shows the migration deployed yet."


def review_reasons(proof: Proof, fix: Fix, packs: Sequence[PullRequestRules]) -> Iterator[str]:
    """Why a fix needs a person even then."""
    assert proof.packet and proof.impact
    level = proof.packet.decision.risk.level
    if not all(pack.merge_fixes for pack in packs):
        yield "The policy lets no fix merge by itself."
    elif any(LEVELS.index(level) > LEVELS.index(pack.merge_up_to) for pack in packs):
        yield f"The change's risk is {level}, above the policy's merge_up_to."
    if proof.request.detected and any(o.rule != "detected_change" for o in proof.objections):
        yield "The packet has objections that no owner has resolved."
    if all(edit.before is None for edit in fix.edits):
        yield "It only adds a file, which someone has to put to use."
    for consumer in fix.mends:
        finding = proof.impact.finding_of(consumer.id)
        yield from (f"{finding.id} {risk}." for risk in _risks(consumer, finding))
        if consumer.id not in proof.plan_notes.patches_run:
            yield f"The fix of {finding.id} was not shown equal by running it on rows."


def _risks(consumer: Consumer, finding: Finding) -> Iterator[str]:
    uses = {use.how for use in finding.uses}
    if not uses:
        yield "uses the column in a way that was not determined"
    yield from (risk for use, risk in _RISKY_USES.items() if use in uses)
    if "written" not in uses and _may_write(consumer):
        yield "may write or lock rows"
    if finding.needs_full_refresh:
        yield "needs a full refresh"


def _may_write(consumer: Consumer) -> bool:
    if consumer.origin == "dbt":
        return consumer.kind == "snapshot"
    tokens = tokenize(consumer.definition) if consumer.origin == "query_file" else ()
    return any(token.key in _WRITING for token in tokens)
