"""What the Dagster UI shows of each stage's record, which never changes.

Dagster renders Markdown links and images, so users' text goes only into text, tables and fences.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import dagster as dg

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact, ObservedTransaction
from rehearsal_pipeline.model.records.packet import Approval, Packet
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.records.results import Check, CheckResults, WriteBack
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.documents import fenced, with_server_message
from rehearsal_pipeline.report.signing import signers
from rehearsal_pipeline.report.summary import lock_in_words, seen_in_words, summary
from rehearsal_pipeline.report.wording import in_words, worded
from rehearsal_pipeline.sql.names import comment

MAX_ROWS = 200
MAX_CODE = 100_000  # characters of a script
Metadata = dict[str, Any]


def table(rows: Iterable[Mapping[str, Any]], *columns: str, most: int | None = MAX_ROWS) -> Any:
    records = [dg.TableRecord({c: str(row[c] or "") for c in columns}) for row in rows]
    if not records:
        return "none"
    schema = dg.TableSchema([dg.TableColumn(column) for column in columns])
    return dg.MetadataValue.table(records[:most], schema=schema)


def code_block(text: str, language: str = "sql") -> dg.MarkdownMetadataValue:
    rest = "\n\nThe rest is in the change's folder." if len(text) > MAX_CODE else ""
    return dg.MetadataValue.md(fenced(text[:MAX_CODE], language) + rest)


def shown_in(proof: Proof) -> dict[str, Any]:
    """Without the other changes to its tables, which move on while this one does not."""
    return summary(replace(proof, related=tuple))


def of_stage(record: Record, proof: Proof) -> Metadata:
    above = {f"parent {stage}": digest for stage, digest in record.parents.items()}
    return (
        {"change": proof.request.title, "digest": record.digest} | above | _details(record, proof)
    )


def _details(record: Record, proof: Proof) -> Metadata:
    if isinstance(record, CheckResults):
        return {"checks": _checks(record.checks, proof)}
    if isinstance(record, Evidence):
        return _of_evidence(record, proof)
    if isinstance(record, Impact):
        return _of_impact(record, proof, shown_in(proof))
    if isinstance(record, Packet):
        return _of_packet(proof, shown_in(proof))
    if isinstance(record, Approval):
        signatures = (signature.model_dump() for signature in record.signatures)
        columns = ("principal", "owner", "key_fingerprint", "resolution")
        return {"signatures": table(signatures, *columns)}
    if isinstance(record, WriteBack):
        return {"outcome": record.outcome, "document": record.document or "none"}
    if isinstance(record, Receipt):
        checks = _checks(record.checks, proof)
        return {"checks": checks, "document": record.document or "none"}
    return {}


def _checks(checks: Iterable[Check], proof: Proof) -> Any:
    return table(map(ConsumerNames(proof).worded, checks), "outcome", "name", "text")


def _of_evidence(evidence: Evidence, proof: Proof) -> Metadata:
    names = ConsumerNames(proof)
    consumers = (
        consumer.model_dump() | {"consumer": names.label(consumer.id).text}
        for consumer in evidence.consumers[:MAX_ROWS]
    )
    return {
        "sources": "; ".join(proof.evidence_notes.sources),
        "owners": "; ".join(signers(proof)) or "none",
        **_what_changes(evidence),
        "consumers": table(consumers, "consumer", "id", "kind", "origin"),
        "gaps": table(map(names.worded, evidence.gaps), "severity", "text"),
    }


def _what_changes(evidence: Evidence) -> Metadata:
    if not evidence.is_of_migration:
        columns = (column.model_dump() for column in evidence.table.columns)
        return {"columns": table(columns, "name", "type", "default")}
    tables = (
        {
            "table": changed.table.qualified,
            "owners": ", ".join(owner.id for owner in changed.owners),
            "dataset": changed.dataset and changed.dataset.urn,
        }
        for changed in evidence.tables
    )
    objects = (
        changed.model_dump() | {"object": changed.id} for changed in evidence.changed_objects
    )
    return {
        "tables": table(tables, "table", "owners", "dataset"),
        "changes": table(objects, "line", "change", "object", "before", "after"),
    }


def _findings(proof: Proof) -> Any:
    rows = (
        worded(hazard) | {"accepted": hazard.accepted and hazard.accepted.reason}
        for hazard in proof.hazards
    )
    return table(rows, "line", "rule", "table", "reason", "way_out", "accepted")


def _timeline(transactions: Iterable[ObservedTransaction]) -> Any:
    rows = (
        {
            "transaction": number,
            "line": observed.line,
            "statement": observed.statement,
            "holds": ", ".join(f"{mode} on {name}" for name, mode in observed.locks.items()),
            "reads whole": ", ".join(dict.fromkeys((*observed.scans, *observed.rewrites))),
        }
        for number, transaction in enumerate(transactions, 1)
        for observed in transaction.statements
    )
    return table(rows, "transaction", "line", "statement", "holds", "reads whole")


def _of_impact(impact: Impact, proof: Proof, shown: dict[str, Any]) -> Metadata:
    consumers = (
        c
        | {"consumer": c["label"], "reason": with_server_message(c["reason"], c["server_message"])}
        for c in shown["consumers"][:MAX_ROWS]
    )
    details = {
        "summary": shown["impact"],
        "consumers": table(consumers, "effect", "consumer", "reason", "basis"),
    }
    if isinstance(proof.request, MigrationRequest):
        return details | {
            "findings": _findings(proof),
            "not judged": table(map(worded, impact.unjudged), "line", "statement", "reason"),
            "locks": _timeline(proof.impact_notes.transactions),
        }
    return details | {
        "vanishes": table(shown["vanishes"], "id", "silently"),
        "locks": _locks(shown["locks"]),
    }


def _of_packet(proof: Proof, shown: dict[str, Any]) -> Metadata:
    risk, is_migration = shown["risk"], isinstance(proof.request, MigrationRequest)
    return {
        "seen": seen_in_words(proof) or "not counted",
        "impact": shown["impact"],
        "advice": table(shown["advice"], "rule", "reason"),
        "risk": f"{risk['level']}, {risk['score']} of 100",
        "risk factors": table(risk["factors"], "area", "name", "points", "because"),
        **(_own_scripts(proof) if is_migration else _safe_form(proof, shown)),
        "limits": table(({"limit": limit} for limit in shown["limits"]), "limit"),
        "policy": "{name} {version}, {digest}".format_map(shown["policy"]),
        "may sign": "; ".join(signers(proof)) or "nobody",
    }


def _own_scripts(proof: Proof) -> Metadata:
    assert proof.packet
    no_return = proof.packet.plan.no_return
    return {
        "findings": _findings(proof),
        **{name: code_block(proof.artifacts[name]) for name in ("migration.sql", "rollback.sql")},
        "point of no return": in_words(no_return) if no_return else "none",
    }


def _safe_form(proof: Proof, shown: dict[str, Any]) -> Metadata:
    scripts = ("migration.sql", "validate.sql", "rollback.sql")
    patched = [consumer for consumer in shown["consumers"] if consumer["patched_sql"]][:MAX_ROWS]
    patches = "\n\n".join(f"{comment(c['label'])}\n{c['patched_sql'].strip()}" for c in patched)
    return {
        **{name: code_block(proof.artifacts[name]) for name in scripts},
        "consumers.patch": code_block(proof.artifacts["consumers.patch"], "diff"),
        "patches, for after the change": code_block(patches) if patches else "none",
        "invariants": table(shown["figures"], "name", "baseline", "direct", "bridged"),
        "locks": _locks(lock for lock in shown["locks"] if lock["script"] == "migration"),
    }


def _locks(locks: Iterable[dict[str, Any]]) -> Any:
    rows = []
    for lock in locks:
        statement, effect = lock_in_words(lock)
        rows.append({"script": lock["script"], "statement": statement, "effect": effect})
    return table(rows, "script", "statement", "effect")
