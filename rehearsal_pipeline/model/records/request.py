"""What the engineer asks for."""

import re
from typing import ClassVar

from rehearsal_pipeline.model.base import Frozen, Record, short
from rehearsal_pipeline.model.hazards import Acceptance

CHANGE_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


class ExpandChange(Frozen):
    """The verified change that a contract completes."""

    change: str
    packet: str
    request: "Request"
    view_name: str
    new_name: str
    validation: str


class Request(Record):
    stage: ClassVar[str] = "request"

    operation: str
    schema_name: str | None = None
    table: str
    column: str
    to: str = ""
    options: dict[str, str | dict[str, str]] = {}  # the fields that only some operations have
    completes: ExpandChange | None = None
    detected: str | None = None  # the dataset whose schema showed it, if it has already happened
    accepts: tuple[Acceptance, ...] = ()  # from the comments of a statement that is checked

    def option(self, name: str) -> str | None:
        value = self.options.get(name)
        return value if isinstance(value, str) else None

    def table_option(self, name: str) -> dict[str, str]:
        value = self.options.get(name)
        return value if isinstance(value, dict) else {}

    @property
    def relation(self) -> str:
        return f"{self.schema_name}.{self.table}" if self.schema_name else self.table

    @property
    def title(self) -> str:
        subject = f"{self.relation}.{self.column}"
        if self.completes:
            return f"Contract: {self.completes.request.title}"
        if self.detected:
            return f"Detected: {subject} seems to have " + (
                f"become {self.to}" if self.to else "been dropped"
            )
        verb = self.operation.removesuffix("_column")
        verb = verb if verb != self.operation else f"{verb} of"
        link = "with" if verb == "replace" else "to"
        return " ".join(
            [verb.replace("_", " ").capitalize(), subject, *[link, self.to] * bool(self.to)]
        )

    @property
    def change_id(self) -> str:
        """A name that is safe as a folder and as a partition key."""
        prefix = "contract " * bool(self.completes)
        words = re.findall(r"[a-z0-9][a-z0-9_]*", f"{prefix}{self.table} {self.column}".lower())
        return f"{'-'.join(words)[:60] or 'change'}-{short(self.digest, 8)}"
