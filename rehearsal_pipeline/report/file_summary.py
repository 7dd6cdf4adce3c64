"""A migration file's check as JSON, from which the terminal and the Markdown are drawn too."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from rehearsal_pipeline.model.file_check import ChangeInFile, FileCheck
from rehearsal_pipeline.model.hazards import Rule
from rehearsal_pipeline.model.records.impact import NOT_SAFE, severity
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words

_HIDDEN = "It fails at this point of the file, so the change could not be tried on it."
_NO_PATCH: dict[str, Any] = {"patched_sql": None, "view_sql": None, "edits": []}
_NAME_REUSED = " The file later gives that name to another column, so it may read other data."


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
        "preview": True,
        "title": check.name,
        "packet_digest": check.packet_digest,
        "direct_change": "refused" if check.refused else "applies" if changes else None,
        "seen": _seen(changes),
        "consumers": _worst_of_each(check, changes),
        **listed,
    }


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
    """The most that use any one of the changed tables, and a sentence for each."""
    seen = [change["seen"] for change in changes]
    if not seen:
        return None
    most = {name: max(found[name] for found in seen) for name in ("statements", "on_table")}
    return most | {"text": " ".join(dict.fromkeys(found["text"] for found in seen))}


def _unused(check: FileCheck) -> list[dict[str, Any]]:
    return [
        {
            "rule": "unused_accept",
            "reason": f"The comment that accepts {found.rule} matches no finding, so it does "
            f"nothing. These can be accepted: {', '.join(get_args(Rule))}.",
            "line": line,
        }
        for line, found in check.unused_acceptances
    ]


def _worst_of_each(check: FileCheck, changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    seen: dict[str, list[dict[str, Any]]] = {}
    for shown in changes:
        is_last = shown is changes[-1] and all(s.line < shown["line"] for s in check.unjudged)
        for consumer in shown["consumers"]:
            earlier = seen.setdefault(consumer["id"], [])
            # A patch was proven for one change. It holds for the file only if that is all there is.
            holds = is_last and not any(found["effect"] in NOT_SAFE for found in earlier)
            earlier.append(consumer | ({} if holds else _NO_PATCH) | {"line": shown["line"]})
    worst = (max(found, key=lambda c: severity(c["effect"])) for found in seen.values())
    return sorted(worst, key=lambda consumer: -severity(consumer["effect"]))
