"""What came of running the team's down script."""

from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import UnjudgedStatement
from rehearsal_pipeline.model.records.request import MigrationRequest

DOWN_RULES = ("down_fails", "down_differs")
DOWN_OUTCOMES = {
    "none": "There is no down script, so there is no proven way back.",
    "not_run": "The down script was not run, because the migration did not finish.",
    "unjudged": "The down script is not proven, because some statements could not be judged.",
    "fails": "The down script fails.",
    "differs": "The down script does not restore the schema.",
    "restores": "The down script restores the schema.",
}


def down_outcome(proof: Proof) -> str | None:
    """A key of `DOWN_OUTCOMES`. None for a request, or before the migration has run."""
    written = proof.request if isinstance(proof.request, MigrationRequest) else proof.as_written
    if not (written and proof.impact):
        return None
    if written.down is None:
        return "none"
    rules = {hazard.rule for hazard in proof.hazards}
    if (proof.as_written or proof.impact).refusal:
        return "not_run"
    if "down_fails" in rules:
        return "fails"
    if "down_differs" in rules:
        return "differs"
    return "unjudged" if proof.impact.unjudged else "restores"


def script_of(statement: UnjudgedStatement) -> str:
    """The one to which its line refers."""
    return "down" if statement.reason.code == "unjudged_in_down_script" else "up"


def down_unjudged(shown: dict[str, Any]) -> list[dict[str, Any]]:
    return [statement for statement in shown["unjudged"] if statement["script"] == "down"]


def down_findings(shown: dict[str, Any]) -> list[dict[str, Any]]:
    return [finding for finding in shown["findings"] if finding["rule"] in DOWN_RULES]
