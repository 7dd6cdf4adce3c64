"""What `check` found in a whole migration file, and the verdict that follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import rfc8785

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.verdict import Obstacle, Verdict, sentences, verdict_of


@dataclass(frozen=True)
class UnjudgedStatement:
    """A statement, or one action of it, that has no proof."""

    line: int
    statement: str  # its opening words only, since the rest may be a password or a row
    reason: str
    refused: bool = False


@dataclass(frozen=True)
class ChangeInFile:
    line: int | None  # None for a request
    proof: Proof
    hidden: frozenset[str] = frozenset()  # consumers that fail here, and may not have before
    name_reused: bool = False  # by the end of the file, its old name is another column's


@dataclass(frozen=True)
class FileCheck:
    name: str
    changes: tuple[ChangeInFile, ...] = ()
    unjudged: tuple[UnjudgedStatement, ...] = ()
    skipped: tuple[UnjudgedStatement, ...] = ()  # the down section, which a deployment does not run
    acceptances: tuple[tuple[int, Acceptance], ...] = ()  # each with its line
    is_lone: bool = False  # one change, and nothing else that matters

    @property
    def unused_acceptances(self) -> list[tuple[int, Acceptance]]:
        used = {hazard.accepted for change in self.changes for hazard in change.proof.hazards}
        return [(line, found) for line, found in self.acceptances if found not in used]

    @property
    def refused(self) -> bool:
        written = (change.proof.as_written for change in self.changes)
        return any(w and w.refusal for w in written) or any(s.refused for s in self.unjudged)

    @property
    def verdict(self) -> Verdict:
        of_changes = [obstacle for change in self.changes for obstacle in change.proof.obstacles]
        return verdict_of([*of_changes, *self._obstacles()])

    @property
    def reason(self) -> Message:
        if self.is_lone:
            return self.changes[0].proof.reason
        parts = [obstacle.why for obstacle in self._obstacles()]
        unverified = sum(change.proof.state != "verified" for change in self.changes)
        judged = len(self.changes)
        if unverified:
            parts.insert(0, message("changes_not_verified", unverified=unverified, changes=judged))
        elif judged:
            parts.insert(0, message("changes_verified", changes=judged))
        return sentences(*parts)

    def _obstacles(self) -> Iterator[Obstacle]:
        """Beyond those of its changes."""
        for statement in self.unjudged:
            if statement.refused:
                yield Obstacle("blocked", message("line_refused", line=statement.line))
        if not self.changes:
            yield Obstacle("review_required", message("no_change_judged"))
        if self.unjudged:
            why = message("statements_not_judged", statements=len(self.unjudged))
            yield Obstacle("review_required", why)

    @property
    def packet_digest(self) -> str | None:
        """The packet's own, or with several, the digest of their digests in order."""
        digests = [change.proof.packet.digest for change in self.changes if change.proof.packet]
        return digest_of(rfc8785.dumps(digests)) if digests[1:] else next(iter(digests), None)

    def folder_of(self, change: ChangeInFile) -> str:
        """Below `--out`."""
        if len(self.changes) == 1:
            return ""
        number = next(n for n, other in enumerate(self.changes, 1) if other is change)
        return f"{number:02}-{change.proof.request.change_id}"
