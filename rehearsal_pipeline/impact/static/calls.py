"""Follow a statement into the functions that it calls and the triggers that it fires."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.branches import (
    KnownFacts,
    can_run,
    with_trigger_arguments,
)
from rehearsal_pipeline.impact.reach.consumers import Reach, looks_up_by_row
from rehearsal_pipeline.impact.reach.outputs import (
    OutputTarget,
    flow_of_fragment,
    flow_of_statement,
)
from rehearsal_pipeline.impact.reach.routines import Code, ScopeBuilder, read_block, statement_of
from rehearsal_pipeline.impact.reach.triggers import fired_by, firing, trigger_facts, when_clause
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.impact.static.callees import callees, writes_of
from rehearsal_pipeline.impact.static.dynamic_sql import DynamicSql
from rehearsal_pipeline.impact.static.rules.lost_constraints import lost_safeguards
from rehearsal_pipeline.impact.static.statements import StatementAnalysis
from rehearsal_pipeline.impact.static.table_objects import evaluating
from rehearsal_pipeline.impact.static.unresolved import takes_whole_rows, uses_a_row_variable
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.sandbox.schema import Attachment, Relation, Routine, Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code import dynamic
from rehearsal_pipeline.sql.code.plpgsql import Fragment, Guard
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.sqlstates import (
    AMBIGUOUS_COLUMN,
    DATA_EXCEPTION_CLASS,
    INVALID_SCHEMA_NAME,
    SYNTAX_OR_NAME_CLASS,
    UNDEFINED_COLUMN,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.statements import (
    shows_labels,
)
from rehearsal_pipeline.sql.tokens import (
    body_of,
    identifiers,
    line_at,
    opening,
    words,
)

_LACKS_AN_OBJECT = (UNDEFINED_TABLE, INVALID_SCHEMA_NAME, UNDEFINED_FUNCTION, UNDEFINED_OBJECT)
_CONDITION_OF_CLASS = {
    DATA_EXCEPTION_CLASS: "data_exception",
    SYNTAX_OR_NAME_CLASS: "syntax_error_or_access_rule_violation",
}
_OTHER_SHAPE = message("doubt_record_shape")
_NOT_REACHED = message("doubt_path_not_taken")


class CallAnalysis(StatementAnalysis):
    """Judges a statement together with all the code that it sets off, without running any."""

    def __init__(
        self,
        reach: Reach,
        before: Session,
        after: Session,
        delta: SchemaDelta,
        type_judge: TypeChangeJudge | None,
    ) -> None:
        super().__init__(reach, before, after, delta, type_judge)
        self.replaced: set[str] = set()  # functions whose new bodies have been proven
        self.may_be_unread: set[str] = set()  # ids of functions whose dynamic SQL is accepted
        self.left_unread: set[str] = set()  # those of them for which that has mattered
        self._attachments: dict[str, Assessment] = {}
        self._calls: dict[object, Assessment] = {}
        self._paths: dict[tuple[Code, KnownFacts], dict[Fragment, bool]] = {}

    def statement(self, sql: str, context: Context) -> Assessment:
        """For a statement that a client sends."""
        if opening(sql)[0] == "do" and (body := body_of(sql)):
            block = self.code(read_block("DO", body.value), KnownFacts(), entered=False)
            return block.starting_at(line_at(sql, body.start))
        pair = self.pair(sql, context)
        own = self.own(pair, labels=shows_labels(sql), flow=flow_of_statement(sql))
        return worst([own, self.reached(pair)])

    def view(self, view: Relation, flow: OutputTarget) -> tuple[Pair, Assessment]:
        """Its own query, which only a view that was made again can resolve otherwise."""
        pair = self.pair((view.definition or "").rstrip(";"), Context(), bound=True)
        if view.name in self.target.added_by_expand or any(
            oid == view.oid for oid, _ in self.delta.columns
        ):
            return pair, UNAFFECTED  # it was rewritten for the change
        if self.type_judge and self.target.new != self.target.old:  # it reads the second column now
            rows = self.after.attempt("SELECT pg_get_viewdef(to_regclass($1))", [view.quoted]).rows
            after = resolve(self.after, (rows[0][0] or pair.before.sql).rstrip(";"), Context())
            if pair.before.tree and after.tree:
                moved = Pair(pair.context, pair.before, after)
                return pair, self.type_judge.judge(moved, flow, in_records=False)
        return pair, self.own(pair, labels=False, flow=flow)

    def reached(
        self, pair: Pair, *, fires: bool = True, handlers: frozenset[str] = frozenset()
    ) -> Assessment:
        """Faults in the functions that a statement calls and the triggers that it fires."""
        resolution = pair.before
        assessments = [
            self.call(routine, known).through(message("calls_function", function=routine.qualified))
            for routine, known in callees(resolution, self.reach)
        ]
        for write in writes_of(resolution, self.before, self.schema) if fires else []:
            assessments.append(self.write(write))
            assessments += lost_safeguards(resolution, write, handlers, self.delta, self.schema)
        if self.type_judge:
            rebuilt = {stand_in.table for stand_in in self.delta.rebuilt.values()}
            for oid in sorted(rebuilt & trees.relations_in(resolution.rewritten)):
                view = self.schema.relations[oid]
                inside = self.view(view, OutputTarget("row"))[1].without_line()
                assessments.append(inside.through(message("reads_view", view=view.qualified)))
        return worst(assessments)

    def runs_code(self, pair: Pair) -> bool:
        """Whether it may call or fire any function that the change reaches."""
        resolution = pair.before
        if resolution.tree is None or resolution.writes:
            return True
        return next(callees(resolution, self.reach), None) is not None

    @cached_property
    def _altered_views(self) -> set[int]:
        """Those that outlast the change, but may not give what they gave."""
        altered = set()
        for oid in self.reach.read - self.delta.relations:
            if (view := self.schema.relations[oid]).is_view:
                pair = self.pair(f"SELECT * FROM {view.quoted}", Context())
                assessments = self.own(pair, labels=True), self.view(view, OutputTarget("row"))[1]
                if self.runs_code(pair) or worst(assessments).effect != "unaffected":
                    altered.add(oid)
        return altered

    def write(self, write: Write) -> Assessment:
        """Faults in the triggers, constraints, indexes and generated columns that a write meets."""
        assessments = []
        for trigger, cause in fired_by(write, self.schema):
            known = trigger_facts(trigger, cause, self.schema)
            fires = can_run([Guard(when_clause(trigger) or "true")], known, self.before)
            condition = self._evaluated("trigger", trigger.name, trigger.condition_uses)
            assessments.append(condition.as_unknown(_NOT_REACHED))
            if fires is False:
                continue
            fired = self.trigger(trigger, known)
            fired = fired.through(firing(trigger, self.schema, with_function=bool(fired.line)))
            assessments.append(fired if fires and cause.certain else fired.as_unknown(_NOT_REACHED))
        if write.event not in ("INSERT", "UPDATE") or write.table not in self.schema.relations:
            return worst(assessments)
        for table in (*self.schema.descendants(write.table), *self.schema.ancestors(write.table)):
            for attached in self.schema.attached_to[table]:
                if attached.kind in ("constraint", "index", "generated_column"):
                    evaluated = self._evaluated(attached.kind, attached.name, attached.uses)
                    if table == write.table:
                        assessments += [evaluated, self._checked_otherwise(attached, write)]
                    else:
                        assessments.append(evaluated.as_unknown(_NOT_REACHED))
        return worst(assessments)

    def _evaluated(self, kind: str, name: str, uses: list[int]) -> Assessment:
        """Faults in the functions that the stored expression of an object calls."""
        called = sorted(self.reach.routines & self.schema.called_by(uses))
        return worst(
            self.call(routine, KnownFacts()).through(
                message("evaluates_object", kind=kind, name=name, function=routine.qualified)
            )
            for routine in (self.schema.routines[oid] for oid in called)
        )

    def _checked_otherwise(self, attached: Attachment, write: Write) -> Assessment:
        """A constraint that now decides otherwise does so for writes to any of its columns."""
        columns = {number for oid, number in attached.columns if oid == attached.table}
        if not self.type_judge or not (
            write.event == "INSERT" or write.columns is None or columns & write.columns
        ):
            return UNAFFECTED
        if attached in self.delta.attachments or self.attachment(attached).effect not in AFFECTED:
            return UNAFFECTED
        given = {number for number, _ in write.constants}
        is_fixed = self.type_judge.edge_values.own_rows and columns <= given
        reason = message(
            "writes_rows_checked_differently",
            kind=attached.kind,
            name=attached.name,
            column=self.target.old,
            type=self.type_judge.conversion.type,
        )
        return Assessment("unknown", reason, cleared_by=BY_ROWS if is_fixed else frozenset())

    def attachment(self, attached: Attachment) -> Assessment:
        """Of an object on a table that outlasts the change."""
        sql = evaluating(attached, self.schema.relations[attached.table])
        if not sql:
            return UNAFFECTED
        if sql not in self._attachments:
            pair = self.pair(sql, Context(), bound=True)
            # An index that is not unique gives the same answers, whatever it stores.
            flow = OutputTarget("nowhere" if attached.kind == "index" else "text")
            own = self.own(pair, labels=False, flow=flow).without_line()
            self._attachments[sql] = worst([own, self.reached(pair, fires=False)])
        return self._attachments[sql]

    def trigger(self, trigger: Trigger, known: KnownFacts, *, entered: bool = True) -> Assessment:
        if trigger in self.delta.triggers:
            table = self.schema.relations[trigger.table].qualified
            reason = message("trigger_is_dropped", trigger=trigger.name, table=table)
            return Assessment("changes", reason)
        routine = self.schema.routines.get(trigger.function)
        on_table = any(trigger.table == relation.oid for relation in self.target.family)
        named = on_table and self.target.old in trigger.arguments
        if routine is None or routine.language not in ("sql", "plpgsql"):
            if not named:
                return UNAFFECTED
            reason = self._passes_name(trigger.function_name)
            if self.type_judge:
                return Assessment("unknown", reason, cleared_by=BY_ROWS)
            return Assessment("breaks", reason)
        if routine.oid not in self.reach.routines:
            return UNAFFECTED
        assessment = self.call(routine, known, trigger, entered=entered)
        if named and assessment.effect == "unaffected" and "tg_argv" in identifiers(routine.source):
            cleared_by = BY_ROWS if self.type_judge else frozenset()
            return Assessment(
                "unknown", self._passes_name(routine.qualified), cleared_by=cleared_by
            )
        return assessment

    def _passes_name(self, function: str) -> Message:
        return message(
            "passes_column_name",
            column=self.target.old,
            function=function,
            keeps_name=self.type_judge is not None,
        )

    def call(
        self,
        routine: Routine,
        known: KnownFacts,
        trigger: Trigger | None = None,
        *,
        entered: bool = True,
    ) -> Assessment:
        if routine.oid in self.delta.routines:
            return Assessment("breaks", message("function_is_dropped", column=self.target.old))
        if routine.name in self.target.added_by_expand:
            return UNAFFECTED
        key = (routine.oid, known, trigger and (trigger.table, trigger.name), entered)
        if key not in self._calls:
            self._calls[key] = UNAFFECTED  # for a recursive call
            judged_earlier = set(self._calls)
            assessment = self.code(self.reach.code(routine.oid), known, trigger, entered=entered)
            if assessment.effect != "unaffected":
                # Anything judged meanwhile may have relied on the provisional answer.
                for stale in set(self._calls) - judged_earlier:
                    if self._calls[stale].effect == "unaffected":
                        del self._calls[stale]
            self._calls[key] = assessment
        return self._calls[key]

    def scope_builder(self, code: Code, trigger: Trigger | None) -> ScopeBuilder:
        table = self.schema.relations[trigger.table] if trigger else None
        role = code.routine.definer if code.routine and self.delta.lost_a_policy else None
        return ScopeBuilder(code, table, trigger, frozenset(self.target.names), role)

    def code(
        self, code: Code, known: KnownFacts, trigger: Trigger | None = None, *, entered: bool
    ) -> Assessment:
        """`entered`: judge one call, which may miss a faulty branch, and not the body as such."""
        if code.body is None:
            return Assessment("unknown", message("body_is_unreadable"))
        scope_builder = self.scope_builder(code, trigger)
        assessments = []
        in_records = False  # whether a record variable may have a changed row by now
        for fragment, always in self.reachable(code, known).items():
            line = line_at(code.text, fragment.start)
            for pair, doubt in self.fragment_pairs(fragment, scope_builder, known):
                assessment = self._fragment(scope_builder, fragment, pair, in_records)
                if fragment.kind == "dynamic":  # its lines are those of the text that it builds
                    assessment = assessment.without_line()
                assessment = assessment.starting_at(line)
                if doubt:
                    assessment = replace(assessment.as_unknown(doubt), failure=None)
                if fragment.is_fallback:
                    doubted = assessment.as_unknown(message("doubt_fallback"))
                    assessment = replace(doubted, cleared_by=BY_ROWS)
                elif entered and not always:
                    assessment = assessment.as_unknown(_NOT_REACHED)
                assessments.append(assessment)
                if (fragment.assigns or fragment.source) and self._alters_row(pair):
                    in_records = True
            assessments.append(self._unread(fragment, scope_builder, known).starting_at(line))
        if {"diagnostics", "column_name"} <= identifiers(code.text):
            reason = message("reads_column_name_from_error", column=self.target.old)
            assessments.append(Assessment("unknown", reason))
        return worst(assessments)

    def reachable(self, code: Code, known: KnownFacts) -> dict[Fragment, bool]:
        """The fragments that may run, each with whether it always does."""
        if (code, known) not in self._paths:
            answers = ((f, can_run(f.guards, known, self.before)) for f in code.fragments)
            self._paths[code, known] = {f: bool(runs) for f, runs in answers if runs is not False}
        return self._paths[code, known]

    def _commands(self, fragment: Fragment, code: Code, known: KnownFacts) -> list[str]:
        path = list(self.reachable(code, known))
        return dynamic.commands(fragment, path if fragment in path else code.fragments, known.texts)

    def _fragment(
        self, scope_builder: ScopeBuilder, fragment: Fragment, pair: Pair, in_records: bool
    ) -> Assessment:
        labels = scope_builder.code.shows_labels(fragment, pair.before.sql)
        flow = flow_of_fragment(fragment, scope_builder, self.target, pair.before)
        own = self.own(pair, labels=labels, flow=flow, in_records=in_records)
        failure = pair.before.failure
        lacks_an_object = failure and failure.sqlstate in _LACKS_AN_OBJECT and own == UNAFFECTED
        if (
            failure
            and lacks_an_object
            and self._takes_rows(scope_builder, fragment, pair.before.sql)
        ):
            own = self.unresolved(failure, pair.before.sql, pair.context)
        if scope_builder.code.name in self.replaced and (own.effect in AFFECTED or own.by_keys):
            own = UNAFFECTED
        if own.by_keys and not (fragment.returned or _has_effect(pair.before)):
            own = own.as_unknown(message("doubt_stays_inside"))
        if (
            own.cleared_by
            and scope_builder.table
            and looks_up_by_row(fragment.text, {scope_builder.table.name})
        ):
            own = replace(own, cleared_by=frozenset())  # another row may name this column
        assessment = worst([own, self.reached(pair, handlers=fragment.handlers)])
        if assessment.effect == "breaks" and _is_swallowed(assessment, fragment):
            reason = message("error_is_swallowed", what=assessment.reason)
            return replace(assessment, effect="changes", reason=reason)
        return assessment

    def _takes_rows(self, scope_builder: ScopeBuilder, fragment: Fragment, sql: str) -> bool:
        """Whether it takes whole rows from a variable or from a trigger's transition table."""
        if uses_a_row_variable(sql, scope_builder.row_variables(fragment, self.reach.read_names)):
            return True
        tables = identifiers(sql) & set(
            scope_builder.trigger.transition_tables if scope_builder.trigger else ()
        )
        return bool(tables) and takes_whole_rows(sql, tables)

    def fragment_pairs(
        self, fragment: Fragment, scope_builder: ScopeBuilder, known: KnownFacts
    ) -> Iterator[tuple[Pair, Message | None]]:
        """Each statement that a fragment stands for, with any doubt that it is the one run."""
        statements: list[tuple[str, Message | None]] = []
        usual, *others = scope_builder.contexts(fragment)
        if fragment.kind != "dynamic":
            statements.append((with_trigger_arguments(statement_of(fragment)[0], known), None))
        else:
            for command in self._commands(fragment, scope_builder.code, known):
                dynamic_sql = DynamicSql(self, scope_builder, fragment, command)
                # Finding the altered views is costly, and seldom needed.
                statements += dynamic_sql.candidate_statements(lambda: self._altered_views)
        for sql, doubt in statements:
            if scope_builder.code.is_bound:
                yield self.pair(sql, usual, bound=True), doubt
                continue
            yield self.pair(sql, self.findable(sql, usual)), doubt
            # A record may have got its columns elsewhere. Where those lack the field, it did not.
            for pair in (self.pair(sql, context) for context in others):
                if not pair.before.failure:
                    yield pair, doubt or (_OTHER_SHAPE if fragment.guards else None)

    def _unread(
        self, fragment: Fragment, scope_builder: ScopeBuilder, known: KnownFacts
    ) -> Assessment:
        """Of dynamic SQL that cannot be worked out far enough to be resolved."""
        if fragment.kind != "dynamic":
            return UNAFFECTED
        for command in self._commands(fragment, scope_builder.code, known):
            dynamic_sql = DynamicSql(self, scope_builder, fragment, command)
            if not dynamic_sql.is_unread:
                continue
            unread = Assessment("unknown", message("builds_sql", column=self.target.old))
            routine = scope_builder.code.routine
            if not (routine and dynamic_sql.is_unrelated):
                return unread
            if (name := f"function:{routine.qualified}") not in self.may_be_unread:
                function = spell(routine.schema, routine.name)
                return replace(unread, doubt=message("accept_dynamic_sql", function=function))
            self.left_unread.add(name)
        return UNAFFECTED

    def returned_row(self, routine: Routine) -> Assessment:
        """Of a function that returns the table's own rows."""
        if routine.returns not in self.target.row_types:
            return UNAFFECTED
        table = next(t for t in self.target.family if t.type_oid == routine.returns)
        pair = self.pair(f"SELECT * FROM {table.quoted}", Context())
        assessment = self.own(pair, labels=True).without_line()
        if assessment.reason is None:
            return assessment
        reason = message("returns_table_rows", table=table.qualified, what=assessment.reason)
        return replace(assessment, reason=reason)

    def _alters_row(self, pair: Pair) -> bool:
        """Whether a record that this fills is of another shape afterwards."""
        before, after = pair.before.tree, pair.after.tree
        if before is None or after is None:
            return False
        return (
            trees.labels(before) != trees.labels(after)
            or pair.before.sql.split()[-1].lower() in ("new", "old")
            or bool(self.type_judge and self.target.old in trees.labels(before))
        )


def _is_swallowed(assessment: Assessment, fragment: Fragment) -> bool:
    if assessment.failure is None or assessment.failure.sqlstate in (
        UNDEFINED_COLUMN,
        AMBIGUOUS_COLUMN,
    ):
        return fragment.caught
    # A handler names an error by its condition, its SQLSTATE or its class.
    name, _, sqlstate = assessment.failure.condition.rpartition(", ")
    names = {
        "others",
        name.replace(" ", "_"),
        f"'{sqlstate}'",
        _CONDITION_OF_CLASS.get(sqlstate[:2]),
    }
    return not names.isdisjoint(fragment.handlers)


def _has_effect(resolution: Resolution) -> bool:
    return bool(resolution.writes) or "pg_notify" in words(resolution.sql)
