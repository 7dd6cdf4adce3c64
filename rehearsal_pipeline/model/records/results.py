"""The outputs of the stages that follow approval."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record
from rehearsal_pipeline.model.message import Message, message

MAX_FAULTS = 5  # that a failed check names
ENGINE_FIELD = "evidence.engine"  # listed among the differences that an upgrade may have caused


class Difference(Frozen):
    field: str
    approved: str | Message | None = None
    now: str | Message | None = None


class ContextDiff(Record):
    stage: ClassVar[str] = "context_diff"

    differences: tuple[Difference, ...] = ()


class Recheck(Record):
    """What a sweep or the catalog's change log found, at any point after the packet."""

    stage: ClassVar[str] = "recheck"

    differences: tuple[Difference, ...] = ()
    caused_by: tuple[str, ...] = ()  # other changes, whose deployment shows in the differences
    unchecked: str | None = None  # why the evidence could not be read
    tag: Literal["withdrawn", "kept", "restored"] | None = None  # once the catalog has shown it


class Check(Frozen):
    name: str
    outcome: Literal["passed", "failed", "unknown"]
    text: Message


def judged(name: str, faults: Iterable[Message | str], passed: Message, failed: Message) -> Check:
    """A check that passes if there is no fault. A fault given as text is a name or SQL."""
    listed = tuple(faults)
    if not listed:
        return Check(name=name, outcome="passed", text=passed)
    text = message("check_failed", what=failed, faults=listed[:MAX_FAULTS], total=len(listed))
    return Check(name=name, outcome="failed", text=text)


class CheckResults(Record):
    checks: tuple[Check, ...]

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.outcome == "failed"]


class Rehearsal(CheckResults):
    stage: ClassVar[str] = "rehearsal"


class Rollback(CheckResults):
    stage: ClassVar[str] = "rollback"


class WriteBack(Record):
    stage: ClassVar[str] = "write_back"

    outcome: Literal["confirmed", "not_configured", "not_verified"]
    document: str | None = None
    tag: str | None = None


class Stop(Record):
    """Why a run ended early. It is a log entry for the operator, and no part of a proof."""

    stage: ClassVar[str] = "stop"

    during: str
    exit_status: int
    message: str
    final: bool = False  # running again cannot help
