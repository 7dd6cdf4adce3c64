"""The ledger's tables, and the rows that one change adds to them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import may_sign, outstanding
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.packet import Signature
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.records.results import ContextDiff, Recheck
from rehearsal_pipeline.report.wording import in_words, worded
from rehearsal_pipeline.workspace.stored_change import StoredChange

TABLES = {
    "changes": "change title operation schema_name table_name column_name state reason risk "
    "risk_score packet_digest completes deployed unchecked submitted_at updated_at",
    "stages": "change position stage digest is_current recorded_at",
    "changed_tables": "change schema_name table_name",
    "findings": "change rule table_name line reason accepted",
    "consumers": "change consumer kind origin owners effect reason sqlstate patched accepted",
    "approvals": "change packet_digest owner principal key_fingerprint resolution in_force "
    "signed_at",
    "awaiting": "change owner principal needs",
    "checks": "change stage name outcome text",
    "drift": "change stage field approved now is_current found_at",
    "receipts": "change outcome differences document is_current taken_at",
    "built": "built_at expires_at store_digest",
}
_TYPES = {
    **dict.fromkeys(("deployed", "is_current", "patched", "in_force"), "BOOLEAN"),
    **dict.fromkeys(("risk_score", "position", "differences", "line"), "INTEGER"),
    "owners": "VARCHAR[]",
}
Row = tuple[str, dict[str, Any]]  # its table, and the values that are not null


def columns_of(table: str) -> dict[str, str]:
    return {
        name: "TIMESTAMP" if name.endswith("_at") else _TYPES.get(name, "VARCHAR")
        for name in TABLES[table].split()
    }


def rows_of(stored: StoredChange, proof: Proof) -> Iterator[Row]:
    yield "changes", _change(stored, proof)
    for schema, table in sorted(stored.tables):
        yield "changed_tables", {"schema_name": schema or None, "table_name": table}
    for hazard in proof.hazards:
        row = worded(hazard, include={"rule", "line", "reason"}) | {"table_name": hazard.table}
        yield "findings", row | {"accepted": hazard.accepted and hazard.accepted.reason}
    yield from _events(stored, proof)
    yield from _consumers(proof)
    yield from _awaiting(proof)
    for record in (proof.packet, proof.rehearsal, proof.rollback, proof.receipt):
        if record:
            yield from (("checks", {"stage": record.stage, **worded(c)}) for c in record.checks)


def expiry(stored: StoredChange, proof: Proof) -> datetime | None:
    """When its approval runs out, which changes its state although nothing is stored."""
    if not (proof.signatures and proof.evidence):
        return None
    due = proof.signatures[0].parents, proof.renewal
    entries = (entry for entry in stored.entries if entry.stage == Signature.stage)
    signed = ((entry.at, stored.store.record(entry, Signature)) for entry in entries)
    first = next(at for at, found in signed if (found.parents, found.renewal) == due)
    return first + timedelta(hours=proof.evidence.policy.signers.lasts_hours)


def _change(stored: StoredChange, proof: Proof) -> dict[str, Any]:
    request, packet = proof.request, proof.packet
    return {
        "title": request.title,
        "operation": request.operation,
        **_column(proof),
        "state": proof.state,
        "reason": in_words(proof.reason),
        "risk": packet and packet.decision.risk.level,
        "risk_score": packet and packet.decision.risk.score,
        "packet_digest": packet and packet.digest,
        "completes": request.completes and request.completes.change,
        "deployed": proof.is_deployed,
        "unchecked": proof.unchecked,
        "submitted_at": stored.round[0].at,
        "updated_at": stored.round[-1].at,
    }


def _column(proof: Proof) -> dict[str, str | None]:
    """A migration has none. Its tables are in `changed_tables`."""
    request, evidence = proof.request, proof.evidence
    if isinstance(request, MigrationRequest):
        return {}
    return {
        "schema_name": evidence.table.schema_name if evidence else request.schema_name,
        "table_name": evidence.table.name if evidence else request.table,
        "column_name": evidence.column if evidence else request.column,
    }


def _events(stored: StoredChange, proof: Proof) -> Iterator[Row]:
    """The rows of the stages, approvals, receipts and drift, for every round of a change."""
    store, start = stored.store, len(stored.entries) - len(stored.round)
    others = (*proof.signatures, proof.rejection, proof.recheck, proof.delivery, proof.stop)
    current = {record.digest for record in (*proof.records, *others) if record}
    latest = {entry.record: index for index, entry in enumerate(stored.entries)}
    standing = {index for record, index in latest.items() if index >= start and record in current}
    told = _last_tellings(stored)
    for index, entry in enumerate(stored.entries):
        is_current = index in standing
        stage = {"position": index + 1, "stage": entry.stage, "digest": entry.record}
        yield "stages", stage | {"is_current": is_current, "recorded_at": entry.at}
        if entry.stage == Signature.stage:
            signed = store.record(entry, Signature)
            counts = signed in proof.in_force and not (proof.drift or proof.rejection)
            row = signed.model_dump(include={"owner", "principal", "key_fingerprint", "resolution"})
            row |= {"packet_digest": signed.parents.get("packet"), "signed_at": entry.at}
            yield "approvals", row | {"in_force": is_current and counts}
        elif entry.stage == Receipt.stage and index in told:
            receipt = store.record(stored.entries[told[index]], Receipt)
            row = receipt.model_dump(include={"outcome", "document"})
            row |= {"differences": len(receipt.differences), "taken_at": entry.at}
            yield "receipts", row | {"is_current": told[index] in standing}
        elif entry.stage == ContextDiff.stage or index in told:
            is_current = told.get(index, index) in standing
            is_diff = entry.stage == ContextDiff.stage
            look = store.record(entry, ContextDiff) if is_diff else store.record(entry, Recheck)
            for difference in look.differences:
                row = {"stage": entry.stage, **worded(difference), "found_at": entry.at}
                yield "drift", row | {"is_current": is_current and difference in proof.drift}


def _last_tellings(stored: StoredChange) -> dict[int, int]:
    """For each recheck and receipt, the position of its last copy.

    One is stored again once the catalog has been told, and both copies are one event.
    """
    told: dict[int, int] = {}
    for kind, heard in ((Recheck, "tag"), (Receipt, "document")):
        first, before = 0, None
        for index, entry in enumerate(stored.entries):
            if entry.stage == kind.stage:
                found = stored.store.record(entry, kind).content()
                is_heard = found.pop(heard, None)
                first = first if is_heard and found == before else index
                told[first], before = index, found
    return told


def _consumers(proof: Proof) -> Iterator[Row]:
    if not (proof.evidence and proof.impact):
        return
    known = {consumer.id: consumer for consumer in proof.evidence.consumers}
    for finding in proof.impact.findings:
        row = worded(finding, include={"effect", "reason", "sqlstate"})
        if consumer := known.get(finding.id):
            row |= consumer.model_dump(include={"kind", "origin", "owners"})
        patched = bool(proof.packet and proof.packet.plan.patch_of(finding.id).has_edit)
        row["accepted"] = finding.accepted and finding.accepted.reason
        yield "consumers", row | {"consumer": finding.id, "patched": patched}


def _awaiting(proof: Proof) -> Iterator[Row]:
    """Each name whose signature would take the change further."""
    packet, evidence, waiting = proof.packet, proof.evidence, proof.waiting_for
    is_waiting = proof.state in ("awaiting_approval", "review_required")
    if not (packet and evidence and is_waiting) or proof.request.detected:
        return
    signers = packet.decision.signers
    unresolved = proof.objections and not proof.resolution and evidence.policy.evidence.resolvable
    for owner in may_sign(signers, evidence):
        for principal in owner.principals:
            theirs = Signature(owner=owner.id, principal=principal, key_fingerprint="", armored="")
            helps = outstanding(signers, evidence, (*proof.signatures, theirs)) != waiting
            needs = list(map(in_words, waiting)) if helps else []
            if unresolved and owner in evidence.owners:
                needs = [*needs, "an owner to resolve its review"]
            if needs:
                row = {"owner": owner.id, "principal": principal, "needs": "; ".join(needs)}
                yield "awaiting", row
