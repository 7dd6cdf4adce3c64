"""The commits that Rehearsal proposes, and what GitHub and Gitea say of a repository."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.records.plan import FileEdit

_FOLDER_MODE = "40000"  # GitHub pads it with a zero


@dataclass(frozen=True)
class Proposal:
    """One commit on a branch of its own. Paths start at the top of the repository."""

    branch: str
    title: str
    packet: str
    edits: tuple[FileEdit, ...]

    @property
    def message(self) -> str:
        return f"{self.title}\n\nRehearsal-Packet: {self.packet}"


class TreeEntry(NamedTuple):
    """A file, link, submodule or folder in a git tree."""

    mode: str
    sha: str

    @property
    def is_folder(self) -> bool:
        return self.mode.lstrip("0") == _FOLDER_MODE


class FileWrite(NamedTuple):
    path: str
    text: str
    replaces: TreeEntry | None


class Commit(Frozen):
    tree: str
    parents: tuple[str, ...]
    message: str


class Pull(Frozen):
    number: int
    node: str  # GitHub's GraphQL id
    url: str
    state: Literal["open", "merged", "closed"]
    draft: bool
    title: str
    body: str
    branch: str | None  # None if it comes from a fork
    head: str
    base: str
