"""The project as a git revision has it, which stands for what is deployed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.workspace.settings import Settings, is_mcp


@dataclass(frozen=True)
class BaseBranch:
    name: str
    top: Path  # of the working tree
    copy: Path  # with the revision's files
    touched: frozenset[Path]  # what the working tree has changed since it branched off

    def counterpart(self, path: Path) -> Path | None:
        """Where the revision has that file or folder, if it does."""
        real = path.resolve()
        there = self.copy / real.relative_to(self.top) if real.is_relative_to(self.top) else None
        return there if there and there.exists() else None

    def in_working_tree(self, path: Path) -> Path:
        real = path.resolve()
        return self.top / real.relative_to(self.copy) if real.is_relative_to(self.copy) else path

    def applied_to(self, settings: Settings) -> Settings:
        """With each path in the revision, unless only the working tree has it, as with a log."""
        root = self.in_working_tree(settings.root)

        def moved(given: str) -> str:
            if given == "-" or is_dsn(given) or "://" in given:
                return given
            path = root / Path(given).expanduser()
            return str(self.counterpart(path) or path)

        update: dict[str, object] = {
            "root": self.counterpart(root) or root,
            "source": tuple(map(moved, settings.source)),
            "queries": tuple(map(moved, settings.queries)),
        }
        for name in ("dbt", "policy", "catalog"):
            if given := getattr(settings, name):
                update[name] = given if name == "catalog" and is_mcp(given) else moved(given)
        return settings.model_copy(update=update)


@contextmanager
def base_branch(revision: str, folder: Path) -> Iterator[BaseBranch]:
    """`folder` lies in the repository. Neither its working tree nor its index is touched."""
    if not (found := _git(folder, "rev-parse", "--show-toplevel")):
        raise InvalidInput(f"--since needs git, and a repository around {folder}.")
    top = Path(found).resolve()
    commit = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if not commit:
        raise InvalidInput(
            f"git knows no revision {revision}. In CI, the checkout may be too shallow to have it."
        )
    branched_at = _git(top, "merge-base", commit, "HEAD") or commit
    changed = _git(top, "diff", "--name-only", "--no-renames", "-z", branched_at, "--") or ""
    untracked = _git(top, "ls-files", "--others", "-z", "--", str(folder.resolve())) or ""
    touched = frozenset(top / name for name in f"{changed}\0{untracked}".split("\0") if name)
    with tempfile.TemporaryDirectory(prefix="rehearsal-base-") as scratch:
        copy, index = Path(scratch).resolve() / top.name, f"{scratch}/.index"
        (copy / ".git").mkdir(parents=True)  # where a search for the project's files ends
        for command in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={copy}/")):
            if _git(top, *command, GIT_INDEX_FILE=index, GIT_LFS_SKIP_SMUDGE="1") is None:
                raise EnvironmentFailure(f"git could not copy the files of {revision}.")
        yield BaseBranch(revision, top, copy, touched)


def _git(folder: Path, *arguments: str, **variables: str) -> str | None:
    """Its output, or None if it fails."""
    # A hook gets these with relative paths, which -C would misplace.
    inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_INDEX_FILE")}
    command = ["git", "-C", str(folder), *arguments]
    if not shutil.which("git"):
        return None
    done = subprocess.run(command, env=inherited | variables, capture_output=True, check=False)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def text_before(path: Path, added: Path) -> str | None:
    """The file as it was before the commit that added another: empty, if it was not there yet.
    None, if git does not know."""
    commit = _git(added.parent, "log", "-1", "--diff-filter=A", "--format=%H", "--", added.name)
    earlier = _git(added.parent, "rev-parse", "--verify", f"{commit}^" if commit else "HEAD")
    return earlier and (_git(path.parent, "show", f"{earlier}:./{path.name}") or "")


def is_held(path: Path) -> bool:
    """Whether git has the file as it now is, committed or staged, and so could bring it back."""
    name = f":(literal){path.name}"
    entries = (_git(path.parent, "ls-files", "--stage", "-z", "--", name) or "").split("\0")[:-1]
    if len(entries) != 1 or path.is_symlink():
        return False
    mode, blob, stage = entries[0].partition("\t")[0].split()
    # By its content, since `git status` can be told to look away.
    hashing = (("hash-object", *how, "--", path.name) for how in (["--no-filters"], []))
    is_same = any(_git(path.parent, *command) == blob for command in hashing)
    return mode.startswith("100") and stage == "0" and is_same


def on_main_branches(path: Path) -> Iterator[tuple[str, str]]:
    """Each usual base branch that has the file, with its text there. Not the current branch."""
    current = _git(path.parent, "symbolic-ref", "--quiet", "--short", "HEAD")
    for name in ("origin/HEAD", "origin/main", "origin/master", "main", "master"):
        text = None if name == current else _git(path.parent, "show", f"{name}:./{path.name}")
        if text is not None:
            yield name, text
