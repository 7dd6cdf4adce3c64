"""The existing tables and columns that a change alters, as opposed to adding to."""

from dataclasses import dataclass

from rehearsal_pipeline.model.records.evidence import (
    ChangedColumn,
    ChangedTable,
    Column,
    Evidence,
    Label,
)
from rehearsal_pipeline.model.records.impact import Impact


@dataclass(frozen=True)
class Subject:
    """A column that is altered, or a table that is altered in some other way."""

    changed: ChangedTable
    column: Column | None

    @property
    def table(self) -> str:
        return self.changed.table.qualified

    @property
    def name(self) -> str:
        return f"{self.table}.{self.column.name}" if self.column else self.table

    @property
    def labels(self) -> list[Label]:
        """The catalog's tags, terms and domains on the column or on its whole table."""
        dataset = self.changed.dataset
        if dataset is None:
            return []
        column = self.column.name.lower() if self.column else None
        labels = (*dataset.tags, *dataset.terms, *dataset.domains)
        return [label for label in labels if not label.column or label.column.lower() == column]


def subjects_of(evidence: Evidence, impact: Impact) -> list[Subject]:
    """A table that only gains things is none."""
    subjects = []
    for changed in evidence.tables:
        table = changed.table
        altered = _altered_columns(evidence, table.qualified)
        loses_data = any(
            (hazard.rule, hazard.table) == ("destroys_data", table.qualified)
            for hazard in impact.hazards
        )
        is_gone = any(
            entry.name == table.qualified and not entry.part and entry.change == "dropped"
            for entry in evidence.changed_objects
        )
        columns = [column for column in table.columns if is_gone or column.name in altered]
        subjects += [Subject(changed, column) for column in columns]
        if not columns and (altered or loses_data):
            subjects.append(Subject(changed, None))
    return subjects


def _altered_columns(evidence: Evidence, table: str) -> set[str | None]:
    """None stands for any other part of the table."""
    altered: set[str | None] = set()
    for entry in evidence.objects:
        if isinstance(entry, ChangedColumn):
            altered.add(entry.name)
        elif entry.name == table and entry.change != "added":
            altered.add(entry.column)
    return altered
