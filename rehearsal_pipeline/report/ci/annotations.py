"""Findings on the lines of a migration: as SARIF, and as commands of GitHub's workflows."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from rehearsal_pipeline.model.hazards import STALLS
from rehearsal_pipeline.model.history import CheckedFile, HistoryFault
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE
from rehearsal_pipeline.report.ci.history import fault_in_words
from rehearsal_pipeline.report.findings import finding_in_words
from rehearsal_pipeline.report.migration.way_back import DOWN_RULES
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

Level = Literal["error", "warning", "note"]  # it blocks, it needs review, or it is advice
_LEVELS: tuple[Level, ...] = ("error", "warning", "note")
_MAX_TEXT = 1000


@dataclass(frozen=True)
class Annotation:
    rule: str
    level: Level
    path: str  # from the top of the repository
    line: int
    text: str
    accepted: str | None = None


def annotations_of(
    files: Iterable[CheckedFile], faults: Iterable[HistoryFault]
) -> list[Annotation]:
    """Worst first, since GitHub shows only the first few."""
    found = [each for file in files for each in _of_file(file)]
    for fault in faults:
        accepted = fault.accepted.reason if fault.accepted else None
        place = _from_top(fault.path)
        found.append(Annotation(fault.rule, "warning", place, 1, fault_in_words(fault), accepted))
    return sorted(found, key=lambda each: (bool(each.accepted), _LEVELS.index(each.level)))


def _of_file(file: CheckedFile) -> Iterator[Annotation]:
    shown = summary(file.proof)

    def note(rule: str, level: Level, item: dict[str, Any], text: str) -> Annotation:
        is_down = rule in DOWN_RULES or item.get("script") == "down"
        path = _from_top(file.down_path if is_down and file.down_path else file.path)
        line = 1 if file.is_joined else item.get("line") or 1
        text = f"{file.name}: {text}" if file.is_joined else text
        return Annotation(
            rule, level, path, line, without_secrets(text)[:_MAX_TEXT], item.get("accepted")
        )

    notes = [
        note(f["rule"], "error" if f["rule"] == "refused" else "warning", f, finding_in_words(f))
        for f in shown["findings"]
    ]
    for consumer in (c for c in shown["consumers"] if c["effect"] in NOT_SAFE):
        level: Level = "error" if consumer["effect"] in AFFECTED else "warning"
        notes.append(
            note(consumer["effect"], level, consumer, f"{consumer['label']}: {consumer['reason']}")
        )
    notes += [
        note("unjudged", "warning", s, s["reason"]) for s in shown["unjudged"] if not s["refused"]
    ]
    if shown["state"] != "verified" and all(each.accepted for each in notes):  # as by a policy
        level = "warning" if shown["state"] == "review_required" else "error"
        notes.append(note(shown["state"], level, {}, shown["reason"]))
    yield from notes
    if form := shown["safe_form"]:
        stall = next((f for f in shown["findings"] if f["rule"] in STALLS), form)
        steps = (f"({n}) {step['text']}" for n, step in enumerate(form["steps"], 1))
        told = (form["text"], form["how"], *form["why_not"], *form["gives_up"], *steps)
        yield note("safe_form", "note", stall, " ".join(filter(None, told)))
    yield from (note(each["rule"], "note", each, each["reason"]) for each in shown["advice"])


def _from_top(path: Path) -> str:
    path = path.absolute()
    top = next((above for above in path.parents if (above / ".git").exists()), Path.cwd())
    return Path(os.path.relpath(path, top)).as_posix()


def sarif(annotations: list[Annotation]) -> dict[str, Any]:
    rules = sorted({each.rule for each in annotations})
    driver = {
        "name": "Rehearsal",
        "version": version("rehearsal"),
        "rules": [
            {"id": rule, "shortDescription": {"text": rule.replace("_", " ")}} for rule in rules
        ],
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": list(map(_result, annotations))}],
    }


def _result(annotation: Annotation) -> dict[str, Any]:
    place = {
        "artifactLocation": {"uri": quote(annotation.path)},
        "region": {"startLine": annotation.line},
    }
    result: dict[str, Any] = {
        "ruleId": annotation.rule,
        "level": "note" if annotation.accepted else annotation.level,
        # In SARIF's plain text, square brackets make a link.
        "message": {"text": re.sub(r"[\[\]]", r"\\\g<0>", annotation.text)},
        "locations": [{"physicalLocation": place}],
    }
    if annotation.accepted:
        result["suppressions"] = [{"kind": "inSource", "justification": annotation.accepted}]
    return result


def workflow_command(annotation: Annotation) -> str:
    level = "notice" if annotation.accepted or annotation.level == "note" else annotation.level
    path, title = (
        _escaped(t, "%\r\n:,") for t in (annotation.path, f"Rehearsal: {annotation.rule}")
    )
    text = _escaped(annotation.text, "%\r\n")
    return f"::{level} file={path},line={annotation.line},title={title}::{text}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(each):02X}" if each in special else each for each in text)
