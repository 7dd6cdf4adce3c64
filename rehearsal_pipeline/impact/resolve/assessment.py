"""What reading a consumer, with PostgreSQL resolving its names, says about it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import AFFECTED, Effect, severity
from rehearsal_pipeline.sandbox.session import Failure


@dataclass(frozen=True)
class Assessment:
    effect: Effect = "unaffected"
    reason: Message | None = None  # a clause after a subject, such as "returns other rows"
    failure: Failure | None = None
    line: int | None = None  # of the fault, in the statement, body or file that was judged
    inherited: bool = False  # the fault is in something that it calls or fires
    cleared_by: frozenset[str] = frozenset()  # the outcomes of a run that would clear it
    doubt: Message | None = None  # a sentence on why a fault that was seen may not apply
    doubted_failure: Failure | None = None  # the failure, once there is such a doubt
    seen_in_run: Message | None = None  # a clause on what a trial run showed besides
    by_keys: bool = False  # the fault is a name that became data
    passes_on: bool = False  # it only shows the changed column to whoever reads it
    is_stale: bool = False  # it names a column that the source lacks, and so fails already
    widens: bool = False  # it is unaffected, but for result columns that it gains
    cause: int | None = None  # the line of the migration that is behind it

    def about(self, kind: str) -> Message:
        """In whole sentences, whose subject is a consumer of this kind."""
        return message(
            "finding",
            kind=kind,
            line=self.line,
            what=self.reason or message("uses_same_columns"),
            doubt=self.doubt,
            seen_in_run=self.seen_in_run,
        )

    def through(self, path: Message) -> "Assessment":
        """As seen by a consumer that reaches this one by `path`, such as "calls shop.total"."""
        if self.effect in ("unaffected", "already_broken"):
            return UNAFFECTED
        return replace(self.behind(path), inherited=True)

    def behind(self, path: Message) -> "Assessment":
        """The same assessment, with `path` at the start of its reason."""
        reason = message("by_way_of", path=path, line=self.line, what=self.reason)
        return replace(self, reason=reason, line=None)

    def as_unknown(self, doubt: Message) -> "Assessment":
        """For a fault that may never be met. No run clears it, since none need meet it either."""
        if self.effect not in AFFECTED:
            return replace(self, cleared_by=frozenset())
        return replace(
            self, effect="unknown", doubt=doubt, failure=None, doubted_failure=self.failure
        )

    def starting_at(self, line: int) -> "Assessment":
        """For a statement that starts on this line of a longer text."""
        if self.effect == "unaffected":
            return self
        return replace(self, line=line + (self.line or 1) - 1)

    def without_line(self) -> "Assessment":
        """For a statement whose lines the user does not see, such as one of our own making."""
        return replace(self, line=None)


UNAFFECTED = Assessment()
BY_ROWS = frozenset({"same"})  # for a doubt that equal runs clear


def worst(assessments: Iterable[Assessment]) -> Assessment:
    def rank(assessment: Assessment) -> tuple[int, bool, bool, bool, bool, bool]:
        return (
            severity(assessment.effect),
            not assessment.is_stale,
            not assessment.passes_on,
            not assessment.cleared_by,
            not assessment.inherited,
            assessment.widens,
        )

    return max(assessments, key=rank, default=UNAFFECTED)
