"""Keep the verified tag true: a dataset has it while a verified change to it has not drifted."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


def tag_lock(stored: StoredChange) -> AbstractContextManager[None]:
    """Keeps one change from withdrawing a tag that another has just found in place.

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
    if proof.is_deployed:
        return recheck.tag != "restored"
    return recheck.tag in (None, "restored")


def settle_tag(workspace: Workspace, change: str) -> None:
    """Withdraw or restore the tag if that is owed. The caller has the change's lock."""
    stored = StoredChange(workspace, change)
    settings = workspace.settings_for(change)
    proof = stored.proof()
    if not (is_tag_owed(proof) and settings.write_back and settings.catalog):
        return
    from rehearsal_pipeline.catalog.decisions import set_tag

    assert proof.recheck and proof.evidence and proof.evidence.dataset
    dataset = proof.evidence.dataset.urn
    tag: Literal["withdrawn", "kept", "restored"]
    with tag_lock(stored):
        if proof.is_deployed:
            tag = "restored"
        elif any(_earns(other, dataset) for other in stored.on_table()):
            tag = "kept"
        else:
            tag = "withdrawn"
        catalog = open_catalog(settings)
        assert catalog
        if tag != "kept":
            set_tag(catalog, dataset, present=tag == "restored")
    stored.keep(proof.recheck.model_copy(update={"tag": tag}))


@contextmanager
def giving_up_tag(workspace: Workspace, change: str) -> Iterator[None]:
    """Withdraw the tag as a change starts over: its new round will not know who set it."""
    settle_tag(workspace, change)
    stored = StoredChange(workspace, change)
    settings = workspace.settings_for(change)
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
    """Whether this change tagged the dataset, and is still verified."""
    try:
        proof = stored.proof()
    except Tampered:
        return False
    if not (proof.evidence and proof.evidence.dataset and proof.write_back):
        return False
    has_tagged = proof.evidence.dataset.urn == dataset and proof.write_back.tag is not None
    return has_tagged and proof.state == "verified"
