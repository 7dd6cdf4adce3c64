"""The one verdict rule, for a migration of ours, a statement as written and a whole file alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rehearsal_pipeline.model.message import Message, message

Verdict = Literal["verified", "review_required", "blocked", "failed"]
# A stored change has these states too, before or instead of a verdict.
State = Verdict | Literal["submitted", "invalid", "awaiting_approval", "approved", "rejected"]

_WORST_FIRST: tuple[Verdict, ...] = ("blocked", "failed", "review_required")


@dataclass(frozen=True)
class Obstacle:
    """Something that keeps a change from being verified."""

    verdict: Verdict
    why: Message
    stage: str = "impact"  # that found it


def verdict_of(obstacles: Iterable[Obstacle]) -> Verdict:
    """That of the worst obstacle. With none, the change is verified."""
    found = {obstacle.verdict for obstacle in obstacles}
    return next((verdict for verdict in _WORST_FIRST if verdict in found), "verified")


def sentences(*parts: Message) -> Message:
    return parts[0] if len(parts) == 1 else message("sentences", parts=parts)


def severity(verdict: State | None) -> int:
    """Whatever is not `verified` is worse than that."""
    ranks: dict[State | None, int] = {"verified": 0, "review_required": 1, "blocked": 3}
    return ranks.get(verdict, 2)
