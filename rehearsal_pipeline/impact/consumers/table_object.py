"""Judge an object on a table: an index, constraint, policy, rule, default or generated column."""

from dataclasses import replace

from rehearsal_pipeline.impact.consumers.judgement import Judgement
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import Usage, Use
from rehearsal_pipeline.sandbox.schema import Attachment

_USAGE_BY_KIND: dict[str, Usage] = {"policy": "filtered", "generated_column": "shown"}


def judge_table_object(analysis: CallAnalysis, attached: Attachment) -> Judgement:
    columns = {(oid, number) for oid, number in attached.columns}
    if attached in analysis.delta.attachments:
        assessment = _dropped(analysis, attached, columns)
    else:
        assessment = analysis.attachment(attached)
    how = "joined" if "FOREIGN KEY" in attached.definition else _USAGE_BY_KIND.get(attached.kind)
    uses = frozenset([Use(how=how, line=1)] if how and columns & analysis.target.columns else [])
    reason = assessment.reason or message("follows_the_change")
    return Judgement(replace(assessment, reason=reason), "plan", uses)


def _dropped(
    analysis: CallAnalysis, attached: Attachment, columns: set[tuple[int, int]]
) -> Assessment:
    table = analysis.schema.relations[attached.table]
    kept = columns - analysis.delta.columns - analysis.target.columns
    reason = message(
        "table_object_is_dropped",
        kind=attached.kind,
        name=attached.name,
        table=table.qualified,
        other_columns=tuple(a.name for a in table.attributes if (table.oid, a.number) in kept),
    )
    return Assessment("breaks" if attached.kind == "generated_column" else "changes", reason)
