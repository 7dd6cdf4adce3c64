"""Compare a repository with a proposal by git's own hashes, without downloading a file."""

import hashlib
from collections.abc import Iterator
from functools import cache

from rehearsal_pipeline.forge.client import Forge
from rehearsal_pipeline.forge.values import FileWrite, Proposal, TreeEntry
from rehearsal_pipeline.model.message import Message, message

_FILE_MODES = ("100644", "100755")


class Mismatch(Exception):
    """The repository is not as the proposal expects. The caller records `reason`, or words it."""

    def __init__(self, reason: Message) -> None:
        super().__init__(reason)
        self.reason = reason


def _is_file_with(entry: TreeEntry | None, text: str | None) -> bool:
    """A `text` of None stands for there being no file."""
    if entry is None or text is None:
        return entry is None and text is None
    data = text.encode()
    algorithm = "sha1" if len(entry.sha) == 40 else "sha256"
    blob = hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest()
    return entry.mode in _FILE_MODES and entry.sha == blob


class Contents:
    def __init__(self, forge: Forge) -> None:
        self.forge = forge
        self._commit = cache(forge.commit)
        self._tree = cache(forge.tree)

    def pending(self, proposal: Proposal, commit: str) -> list[FileWrite]:
        """What `commit` lacks. Another fix may have brought a file that they share."""
        writes = []
        for edit in proposal.edits:
            entry = self._entry(commit, edit.path)
            if _is_file_with(entry, edit.before):
                writes.append(FileWrite(edit.path, edit.after, entry))
            elif not _is_file_with(entry, edit.after):
                base, path = self.forge.base, edit.path
                if entry is None:
                    raise Mismatch(message("repository_file_missing", branch=base, path=path))
                raise Mismatch(message("repository_file_differs", branch=base, path=path))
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
            and all(_is_file_with(changed[path], text) for path, text in wanted.items())
            and (parent == base or self.forge.commits_ahead(base, head) == 1)
        )

    def _entry(self, commit: str, path: str) -> TreeEntry | None:
        *folders, name = path.split("/")
        entries = self._tree(self._commit(commit).tree)
        for folder in folders:
            if folder not in entries:
                return None
            if not entries[folder].is_folder:
                raise Mismatch(
                    message("repository_path_not_in_folder", branch=self.forge.base, path=path)
                )
            entries = self._tree(entries[folder].sha)
        return entries.get(name)

    def _changes(
        self, old_tree: str | None, new_tree: str | None, prefix: str = ""
    ) -> Iterator[tuple[str, TreeEntry | None]]:
        """Each path that differs between the trees, with what the new tree has there."""
        before = self._tree(old_tree) if old_tree else {}
        after = self._tree(new_tree) if new_tree else {}
        for name in before.keys() | after.keys():
            old, new = before.get(name), after.get(name)
            if old == new:
                continue
            if all(entry.is_folder for entry in (old, new) if entry):
                yield from self._changes(
                    old.sha if old else None, new.sha if new else None, f"{prefix}{name}/"
                )
            else:
                yield prefix + name, new
