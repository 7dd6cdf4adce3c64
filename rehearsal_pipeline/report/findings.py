"""The findings and the advice of any proof, as JSON and in words."""

from typing import Any

from rehearsal_pipeline.model.hazards import STALLS, Acceptance
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.offer import way_out_of
from rehearsal_pipeline.report.wording import code
from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

_MAX_SHOWN = 40  # characters of a made-up value
_SUMMING_UP = ("affected_consumers", "unknown_consumers", "unjudged_statements")


def findings_of(proof: Proof, names: ConsumerNames) -> list[dict[str, Any]]:
    estimates = proof.evidence_notes.row_estimates
    examples = (proof.as_written or proof.impact_notes).refused_rows
    return [
        names.worded(hazard, exclude={"count"})
        | {
            "way_out": names.in_words(way_out_of(hazard, proof)),
            "accepted": reason_of(hazard.accepted),
            "count_sql": hazard.count.sql if hazard.count else None,
            "example": examples.get(hazard.count.sql) if hazard.count else None,
            "difference": list(map(without_secrets, hazard.difference)),
            "rows": estimates.get(hazard.table) if hazard.table else None,
        }
        for hazard in proof.hazards
    ]


def advice_of(proof: Proof, names: ConsumerNames) -> list[dict[str, Any]]:
    written = proof.as_written
    advice = (
        *(proof.impact.advice if proof.impact else ()),
        *proof.impact_notes.advice,
        *(proof.packet.plan.advice if proof.packet else ()),
        *(written.advice if written else ()),
    )
    line = written.line if written else None
    return [names.worded(each) | {"line": each.line or line} for each in advice]


def further_objections(shown: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that neither the verdict's sentence nor a note beside the script has made."""
    told = set()
    if shown["operation"] == "migration" and not shown["resolution"]:
        told = {*_SUMMING_UP, *(finding["rule"] for finding in shown["findings"])}
    untold = (objection for objection in shown["objections"] if objection["rule"] not in told)
    return [objection for objection in untold if objection["text"] not in shown["reason"]]


def reason_of(acceptance: Acceptance | None) -> str | None:
    return acceptance.reason if acceptance else None


def finding_in_words(finding: dict[str, Any]) -> str:
    """The problem, and then the way out or why it is accepted."""
    text = finding["reason"]
    if finding["rule"] in STALLS and finding["rows"] is not None:
        size = count(finding["rows"], "row")
        text += "" if size in text else f" {finding['table']} has about {size}."
    elif finding["rule"] in STALLS:
        text += " A table of unknown size is taken to be large."
    if example := finding["example"]:
        cells = (
            f"{name} = {literal(value and value[:_MAX_SHOWN])}" for name, value in example.items()
        )
        text += f" A made-up row that it refuses has {code(', '.join(cells))}."
    if finding["accepted"]:
        return f"{text} Accepted because {finding['accepted']}"
    return f"{text} {finding['way_out']}"
