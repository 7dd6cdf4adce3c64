"""Stage `write_back`: put the proof where people look for the table."""

from dataclasses import replace
from datetime import datetime

from rehearsal_pipeline.model.base import parents, short
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.results import WriteBack
from rehearsal_pipeline.report.documents import decision_document
from rehearsal_pipeline.stages.settings import Settings
from rehearsal_pipeline.stages.sources import open_catalog


def write_back(proof: Proof, settings: Settings, signed_at: datetime) -> WriteBack:
    assert proof.evidence and proof.packet and proof.rehearsal and proof.rollback
    above = parents(proof.packet, proof.rehearsal, proof.rollback)
    skipped = WriteBack(parents=above, outcome="not_configured")
    if replace(proof, write_back=skipped).state != "verified":
        return WriteBack(parents=above, outcome="not_verified")
    catalog = open_catalog(settings) if settings.write_back else None
    if catalog is None or proof.evidence.dataset is None:
        return skipped
    from rehearsal_pipeline.catalog.decisions import record_decision

    document, tag = record_decision(
        catalog,
        key=short(proof.rollback.digest, 32),  # it covers the packet and the signature
        dataset=proof.evidence.dataset.urn,
        title=proof.request.title,
        text=decision_document(proof),
        at_millis=int(signed_at.timestamp() * 1000),
    )
    return WriteBack(parents=above, outcome="confirmed", document=document, tag=tag)
