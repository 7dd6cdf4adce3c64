"""Judge a function, a procedure or an aggregate."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.consumers.confirm import confirm_by_trials
from rehearsal_pipeline.impact.consumers.judgement import JudgeContext, Judgement
from rehearsal_pipeline.impact.consumers.trigger import assess_trigger
from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.routines import statement_of
from rehearsal_pipeline.impact.reach.subjects import Subject
from rehearsal_pipeline.impact.resolve.assessment import worst
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.impact.static.uses import uses_in
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.impact import Usage, Use
from rehearsal_pipeline.sandbox.schema import Routine, Trigger
from rehearsal_pipeline.sql.tokens import line_at, scan


def judge_function(context: JudgeContext, subject: Subject) -> Iterator[Judgement]:
    """A judgement for each overload, and for each function that an aggregate is made of."""
    for part in subject.parts:
        assessment = context.analysis.call(part, KnownFacts(), entered=False)
        path = message("calls_function", function=part.qualified)
        yield Judgement(assessment.through(path), "plan")
    for routine in subject.routines:
        judgement = _judge_overload(context, routine)
        assessment = judgement.assessment
        if len(subject.routines) > 1 and assessment.reason:
            reason = message("in_overload", what=assessment.reason, signature=routine.signature)
            judgement = replace(judgement, assessment=replace(assessment, reason=reason))
        yield judgement


def _judge_overload(context: JudgeContext, routine: Routine) -> Judgement:
    analysis = context.analysis
    triggers = analysis.reach.triggers_of(routine)
    if triggers:
        assessment = worst([assess_trigger(analysis, trigger) for trigger in triggers])
    else:
        body = analysis.call(routine, KnownFacts(), entered=False)
        row = replace(analysis.returned_row(routine), passes_on=body.effect == "unaffected")
        assessment = worst([body, row])
    # We have no cursor or row of the right kind to give a function that takes any.
    trials = () if routine.takes_any_row else context.probes.of_routine(routine)
    judgement = confirm_by_trials(context, assessment, trials, routine.source)
    return replace(judgement, uses=frozenset(_uses_in_body(analysis, routine, triggers)))


def _uses_in_body(
    analysis: CallAnalysis, routine: Routine, triggers: list[Trigger]
) -> Iterator[Use]:
    code, target = analysis.reach.code(routine.oid), analysis.target
    scope_builder = analysis.scope_builder(code, next(iter(triggers), None))
    conditions = {guard.condition for fragment in code.fragments for guard in fragment.guards}
    for fragment in code.fragments:
        role: Usage = "filtered" if fragment.text in conditions else "shown"
        if any(fragment.text.lower() in other.assigns for other in code.fragments):
            role = "written"
        for pair, _ in analysis.fragment_pairs(fragment, scope_builder, KnownFacts()):
            uses = list(uses_in(pair.before, target, role))
            if not uses and pair.after.failure != pair.before.failure:  # a record's field
                uses = [(role, t.start) for t in scan(pair.before.sql) if t.name == target.old]
            start = statement_of(fragment)[1]
            for how, offset in uses:
                at = fragment.start if fragment.kind == "dynamic" else start + max(offset, 0)
                yield Use(how=how, line=line_at(code.text, max(at, fragment.start)))
