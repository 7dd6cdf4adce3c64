"""Keep the verified tag true: a dataset has it while a verified change to it has not drifted."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Literal

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


def tag_lock(stored: StoredChange) -> AbstractContextManager[None]:
    """Or one change could withdraw the tag that another has just found in place and counts on.

    It is taken after the change's own lock, never before.
    """
    dataset = stored.need(Evidence).dataset
    name = dataset.urn if dataset else stored.change
    return stored.workspace.lock(f"tag-{short(digest_of(name.encode()))}")


def is_tag_owed(proof: Proof) -> bool:
    """Whether the catalog has yet to hear of drift, or of a deployment that made it moot."""
    recheck = proof.recheck
    if not (recheck and recheck.differences and proof.write_back and proof.write_back.tag):
        return False
    return recheck.tag != "restored" if proof.is_deployed else recheck.tag in (None, "restored")


def settle_tag(workspace: Workspace, change: str) -> None:
    """Safe to repeat. The caller holds the change's lock."""
    stored, settings = StoredChange(workspace, change), workspace.settings_for(change)
    proof = stored.proof()
    if not (is_tag_owed(proof) and settings.write_back and settings.catalog):
        return
    from rehearsal_pipeline.catalog.decisions import set_tag

    assert proof.recheck and proof.evidence and proof.evidence.dataset
    dataset = proof.evidence.dataset.urn
    tag: Literal["withdrawn", "kept", "restored"]
    with tag_lock(stored):
        is_earned = any(_earns(other, dataset) for other in stored.on_table())
        tag = "restored" if proof.is_deployed else "kept" if is_earned else "withdrawn"
        catalog = open_catalog(settings)
        assert catalog
        if tag != "kept":
            set_tag(catalog, dataset, present=tag == "restored")
    stored.keep(proof.recheck.model_copy(update={"tag": tag}))


@contextmanager
def giving_up_tag(workspace: Workspace, change: str) -> Iterator[None]:
    """Around the start of a new round, which will not know that the last one set the tag."""
    settle_tag(workspace, change)
    stored, settings = StoredChange(workspace, change), workspace.settings_for(change)
    proof = stored.proof()
    dataset = proof.evidence.dataset if proof.evidence else None
    may_write = settings.write_back and settings.catalog
    if not (dataset and may_write and _earns(stored, dataset.urn)) or proof.is_deployed:
        yield
        return
    from rehearsal_pipeline.catalog.decisions import set_tag

    with tag_lock(stored):
        others = (other for other in stored.on_table() if other.change != change)
        if not any(_earns(other, dataset.urn) for other in others):
            catalog = open_catalog(settings)
            assert catalog
            set_tag(catalog, dataset.urn, present=False)
        yield


def _earns(stored: StoredChange, dataset: str) -> bool:
    with suppress(Tampered):
        proof = stored.proof()
        listed = proof.evidence and proof.evidence.dataset
        is_tagged = listed and listed.urn == dataset and proof.write_back and proof.write_back.tag
        return bool(is_tagged) and proof.state == "verified"
    return False
