"""Judge each consumer: what resolving it says, put to the test by running it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.consumers import Subject
from rehearsal_pipeline.impact.reach.not_loaded import NotLoaded
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.reach.routines import statement_of
from rehearsal_pipeline.impact.reach.triggers import trigger_facts
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Context
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.impact.static.calls import Analysis
from rehearsal_pipeline.impact.static.failing_before import failing_before
from rehearsal_pipeline.impact.static.queries import Piece, pieces_of
from rehearsal_pipeline.impact.static.sqlc import star_covers
from rehearsal_pipeline.impact.static.temporary_copies import copy_for_others
from rehearsal_pipeline.impact.static.unresolved import fails_in_production
from rehearsal_pipeline.impact.static.uses import uses_in
from rehearsal_pipeline.impact.trials.arguments import Probes, Trial
from rehearsal_pipeline.impact.trials.compare import (
    ALREADY_FAILING,
    Comparison,
    Observer,
    Probe,
    compare,
)
from rehearsal_pipeline.impact.types.recorded_values import hidden_literals
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.model.records.impact import (
    AFFECTED,
    Basis,
    Effect,
    Finding,
    StatementEffect,
    Support,
    Usage,
    Use,
    severity,
)
from rehearsal_pipeline.sandbox.schema import Attachment, Relation, Routine, Trigger
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.queries.templates import assignments
from rehearsal_pipeline.sql.sqlstates import (
    DUPLICATE_COLUMN,
    DUPLICATE_FUNCTION,
    DUPLICATE_OBJECT,
    DUPLICATE_SCHEMA,
    DUPLICATE_TABLE,
    SYNTAX_OR_NAME_CLASS,
    UNDEFINED_COLUMN,
)
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import identifiers, line_at, scan, words

_DUPLICATES = (
    DUPLICATE_SCHEMA,
    DUPLICATE_TABLE,
    DUPLICATE_COLUMN,
    DUPLICATE_OBJECT,
    DUPLICATE_FUNCTION,
)
_READINGS: dict[str, tuple[Effect, str]] = {
    "names_column": ("breaks", "names the column"),
    "shows_all": ("changes", "shows every column, and so this one"),
    "clear": ("unaffected", "uses only other columns"),
    "unclear": ("unknown", "may use the column"),
}
_FOLLOWS = "is stored resolved, so PostgreSQL carries it through the change"
_GOES = "goes with the change"
_WITHOUT_IT = {
    "policy": ", so roles may see or write other rows",
    "constraint": ", and no longer guards the other columns",
    "index": ", also for the other columns that it covers",
}
_ATTACHED_AS: dict[str, Usage] = {"policy": "filtered", "generated_column": "shown"}


@dataclass(frozen=True)
class Judgement:
    assessment: Assessment
    basis: Basis
    uses: frozenset[Use] = frozenset()
    statement: StatementEffect | None = None


class Judge:
    def __init__(
        self,
        analysis: Analysis,
        probes: Probes,
        observers: tuple[Observer, Observer],
        lost: NotLoaded,
    ) -> None:
        self.analysis, self.probes, self.observers, self.lost = analysis, probes, observers, lost
        self.target, self.schema, self.gone = analysis.target, analysis.schema, analysis.gone

    def finding(self, consumer: Consumer, subject: Subject | None) -> tuple[Finding, Support]:
        try:
            parts = list(self._parts(consumer, subject))
        except RecursionError:
            parts = [Judgement(Assessment("unknown", "is nested too deeply to judge"), "reading")]
        chosen = max(
            parts,
            key=lambda part: (
                severity(part.assessment.effect),
                part.assessment.effect == "unaffected" and part.assessment.failure is not None,
                part.basis != "rows",
            ),
            default=Judgement(Assessment(reason="holds no statement"), "reading"),
        )
        assessment, failure = chosen.assessment, chosen.assessment.failure
        finding = Finding(
            id=consumer.id,
            effect=assessment.effect,
            reason=assessment.sentence,
            sqlstate=failure.sqlstate if failure else None,
            passes_on=assessment.effect == "changes"
            and all(p.assessment.passes_on or p.assessment.effect == "unaffected" for p in parts),
            uses=tuple(sorted({u for p in parts for u in p.uses}, key=lambda u: (u.line, u.how))),
        )
        return finding, Support(
            basis=chosen.basis,
            server_message=self._quotable(failure, consumer),
            statements=tuple(part.statement for part in parts if part.statement),
        )

    def _parts(self, consumer: Consumer, subject: Subject | None) -> Iterator[Judgement]:
        if subject is None:
            yield from self._without_subject(consumer)
        elif subject.view:
            yield self._view(subject.view)
        elif subject.routines or subject.parts:
            for step in subject.parts:
                assessment = self.analysis.call(step, KnownFacts(), entered=False)
                yield Judgement(assessment.through(f"calls {step.qualified}"), "plan")
            for routine in subject.routines:
                part = self._routine(routine)
                if len(subject.routines) > 1 and part.assessment.reason:
                    reason = f"{part.assessment.reason}, when called with ({routine.signature})"
                    part = replace(part, assessment=replace(part.assessment, reason=reason))
                yield part
        elif subject.trigger:
            assessment = self._trigger(subject.trigger)
            yield self._tested(assessment, self.probes.of_trigger(subject.trigger))
        elif subject.attachment:
            yield self._attachment(subject.attachment)
        else:
            yield Judgement(
                Assessment(reason="changes the column in each partition and heir"), "plan"
            )

    def _without_subject(self, consumer: Consumer) -> Iterator[Judgement]:
        if consumer.kind == "publication":
            yield Judgement(self._published(), "reading")
        elif consumer.origin == "database":
            yield Judgement(
                Assessment("unknown", "could not be loaded into the sandbox"), "reading"
            )
        elif consumer.dialect:
            from rehearsal_pipeline.sql.code.dialects import read_foreign

            names = (self.target.table.name, self.target.old, self.target.new)
            effect, what = _READINGS[read_foreign(consumer.definition, consumer.dialect, *names)]
            if self.target.conversion and effect in AFFECTED:
                effect = "unknown"
            reason = f"{what}. It was read as {consumer.dialect} SQL, and not run"
            yield Judgement(Assessment(effect, reason), "reading")
        else:
            pieces = pieces_of(consumer, self.analysis)
            if "\\gexec" in consumer.definition:
                yield Judgement(Assessment("unknown", "has psql run SQL that it builds"), "reading")
            if any(words(text) & self.target.names for text in assignments(consumer.definition)):
                reason = "keeps the column's name in a variable, whose text is put into SQL"
                yield Judgement(Assessment("unknown", reason), "reading")
            for piece in pieces:
                part = self._piece(piece, consumer)
                if part.assessment.effect == "unaffected" and self._vanishing:
                    copying = copy_for_others(piece, pieces, self.analysis)
                    part = part if copying == UNAFFECTED else Judgement(copying, "reading")
                assessment, line = part.assessment, piece.statement.line
                if pieces[1:] or piece.name:
                    own = StatementEffect(
                        name=piece.name,
                        line=line,
                        effect=assessment.effect,
                        reason=assessment.sentence,
                    )
                    part = replace(part, statement=own)
                yield replace(part, assessment=assessment.at(line) if pieces[1:] else assessment)

    def _published(self) -> Assessment:
        if self.target.conversion:
            return Assessment(
                "unknown", "sends values of the new type to subscribers with the old one"
            )
        sent = "the new name" if self.target.only_renames else "one column fewer"
        return Assessment("changes", f"sends {sent} to subscribers, which match columns by name")

    def _piece(self, piece: Piece, consumer: Consumer) -> Judgement:
        before = self.analysis.pair(piece.sql, piece.context).before
        assessment = self.analysis.statement(piece.sql, piece.context)
        uses = frozenset(
            Use(how=how, line=piece.statement.line + line_at(piece.sql, offset) - 1)
            for how, offset in uses_in(before, self.target)
        )
        failure = before.failure
        if failure and assessment.reason and assessment.effect == "unaffected":
            return Judgement(assessment, "plan")
        if failure and assessment.effect == "unknown" and not assessment.failure:
            return Judgement(assessment, "reading")
        if failure and (is_query(piece.sql) or _is_about_names(failure)):
            return Judgement(self._failing_before(assessment, failure, piece.sql, consumer), "plan")
        if piece.is_sqlc and assessment.effect != "breaks" and star_covers(before, self._vanishing):
            reason = f"has a star or an embed, which sqlc has spelled out with {self.target.old}"
            return Judgement(Assessment("breaks", reason, Failure(UNDEFINED_COLUMN)), "plan", uses)
        if before.tree is None and {"header", "match"} <= identifiers(piece.sql):
            assessment = worst(
                [assessment, Assessment("unknown", "matches a file's header by name")]
            )
        if (type_judge := self.analysis.type_judge) and consumer.origin in ("query_log", "catalog"):
            pair = self.analysis.pair(piece.sql, piece.context)
            assessment = worst([assessment, hidden_literals(pair, type_judge, self.analysis.after)])
        part = self._tested(assessment, self.probes.of_piece(piece), piece.sql, consumer)
        return replace(part, uses=uses)

    @property
    def _vanishing(self) -> set[tuple[int, int]]:
        """The columns that no longer have their names."""
        return self.target.columns if self.target.only_renames else set(self.gone.columns)

    def _failing_before(
        self, assessment: Assessment, failure: Failure, sql: str, consumer: Consumer | None
    ) -> Assessment:
        origin = consumer.origin if consumer else "database"
        return failing_before(assessment, failure, sql, origin, self.analysis.reach, self.lost)

    def _view(self, view: Relation) -> Judgement:
        definition, own = self.analysis.view(view, OutputTarget("client"))
        others = [self.analysis.reached(definition)]
        if view.oid in self.gone.relations:
            others = [
                Assessment("breaks", "stands in the way, and has to be dropped for the change")
            ]
        elif self.gone.lost_a_policy:  # it reads as its owner
            others.append(self.analysis.statement(f"SELECT FROM {view.quoted}", Context()))
        assessment = worst([*others, own])
        if any(view.oid == rebuilt.table for rebuilt in self.gone.rebuilt.values()):
            inner = worst([*others, self.analysis.view(view, OutputTarget("row"))[1]])
            # Moved to a second column of the same type, it has to show just what it did.
            may_differ = self.target.new == self.target.old or self.target.conversion is not None
            is_sound = inner.effect == "unaffected" and self._is_otherwise_same(view)
            assessment = replace(assessment, passes_on=may_differ and is_sound)
        uses = frozenset(
            Use(how=how, line=line_at(definition.before.sql, offset))
            for how, offset in uses_in(definition.before, self.target)
        )
        part = self._tested(assessment, self.probes.of_view(view))
        reason = part.assessment.reason or _FOLLOWS
        return Judgement(replace(part.assessment, reason=reason), part.basis, uses)

    def _is_otherwise_same(self, view: Relation) -> bool:
        """Whether a rebuilt view has the same rows, in the columns that the change leaves alone."""
        typed = (
            "SELECT attname, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1::regclass"
        )
        now = set(self.analysis.after.execute(typed, [view.quoted]))
        kept = [
            a.name
            for a in view.attributes
            if (a.name, str(a.type_oid), str(a.typmod)) in now and a.name != self.target.old
        ]
        refreshing = Context((f"REFRESH MATERIALIZED VIEW {view.quoted}",) * (view.kind == "m"))
        probe = Probe(
            f"SELECT {', '.join(map(quote, kept))} FROM {view.quoted}", context=refreshing
        )
        return not compare(*self.observers, probe).differs

    def _trigger(self, trigger: Trigger) -> Assessment:
        causes = (Write(trigger.table, event) for event in trigger.events)
        facts = (trigger_facts(trigger, cause, self.schema) for cause in causes)
        return worst(self.analysis.trigger(trigger, known, entered=False) for known in facts)

    def _routine(self, routine: Routine) -> Judgement:
        triggers = self.analysis.reach.triggers_of(routine)
        assessments = [self._trigger(trigger) for trigger in triggers]
        if not triggers:
            body, row = (
                self.analysis.call(routine, KnownFacts(), entered=False),
                self.analysis.returned_row(routine),
            )
            assessments = [body, replace(row, passes_on=body.effect == "unaffected")]
        # We have no cursor or row of the right kind to give a function that takes any.
        trials = () if routine.takes_any_row else self.probes.of_routine(routine)
        part = self._tested(worst(assessments), trials, routine.source)
        return replace(part, uses=frozenset(self._uses_in_body(routine, triggers)))

    def _uses_in_body(self, routine: Routine, triggers: list[Trigger]) -> Iterator[Use]:
        code = self.analysis.reach.code(routine.oid)
        scope_builder = self.analysis.scope_builder(code, next(iter(triggers), None))
        conditions = {guard.condition for f in code.fragments for guard in f.guards}
        for fragment in code.fragments:
            role: Usage = "filtered" if fragment.text in conditions else "shown"
            if any(fragment.text.lower() in other.assigns for other in code.fragments):
                role = "written"
            for pair, _ in self.analysis.fragment_pairs(fragment, scope_builder, KnownFacts()):
                found = list(uses_in(pair.before, self.target, role))
                if not found and pair.after.failure != pair.before.failure:  # a record's field
                    named = (t for t in scan(pair.before.sql) if t.name == self.target.old)
                    found = [(role, token.start) for token in named]
                start = statement_of(fragment)[1]
                for how, offset in found:
                    at = fragment.start if fragment.kind == "dynamic" else start + max(offset, 0)
                    yield Use(how=how, line=line_at(code.text, max(at, fragment.start)))

    def _attachment(self, attached: Attachment) -> Judgement:
        if attached in self.gone.attachments:
            effect: Effect = "breaks" if attached.kind == "generated_column" else "changes"
            assessment = Assessment(effect, _GOES + _WITHOUT_IT.get(attached.kind, ""))
        else:
            assessment = self.analysis.attachment(attached)
        how = "joined" if "FOREIGN KEY" in attached.definition else _ATTACHED_AS.get(attached.kind)
        on_column = self.target.columns & {(oid, number) for oid, number in attached.columns}
        uses = frozenset([Use(how=how, line=1)] if how and on_column else [])
        return Judgement(replace(assessment, reason=assessment.reason or _FOLLOWS), "plan", uses)

    def _tested(
        self,
        assessment: Assessment,
        trials: Iterable[Trial],
        sql: str = "",
        consumer: Consumer | None = None,
    ) -> Judgement:
        runs: list[Comparison] = []
        made_up = "execute" in identifiers(sql)
        for trial in trials:
            runs.append(compare(*self.observers, *trial))
            # What a lost constraint now lets through is reported on that constraint.
            if runs[-1].what in ALREADY_FAILING and (
                self.target.already_applied or not self.target.only_renames
            ):
                runs[-1] = Comparison("vacuous")
            proves = runs[-1].outcome == "same" and assessment.effect == "unaffected"
            if runs[-1].outcome == "abandoned":
                break
            if (
                proves
                or runs[-1].outcome == "breaks"
                or (runs[-1].differs and assessment.effect != "breaks")
            ):
                break
        outcomes = {run.outcome for run in runs}
        if "breaks" in outcomes:
            if assessment.effect == "breaks":
                return Judgement(
                    replace(assessment, failure=assessment.failure or runs[-1].failure), "rows"
                )
            return Judgement(self._shown(assessment, "breaks", runs[-1]), "rows")
        if "differs" in outcomes and assessment.effect != "breaks":
            confirmed = assessment.effect == "changes"
            return Judgement(
                assessment if confirmed else self._shown(assessment, "changes", runs[-1]), "rows"
            )
        if assessment.effect in AFFECTED:
            if assessment.inherited and outcomes == {"same"}:
                return Judgement(assessment.as_unknown("though its trial runs were equal"), "rows")
            return Judgement(assessment, "plan")
        failures = [run.failure for run in runs if run.failure and not run.failure.raised]
        # Where reading found a doubt and no error, the failures come from our made-up arguments.
        explained = assessment.failure or (assessment.effect == "unaffected" and not made_up)
        if (
            explained
            and runs
            and len(failures) == len(runs)
            and all(map(_is_about_names, failures))
        ):
            # A run may stop at one fault, while reading found another.
            doubtful = (f for f in failures if not fails_in_production(f, sql))
            found = self._failing_before(assessment, next(doubtful, failures[0]), sql, consumer)
            if found.effect != "unaffected" or consumer:
                return Judgement(found, "plan" if found.effect == "unaffected" else "rows")
        if outcomes & assessment.cleared_by:
            assessment = UNAFFECTED
        if assessment.effect == "unknown":
            return Judgement(assessment, "reading")
        return Judgement(assessment, "rows" if "same" in outcomes else "plan")

    @staticmethod
    def _shown(assessment: Assessment, effect: Effect, run: Comparison) -> Assessment:
        """A run has settled what reading left open."""
        reason = f"{run.what}: it {assessment.reason}" if assessment.reason else run.what
        if run.what in assessment.reason:
            reason = assessment.reason
        return replace(assessment, effect=effect, reason=reason, failure=run.failure, doubt="")

    def _quotable(self, failure: Failure | None, consumer: Consumer) -> str | None:
        """The server's message, unless it could hold a value from a row."""
        if (
            failure is None
            or failure.raised
            or not failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS)
        ):
            return None
        known = words(consumer.definition) | self.target.names | {"new", "old"}
        named = re.findall(r'"([^"]*)"', failure.message)
        safe = not failure.nested or (
            named and all(name in known or name in self.schema.relation_names for name in named)
        )
        return failure.message if safe else None


def _is_about_names(failure: Failure) -> bool:
    """As opposed to the rows, our made-up values, or DDL that has been run once already."""
    return failure.sqlstate.startswith(SYNTAX_OR_NAME_CLASS) and failure.sqlstate not in _DUPLICATES
