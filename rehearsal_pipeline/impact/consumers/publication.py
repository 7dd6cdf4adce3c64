"""Judge a publication. Its subscribers are out of sight, and match columns by name."""

from rehearsal_pipeline.impact.consumers.judgement import Judgement
from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message


def judge_publication(target: Target) -> Judgement:
    if target.conversion:
        reason = message(
            "publishes_new_type",
            column=target.old,
            old=target.column.type,
            new=target.conversion.type,
        )
        return Judgement(Assessment("unknown", reason), "reading")
    new_name = target.new if target.only_renames else None
    reason = message("publishes_other_columns", column=target.old, new_name=new_name)
    return Judgement(Assessment("changes", reason), "reading")
