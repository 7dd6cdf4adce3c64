"""A change as JSON: the public form, from which the terminal and the page are drawn too."""

import re
from dataclasses import asdict
from textwrap import shorten
from typing import Any

from rehearsal_pipeline.model.impact import MILDEST_FIRST
from rehearsal_pipeline.model.packet import signed_text
from rehearsal_pipeline.model.proof import Proof, count
from rehearsal_pipeline.report.documents import consumer_fields, summary_of
from rehearsal_pipeline.report.guidance import next_step


def consumers_of(proof: Proof) -> list[dict[str, Any]]:
    """Worst first."""
    if not (proof.impact and proof.evidence):
        return []
    known = {c.id: c for c in (*proof.evidence.consumers, *proof.evidence_notes.out_of_reach)}
    found = []
    for finding in proof.impact.having(MILDEST_FIRST) + list(proof.impact_notes.out_of_reach):
        support = proof.impact_notes.support.get(finding.id)
        found.append(
            consumer_fields(finding, known.get(finding.id))
            | {
                "basis": support.basis if support else "reading",
                "server_message": support.server_message if support else None,
                "calls": proof.evidence_notes.calls.get(finding.id),
            }
        )
    return found


def title_of(consumer: dict[str, Any]) -> str:
    """A catalog's name for an asset reads better than its URN."""
    named = consumer["origin"] == "catalog" and consumer["name"]
    return f"{consumer['kind']} {consumer['name']}" if named else str(consumer["id"])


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
    notes, completes = proof.evidence_notes, proof.request.completes
    return {
        "verdict": proof.verdict,
        "state": proof.state,
        "reason": proof.reason,
        "next": next_step(proof),
        "preview": proof.preview,
        "detected": proof.request.detected is not None,
        "change": proof.change,
        "title": proof.request.title,
        "packet_digest": packet.digest if packet else None,
        "postgres_major": evidence.postgres_major if evidence else None,
        "direct_change": direct,
        "impact": summary_of(evidence, impact) if evidence and impact else None,
        "operation": proof.request.operation,
        "completes": completes.change if completes else None,
        "no_return": impact.plan.no_return if impact else None,
        "rewrites_table": impact.rewrites if impact else None,
        "rebuilds_indexes": impact.rebuilds_indexes if impact else None,
        "vanishes": [found.model_dump() for found in impact.vanishes] if impact else [],
        "values": evidence.values if evidence else None,
        "counted": notes.counted and notes.counted.model_dump(),
        "figures": [figure.model_dump() for figure in proof.impact_notes.figures],
        "locks": [
            found.model_dump(mode="json")
            | {
                "row_estimates": {
                    n: notes.row_estimates[n] for n in found.locks if n in notes.row_estimates
                }
            }
            for found in proof.impact_notes.locks
        ],
        "consumers": consumers_of(proof),
        "risk": packet.decision.risk.model_dump(mode="json") if packet else None,
        "policy": packet.decision.policy.model_dump() if packet else None,
        "objections": [objection.model_dump() for objection in proof.objections],
        "owners": [owner.model_dump(mode="json") for owner in evidence.owners] if evidence else [],
        "signed_by": [signature.principal for signature in proof.in_force],
        "to_sign": signed_text(packet.digest, proof.renewal) if packet else None,
        "waiting_for": proof.waiting_for,
        "resolution": proof.resolution
        and proof.resolution.model_dump(include={"principal", "resolution"}),
        "drift": [difference.model_dump() for difference in proof.drift],
        "unchecked": proof.unchecked,
        "related": [asdict(other) for other in proof.related()],
        "checks": [check.model_dump() for check in proof.checks],
        "write_back": proof.write_back
        and proof.write_back.model_dump(include={"outcome", "document", "tag"})
        | ({"tag": None} if proof.recheck and proof.recheck.tag == "withdrawn" else {}),
        "pull_requests": [p.model_dump(mode="json") for p in delivery.pull_requests]
        if delivery
        else [],
        "without_pull_request": list(delivery.skipped) if delivery else [],
        "receipt": proof.receipt
        and proof.receipt.model_dump(mode="json", exclude={"format", "parents"}),
        "limits": list(packet.limits) if packet else [],
        "blind_spots": [g.text for g in evidence.gaps if g.severity == "blind_spot"]
        if evidence
        else [],
        "remarks": [*proof.evidence_notes.remarks, *proof.impact_notes.remarks],
        "digests": {record.stage: record.digest for record in proof.records},
    }
