"""Judge a statement in which a column's name is data: a JSON key, a lookup, or SQL in a string."""

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.names_as_data import Exposure
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tokens import line_at
from rehearsal_pipeline.sql.tree import Node, walk


def judge_lookup(exposed: Exposure | None, target: Target) -> Assessment:
    """Of a statement that finds the column by its name only when it runs."""
    if exposed == "runs_sql":
        return Assessment(
            "unknown", message("runs_sql_text", column=target.old), cleared_by=BY_ROWS
        )
    if exposed == "by_name":
        # The catalogs have no generated rows, so an empty result says as much as a full one.
        reason = message("looks_up_columns", column=target.old)
        return Assessment("unknown", reason, cleared_by=BY_ROWS | {"vacuous"})
    return UNAFFECTED


def judge_renamed_key(resolution: Resolution, target: Target, *, is_certain: bool) -> Assessment:
    def function_name(node: Node) -> str:
        return target.schema.function_names.get(trees.function_of(node), "")

    called = {function_name(node) for node in walk(resolution.rewritten)}
    reason = message(
        "key_is_renamed",
        format="hstore" if "hstore" in called else "json",
        old=target.old,
        new=target.new,
        is_certain=is_certain,
    )
    offsets = (
        resolution.offset(node)
        for node in walk(resolution.tree)
        if "json" in function_name(node) or "hstore" in function_name(node)
    )
    lines = {line_at(resolution.sql, offset) for offset in offsets if offset >= 0}
    line = min(lines) if len(lines) == 1 else None  # of several, we cannot tell which has the row
    return Assessment("changes" if is_certain else "unknown", reason, line=line, by_keys=True)
