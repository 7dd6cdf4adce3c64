"""What Rehearsal needs to know of a migration tool. `known/` has a file for each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from rehearsal_pipeline.migration_tools.drafts import Draft, Texts
from rehearsal_pipeline.migration_tools.sections import Markers, has_statement
from rehearsal_pipeline.model.files import MIB, read_text
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.sending import IN_TRANSACTION, Batches, Script

MAX_EARLIER_BYTES = 512 * MIB  # the first one is often a dump
_PROGRAM = re.compile(r"\.(go|java|kt|[cm]?[jt]s|py|sh|bash|ps1|bat|cmd)")
NUMBER = re.compile(r"\d+")


class Fit(IntEnum):
    """How well a file shows that it is this tool's."""

    NONE = 0
    POSSIBLE = 1  # the tool would run it, and so would others
    NAMED = 2  # its name is of the tool's pattern
    MARKED = 3  # it has the tool's comments, or the tool's own files are beside it


@dataclass(frozen=True)
class Migration:
    """What the tool records as one entry of its version table."""

    path: Path
    name: str
    version: str  # as the version table has it. No two migrations may share one
    order: tuple[Any, ...]
    up: Script
    down: Script | None = None
    down_path: Path | None = None  # if it is not `path`
    doubt: Message | None = None  # follows the file's name in a sentence
    # A repeatable runs again when it is edited. A baseline stands for all that comes before it.
    kind: Literal["versioned", "repeatable", "baseline"] = "versioned"
    or_batches: Batches | None = None  # the tool may send `up` in this way instead


@dataclass
class Tool:
    folder: Path
    placeholders: Mapping[str, str] = field(default_factory=dict)
    home: Path | None = None  # where the folder belongs, if it is a copy

    name: ClassVar[str]  # for --tool
    title: ClassVar[str]
    pattern: ClassVar[str] = r"\d.*\.sql"  # of the names of the files that it runs
    reads_subfolders: ClassVar[bool] = False
    has_folders: ClassVar[bool] = False  # one for each migration
    markers: ClassVar[Markers | None] = None
    # A file of the project that names the tool, and a pattern for that.
    manifest: ClassVar[tuple[str, str] | None] = None
    version_table: ClassVar[str] = ""
    version_schema: ClassVar[str | None] = None  # where its table's name alone is ambiguous
    version_columns: ClassVar[str] = ""  # enough of them for a migration that refers to the table
    versions_query: ClassVar[str] = "SELECT version::text FROM {table}"
    has_checksums: ClassVar[bool] = False  # so any edit of a file that has run is an error to it
    platform: ClassVar[Literal["supabase"] | None] = None

    # For writing its files.
    numbered: ClassVar[str] = r"(\d+)"  # the start of a name, with the version as its group
    name_gap: ClassVar[str] = "_"  # between the version and the rest of the name
    has_changesets: ClassVar[bool] = False  # so more migrations need no more files
    # Outside a transaction it sends statements one by one, and after a failure all of them again.
    repeats_bare_file: ClassVar[bool] = False
    has_one_mode: ClassVar[bool] = False  # a file opts out of its transaction both ways, or neither
    template: ClassVar[str | None] = None  # a pattern for text that it replaces before sending
    exact_lines: ClassVar[str | None] = None  # a pattern for markers that it misses before CRLF
    also_suits: ClassVar[tuple[str, ...]] = ()  # the tools to which its markers are comments

    def files(self) -> list[Path]:
        """The files that it runs on the way up, in any order."""
        return sorted(p for p in self.folder.iterdir() if re.fullmatch(self.pattern, p.name))

    def fit(self, path: Path, text: str) -> Fit:
        return Fit.MARKED if self.markers and self.markers.are_in(text) else Fit.NONE

    def read(self, path: Path, text: str) -> Iterator[Migration]:
        """As it stands, for a numbered file with sections."""
        if is_program(path):
            yield in_code(path, self.version_of(path), self.order_of(path))
            return
        up, down, doubt = self.markers.split(text) if self.markers else (text, "", None)
        yield Migration(
            path,
            path.stem,
            self.version_of(path),
            self.order_of(path),
            Script(up, self.batches(text, is_up=True)),
            Script(down, self.batches(text, is_up=False)) if has_statement(down) else None,
            doubt=doubt,
        )

    def version_of(self, path: Path) -> str:
        return str(number_of(path.name))

    def order_of(self, path: Path) -> tuple[Any, ...]:
        return (number_of(path.name),)

    def batches(self, text: str, *, is_up: bool) -> Batches:
        """`text` is the whole file."""
        return IN_TRANSACTION

    def has_one_transaction(self) -> bool:
        """For all the files of one run."""
        return False

    def default_schema(self) -> str | None:
        """The one that the tool creates, and puts first in the search path."""
        return None

    def has_run(self, migration: Migration, versions: set[str]) -> bool:
        """`versions` are the answer to `versions_query`."""
        return migration.version in versions

    def comes_before(self, new: Migration, merged: Migration) -> bool:
        return new.order < merged.order

    def write(self, draft: Draft, was: Migration) -> Texts:
        """The files of one of the migrations that take the place of `was`."""
        return {draft.path: draft.up.text}

    def write_all(self, drafts: Sequence[Draft], was: Migration, text: str) -> Texts:
        """`text` is that of the file that holds `was`."""
        return {path: new for draft in drafts for path, new in self.write(draft, was).items()}

    def takes_down(self, was: Migration) -> bool:
        return self.markers is not None

    def numbers_below(self, number: str) -> list[Iterator[str]]:
        """Each series of versions that it has between this one and the next."""
        return []

    def index_files(self, changed: Mapping[Path, bytes | None]) -> Texts:
        """Its own lists of the migrations, once these files are written or, with None, removed."""
        return {}

    def reminders(self, drafts: Sequence[Draft]) -> Iterator[Message]:
        """What the team has to do before it runs them."""
        return iter(())

    def nearby(self, name: str) -> Iterator[Path]:
        """The files of that name in the folder and above it, as far as the repository's top."""
        folder = (self.home or self.folder).absolute()
        for above in (folder, *folder.parents[:6]):
            if (above / name).is_file():
                yield above / name
            if (above / ".git").exists():
                return

    @cached_property
    def is_in_manifest(self) -> bool:
        if self.manifest is None:
            return False
        name, pattern = self.manifest
        return any(re.search(pattern, read_text(path, 8 * MIB)) for path in self.nearby(name))


def is_program(path: Path) -> bool:
    return bool(_PROGRAM.fullmatch(path.suffix))


def text_of(path: Path) -> str:
    return "" if is_program(path) else read_text(path, MAX_EARLIER_BYTES)


def number_of(name: str) -> int:
    found = NUMBER.match(name)
    return int(found[0]) if found else 0


def in_code(path: Path, version: str, order: tuple[Any, ...]) -> Migration:
    """One that is a program, among those that are SQL."""
    return Migration(
        path, path.stem, version, order, Script(""), doubt=message("migration_in_code")
    )
