"""What has been read for a change, before it is put together as evidence."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.hazards import RowCount
from rehearsal_pipeline.model.policy import Policy, Tables
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Owner, Role, Table
from rehearsal_pipeline.model.snapshot import ValueCounts, WarehouseCounts
from rehearsal_pipeline.postgres.source import Source
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead, SourceContents
from rehearsal_pipeline.workspace.settings import Settings

if TYPE_CHECKING:
    from rehearsal_pipeline.catalog.client.interface import Catalog
    from rehearsal_pipeline.stages.evidence.catalog import CatalogEvidence


class InHistory(AlreadyRead):
    """For one migration of a folder. The source has those before it."""

    # Made by migrations that are deployed along with it, and filled from no other table.
    new_tables: frozenset[str] = frozenset()


@dataclass
class Inputs:
    source: SourceContents
    settings: Settings
    policy: Policy
    catalog: "Catalog | None"
    queries: list[Consumer] = field(default_factory=list)  # of the files and the log, in reach
    earlier: Evidence | None = None  # of the same change

    @property
    def database(self) -> str | None:
        return self.source.live.facts.database if self.source.live else None

    def may_count(self, table: str) -> bool:
        """Whether the settings name the table, and the policy allows it."""
        named = Tables(allow=self.settings.count_values_in).allows(table)
        return named and self.policy.tables.allows(table)

    def live_source(self) -> Source:
        if not self.source.live:
            raise InvalidInput("Counting values needs a database as the source.")
        return self.source.live.database

    def counted(self, counts: Iterable[RowCount]) -> dict[str, bool]:
        """For each count that may run on the source and does: whether it finds any row."""
        seconds = self.settings.statement_timeout
        old = (count for count in counts if count.table not in self._new_tables)
        allowed = (count.sql for count in old if self.may_count(count.table))
        answers = {sql: self.live_source().has_rows(sql, seconds) for sql in allowed}
        return {sql: answer for sql, answer in answers.items() if answer is not None}

    def known_counts(self, counts: Iterable[RowCount]) -> dict[str, bool]:
        """A table that is not deployed yet has no rows to refuse or to lose."""
        return {count.sql: False for count in counts if count.table in self._new_tables}

    @property
    def _new_tables(self) -> frozenset[str]:
        return self.settings.new_tables if isinstance(self.settings, InHistory) else frozenset()

    @property
    def knows_counts(self) -> bool:
        return bool(self.settings.count_values_in or self._new_tables)

    def small(self, tables: Iterable[str]) -> tuple[str, ...]:
        """A size that is not known is large."""
        estimates = self.source.row_estimates | dict.fromkeys(self._new_tables, -1)
        limit = self.policy.findings.small_table_rows
        return tuple(sorted(table for table in tables if estimates.get(table, limit) < limit))


@dataclass
class Assembled:
    evidence: Evidence
    from_catalog: "CatalogEvidence | None"
    remarks: list[str] = field(default_factory=list)
    counted: ValueCounts | None = None
    warehouse: WarehouseCounts | None = None


def role_as_owner(role: str | None) -> Owner:
    """Without a catalog, the owning role stands as owner."""
    role = role or "postgres"
    return Owner(id=f"role:{role}", origin="database", principals=(role,))


def roles_on(tables: Iterable[Table], sandbox: Sandbox) -> tuple[Role, ...]:
    involved = {name for t in tables for name in (t.owner, *(grant.role for grant in t.grants))}
    return tuple(
        Role(name=name, superuser=True) if role.superuser else role  # the rest is moot
        for name, role in sorted(sandbox.roles.items())
        if name in involved
    )
