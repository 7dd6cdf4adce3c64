"""Record what becomes of a proof, and tell the forge and the catalog. Callers hold the gates."""

from dataclasses import replace

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.stages.write_back.catalog import write_receipt
from rehearsal_pipeline.stages.write_back.pull_requests import deliver
from rehearsal_pipeline.stages.write_back.tag import settle_tag
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange


def record_delivery(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    if settings.forge:
        stored.keep(deliver(proof, settings))


def record_receipt(
    stored: StoredChange, proof: Proof, settings: Settings, receipt: Receipt
) -> None:
    """The store comes first, so that no failure further on leaves an outdated match standing."""
    if proof.receipt and proof.receipt.model_copy(update={"document": None}) == receipt:
        receipt = proof.receipt
    stored.keep(receipt)
    stored = StoredChange(stored.workspace, stored.change)
    proof = replace(proof, receipt=receipt)
    # A forge that was configured later is first told by write_back, which checks for drift.
    if proof.delivery or proof.is_deployed:
        record_delivery(stored, proof, settings)
    if lacks_document(stored, settings):
        at = stored.entry(Receipt).at
        document = write_receipt(proof, settings, len(_written(stored)) + 1, at)
        stored.keep(receipt.model_copy(update={"document": document}))
    settle_tag(stored.workspace, stored.change)


def lacks_document(stored: StoredChange, settings: Settings) -> bool:
    """Waiting for a deployment is no news. Its being taken back is."""
    proof = stored.proof()
    receipt, is_listed = proof.receipt, proof.evidence and proof.evidence.datasets
    if not (receipt and is_listed and settings.write_back and settings.catalog) or receipt.document:
        return False
    last = [written.outcome for written in _written(stored)[-1:]]
    return receipt.outcome != "not_deployed" or last not in ([], ["not_deployed"])


def _written(stored: StoredChange) -> list[Receipt]:
    entries = (entry for entry in stored.entries if entry.stage == Receipt.stage)
    return [found for e in entries if (found := stored.store.record(e, Receipt)).document]
