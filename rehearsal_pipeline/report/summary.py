"""A change as JSON: the public form, from which the terminal and the page are drawn too."""

from typing import Any

from rehearsal_pipeline.model.impact import MILDEST_FIRST
from rehearsal_pipeline.model.proof import Proof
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


def summary(proof: Proof) -> dict[str, Any]:
    evidence, packet, impact = proof.evidence, proof.packet, proof.impact
    refused = proof.as_written and proof.as_written.refusal
    signatures = proof.approval.signatures if proof.approval else ()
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
        "direct_change": "refused" if refused else impact.direct_change if impact else None,
        "impact": summary_of(evidence, impact) if evidence and impact and not refused else None,
        "consumers": consumers_of(proof),
        "risk": packet.decision.risk.model_dump(mode="json") if packet else None,
        "objections": [objection.model_dump() for objection in proof.objections],
        "owners": [owner.model_dump(mode="json") for owner in evidence.owners] if evidence else [],
        "signed_by": [signature.principal for signature in signatures],
        "drift": [difference.model_dump() for difference in proof.drift],
        "checks": [check.model_dump() for check in proof.checks],
        "write_back": proof.write_back
        and proof.write_back.model_dump(include={"outcome", "document", "tag"}),
        "limits": list(packet.limits) if packet else [],
        "blind_spots": [g.text for g in evidence.gaps if g.severity == "blind_spot"]
        if evidence
        else [],
        "remarks": [*proof.evidence_notes.remarks, *proof.impact_notes.remarks],
        "digests": {record.stage: record.digest for record in proof.records},
    }
