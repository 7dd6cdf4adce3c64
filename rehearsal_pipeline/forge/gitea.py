"""What Gitea's API does differently from GitHub's."""

import time
from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import quote

from rehearsal_pipeline.forge.api import MAX_PAGES, Api, RequestDeclined
from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.settings import ForgeSettings
from rehearsal_pipeline.forge.values import Commit, FileWrite, Pull, TreeEntry
from rehearsal_pipeline.model.errors import EnvironmentFailure

_PREFIX = "/api/v1"
_DRAFT = "WIP: "  # a title that starts so is Gitea's draft


class Gitea(Forge):
    page_size = {"limit": 50}

    def __init__(self, settings: ForgeSettings, token: str) -> None:
        assert settings.url
        api = Api("Gitea", settings.url.removesuffix(_PREFIX), token, settings.timeout, {})
        super().__init__(api, _PREFIX, settings)

    def head(self, branch: str) -> str | None:
        answer = self.api.find(f"{self.path}/branches/{quote(branch)}")
        return str(answer["commit"]["id"]) if answer else None

    def commit(self, sha: str) -> Commit:
        answer = self.api.get(
            f"{self.path}/git/commits/{sha}", stat="false", verification="false", files="false"
        )
        parents = tuple(parent["sha"] for parent in answer["parents"])
        details = answer["commit"]
        return Commit(tree=details["tree"]["sha"], parents=parents, message=details["message"])

    def tree(self, sha: str) -> dict[str, TreeEntry]:
        entries: dict[str, TreeEntry] = {}
        for page in range(1, MAX_PAGES + 1):
            answer = self.api.get(f"{self.path}/git/trees/{sha}", page=page)
            entries |= {e["path"]: TreeEntry(e["mode"], e["sha"]) for e in answer["tree"] or ()}
            if len(entries) >= answer["total_count"]:
                return entries
        raise EnvironmentFailure(f"A folder of {self.settings.repository} is too big to list.")

    def create_branch(
        self, branch: str, parent: str, writes: Sequence[FileWrite], message: str
    ) -> None:
        # Gitea starts from a branch and not from `parent`, but refuses a file that has moved on.
        files = [_file_change(write) for write in writes]
        path = f"{self.path}/contents"
        self.api.send(
            "POST", path, branch=self.base, new_branch=branch, message=message, files=files
        )

    def pull_from(self, branch: str) -> Pull | None:
        answer = self.api.find(f"{self.path}/pulls/{quote(self.base, safe='')}/{quote(branch)}")
        return self._pull(answer) if answer else None

    def open_pull(self, branch: str, title: str, body: str, draft: bool) -> Pull:
        return self._open(branch, title=_DRAFT + title if draft else title, body=body)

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
            except RequestDeclined as error:
                # After each push to either branch, Gitea looks for conflicts in the background.
                if "try again later" not in error.reason.lower() or time.monotonic() > deadline:
                    raise
            time.sleep(0.25)


def _file_change(write: FileWrite) -> dict[str, str]:
    change = {"path": write.path, "content": b64encode(write.text.encode()).decode()}
    if write.replaces:
        return change | {"operation": "update", "sha": write.replaces.sha}
    return change | {"operation": "create"}
