"""What the change as written does to each consumer."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record
from rehearsal_pipeline.model.hazards import Acceptance, Hazard
from rehearsal_pipeline.model.message import Message

Effect = Literal["unaffected", "already_broken", "unknown", "changes", "breaks"]
Basis = Literal["rows", "plan", "reading"]
Usage = Literal["shown", "filtered", "joined", "grouped", "aggregated", "ordered", "written"]

MILDEST_FIRST: tuple[Effect, ...] = ("unaffected", "already_broken", "unknown", "changes", "breaks")
AFFECTED: frozenset[Effect] = frozenset({"breaks", "changes"})
NOT_SAFE: frozenset[Effect] = AFFECTED | {"unknown"}


def severity(effect: Effect) -> int:
    return MILDEST_FIRST.index(effect)


class Use(Frozen):
    how: Usage
    line: int


def needs_review(uses: Iterable[Use]) -> bool:
    return any(use.how in ("joined", "aggregated") for use in uses)


class Finding(Frozen):
    id: str
    effect: Effect
    reason: Message
    sqlstate: str | None = None
    uses: tuple[Use, ...] = ()
    passes_on: bool = False  # it only shows the changed column to its own consumers
    needs_full_refresh: bool = False  # an incremental model whose stored rows would not follow
    widens: bool = False  # it is unaffected, but for result columns that it gains
    line: int | None = None  # of the migration's statement that it is affected by
    accepted: Acceptance | None = None


class DroppedObject(Frozen):
    """An object that goes along with the change."""

    id: str
    silently: bool  # PostgreSQL neither refuses nor asks for CASCADE


class Advice(Frozen):
    """Worth knowing about the change. It lowers no verdict, unless the policy says so."""

    rule: str
    reason: Message
    line: int | None = None


class UnjudgedStatement(Frozen):
    """A statement of a migration that the sandbox could not run as production will."""

    line: int
    statement: str  # its opening words only, since the rest may be a password or a row
    reason: Message


class Impact(Record):
    stage: ClassVar[str] = "impact"

    script: str  # the change as written, which the packet's migration may replace
    refusal: Message | None = None  # why PostgreSQL refuses it
    rewrites: bool = False  # the script writes the table anew
    rebuilds_indexes: bool = False
    vanishes: tuple[DroppedObject, ...] = ()
    findings: tuple[Finding, ...] = ()
    # The rest is for migrations.
    hazards: tuple[Hazard, ...] = ()
    unjudged: tuple[UnjudgedStatement, ...] = ()
    advice: tuple[Advice, ...] = ()

    @property
    def direct_change(self) -> Literal["applies", "refused"]:
        return "refused" if self.refusal else "applies"

    def finding_of(self, consumer: str) -> Finding:
        return next(finding for finding in self.findings if finding.id == consumer)

    def having(self, effects: Iterable[Effect]) -> list[Finding]:
        wanted = set(effects)
        found = [finding for finding in self.findings if finding.effect in wanted]
        return sorted(found, key=lambda finding: -severity(finding.effect))


class StatementEffect(Frozen):
    """Of one statement in a query file that names its queries or holds several."""

    name: str | None = None
    line: int
    effect: Effect
    reason: Message


class Support(Frozen):
    """What a finding rests on. It depends on the rows at hand, so it is outside the digest."""

    basis: Basis
    server_message: str | None = None
    statements: tuple[StatementEffect, ...] = ()


class StatementLocks(Frozen):
    """What one statement did to the tables that existed before it."""

    script: Literal["plain", "migration"]
    statement: str
    locks: dict[str, str]  # the strongest mode held on each, when the statement ends
    reads_wait: bool
    writes_wait: bool
    work: tuple[Message, ...] = ()  # rewrites, scans and index builds
    reads_whole: tuple[tuple[str, str], ...] = ()  # the schema and name of each table in `work`

    def does(self, code: str) -> bool:
        return any(done.code == code for done in self.work)


class ObservedStatement(Frozen):
    """What one statement of a migration did to the tables and views that existed before it."""

    line: int
    statement: str  # its opening words
    locks: dict[str, str] = {}  # the strongest mode held on each when it ends, by its old name
    scans: tuple[str, ...] = ()  # the tables that it read whole
    rewrites: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()  # those in which it inserts, updates or deletes rows
    stalls: tuple[str, ...] = ()  # those of `locks` whose readers or writers wait for the scans


class ObservedTransaction(Frozen):
    statements: tuple[ObservedStatement, ...]
    committed: bool = True


class ImpactNotes(Frozen):
    advice: tuple[Advice, ...] = ()
    partitions: tuple[str, ...] = ()  # and child tables, which are altered along with the table
    locks: tuple[StatementLocks, ...] = ()
    transactions: tuple[ObservedTransaction, ...] = ()  # of a migration, in order
    support: dict[str, Support] = {}
    out_of_reach: tuple[Finding, ...] = ()  # queries that cannot reach the table
    remarks: tuple[str, ...] = ()
    # A row of our own making that the migration refuses, by the query that counts such rows.
    refused_rows: dict[str, dict[str, str | None]] = {}
