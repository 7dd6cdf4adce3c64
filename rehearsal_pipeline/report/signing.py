"""Who has signed a plan, who still must, and the command with which they do."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.model.errors import Refused
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.quorum import owners_by_tables, signed_by
from rehearsal_pipeline.model.records.evidence import Owner
from rehearsal_pipeline.model.records.packet import REASON_MARK, signed_text

# With a DISPLAY, ssh-keygen would ask a window for the passphrase, and there may be none.
_SIGN = "SSH_ASKPASS_REQUIRE=never ssh-keygen -q -Y sign -n rehearsal -f ~/.ssh/id_ed25519"
_ON_ONE_LINE = "tr -d '\\n'; echo"


@dataclass(frozen=True)
class Duty:
    """One set of owners, of whom some have to sign."""

    subject: str
    owners: tuple[Owner, ...]
    needed: int
    given: int


def duties_of(proof: Proof) -> Iterator[Duty]:
    if not (proof.packet and proof.evidence):
        return
    asked = proof.packet.decision.signers
    signatures = () if proof.rejection or proof.drift else proof.in_force
    for tables, owners in owners_by_tables(proof.evidence).items():
        subject = ", ".join(tables) or "What it changes"
        yield Duty(subject, owners, asked.owners, signed_by(owners, signatures))
        if wants_resolution(proof):
            given = signed_by(owners, [each for each in signatures if each.resolution])
            yield Duty(f"{subject}: why it may go on", owners, 1, given)
    for ids in asked.downstream:
        owners = tuple(owner for owner in proof.evidence.downstream_owners if owner.id in ids)
        yield Duty("An affected consumer", owners, 1, signed_by(owners, signatures))


def signers(proof: Proof) -> list[str]:
    owners = proof.evidence.owners if proof.evidence else ()
    return [f"{owner.id} ({', '.join(owner.principals) or 'nobody'})" for owner in owners]


def _is_signable(proof: Proof) -> bool:
    return bool(proof.packet) and not proof.preview and proof.is_open


def wants_signature(proof: Proof) -> bool:
    return _is_signable(proof) and (bool(proof.waiting_for) or was_refused(proof))


def was_refused(proof: Proof) -> bool:
    """A signature that was taken no longer verified when the proof began, as after a new key."""
    stop = proof.stop
    return bool(stop and (stop.during, stop.exit_status) == ("approval", Refused.exit_status))


def wants_resolution(proof: Proof) -> bool:
    is_allowed = bool(proof.evidence and proof.evidence.policy.evidence.resolvable)
    return _is_signable(proof) and is_allowed and bool(proof.objections) and not proof.resolution


def signing_command(proof: Proof) -> str:
    """It prints one line, which a YAML field takes without quotes."""
    return f"printf %s {shlex.quote(_to_sign(proof))} | {_SIGN} | {_ON_ONE_LINE}"


def resolving_command(proof: Proof) -> str:
    """It asks for the reason, and prints that too, so that there is one thing to hand in."""
    text = f'{shlex.quote(_to_sign(proof, resolution="?").removesuffix("?"))}"$why"'
    return (
        "printf 'Why may it go on? ' >&2; read -r why; "
        f'{{ printf %s {text} | {_SIGN}; printf {REASON_MARK}; printf %s "$why" | base64; }} '
        f"| {_ON_ONE_LINE}"
    )


def _to_sign(proof: Proof, resolution: str | None = None) -> str:
    return signed_text(proof.packet.digest if proof.packet else "", proof.renewal, resolution)
