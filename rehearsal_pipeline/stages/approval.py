"""Stage `approval`: an owner's SSH signature over the packet's digest."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import InvalidInput, NotAnOwner, Refused, WrongSignature
from rehearsal_pipeline.model.quorum import may_sign, owners_by_tables, signed_by
from rehearsal_pipeline.model.records.evidence import Evidence, Owner
from rehearsal_pipeline.model.records.packet import REASON_MARK, Packet, Signature, signed_text
from rehearsal_pipeline.signing import ssh


def reason_beside(pasted: str) -> str | None:
    """The resolution that the resolving command printed after its signature."""
    found = re.search(rf"SIGNATURE-----\s*{REASON_MARK}([A-Za-z0-9+/=\s]*)", pasted)
    if found is None:
        return None
    try:
        return base64.b64decode("".join(found[1].split()), validate=True).decode()
    except ValueError:
        raise InvalidInput("The reason after the signature is damaged. Copy all of it.") from None


def accept_signature(
    text: str,
    packet: Packet,
    owners: Sequence[Owner],
    allowed_signers: Path,
    *,
    renewal: int = 0,
    resolution: str | None = None,
    at: datetime | None = None,
) -> Signature:
    armored, message = ssh.tidy(text), signed_text(packet.digest, renewal, resolution)
    fingerprint = ssh.signing_key(message, armored)
    if fingerprint is None:
        raise WrongSignature(
            f"The signature is not over this packet, `{message}`, "
            f"in the namespace `{ssh.NAMESPACE}`. It may be for another change, or cut short."
        )
    if not allowed_signers.exists():
        raise Refused(f"No signature can be trusted: {allowed_signers} does not exist.")
    for owner in owners:
        for principal in owner.principals:
            if ssh.is_signed_by(message, armored, principal, allowed_signers, at):
                return Signature(
                    parents=parents(packet),
                    owner=owner.id,
                    principal=principal,
                    key_fingerprint=fingerprint,
                    armored=armored,
                    renewal=renewal,
                    resolution=resolution,
                )
    names = sorted({name for owner in owners for name in owner.principals})
    raise NotAnOwner(
        f"The key {fingerprint} is not an owner's. {allowed_signers} must list it for one of: "
        f"{', '.join(names[:10]) or 'nobody, since the evidence names no owner'}."
    )


def accept_for_each_table(
    text: str,
    packet: Packet,
    evidence: Evidence,
    allowed_signers: Path,
    *,
    renewal: int,
    resolution: str | None,
) -> list[Signature]:
    """One key may be listed under several names, such as the roles that own two tables."""

    def accept(owners: Sequence[Owner]) -> Signature:
        return accept_signature(
            text, packet, owners, allowed_signers, renewal=renewal, resolution=resolution
        )

    accepted = [accept(may_sign(packet.decision.signers, evidence, resolving=bool(resolution)))]
    for owners in owners_by_tables(evidence).values():
        if not signed_by(owners, accepted):
            with suppress(NotAnOwner):
                accepted.append(accept(owners))
    return accepted


def recheck_signature(
    signature: Signature,
    packet: Packet,
    evidence: Evidence,
    allowed_signers: Path,
    at: datetime | None = None,
) -> None:
    """A stored record is only a claim until its signature has been verified again."""
    claimed = [
        owner.model_copy(update={"principals": (signature.principal,)})
        for owner in may_sign(
            packet.decision.signers, evidence, resolving=bool(signature.resolution)
        )
        if owner.id == signature.owner and signature.principal in owner.principals
    ]
    if not claimed:
        raise NotAnOwner(f"{signature.principal} is not an owner named in the evidence.")
    again = accept_signature(
        signature.armored,
        packet,
        claimed,
        allowed_signers,
        renewal=signature.renewal,
        resolution=signature.resolution,
        at=at,
    )
    if again != signature:
        raise Refused("The stored signature does not match the record that holds it.")
