"""What to do next, in the same words on every surface."""

import shlex

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import signed_text

BASES = {"rows": "compared rows", "plan": "resolved by PostgreSQL", "reading": "reading alone"}


def next_step(proof: Proof) -> str:
    change, (state, _) = proof.change, proof.migration_standing()
    if proof.preview:
        if state == "verified" and proof.state == "review_required":
            return (
                "This is a preview. Resolve what is listed and check again, "
                "or file the safe migration with `rehearsal submit`."
            )
        if state == "verified":
            return "This is a preview. For a signed proof, file the change with `rehearsal submit`."
        return "This is a preview. Resolve what is listed and check again."
    if proof.request.detected and proof.packet:
        return _after_detection(proof)
    if proof.stop and not proof.stop.final:
        return (
            f"The last run stopped at {proof.stop.during}: {proof.stop.message} "
            f"Put that right, then `rehearsal run {change}`."
        )
    if state == "verified":
        return _after_verification(proof)
    if proof.was_verified and not (proof.recheck and proof.recheck.caused_by):
        return (
            f"If it has been deployed, `rehearsal receipt {change}` confirms that. If not, "
            "submit the request again for a new packet, which needs a new signature."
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
        "review_required": "Supply what is missing, then submit the request again."
        + f" Or an owner signs why it may go on: `rehearsal approve {change} --resolve REASON`."
        * is_resolvable,
        "invalid": "Correct the request and submit it.",
    }
    return steps.get(
        state, "Submit the request again for a new packet, which needs a new signature."
    )


def _after_detection(proof: Proof) -> str:
    fixes = "the fixes" if proof.delivery and proof.delivery.pull_requests else "consumers.patch"
    step = f"If that is what happened, merge {fixes}. If not, `rehearsal reject {proof.change}`."
    if proof.stop:
        step = f"The last run stopped at {proof.stop.during}: {proof.stop.message} {step}"
    return step + _open_fixes(proof)


def _after_verification(proof: Proof) -> str:
    receipt = f"`rehearsal receipt {proof.change}`"
    pull_requests = proof.delivery.pull_requests if proof.delivery else ()
    migration = next((found for found in pull_requests if found.kind == "migration"), None)
    if proof.is_deployed:
        return _after_deployment(proof)
    if proof.receipt and proof.receipt.outcome == "differs":
        step = (
            "The deployment differs from what was proven. Finish migration.sql or undo what the "
            f"receipt's diff shows, then run {receipt}."
        )
    elif migration and migration.state == "open":
        step = f"Merge {migration.url} and deploy it, then run {receipt}."
    elif migration and migration.state == "merged":
        step = f"The migration is merged. Deploy it, then run {receipt}."
    else:
        step = f"Deploy migration.sql, then run {receipt}."
        if not pull_requests and (patches := _patches(proof)):
            step += f" Once that matches, apply {patches}."
    return step + _open_fixes(proof)


def _after_deployment(proof: Proof) -> str:
    steps = ["It is deployed as proven."]
    if not (proof.delivery and proof.delivery.pull_requests):
        steps += [f"Apply {patches}."] if (patches := _patches(proof)) else []
    elif proof.delivery.skipped:
        steps.append("Apply the fixes that have no pull request from consumers.patch.")
    if not proof.request.completes:
        steps.append("The last step is its contract, once the consumers have moved.")
    return " ".join(steps) + _open_fixes(proof)


def _patches(proof: Proof) -> str:
    # Without a project, dbt.patch was never built, and has nowhere to go.
    names = ["consumers.patch", *(["dbt.patch"] if proof.evidence and proof.evidence.dbt else [])]
    return " and ".join(name for name in names if "\n+++ " in proof.artifacts.get(name, ""))


def _open_fixes(proof: Proof) -> str:
    """Those that are held for the same reason are named together."""
    by_reason: dict[str, list[str]] = {}
    for found in proof.delivery.pull_requests if proof.delivery else ():
        if found.kind == "fix" and found.state == "open":
            by_reason.setdefault(found.held or "", []).append(found.url)
    return "".join(
        f" Held ({', '.join(urls)}): {reason.rstrip('.')}."
        if reason
        else f" Open: {', '.join(urls)}."
        for reason, urls in by_reason.items()
    )


def signers(proof: Proof) -> list[str]:
    owners = proof.evidence.owners if proof.evidence else ()
    return [f"{owner.id} ({', '.join(owner.principals) or 'nobody'})" for owner in owners]


def signing_command(proof: Proof) -> str:
    text = signed_text(proof.packet.digest if proof.packet else "", proof.renewal)
    return f"printf %s {shlex.quote(text)} | ssh-keygen -Y sign -n rehearsal -f ~/.ssh/id_ed25519"
