"""Gitea."""

import time
from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import quote

from rehearsal_pipeline.forge.api import MAX_PAGES, Api, Declined
from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.forge.values import Commit, Entry, Pull, Write
from rehearsal_pipeline.model.errors import EnvironmentFailure

_PREFIX = "/api/v1"
_DRAFT = "WIP: "  # a title that starts so is Gitea's draft


class Gitea(Forge):
    page_size = {"limit": 50}

    def __init__(self, settings: ForgeSettings, token: str) -> None:
        assert settings.url
        api = Api(settings.url.removesuffix(_PREFIX), token, settings.timeout, {})
        super().__init__(api, _PREFIX, settings)

    def head(self, branch: str) -> str | None:
        found = self.api.find(f"{self.path}/branches/{quote(branch)}")
        return str(found["commit"]["id"]) if found else None

    def commit(self, sha: str) -> Commit:
        found = self.api.get(
            f"{self.path}/git/commits/{sha}", stat="false", verification="false", files="false"
        )
        parents = tuple(parent["sha"] for parent in found["parents"])
        details = found["commit"]
        return Commit(tree=details["tree"]["sha"], parents=parents, message=details["message"])

    def tree(self, sha: str) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for page in range(1, MAX_PAGES + 1):
            found = self.api.get(f"{self.path}/git/trees/{sha}", page=page)
            entries |= {e["path"]: Entry(e["mode"], e["sha"]) for e in found["tree"] or ()}
            if len(entries) >= found["total_count"]:
                return entries
        raise EnvironmentFailure(f"A folder of {self.settings.repository} is too big to list.")

    def create_branch(
        self, branch: str, parent: str, writes: Sequence[Write], message: str
    ) -> None:
        # Gitea starts from a branch and not from `parent`, but refuses a file that has moved on.
        files = [
            {"path": path, "content": b64encode(text.encode()).decode()}
            | ({"operation": "update", "sha": old.sha} if old else {"operation": "create"})
            for path, text, old in writes
        ]
        path = f"{self.path}/contents"
        self.api.send(
            "POST", path, branch=self.base, new_branch=branch, message=message, files=files
        )

    def pull_from(self, branch: str) -> Pull | None:
        found = self.api.find(f"{self.path}/pulls/{quote(self.base, safe='')}/{quote(branch)}")
        return self._pull(found) if found else None

    def open_pull(self, branch: str, title: str, body: str, draft: bool) -> Pull:
        return self._open(branch, title=_DRAFT * draft + title, body=body)

    def mark_ready(self, pull: Pull) -> None:
        self.edit(pull, title=pull.title.removeprefix(_DRAFT))

    def merge(self, pull: Pull) -> None:
        path = f"{self.path}/pulls/{pull.number}/merge"
        style = self.repository["default_merge_style"]
        deadline = time.monotonic() + self.api.timeout
        while True:
            try:
                self.api.send("POST", path, Do=style, head_commit_id=pull.head)
                return
            except Declined as error:
                # After each push to either branch, Gitea looks for conflicts in the background.
                if "try again later" not in error.said.lower() or time.monotonic() > deadline:
                    raise
            time.sleep(0.25)
