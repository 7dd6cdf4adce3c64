"""What a resolved statement pairs with what, told so that two orders of columns can be compared.

A column is told by where it was before the change, and any other value by its place in the text.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.trees import Scope, type_of
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sql.tree import Node, walk

Place = tuple[int, int]  # a relation's id and a column's number
Source = Hashable | None  # None if it is a column that only one side has
_EXISTS = 0


@dataclass(frozen=True)
class Positions:
    schema: Schema
    places: Mapping[Place, Place]  # of the columns that both sides have

    def relation_of(self, type_oid: int) -> Relation | None:
        row = self.schema.types.get(type_oid)
        return self.schema.relations.get(row.relation) if row else None

    def source(self, node: Node, scope: Scope) -> Source:
        node = trees.uncast(node)
        if node.tag == "FIELDSELECT" and (row := self.relation_of(type_of(node.get("arg")))):
            field = self.places.get((row.oid, node.number("fieldnum")))
            return _all([self.source(node.get("arg"), scope), field])
        if node.tag != "VAR":
            locations = (
                part.number("location") for part in walk(node) if "location" in part.fields
            )
            return "text", min((at for at in locations if at >= 0), default=-1)
        entry, number, home = trees.base_entry(node, scope)
        alias = entry.get("eref").text("aliasname")
        if number < 1 or entry.flag("self_reference"):
            return alias, min(number, 0)
        if inner := trees.inner_query(entry, home):
            return self.output(*inner, number)
        if rows := entry.items("values_lists"):
            return _all(self.source(row[number - 1], home) for row in rows)
        return _all([alias, self._column(entry, number)])

    def _column(self, entry: Node, number: int) -> Source:
        relation = self.schema.relations.get(entry.number("relid"))
        if len(functions := entry.items("functions")) == 1:
            relation = self.relation_of(type_of(functions[0].get("funcexpr")))
        if relation and relation.numbered([number]):
            return self.places.get((relation.oid, number))
        return next(iter(trees.column_names(entry)[number - 1 :]), "")

    def output(self, query: Node, scope: Scope, number: int) -> Source:
        return _all(self.source(*each) for each in trees.producers(query, scope, number))

    def outputs(self, query: Node, scope: Scope) -> list[Source]:
        return [self.output(query, scope, n + 1) for n in range(len(trees.outputs(query)))]

    def filling(self, table: Relation, values: Sequence[Source]) -> set[Hashable]:
        """Each column with the value that it gets from a list."""
        fields = (self.places.get((table.oid, column.number)) for column in table.attributes)
        return set(map(_all, zip(fields, values, strict=False))) - {None}

    def assignments(self, tree: Node) -> set[Hashable]:
        """Each written column with its value."""
        found: set[Hashable] = set()
        for query, scope in trees.scoped(tree):
            if query.tag != "QUERY" or not (index := query.number("resultRelation")):
                continue
            written = query.items("rtable")[index - 1]
            for action in filter(
                None, (query, query.get("onConflict"), *query.items("mergeActionList"))
            ):
                entries = action.items("targetList") or action.items("onConflictSet")
                for entry in (entry for entry in entries if not entry.flag("resjunk")):
                    column = self._column(written, entry.number("resno"))
                    found.add(_all([column, self.source(entry.get("expr"), scope)]))
        return found - {None}

    def pairings(self, tree: Node) -> set[Hashable]:
        """What each name stands for, and what is set side by side, sorted by or put in a row."""
        found = (each for node, scope in trees.scoped(tree) for each in self._paired(node, scope))
        return set(found) - {None}

    def _paired(self, node: Node, scope: Scope) -> Iterator[Source]:
        at = node.number("location")
        if node.tag == "VAR" and at >= 0:
            yield _all([at, self.source(node, scope)])
        elif node.tag in ("OPEXPR", "DISTINCTEXPR") and at >= 0:
            yield _all([at, *(self.source(part, scope) for part in node.items("args"))])
        elif node.tag == "ROWEXPR":
            values = [self.source(part, scope) for part in node.items("args")]
            if table := self.relation_of(type_of(node)):  # it has a value for dropped columns too
                kept = [value for n, value in enumerate(values, 1) if table.numbered([n])]
                yield from self.filling(table, kept)
            else:
                yield at, *filter(None, values)
        elif node.tag == "SUBLINK" and node.number("subLinkType") != _EXISTS:
            query = node.get("subselect")
            yield at, *filter(None, self.outputs(query, (*scope, query)))
        elif node.tag == "QUERY":
            yield from self.outputs(node, scope) if node.get("setOperations") else ()
            yield from self._keys(node, scope)

    def _keys(self, query: Node, scope: Scope) -> Iterator[Source]:
        """As in `ORDER BY 2`."""
        entries = {e.number("ressortgroupref"): e.get("expr") for e in query.items("targetList")}
        names = ["sortClause", "groupClause"] + ["distinctClause"] * query.flag("hasDistinctOn")
        for name in names:
            for place, clause in enumerate(query.items(name)):
                key = self.source(entries[clause.number("tleSortGroupRef")], scope)
                yield _all([name, place, key])


def _all(parts: Iterable[Source]) -> Source:
    listed = tuple(parts)
    return None if None in listed else listed
