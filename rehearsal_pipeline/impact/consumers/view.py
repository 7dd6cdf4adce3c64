"""Judge a view or a materialized view."""

from dataclasses import replace

from rehearsal_pipeline.impact.consumers.confirm import confirm_by_trials
from rehearsal_pipeline.impact.consumers.judgement import JudgeContext, Judgement
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve.assessment import Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Context
from rehearsal_pipeline.impact.static.uses import uses_in
from rehearsal_pipeline.impact.trials.compare import Probe, compare
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import Use
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import line_at

_COLUMN_TYPES = """
    SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1::regclass"""


def judge_view(context: JudgeContext, view: Relation) -> Judgement:
    analysis, target, delta = context.analysis, context.analysis.target, context.analysis.delta
    definition, own = analysis.view(view, OutputTarget("client"))
    others = [analysis.reached(definition)]
    if view.oid in delta.relations:
        others = [Assessment("breaks", message("view_has_to_be_dropped", column=target.old))]
    elif delta.lost_a_policy:  # it reads as its owner
        others.append(analysis.statement(f"SELECT FROM {view.quoted}", Context()).without_line())
    assessment = worst([*others, own])
    if any(view.oid == rebuilt.table for rebuilt in delta.rebuilt.values()):
        inside = worst([*others, analysis.view(view, OutputTarget("row"))[1]])
        # Moved to a second column of the same type, it has to show just what it did.
        may_differ = target.new == target.old or target.conversion is not None
        is_sound = inside.effect == "unaffected" and _is_otherwise_same(context, view)
        assessment = replace(assessment, passes_on=may_differ and is_sound)
    uses = frozenset(
        Use(how=how, line=line_at(definition.before.sql, offset))
        for how, offset in uses_in(definition.before, target)
    )
    judgement = confirm_by_trials(context, assessment, context.probes.of_view(view))
    assessment = judgement.assessment
    if assessment.failure and view.oid in delta.relations:
        # That the run misses the view is our own doing, so PostgreSQL's message would mislead.
        assessment = replace(assessment, failure=replace(assessment.failure, message=""))
    reason = assessment.reason or message("follows_the_change")
    return Judgement(replace(assessment, reason=reason), judgement.basis, uses)


def _is_otherwise_same(context: JudgeContext, view: Relation) -> bool:
    """Whether a rebuilt view has the same rows, in the columns that the change leaves alone."""
    now = set(context.analysis.after.execute(_COLUMN_TYPES, [view.quoted]))
    kept = [
        quote(column.name)
        for column in view.attributes
        if (column.name, str(column.type_oid), str(column.typmod)) in now
        and column.name != context.analysis.target.old
    ]
    prelude = (f"REFRESH MATERIALIZED VIEW {view.quoted}",) if view.kind == "m" else ()
    probe = Probe(f"SELECT {', '.join(kept)} FROM {view.quoted}", context=Context(prelude))
    return not compare(context.before, context.after, probe).differs
