"""The cases in tests/data/cases. Its README says what each file is for."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, Field

CASES = Path(__file__).parents[1] / "data" / "cases"


class OtherFinding(BaseModel, extra="forbid"):
    effect: Literal["already_broken", "unknown", "changes", "breaks"]
    because: str = Field(min_length=1)


class Requirement(BaseModel, extra="forbid"):
    postgresql: int
    because: str = Field(min_length=1)


class OlderAnswers(BaseModel, extra="forbid"):
    before: int
    because: str = Field(min_length=1)
    consumers: dict[str, str]


class Notes(BaseModel, extra="forbid"):
    """A case's notes.yaml: what is expected of Rehearsal beyond PostgreSQL's own answers."""

    verdict: Literal["verified", "review_required", "blocked"] = "verified"
    needs: Requirement | None = None
    older_answers: OlderAnswers | None = None
    out_of_reach: list[str] = []
    also_found: dict[str, OtherFinding] = {}


@dataclass(frozen=True)
class Case:
    folder: Path

    @property
    def name(self):
        return self.folder.name

    def expected_on(self, major):
        """What this version of PostgreSQL did."""
        expected = json.loads((self.folder / "expected.json").read_text("utf-8"))
        older = self.notes.older_answers
        if older and major < older.before:
            expected["consumers"] |= older.consumers
        return expected

    @cached_property
    def inexact(self):
        """Where Rehearsal answers otherwise, mostly as the effect depends on rows or arguments."""
        return json.loads((CASES / "inexact.json").read_text("utf-8")).get(self.name, {})

    @cached_property
    def notes(self):
        path = self.folder / "notes.yaml"
        if not path.exists():
            return Notes()
        return Notes.model_validate(yaml.safe_load(path.read_text("utf-8")))

    def runs_on(self, major):
        return self.notes.needs is None or major >= self.notes.needs.postgresql


def all_cases():
    return [Case(folder) for folder in sorted(CASES.glob("*/*/"))]


def disagreements(case, major, effects):
    """One line for each way in which the effects that were found are not the case's."""
    listed = case.expected_on(major)["consumers"] | case.inexact
    listed |= {name: other.effect for name, other in case.notes.also_found.items()}
    lines = []
    for name in sorted(listed.keys() | effects.keys()):
        if name in case.notes.out_of_reach:
            if name in effects:
                lines.append(f"{name} is listed as out of reach, and was judged")
            if listed.get(name) != "unaffected":
                lines.append(f"{name} is listed as out of reach, and not as unaffected")
        elif name not in effects:
            lines.append(f"{name} was never found")
        elif name not in listed:
            if effects[name] != "unaffected":
                lines.append(f"{name} is not listed, and was judged: {effects[name]}")
        elif effects[name] != listed[name]:
            lines.append(f"{name} is listed as {listed[name]}, and was judged: {effects[name]}")
    return lines
