"""What came of running the team's down script."""

from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest

DOWN_RULES = ("down_fails", "down_differs")
DOWN_OUTCOMES = {
    "none": "There is no down script, so there is no proven way back.",
    "not_run": "The down script was not run, because the migration did not finish.",
    "fails": "The down script fails.",
    "differs": "The down script does not restore the schema.",
    "restores": "The down script restores the schema.",
}


def down_outcome(proof: Proof) -> str | None:
    """A key of `DOWN_OUTCOMES`. None for a request, or before the migration has run."""
    if not (isinstance(proof.request, MigrationRequest) and proof.impact):
        return None
    if proof.request.down is None:
        return "none"
    rules = {hazard.rule for hazard in proof.impact.hazards}
    if proof.impact.refusal:
        return "not_run"
    if "down_fails" in rules:
        return "fails"
    return "differs" if "down_differs" in rules else "restores"


def down_findings(shown: dict[str, Any]) -> list[dict[str, Any]]:
    return [finding for finding in shown["findings"] if finding["rule"] in DOWN_RULES]
