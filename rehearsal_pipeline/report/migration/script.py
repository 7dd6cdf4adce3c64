"""The up script, statement by statement, with what was found beside each."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE, UnjudgedStatement
from rehearsal_pipeline.report.migration.way_back import (
    DOWN_RULES,
    down_findings,
    down_unjudged,
    script_of,
)
from rehearsal_pipeline.report.wording import worded
from rehearsal_pipeline.sql.files.migration_file import read_migration
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.script import Statement, split

Lines = list[tuple[int, str]]  # each with its number

_REST_OF_LINE = re.compile(r"[ \t]*(--[^\r\n]*)?\r?(\n|\Z)")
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
    """Every passage of the up script, and last the one for whatever belongs to no statement."""
    return _with_notes(
        script,
        findings=[f for f in shown["findings"] if f["rule"] not in DOWN_RULES],
        consumers=[c for c in shown["consumers"] if c["effect"] in NOT_SAFE],
        # A refusal is a finding already.
        unjudged=[s for s in shown["unjudged"] if s["script"] == "up" and not s["refused"]],
        advice=shown["advice"],
    )


def annotated_down(script: str, shown: dict[str, Any]) -> list[Passage]:
    return _with_notes(script, findings=down_findings(shown), unjudged=down_unjudged(shown))


def _with_notes(script: str, **notes: list[dict[str, Any]]) -> list[Passage]:
    passages, whole = passages_of(script), Passage(None)
    starts = [passage.line or 0 for passage in passages]
    for name, items in notes.items():
        for item in items:
            index = bisect_right(starts, item["line"] or 0) - 1
            is_within = index >= 0 and item["line"] <= passages[index].last_line
            getattr(passages[index] if is_within else whole, name).append(item)
    return [*passages, whole]


def stretches(script: str, passages: list[Passage]) -> Iterator[tuple[Lines, Passage | None]]:
    """The whole text without its passwords, cut around each passage that has notes."""
    position, line = 0, 1
    for passage in (p for p in passages if p.has_notes and p.statements):
        # Never within a statement, where a password would no longer be known for one.
        start, end = passage.statements[0].start, passage.statements[-1].end
        start = position + len(script[position:start].rstrip(" \t"))
        end += len(rest[0]) if (rest := _REST_OF_LINE.match(script, end)) else 0
        for text, beside in ((script[position:start], None), (script[start:end], passage)):
            if text.strip():
                yield _numbered(text, line), beside
            line += text.count("\n")
        position = end
    if script[position:].strip():
        yield _numbered(script[position:], line), None


def _numbered(text: str, first: int) -> Lines:
    lines = list(enumerate(without_secrets(text).rstrip().split("\n"), first))
    return list(dropwhile(lambda line: not line[1].strip(), lines))


def unjudged_of(proof: Proof) -> list[dict[str, Any]]:
    """The statements that have no proof, the one that PostgreSQL refuses among them."""
    if proof.impact is None:
        return []
    listed = [
        worded(each) | {"refused": False, "script": script_of(each)}
        for each in proof.impact.unjudged
    ]
    for hazard in proof.impact.hazards:
        if hazard.rule == "refused" and (line := hazard.line):
            before = [p for p in passages_of(proof.impact.script) if (p.line or 0) <= line]
            opening = before[-1].opening if before else ""
            refused = UnjudgedStatement(line=line, statement=opening, reason=hazard.reason)
            listed.append(worded(refused) | {"refused": True, "script": "up"})
    return sorted(listed, key=lambda statement: (statement["script"] == "down", statement["line"]))
