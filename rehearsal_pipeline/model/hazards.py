"""The harm that a migration does by itself, whatever its consumers, and accepting that harm."""

from typing import Literal

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.message import Message, message

Rule = Literal[
    "refused",
    "depends_on_rows",
    "stalls_reads",
    "stalls_writes",
    "destroys_data",
    "down_fails",
    "down_differs",
    "widens_access",
    "no_application",
    "unexplained_difference",
    "unreached",
]
STALLS: tuple[Rule, ...] = ("stalls_reads", "stalls_writes")

NO_APPLICATION = message("no_application")
SHOWING_THE_APPLICATION = message("show_the_application")


class Acceptance(Frozen):
    """A comment of the form `-- rehearsal: accept RULE-or-CONSUMER [TABLE] because REASON`."""

    rule: str  # or the id of a consumer
    table: tuple[str, ...] = ()  # its name, with or without the schema
    reason: str
    line: int | None = None  # of the comment. A standing one, from the settings, has none

    def covers(self, rule: str, table: str | None) -> bool:
        """`table` is qualified."""
        named = ".".join(self.table)
        is_on_table = table is not None and named in (table, table.partition(".")[2])
        # A file's id covers the queries in it, as `query:users` does `query:users/GetUser`.
        names = (rule, rule.partition("/")[0]) if rule.startswith("query:") else (rule,)
        return self.rule.lower() in map(str.lower, names) and (is_on_table or not self.table)


class RowCount(Frozen):
    """A read-only query that counts the rows of the source on which a finding rests."""

    table: str
    sql: str
    is_exact: bool = True  # otherwise it counts more rows than those, and only none settles it


class Hazard(Frozen):
    """One of `findings`, in the JSON."""

    rule: Rule
    table: str | None = None  # qualified, by its name before the migration
    line: int | None = None  # in the up script, or for `down_fails` in the down script
    reason: Message
    way_out: Message
    count: RowCount | None = None
    difference: tuple[str, ...] = ()  # lines of pg_dump, each after `- ` or `+ `
    accepted: Acceptance | None = None
