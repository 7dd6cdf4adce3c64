"""A migration file's check as JSON, from which the terminal and the Markdown are drawn too."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from rehearsal_pipeline.model.file_check import ChangeInFile, FileCheck
from rehearsal_pipeline.model.hazards import Rule
from rehearsal_pipeline.model.records.impact import NOT_SAFE, severity
from rehearsal_pipeline.report.guidance import CHECK_AGAIN
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words

_HIDDEN = (
    "This consumer already fails at this point of the file, so the change could not be tried on it."
)
_MAY_RUN = "The file may run as written."
_NO_PATCH: dict[str, Any] = {"patched_sql": None, "view_sql": None, "edits": []}
_NAME_REUSED = " The file later gives that name to another column, so this may read other data."


def file_summary(check: FileCheck, out: Path | None = None) -> dict[str, Any]:
    changes = [
        _change(change) | {"report": str(out / check.folder_of(change) / REPORT) if out else None}
        for change in check.changes
    ]
    listed = {
        "findings": [finding for change in changes for finding in change["findings"]],
        "advice": [advice for change in changes for advice in change["advice"]] + _unused(check),
        "changes": changes,
        "unjudged": [asdict(statement) for statement in check.unjudged],
        "skipped": [asdict(statement) for statement in check.skipped],
    }
    if check.is_lone:
        return changes[0] | listed
    return {
        "verdict": check.verdict,
        "state": check.verdict,
        "reason": in_words(check.reason),
        "next": f"This is a preview. {_MAY_RUN if check.verdict == 'verified' else CHECK_AGAIN}",
        "preview": True,
        "title": check.name,
        "packet_digest": check.packet_digest,
        "direct_change": _direct_change(check),
        "seen": _seen(changes),
        "consumers": _worst_of_each(check, changes),
        **listed,
    }


def _direct_change(check: FileCheck) -> str | None:
    if check.refused:
        return "refused"
    return "applies" if check.changes else None


def _change(change: ChangeInFile) -> dict[str, Any]:
    shown = summary(change.proof)
    for consumer in shown["consumers"]:
        if consumer["id"] in change.hidden:
            consumer.update(effect="unknown", reason=_HIDDEN)
        elif change.name_reused and consumer["effect"] == "breaks":
            consumer["reason"] += _NAME_REUSED
    shown["consumers"].sort(key=lambda consumer: -severity(consumer["effect"]))
    for item in (*shown["findings"], *shown["advice"]):
        item["line"] = change.line
    return shown | {"line": change.line}


def _seen(changes: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The highest counts of any one changed table, and a sentence for each table."""
    seen = [change["seen"] for change in changes]
    if not seen:
        return None
    most = {name: max(counts[name] for counts in seen) for name in ("statements", "on_table")}
    return most | {"text": " ".join(dict.fromkeys(counts["text"] for counts in seen))}


def _unused(check: FileCheck) -> list[dict[str, Any]]:
    return [
        {
            "rule": "unused_accept",
            "reason": f"The comment that accepts {acceptance.rule} matches no finding, so it does "
            f"nothing. These can be accepted: {', '.join(get_args(Rule))}.",
            "line": line,
        }
        for line, acceptance in check.unused_acceptances
    ]


def _worst_of_each(check: FileCheck, changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each consumer once, as the change that does it the most harm shows it."""
    by_consumer: dict[str, list[dict[str, Any]]] = {}
    for shown in changes:
        is_last = shown is changes[-1] and all(s.line < shown["line"] for s in check.unjudged)
        for consumer in shown["consumers"]:
            effects = by_consumer.setdefault(consumer["id"], [])
            entry = consumer | {"line": shown["line"]}
            # A patch is proven for one change, so it fits the file only if nothing else matters.
            if not is_last or any(earlier["effect"] in NOT_SAFE for earlier in effects):
                entry |= _NO_PATCH
            effects.append(entry)
    worst = (max(effects, key=lambda c: severity(c["effect"])) for effects in by_consumer.values())
    return sorted(worst, key=lambda consumer: -severity(consumer["effect"]))
