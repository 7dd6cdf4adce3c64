"""One repository on GitHub or Gitea. Gitea's API follows GitHub's, so what they share is here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from rehearsal_pipeline.forge.api import Api
from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.forge.values import Commit, FileWrite, Pull, TreeEntry
from rehearsal_pipeline.model.errors import InvalidInput


class NoBaseBranch(InvalidInput):
    """The repository lacks the branch that pull requests go to."""


class Forge(ABC):
    page_size: dict[str, int]

    def __init__(self, api: Api, prefix: str, settings: ForgeSettings) -> None:
        self.api = api
        self.settings = settings
        self.path = f"{prefix}/repos/{settings.repository}"

    @cached_property
    def repository(self) -> Any:
        return self.api.get(self.path)

    @property
    def base(self) -> str:
        return self.settings.base or str(self.repository["default_branch"])

    def base_head(self) -> str:
        if head := self.head(self.base):
            return head
        raise NoBaseBranch(f"{self.settings.repository} has no branch {self.base}.")

    def commits_ahead(self, base: str, head: str) -> int:
        return int(self.api.get(f"{self.path}/compare/{quote(base)}...{head}")["total_commits"])

    def open_pulls(self) -> list[Pull]:
        listed = self.api.pages(f"{self.path}/pulls", state="open", **self.page_size)
        return [self._pull(answer) for answer in listed]

    def pull(self, number: int) -> Pull:
        return self._pull(self.api.get(f"{self.path}/pulls/{number}"))

    def edit(self, pull: Pull, **fields: str) -> Pull:
        return self._pull(self.api.send("PATCH", f"{self.path}/pulls/{pull.number}", **fields))

    def _open(self, branch: str, **fields: str | bool) -> Pull:
        path = f"{self.path}/pulls"
        return self._pull(self.api.send("POST", path, head=branch, base=self.base, **fields))

    def _pull(self, answer: Any) -> Pull:
        head, base = answer["head"], answer["base"]
        is_ours = head["repo"] is not None and head["repo"]["id"] == base["repo"]["id"]
        return Pull(
            number=answer["number"],
            node=answer.get("node_id", ""),
            url=answer["html_url"],
            state="merged" if answer.get("merged_at") else answer["state"],
            draft=answer.get("draft", False),
            title=answer["title"],
            body=answer["body"] or "",
            branch=head["ref"] if is_ours else None,
            head=head["sha"],
            base=base["ref"],
        )

    @abstractmethod
    def head(self, branch: str) -> str | None:
        """The branch's last commit, or None if there is no such branch."""

    @abstractmethod
    def commit(self, sha: str) -> Commit: ...

    @abstractmethod
    def tree(self, sha: str) -> dict[str, TreeEntry]:
        """One folder's entries, by name."""

    @abstractmethod
    def create_branch(
        self, branch: str, parent: str, writes: Sequence[FileWrite], message: str
    ) -> None:
        """The branch appears with its commit or not at all. One that exists is left alone."""

    @abstractmethod
    def pull_from(self, branch: str) -> Pull | None:
        """The branch's pull request in any state, even if the branch has been deleted."""

    @abstractmethod
    def open_pull(self, branch: str, title: str, body: str, draft: bool) -> Pull: ...

    @abstractmethod
    def mark_ready(self, pull: Pull) -> None: ...

    @abstractmethod
    def merge(self, pull: Pull) -> None:
        """The server refuses if the branch has moved on from `pull.head`."""
