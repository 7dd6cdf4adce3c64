"""What the plain ALTER TABLE does to each consumer."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Frozen, Record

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
    reason: str
    sqlstate: str | None = None
    uses: tuple[Use, ...] = ()
    patched_sql: str | None = None  # against the table, after the plain change
    view_sql: str | None = None  # through the compatibility view
    patch_note: str | None = None  # why a form of the patch is not offered


class Impact(Record):
    stage: ClassVar[str] = "impact"

    direct_change: Literal["applies", "refused"]
    findings: tuple[Finding, ...] = ()

    def having(self, effects: Iterable[Effect]) -> list[Finding]:
        wanted = set(effects)
        found = [finding for finding in self.findings if finding.effect in wanted]
        return sorted(found, key=lambda finding: -severity(finding.effect))


class Support(Frozen):
    """What a finding rests on. It depends on the rows at hand, so it is outside the digest."""

    basis: Basis
    server_message: str | None = None


class ImpactNotes(Frozen):
    support: dict[str, Support] = {}
    out_of_reach: tuple[Finding, ...] = ()  # queries that cannot reach the table
    remarks: tuple[str, ...] = ()
