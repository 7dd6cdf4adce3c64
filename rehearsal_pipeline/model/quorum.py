"""Whether the signatures at hand are all that a packet needs."""

from collections.abc import Sequence

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence, Owner
from rehearsal_pipeline.model.records.packet import Signature, Signers


def may_sign(signers: Signers, evidence: Evidence, *, resolving: bool = False) -> list[Owner]:
    """Only the table's own owners may resolve a review."""
    asked = set() if resolving else {owner for owners in signers.downstream for owner in owners}
    return [*evidence.owners, *(owner for owner in evidence.downstream_owners if owner.id in asked)]


def people(owners: Sequence[Owner]) -> set[str]:
    return {owner.person(principal) for owner in owners for principal in owner.principals}


def outstanding(
    signers: Signers, evidence: Evidence, signatures: Sequence[Signature]
) -> list[Message]:
    """What is still needed. Two signatures count as two only from two people and keys."""
    by_owners = [
        (owner.person(signature.principal), signature.key_fingerprint)
        for signature in signatures
        for owner in evidence.owners
        if signature.principal in owner.principals
    ]
    given = min(len({person for person, _ in by_owners}), len({key for _, key in by_owners}))
    waiting = []
    more = signers.owners - given
    if more > 1:
        waiting.append(message("needs_owners", owners=more, some_signed=given > 0))
    elif more == 1:
        waiting.append(message("needs_owner", some_signed=given > 0))
    signed = {signature.principal for signature in signatures}
    acknowledged = {o.id for o in evidence.downstream_owners if signed.intersection(o.principals)}
    for owners in signers.downstream:
        if acknowledged.isdisjoint(owners):
            waiting.append(message("needs_acknowledgement", owners=owners))
    return waiting
