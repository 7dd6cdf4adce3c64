"""Judge a statement where a change puts the columns of a table or a view in another order."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import BY_ROWS, UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.positions import Place, Positions, Source
from rehearsal_pipeline.impact.resolve.resolution import Pair
from rehearsal_pipeline.impact.resolve.trees import type_of
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sql.statements import copied_columns, inner_query
from rehearsal_pipeline.sql.tokens import identifiers, opening, tokenize
from rehearsal_pipeline.sql.tree import Node, walk

_RECORDS = (2249, 2287)
_PRINTING = frozenset(
    """concat concat_ws format anytextcat textanycat quote_literal quote_nullable
    array_to_string""".split()  # noqa: SIM905
)
_KEEPING_ORDER = frozenset(
    """to_json row_to_json array_to_json json_agg json_build_object json_build_array
    json_object_agg record_lt record_le record_gt record_ge""".split()  # noqa: SIM905
)


class ColumnOrder:
    """Relations and columns are matched by name, as a statement's text finds them."""

    def __init__(
        self, before: Schema, after: Schema, renamed: Mapping[tuple[str, str], str] = {}
    ) -> None:
        """`renamed` has the new name of a column, by its qualified table and its old name."""
        self._before = before
        self._now = {relation.qualified: relation for relation in after.relations.values()}
        self.reordered: list[Relation] = []  # as they were before
        earlier: dict[Place, Place] = {}
        for was in (was for was in before.relations.values() if was.qualified in self._now):
            now = self._now[was.qualified]
            numbers = {column.name: column.number for column in now.attributes}
            names = ((renamed.get((was.qualified, a.name), a.name), a) for a in was.attributes)
            kept = {numbers[name]: column.number for name, column in names if name in numbers}
            earlier |= {(now.oid, new): (was.oid, old) for new, old in kept.items()}
            if list(kept) != sorted(kept):
                self.reordered.append(was)
        unmoved = {place: place for place in earlier.values()}
        self._sides = Positions(before, unmoved), Positions(after, earlier)

    def judge(self, pair: Pair, output: OutputTarget, *, in_records: bool = False) -> Assessment:
        """Of one text that resolves on both sides. Types may differ, and are not judged."""
        if not self.reordered or pair.before.failure or pair.after.failure:
            return UNAFFECTED
        sql, before, after = pair.before.sql, pair.before.tree, pair.after.tree
        if opening(sql)[0] == "copy" and not (inner_query(sql) or copied_columns(sql)):
            copied = [table for table in self.reordered if table.name in identifiers(sql)]
            return _changes("copies", copied) if copied else UNAFFECTED
        if before is None or after is None:
            return UNAFFECTED
        used = trees.relations_in(before)
        tables = [table for table in self.reordered if table.oid in used] or self.reordered
        was, now = self._sides
        if was.assignments(before) != now.assignments(after):
            return _changes("writes", tables)
        if was.pairings(before) != now.pairings(after):
            return _changes("pairs", tables)
        has_records = in_records or any(table.oid in used for table in self.reordered)
        whole_rows = self._of_whole_rows(pair, output, tables, has_records=has_records)
        return worst([self._of_outputs(before, after, output, tables), *whole_rows])

    def _of_outputs(
        self, before: Node, after: Node, output: OutputTarget, tables: list[Relation]
    ) -> Assessment:
        was, now = self._sides
        filled = self._filled_row(output)
        if filled and filled.qualified in self._now:
            types = [type_of(entry.get("expr")) for entry in trees.outputs(before)]
            if types == [filled.type_oid]:
                return UNAFFECTED
            old, new = _fields(was, before), _fields(now, after)
            if len(old) == 1 and types[0] in _RECORDS:  # whose fields the tree does not show
                return _doubt([filled]) if filled in self.reordered else UNAFFECTED
            if len(old) == 1 and output.fragment and output.fragment.kind == "expression":
                return UNAFFECTED  # as NULL is
            is_same = was.filling(filled, old) == now.filling(self._now[filled.qualified], new)
            return UNAFFECTED if is_same else _changes("fills", tables)
        if output.to in ("row", "nowhere"):
            return UNAFFECTED
        taken = len(output.types) or None
        old, new = (
            list(filter(None, side.outputs(tree, (tree,))[:taken]))
            for side, tree in ((was, before), (now, after))
        )
        if old == new:
            return UNAFFECTED
        if output.to == "client":
            names = first_few(table.qualified for table in tables)
            return Assessment("changes", message("returns_columns_in_other_order", tables=names))
        return _changes("fills" if output.fragment else "copies", tables)

    def _filled_row(self, output: OutputTarget) -> Relation | None:
        """The relation whose row type the function returns, or the variable has."""
        fragment, builder = output.fragment, output.scope_builder
        if not (fragment and builder):
            return None
        if fragment.returned and (routine := builder.code.routine):
            return builder.table or self._sides[0].relation_of(routine.returns)
        fetches = (step for step in builder.code.fragments if step.source is fragment)
        step = next((step for step in (fragment, *fetches) if step.assigns), None)
        if step is None or len(step.assigns) > 1:
            return None
        [name] = step.assigns
        if name in ("new", "old") and builder.table:
            return builder.table
        declared = {v.name: v.type for block in step.scope for v in block.variables}
        path = [t.name for t in tokenize(declared.get(name, "")) if t.name and t.key != "rowtype"]
        relations = (r for r in self._before.relations.values() if r.kind != "S")
        named = (r for r in relations if path in ([r.name], [r.schema, r.name]))
        return max(named, key=lambda relation: relation in self.reordered, default=None)

    @cached_property
    def _row_types(self) -> set[int]:
        """Those whose text has the values in another order now."""
        schema, types = self._before, set[int]()
        grown = {table.type_oid for table in self.reordered}
        while grown:
            types |= grown
            holders = (
                r for r in schema.relations.values() for a in r.attributes if a.type_oid in grown
            )
            arrays = {each.oid for each in schema.types.values() if each.inner in grown}
            grown = (arrays | {relation.type_oid for relation in holders}) - types
        return types

    def _of_whole_rows(
        self, pair: Pair, output: OutputTarget, tables: list[Relation], *, has_records: bool
    ) -> Iterator[Assessment]:
        """A row's text has no names in it, whether it is printed or read."""
        tree, is_from_client = pair.before.tree, pair.context.frame is None
        assert tree
        printed = [e.get("expr") for e in trees.outputs(tree) if output.to in ("client", "text")]
        printed = [] if self._filled_row(output) else printed
        ordered: list[Node] = []
        for node in walk(pair.before.rewritten):
            function = self._before.function_names.get(trees.function_of(node))
            arguments = [a.get("expr") if a.tag == "TARGETENTRY" else a for a in node.children]
            if node.tag == "COERCEVIAIO":
                printed += [node, *arguments]
            elif function in _PRINTING:
                printed += arguments
            elif function in _KEEPING_ORDER:
                ordered += arguments
            elif (node.tag == "CONST" and not node.flag("constisnull")) or (
                node.tag == "PARAM" and is_from_client and not node.number("paramkind")
            ):
                printed.append(node)
            elif node.tag == "QUERY":
                keys = {clause.number("tleSortGroupRef") for clause in node.items("sortClause")}
                entries = node.items("targetList")
                ordered += [e.get("expr") for e in entries if e.number("ressortgroupref") in keys]
        if any(type_of(node) in self._row_types for node in printed):
            yield _changes("prints", tables)
        doubtful = {*self._row_types, *(_RECORDS if has_records else ())}
        if any(type_of(n) in doubtful and n.tag != "ROWEXPR" for n in (*printed, *ordered)):
            yield _doubt(tables)


def _fields(side: Positions, tree: Node) -> list[Source]:
    """A lone `ROW(…)` fills a row as its values would."""
    values = [entry.get("expr") for entry in trees.outputs(tree)]
    if [value.tag for value in values] == ["ROWEXPR"]:
        return [side.source(value, (tree,)) for value in values[0].items("args")]
    return side.outputs(tree, (tree,))


def _changes(how: str, tables: list[Relation]) -> Assessment:
    names = first_few(table.qualified for table in tables)
    return Assessment("changes", message("depends_on_column_order", how=how, tables=names))


def _doubt(tables: list[Relation]) -> Assessment:
    names = first_few(table.qualified for table in tables)
    reason = message("depends_on_column_order", how="may", tables=names)
    return Assessment("unknown", reason, cleared_by=BY_ROWS)
