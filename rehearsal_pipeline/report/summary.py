"""A change as JSON: the public form, from which the terminal and the page are drawn too."""

import re
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import Any

from rehearsal_pipeline.model.hazards import NO_APPLICATION, SHOWING_THE_APPLICATION
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.impact import MILDEST_FIRST, NOT_SAFE, Finding
from rehearsal_pipeline.model.records.packet import signed_text
from rehearsal_pipeline.model.records.plan import Patch
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.documents import consumer_fields, impact_sentence, subject_of
from rehearsal_pipeline.report.findings import advice_of, findings_of
from rehearsal_pipeline.report.guidance import next_step
from rehearsal_pipeline.report.migration.objects import column_changes, objects_of
from rehearsal_pipeline.report.migration.script import unjudged_of
from rehearsal_pipeline.report.migration.timeline import transactions_of
from rehearsal_pipeline.report.migration.way_back import down_outcome
from rehearsal_pipeline.report.offer import safe_form_of, undo_of
from rehearsal_pipeline.report.receipt import schema_diff
from rehearsal_pipeline.report.wording import all_in_words, in_words, listed, worded


def consumers_of(proof: Proof) -> list[dict[str, Any]]:
    """Worst first."""
    if not (proof.impact and proof.evidence):
        return []
    names = ConsumerNames(proof)
    patches = {patch.id: patch for patch in proof.packet.plan.patches} if proof.packet else {}
    widened = proof.packet.plan.widens if proof.packet else ()
    consumers = []
    for finding in (*proof.impact.having(MILDEST_FIRST), *proof.impact_notes.out_of_reach):
        support = proof.impact_notes.support.get(finding.id)
        patch, label = patches.get(finding.id) or Patch(id=finding.id), names.label(finding.id)
        consumers.append(
            consumer_fields(_as_written(finding, proof), patch, names)
            | {
                "widens": finding.widens or finding.id in widened,
                "label": label.text,
                "title": label.title,
                "location": label.location,
                "first_words": label.first_words,
                "basis": support.basis if support else "reading",
                "server_message": support.server_message if support else None,
                "statements": [names.worded(s) for s in support.statements] if support else [],
                "calls": proof.evidence_notes.calls.get(finding.id),
            }
        )
    return consumers


def _as_written(finding: Finding, proof: Proof) -> Finding:
    """The line and the comments of a lone statement are not in its impact record."""
    written = proof.as_written
    if not (written and finding.effect in NOT_SAFE):
        return finding
    accepted = written.accepted.get(finding.id)
    return finding.model_copy(update={"line": written.line, "accepted": accepted})


def affected_statements(consumer: dict[str, Any]) -> list[str]:
    """The statements of a query file that are not safe, by name or else by line."""
    return [
        f"{statement['name'] or 'The statement'} at line {statement['line']}: {statement['effect']}"
        for statement in consumer["statements"]
        if statement["effect"] in NOT_SAFE
    ]


def seen_in_words(proof: Proof) -> str | None:
    seen, evidence = proof.evidence_notes.seen, proof.evidence
    if not (seen and evidence):
        return None
    tables = "what it changes" if evidence.is_of_migration else evidence.table.qualified
    if not seen.statements and evidence.is_of_migration:  # a finding says so, where that matters
        return "Seen: 0 statements of any application."
    if not seen.statements:
        return (
            "Seen: 0 statements of any application, "
            f"so what applications need of {tables} is not known."
        )
    return (
        f"Seen: {count(seen.statements, 'statement')} of applications, "
        f"{seen.on_table:,} of them using {tables}."
    )


def _impact_in_words(proof: Proof) -> str | None:
    if not (proof.evidence and proof.impact):
        return None
    text = impact_sentence(proof.evidence, proof.impact, subject_of(proof))
    seen = proof.evidence_notes.seen
    if seen and not (seen.statements or proof.hazards or proof.evidence.is_of_migration):
        text += f" {all_in_words([NO_APPLICATION, SHOWING_THE_APPLICATION])}"
    return text


def _no_return(proof: Proof) -> str | None:
    if proof.as_written and any(hazard.rule == "destroys_data" for hazard in proof.hazards):
        return "Your ALTER TABLE cannot be undone. rollback.sql undoes only the safe migration."
    no_return = proof.packet.plan.no_return if proof.packet else None
    return in_words(no_return) if no_return else None


def lock_in_words(lock: dict[str, Any]) -> tuple[str, str]:
    """The start of a statement, and what it does to other sessions."""
    statement = lock["statement"]
    locking_part = re.search(r"\b(ALTER TABLE|UPDATE ONLY) .*", statement)
    if statement.startswith("DO") and locking_part:
        statement = f"DO … {locking_part[0]}"
    modes = []
    for table, mode in lock["locks"].items():
        rows = lock["row_estimates"].get(table)
        size = "" if rows is None else f" (about {count(rows, 'row')})"
        modes.append(f"{mode} on {table}{size}")
    if lock["reads_wait"]:
        waiting = "Reads and writes wait"
    elif lock["writes_wait"]:
        waiting = "Writes wait"
    else:
        waiting = "Nothing waits"
    work = f" The statement {listed(lock['work'])}." if lock["work"] else ""
    return shorten(statement, 110, placeholder=" …"), f"{', '.join(modes)}. {waiting}.{work}"


def summary(proof: Proof) -> dict[str, Any]:
    evidence, packet, impact = proof.evidence, proof.packet, proof.impact
    notes, names = proof.evidence_notes, ConsumerNames(proof)
    decided = proof.as_written or packet
    completes, resolution = proof.request.completes, proof.resolution
    delivery = names.worded(proof.delivery) if proof.delivery else {}
    gaps = evidence.gaps if evidence else ()
    return {
        "verdict": proof.verdict,
        "state": proof.state,
        "reason": names.in_words(proof.reason),
        "next": next_step(proof),
        "preview": proof.preview,
        "detected": proof.request.detected is not None,
        "change": proof.change,
        "title": proof.request.title,
        "packet_digest": packet.digest if packet else None,
        "postgres_major": evidence.postgres_major if evidence else None,
        "direct_change": _direct_change(proof),
        "impact": _impact_in_words(proof),
        "seen": notes.seen.model_dump() | {"text": seen_in_words(proof)} if notes.seen else None,
        "findings": findings_of(proof, names),
        "advice": advice_of(proof, names),
        "operation": proof.request.operation,
        "completes": completes.change if completes else None,
        "no_return": _no_return(proof),
        "rewrites_table": impact.rewrites if impact else None,
        "rebuilds_indexes": impact.rebuilds_indexes if impact else None,
        "vanishes": [dropped.model_dump() for dropped in impact.vanishes] if impact else [],
        "values": evidence.values if evidence and not evidence.is_of_migration else None,
        "counted": notes.counted.model_dump() if notes.counted else None,
        "figures": [figure.model_dump() for figure in proof.plan_notes.figures],
        "locks": _locks(proof),
        "transactions": transactions_of(proof),
        "objects": objects_of(proof),
        "consumers": consumers_of(proof),
        "unjudged": unjudged_of(proof),
        "skipped": [],  # a down section is run, but scripts may still read this field
        "down": down_outcome(proof),
        "tool": _tool(proof),
        "safe_sql": proof.offer.safe_form.sql if proof.offer.safe_form else None,
        "undo_sql": proof.offer.undo.sql if proof.offer.undo else None,
        "safe_form": safe_form_of(proof, names),
        "undo": undo_of(proof, names),
        "risk": names.worded(decided.decision.risk) if decided else None,
        "policy": packet.decision.policy.model_dump() if packet else None,
        "objections": [names.worded(objection) for objection in proof.objections],
        "owners": [owner.model_dump(mode="json") for owner in evidence.owners] if evidence else [],
        "signed_by": [signature.principal for signature in proof.in_force],
        "to_sign": signed_text(packet.digest, proof.renewal) if packet else None,
        "waiting_for": list(map(in_words, proof.waiting_for)),
        "resolution": (
            resolution.model_dump(include={"principal", "resolution"}) if resolution else None
        ),
        "drift": [names.worded(difference) for difference in proof.drift],
        "unchecked": proof.unchecked,
        "related": [asdict(other) for other in proof.related()],
        "checks": [names.worded(check) for check in proof.checks],
        "write_back": _write_back(proof),
        "pull_requests": delivery.get("pull_requests", []),
        "without_pull_request": delivery.get("skipped", []),
        "receipt": _receipt(proof.receipt, names) if proof.receipt else None,
        "limits": list(map(names.in_words, packet.plan.limits)) if packet else [],
        "blind_spots": [names.in_words(gap.text) for gap in gaps if gap.severity == "blind_spot"],
        "remarks": [*worded(notes, include={"remarks"})["remarks"], *proof.impact_notes.remarks],
        "summary": proof.narrative and proof.narrative.model_dump() | {"model_written": True},
        "digests": {record.stage: record.digest for record in proof.records},
    }


def _receipt(receipt: Receipt, names: ConsumerNames) -> dict[str, Any]:
    return names.worded(receipt, exclude={"parents"}) | {"diff": schema_diff(receipt.differences)}


def check_summary(proof: Proof, report: Path | None = None) -> dict[str, Any]:
    """What `check` prints: the summary, and in `changes` one for each column that changes."""
    shown = summary(proof) | {"report": str(report) if report else None}
    if proof.evidence and proof.evidence.is_of_migration:
        return shown | {"changes": column_changes(proof.evidence, shown)}
    shown["line"] = proof.as_written.line if proof.as_written else None
    return shown | {"changes": [shown]}


def _tool(proof: Proof) -> str | None:
    if proof.as_written:
        return proof.as_written.tool
    return proof.request.tool if isinstance(proof.request, MigrationRequest) else None


def _direct_change(proof: Proof) -> str | None:
    if proof.as_written:
        return "refused" if proof.as_written.refusal else "applies"
    return proof.impact.direct_change if proof.impact else None


def _locks(proof: Proof) -> list[dict[str, Any]]:
    estimates, locks = proof.evidence_notes.row_estimates, []
    for observed in (*proof.impact_notes.locks, *proof.plan_notes.locks):
        sizes = {table: estimates[table] for table in observed.locks if table in estimates}
        locks.append(worded(observed, exclude={"reads_whole"}) | {"row_estimates": sizes})
    return locks


def _write_back(proof: Proof) -> dict[str, Any] | None:
    if proof.write_back is None:
        return None
    written = proof.write_back.model_dump(include={"outcome", "document", "tag"})
    if proof.recheck and proof.recheck.tag == "withdrawn":
        written["tag"] = None
    return written
