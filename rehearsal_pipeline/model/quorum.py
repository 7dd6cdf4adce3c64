"""Whether the signatures at hand are all that a packet needs."""

from collections.abc import Sequence

from rehearsal_pipeline.model.records.evidence import Evidence, Owner
from rehearsal_pipeline.model.records.packet import Signature, Signers


def may_sign(signers: Signers, evidence: Evidence, *, resolving: bool = False) -> list[Owner]:
    """Only the table's own owners may resolve a review."""
    asked = set() if resolving else {owner for owners in signers.downstream for owner in owners}
    return [*evidence.owners, *(owner for owner in evidence.downstream_owners if owner.id in asked)]


def people(owners: Sequence[Owner]) -> set[str]:
    return {owner.person(principal) for owner in owners for principal in owner.principals}


def outstanding(signers: Signers, evidence: Evidence, signatures: Sequence[Signature]) -> list[str]:
    """What is still needed, in words. Two signatures count as two only from two people and keys."""
    by_owners = [
        (owner.person(signature.principal), signature.key_fingerprint)
        for signature in signatures
        for owner in evidence.owners
        if signature.principal in owner.principals
    ]
    given = min(len({person for person, _ in by_owners}), len({key for _, key in by_owners}))
    waiting = []
    if (more := signers.owners - given) > 0:
        whose = f"the signatures of {more}{' more' * bool(given)} owners"
        waiting.append(whose if more > 1 else f"{'another' if given else 'an'} owner's signature")
    signed = {signature.principal for signature in signatures}
    acknowledged = {o.id for o in evidence.downstream_owners if signed.intersection(o.principals)}
    for owners in signers.downstream:
        if acknowledged.isdisjoint(owners):
            waiting.append(f"an acknowledgement from {' or '.join(owners)}")
    return waiting
