"""What `check` found in a whole migration file, and the verdict that follows from it."""

from dataclasses import dataclass

import rfc8785

from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.model.proof import Proof, State, count

_WORST_FIRST: tuple[State, ...] = ("blocked", "failed", "review_required")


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
    def verdict(self) -> State:
        states = {change.proof.state for change in self.changes}
        if self.refused:
            return "blocked"
        if states == {"verified"} and not self.unjudged:
            return "verified"
        return next((state for state in _WORST_FIRST if state in states), "review_required")

    @property
    def reason(self) -> str:
        if self.is_lone:
            return self.changes[0].proof.reason
        sentences = [f"PostgreSQL refuses line {s.line}." for s in self.unjudged if s.refused]
        held = sum(change.proof.state != "verified" for change in self.changes)
        judged = count(len(self.changes), "column change")
        if not self.changes:
            sentences.append("No rename, drop or change of type of a column was judged.")
        elif held:
            sentences.append(f"Not verified as written: {held} of {judged}.")
        else:
            sentences.append(f"Verified as written: {judged}.")
        if self.unjudged:
            sentences.append(f"Not judged: {count(len(self.unjudged), 'statement')}.")
        return " ".join(sentences)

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
