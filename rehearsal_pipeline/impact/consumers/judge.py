"""Give each consumer its finding. The files beside this one judge one kind of consumer each."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.consumers.function import judge_function
from rehearsal_pipeline.impact.consumers.judgement import JudgeContext, Judgement
from rehearsal_pipeline.impact.consumers.publication import judge_publication
from rehearsal_pipeline.impact.consumers.query import judge_query
from rehearsal_pipeline.impact.consumers.server_message import ServerMessages
from rehearsal_pipeline.impact.consumers.table_object import judge_table_object
from rehearsal_pipeline.impact.consumers.trigger import judge_trigger
from rehearsal_pipeline.impact.consumers.view import judge_view
from rehearsal_pipeline.impact.reach.subjects import Subject
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import Finding, Support, severity


class Judge:
    def __init__(self, context: JudgeContext) -> None:
        self.context = context
        self._server_messages = ServerMessages(context.analysis.reach)

    def finding(self, consumer: Consumer, subject: Subject | None) -> tuple[Finding, Support]:
        """`subject` has the objects behind a consumer that is inside the database."""
        try:
            parts = list(self._parts(consumer, subject))
        except RecursionError:
            parts = [Judgement(Assessment("unknown", message("nested_too_deeply")), "reading")]
        empty = Judgement(Assessment(reason=message("has_no_statement")), "reading")
        deciding = max(parts, key=_weight, default=empty)
        assessment, failure = deciding.assessment, deciding.assessment.failure
        only_passes_on = all(
            part.assessment.passes_on or part.assessment.effect == "unaffected" for part in parts
        )
        uses = {use for part in parts for use in part.uses}
        finding = Finding(
            id=consumer.id,
            effect=assessment.effect,
            reason=assessment.about(consumer.kind),
            sqlstate=failure.sqlstate if failure else None,
            passes_on=assessment.effect == "changes" and only_passes_on,
            widens=assessment.effect == "unaffected" and assessment.widens,
            line=assessment.cause,
            uses=tuple(sorted(uses, key=lambda use: (use.line, use.how))),
        )
        quoted = failure or assessment.doubted_failure
        return finding, Support(
            basis=deciding.basis,
            server_message=self._server_messages.quotable(quoted, consumer),
            statements=tuple(part.statement for part in parts if part.statement),
        )

    def _parts(self, consumer: Consumer, subject: Subject | None) -> Iterator[Judgement]:
        context, target = self.context, self.context.analysis.target
        if subject is None:
            if consumer.kind == "publication":
                yield judge_publication(target)
            elif consumer.origin == "database":
                yield Judgement(Assessment("unknown", message("consumer_not_loaded")), "reading")
            else:
                yield from judge_query(context, consumer)
        elif subject.view:
            yield judge_view(context, subject.view)
        elif subject.routines or subject.parts:
            yield from judge_function(context, subject)
        elif subject.trigger:
            yield judge_trigger(context, subject.trigger)
        elif subject.attachment:
            yield judge_table_object(context.analysis, subject.attachment)
        else:
            reason = message("child_tables_follow", column=target.old)
            yield Judgement(Assessment(reason=reason), "plan")


def _weight(part: Judgement) -> tuple[int, bool, bool, bool]:
    """The worst effect decides, and among equals the part that is the least well shown."""
    effect = part.assessment.effect
    could_not_run = effect == "unaffected" and part.assessment.failure is not None
    return severity(effect), part.assessment.widens, could_not_run, part.basis != "rows"
