"""What reading a consumer, with PostgreSQL resolving its names, says about it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rehearsal_pipeline.model.records.impact import AFFECTED, Effect, severity
from rehearsal_pipeline.sandbox.session import Failure


@dataclass(frozen=True)
class Assessment:
    effect: Effect = "unaffected"
    reason: str = ""  # a clause that follows "It"
    failure: Failure | None = None
    inherited: bool = False  # the fault is in something that it calls or fires
    cleared_by: frozenset[str] = frozenset()  # the outcomes of a run that would clear it
    doubt: str = ""  # why a fault that was seen may not apply
    by_keys: bool = False  # the fault is a name that became data
    passes_on: bool = False  # it only shows the changed column to whoever reads it
    is_stale: bool = False  # it names a column that the source lacks, and so fails already

    @property
    def sentence(self) -> str:
        reason = self.reason or "reads and writes the same columns as before"
        return f"It {reason}, {self.doubt}." if self.doubt else f"It {reason}."

    def through(self, path: str) -> "Assessment":
        """As seen by a consumer that reaches this one by `path`."""
        if self.effect in ("unaffected", "already_broken"):
            return UNAFFECTED
        return replace(self, reason=f"{path}, which {self.reason}", inherited=True)

    def as_unknown(self, why: str) -> "Assessment":
        if self.effect not in AFFECTED:
            return replace(self, cleared_by=frozenset())
        return replace(self, effect="unknown", doubt=why, failure=None)

    def at(self, line: int) -> "Assessment":
        if self.effect == "unaffected" or self.inherited:
            return self
        return replace(self, reason=f"{self.reason} at line {line}")


UNAFFECTED = Assessment()
BY_ROWS = frozenset({"same"})  # for a doubt that equal runs clear


def worst(assessments: Iterable[Assessment]) -> Assessment:
    def rank(assessment: Assessment) -> tuple[int, bool, bool, bool, bool]:
        return (
            severity(assessment.effect),
            not assessment.is_stale,
            not assessment.passes_on,
            not assessment.cleared_by,
            not assessment.inherited,
        )

    return max(assessments, key=rank, default=UNAFFECTED)
