"""GitHub and GitHub Enterprise Server."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from rehearsal_pipeline.forge.api import Api, RequestDeclined
from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.forge.values import Commit, FileWrite, Pull, TreeEntry
from rehearsal_pipeline.model.errors import EnvironmentFailure

_ENTERPRISE = "/api/v3"
_WRITES_A_MINUTE = 80
_OTHER_METHOD = re.compile(r"(?i)merge commits|merges are not allowed|merge method")
_READY = """mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""
_MERGE_METHODS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}


class GitHub(Forge):
    page_size = {"per_page": 100}

    def __init__(self, settings: ForgeSettings, token: str) -> None:
        url = settings.url or "https://api.github.com"
        is_enterprise = url.endswith(_ENTERPRISE)
        headers = {"Accept": "application/vnd.github+json"}
        if not is_enterprise:  # an Enterprise Server refuses a version newer than its own
            headers["X-GitHub-Api-Version"] = "2026-03-10"
        url = url.removesuffix(_ENTERPRISE)
        api = Api("GitHub", url, token, settings.timeout, headers, _WRITES_A_MINUTE)
        super().__init__(api, _ENTERPRISE if is_enterprise else "", settings)
        self._graphql = "/api/graphql" if is_enterprise else "/graphql"

    def head(self, branch: str) -> str | None:
        answer = self.api.find(f"{self.path}/git/ref/heads/{quote(branch)}")
        return str(answer["object"]["sha"]) if answer else None

    def commit(self, sha: str) -> Commit:
        answer = self.api.get(f"{self.path}/git/commits/{sha}")
        parents = tuple(parent["sha"] for parent in answer["parents"])
        return Commit(tree=answer["tree"]["sha"], parents=parents, message=answer["message"])

    def tree(self, sha: str) -> dict[str, TreeEntry]:
        answer = self.api.get(f"{self.path}/git/trees/{sha}")
        if answer["truncated"]:
            raise EnvironmentFailure(f"A folder of {self.settings.repository} is too big to list.")
        return {entry["path"]: TreeEntry(entry["mode"], entry["sha"]) for entry in answer["tree"]}

    def create_branch(
        self, branch: str, parent: str, writes: Sequence[FileWrite], message: str
    ) -> None:
        git = f"{self.path}/git"
        files = [
            {"path": path, "mode": old.mode if old else "100644", "type": "blob", "content": text}
            for path, text, old in writes
        ]
        tree = self.api.send("POST", f"{git}/trees", base_tree=self.commit(parent).tree, tree=files)
        commit = self.api.send(
            "POST", f"{git}/commits", message=message, tree=tree["sha"], parents=[parent]
        )
        self.api.send("POST", f"{git}/refs", ref=f"refs/heads/{branch}", sha=commit["sha"])

    def pull_from(self, branch: str) -> Pull | None:
        owner = self.settings.repository.partition("/")[0]
        listed = self.api.pages(f"{self.path}/pulls", state="all", head=f"{owner}:{branch}")
        pulls = (pull for pull in map(self._pull, listed) if pull.branch == branch)
        return min(pulls, key=lambda pull: pull.number, default=None)

    def open_pull(self, branch: str, title: str, body: str, draft: bool) -> Pull:
        try:
            return self._open(branch, title=title, body=body, draft=draft)
        except RequestDeclined as error:
            if "draft pull requests are not supported" not in error.reason.lower():
                raise
        return self._open(branch, title=title, body=body)

    def mark_ready(self, pull: Pull) -> None:
        # The REST API has no way to do this.
        answer = self.api.send("POST", self._graphql, query=_READY, variables={"id": pull.node})
        if errors := answer.get("errors"):
            reason = self.api.quote(errors[0]["message"])
            raise EnvironmentFailure(f"GitHub left #{pull.number} a draft: {reason}.")

    def merge(self, pull: Pull) -> None:
        """A branch may forbid a method that its repository allows, as linear history does.

        Only an administrator may read a branch's protection, so each method is tried in turn.
        """
        allowed = [method for method, flag in _MERGE_METHODS.items() if self.repository.get(flag)]
        *others, last = allowed or _MERGE_METHODS
        path = f"{self.path}/pulls/{pull.number}/merge"
        for method in others:
            try:
                self.api.send("PUT", path, sha=pull.head, merge_method=method)
                return
            except RequestDeclined as error:
                if not (error.status == 405 and _OTHER_METHOD.search(error.reason)):
                    raise
        self.api.send("PUT", path, sha=pull.head, merge_method=last)
