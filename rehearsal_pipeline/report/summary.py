"""A change as JSON: the public form, from which the terminal and the page are drawn too."""

import re
from dataclasses import asdict
from textwrap import shorten
from typing import Any

from rehearsal_pipeline.model.hazards import NO_APPLICATION, SHOWING_THE_APPLICATION
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import MILDEST_FIRST, NOT_SAFE
from rehearsal_pipeline.model.records.packet import signed_text
from rehearsal_pipeline.model.records.plan import Patch
from rehearsal_pipeline.report.documents import consumer_fields, summary_of
from rehearsal_pipeline.report.guidance import next_step
from rehearsal_pipeline.report.wording import all_in_words, in_words, worded


def consumers_of(proof: Proof) -> list[dict[str, Any]]:
    """Worst first."""
    if not (proof.impact and proof.evidence):
        return []
    known = {c.id: c for c in (*proof.evidence.consumers, *proof.evidence_notes.out_of_reach)}
    patches = {patch.id: patch for patch in proof.packet.plan.patches} if proof.packet else {}
    found = []
    for finding in proof.impact.having(MILDEST_FIRST) + list(proof.impact_notes.out_of_reach):
        support = proof.impact_notes.support.get(finding.id)
        found.append(
            consumer_fields(
                finding, known.get(finding.id), patches.get(finding.id) or Patch(id=finding.id)
            )
            | {
                "basis": support.basis if support else "reading",
                "server_message": support.server_message if support else None,
                "statements": [worded(s) for s in support.statements] if support else [],
                "calls": proof.evidence_notes.calls.get(finding.id),
            }
        )
    return found


def title_of(consumer: dict[str, Any]) -> str:
    """A catalog's name for an asset reads better than its URN."""
    named = consumer["origin"] == "catalog" and consumer["name"]
    return f"{consumer['kind']} {consumer['name']}" if named else str(consumer["id"])


def affected_statements(consumer: dict[str, Any]) -> list[str]:
    """Those of a query file that are not safe, by name or else by line."""
    return [
        f"{found['name'] or 'The statement'} at line {found['line']}: {found['effect']}"
        for found in consumer["statements"]
        if found["effect"] in NOT_SAFE
    ]


def seen_in_words(proof: Proof) -> str | None:
    seen, evidence = proof.evidence_notes.seen, proof.evidence
    if not (seen and evidence):
        return None
    if not seen.statements:
        return "Seen: 0 statements of any application. What it needs of this table is not known."
    return (
        f"Seen: {count(seen.statements, 'statement')} of applications, "
        f"{seen.on_table:,} of them using {evidence.table.qualified}."
    )


def finding_in_words(finding: dict[str, Any]) -> str:
    if finding["accepted"]:
        return f"{finding['reason']} Accepted because {finding['accepted']}"
    return f"{finding['reason']} {finding['way_out']}"


def _impact_in_words(proof: Proof) -> str | None:
    if not (proof.evidence and proof.impact):
        return None
    text, seen = (
        summary_of(proof.evidence, proof.impact, is_contract=bool(proof.request.completes)),
        proof.evidence_notes.seen,
    )
    if seen and not seen.statements and not proof.hazards:
        text += f" {all_in_words([NO_APPLICATION, SHOWING_THE_APPLICATION])}"
    return text


def _no_return(proof: Proof) -> str | None:
    if any(hazard.rule == "destroys_data" for hazard in proof.hazards):
        return (
            "The statement as written cannot be undone. "
            "rollback.sql undoes only the migration that is offered beside it."
        )
    no_return = proof.packet.plan.no_return if proof.packet else None
    return in_words(no_return) if no_return else None


def lock_in_words(found: dict[str, Any]) -> tuple[str, str]:
    """The start of a statement, and what it does to others."""
    text = found["statement"]
    first = re.search(r"\b(ALTER TABLE|UPDATE ONLY) .*", text) if text.startswith("DO") else None
    statement = shorten(f"DO … {first[0]}" if first else text, 110, placeholder=" …")
    held = ", ".join(
        f"{mode} on {name}"
        + (
            f" (about {count(found['row_estimates'][name], 'row')})"
            if name in found["row_estimates"]
            else ""
        )
        for name, mode in found["locks"].items()
    )
    waiting = (
        "Reads and writes wait"
        if found["reads_wait"]
        else "Writes wait"
        if found["writes_wait"]
        else "Nothing waits"
    )
    work = f" It {', '.join(found['work'])}." if found["work"] else ""
    return statement, f"{held}. {waiting}.{work}"


def summary(proof: Proof) -> dict[str, Any]:
    evidence, packet, impact = proof.evidence, proof.packet, proof.impact
    delivery = proof.delivery
    direct = impact.direct_change if impact else None
    if proof.as_written:
        direct = "refused" if proof.as_written.refusal else "applies"
    decided = proof.as_written or packet
    notes, completes = proof.evidence_notes, proof.request.completes
    return {
        "verdict": proof.verdict,
        "state": proof.state,
        "reason": in_words(proof.reason),
        "next": next_step(proof),
        "preview": proof.preview,
        "detected": proof.request.detected is not None,
        "change": proof.change,
        "title": proof.request.title,
        "packet_digest": packet.digest if packet else None,
        "postgres_major": evidence.postgres_major if evidence else None,
        "direct_change": direct,
        "impact": _impact_in_words(proof),
        "seen": notes.seen and notes.seen.model_dump() | {"text": seen_in_words(proof)},
        "findings": [
            worded(hazard)
            | {"line": None, "accepted": hazard.accepted.reason if hazard.accepted else None}
            for hazard in proof.hazards
        ],
        "advice": [worded(advice) | {"line": None} for advice in proof.impact_notes.advice],
        "operation": proof.request.operation,
        "completes": completes.change if completes else None,
        "no_return": _no_return(proof),
        "rewrites_table": impact.rewrites if impact else None,
        "rebuilds_indexes": impact.rebuilds_indexes if impact else None,
        "vanishes": [found.model_dump() for found in impact.vanishes] if impact else [],
        "values": evidence.values if evidence else None,
        "counted": notes.counted and notes.counted.model_dump(),
        "figures": [figure.model_dump() for figure in proof.plan_notes.figures],
        "locks": [
            worded(found, exclude={"reads_whole"})
            | {
                "row_estimates": {
                    n: notes.row_estimates[n] for n in found.locks if n in notes.row_estimates
                }
            }
            for found in (*proof.impact_notes.locks, *proof.plan_notes.locks)
        ],
        "consumers": consumers_of(proof),
        "risk": worded(decided.decision.risk) if decided else None,
        "policy": packet.decision.policy.model_dump() if packet else None,
        "objections": [worded(objection) for objection in proof.objections],
        "owners": [owner.model_dump(mode="json") for owner in evidence.owners] if evidence else [],
        "signed_by": [signature.principal for signature in proof.in_force],
        "to_sign": signed_text(packet.digest, proof.renewal) if packet else None,
        "waiting_for": list(map(in_words, proof.waiting_for)),
        "resolution": proof.resolution
        and proof.resolution.model_dump(include={"principal", "resolution"}),
        "drift": [worded(difference) for difference in proof.drift],
        "unchecked": proof.unchecked,
        "related": [asdict(other) for other in proof.related()],
        "checks": [worded(check) for check in proof.checks],
        "write_back": proof.write_back
        and proof.write_back.model_dump(include={"outcome", "document", "tag"})
        | ({"tag": None} if proof.recheck and proof.recheck.tag == "withdrawn" else {}),
        "pull_requests": [worded(p) for p in delivery.pull_requests] if delivery else [],
        "without_pull_request": list(delivery.skipped) if delivery else [],
        "receipt": proof.receipt and worded(proof.receipt, exclude={"parents"}),
        "limits": list(map(in_words, packet.plan.limits)) if packet else [],
        "blind_spots": [in_words(g.text) for g in evidence.gaps if g.severity == "blind_spot"]
        if evidence
        else [],
        "remarks": [*proof.evidence_notes.remarks, *proof.impact_notes.remarks],
        "digests": {record.stage: record.digest for record in proof.records},
    }
