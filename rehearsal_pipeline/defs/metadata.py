"""What the Dagster UI shows for each stage.

Dagster renders Markdown links and images, so users' text goes only into text, tables and fences.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.packet import Approval
from rehearsal_pipeline.model.records.results import CheckResults
from rehearsal_pipeline.report.documents import fenced
from rehearsal_pipeline.report.guidance import signers, signing_command
from rehearsal_pipeline.report.summary import lock_in_words, seen_in_words, summary, title_of
from rehearsal_pipeline.report.wording import worded
from rehearsal_pipeline.sql.names import comment

MAX_ROWS = 200
Metadata = dict[str, Any]


def table(rows: Iterable[Mapping[str, Any]], *columns: str) -> Any:
    records = [dg.TableRecord({c: str(row[c] or "") for c in columns}) for row in rows]
    if not records:
        return "none"
    schema = dg.TableSchema([dg.TableColumn(column) for column in columns])
    return dg.MetadataValue.table(records[:MAX_ROWS], schema=schema)


def _code(text: str, language: str = "sql") -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(fenced(text, language))


def _titled(consumer: dict[str, Any]) -> dict[str, Any]:
    return consumer | {"consumer": title_of(consumer)}


def standing(proof: Proof) -> Metadata:
    shown = summary(proof)
    found = {"state": shown["state"], "reason": shown["reason"], "next": shown["next"]}
    if shown["drift"]:
        found["drift"] = table(shown["drift"], "field", "approved", "now")
    if shown["unchecked"]:
        found["not checked for drift"] = shown["unchecked"]
    if shown["related"]:
        found["also open on this table"] = table(shown["related"], "state", "change", "title")
    if proof.recheck and proof.recheck.tag:
        found["verified tag"] = proof.recheck.tag
    if proof.delivery:
        columns = ("state", "kind", "mends", "url", "held")
        rows = (p | {"mends": ", ".join(p["consumers"])} for p in shown["pull_requests"])
        found["pull requests"] = table(rows, *columns)
        found["no pull request"] = table(({"why": s} for s in proof.delivery.skipped), "why")
    if proof.receipt:
        found["receipt"] = proof.receipt.outcome
        if proof.receipt.diff:
            found["diff"] = _code(proof.receipt.diff, "diff")
    return found


def drift_events(proof: Proof) -> Iterator[dg.AssetObservation | dg.AssetCheckEvaluation]:
    """What a later look at the evidence found, on the change's partition."""
    shown = standing(proof)
    yield dg.AssetObservation("packet", partition=proof.change, metadata=shown)
    yield dg.AssetCheckEvaluation(
        dg.AssetKey("context_diff"),
        "no_drift",
        passed=not (proof.drift or proof.unchecked),
        metadata=shown,
        severity=dg.AssetCheckSeverity.ERROR if proof.drift else dg.AssetCheckSeverity.WARN,
        partition=proof.change,
    )


def of_stage(record: Record, proof: Proof) -> Metadata:
    above = {f"parent {stage}": digest for stage, digest in record.parents.items()}
    return (
        {"change": proof.request.title, "digest": record.digest} | above | _details(record, proof)
    )


def _details(record: Record, proof: Proof) -> Metadata:
    shown, evidence = summary(proof), proof.evidence
    if isinstance(record, CheckResults):
        return {"checks": table(map(worded, record.checks), "outcome", "name", "text")}
    if record is evidence:
        return {
            "sources": "; ".join(proof.evidence_notes.sources),
            "owners": "; ".join(signers(proof)) or "none",
            "columns": table(
                (c.model_dump() for c in evidence.table.columns), "name", "type", "default"
            ),
            "consumers": table(
                (c.model_dump() for c in evidence.consumers), "id", "kind", "origin"
            ),
            "gaps": table(map(worded, evidence.gaps), "severity", "text"),
        }
    if record is proof.impact:
        patched = [c for c in shown["consumers"] if c["patched_sql"]][:MAX_ROWS]
        patches = "\n\n".join(f"{comment(c['id'])}\n{c['patched_sql'].strip()}" for c in patched)
        return {
            "summary": shown["impact"],
            "consumers": table(
                map(_titled, shown["consumers"]), "effect", "consumer", "reason", "basis"
            ),
            "vanishes": table(shown["vanishes"], "id", "silently"),
            "invariants": table(shown["figures"], "name", "baseline", "direct", "bridged"),
            "locks": table(
                (
                    dict(
                        zip(
                            ("script", "statement", "effect"),
                            (found["script"], *lock_in_words(found)),
                            strict=True,
                        )
                    )
                    for found in shown["locks"]
                ),
                "script",
                "statement",
                "effect",
            ),
            "patches, for after the change": _code(patches) if patches else "none",
        }
    if record is proof.packet:
        return {
            **standing(proof),
            "seen": seen_in_words(proof) or "not counted",
            "impact": shown["impact"],
            "advice": table(shown["advice"], "rule", "reason"),
            "risk": f"{shown['risk']['level']}, {shown['risk']['score']} of 100",
            "risk factors": table(shown["risk"]["factors"], "area", "name", "points", "because"),
            **{
                n: _code(proof.artifacts[n])
                for n in ("migration.sql", "validate.sql", "rollback.sql")
            },
            "consumers.patch": _code(proof.artifacts["consumers.patch"], "diff"),
            "limits": table(({"limit": limit} for limit in shown["limits"]), "limit"),
            "policy": "{name} {version}, {digest}".format_map(shown["policy"]),
            "needs": "; ".join(shown["waiting_for"]) or "nothing more",
            "may sign": "; ".join(signers(proof)) or "nobody",
            "sign with": _code(signing_command(proof), "sh"),
        }
    if isinstance(record, Approval):
        signatures = (signature.model_dump() for signature in record.signatures)
        return {
            "signatures": table(signatures, "principal", "owner", "key_fingerprint", "resolution")
        }
    if record is proof.write_back:
        return standing(proof) | {k: v for k, v in shown["write_back"].items() if v}
    if isinstance(record, Receipt):
        checks = table(map(worded, record.checks), "outcome", "name", "text")
        return standing(proof) | {"checks": checks, "document": record.document or "none"}
    return {"drift": "none"} if record is proof.context_diff else {}
