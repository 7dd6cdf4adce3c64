"""Record what becomes of a proof, and tell the forge and the catalog. Callers hold the gates."""

from dataclasses import replace

from rehearsal_pipeline.model.delivery import Receipt
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.stages.delivery import deliver
from rehearsal_pipeline.stages.history import History
from rehearsal_pipeline.stages.settings import Settings
from rehearsal_pipeline.stages.tagging import settle_tag
from rehearsal_pipeline.stages.write_back import write_receipt


def record_delivery(history: History, proof: Proof, settings: Settings) -> None:
    if settings.forge:
        history.keep(deliver(proof, settings))


def record_receipt(history: History, proof: Proof, settings: Settings, receipt: Receipt) -> None:
    """The store comes first, so that no failure further on leaves an outdated match standing."""
    if proof.receipt and proof.receipt.model_copy(update={"document": None}) == receipt:
        receipt = proof.receipt
    history.keep(receipt)
    history = History(history.workspace, history.change)
    proof = replace(proof, receipt=receipt)
    # A forge that was configured later is first told by write_back, which checks for drift.
    if proof.delivery or proof.is_deployed:
        record_delivery(history, proof, settings)
    if lacks_document(history, settings):
        at = history.entry(Receipt).at
        document = write_receipt(proof, settings, len(_written(history)) + 1, at)
        history.keep(receipt.model_copy(update={"document": document}))
    settle_tag(history.workspace, history.change)


def lacks_document(history: History, settings: Settings) -> bool:
    """Waiting for a deployment is no news. Its being taken back is."""
    proof = history.proof()
    receipt, is_listed = proof.receipt, proof.evidence and proof.evidence.dataset
    if not (receipt and is_listed and settings.write_back and settings.catalog) or receipt.document:
        return False
    last = [written.outcome for written in _written(history)[-1:]]
    return receipt.outcome != "not_deployed" or last not in ([], ["not_deployed"])


def _written(history: History) -> list[Receipt]:
    entries = (entry for entry in history.entries if entry.stage == Receipt.stage)
    return [found for e in entries if (found := history.store.record(e, Receipt)).document]
