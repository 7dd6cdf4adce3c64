"""SQL that Rehearsal writes for a team's migration: its safe form, and its way back.

Neither is in any record. Each is offered only after it has been run, and has held.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.verdict import State

StepKind = Literal[
    "transaction",  # its statements take effect together
    "alone",  # one statement that PostgreSQL refuses in a transaction
    "batches",  # one block of ours, which commits as it goes
    "verbatim",  # one statement that the sandbox leaves out, such as CREATE ROLE
    "setting",  # a SET or RESET, which holds for the later steps
]


@dataclass(frozen=True)
class Statement:
    sql: str  # without its semicolon
    line: int | None = None  # in the team's script, if it stems from there
    is_teams: bool = False  # it has the text that they gave it
    comments: str = ""  # theirs, on the lines above it
    remark: str = ""  # theirs, on the line where it ends

    def with_comments_of(self, source: "Statement") -> "Statement":
        return replace(self, comments=source.comments, remark=source.remark)


@dataclass(frozen=True)
class Step:
    """What commits at one time. A migration tool needs a file for it, or its transaction off."""

    kind: StepKind
    statements: tuple[Statement, ...]
    purpose: str = ""  # for a comment
    clearing: str | None = None  # a block that first removes what a killed attempt has left
    tidying: str | None = None  # removes what it makes in vain when the script is run again
    # What has to run first to take it back. The rest of its undo is derived from the Delta.
    undo: tuple[str, ...] = ()
    scans_first: bool = False  # it reads a table whole, so its locks cannot be taken ahead
    fills: int | None = None  # the id of the table whose new column it fills
    # The rest is observed by running it.
    locking: str | None = None  # PL/pgSQL that takes its locks, in short attempts
    done_when: str | None = None  # a condition on the catalog, true from its commit onwards
    shows_in_catalog: bool = True  # or else that condition is true only after a later step

    def with_comments_of(self, source: Statement) -> "Step":
        first, *others = self.statements
        return replace(self, statements=(first.with_comments_of(source), *others))


def transaction(statements: Iterable[str], purpose: str = "") -> Step:
    return Step("transaction", tuple(map(Statement, statements)), purpose)


@dataclass(frozen=True)
class SafeForm:
    """It reaches the schema of the script as written, and stalls nobody."""

    sql: str  # for psql
    steps: tuple[Step, ...]
    gives_up: tuple[Message, ...]
    verdict: State  # of `sql`, judged as any migration is


@dataclass(frozen=True)
class Undo:
    """It restores the schema from before the script as written."""

    sql: str
    loses: tuple[Message, ...] = ()  # the data that it cannot bring back, or itself removes
    # The same for a tool's file: what runs outside a transaction, and then what runs in one.
    first: tuple[str, ...] = ()
    statements: tuple[str, ...] = ()
    is_teams: bool = False  # their own down script, where none could be derived


@dataclass(frozen=True)
class Offer:
    safe_form: SafeForm | None = None
    why_no_safe_form: tuple[Message, ...] = ()  # of a migration that stalls
    undo: Undo | None = None
    why_no_undo: Message | None = None
    by_hand: Message | None = None  # how to put the steps into a tool that `--fix` cannot write for
