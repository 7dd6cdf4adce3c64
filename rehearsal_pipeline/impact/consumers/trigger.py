"""Judge a trigger, by its function's body and by writes that fire this trigger alone."""

from rehearsal_pipeline.impact.consumers.confirm import confirm_by_trials
from rehearsal_pipeline.impact.consumers.judgement import JudgeContext, Judgement
from rehearsal_pipeline.impact.reach.triggers import trigger_facts
from rehearsal_pipeline.impact.resolve.assessment import Assessment, worst
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Trigger


def judge_trigger(context: JudgeContext, trigger: Trigger) -> Judgement:
    assessment = assess_trigger(context.analysis, trigger)
    if assessment.line:  # the fault is in the function's body
        function = context.analysis.schema.routines[trigger.function].qualified
        assessment = assessment.behind(message("calls_function", function=function))
    return confirm_by_trials(context, assessment, context.probes.of_trigger(trigger))


def assess_trigger(analysis: CallAnalysis, trigger: Trigger) -> Assessment:
    """For each event that fires it, without running it."""
    causes = (Write(trigger.table, event) for event in trigger.events)
    facts = (trigger_facts(trigger, cause, analysis.schema) for cause in causes)
    return worst(analysis.trigger(trigger, known, entered=False) for known in facts)
