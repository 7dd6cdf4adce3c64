"""Compare what one text resolves to on both sides: its names, and the columns that it gains."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment
from rehearsal_pipeline.impact.resolve.normal_form import meaning
from rehearsal_pipeline.impact.resolve.reasons import other_labels
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.resolve.trees import Scope, StandIn
from rehearsal_pipeline.impact.resolve.unused_columns import unused_outputs
from rehearsal_pipeline.impact.static.rules.rebinding import rebinding
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Routine, Schema
from rehearsal_pipeline.sql.tree import Node, walk

_UNION = 1  # SetOperation


@dataclass(frozen=True)
class Structure:
    change: Change

    def judge(self, pair: Pair, output: OutputTarget, rebuilt_before: SchemaDelta) -> Assessment:
        """`rebuilt_before` has what was made again in the database of the pair's first side."""
        before, after = pair.before.tree, pair.after.tree
        assert before and after
        gained = _gained_outputs(before, after)
        if misfit := self._misfits_its_result(output, before, after):
            return misfit
        if unlike := self._compares_unlike_values(after, gained):
            return unlike
        was = self.meaning(before, output, [], rebuilt_before)
        moot = [*gained, *_their_clauses(after, gained), *self.new_assignments(after)]
        if was != self.meaning(after, output, moot, self._rebuilt):
            return self._means_something_else(pair, output)
        return self._outputs(output, before, after, gained)

    @property
    def _rebuilt(self) -> SchemaDelta:
        delta = self.change.delta
        renumbered = dict(delta.losses.renumbered)
        for oid, stand_in in self.change.stand_ins.items():
            row_type = delta.before.relations[stand_in.table].type_oid
            renumbered[delta.after.relations[oid].type_oid] = row_type
        swapped = {}
        for oid in {oid for oid, _ in delta.swaps}:
            numbers = {a.number: a.number for a in delta.after.relations[oid].attributes}
            swapped[oid] = StandIn(oid, numbers | delta.successors(oid))
        return SchemaDelta(rebuilt=swapped | self.change.stand_ins, renumbered=renumbered)

    def meaning(
        self, tree: Node, output: OutputTarget, moot: list[Node], rebuilt: SchemaDelta | None = None
    ) -> Hashable:
        """Without `moot`, and without the outputs that nothing takes."""
        rebuilt = self._rebuilt if rebuilt is None else rebuilt
        unused = unused_outputs(tree, lambda e: output.to != "nowhere" and e not in moot, moot)
        return meaning(
            tree,
            self.change.delta.before,
            rebuilt.rebuilt,
            unused,
            rebuilt.renumbered,
            in_any_order=bool(self.change.order.reordered),  # which has a rule of its own
        )

    def new_assignments(self, after: Node) -> Iterator[Node]:
        """The entries that write a column which the migration adds."""
        delta = self.change.delta
        for query in (n for n in walk(after) if n.tag == "QUERY" and n.number("resultRelation")):
            oid = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
            was = delta.relation_before(oid)
            taken = {column.name for column in was.attributes} if was else set()
            added = (
                {a.number for a in delta.added_columns(was) if a.name not in taken} if was else ()
            )
            yield from (e for e in query.items("targetList") if e.number("resno") in added)

    def _compares_unlike_values(self, after: Node, gained: list[Node]) -> Assessment | None:
        """Rows that were alike differ in a shadow while only some of them are filled."""
        delta = self.change.delta
        for query, scope in trees.scoped(after) if gained else ():
            if query.tag != "QUERY" or not _merges_rows(query):
                continue
            for entry in (entry for entry in trees.outputs(query) if entry in gained):
                origins = _origins(query, scope, entry.number("resno"))
                for oid, number in sorted(origins):
                    table = delta.after.relations.get(oid)
                    names = [column.name for column in table.numbered([number])] if table else []
                    if not table or self.change.shadows_of(table).keys().isdisjoint(names):
                        continue
                    texts = delta.after.constraints_on(oid).values()
                    has_key = any(text.startswith("PRIMARY KEY") for text in texts)
                    if len(origins) > 1 or not has_key:
                        reason = message("compares_shadow", column=f"{table.qualified}.{names[0]}")
                        added = (e for e in delta.on_lasting("column") if e.oid == oid)
                        causes = (self.change.lines.of(e) for e in added if e.part_name in names)
                        return Assessment("unknown", reason, cause=next(causes, None))
        return None

    def _means_something_else(self, pair: Pair, output: OutputTarget) -> Assessment:
        assert pair.before.tree and pair.after.tree
        was, now = trees.labels(pair.before.tree), trees.labels(pair.after.tree)
        if output.to == "client" and Counter(was) - Counter(now):
            return Assessment("changes", other_labels(was, now))
        rebound = rebinding(pair, Target.without_column(self.change.delta.before), self._rebuilt)
        if rebound and not self._reuses_a_name(pair.before.tree):
            return rebound
        # It may well be the same data or code in another object, which only a run can refute.
        return Assessment("unknown", rebound.reason if rebound else message("finds_other_objects"))

    def _reuses_a_name(self, before: Node) -> bool:
        """Whether one of its tables has a new column under the name of an old one."""
        delta = self.change.delta
        tables = filter(None, map(delta.before.relations.get, trees.relations_in(before)))
        return any(t.attribute(new.name) for t in tables for new in delta.added_columns(t))

    def _outputs(
        self, output: OutputTarget, before: Node, after: Node, gained: list[Node]
    ) -> Assessment:
        entries = trees.outputs(after)
        kept = [entry for entry in entries if entry not in gained]
        was, now = trees.labels(before), trees.labels(after)
        if output.to == "client":
            is_ambiguous = len(kept) < len(entries) and any(now.count(name) > 1 for name in was)
            if was != [entry.text("resname") for entry in kept]:
                return Assessment("changes", other_labels(was, now))
            if is_ambiguous:
                repeated = tuple(dict.fromkeys(n or "" for n in was if now.count(n) > 1))
                return Assessment("changes", message("repeats_result_columns", columns=repeated))
            if retyped := self._retyped(trees.outputs(before), kept):
                return retyped
        if len(kept) == len(entries) or output.to in ("row", "nowhere"):
            return UNAFFECTED
        names = tuple(entry.text("resname") or "" for entry in entries if entry in gained)
        if output.to == "client":
            return Assessment(reason=other_labels(was, now), widens=True)
        taken = min(len(output.types) or len(kept), len(kept))
        is_in_body = output.fragment is not None
        if is_in_body and entries[:taken] == kept[:taken]:
            return UNAFFECTED
        return Assessment("changes", message("takes_new_columns_by_position", columns=names))

    def _retyped(self, before: list[Node], after: list[Node]) -> Assessment | None:
        delta = self.change.delta
        for was, now in zip(before, after, strict=True):
            old = delta.before.types.get(trees.type_of(was.get("expr")))
            new = delta.after.types.get(trees.type_of(now.get("expr")))
            if old and new and old.oid != new.oid and old.kind == new.kind == "b":
                label = was.text("resname")
                reason = message("other_result_type", column=label, old=old.name, new=new.name)
                return Assessment("changes", reason)
        return None

    def _misfits_its_result(
        self, output: OutputTarget, before: Node, after: Node
    ) -> Assessment | None:
        """A function's last query has to gain just the columns that its result type gains."""
        fragment, builder, delta = output.fragment, output.scope_builder, self.change.delta
        routine = builder.code.routine if builder else None
        if not (routine and fragment and fragment.returned and fragment.kind != "expression"):
            return None
        now = delta.routine_after(routine.oid) or routine
        was_returned, returned = len(trees.outputs(before)), len(trees.outputs(after))
        was_declared = _width(routine, delta.before) or was_returned
        declared = _width(now, delta.after) or was_returned
        is_whole_row = [trees.type_of(e.get("expr")) for e in trees.outputs(after)] == [now.returns]
        if was_returned != was_declared or returned == declared or is_whole_row:
            return None
        if routine.result == "void":
            return None
        reason = message("returns_other_width", returned=returned, declared=declared)
        return Assessment("breaks", reason)


def _merges_rows(query: Node) -> bool:
    operations = (node for node in walk(query.get("setOperations")) if "all" in node.fields)
    is_distinct = bool(query.get("distinctClause")) and not query.flag("hasDistinctOn")
    return is_distinct or any(not n.flag("all") or n.number("op") != _UNION for n in operations)


def _origins(query: Node, scope: Scope, number: int) -> set[tuple[int, int]]:
    sources = trees.producers(query, scope, number)
    return {origin for source in sources for origin in trees.origins(*source)}


def _width(routine: Routine, schema: Schema) -> int | None:
    """The number of columns that it is declared to return. None for a bare `record`."""
    if outputs := [argument for argument in routine.arguments if argument.mode in "obt"][1:]:
        return len(outputs) + 1
    result = schema.types.get(routine.returns)
    if result and (table := schema.relations.get(result.relation)):
        return len(table.attributes)
    return None if routine.result == "record" else 1


def _gained_outputs(before: Node, after: Node) -> list[Node]:
    """In every query of the tree: the outputs that a star stands for only after the migration."""

    def place(entry: Node) -> tuple[int, str | None]:
        return entry.get("expr").number("location"), entry.text("resname")

    gained = []
    queries = ([node for node in walk(tree) if node.tag == "QUERY"] for tree in (before, after))
    for was, now in zip(*queries, strict=False):
        known = Counter(map(place, trees.outputs(was)))
        if len(trees.outputs(now)) <= len(trees.outputs(was)):
            continue
        for entry in trees.outputs(now):
            known[place(entry)] -= 1
            if known[place(entry)] < 0:
                gained.append(entry)
    return gained


def _their_clauses(after: Node, gained: list[Node]) -> Iterator[Node]:
    """DISTINCT and UNION compare the new columns too, which old writers leave all alike."""
    for query in (node for node in walk(after) if node.tag == "QUERY"):
        entries = trees.outputs(query)
        references = {e.number("ressortgroupref") for e in entries if e in gained}
        clauses = query.items("distinctClause")
        yield from (c for c in clauses if c.number("tleSortGroupRef") in references)
        for operation in walk(query.get("setOperations")):
            pairs = zip(entries, operation.items("groupClauses"), strict=False)
            yield from (clause for entry, clause in pairs if entry in gained)
