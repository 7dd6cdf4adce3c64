"""A receipt in words: its diff, and the document that the catalog receives."""

import difflib
from collections.abc import Iterable

from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.results import Difference
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.documents import fenced, plain
from rehearsal_pipeline.report.wording import in_words

OUTCOMES = {
    "matches": "The deployment matches what was proven",
    "differs": "The deployment differs from what was proven",
    "not_deployed": "The migration is not deployed",
}


def schema_diff(differences: Iterable[Difference]) -> str:
    """Unified, with a hunk for each part that differs, headed by the part's name."""
    lines: list[str] = []
    for difference in differences:
        proven, deployed = _lines(difference.approved), _lines(difference.now)
        heading = " ".join(difference.field.split())
        hunks = list(difflib.unified_diff(proven, deployed, lineterm=""))[2:]
        lines += (f"{line} {heading}" if line.startswith("@@") else line for line in hunks)
    return "\n".join(["--- proven", "+++ deployed", *lines, ""]) if lines else ""


def _lines(side: str | Message | None) -> list[str]:
    text = in_words(side) if isinstance(side, Message) else side
    return text.split("\n") if text else []


def receipt_title(proof: Proof, receipt: Receipt, number: int) -> str:
    return f"{proof.request.title}. Receipt {number}: {OUTCOMES[receipt.outcome].lower()}"


def receipt_document(proof: Proof, receipt: Receipt, number: int) -> str:
    """The document has no time in it, so a retry is identical."""
    names = ConsumerNames(proof)
    checks = (f"- {check.outcome}: {plain(names.in_words(check.text))}" for check in receipt.checks)
    sections = [f"# {plain(receipt_title(proof, receipt, number))}", "\n".join(checks)]
    if diff := schema_diff(receipt.differences):
        sections.append(fenced(diff, "diff"))
    digests = (f"{stage:<13}{digest}" for stage, digest in sorted(receipt.parents.items()))
    sections.append(fenced("\n".join(digests), "text"))
    return "\n\n".join(sections) + "\n"
