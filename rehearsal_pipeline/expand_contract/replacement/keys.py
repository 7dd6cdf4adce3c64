"""An old key, the column that replaces it, and the table that maps one to the other."""

from dataclasses import dataclass

from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.snapshot import Sample
from rehearsal_pipeline.sandbox.schema import Attribute, Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import quote

MISMATCH = "the bridge does not give some rows their old key"  # as the scripts raise it


@dataclass(frozen=True)
class MappingTable:
    table: Relation
    old: str  # its column with the old key
    new: str


@dataclass(frozen=True)
class KeyPair:
    column: Target  # the old key
    successor: Attribute
    mapping: MappingTable

    def lookup(self, row: str) -> str:
        """SQL for the old key of a row. It raises an error if the mapping gives two."""
        mapping = self.mapping
        alias = "map" if self.column.table.name == "mapping" else "mapping"
        query = (
            f"SELECT DISTINCT {alias}.{quote(mapping.old)} FROM {mapping.table.quoted} {alias} "
            f"WHERE {alias}.{quote(mapping.new)} = {row}.{quote(self.successor.name)}"
        )
        return f"CAST(({query}) AS {self.column.column.type})"

    @property
    def mismatch(self) -> str:
        """An SQL condition: some row has another old key than the mapping gives."""
        old = f"t.{quote(self.column.old)}"
        return (
            f"EXISTS (SELECT FROM {self.column.table.quoted} t WHERE {old} IS NOT NULL AND "
            f"{scripts.differ(old, self.lookup('t'))})"
        )

    def are_generated(self, experiment: Experiment) -> bool:
        """Whether Rehearsal made up any of the keys, in the table or in the mapping."""
        tables = (
            (self.column.table, {self.column.old, self.successor.name}),
            (self.mapping.table, {self.mapping.old, self.mapping.new}),
        )
        for table, keys in tables:
            # A sample lacks the columns that are marked as personal data.
            sample = _sample_of(table, experiment)
            if table.oid in experiment.filled or (sample and not keys.issubset(sample.columns)):
                return True
        return False

    def fit_rows(self, session: Session, experiment: Experiment) -> None:
        """Take away the disagreements with the mapping that only our own rows or sample cause."""
        table, mapping = self.column.table.quoted, self.mapping
        if not self.are_generated(experiment):
            sample = _sample_of(mapping.table, experiment)
            if sample and sample.is_partial:
                session.attempt(f"DELETE FROM {table} t WHERE {self.lookup('t')} IS NULL")
            return
        pairs = (
            f"SELECT {quote(mapping.old)}, {quote(mapping.new)}, row_number() OVER () "
            f"FROM {mapping.table.quoted}"
        )
        rows = f"SELECT tableoid, ctid, row_number() OVER () FROM {table}"
        session.attempt(
            f"UPDATE {table} t "
            f"SET {quote(self.column.old)} = m.old, {quote(self.successor.name)} = m.new "
            f"FROM ({pairs}) m(old, new, n) JOIN ({rows}) r(home, place, n) USING (n) "
            "WHERE (t.tableoid, t.ctid) = (r.home, r.place)"
        )


def _sample_of(table: Relation, experiment: Experiment) -> Sample | None:
    for sample in experiment.rows.samples:
        if (sample.schema_name, sample.table) == (table.schema, table.name):
            return sample
    return None
