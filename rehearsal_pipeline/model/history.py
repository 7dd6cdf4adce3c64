"""The result of checking a folder of migrations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.verdict import State, severity

HistoryRule = Literal["edited_migration", "removed_migration", "out_of_order", "never_run"]


@dataclass(frozen=True)
class CheckedFile:
    name: str
    path: Path
    proof: Proof
    down_path: Path | None = None  # if it is not `path`
    is_joined: bool = False  # several files in one transaction, whose lines are not those of `path`


@dataclass(frozen=True)
class HistoryFault:
    """Why a deployment would not run the folder as a new database does."""

    rule: HistoryRule
    name: str
    path: Path
    reason: Message
    accepted: Acceptance | None = None


@dataclass(frozen=True)
class Fix:
    """What `--fix` has done. With any `why_not`, it has changed nothing."""

    written: tuple[Path, ...] = ()
    removed: tuple[Path, ...] = ()  # as they have another number now
    gives_up: tuple[Message, ...] = ()
    notes: tuple[Message, ...] = ()
    why_not: tuple[Message, ...] = ()


@dataclass(frozen=True)
class HistoryCheck:
    tool: str
    files: list[CheckedFile]
    faults: list[HistoryFault]
    remarks: list[Message]
    fix: Fix | None = None
    is_of_one_file: bool = False  # a file was asked for, and not its folder

    @property
    def verdict(self) -> State:
        states = [file.proof.state for file in self.files]
        states += ["review_required" for fault in self.faults if not fault.accepted]
        return max(states, key=severity, default="verified")
