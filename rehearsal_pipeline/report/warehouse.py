"""The counts on Snowflake, as the JSON, the terminal and the report show them."""

from typing import Any

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.snapshot import WarehouseCounts
from rehearsal_pipeline.report.wording import in_words


def warehouse_counts(counts: WarehouseCounts | None) -> dict[str, Any] | None:
    if counts is None:
        return None
    found = message("snowflake_uncounted", table=counts.table)
    if counts.rows is not None:
        found = message(
            "snowflake_counted",
            table=counts.table,
            column=counts.column,
            rows=counts.rows,
            nulls=counts.nulls,
            failing=counts.failing,
            lossy=counts.lossy,
        )
    why = in_words(counts.not_counted) if counts.not_counted else None
    text = " ".join(filter(None, (in_words(found), why)))
    return counts.model_dump() | {"not_counted": why, "text": text}
