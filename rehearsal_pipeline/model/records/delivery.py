"""What follows a proof: its pull requests, and the receipt of its deployment."""

from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.records.results import Check, Difference


class PullRequest(Frozen):
    kind: Literal["migration", "fix"]
    consumers: tuple[str, ...] = ()  # those that a fix is for
    repository: str
    branch: str
    commit: str
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    held: Message | None = None  # why an open fix does not merge by itself


class Delivery(Record):
    """The pull requests of a packet, as GitHub or Gitea last showed them."""

    stage: ClassVar[str] = "delivery"

    pull_requests: tuple[PullRequest, ...] = ()
    skipped: tuple[Message, ...] = ()  # fixes that have no pull request, each with its reason

    @property
    def migration_is_merged(self) -> bool:
        return any(p.kind == "migration" and p.state == "merged" for p in self.pull_requests)


class Receipt(Record):
    """The source database, read again and compared with what was proven."""

    stage: ClassVar[str] = "receipt"

    outcome: Literal["matches", "differs", "not_deployed"]
    differences: tuple[Difference, ...] = ()
    checks: tuple[Check, ...] = ()
    document: str | None = None  # its URN in the catalog

    @property
    def is_consistent(self) -> bool:
        """Whether the outcome follows from the checks and the differences."""
        is_match = {check.outcome for check in self.checks} == {"passed"} and not self.differences
        return is_match == (self.outcome == "matches")
