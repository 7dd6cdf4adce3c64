"""The written artifacts, and the Decision document that the catalog receives."""

import json
import re
from collections.abc import Iterable
from typing import Any

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import outstanding
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import (
    NOT_SAFE,
    DroppedObject,
    Finding,
    Impact,
    needs_review,
)
from rehearsal_pipeline.model.records.packet import ARTIFACTS, Packet
from rehearsal_pipeline.model.records.plan import Patch, Plan
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.report.wording import all_in_words, in_words, worded


def plain(text: str) -> str:
    """Users' text, so that Markdown shows it and does nothing else with it."""
    escaped = re.sub(
        r"([\\`*\[\]<>|#!~&]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split())
    )
    return re.sub(r"(?i)(?<=www)\.|:(?=//)|@", lambda match: "\\" + match[0], escaped)


def fenced(text: str, language: str = "sql") -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(header)
    lines = [titles, ["---"] * len(titles), *([plain(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(items: Iterable[str], mark: str = "-") -> str:
    return "\n".join(f"{mark} {plain(item)}" for item in items)


def subject_of(*, is_contract: bool) -> str:
    """What the findings are about."""
    return "the contract" if is_contract else "the plain statement"


def vanishing(found: DroppedObject) -> str:
    return found.id + (", without a warning" if found.silently else "")


def summary_of(evidence: Evidence, impact: Impact, *, is_contract: bool) -> str:
    verbs = {"breaks": "breaks", "changes": "silently changes", "unknown": "may affect"}
    found = {verb: sum(f.effect == e for f in impact.findings) for e, verb in verbs.items()}
    parts = [f"{verb} {number:,}" for verb, number in found.items() if number]
    subject = subject_of(is_contract=is_contract).capitalize()
    refusal = None if is_contract else impact.refusal
    incomplete = evidence.schema_origin == "catalog" or any(
        gap.severity != "blind_spot" for gap in evidence.gaps
    )
    if parts:
        listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        text = f"{subject} {listed} of {count(len(impact.findings), 'consumer')}."
    elif incomplete:
        text = f"{subject} affects no known consumer, but the evidence is incomplete."
    else:
        text = f"{subject} affects no known consumer."
    if refusal:
        text = f"PostgreSQL refuses it ({in_words(refusal)}), so it was forced through. {text}"
    if impact.rewrites or impact.rebuilds_indexes:
        text += (
            f" It {'rewrites the table' if impact.rewrites else 'rebuilds an index'} while reads "
            "and writes wait."
        )
    return text


def consumer_fields(finding: Finding, consumer: Consumer | None, patch: Patch) -> dict[str, Any]:
    is_patched = patch.has_edit or patch.mended_by
    return {
        **worded(finding),
        **worded(patch, exclude={"note"}),
        "patch_note": patch.note and in_words(patch.note),
        "kind": consumer.kind if consumer else "query",
        "origin": consumer.origin if consumer else "query_file",
        "name": (consumer and (consumer.name or consumer.path)) or None,
        "owners": list(consumer.owners) if consumer else [],
        "needs_review": finding.effect in NOT_SAFE
        and (needs_review(finding.uses) or not is_patched),
    }


def all_artifacts(proof: Proof) -> dict[str, str]:
    """The signed ones and the two documents, unless the packet lists those too."""
    evidence, impact, packet = proof.evidence, proof.impact, proof.packet
    if not (evidence and impact and packet):
        return {}
    documents = {
        "impact.json": impact_json(evidence, impact, packet.plan),
        "decision.md": decision_markdown(proof.request, evidence, impact, packet),
    }
    return {name: (documents | proof.artifacts)[name] for name in ARTIFACTS}


def impact_json(evidence: Evidence, impact: Impact, plan: Plan) -> str:
    consumers = {consumer.id: consumer for consumer in evidence.consumers}
    content = {
        "table": evidence.table.qualified,
        "column": evidence.column,
        "to": evidence.new_name,
        "postgres_major": evidence.postgres_major,
        "direct_change": impact.direct_change,
        "rewrites_table": impact.rewrites,
        "rebuilds_indexes": impact.rebuilds_indexes,
        "values": evidence.values,
        "vanishes": [found.model_dump() for found in impact.vanishes],
        "consumers": [
            consumer_fields(f, consumers[f.id], plan.patch_of(f.id)) for f in impact.findings
        ],
        "gaps": [worded(gap) for gap in evidence.gaps],
    }
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def decision_markdown(request: Request, evidence: Evidence, impact: Impact, packet: Packet) -> str:
    decision, plan = packet.decision, packet.plan
    is_contract = plan.kind == "contract"
    risk, unsafe = decision.risk, impact.having(NOT_SAFE)
    owners = ", ".join(owner.id for owner in evidence.owners) or "none"
    sections = [
        f"# {plain(request.title)}",
        plain(f"Owners: {owners}. PostgreSQL {evidence.postgres_major}."),
        plain(
            f"Policy: {decision.policy.name} {decision.policy.version}, {decision.policy.digest}."
        ),
        plain(f"It needs {all_in_words(outstanding(decision.signers, evidence, ()), '; ')}."),
    ]
    if request.completes:
        sections.append(
            plain(f"It completes {request.completes.change}, {request.completes.packet}.")
        )
    sections += (
        ["## The point of no return", plain(in_words(plan.no_return))] if plan.no_return else []
    )
    if decision.objections:
        sections += ["## Objections", _bullets(in_words(o.text) for o in decision.objections)]
    sections += [
        f"## What {subject_of(is_contract=is_contract)} does",
        fenced(impact.script),
        summary_of(evidence, impact, is_contract=is_contract),
    ]
    if unsafe:
        rows = (
            (f.id, f.effect, all_in_words(filter(None, [f.reason, plan.patch_of(f.id).note])))
            for f in unsafe
        )
        sections.append(_table(("Consumer", "Effect", "Why"), rows))
    if impact.vanishes:
        sections += [
            "## What goes with the plain statement",
            _bullets(map(vanishing, impact.vanishes)),
        ]
    sections += [
        "## The migration",
        fenced(plan.migration),
        _bullets(map(in_words, plan.steps), "1."),
    ]
    sections += ["## Its limits", _bullets(map(in_words, plan.limits))] if plan.limits else []
    sections.append(f"## Risk: {risk.level}, {risk.score} of 100")
    if risk.factors:
        factors = (
            (f.area, in_words(f.name), str(f.points), in_words(f.because)) for f in risk.factors
        )
        sections.append(_table(("Area", "Factor", "Points", "Because"), factors))
    blind_spots = (in_words(gap.text) for gap in evidence.gaps if gap.severity == "blind_spot")
    sections += ["## Blind spots", _bullets(blind_spots)]
    return "\n\n".join(sections) + "\n"


def decision_document(proof: Proof) -> str:
    """`decision.md` with the proof that followed it. It holds no time, so a retry is identical."""
    assert proof.approval
    records = (record for record in proof.records if record.stage != "write_back")
    sections = [
        all_artifacts(proof)["decision.md"].rstrip(),
        "## Proof",
        _table(
            ("Check", "Outcome", "What"),
            ((c.name, c.outcome, in_words(c.text)) for c in proof.checks),
        ),
        fenced("\n".join(f"{record.stage:<13}{record.digest}" for record in records), "text"),
    ]
    for signature in proof.approval.signatures:
        signer = f"Signed by {signature.principal} for {signature.owner}, with the key"
        sections += [
            f"{plain(signer)} `{signature.key_fingerprint}`:",
            fenced(signature.armored, "text"),
        ]
        sections += [plain(f"It resolves the review: {signature.resolution}")] * bool(
            signature.resolution
        )
    return "\n\n".join(sections) + "\n"
