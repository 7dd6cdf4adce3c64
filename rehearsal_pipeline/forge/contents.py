"""Compare a repository with a proposal by git's own hashes, without downloading a file."""

import hashlib
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from rehearsal_pipeline.forge.values import Entry, Proposal, Write
from rehearsal_pipeline.model.errors import Refused

if TYPE_CHECKING:
    from rehearsal_pipeline.forge.client import Forge

_FILE_MODES = ("100644", "100755")


class Mismatch(Refused):
    """The repository does not hold what the proposal was made for."""


def _holds(entry: Entry | None, text: str | None) -> bool:
    if entry is None or text is None:
        return entry is None and text is None
    data = text.encode()
    algorithm = "sha1" if len(entry.sha) == 40 else "sha256"
    blob = hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest()
    return entry.mode in _FILE_MODES and entry.sha == blob


class Contents:
    def __init__(self, forge: "Forge") -> None:
        self.forge = forge
        self._commit, self._tree = cache(forge.commit), cache(forge.tree)

    def pending(self, proposal: Proposal, commit: str) -> list[Write]:
        """What `commit` lacks. Another fix may have brought a file that they share."""
        writes = []
        for edit in proposal.edits:
            found = self._entry(commit, edit.path)
            if _holds(found, edit.before):
                writes.append(Write(edit.path, edit.after, found))
            elif not _holds(found, edit.after):
                fault = "is not the file that was proven" if found else "is missing"
                raise Mismatch(f"In {self.forge.base}, {edit.path} {fault}.")
        return writes

    def is_exactly(self, proposal: Proposal, head: str, base: str) -> bool:
        """Whether merging `head` would bring one commit, with the proposal and nothing else."""
        commit = self._commit(head)
        if len(commit.parents) != 1 or commit.message.strip() != proposal.message:
            return False
        [parent] = commit.parents
        try:
            wanted = {write.path: write.text for write in self.pending(proposal, parent)}
        except Mismatch:
            return False
        changed = dict(self._changes(self._commit(parent).tree, commit.tree))
        return (
            changed.keys() == wanted.keys()
            and all(_holds(changed[path], text) for path, text in wanted.items())
            and (parent == base or self.forge.commits_ahead(base, head) == 1)
        )

    def _entry(self, commit: str, path: str) -> Entry | None:
        *folders, name = path.split("/")
        entries = self._tree(self._commit(commit).tree)
        for folder in folders:
            if folder not in entries:
                return None
            if not entries[folder].is_folder:
                raise Mismatch(f"In {self.forge.base}, {path} is under a file, link or submodule.")
            entries = self._tree(entries[folder].sha)
        return entries.get(name)

    def _changes(
        self, old_tree: str | None, new_tree: str | None, prefix: str = ""
    ) -> Iterator[tuple[str, Entry | None]]:
        before, after = (self._tree(tree) if tree else {} for tree in (old_tree, new_tree))
        for name in before.keys() | after.keys():
            pair = before.get(name), after.get(name)
            if pair[0] == pair[1]:
                continue
            if any(entry and not entry.is_folder for entry in pair):
                yield prefix + name, pair[1]
            else:
                old, new = (entry.sha if entry else None for entry in pair)
                yield from self._changes(old, new, f"{prefix}{name}/")
