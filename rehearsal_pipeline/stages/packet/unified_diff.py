"""Read a patch back as `git apply` would. It shares nothing with the code that writes one."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath, PureWindowsPath

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_NEW = "/dev/null"


class BadPatch(Exception):
    """Why a patch cannot be read or applied."""


@dataclass
class Hunk:
    start: int  # from 0, in the old file
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


@dataclass
class FilePatch:
    source: str
    target: str
    hunks: list[Hunk]

    @property
    def path(self) -> str:
        return PurePosixPath(self.target.removeprefix("b/")).as_posix()

    @property
    def is_new(self) -> bool:
        return self.source == _NEW

    @property
    def is_confined(self) -> bool:
        """Also where a backslash separates, and where letter case does not count."""
        name = self.target.removeprefix("b/")
        path = PureWindowsPath(name.lower())
        return (
            self.target.startswith("b/")
            and self.source in (_NEW, f"a/{name}")
            and bool(path.parts)
            and not path.root
            and not {"..", ".git"} & set(path.parts)
        )

    def apply(self, before: str) -> str:
        lines, done = _lines(before), 0
        after: list[str] = []
        for hunk in self.hunks:
            end = hunk.start + len(hunk.old)
            if hunk.start < done or lines[hunk.start : end] != hunk.old:
                raise BadPatch(f"the edit of {self.path} does not fit the file in the evidence")
            after += lines[done : hunk.start] + hunk.new
            done = end
        return "".join(after + lines[done:])


def read_patch(text: str) -> Iterator[FilePatch]:
    """Any other header is refused, since git's can rename a file or make it a link."""
    pending = _lines(text)[::-1]
    while pending:
        line = pending.pop()
        if line.startswith("#"):
            continue
        if not (line.startswith("--- ") and pending and pending[-1].startswith("+++ ")):
            raise BadPatch(f"`{line.strip()[:60]}` is no part of an edit")
        found = FilePatch(_path(line), _path(pending.pop()), [])
        while pending and (header := _HUNK.match(pending[-1])):
            pending.pop()
            found.hunks.append(_hunk(header, pending))
        yield found


def _hunk(header: re.Match[str], pending: list[str]) -> Hunk:
    start, old, new = (int(number or 1) for number in header.groups())
    hunk = Hunk(start - bool(old))
    sides = {" ": (hunk.old, hunk.new), "-": (hunk.old,), "+": (hunk.new,)}
    while (len(hunk.old), len(hunk.new)) != (old, new):
        if not pending or pending[-1][0] not in sides:
            raise BadPatch(f"the hunk `{header[0]}` does not have the lines that it counts")
        line = pending.pop()
        if pending and pending[-1].startswith("\\ "):  # no newline at the end of the file
            line = line.removesuffix("\n")
            pending.pop()
        for side in sides[line[0]]:
            side.append(line[1:])
    return hunk


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _path(header: str) -> str:
    name = header[4:].rstrip("\n").partition("\t")[0]
    if not name.startswith('"'):
        return name
    try:
        return codecs.decode(name[1:-1], "unicode_escape").encode("latin-1").decode()
    except UnicodeError as error:
        raise BadPatch(f"{name} is not a file's name") from error
