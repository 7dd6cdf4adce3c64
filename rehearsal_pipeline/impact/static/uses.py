"""How a statement uses the column, and where."""

from collections.abc import Iterator
from typing import Any

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.model.records.impact import Usage
from rehearsal_pipeline.sql.tokens import tokenize
from rehearsal_pipeline.sql.tree import Node, nodes_in, walk

Uses = Iterator[tuple[Usage, int]]


def uses_in(resolution: Resolution, target: Target, role: Usage = "shown") -> Uses:
    """Each use with its offset. `role` is what the statement's own output is used for."""
    finder = _Finder(resolution, target)
    if resolution.tree:
        return finder.query(resolution.tree, (), role)
    named = (token for token in finder.tokens if token.name == target.old)
    keys = [token.key for token in finder.tokens]
    how: Usage = "written" if "from" in keys else "shown"
    return ((how, token.start) for token in named if keys[0] == "copy")


class _Finder:
    def __init__(self, resolution: Resolution, target: Target) -> None:
        self.resolution, self.target = resolution, target
        self.tokens = tokenize(resolution.sql)

    def query(self, query: Node, outer: Scope, role: Usage | None) -> Uses:
        """With no role, the outputs count only where an outer query uses them."""
        scope = (*outer, query)
        for cte in query.items("cteList"):
            yield from self.query(cte.get("ctequery"), scope, None)
        for entry in query.items("rtable"):
            if entry.number("rtekind") == trees.SUBQUERY:
                arm = role if query.get("setOperations") else None
                yield from self.query(entry.get("subquery"), scope, arm)
            yield from self.expression(entry.get("functions"), scope, "shown")
        for entry in [] if query.get("setOperations") else trees.outputs(query):
            passed_on = role is None and trees.uncast(entry.get("expr")).tag == "VAR"
            if not passed_on:
                yield from self.expression(entry, scope, role or "shown")
        yield from self.conditions(query.get("jointree"), scope)
        yield from self.expression(query.get("havingQual"), scope, "filtered")
        yield from self.expression(query.get("mergeJoinCondition"), scope, "joined")
        yield from self.sorting(query, scope)
        if query.number("resultRelation"):
            yield from self.writing(query, scope)

    def conditions(self, node: Node | None, scope: Scope) -> Uses:
        if node is None or node.tag not in ("FROMEXPR", "JOINEXPR"):
            return
        for part in (*node.items("fromlist"), node.get("larg"), node.get("rarg")):
            yield from self.conditions(part, scope)
        keyword = "natural" if node.flag("isNatural") else "using"
        for how, offset in self.expression(node.get("quals"), scope, "filtered"):
            yield how, offset if offset >= 0 else self.locate(0, keyword)

    def sorting(self, query: Node, scope: Scope) -> Uses:
        clauses: list[tuple[Usage, str, list[Node]]] = [
            ("grouped", "group", query.items("groupClause")),
            ("grouped", "distinct", query.items("distinctClause")),
            ("ordered", "order", query.items("sortClause")),
        ]
        for window in query.items("windowClause"):
            clauses.append(("grouped", "partition", window.items("partitionClause")))
            clauses.append(("ordered", "order", window.items("orderClause")))
        entries = {e.number("ressortgroupref"): e for e in query.items("targetList")}
        for usage, keyword, items in clauses:
            for entry in (entries[item.number("tleSortGroupRef")] for item in items):
                for how, offset in self.expression(entry, scope, usage):
                    # An item that repeats an output has only that output's location.
                    own = entry.flag("resjunk") or keyword == "distinct"
                    if how == usage:
                        yield how, offset if own else self.locate(offset, keyword)

    def writing(self, query: Node, scope: Scope) -> Uses:
        table = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
        conflict = query.get("onConflict")
        assignments = list(query.items("targetList"))
        for action in query.items("mergeActionList"):
            assignments += action.items("targetList")
            yield from self.expression(action.get("qual"), scope, "filtered")
        if conflict:
            assignments += conflict.items("onConflictSet")
            yield from self.expression(conflict.get("arbiterElems"), scope, "joined")
            yield from self.expression(conflict.get("onConflictWhere"), scope, "filtered")
        for entry in assignments:
            if (table, entry.number("resno")) in self.target.columns:
                yield "written", self.locate(0, "set", "insert")
            else:
                yield from self.expression(entry, scope, "shown")

    def expression(self, value: Any, scope: Scope, usage: Usage) -> Uses:
        for node in nodes_in(value):
            if node.tag == "QUERY":
                yield from self.query(node, scope, usage)
            elif node.tag == "VAR":
                yield from self.variable(node, scope, usage)
            elif node.tag == "SUBLINK":
                matched = node.get("testexpr") is not None
                inner: Usage = "joined" if matched else usage
                yield from self.expression(node.get("testexpr"), scope, inner)
                exists = node.number("subLinkType") == 0
                yield from self.query(node.get("subselect"), scope, None if exists else inner)
            elif node.tag in ("AGGREF", "WINDOWFUNC"):
                for argument in node.items("args"):
                    sorts = argument.flag("resjunk")
                    yield from self.expression(
                        argument, scope, "ordered" if sorts else "aggregated"
                    )
                yield from self.expression(node.get("aggfilter"), scope, "filtered")
            else:
                joins = usage == "filtered" and node.tag == "OPEXPR" and _spans_tables(node)
                children = list(node.fields.values())
                yield from self.expression(children, scope, "joined" if joins else usage)

    def variable(self, var: Node, scope: Scope, usage: Usage) -> Uses:
        entry, home = trees.entry_of(var, scope)
        number = var.number("varattno")
        if entry.number("rtekind") == trees.GROUP:
            yield from self.expression(trees.alias_target(entry, number), home, usage)
        elif trees.origins(var, scope) & self.target.columns or (
            number == 0 and var.number("vartype") in self.target.row_types
        ):
            yield usage, self.resolution.offset(var)

    def locate(self, start: int, *keywords: str) -> int:
        """The column's name after the next keyword, or else that keyword."""
        later = [token for token in self.tokens if token.start >= start]
        at = next((i for i, token in enumerate(later) if token.key in keywords), 0)
        named = (token for token in later[at:] if token.name == self.target.old)
        return next(named, later[at] if later else self.tokens[0]).start


def _spans_tables(comparison: Node) -> bool:
    sides = [
        {
            (var.number("varlevelsup"), var.number("varno"))
            for var in walk(argument)
            if var.tag == "VAR"
        }
        for argument in comparison.items("args")
        if not any(node.tag == "QUERY" for node in walk(argument))
    ]
    return len(sides) == 2 and all(sides) and sides[0] != sides[1]
