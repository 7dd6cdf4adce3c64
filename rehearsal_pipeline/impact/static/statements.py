"""Judge one statement's own text, by how PostgreSQL resolves it before and after the change.

This needs no rows, which is how a branch that no call takes is still judged.
"""

from dataclasses import replace

from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.names_as_data import exposure
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.parameter_types import OF_TYPES, with_guessed_types
from rehearsal_pipeline.impact.resolve.reasons import error_of, line_of_failure
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, resolve
from rehearsal_pipeline.impact.static.rules.dropped_column import DroppedColumnRule
from rehearsal_pipeline.impact.static.rules.names_as_data import judge_lookup
from rehearsal_pipeline.impact.static.rules.policies_and_rules import judge_lost_rewrites
from rehearsal_pipeline.impact.static.rules.renamed_column import judge_rename
from rehearsal_pipeline.impact.static.unresolved import (
    fails_in_production,
    may_find_other_tables,
    may_reach,
)
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Relation, Routine
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.sqlstates import (
    OBJECT_NOT_IN_PREREQUISITE_STATE,
    UNDEFINED_COLUMN,
    UNDEFINED_FUNCTION,
    UNDEFINED_TABLE,
)
from rehearsal_pipeline.sql.statements import copy_target, created_name, has_header, inner_query
from rehearsal_pipeline.sql.tokens import identifiers, opening, tokenize, words

# No such table or function, or a table of that name without the column.
_FOUND_ELSEWHERE = (UNDEFINED_TABLE, UNDEFINED_FUNCTION, UNDEFINED_COLUMN)


class StatementAnalysis:
    """Resolves statements on both sides, and judges each without what it calls or fires."""

    def __init__(
        self,
        reach: Reach,
        before: Session,
        after: Session,
        delta: SchemaDelta,
        type_judge: TypeChangeJudge | None,
    ) -> None:
        self.reach, self.target, self.schema = reach, reach.target, reach.schema
        self.before, self.after, self.delta, self.type_judge = before, after, delta, type_judge
        self._pairs: dict[tuple[str, Context, bool], Pair] = {}
        self._lost_names = tuple(sorted(delta.column_names(self.schema)))
        self._dropped_column = DroppedColumnRule(
            self.target, delta, self._lost_names, also_retypes=type_judge is not None
        )

    def pair(self, sql: str, context: Context, *, bound: bool = False) -> Pair:
        """`bound`: PostgreSQL stores this SQL resolved, so a rename cannot alter what it reads."""
        follows = bound and self.target.new != self.target.old
        if (sql, context, follows) not in self._pairs:
            before = resolve(self.before, sql, context)
            after = before if follows else resolve(self.after, sql, context)
            self._pairs[sql, context, follows] = Pair(context, before, after)
        return self._pairs[sql, context, follows]

    def findable(self, sql: str, context: Context) -> Context:
        """With what the SQL does not show: its caller's search path, and its parameters' types."""
        context = replace(context, guesses=())  # those were for the statement before it
        if resolving := self._resolving(sql, context):
            return resolving
        failure = self.pair(sql, context).before.failure
        if (
            not failure
            or failure.sqlstate not in _FOUND_ELSEWHERE
            or context.search_path is not None
        ):
            return context
        objects: list[Relation | Routine] = [
            *self.schema.relations.values(),
            *self.schema.routines.values(),
        ]
        others = (named.schema for named in objects)
        path = dict.fromkeys([self.target.table.schema, "public", *others])
        wider = replace(context, search_path=", ".join(map(quote, path)))
        return self._resolving(sql, wider) or context

    def _resolving(self, sql: str, context: Context) -> Context | None:
        failure = self.pair(sql, context).before.failure
        if failure is None:
            return context
        if failure.sqlstate not in OF_TYPES or context.frame or "$" not in sql:
            return None
        return with_guessed_types(self.before, sql, context, self.schema)

    def own(
        self,
        pair: Pair,
        *,
        labels: bool,
        flow: OutputTarget | None = None,
        in_records: bool = False,
    ) -> Assessment:
        """Faults in the statement's own text. `labels`: its labels reach somebody."""
        before, after, target = pair.before, pair.after, self.target
        flow = flow or OutputTarget("client" if labels else "text")
        if after.failure and after.failure != before.failure:
            reason = message("fails", error=error_of(after.failure, identifiers(after.sql)))
            line = line_of_failure(after.failure, after.sql)
            return Assessment("breaks", reason, after.failure, line)
        if assessment := self._copying(before.sql) or self._reads_derived(pair):
            return assessment
        if before.failure and not after.failure and target.already_applied:
            return Assessment(reason=message("already_fits"))
        if before.failure:
            return self._unresolved(pair)
        if before.tree is None or after.tree is None:
            return UNAFFECTED
        if target.only_renames:
            return judge_rename(pair, target, labels=labels, in_records=in_records)
        by_drop = UNAFFECTED
        if self.delta.columns:
            by_drop = self._dropped_column.judge(pair, flow, in_records=in_records)
        assessments = [judge_lost_rewrites(pair, self.delta, self.schema), by_drop]
        if self.type_judge and by_drop.effect != "changes":
            assessments.append(self.type_judge.judge(pair, flow, in_records=in_records))
            assessments.append(judge_lookup(exposure(before.rewritten, target, set()), target))
        return worst(assessments)

    def copies_column(self, sql: str) -> bool:
        """COPY of the table itself, with the column among those that it moves."""
        if opening(sql)[0] != "copy" or inner_query(sql):
            return False
        keys = [token.name or token.key for token in tokenize(sql)]
        subject = keys[: next((i for i, key in enumerate(keys) if key in ("to", "from")), 0)]
        whole = "(" not in subject or self.target.old in subject
        tables = (t for t in self.target.family if t.name in subject[:4])
        named = (t for t in tables if subject[2:3] != ["."] or subject[1] == t.schema)
        changed = self.target.only_renames or self.type_judge
        return whole and any(
            changed or self.delta.columns & {(t.oid, a.number) for a in t.attributes} for t in named
        )

    def _copying(self, sql: str) -> Assessment | None:
        if not self.copies_column(sql):
            return None
        target, into_table = self.target, copy_target(sql) is not None
        if target.only_renames:
            if into_table or not has_header(sql):
                return None
            reason = message("copy_header_is_renamed", old=target.old, new=target.new)
            return Assessment("changes", reason)
        if self.type_judge and not self.delta.columns:
            return self.type_judge.copied(into_table=into_table)
        if into_table:
            return Assessment("breaks", message("copy_loads_extra_field", columns=self._lost_names))
        return Assessment("changes", message("copy_writes_fewer_fields", columns=self._lost_names))

    def _reads_derived(self, pair: Pair) -> Assessment | None:
        sql, built_here = pair.before.sql, map(created_name, pair.context.prelude)
        named = (identifiers(sql) & self.reach.derived.keys()) - {created_name(sql), *built_here}
        if not named or not (words(sql) & self.target.names or "*" in opening(sql, len(sql))):
            return None
        table = min(named)
        reason = message("reads_derived_table", table=table, function=self.reach.derived[table])
        return Assessment("unknown", reason)

    def _unresolved(self, pair: Pair) -> Assessment:
        assert pair.before.failure
        sql, failure = pair.before.sql, pair.before.failure
        # In a body, the column may be a record's field, with no table named.
        names_field = pair.context.frame is not None and bool(words(sql) & self.target.names)
        if not (names_field or may_reach(sql, self.reach, failure)):
            return UNAFFECTED
        return self.unresolved(failure, sql, pair.context)

    def unresolved(self, failure: Failure, sql: str, context: Context) -> Assessment:
        """Of a statement that the change may reach, and that fails without the change."""
        reason = message("unresolved_before", error=error_of(failure, identifiers(sql)))
        # A cursor that another function opens is no fault here.
        if failure.sqlstate == OBJECT_NOT_IN_PREREQUISITE_STATE:
            return Assessment("unknown", reason)
        has_own_path = any("search_path" in words(earlier) for earlier in context.prelude)
        is_stale = fails_in_production(failure, sql) and not (
            (context.frame or has_own_path) and may_find_other_tables(sql, self.reach)
        )
        return Assessment("unknown", reason, failure, is_stale=is_stale)
