"""The harm that a statement does by itself, whatever its consumers, and accepting that harm."""

from typing import Literal

from rehearsal_pipeline.model.base import Frozen

Rule = Literal["stalls_reads", "stalls_writes", "destroys_data", "no_application"]

NO_APPLICATION = (
    "No statement of any application was seen, so any of them may still need the column."
)
SHOWING_THE_APPLICATION = (
    "Give the application's SQL with --queries, its dbt project with --dbt, a database that has "
    "pg_stat_statements as --source, or a --catalog that records its queries."
)


class Acceptance(Frozen):
    """A comment of the form `-- rehearsal: accept RULE [TABLE] because REASON`."""

    rule: str
    table: tuple[str, ...] = ()  # its name, with or without the schema
    reason: str

    def covers(self, rule: Rule, schema: str, table: str) -> bool:
        return self.rule == rule and self.table in ((), (table,), (schema, table))


class Hazard(Frozen):
    """One of `findings`, in the JSON."""

    rule: Rule
    table: str
    reason: str
    way_out: str
    accepted: Acceptance | None = None
