"""What the plain ALTER TABLE does to each consumer."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record
from rehearsal_pipeline.model.records.plan import Plan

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


class FileEdit(Frozen):
    path: str
    before: str | None = None  # None for a new file
    after: str


class Finding(Frozen):
    id: str
    effect: Effect
    reason: str
    sqlstate: str | None = None
    uses: tuple[Use, ...] = ()
    patched_sql: str | None = None  # against the table, after the plain change
    view_sql: str | None = None  # for the time between the migration and its contract
    passes_on: bool = False  # it only shows the changed column to its own consumers
    patch_note: str | None = None  # why a form of the patch is not offered
    edits: tuple[FileEdit, ...] = ()  # of a dbt project, in place of `view_sql`
    mended_by: tuple[str, ...] = ()  # the consumers whose patches mend it
    needs_full_refresh: bool = False  # an incremental model whose stored rows would not follow


class DroppedObject(Frozen):
    """An object that goes along with the change."""

    id: str
    silently: bool  # PostgreSQL neither refuses nor asks for CASCADE


class Impact(Record):
    stage: ClassVar[str] = "impact"

    direct_change: Literal["applies", "refused"]
    plain: str  # the ALTER TABLE that the migration avoids
    plan: Plan
    refusal: str | None = None  # the condition that PostgreSQL raised
    rewrites: bool = False  # the plain statement writes the table anew
    rebuilds_indexes: bool = False
    vanishes: tuple[DroppedObject, ...] = ()
    findings: tuple[Finding, ...] = ()

    def having(self, effects: Iterable[Effect]) -> list[Finding]:
        wanted = set(effects)
        found = [finding for finding in self.findings if finding.effect in wanted]
        return sorted(found, key=lambda finding: -severity(finding.effect))


class StatementEffect(Frozen):
    """Of one statement in a query file that names its queries or holds several."""

    name: str | None = None
    line: int
    effect: Effect
    reason: str


class Support(Frozen):
    """What a finding rests on. It depends on the rows at hand, so it is outside the digest."""

    basis: Basis
    server_message: str | None = None
    patch_ran: bool = False  # its patch gave the same rows, and there were some to compare
    statements: tuple[StatementEffect, ...] = ()


class StatementLocks(Frozen):
    """What one statement did to the tables that existed before it."""

    script: Literal["plain", "migration"]
    statement: str
    locks: dict[str, str]  # the strongest mode held on each, when the statement ends
    reads_wait: bool
    writes_wait: bool
    work: tuple[str, ...] = ()  # rewrites, scans and index builds
    reads_whole: tuple[tuple[str, str], ...] = ()  # the schema and name of each table in `work`


class Figure(Frozen):
    """One invariant of a replacement, computed from rows."""

    name: str
    baseline: str
    direct: str
    bridged: str


class Advice(Frozen):
    """Worth knowing about the change. It lowers no verdict."""

    rule: str
    reason: str


class ImpactNotes(Frozen):
    advice: tuple[Advice, ...] = ()
    partitions: tuple[str, ...] = ()  # and child tables, which are altered along with the table
    locks: tuple[StatementLocks, ...] = ()
    figures: tuple[Figure, ...] = ()
    support: dict[str, Support] = {}
    out_of_reach: tuple[Finding, ...] = ()  # queries that cannot reach the table
    remarks: tuple[str, ...] = ()
