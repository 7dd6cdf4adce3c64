"""What about a change calls for a person."""

from collections.abc import Iterator
from typing import Literal

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.results import Recheck
from rehearsal_pipeline.report.guidance import next_step
from rehearsal_pipeline.report.receipt import schema_diff
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.workspace.stored_change import StoredChange

MAX_FIELDS = 5
Kind = Literal["drifted", "failed", "unchecked", "awaiting"]


class Notice(Frozen):
    kind: Kind
    key: str  # the same for as long as it is the same news
    change: str
    text: str


def notices_of(stored: StoredChange, proof: Proof) -> Iterator[Notice]:
    for kind, occasion, text in _news(stored, proof):
        key = f"{stored.round[0].digest} {kind} {occasion}"
        yield Notice(kind=kind, key=key, change=stored.change, text=text)


def notice_of(kind: Kind, change: str, text: str) -> Notice:
    """A notice of a fault that the change's journal does not record."""
    return Notice(kind=kind, key=f"{change} {kind} {text}", change=change, text=text)


def _news(stored: StoredChange, proof: Proof) -> Iterator[tuple[Kind, object, str]]:
    """Each notice's kind, what tells it from others of that kind, and its text."""
    title = f"{proof.request.title}."
    receipt = proof.receipt
    if proof.rejection:
        return
    if proof.drift:
        # Names only: a definition's text is not for a chat channel.
        fields = ", ".join(difference.field for difference in proof.drift[:MAX_FIELDS])
        if len(proof.drift) > MAX_FIELDS:
            fields += ", …"
        yield "drifted", "", f"{title} {in_words(proof.reason)} Changed: {fields}"
    elif proof.request.detected and proof.packet:
        yield "drifted", "", f"{title} Nobody rehearsed it. {next_step(proof)}"
    elif proof.state in ("failed", "blocked", "invalid"):
        yield "failed", "verdict", f"{title} It is {proof.state}: {in_words(proof.reason)}"
    elif proof.stop:
        yield "failed", stored.attempt[0], f"{title} {next_step(proof)}"
    elif receipt and receipt.outcome == "differs":
        yield "failed", schema_diff(receipt.differences), f"{title} {next_step(proof)}"
    elif proof.state == "review_required" and proof.write_back:
        yield "failed", "review", f"{title} It is not verified: {in_words(proof.reason)}"
    elif proof.packet and proof.state in ("awaiting_approval", "review_required"):
        occasion = f"{proof.packet.digest} {proof.renewal}"
        yield "awaiting", occasion, f"{title} {in_words(proof.reason)} {next_step(proof)}"
    if proof.unchecked:
        yield "unchecked", stored.entry(Recheck).digest, proof.unchecked
