"""The database under rehearsal, which is also where the rollback starts."""

from dataclasses import dataclass

from rehearsal_pipeline.expand_contract.definitions import definitions
from rehearsal_pipeline.expand_contract.interface import ContractStep
from rehearsal_pipeline.impact.experiment import Experiment, run_script
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import Impact
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.results import Check
from rehearsal_pipeline.sandbox.session import Row, Session
from rehearsal_pipeline.sql.names import quote

NO_ROW = "no row arrived"
_NEVER_WRITTEN = """SELECT oid FROM pg_catalog.pg_class
    WHERE oid >= 16384 AND relkind = 'r' AND pg_catalog.pg_relation_size(oid) = 0"""


@dataclass
class RehearsalDatabase:
    experiment: Experiment
    session: Session
    evidence: Evidence
    impact: Impact
    plan: Plan
    end: ContractStep | None  # of a contract
    applied: bool = False
    wrote: bool = False

    def __post_init__(self) -> None:
        self.original_schema, self.original_contents = self.schema(), self.contents()

    def schema(self) -> list[str]:
        """A column that a contract's rollback adds comes last, so there its place is left out."""
        if self.end:
            found = definitions(self.experiment, self.session)
            return sorted(
                " ".join(sorted(sql.replace(",", "").split()))
                if sql.startswith("CREATE STATISTICS")
                else sql
                for sql in found
            )
        return self.experiment.sandbox.server.dump_schema(self.session.database)

    def contents(self) -> dict[str, list[Row]]:
        """Of every table, over the columns that it started with and that no contract touches."""
        changed = self.experiment.target.columns if self.end else set()
        found: dict[str, list[Row]] = {}
        empty = {name for (name,) in self.session.execute(_NEVER_WRITTEN)}
        for table in (r for r in self.experiment.schema.relations.values() if r.kind == "r"):
            if str(table.oid) in empty:
                found[table.qualified] = [("0", None)]
                continue
            kept = (a for a in table.attributes if (table.oid, a.number) not in changed)
            row = f"ROW({', '.join(quote(attribute.name) for attribute in kept)})"
            found[table.qualified] = self.checksum(f"ONLY {table.quoted}", row)
        return found

    def checksum(self, relation: str, value: str, session: Session | None = None) -> list[Row]:
        """With the number of rows. It is empty if the value cannot be read."""
        total = f"sum(pg_catalog.hashtextextended(({value})::text, 0)::numeric)"
        return (session or self.session).run(f"SELECT count(*), {total} FROM {relation}").rows

    def write(self, *inserts: str) -> str | None:
        """Commit a row for the rollback to face. Returns what went wrong."""
        table = self.experiment.target.table.quoted
        was = self.checksum(table, "1")
        if failure := run_script(self.session, ";\n".join(["BEGIN", *inserts, "COMMIT"])):
            return failure.condition
        self.wrote = self.checksum(table, "1") != was
        return None if self.wrote else NO_ROW

    def unproven_write(self, name: str, *, diverted: bool = False) -> Check:
        table = self.experiment.target.table.qualified
        why = (
            f"A trigger or rule diverts new rows of {table}"
            if diverted
            else f"No new row that {table} accepts could be made"
        )
        return Check(name=name, outcome="unknown", text=f"{why}, so writing is unproven.")
