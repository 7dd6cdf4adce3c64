"""The harm that a statement does by itself, whatever its consumers, and accepting that harm."""

from typing import Literal

from rehearsal_pipeline.model.base import Frozen
from rehearsal_pipeline.model.message import Message, message

Rule = Literal["stalls_reads", "stalls_writes", "destroys_data", "no_application"]

NO_APPLICATION = message("no_application")
SHOWING_THE_APPLICATION = message("show_the_application")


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
    reason: Message
    way_out: Message
    accepted: Acceptance | None = None
