"""What is to be loaded, file by file, so that a load can go on from one that began alike.

Each file starts as in a new session, so nothing but the server carries over from one to the next.
"""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.files import KIB, MIB
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.snapshot import Omission, Rows, Snapshot, Step
from rehearsal_pipeline.sandbox.app_settings import required_settings
from rehearsal_pipeline.sandbox.stand_ins.scripts import place_of

_FILE_START = ("RESET ALL", "RESET ROLE")
_LINE = re.compile(r":\d+$")
# Such as a block that makes this month's partition.
_MAY_READ_THE_CLOCK = re.compile(
    r"(?is)\A(do\b|.*'(now|today|tomorrow|yesterday)|.*\bfor\s+values\b.*(now|current_|localt))"
)
_MAKES_MANY_ROWS = re.compile(r"(?i)\bgenerate_series\b")
_EMPTY_BYTES, _STATEMENT_BYTES = 32 * MIB, 32 * KIB
_ONLY_DEFINES = re.compile(r"(?i)(create|alter|drop|comment|grant|revoke|reset)\b")


class Loaded(Frozen):
    """A load that has come to the end of a file."""

    digest: str
    omissions: tuple[Omission, ...] = ()
    remarks: tuple[str, ...] = ()
    roles: tuple[Role, ...] = ()


@dataclass(frozen=True)
class File:
    steps: list[Step]
    digest: str  # of the load up to its end
    has_rows: bool  # it, or an earlier one

    @property
    def only_defines(self) -> bool:
        return all(_ONLY_DEFINES.match(step.sql) for step in self.steps)


class LoadPlan:
    def __init__(self, snapshot: Snapshot, rows: Rows) -> None:
        self.snapshot, self.has_few_rows = snapshot, rows.are_few
        is_small = rows.are_short and not any(_MAKES_MANY_ROWS.search(s.sql) for s in rows.steps)
        # What its database may come to, in bytes, if that can be told.
        self.size = _EMPTY_BYTES + len(snapshot.steps) * _STATEMENT_BYTES if is_small else None
        self.of_rows = {step.position for step in rows.steps}
        self.settings = required_settings(snapshot.steps)
        places = {step.where for step in snapshot.steps}
        self.extensions = [e for e in snapshot.extensions if place_of(e.name) not in places]
        self.files: list[File] = []
        setup = (snapshot.locale, snapshot.roles, self.extensions, self.settings)
        so_far, has_rows = hashlib.sha256(repr(setup).encode()), False
        for steps in _by_file(sorted((*snapshot.steps, *rows.steps), key=lambda s: s.position)):
            for step in steps:
                is_rows = step.position in self.of_rows
                has_rows |= is_rows
                for text in (step.where, step.sql, step.copy_data or ""):
                    so_far.update(f"{is_rows} {len(text)} ".encode())
                    so_far.update(text.encode(errors="surrogatepass"))
                if _MAY_READ_THE_CLOCK.match(step.sql):
                    so_far.update(datetime.now(UTC).strftime("%F").encode())
            self.files.append(File(steps, so_far.hexdigest(), has_rows))
        # The digests of the loads that this one can go on from, with how many files each has.
        self.starts = {file.digest: number for number, file in enumerate(self.files, 1)}

    def done_in(self, loaded: Loaded | None) -> int:
        """How many of the files need not be loaded again."""
        return self.starts.get(loaded.digest, 0) if loaded else 0

    def statements(self, start: int, end: int) -> int:
        """Of those files, without the two that begin each."""
        return sum(len(file.steps) - len(_FILE_START) for file in self.files[start:end])


def _by_file(steps: list[Step]) -> list[list[Step]]:
    """The two statements that begin a file are ours, and so have no line."""
    pairs = enumerate(pairwise(None if _LINE.search(s.where) else s.sql for s in steps))
    starts = [place for place, pair in pairs if pair == _FILE_START and place]
    return [steps[start:end] for start, end in pairwise([0, *starts, len(steps)])]
