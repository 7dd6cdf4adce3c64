"""Judge one statement's own text, by how PostgreSQL resolves it before and after the change.

This needs no rows, which is how a branch that no call takes is still judged.
"""

from dataclasses import replace
from functools import partial

from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.names_as_data import Exposure, exposure, relabelled
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.impact.resolve.unused_columns import moot_parts, unused_outputs
from rehearsal_pipeline.impact.static.unresolved import (
    fails_in_production,
    may_find_other_tables,
    may_reach,
)
from rehearsal_pipeline.impact.types.judge import TypeChangeJudge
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
from rehearsal_pipeline.sql.tree import Node, walk

# No such table or function, or a table of that name without the column.
_FOUND_ELSEWHERE = (UNDEFINED_TABLE, UNDEFINED_FUNCTION, UNDEFINED_COLUMN)
_BY_EXPOSURE: dict[Exposure | None, Assessment] = {
    None: UNAFFECTED,
    "certain": Assessment("changes", "uses column names as JSON or hstore keys", by_keys=True),
    "possible": Assessment(
        "unknown", "works with column names as JSON or hstore keys", by_keys=True
    ),
    "runs_sql": Assessment("unknown", "runs SQL that is given as text", cleared_by=BY_ROWS),
    # The catalogs hold no generated rows, so an empty result says as much as a full one.
    "by_name": Assessment("unknown", "looks columns up by name", cleared_by=BY_ROWS | {"vacuous"}),
}


class Statements:
    def __init__(
        self,
        reach: Reach,
        before: Session,
        after: Session,
        gone: SchemaDelta,
        type_judge: TypeChangeJudge | None,
    ) -> None:
        self.reach, self.target, self.schema = reach, reach.target, reach.schema
        self.before, self.after, self.gone, self.type_judge = before, after, gone, type_judge
        self._pairs: dict[tuple[str, Context, bool], Pair] = {}
        self._lost_names = gone.column_names(self.schema)

    def pair(self, sql: str, context: Context, *, bound: bool = False) -> Pair:
        """`bound`: PostgreSQL stores this SQL resolved, so a rename cannot alter what it reads."""
        follows = bound and self.target.new != self.target.old
        if (sql, context, follows) not in self._pairs:
            before = resolve(self.before, sql, context)
            after = before if follows else resolve(self.after, sql, context)
            self._pairs[sql, context, follows] = Pair(context, before, after)
        return self._pairs[sql, context, follows]

    def findable(self, sql: str, context: Context) -> Context:
        """Callers often set a search path that the SQL does not show. Try the widest."""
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
        others = (found.schema for found in objects)
        path = dict.fromkeys([self.target.table.schema, "public", *others])
        wider = replace(context, search_path=", ".join(map(quote, path)))
        return context if self.pair(sql, wider).before.failure else wider

    def own(
        self,
        pair: Pair,
        *,
        labels: bool,
        flow: OutputTarget | None = None,
        in_records: bool = False,
    ) -> Assessment:
        """Faults in the statement's own text. `labels`: its labels reach somebody."""
        before, after, flow = (
            pair.before,
            pair.after,
            flow or OutputTarget("client" if labels else "text"),
        )
        if after.failure and after.failure != before.failure:
            return Assessment("breaks", f"fails ({after.failure.condition})", after.failure)
        if found := self._copying(before.sql) or self._reads_derived(pair):
            return found
        if before.failure and not after.failure and self.target.already_applied:
            return Assessment(reason="already fits the change")
        if before.failure:
            return self._unresolved(pair)
        if before.tree is None or after.tree is None:
            return UNAFFECTED
        if self.target.only_renames:
            return self._renamed(pair, labels=labels, in_records=in_records)
        found_all = [self._guarded(before, after)]
        if self.gone.columns:
            found_all.append(self._reshaped(pair, flow, in_records=in_records))
        if self.type_judge and not (self.gone.columns and found_all[-1].effect == "changes"):
            found_all.append(self.type_judge.judge(pair, flow, in_records=in_records))
            exposed = exposure(before.rewritten, self.target, set())
            found_all.append(_BY_EXPOSURE[exposed if exposed in ("runs_sql", "by_name") else None])
        return worst(found_all)

    def _renamed(self, pair: Pair, *, labels: bool, in_records: bool) -> Assessment:
        before, after = pair.before, pair.after
        assert before.tree and after.tree
        if before.tree is not after.tree and meaning(before.tree, self.schema) != meaning(
            after.tree, self.schema
        ):
            return Assessment("changes", _rebinding(before.tree, after.tree))
        if labels and trees.labels(before.tree) != trees.labels(after.tree):
            return Assessment("changes", f"labels a result column {self.target.new}")
        renamed = relabelled(before.rewritten, after.rewritten)
        return _BY_EXPOSURE[exposure(before.rewritten, self.target, renamed, in_records=in_records)]

    def _reshaped(self, pair: Pair, flow: OutputTarget, *, in_records: bool) -> Assessment:
        before, after = pair.before.tree, pair.after.tree
        assert before and after

        def is_wanted(output: Node, *, after: bool) -> bool:
            is_lost = flow.to == "row" and output.text("resname") in self._lost_names
            has_place = flow.to == "text" or flow.fills(
                output.number("resno"), self.gone.columns, after=after
            )
            return has_place and flow.to != "nowhere" and not is_lost

        rows = {table.type_oid: table.oid for table in self.target.family}
        was, now = (
            meaning(
                tree,
                self.schema,
                self.gone.rebuilt,
                unused_outputs(
                    tree,
                    partial(is_wanted, after=side is pair.after),
                    moot_parts(tree, self.gone.columns, rows),
                ),
                self.gone.renumbered,
            )
            for side, tree in ((pair.before, before), (pair.after, after))
        )
        fewer = len(trees.outputs(after)) < len(trees.outputs(before))
        counts = len(trees.outputs(before)) - len(trees.outputs(after))
        expected = sum(oid == flow.table.oid for oid, _ in self.gone.columns) if flow.table else 0
        if flow.to == "result" and counts != expected:
            return Assessment("breaks", "returns other columns than its function declares")
        filled = flow.table.attributes[: len(trees.outputs(before)) - 1] if flow.table else []
        if (
            not counts
            and flow.table
            and any((flow.table.oid, a.number) in self.gone.columns for a in filled)
        ):
            return Assessment(
                "changes", "fills a row of the table by position, and its fields move up"
            )
        if "lastval" in identifiers(pair.before.sql) and "nextval(" in (
            self.target.column.default or ""
        ):
            return Assessment(
                "unknown", "reads a sequence that the column's default may have advanced"
            )
        variables = ((node, scope) for node, scope in trees.scoped(before) if node.tag == "VAR")
        # Under a change of type the two always differ. Then only what names a lost column counts.
        named = self._lost_names & identifiers(pair.before.sql) and any(
            trees.origins(*found) & self.gone.columns for found in variables
        )
        if was != now and (
            not self.type_judge or named or (fewer and flow.to != "row" and not flow.table)
        ):
            if fewer and flow.to == "client":
                return Assessment("changes", "returns fewer columns")
            moves = (
                fewer
                or flow.table
                or (
                    before.number("resultRelation")
                    and "natural" not in identifiers(pair.before.sql)
                )
            )
            positional = moves and self.target.old not in identifiers(pair.before.sql)
            return Assessment(
                "changes",
                "takes columns by position, and they move up"
                if positional
                else _rebinding(before, after),
            )
        exposed = exposure(
            pair.before.rewritten,
            self.target,
            set(),
            in_records=in_records,
            lost=self.gone.columns,
            shows_rows=flow.to in ("client", "text"),
        )
        assessment = _BY_EXPOSURE[exposed]
        return (
            replace(assessment, reason="uses a whole row, which loses a column")
            if assessment.by_keys
            else assessment
        )

    def _guarded(self, before: Resolution, after: Resolution) -> Assessment:
        """Policies and rules show only once PostgreSQL has rewritten the statement."""

        def policies(side: Resolution) -> list[str]:
            held = (
                n.items(name)
                for n in walk(side.rewritten)
                for name in ("securityQuals", "withCheckOptions")
            )
            return [node.tag for node in walk(list(held))]

        if self.gone.lost_a_policy and policies(before) != policies(after):
            return Assessment("changes", "loses a row-level security policy that applied to it")
        ruled = {found.table for found in self.gone.attachments if found.kind == "rule"}
        if ruled & trees.relations_in(before.tree):
            was, now = ([(w.table, w.event) for w in side.writes] for side in (before, after))
            if was != now or len(before.rewritten) != len(after.rewritten):
                return Assessment("changes", "is no longer rewritten by a rule")
        return UNAFFECTED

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
            changed or self.gone.columns & {(t.oid, a.number) for a in t.attributes} for t in named
        )

    def _copying(self, sql: str) -> Assessment | None:
        if not self.copies_column(sql):
            return None
        into_table = copy_target(sql) is not None
        if self.target.only_renames:
            header = has_header(sql) and not into_table
            return (
                Assessment("changes", f"writes {self.target.new} into its header")
                if header
                else None
            )
        if self.type_judge and not self.gone.columns:
            return self.type_judge.copied(into_table=into_table)
        if into_table:
            return Assessment("breaks", "loads one more field than the table has columns")
        return Assessment("changes", "writes fewer fields")

    def _reads_derived(self, pair: Pair) -> Assessment | None:
        sql, built_here = pair.before.sql, map(created_name, pair.context.prelude)
        named = (identifiers(sql) & self.reach.derived.keys()) - {created_name(sql), *built_here}
        if not named or not (words(sql) & self.target.names or "*" in opening(sql, len(sql))):
            return None
        table = min(named)
        return Assessment(
            "unknown", f"reads {table}, which {self.reach.derived[table]} builds anew"
        )

    def _unresolved(self, pair: Pair) -> Assessment:
        assert pair.before.failure
        sql, failure = pair.before.sql, pair.before.failure
        # In a body, the column may be a record's field, with no table named.
        names_field = pair.context.frame is not None and bool(words(sql) & self.target.names)
        if not (names_field or may_reach(sql, self.reach, failure)):
            return UNAFFECTED
        return self.unresolved(failure, sql, pair.context)

    def unresolved(self, failure: Failure, sql: str, context: Context) -> Assessment:
        reason = f"could not be resolved before the change ({failure.condition})"
        if (
            failure.sqlstate == OBJECT_NOT_IN_PREREQUISITE_STATE
        ):  # a cursor that another function opens is no fault here
            return Assessment("unknown", reason)
        has_own_path = any("search_path" in words(earlier) for earlier in context.prelude)
        is_stale = fails_in_production(failure, sql) and not (
            (context.frame or has_own_path) and may_find_other_tables(sql, self.reach)
        )
        return Assessment("unknown", reason, failure, is_stale=is_stale)


def _rebinding(before: Node, after: Node) -> str:
    def natural_joins(tree: Node) -> list[int]:
        return [len(n.items("usingClause")) for n in walk(tree) if n.flag("isNatural")]

    if natural_joins(before) != natural_joins(after):
        return "silently joins on other columns in a NATURAL JOIN"
    return "silently binds a name to another column or variable"
