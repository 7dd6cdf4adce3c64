"""A statement of the script, with what running it has shown."""

from dataclasses import dataclass

from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.sql.files.alter import Alteration


@dataclass(frozen=True, eq=False)
class Item:
    """A statement of the script, or one action of an ALTER TABLE that stalls."""

    step: Step
    written: Statement
    statement: Statement
    retype: Alteration | None = None  # if it is a change of type that would stall
    without_swap: tuple[Statement, ...] = ()  # what could stand for that, if anything

    @property
    def sql(self) -> str:
        return self.statement.sql
