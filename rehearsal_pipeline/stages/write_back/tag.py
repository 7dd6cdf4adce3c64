"""Keep the verified tag true: a dataset has it while a verified change to it has not drifted."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace


@contextmanager
def tag_lock(stored: StoredChange) -> Iterator[None]:
    """Keeps one change from withdrawing a tag that another has just found in place.

    It is taken after the change's own lock, never before, and for the datasets in one order.
    """
    with ExitStack() as locks:
        for name in sorted({dataset.urn for dataset in stored.need(Evidence).datasets}):
            locks.enter_context(stored.workspace.lock(f"tag-{short(digest_of(name.encode()))}"))
        yield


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
    assert proof.recheck and proof.evidence
    datasets = [dataset.urn for dataset in proof.evidence.datasets]
    tag: Literal["withdrawn", "kept", "restored"] = "restored"
    with tag_lock(stored):
        if not proof.is_deployed:
            datasets = _earned_by_no_other(stored, datasets)
            tag = "withdrawn" if datasets else "kept"
        _set_tags(settings, datasets, present=proof.is_deployed)
    stored.keep(proof.recheck.model_copy(update={"tag": tag}))


@contextmanager
def giving_up_tag(workspace: Workspace, change: str) -> Iterator[None]:
    """Withdraw the tag as a change starts over: its new round will not know who set it."""
    settle_tag(workspace, change)
    stored = StoredChange(workspace, change)
    settings = workspace.settings_for(change)
    datasets = _earned_by(stored)
    if not (datasets and settings.write_back and settings.catalog) or stored.proof().is_deployed:
        yield
        return
    with tag_lock(stored):
        _set_tags(settings, _earned_by_no_other(stored, datasets), present=False)
        yield


def _set_tags(settings: Settings, datasets: list[str], *, present: bool) -> None:
    from rehearsal_pipeline.catalog.decisions import set_tag

    catalog = open_catalog(settings)
    assert catalog
    for dataset in datasets:
        set_tag(catalog, dataset, present=present)


def _earned_by_no_other(stored: StoredChange, datasets: list[str]) -> list[str]:
    others = (other for other in stored.on_same_tables() if other.change != stored.change)
    earned = {dataset for other in others for dataset in _earned_by(other)}
    return [dataset for dataset in datasets if dataset not in earned]


def _earned_by(stored: StoredChange) -> list[str]:
    """The datasets that this change tagged, if it is still verified."""
    try:
        proof = stored.proof()
    except Tampered:
        return []
    has_tagged = proof.write_back and proof.write_back.tag
    if not (proof.evidence and has_tagged and proof.state == "verified"):
        return []
    return [dataset.urn for dataset in proof.evidence.datasets]
