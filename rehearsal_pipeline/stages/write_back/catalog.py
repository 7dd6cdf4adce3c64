"""Stage `write_back`: put the proof where people look for its tables."""

from dataclasses import replace
from datetime import datetime

from rehearsal_pipeline.model.base import digest_of, parents, short
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.results import WriteBack
from rehearsal_pipeline.report.documents import decision_document
from rehearsal_pipeline.report.receipt import receipt_document, receipt_title
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.settings import Settings


def concluded(proof: Proof) -> Proof:
    """The proof as it will stand once this stage is over, with nothing written yet."""
    assert proof.packet and proof.rehearsal and proof.rollback
    chain = parents(proof.packet, proof.rehearsal, proof.rollback)
    ended = replace(proof, write_back=WriteBack(parents=chain, outcome="not_configured"))
    if ended.state == "verified":
        return ended
    return replace(proof, write_back=WriteBack(parents=chain, outcome="not_verified"))


def write_back(proof: Proof, settings: Settings, signed_at: datetime) -> WriteBack:
    proof = concluded(proof)
    assert proof.evidence and proof.rollback and proof.write_back
    if not (settings.write_back and proof.state == "verified"):
        return proof.write_back
    catalog = open_catalog(settings)
    if catalog is None or not proof.evidence.datasets:
        return proof.write_back
    from rehearsal_pipeline.catalog.decisions import record_decision

    document, tag = record_decision(
        catalog,
        key=short(proof.rollback.digest, 32),  # it covers the packet and the signature
        datasets=[dataset.urn for dataset in proof.evidence.datasets],
        title=proof.request.title,
        text=decision_document(replace(proof, receipt=None)),
        at_millis=int(signed_at.timestamp() * 1000),
    )
    return WriteBack(
        parents=proof.write_back.parents, outcome="confirmed", document=document, tag=tag
    )


def write_receipt(proof: Proof, settings: Settings, number: int, taken_at: datetime) -> str:
    """Returns the document's URN.

    `number` counts the change's receipts. It is in the key, so that a receipt which repeats an
    earlier one still becomes the dataset's latest document.
    """
    from rehearsal_pipeline.catalog.decisions import record_receipt

    catalog = open_catalog(settings)
    receipt = proof.receipt
    assert catalog and receipt and proof.evidence and proof.evidence.datasets
    return record_receipt(
        catalog,
        key="receipt-" + short(digest_of(f"{receipt.digest} {number}".encode()), 32),
        datasets=[dataset.urn for dataset in proof.evidence.datasets],
        title=receipt_title(proof, receipt, number),
        text=receipt_document(proof, receipt, number),
        at_millis=int(taken_at.timestamp() * 1000),
    )
