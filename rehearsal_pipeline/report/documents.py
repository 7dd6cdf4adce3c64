"""The written artifacts, and the Decision document that the catalog receives."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import outstanding
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import (
    NOT_SAFE,
    Finding,
    Impact,
    needs_review,
)
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.model.records.plan import Patch
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.findings import advice_of, finding_in_words, findings_of, reason_of
from rehearsal_pipeline.report.migration.objects import object_in_words, objects_of
from rehearsal_pipeline.report.migration.script import passages_of, unjudged_of
from rehearsal_pipeline.report.migration.way_back import DOWN_OUTCOMES, down_outcome
from rehearsal_pipeline.report.wording import all_in_words, in_words, listed, worded

_CONTRACT, _DIRECT, _YOURS = "the contract step", "a direct ALTER TABLE", "your ALTER TABLE"
_MIGRATION = "the migration"
_MAX_LISTED = 200  # statements or objects, in decision.md
_VERBS = {"breaks": "breaks", "changes": "silently changes", "unknown": "may affect"}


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


def subject_of(proof: Proof) -> str:
    """The script that the findings are about."""
    if isinstance(proof.request, MigrationRequest):
        return _MIGRATION
    if proof.request.completes:
        return _CONTRACT
    if proof.request.detected:
        return "the change"
    return _YOURS if proof.as_written else _DIRECT


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters alone."""
    return text[:1].upper() + text[1:]


def with_server_message(reason: str, server_message: str | None) -> str:
    if not server_message or server_message in reason:
        return reason
    return f"{reason} PostgreSQL: {server_message.rstrip('.')}."


def summary_of(evidence: Evidence, impact: Impact, *, is_contract: bool) -> str:
    """`impact_sentence`, for a stored change."""
    if evidence.is_of_migration:
        return impact_sentence(evidence, impact, _MIGRATION)
    return impact_sentence(evidence, impact, _CONTRACT if is_contract else _DIRECT)


def impact_sentence(evidence: Evidence, impact: Impact, subject: str) -> str:
    """What the script that `subject` names does to the consumers and to the table."""
    effects = Counter[str](finding.effect for finding in impact.findings)
    harms = [f"{verb} {effects[effect]:,}" for effect, verb in _VERBS.items() if effects[effect]]
    has_gaps = any(gap.severity != "blind_spot" for gap in evidence.gaps)
    if harms:
        does = f"{listed(harms)} of {count(len(impact.findings), 'consumer')}"
    elif has_gaps or evidence.schema_origin == "catalog":
        does = "affects no known consumer, but the evidence is incomplete"
    else:
        does = "affects no known consumer"
    text = f"{capitalized(subject)} {does}."
    if evidence.is_of_migration:
        return _of_migration(text, impact)
    if impact.refusal and subject == _YOURS:  # the verdict gives the refusal, if it has no CASCADE
        text = f"Once what stands in its way is dropped, {subject} {does}."
    elif impact.refusal and subject != _CONTRACT:
        text = (
            f"PostgreSQL refuses {subject} ({in_words(impact.refusal)}). "
            f"Once what stands in its way is dropped, the statement {does}."
        )
    if impact.rewrites or impact.rebuilds_indexes:
        work = "rewrites" if impact.rewrites else "rebuilds an index of"
        text += f" It {work} {evidence.table.qualified} while reads and writes wait."
    return text


def _of_migration(text: str, impact: Impact) -> str:
    if impact.refusal:
        return "PostgreSQL refuses the migration, so its effect on consumers is not known in full."
    if widened := sum(finding.widens for finding in impact.findings):
        text += f" It adds result columns to {count(widened, 'consumer')}."
    return text


def consumer_fields(finding: Finding, patch: Patch, names: ConsumerNames) -> dict[str, Any]:
    consumer = names.consumer(finding.id) or Consumer(id="", kind="query", origin="query_file")
    is_patched = patch.has_edit or patch.mended_by
    return {
        **names.worded(finding),
        **worded(patch, exclude={"note"}),
        "patch_note": names.in_words(patch.note) if patch.note else None,
        "accepted": reason_of(finding.accepted),
        "kind": consumer.kind,
        "origin": consumer.origin,
        "name": consumer.name or consumer.path or None,
        "owners": list(consumer.owners),
        "roles": list(consumer.roles),
        "callers": list(names.callers(finding.id)),
        "needs_review": finding.effect in NOT_SAFE
        and (needs_review(finding.uses) or not is_patched),
    }


def all_artifacts(proof: Proof) -> dict[str, str]:
    """The signed files and the two documents. A packet in format 1 has its own copy of those."""
    if not (proof.evidence and proof.impact and proof.packet):
        return {}
    documents = {"impact.json": _impact_json(proof), "decision.md": _decision_markdown(proof)}
    return {name: (documents | proof.artifacts)[name] for name in ARTIFACTS}


def _impact_json(proof: Proof) -> str:
    assert proof.evidence and proof.impact and proof.packet
    evidence, impact, names = proof.evidence, proof.impact, ConsumerNames(proof)
    patches = {patch.id: patch for patch in proof.packet.plan.patches}
    content = {
        **(_facts_of_migration(proof, names) if evidence.is_of_migration else _column(evidence)),
        "postgres_major": evidence.postgres_major,
        "direct_change": impact.direct_change,
        "rewrites_table": impact.rewrites,
        "rebuilds_indexes": impact.rebuilds_indexes,
        "vanishes": [dropped.model_dump() for dropped in impact.vanishes],
        "consumers": [
            consumer_fields(finding, patches.get(finding.id) or Patch(id=finding.id), names)
            for finding in impact.findings
        ],
        "gaps": [names.worded(gap) for gap in evidence.gaps],
    }
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def _column(evidence: Evidence) -> dict[str, Any]:
    return {
        "table": evidence.table.qualified,
        "column": evidence.column,
        "to": evidence.new_name,
        "values": evidence.values,
    }


def _facts_of_migration(proof: Proof, names: ConsumerNames) -> dict[str, Any]:
    assert proof.evidence
    return {
        "tables": [changed.table.qualified for changed in proof.evidence.tables],
        "objects": objects_of(proof),
        "findings": findings_of(proof, names),
        "advice": advice_of(proof, names),
        "unjudged": unjudged_of(proof),
        "down": down_outcome(proof),
    }


def _decision_markdown(proof: Proof) -> str:
    assert proof.evidence and proof.packet
    request, evidence, names = proof.request, proof.evidence, ConsumerNames(proof)
    decision, plan = proof.packet.decision, proof.packet.plan
    policy, risk = decision.policy, decision.risk
    owners = ", ".join(owner.id for owner in evidence.owners) or "none"
    needs = all_in_words(outstanding(decision.signers, evidence, ()), "; ")
    sections = [
        f"# {plain(request.title)}",
        plain(f"Owners: {owners}. PostgreSQL {evidence.postgres_major}."),
        plain(f"Policy: {policy.name} {policy.version}, {policy.digest}."),
        plain(f"This plan needs {needs}."),
    ]
    if earlier := request.completes:
        sections.append(plain(f"This plan completes {earlier.change}, {earlier.packet}."))
    if plan.no_return:
        sections += ["## The point of no return", plain(in_words(plan.no_return))]
    if decision.objections:
        sections += ["## Objections", _bullets(names.in_words(o.text) for o in decision.objections)]
    if evidence.is_of_migration:
        sections += _migration_sections(proof, names)
    else:
        sections += [*_impact_sections(proof, names), "## The migration", fenced(plan.migration)]
    if plan.steps:
        sections.append(_bullets(map(names.in_words, plan.steps), "1."))
    if plan.limits:
        sections += ["## Limits of the migration", _bullets(map(names.in_words, plan.limits))]
    sections.append(f"## Risk: {risk.level}, {risk.score} of 100")
    if risk.factors:
        factors = (
            (f.area, in_words(f.name), str(f.points), names.in_words(f.because))
            for f in risk.factors
        )
        sections.append(_table(("Area", "Factor", "Points", "Because"), factors))
    blind_spots = (names.in_words(g.text) for g in evidence.gaps if g.severity == "blind_spot")
    sections += ["## Blind spots", _bullets(blind_spots)]
    return "\n\n".join(sections) + "\n"


def _impact_sections(proof: Proof, names: ConsumerNames) -> list[str]:
    assert proof.evidence and proof.impact and proof.packet
    impact = proof.impact
    # Never "your ALTER TABLE", so that `check` writes the document that a stored change has.
    subject = subject_of(replace(proof, as_written=None))
    script = _outline(impact.script) if proof.evidence.is_of_migration else impact.script
    sections = [
        f"## What {subject} does",
        fenced(script),
        plain(impact_sentence(proof.evidence, impact, subject)),
    ]
    patch_notes = {patch.id: patch.note for patch in proof.packet.plan.patches}
    rows = []
    for finding in impact.having(NOT_SAFE):
        why = names.in_words(finding.reason)
        if support := proof.impact_notes.support.get(finding.id):
            why = with_server_message(why, support.server_message)
        if note := patch_notes.get(finding.id):
            why += f" {names.in_words(note)}"
        if finding.accepted:
            why += f" Accepted because {finding.accepted.reason}"
        rows.append((names.label(finding.id).text, finding.effect, why))
    if rows:
        sections.append(_table(("Consumer", "Effect", "Why"), rows))
    if impact.vanishes:
        dropped = (d.id + (", without a warning" if d.silently else "") for d in impact.vanishes)
        sections += ["## What is dropped along with it", _bullets(dropped)]
    return sections


def _outline(script: str) -> str:
    """This document reaches the catalog and pull requests, and a script may hold rows."""
    return "\n".join(_some([f"{p.line:>4}  {p.opening}" for p in passages_of(script)]))


def _some(items: list[str]) -> list[str]:
    more = [f"and {len(items) - _MAX_LISTED:,} more"] if items[_MAX_LISTED:] else []
    return items[:_MAX_LISTED] + more


def _migration_sections(proof: Proof, names: ConsumerNames) -> list[str]:
    sections = _impact_sections(proof, names)
    tables = {
        "Findings": [(f, f["rule"], finding_in_words(f)) for f in findings_of(proof, names)],
        "Not judged": [(s, "", s["reason"]) for s in unjudged_of(proof) if not s["refused"]],
        "Advice": [(each, each["rule"], each["reason"]) for each in advice_of(proof, names)],
    }
    for title, items in tables.items():
        if rows := [(str(item["line"] or ""), rule, text) for item, rule, text in items]:
            sections += [f"## {title}", _table(("Line", "Rule", "What"), rows)]
    if changed := [f"{each['change']}: {object_in_words(each)}" for each in objects_of(proof)]:
        sections += ["## What it changes", _bullets(_some(changed))]
    return [*sections, "## The way back", DOWN_OUTCOMES[down_outcome(proof) or "none"]]


def decision_document(proof: Proof) -> str:
    """`decision.md` with the proof that followed it. It has no time, so a retry is identical."""
    assert proof.approval
    names = ConsumerNames(proof)
    checks = ((check.name, check.outcome, names.in_words(check.text)) for check in proof.checks)
    records = (record for record in proof.records if record.stage != "write_back")
    sections = [
        all_artifacts(proof)["decision.md"].rstrip(),
        "## Proof",
        _table(("Check", "Outcome", "What"), checks),
        fenced("\n".join(f"{record.stage:<13}{record.digest}" for record in records), "text"),
    ]
    for signature in proof.approval.signatures:
        signer = f"Signed by {signature.principal} for {signature.owner}, with the key"
        sections += [
            f"{plain(signer)} `{signature.key_fingerprint}`:",
            fenced(signature.armored, "text"),
        ]
        if signature.resolution:
            sections.append(plain(f"This signature resolves the review: {signature.resolution}"))
    return "\n\n".join(sections) + "\n"
