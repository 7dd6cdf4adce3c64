"""What two versions of Rehearsal have to agree on: a record without its sentences.

Records of one version are compared whole, by their digests.
"""

from typing import Any

from rehearsal_pipeline.model.base import Record
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.packet import Packet
from rehearsal_pipeline.model.records.results import CheckResults

_EACH = "__all__"
_OBJECTIONS = {_EACH: {"rule", "verdict"}}
_CHECKS = {_EACH: {"name", "outcome"}}
# Without the scripts. A later version may write better ones, but the signed ones are what runs.
_OF_IMPACT: dict[str, Any] = {
    **dict.fromkeys(("direct_change", "plain", "rewrites", "rebuilds_indexes", "vanishes"), True),
    "plan": {"kind": True, "objections": _OBJECTIONS},
    "findings": {
        _EACH: {"id", "effect", "sqlstate", "passes_on", "patched_sql", "view_sql", "edits"}
    },
}
_OF_PACKET: dict[str, Any] = {
    "decision": {"policy": True, "signers": True, "objections": _OBJECTIONS},
    "checks": _CHECKS,
}


def facts_of(record: Record) -> dict[str, Any]:
    if isinstance(record, Evidence):
        facts = record.model_dump(mode="json", exclude_defaults=True, exclude={"engine"})
        # Blind spots lower no verdict, and each version discloses its own.
        gaps = (gap for gap in record.gaps if gap.severity != "blind_spot")
        return facts | {"gaps": [{"code": gap.code, "severity": gap.severity} for gap in gaps]}
    if isinstance(record, Impact):
        return record.model_dump(mode="json", exclude_defaults=True, include=_OF_IMPACT)
    if isinstance(record, Packet):
        return record.model_dump(mode="json", exclude_defaults=True, include=_OF_PACKET)
    assert isinstance(record, CheckResults)
    return {"checks": {check.name: check.outcome for check in record.checks}}
