"""What the engineer asks for."""

import re
from typing import ClassVar, Literal

from rehearsal_pipeline.model.base import Record, short

CHANGE_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")


class Request(Record):
    stage: ClassVar[str] = "request"

    operation: Literal["rename_column"]
    schema_name: str | None = None
    table: str
    column: str
    to: str
    detected: str | None = None  # the dataset whose schema showed it, if it has already happened

    @property
    def relation(self) -> str:
        return f"{self.schema_name}.{self.table}" if self.schema_name else self.table

    @property
    def title(self) -> str:
        if self.detected:
            return f"Detected: {self.relation}.{self.column} seems to have become {self.to}"
        return f"Rename {self.relation}.{self.column} to {self.to}"

    @property
    def change_id(self) -> str:
        """A name that is safe as a folder and as a partition key."""
        words = re.findall(r"[a-z0-9][a-z0-9_]*", f"{self.table} {self.column}".lower())
        return f"{'-'.join(words)[:60] or 'change'}-{short(self.digest, 8)}"
