"""Whether the signatures at hand are all that a packet needs."""

from collections.abc import Sequence

from rehearsal_pipeline.model.message import Message, first_few, message
from rehearsal_pipeline.model.records.evidence import ChangedTable, Evidence, Owner
from rehearsal_pipeline.model.records.packet import Signature, Signers


def may_sign(signers: Signers, evidence: Evidence, *, resolving: bool = False) -> list[Owner]:
    """Only the tables' own owners may resolve a review."""
    asked = set() if resolving else {owner for owners in signers.downstream for owner in owners}
    return [*evidence.owners, *(owner for owner in evidence.downstream_owners if owner.id in asked)]


def people(owners: Sequence[Owner]) -> set[str]:
    return {owner.person(principal) for owner in owners for principal in owner.principals}


def owners_by_tables(evidence: Evidence) -> dict[tuple[str, ...], tuple[Owner, ...]]:
    """Each set of owners that has to sign, under the tables that it owns."""
    if not evidence.tables:
        return {(): evidence.object_owners}
    alike: dict[frozenset[str], list[ChangedTable]] = {}
    for changed in evidence.tables:
        alike.setdefault(frozenset(owner.id for owner in changed.owners), []).append(changed)
    return {tuple(c.table.qualified for c in group): group[0].owners for group in alike.values()}


def signed_by(owners: Sequence[Owner], signatures: Sequence[Signature]) -> int:
    """How many of these owners. Two signatures count as two only from two people and keys."""
    given = [
        (owner.person(signature.principal), signature.key_fingerprint)
        for signature in signatures
        for owner in owners
        if signature.principal in owner.principals
    ]
    return min(len({person for person, _ in given}), len({key for _, key in given}))


def resolutions(evidence: Evidence, signatures: Sequence[Signature]) -> list[Signature]:
    """The signatures that resolve a review. There are none until each table's owner gave one."""
    given = [signature for signature in signatures if signature.resolution]
    is_whole = all(signed_by(owners, given) for owners in owners_by_tables(evidence).values())
    return given if is_whole and evidence.policy.evidence.resolvable else []


def outstanding(
    signers: Signers, evidence: Evidence, signatures: Sequence[Signature]
) -> list[Message]:
    """What is still needed."""
    waiting = []
    groups = owners_by_tables(evidence)
    for tables, table_owners in groups.items():
        given = signed_by(table_owners, signatures)
        more = signers.owners - given
        if more < 1:
            continue
        need = message("needs_owner", some_signed=given > 0)
        if more > 1:
            need = message("needs_owners", owners=more, some_signed=given > 0)
        if len(groups) > 1:
            need = message("needs_for_tables", need=need, tables=first_few(tables))
        waiting.append(need)
    signed = {signature.principal for signature in signatures}
    acknowledged = {o.id for o in evidence.downstream_owners if signed.intersection(o.principals)}
    for owners in signers.downstream:
        if acknowledged.isdisjoint(owners):
            waiting.append(message("needs_acknowledgement", owners=owners))
    return waiting
