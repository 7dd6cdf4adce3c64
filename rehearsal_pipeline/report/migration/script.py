"""The up script, statement by statement, with what was found beside each."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.migration.way_back import DOWN_RULES
from rehearsal_pipeline.report.wording import in_words, worded
from rehearsal_pipeline.sql.files.migration_file import read_migration
from rehearsal_pipeline.sql.script import Statement, split

_NOTES = ("findings", "consumers", "unjudged", "advice")


@dataclass
class Passage:
    """The statements that start on one line, and the items of a summary that are about them."""

    line: int | None  # None for the migration as a whole
    last_line: int = 0
    statements: list[Statement] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    consumers: list[dict[str, Any]] = field(default_factory=list)
    unjudged: list[dict[str, Any]] = field(default_factory=list)
    advice: list[dict[str, Any]] = field(default_factory=list)

    @property
    def has_notes(self) -> bool:
        return any(getattr(self, name) for name in _NOTES)

    @property
    def opening(self) -> str:
        """Only the opening words, since the rest may be a password or a row."""
        parts = (part for each in self.statements[:3] for part in read_migration(each.text))
        shown = "; ".join(part.headline for part in parts)
        return f"{shown}; …" if self.statements[3:] else shown


def passages_of(script: str) -> list[Passage]:
    passages: list[Passage] = []
    for statement in split(script):
        if not passages or passages[-1].line != statement.line:
            passages.append(Passage(statement.line))
        passages[-1].statements.append(statement)
        passages[-1].last_line = statement.line + script.count("\n", statement.start, statement.end)
    return passages


def annotated(script: str, shown: dict[str, Any]) -> list[Passage]:
    """Every passage in order, and last the one for whatever belongs to no statement."""
    passages, whole = passages_of(script), Passage(None)
    starts = [passage.line or 0 for passage in passages]
    notes = {
        "findings": [f for f in shown["findings"] if f["rule"] not in DOWN_RULES],
        "consumers": [c for c in shown["consumers"] if c["effect"] in NOT_SAFE],
        "unjudged": [s for s in shown["unjudged"] if not s["refused"]],  # a refusal is a finding
        "advice": shown["advice"],
    }
    for name, items in notes.items():
        for item in items:
            index = bisect_right(starts, item["line"] or 0) - 1
            is_within = index >= 0 and item["line"] <= passages[index].last_line
            getattr(passages[index] if is_within else whole, name).append(item)
    return [*passages, whole]


def unjudged_of(proof: Proof) -> list[dict[str, Any]]:
    """The statements that have no proof, the one that PostgreSQL refuses among them."""
    if proof.impact is None:
        return []
    listed = [worded(statement) | {"refused": False} for statement in proof.impact.unjudged]
    for hazard in proof.impact.hazards:
        if hazard.rule == "refused" and (line := hazard.line):
            before = [p for p in passages_of(proof.impact.script) if (p.line or 0) <= line]
            opening = before[-1].opening if before else ""
            reason = in_words(hazard.reason)
            listed.append({"line": line, "statement": opening, "reason": reason, "refused": True})
    return sorted(listed, key=lambda statement: statement["line"])
