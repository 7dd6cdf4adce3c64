"""The titles and bodies of pull requests. They show only signed facts, and so no row."""

import re
from collections.abc import Iterable, Sequence

from rehearsal_pipeline.model.hazards import Acceptance, Hazard
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE, Finding
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.diffs import Fix
from rehearsal_pipeline.report.documents import fenced, plain, summary_of
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

# With these, a body stays under GitHub's 65,536 characters.
_MOST_ITEMS = 20
_LONGEST_TEXT = 600
_LONGEST_BODY = 50_000

_WORD_JOINER = "\u2060"
_LINKABLE = re.compile(r"(?i)[@#!]|:(?=\S)|\bwww|\bgh(?=-\d)")
_SUPERSEDED = "**Closed by Rehearsal.** A newer plan of this change supersedes it.\n\n"
_WAITING = "<!-- rehearsal: waiting -->"
_STATUS = re.compile(r"<!-- rehearsal: (?:waiting|ready) -->.*?<!-- /rehearsal -->", re.DOTALL)


def _text(text: str, longest: int = _LONGEST_TEXT) -> str:
    """Markdown that shows the text as it is.

    GitHub and Gitea look for mentions and links after rendering, when a backslash no longer helps.
    """
    text = without_secrets(text)
    text = text if len(text) <= longest else text[:longest] + "…"
    return plain(_LINKABLE.sub(rf"\g<0>{_WORD_JOINER}", text)).replace("$", r"\$")


def _list(items: Iterable[str], mark: str = "-") -> str:
    lines = list(items)
    if len(lines) > _MOST_ITEMS:
        lines[_MOST_ITEMS:] = [f"And {len(lines) - _MOST_ITEMS:,} more."]
    return "\n".join(f"{mark} {_text(line)}" for line in lines)


def _title(text: str) -> str:
    """A title reaches commit messages, where mentions, references and [skip ci] take effect.

    A fix merges by itself only if its commit has the title, so rewording one stops open fixes.
    """
    return re.sub(r"[^\w .,():-]", "_", " ".join(text.split()))[:200].strip()


def migration_title(proof: Proof) -> str:
    return _title(proof.request.title)


def dbt_title(proof: Proof) -> str:
    return _title(f"Add a dbt model over the new shape of {proof.request.relation}")


def fix_title(proof: Proof, fix: Fix) -> str:
    others = f" and {len(fix.mends) - 1} more" if len(fix.mends) > 1 else ""
    request = proof.request
    return _title(f"Adapt {fix.mends[0].id}{others} to {request.relation}.{request.column}")


def migration_body(proof: Proof) -> str:
    assert proof.evidence and proof.impact and proof.packet and proof.approval
    packet = proof.packet
    names = ConsumerNames(proof)
    unsafe = proof.impact.having(NOT_SAFE)
    signers = ", ".join(signature.principal for signature in proof.approval.signatures)
    records = (record for record in proof.records if record.stage != "write_back")
    tables = (changed.table.qualified for changed in proof.evidence.tables)
    is_contract = bool(proof.request.completes)
    sections = [
        _opening(proof),
        _text(f"The risk is {packet.decision.risk.level}. Signed by {signers}."),
        _text(summary_of(proof.evidence, proof.impact, is_contract=is_contract)),
        _list(_finding(names, finding) for finding in unsafe),
    ]
    if isinstance(proof.request, MigrationRequest):
        if proof.hazards:
            sections += ["## Findings", _list(map(_hazard, proof.hazards))]
        if proof.evidence.tables:
            sections += ["## Tables", _list(tables)]
    if no_return := packet.plan.no_return:
        sections += ["## The point of no return", _text(in_words(no_return))]
    if proof.resolution:
        sections += ["## Review", _text(f"An owner resolved it: {proof.resolution.resolution}")]
    if packet.plan.steps:
        sections += ["## Steps", _list(map(in_words, packet.plan.steps), "1.")]
    if packet.plan.limits:
        sections += ["## Limits", _list(map(in_words, packet.plan.limits))]
    sections += [
        "## Proof",
        _list(f"{check.name}: {check.outcome}" for check in proof.checks),
        fenced("\n".join(f"{record.stage:<13}{record.digest}" for record in records), "text"),
    ]
    return _joined(sections)


def _opening(proof: Proof) -> str:
    assert proof.packet
    if not isinstance(proof.request, MigrationRequest):
        return (
            "This migration and its rollback were rehearsed in a throwaway PostgreSQL. Deploy "
            "`migration.sql` unedited; `decision.md` has the whole reasoning."
        )
    if proof.request.gives_up:
        return (
            f"This is the safe form of {_text(proof.request.name)}, which was rehearsed in a "
            "throwaway PostgreSQL. Run `migration.sql` unedited, with psql and outside a "
            "transaction. Do not let your migration tool run it, nor the script that it replaces: "
            "mark that one as applied. `decision.md` has the whole reasoning."
        )
    return (
        f"This records the proof of {_text(proof.request.name)}, which was rehearsed in a "
        "throwaway PostgreSQL. `migration.sql` is the script as it was signed "
        f"(`{proof.packet.artifacts['migration.sql']}`). If your migration tool has that script "
        "already, deploy it from there, and not this copy as well. `decision.md` has the whole "
        "reasoning."
    )


def _hazard(hazard: Hazard) -> str:
    return f"{hazard.rule}: {in_words(hazard.reason)}{_accepted(hazard.accepted)}"


def _accepted(acceptance: Acceptance | None) -> str:
    return f" Accepted because {acceptance.reason.rstrip('.')}." if acceptance else ""


def dbt_body(proof: Proof) -> str:
    return (
        f"{_text(proof.request.title)}.\n\nThis is `dbt.patch`: a model over the new shape, with "
        "its contract and tests. dbt cannot build it before the migration is deployed."
    )


def fix_body(proof: Proof, fix: Fix) -> str:
    assert proof.evidence and proof.impact
    works = (
        "The change has happened already, so this fix is written for the table as it is now."
        if proof.evidence.already_applied
        else "This fix works once the migration is deployed, both before and after its contract."
    )
    names = ConsumerNames(proof)
    reasoning = _list(_reasoning(proof, names, proof.impact.finding_of(c.id)) for c in fix.mends)
    return _joined([f"{_text(proof.request.title)}.", works, "## Why", reasoning])


def _finding(names: ConsumerNames, finding: Finding) -> str:
    reason = names.in_words(finding.reason) + _accepted(finding.accepted)
    return f"{names.label(finding.id).text} ({finding.effect}): {reason}"


def _reasoning(proof: Proof, names: ConsumerNames, finding: Finding) -> str:
    uses = ", ".join(dict.fromkeys(f"{use.how} on line {use.line}" for use in finding.uses))
    sentences = [_finding(names, finding)]
    if uses:
        sentences.append(f"The column is {uses}.")
    if finding.needs_full_refresh:
        sentences.append("The model needs a full refresh.")
    if finding.id in proof.plan_notes.patches_run:
        sentences.append("Run with the fix, it gave the same rows as before.")
    else:
        sentences.append("No rows were compared for its fix.")
    return " ".join(sentences)


def with_origin(body: str, proof: Proof, migration: int | None, superseded: Sequence[int]) -> str:
    assert proof.packet
    origin = f"From `{proof.change}`, packet `{proof.packet.digest}`."
    if migration:
        origin += f" Its migration is #{migration}."
    if superseded:
        numbers = ", ".join(f"#{number}" for number in sorted(superseded)[:100])
        origin += f" It supersedes {numbers}, of an earlier packet."
    return f"{body}\n\n---\n\n{origin}"


def with_status(body: str, wait: Message | None, for_review: Sequence[Message]) -> str:
    """Only the status is replaced, so what a person added to the body stays."""
    if wait:
        sections = [_WAITING, f"**Do not merge yet.** {_text(in_words(wait))}"]
    else:
        sections = ["<!-- rehearsal: ready -->"]
    if for_review:
        sections += [
            "**This fix needs a review, and does not merge by itself:**",
            _list(map(in_words, for_review)),
        ]
    else:
        sections.append(
            "This fix is low risk and was proven equal, so Rehearsal merges it when it may."
        )
    status = "\n\n".join([*sections, "<!-- /rehearsal -->"])
    replaced, times = _STATUS.subn(lambda _: status, body, count=1)
    return replaced if times else f"{status}\n\n{body}"


def as_superseded(body: str) -> str:
    return f"{_SUPERSEDED}{body}"


def without_superseded(body: str) -> str:
    return body.replace("\r\n", "\n").replace(_SUPERSEDED, "", 1)


def says_superseded(body: str) -> bool:
    return _SUPERSEDED in body.replace("\r\n", "\n")


def says_to_wait(body: str) -> bool:
    return _WAITING in body


def _joined(sections: Iterable[str]) -> str:
    body = "\n\n".join(filter(None, sections))
    return body if len(body) <= _LONGEST_BODY else body[:_LONGEST_BODY].rpartition("\n")[0]
