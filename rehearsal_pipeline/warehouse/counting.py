"""Count one column's rows on Snowflake. Only names, a type and numbers come back."""

import logging
from dataclasses import dataclass

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.snapshot import WarehouseCounts
from rehearsal_pipeline.warehouse.conversions import Conditions, StoredColumn, conditions_for
from rehearsal_pipeline.warehouse.identity import confirm_identity
from rehearsal_pipeline.warehouse.session import Hidden, Session, open_session
from rehearsal_pipeline.warehouse.settings import SnowflakeSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    """The names are the catalog's, which may have put them in lower case."""

    database: str
    schema: str
    table: str
    column: str
    new_type: str | None = None
    has_using: bool = False

    @property
    def qualified(self) -> str:
        return f"{self.database}.{self.schema}.{self.table}"

    def unanswered(self, why: Message) -> WarehouseCounts:
        return WarehouseCounts(table=self.qualified, column=self.column, not_counted=why)


def count_column(settings: SnowflakeSettings, question: Question) -> WarehouseCounts:
    if not settings.allows(question.qualified):
        return question.unanswered(message("snowflake_not_listed"))
    log.info("Counting on Snowflake")
    with open_session(settings) as session:
        confirm_identity(session, settings)
        try:
            return _count(session, question)
        except Hidden:
            return question.unanswered(message("snowflake_hidden"))


def _count(session: Session, question: Question) -> WarehouseCounts:
    database = question.database.upper() if question.database.islower() else question.database
    found = session.rows(
        "SELECT table_schema, table_name, column_name, data_type, numeric_scale, collation_name "
        f"FROM {_quote(database)}.INFORMATION_SCHEMA.COLUMNS WHERE UPPER(table_schema) = UPPER(?) "
        "AND UPPER(table_name) = UPPER(?) AND UPPER(column_name) = UPPER(?)",
        question.schema,
        question.table,
        question.column,
    )
    if not found:
        return question.unanswered(message("snowflake_hidden"))
    if len(found) > 1:
        return question.unanswered(message("snowflake_ambiguous"))
    [(schema, table, name, old_type, scale, collation)] = found
    column = StoredColumn(_quote(name), old_type, int(scale or 0), collation)
    conditions, not_counted = _conditions(column, question)
    counts = {"rows": "COUNT(*)", "nulls": f"COUNT(*) - COUNT({column.sql})"}
    if conditions:
        counts["failing"] = _values_where(column, conditions.failing)
        if conditions.lossy:
            lossy = f"NOT ({conditions.failing}) AND ({conditions.lossy})"
            counts["lossy"] = _values_where(column, lossy)
    [row] = session.rows(
        f"SELECT {', '.join(counts.values())} FROM {_quote(database, schema, table)}"
    )
    numbers = dict(zip(counts, map(int, row), strict=True))
    return WarehouseCounts(
        table=f"{database}.{schema}.{table}",
        column=name,
        rows=numbers["rows"],
        nulls=numbers["nulls"],
        failing=numbers.get("failing"),
        lossy=numbers.get("lossy"),
        not_counted=not_counted,
    )


def _conditions(
    column: StoredColumn, question: Question
) -> tuple[Conditions | None, Message | None]:
    """What can be counted of the conversion, and why the rest cannot."""
    if question.new_type is None:
        return None, None
    if question.has_using:
        return None, message("snowflake_using")
    conditions = conditions_for(column, question.new_type)
    if conditions is None:
        return None, message("snowflake_no_conversion", old=column.type, new=question.new_type)
    if conditions.lossy is None:
        return conditions, message("snowflake_no_loss", old=column.type, new=question.new_type)
    return conditions, None


def _values_where(column: StoredColumn, condition: str) -> str:
    """Not COUNT_IF, which can give NULL where no row matches."""
    return f"COUNT(CASE WHEN {column.sql} IS NOT NULL AND ({condition}) THEN 1 END)"


def _quote(*names: str) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)
