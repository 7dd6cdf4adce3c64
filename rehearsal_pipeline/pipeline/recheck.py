"""Record what a later look at the evidence found. Callers hold the change's lock."""

import re
from collections.abc import Iterator
from contextlib import suppress

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import EnvironmentFailure, Refused, RehearsalError, Tampered
from rehearsal_pipeline.model.policy import Policy
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import Difference, Recheck
from rehearsal_pipeline.pipeline.gates import approved_at, require_verified
from rehearsal_pipeline.pipeline.outcomes import record_receipt
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.stages.context_diff import Drift, find_drift
from rehearsal_pipeline.stages.receipt.take import NothingToCompare, take_receipt
from rehearsal_pipeline.stages.request.contract_link import deployed_contract
from rehearsal_pipeline.stages.write_back.tag import settle_tag
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange

MAX_NAMED = 3
_FROM_THE_SOURCE = ("evidence.table", "evidence.objects", "evidence.roles", "evidence.policy")


def recheck(stored: StoredChange, proof: Proof, settings: Settings) -> None:
    stored.need(Packet)
    if proof.drift or proof.is_deployed:
        settle_tag(stored.workspace, stored.change)
        return
    try:
        require_same_settings(proof, settings)
        drift = find_drift(proof, settings, stored=stored)
        record_finding(stored, settings, established(drift, settings), {})
    except RehearsalError as error:
        record_unchecked(StoredChange(stored.workspace, stored.change), str(error))
        raise


def require_same_settings(proof: Proof, settings: Settings) -> None:
    """A scheduler's environment may lack a variable, and what is not read shows nothing."""
    evidence, notes = proof.evidence, proof.evidence_notes
    assert evidence
    was_live = any(re.fullmatch(r"database .* \(live\)", source) for source in notes.sources)
    used = {
        "source": evidence.schema_origin == "database",
        "catalog": all(gap.code != "no_catalog" for gap in evidence.gaps),
        "queries": notes.out_of_reach or any(c.origin == "query_file" for c in evidence.consumers),
        "dbt": any(source.startswith("the dbt project ") for source in notes.sources),
        "policy": evidence.policy != Policy(),
        "count_values_in": notes.counted or evidence.counted,
        "snowflake": notes.warehouse and evidence.values in ("lossy", "failing"),
    }
    unset = [f"`{name}`" for name, was in used.items() if was and not getattr(settings, name)]
    if was_live and settings.source and not any(map(is_dsn, settings.source)):
        unset.append("a database in `source`")
    if proof.signed and not settings.path(settings.allowed_signers).exists():
        unset.append("the file `allowed_signers`")
    if unset:
        raise EnvironmentFailure(
            f"The settings lack what the packet rests on: {', '.join(unset)}. "
            "Supply that, or submit the change again."
        )


def established(drift: Drift, settings: Settings) -> tuple[Difference, ...]:
    """A read that failed leaves holes in the evidence, and those are no sign of drift."""
    if not drift.unread:
        return drift.differences
    sure = tuple(d for d in drift.differences if d.field.startswith(_FROM_THE_SOURCE))
    if sure and settings.source:
        return sure
    why = " ".join(drift.unread[:MAX_NAMED])
    if len(drift.unread) > MAX_NAMED:
        why += f" And {len(drift.unread) - MAX_NAMED} more."
    raise EnvironmentFailure(why)


def record_unchecked(stored: StoredChange, why: str) -> None:
    proof = stored.proof()
    if proof.packet and proof.is_open and proof.unchecked != why:
        stored.store.add(stored.change, Recheck(parents=parents(proof.packet), unchecked=why))


def record_finding(
    stored: StoredChange,
    settings: Settings,
    found: tuple[Difference, ...],
    deployed: dict[str, bool],
) -> None:
    """Nothing is stored unless it is news. `deployed` keeps what the source showed of others."""
    proof, workspace = stored.proof(), stored.workspace
    clean = Recheck(parents=parents(stored.need(Packet)))
    receipt = None
    may_be_deployed = found or is_half_deployed(proof)
    if may_be_deployed and proof.state == "verified" and settings.source:
        if deployed_contract(workspace, stored.change):
            return
        receipt = _receipt_if_sound(stored, proof, settings)
        deployed[stored.change] = bool(receipt and receipt.outcome == "matches")
    causes: tuple[str, ...] = ()
    if found and not (receipt and receipt.outcome == "matches"):
        causes = tuple(_causes(stored, settings, found, deployed))
    # Two packets for one table plan the same view, so another's can pass for a botched deployment.
    is_begun = receipt and receipt.outcome != "not_deployed" and not causes
    if found and not is_begun:
        stored.keep(clean.model_copy(update={"differences": found, "caused_by": causes}))
        settle_tag(workspace, stored.change)
        return
    if proof.unchecked:
        stored.keep(clean)
    if receipt:
        record_receipt(stored, proof, settings, receipt)


def is_half_deployed(proof: Proof) -> bool:
    """By its last receipt, which only another receipt can take back."""
    return bool(proof.receipt and proof.receipt.outcome == "differs")


def _receipt_if_sound(stored: StoredChange, proof: Proof, settings: Settings) -> Receipt | None:
    """A proof that no longer holds earns no receipt, and must not be spared its drift for that."""
    try:
        require_verified(stored, proof, settings, approved_at(stored, proof))
    except Refused:
        return None
    try:
        return take_receipt(stored, proof, settings)
    except (Tampered, NothingToCompare):
        return None


def _names_changed(evidence: Evidence) -> set[str]:
    """The bare names of the columns, indexes, tables and so on that a change is about."""
    if not evidence.is_of_migration:
        return {evidence.view_name, evidence.new_name, evidence.column}
    labels = (changed.part or changed.name for changed in evidence.changed_objects)
    return {re.split(r"[ .]", label.partition("(")[0])[-1].strip('"') for label in labels} - {""}


def _causes(
    stored: StoredChange,
    settings: Settings,
    found: tuple[Difference, ...],
    deployed: dict[str, bool],
) -> Iterator[str]:
    """The changes deployed since this packet was made, whose objects the differences name."""
    text = "\n".join(" ".join(map(str, d.content().values())) for d in found)
    for other in stored.on_same_tables():
        with suppress(RehearsalError):  # the drift is recorded whether or not its cause is known
            theirs = other.proof()
            if other.change == stored.change or not (theirs.was_verified and theirs.evidence):
                continue
            names = _names_changed(theirs.evidence)
            if not any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in names):
                continue
            if theirs.is_deployed:
                deployed_since = other.entry(Receipt).at >= stored.entry(Evidence).at
            else:
                if other.change not in deployed and settings.source:
                    receipt = take_receipt(other, theirs, settings)
                    deployed[other.change] = receipt.outcome == "matches"
                deployed_since = deployed.get(other.change, False)
            if deployed_since:
                yield other.change
