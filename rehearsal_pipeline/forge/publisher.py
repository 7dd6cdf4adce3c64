"""Open and merge pull requests. Each write follows a look, so any of them can be repeated."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from rehearsal_pipeline.forge.api import RequestDeclined
from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.contents import Contents, Mismatch
from rehearsal_pipeline.forge.values import FileWrite, Proposal, Pull
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.message import message

T = TypeVar("T")


def _write_or_find(write: Callable[[], T], look: Callable[[], T | None]) -> T:
    """A write that failed may only have lost its reply, or a race with another run."""
    try:
        return write()
    except EnvironmentFailure:
        if found := look():
            return found
        raise


class Publisher:
    def __init__(self, forge: Forge) -> None:
        self.forge = forge
        self.contents = Contents(forge)

    @cached_property
    def open_pulls(self) -> list[Pull]:
        return self.forge.open_pulls()

    @cached_property
    def _base_at_start(self) -> str:
        return self.forge.base_head()

    def find(self, branch: str, number: int | None) -> Pull | None:
        for pull in self.open_pulls:
            if pull.branch == branch and number in (None, pull.number):
                return pull
        return self.forge.pull(number) if number else self.forge.pull_from(branch)

    def check_applies(self, proposal: Proposal) -> None:
        """Raises Mismatch if the base branch has other files than expected, or the edits."""
        self._writes(proposal, self._base_at_start)

    def _writes(self, proposal: Proposal, base: str) -> list[FileWrite]:
        if writes := self.contents.pending(proposal, base):
            return writes
        raise Mismatch(message("repository_has_edits", branch=self.forge.base))

    def open(self, proposal: Proposal, body: str, draft: bool) -> Pull:
        forge = self.forge
        branch = proposal.branch
        base = forge.base_head()
        writes = self._writes(proposal, base)

        def create() -> str | None:
            forge.create_branch(branch, base, writes, proposal.message)
            return None

        existing = forge.head(branch) or _write_or_find(create, lambda: forge.head(branch))
        if existing and not self.contents.is_exactly(proposal, existing, forge.base_head()):
            raise Mismatch(message("repository_branch_taken", branch=branch))
        return _write_or_find(
            lambda: forge.open_pull(branch, proposal.title, body, draft),
            lambda: forge.pull_from(branch),
        )

    def merge(self, proposal: Proposal, pull: Pull) -> Pull:
        """Raises Mismatch with the reason, if it has to be left to a person."""
        forge = self.forge
        base = forge.base_head()
        if pull.draft:
            raise Mismatch(message("merge_of_draft"))
        if pull.base != forge.base:
            raise Mismatch(message("merge_retargeted", branch=forge.base))
        # Else git would blend the fix with a later edit, into a text that nobody ran.
        self._writes(proposal, base)
        if not self.contents.is_exactly(proposal, pull.head, base):
            raise Mismatch(message("merge_of_other_commits"))
        try:
            forge.merge(pull)
        except EnvironmentFailure as error:
            if (now := forge.pull(pull.number)).state != "open":
                return now
            if isinstance(error, RequestDeclined):
                reason = message("merge_declined", product=forge.api.product, answer=error.reason)
                raise Mismatch(reason) from error
            raise
        return forge.pull(pull.number)
