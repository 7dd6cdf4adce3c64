"""What to do next, in the same words on every surface."""

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.model.records.results import Stop
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.offer import is_safe_form
from rehearsal_pipeline.report.signing import wants_resolution
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

BASES = {"rows": "compared rows", "plan": "resolved by PostgreSQL", "reading": "reading alone"}
_CHECK_AGAIN = "Resolve what is listed and check again."
_SUBMIT_AGAIN = "submit the request again for a new plan, which needs a new signature."


def next_step(proof: Proof) -> str:
    change, state = proof.change, proof.migration_standing()[0]
    if proof.preview:
        return f"This is a preview. {_after_preview(proof)}"
    if proof.request.detected and proof.packet:
        return _after_detection(proof)
    if proof.stop and not proof.stop.final:
        return f"{last_stop(proof.stop)} Put that right, then `rehearsal run {change}`."
    if state == "verified":
        return _after_verification(proof)
    if proof.was_verified and not (proof.recheck and proof.recheck.caused_by):
        return (
            f"If the migration has been deployed, `rehearsal receipt {change}` confirms that. "
            f"If not, {_SUBMIT_AGAIN}"
        )
    if state == "review_required":
        return _after_review_required(proof)
    steps = {
        "submitted": f"Plan the change with `rehearsal run {change}`, or let `rehearsal ui` do so.",
        "awaiting_approval": f"An owner signs with `rehearsal approve {change}`.",
        "approved": f"Prove the change with `rehearsal run {change}`, or let `rehearsal ui` do so.",
        "invalid": "Correct the request and submit it.",
    }
    return steps.get(state, _SUBMIT_AGAIN.capitalize())


def _after_preview(proof: Proof) -> str:
    form = proof.offer.safe_form
    if is_safe_form(proof) and proof.state == "verified":
        return "For a signed proof, file the change with `rehearsal submit`."
    if form and not is_safe_form(proof):
        taking = "Put the safe form's steps into your tool"
        if proof.offer.by_hand is None:
            taking = "Write the safe form with `--fix`"
        if form.verdict == "verified":
            return f"{taking}, or file it with `rehearsal submit --safe`."
        if not (proof.as_written and proof.migration_standing()[0] == "verified"):
            return f"{taking}, resolve the rest and check again."
    if proof.migration_standing()[0] != "verified":
        return _CHECK_AGAIN
    if isinstance(proof.request, MigrationRequest):
        return "The migration may run as written. For a signed proof, use `rehearsal submit`."
    if proof.as_written is None:
        return "For a signed proof, file the change with `rehearsal submit`."
    if proof.state == "verified":
        return (
            "Your ALTER TABLE may run as written. "
            "For a signed proof of the safe migration, use `rehearsal submit`."
        )
    return f"{_CHECK_AGAIN.rstrip('.')}, or file the safe migration with `rehearsal submit`."


def _after_review_required(proof: Proof) -> str:
    step = "Supply what is missing, then submit the request again."
    if isinstance(proof.request, MigrationRequest):
        step = "Resolve or accept what is listed, then submit the migration again."
    if wants_resolution(proof):
        command = f"rehearsal approve {proof.change} --resolve REASON"
        step += f" Or an owner signs why the change may go on: `{command}`."
    return step


def last_stop(stop: Stop) -> str:
    return f"The last run stopped at {stop.during}: {without_secrets(stop.message)}"


def _after_detection(proof: Proof) -> str:
    fixes = "the fixes" if proof.delivery and proof.delivery.pull_requests else "consumers.patch"
    step = f"If that is what happened, merge {fixes}. If not, `rehearsal reject {proof.change}`."
    if proof.stop:
        step = f"{last_stop(proof.stop)} {step}"
    return step + _open_fixes(proof)


def _after_verification(proof: Proof) -> str:
    receipt = f"`rehearsal receipt {proof.change}`"
    if proof.evidence and not proof.evidence.objects:
        return "Deploy migration.sql. It leaves the schema as it is, so there is no receipt."
    pull_requests = proof.delivery.pull_requests if proof.delivery else ()
    migration = next((pull for pull in pull_requests if pull.kind == "migration"), None)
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
    steps = ["The migration is deployed as proven."]
    if not (proof.delivery and proof.delivery.pull_requests):
        if patches := _patches(proof):
            steps.append(f"Apply {patches}.")
    elif proof.delivery.skipped:
        steps.append("Apply the fixes that have no pull request from consumers.patch.")
    if not (proof.request.completes or isinstance(proof.request, MigrationRequest)):
        steps.append("Once the consumers have moved, file the contract step to finish the change.")
    return " ".join(steps) + _open_fixes(proof)


def _patches(proof: Proof) -> str:
    names = ["consumers.patch"]
    if proof.evidence and proof.evidence.dbt:  # without a project, dbt.patch has nowhere to go
        names.append("dbt.patch")
    return " and ".join(name for name in names if "\n+++ " in proof.artifacts.get(name, ""))


def _open_fixes(proof: Proof) -> str:
    """Pull requests that wait for the same reason are named together."""
    if proof.delivery is None:
        return ""
    by_reason: dict[str | None, list[str]] = {}
    for pull in ConsumerNames(proof).worded(proof.delivery)["pull_requests"]:
        if pull["kind"] == "fix" and pull["state"] == "open":
            by_reason.setdefault(pull["held"], []).append(pull["url"])
    text = ""
    for reason, urls in by_reason.items():
        if reason:
            text += f" Not merged yet ({', '.join(urls)}): {reason.rstrip('.')}."
        else:
            text += f" Open: {', '.join(urls)}."
    return text
