"""What to do next, in the same words on every surface."""

import shlex

from rehearsal_pipeline.model.packet import signed_text
from rehearsal_pipeline.model.proof import Proof

BASES = {"rows": "compared rows", "plan": "resolved by PostgreSQL", "reading": "reading alone"}


def next_step(proof: Proof) -> str:
    change, (state, _) = proof.change, proof.migration_standing()
    if proof.preview:
        if state == "verified":
            return "This is a preview. For a signed proof, file the change with `rehearsal submit`."
        return "This is a preview. Resolve what is listed and check again."
    if proof.request.detected and proof.packet:
        return (
            f"If that is what happened, merge consumers.patch. If not, `rehearsal reject {change}`."
        )
    if proof.stop and not proof.stop.final:
        return (
            f"The last run stopped at {proof.stop.during}: {proof.stop.message} "
            f"Put that right, then `rehearsal run {change}`."
        )
    is_resolvable = bool(
        proof.evidence
        and proof.evidence.policy.evidence.resolvable
        and proof.objections
        and not proof.resolution
    )
    steps = {
        "submitted": f"Plan it with `rehearsal run {change}`, or let `rehearsal ui` do so.",
        "awaiting_approval": f"An owner signs with `rehearsal approve {change}`.",
        "approved": f"Prove it with `rehearsal run {change}`, or let `rehearsal ui` do so.",
        "verified": "Deploy migration.sql, then run validate.sql.",
        "review_required": "Supply what is missing, then submit the request again."
        + f" Or an owner signs why it may go on: `rehearsal approve {change} --resolve REASON`."
        * is_resolvable,
        "invalid": "Correct the request and submit it.",
    }
    return steps.get(
        state, "Submit the request again for a new packet, which needs a new signature."
    )


def signers(proof: Proof) -> list[str]:
    owners = proof.evidence.owners if proof.evidence else ()
    return [f"{owner.id} ({', '.join(owner.principals) or 'nobody'})" for owner in owners]


def signing_command(proof: Proof) -> str:
    text = signed_text(proof.packet.digest if proof.packet else "", proof.renewal)
    return f"printf %s {shlex.quote(text)} | ssh-keygen -Y sign -n rehearsal -f ~/.ssh/id_ed25519"
