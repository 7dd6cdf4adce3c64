"""Follow a statement into the functions that it calls and the triggers that it fires."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.branches import (
    KnownFacts,
    can_run,
    constant_arguments,
    with_trigger_arguments,
)
from rehearsal_pipeline.impact.reach.consumers import Reach, looks_up_by_row
from rehearsal_pipeline.impact.reach.names_as_data import ANY_ROW_TYPES
from rehearsal_pipeline.impact.reach.outputs import (
    OutputTarget,
    flow_of_fragment,
    flow_of_statement,
)
from rehearsal_pipeline.impact.reach.routines import Code, ScopeBuilder, read_block, statement_of
from rehearsal_pipeline.impact.reach.triggers import fired_by, trigger_facts, when_clause
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import Write, type_of
from rehearsal_pipeline.impact.static.constraints import lost_safeguards
from rehearsal_pipeline.impact.static.dynamic_sql import DynamicSql
from rehearsal_pipeline.impact.static.statements import Statements
from rehearsal_pipeline.impact.static.table_objects import evaluating
from rehearsal_pipeline.impact.static.unresolved import takes_whole_rows, uses_a_row_variable
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.records.impact import AFFECTED
from rehearsal_pipeline.sandbox.schema import Attachment, Relation, Routine, Trigger
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code import dynamic
from rehearsal_pipeline.sql.code.plpgsql import Fragment, Guard
from rehearsal_pipeline.sql.sqlstates import (
    AMBIGUOUS_COLUMN,
    INVALID_SCHEMA_NAME,
    UNDEFINED_COLUMN,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.statements import (
    call_arguments,
    copy_target,
    shows_labels,
)
from rehearsal_pipeline.sql.tokens import (
    body_of,
    identifiers,
    line_at,
    opening,
    words,
)
from rehearsal_pipeline.sql.tree import Node, walk

_LACKS_AN_OBJECT = (UNDEFINED_TABLE, INVALID_SCHEMA_NAME, UNDEFINED_FUNCTION, UNDEFINED_OBJECT)
_OTHER_SHAPE = "if its record holds a row of this table there"
_NOT_REACHED = "on a path that no trial run took"


class Analysis(Statements):
    def __init__(
        self,
        reach: Reach,
        before: Session,
        after: Session,
        gone: SchemaDelta,
        type_judge: TypeChangeJudge | None,
    ) -> None:
        super().__init__(reach, before, after, gone, type_judge)
        self.replaced: set[str] = set()  # functions whose new bodies have been proven
        self._attachments: dict[str, Assessment] = {}
        self._calls: dict[object, Assessment] = {}
        self._paths: dict[tuple[Code, KnownFacts], dict[Fragment, bool]] = {}

    def statement(self, sql: str, context: Context) -> Assessment:
        """For a statement that a client sends."""
        if opening(sql)[0] == "do" and (body := body_of(sql)):
            return self.code(read_block("the DO block", body.value), KnownFacts(), entered=False)
        pair = self.pair(sql, context)
        own = self.own(pair, labels=shows_labels(sql), flow=flow_of_statement(sql))
        return worst([own, self.reached(pair)])

    def view(self, view: Relation, flow: OutputTarget) -> tuple[Pair, Assessment]:
        """Its own query, which only a view that was made again can resolve otherwise."""
        pair = self.pair((view.definition or "").rstrip(";"), Context(), bound=True)
        if view.name in self.target.added_by_expand or any(
            oid == view.oid for oid, _ in self.gone.columns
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
        found = [
            self.call(routine, known).through(f"calls {routine.qualified}")
            for routine, known in self._callees(resolution)
        ]
        for write in self._writes(resolution) if fires else []:
            found.append(self.write(write))
            found += lost_safeguards(resolution, write, handlers, self.gone, self.schema)
        rebuilt = {stand_in.table for stand_in in self.gone.rebuilt.values()}
        for oid in sorted(
            rebuilt & trees.relations_in(resolution.rewritten) if self.type_judge else ()
        ):
            view = self.schema.relations[oid]
            found.append(self.view(view, OutputTarget("row"))[1].through(f"reads {view.qualified}"))
        return worst(found)

    def runs_code(self, pair: Pair) -> bool:
        """Whether it may call or fire any function that the change reaches."""
        found = pair.before
        return found.tree is None or bool(found.writes) or any(True for _ in self._callees(found))

    @cached_property
    def _altered_views(self) -> set[int]:
        """Those that outlast the change, but may not give what they gave."""
        found = set()
        for oid in self.reach.read - self.gone.relations:
            if (view := self.schema.relations[oid]).is_view:
                pair = self.pair(f"SELECT * FROM {view.quoted}", Context())
                assessments = self.own(pair, labels=True), self.view(view, OutputTarget("row"))[1]
                if self.runs_code(pair) or worst(assessments).effect != "unaffected":
                    found.add(oid)
        return found

    def _callees(self, resolution: Resolution) -> Iterator[tuple[Routine, KnownFacts]]:
        nodes = list(walk(resolution.rewritten))
        called = [trees.function_of(node) for node in nodes if not self._on_other_rows(node)]
        called += [p for o, a in self.schema.aggregates.items() if o in called for p in a.parts]
        for node in nodes:
            if node.tag == "COERCETODOMAIN":
                called += self.schema.called_by([node.number("resulttype")])
            elif node.tag == "FUNCEXPR":
                called += self._in_defaults(node)
        by_name = resolution.tree is None or opening(resolution.sql)[0] == "call"
        named = identifiers(resolution.sql) if by_name else set()
        for routine in self.reach.reached_routines:
            if routine.oid not in called and routine.name not in named:
                continue
            sites = call_arguments(resolution.sql, routine.name)
            if len(sites) < called.count(routine.oid) or not sites:  # also called through a view
                yield routine, KnownFacts()
            for arguments in sites:
                yield routine, constant_arguments(self.reach.code(routine.oid), arguments)

    def _in_defaults(self, call: Node) -> list[int]:
        """The functions that stand in for the arguments that a call leaves out."""
        routine = self.schema.routines.get(call.number("funcid"))
        if routine is None:
            return []
        given = call.items("args")
        places = {
            a.number("argnumber") if a.tag == "NAMEDARGEXPR" else i for i, a in enumerate(given)
        }
        inputs = enumerate(a for a in routine.arguments if a.is_input)
        named = identifiers(" ".join(a.default or "" for i, a in inputs if i not in places))
        used = self.schema.called_by(self.schema.uses.get(routine.oid, ()))
        return [oid for oid in used if self.schema.function_names[oid] in named]

    def _on_other_rows(self, node: Node) -> bool:
        """A call of a function that takes any row, and reaches the table in no other way."""
        routine = self.schema.routines.get(trees.function_of(node))
        if not routine or not self.reach.only_through_arguments(routine):
            return False
        types = {type_of(argument) for argument in node.items("args")}
        return not types & (self.target.containing_types | ANY_ROW_TYPES)

    def _writes(self, resolution: Resolution) -> list[Write]:
        keys = opening(resolution.sql)
        if table := copy_target(resolution.sql):
            insert = resolve(self.before, f"INSERT INTO {table} DEFAULT VALUES", Context())
            return [replace(write, constants=()) for write in insert.writes]
        if keys[0] == "truncate":
            named = identifiers(resolution.sql)
            tables = (r.oid for r in self.schema.relations.values() if r.name in named)
            return [
                Write(oid, "TRUNCATE", certain=False, cascades="cascade" in named) for oid in tables
            ]
        return resolution.writes

    def write(self, write: Write) -> Assessment:
        found = []
        for trigger, cause in fired_by(write, self.schema):
            known = trigger_facts(trigger, cause, self.schema)
            fires = can_run([Guard(when_clause(trigger) or "true")], known, self.before)
            found.append(
                self._evaluated(trigger.name, trigger.condition_uses).as_unknown(_NOT_REACHED)
            )
            if fires is not False:
                assessment = self.trigger(trigger, known).through(f"fires trigger {trigger.name}")
                found.append(
                    assessment if fires and cause.certain else assessment.as_unknown(_NOT_REACHED)
                )
        if write.event not in ("INSERT", "UPDATE") or write.table not in self.schema.relations:
            return worst(found)
        for table in (*self.schema.descendants(write.table), *self.schema.ancestors(write.table)):
            for attached in self.schema.attached_to[table]:
                if attached.kind in ("constraint", "index", "generated_column"):
                    assessment = self._evaluated(attached.name, attached.uses)
                    if table == write.table:
                        found += [assessment, self._checked_otherwise(attached, write)]
                    else:
                        found.append(assessment.as_unknown(_NOT_REACHED))
        return worst(found)

    def _evaluated(self, name: str, uses: list[int]) -> Assessment:
        """Faults in the functions that a stored expression calls."""
        called = sorted(self.reach.routines & self.schema.called_by(uses))
        return worst(
            self.call(routine, KnownFacts()).through(
                f"evaluates {name} and so calls {routine.qualified}"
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
        if attached in self.gone.attachments or self.attachment(attached).effect not in AFFECTED:
            return UNAFFECTED
        given = {number for number, _ in write.constants}
        is_fixed = self.type_judge.edge_values.own_rows and columns <= given
        reason = f"writes rows that {attached.name} may now judge otherwise"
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
            own = self.own(pair, labels=False, flow=flow)
            self._attachments[sql] = worst([own, self.reached(pair, fires=False)])
        return self._attachments[sql]

    def trigger(self, trigger: Trigger, known: KnownFacts, *, entered: bool = True) -> Assessment:
        if trigger in self.gone.triggers:
            return Assessment("changes", "no longer runs, because the trigger goes with the change")
        routine = self.schema.routines.get(trigger.function)
        on_table = any(trigger.table == relation.oid for relation in self.target.family)
        named = on_table and self.target.old in trigger.arguments
        if routine is None or routine.language not in ("sql", "plpgsql"):
            if named and self.type_judge:
                reason = f"passes the column to {trigger.function_name}"
                return Assessment("unknown", reason, cleared_by=BY_ROWS)
            if named:
                return Assessment("breaks", f"passes the old name to {trigger.function_name}")
            return UNAFFECTED
        if routine.oid not in self.reach.routines:
            return UNAFFECTED
        assessment = self.call(routine, known, trigger, entered=entered)
        if named and assessment.effect == "unaffected" and "tg_argv" in identifiers(routine.source):
            reason = f"passes the column's name to {routine.qualified}"
            return Assessment(
                "unknown", reason, cleared_by=BY_ROWS if self.type_judge else frozenset()
            )
        return assessment

    def call(
        self,
        routine: Routine,
        known: KnownFacts,
        trigger: Trigger | None = None,
        *,
        entered: bool = True,
    ) -> Assessment:
        if routine.oid in self.gone.routines:
            return Assessment("breaks", "is dropped along with the change")
        if routine.name in self.target.added_by_expand:
            return UNAFFECTED
        key = (routine.oid, known, trigger and (trigger.table, trigger.name), entered)
        if key not in self._calls:
            self._calls[key] = UNAFFECTED  # for a recursive call
            shared_copy = set(self._calls)
            assessment = self.code(self.reach.code(routine.oid), known, trigger, entered=entered)
            if assessment.effect != "unaffected":
                # Anything judged meanwhile may have relied on the provisional answer.
                for stale in set(self._calls) - shared_copy:
                    if self._calls[stale].effect == "unaffected":
                        del self._calls[stale]
            self._calls[key] = assessment
        return self._calls[key]

    def scope_builder(self, code: Code, trigger: Trigger | None) -> ScopeBuilder:
        table = self.schema.relations[trigger.table] if trigger else None
        role = code.routine.definer if code.routine and self.gone.lost_a_policy else None
        return ScopeBuilder(code, table, trigger, frozenset(self.target.names), role)

    def code(
        self, code: Code, known: KnownFacts, trigger: Trigger | None = None, *, entered: bool
    ) -> Assessment:
        """`entered`: judge one call, which may miss a faulty branch, and not the body as such."""
        if code.body is None:
            return Assessment("unknown", "has a body that Rehearsal cannot read")
        scope_builder, found, in_records = self.scope_builder(code, trigger), [], False
        for fragment, always in self._reachable(code, known).items():
            line = line_at(code.text, fragment.start)
            for pair, doubt in self.fragment_pairs(fragment, scope_builder, known):
                assessment = self._fragment(scope_builder, fragment, pair, in_records).at(line)
                if doubt:
                    assessment = replace(assessment.as_unknown(doubt), failure=None)
                if fragment.is_fallback:
                    assessment = replace(assessment.as_unknown("as a fallback"), cleared_by=BY_ROWS)
                elif entered and not always:
                    assessment = assessment.as_unknown(_NOT_REACHED)
                found.append(assessment)
                in_records |= bool(fragment.assigns or fragment.source) and self._alters_row(pair)
            found.append(self._unread(fragment, scope_builder, known).at(line))
        if {"diagnostics", "column_name"} <= identifiers(code.text):
            found.append(Assessment("unknown", "reads a column's name from an error"))
        return worst(found)

    def _reachable(self, code: Code, known: KnownFacts) -> dict[Fragment, bool]:
        """The fragments that may run, each with whether it always does."""
        if (code, known) not in self._paths:
            answers = ((f, can_run(f.guards, known, self.before)) for f in code.fragments)
            self._paths[code, known] = {f: bool(runs) for f, runs in answers if runs is not False}
        return self._paths[code, known]

    def _commands(self, fragment: Fragment, code: Code, known: KnownFacts) -> list[str]:
        path = list(self._reachable(code, known))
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
            own = own.as_unknown("in a variable or a condition")
        if (
            own.cleared_by
            and scope_builder.table
            and looks_up_by_row(fragment.text, {scope_builder.table.name})
        ):
            own = replace(own, cleared_by=frozenset())  # another row may name this column
        assessment = worst([own, self.reached(pair, handlers=fragment.handlers)])
        if assessment.effect == "breaks" and _is_swallowed(assessment, fragment):
            reason = f"{assessment.reason} under an exception handler that hides the error"
            return replace(assessment, effect="changes", reason=reason)
        return assessment

    def _takes_rows(self, scope_builder: ScopeBuilder, fragment: Fragment, sql: str) -> bool:
        """Whole, from a variable or from a trigger's transition table."""
        if uses_a_row_variable(sql, scope_builder.row_variables(fragment, self.reach.read_names)):
            return True
        tables = identifiers(sql) & set(
            scope_builder.trigger.transition_tables if scope_builder.trigger else ()
        )
        return bool(tables) and takes_whole_rows(sql, tables)

    def fragment_pairs(
        self, fragment: Fragment, scope_builder: ScopeBuilder, known: KnownFacts
    ) -> Iterator[tuple[Pair, str | None]]:
        """Each statement that a fragment stands for, with any doubt that it is the one run."""
        statements: list[tuple[str, str | None]] = []
        usual, *others = scope_builder.contexts(fragment)
        if fragment.kind != "dynamic":
            statements.append((with_trigger_arguments(statement_of(fragment)[0], known), None))
        else:
            for command in self._commands(fragment, scope_builder.code, known):
                dynamic_sql = DynamicSql(self, scope_builder, fragment, command)
                statements += dynamic_sql.tries(
                    lambda: self._altered_views
                )  # costly, seldom needed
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
        commands = (
            self._commands(fragment, scope_builder.code, known)
            if fragment.kind == "dynamic"
            else []
        )
        if any(
            DynamicSql(self, scope_builder, fragment, command).is_unread for command in commands
        ):
            return Assessment("unknown", "builds SQL from values known only at run time")
        return UNAFFECTED

    def returned_row(self, routine: Routine) -> Assessment:
        """Of a function that returns the table's own rows."""
        if routine.returns not in self.target.row_types:
            return UNAFFECTED
        table = next(t for t in self.target.family if t.type_oid == routine.returns)
        pair = self.pair(f"SELECT * FROM {table.quoted}", Context())
        assessment = self.own(pair, labels=True)
        reason = f"returns the table's rows, and so {assessment.reason}"
        return replace(assessment, reason=reason) if assessment.reason else assessment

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
    name, _, sqlstate = assessment.failure.condition.rpartition(", ")
    by_class = {"22": "data_exception", "42": "syntax_error_or_access_rule_violation"}
    names = {"others", name.replace(" ", "_"), f"'{sqlstate}'", by_class.get(sqlstate[:2])}
    return not names.isdisjoint(fragment.handlers)


def _has_effect(resolution: Resolution) -> bool:
    return bool(resolution.writes) or "pg_notify" in words(resolution.sql)
