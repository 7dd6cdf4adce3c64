"""What the Dagster UI shows of where a change stands now.

That goes into observations, since an asset's overview shows its last materialization for ever. A
later observation replaces an entry of the same name and removes none, so each is always given.
"""

from collections import Counter
from functools import cached_property

import dagster as dg

from rehearsal_pipeline.defs.metadata import Metadata, code_block, of_stage, shown_in, table
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.monitor.overview import ChangeStatus, latest_first
from rehearsal_pipeline.report import signing
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.drift import Lines, drift_row
from rehearsal_pipeline.report.stages import objections_to, stages_of
from rehearsal_pipeline.report.wording import brief
from rehearsal_pipeline.workspace.settings import Settings

FOUND = "found"  # what a check says
CHECKS = {
    "packet": "policy_allows",
    "context_diff": "no_drift",
    "rehearsal": "checks_hold",
    "rollback": "checks_hold",
    "receipt": "as_proven",
}


class Standing:
    def __init__(self, proof: Proof, settings: Settings) -> None:
        self.proof, self.stages = proof, stages_of(proof)
        self.records = {record.stage: record for record in proof.records}
        self._link = dg.MetadataValue.url(settings.review_link(proof.change or ""))

    @cached_property
    def _shown(self) -> Metadata:
        return shown_in(self.proof)

    def lasting(self, stage: str) -> Metadata:
        """For the stage's materialization."""
        details = {"report": self._link} | of_stage(self.records[stage], self.proof)
        if stage == "packet":
            # What it prints once the plan is outdated is refused, with the reason.
            details["sign with"] = self._signing()["sign with"]
        return details

    def observation(self, stage: str) -> dg.AssetObservation:
        return dg.AssetObservation(stage, partition=self.proof.change, metadata=self.of(stage))

    def of(self, stage: str) -> Metadata:
        shown, status = self._shown, self.stages[stage]
        details = {
            "this stage": status.words if status.why in shown["reason"] else status.text,
            **{name: shown[name] for name in ("state", "reason", "next")},
            "report": self._link,
        }
        if stage == "packet":
            details |= self._signing()
        details |= self._differences(stage)
        if stage == "write_back" or (stage == "packet" and self.proof.request.detected):
            details |= self._delivery()
        if stage in ("write_back", "receipt"):
            details["receipt"] = self.proof.receipt.outcome if self.proof.receipt else "none"
        return details

    def check_of(self, stage: str) -> dg.AssetCheckResult:
        """It has no description, which Dagster would render as Markdown."""
        blocking, doubts = objections_to(stage, self.proof)
        status = self.stages[stage]
        if not (status.holds or blocking or doubts):
            blocking = [status.text]
        found = " ".join(blocking or doubts)
        return dg.AssetCheckResult(
            asset_key=stage,
            check_name=CHECKS[stage],
            passed=not found,
            severity=dg.AssetCheckSeverity.ERROR if blocking else dg.AssetCheckSeverity.WARN,
            metadata={FOUND: found or "nothing"} | self._differences(stage),
        )

    def _signing(self) -> Metadata:
        proof = self.proof
        details: Metadata = dict.fromkeys(("needs", "sign with", "resolve with"), "nothing now")
        if signing.wants_signature(proof):
            details["needs"] = "; ".join(self._shown["waiting_for"]) or "a valid signature"
            details["sign with"] = code_block(signing.signing_command(proof), "sh")
        if signing.wants_resolution(proof):
            details["resolve with"] = code_block(signing.resolving_command(proof), "sh")
        return details

    def _differences(self, stage: str) -> Metadata:
        if stage == "receipt":
            diff = self._shown["receipt"] and self._shown["receipt"]["diff"]
            return {"diff": code_block(diff, "diff") if diff else "none"}
        if stage not in ("evidence", "packet", "context_diff"):
            return {}
        rows = (
            {
                "what": row.subject,
                "approved": _on_one_line(row.before),
                "now": _on_one_line(row.after),
                "field": row.field,
            }
            for row in map(drift_row, self._shown["drift"])
        )
        return {"drift": table(rows, "what", "approved", "now", "field")}

    def _delivery(self) -> Metadata:
        shown, names = self._shown, ConsumerNames(self.proof)
        pulls = (
            pull | {"fixes": "; ".join(names.label(fixed).text for fixed in pull["consumers"])}
            for pull in shown["pull_requests"]
        )
        return {
            "tag": (shown["write_back"] or {}).get("tag") or "none",
            "pull requests": table(pulls, "state", "kind", "fixes", "url", "held"),
            "no pull request": table(({"why": s} for s in shown["without_pull_request"]), "why"),
        }


def _on_one_line(lines: Lines) -> str:
    return " ¶ ".join(line for _, line in lines)


def of_all(statuses: list[ChangeStatus], settings: Settings) -> Metadata:
    rows = [
        {
            "state": status.standing,
            "change": status.change,
            "reason": brief(status.why),
            "title": status.title,
            "report": settings.review_link(status.change),
        }
        for status in latest_first(statuses)
    ]
    counts = Counter(row["state"] for row in rows)
    # A table's cell cannot be a link. An id and a state are safe in Markdown.
    links = "".join("- [`{change}`]({report}): `{state}`\n".format_map(row) for row in rows)
    return {
        "states": ", ".join(f"{number:,} {state}" for state, number in counts.items()) or "none",
        "review": dg.MetadataValue.url(f"{settings.review_url}/"),
        "reports": dg.MetadataValue.md(links or "none"),
        "changes": table(rows, "state", "change", "reason", "title", "report", most=None),
    }
