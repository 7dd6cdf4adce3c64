"""The database under rehearsal, which is also where the rollback starts."""

from dataclasses import dataclass

from rehearsal_pipeline.expand_contract.definitions import definitions
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.impact.experiment import Experiment, run_script
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.sandbox.pg_dump import dump_statements
from rehearsal_pipeline.sandbox.session import Failure, Row, Session
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID

Checksum = list[Row]  # one row: a count and a sum of hashes. Empty if the value cannot be read.

_OF_NO_ROWS: Checksum = [("0", None)]
_NEVER_WRITTEN = f"""SELECT oid FROM pg_catalog.pg_class
    WHERE oid >= {FIRST_USER_OID} AND relkind = 'r' AND pg_catalog.pg_relation_size(oid) = 0"""


@dataclass
class RehearsalDatabase:
    experiment: Experiment
    session: Session
    evidence: Evidence
    impact: Impact
    plan: Plan
    contract: ContractStep | None  # None for an expand step
    is_migrated: bool = False
    has_new_row: bool = False

    def __post_init__(self) -> None:
        self.original_dump = self.dump()
        self.original_checksums = self.checksums()

    def dump(self) -> list[str]:
        """pg_dump's statements. For a contract, the order of columns is left out of them."""
        if self.contract is None:
            return dump_statements(self.experiment.sandbox, self.session)
        # A column that a contract's rollback adds again comes last in its table.
        return sorted(map(_in_any_column_order, definitions(self.experiment, self.session)))

    def checksums(self) -> dict[str, Checksum]:
        """Of every table, over the columns that it started with and that no contract touches."""
        changed = self.experiment.target.columns if self.contract else set()
        empty = {oid for (oid,) in self.session.execute(_NEVER_WRITTEN)}
        checksums: dict[str, Checksum] = {}
        for table in self.experiment.schema.relations.values():
            if table.kind != "r":
                continue
            if str(table.oid) in empty:
                checksums[table.qualified] = _OF_NO_ROWS
                continue
            kept = (a for a in table.attributes if (table.oid, a.number) not in changed)
            row = f"ROW({', '.join(quote(attribute.name) for attribute in kept)})"
            checksums[table.qualified] = checksum(self.session, f"ONLY {table.quoted}", row)
        return checksums

    def tables_changed_since(self, before: dict[str, Checksum]) -> list[str]:
        now = self.checksums()
        return [table for table in before if before[table] != now[table]]

    def row_faults(self) -> list[Message]:
        """One for each table whose rows are no longer those from before the migration."""
        changed = self.tables_changed_since(self.original_checksums)
        return [message("rows_of_table_changed", table=table) for table in changed]

    def write(self, *inserts: str) -> Failure | None:
        """Commit a row that the rollback has to keep. `has_new_row` says whether it arrived."""
        table = self.experiment.target.table.quoted
        before = checksum(self.session, table, "1")
        if failure := run_script(self.session, ";\n".join(["BEGIN", *inserts, "COMMIT"])):
            return failure
        self.has_new_row = checksum(self.session, table, "1") != before
        return None

    def unproven_write(self, name: str, *, diverted: bool = False) -> Check:
        table = self.experiment.target.table.qualified
        if diverted:
            text = message("new_rows_diverted", table=table)
        else:
            text = message("no_new_row_made", table=table)
        return Check(name=name, outcome="unknown", text=text)


def checksum(session: Session, relation: str, value: str) -> Checksum:
    """Of an SQL expression over every row of a table or view, in any order."""
    total = f"sum(pg_catalog.hashtextextended(({value})::text, 0)::numeric)"
    return session.run(f"SELECT count(*), {total} FROM {relation}").rows


def _in_any_column_order(sql: str) -> str:
    """pg_dump lists the columns of extended statistics in the table's order."""
    if sql.startswith("CREATE STATISTICS"):
        return " ".join(sorted(sql.replace(",", "").split()))
    return sql
