"""The places where a statement's values take effect: what it keeps, sorts, groups and stores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.sql.tree import Node, walk

Kind = Literal["condition", "order", "group", "value", "written", "output"]
_CONDITIONS = ("quals", "havingQual", "mergeJoinCondition", "aggfilter", "onConflictWhere", "qual")
_KEYS: dict[str, Kind] = {
    "sortClause": "order",
    "orderClause": "order",
    "aggorder": "order",
    "groupClause": "group",
    "distinctClause": "group",
    "partitionClause": "group",
    "aggdistinct": "group",
}


@dataclass(frozen=True)
class Sink:
    kind: Kind
    node: Node  # an expression, or with `number` a query
    scope: Scope
    number: int | None = None
    column: tuple[int, int] | None = None  # that it is written to


def sinks_in(tree: Node) -> Iterator[Sink]:
    """In an order that depends on the text alone, so that two resolutions of it line up."""
    for number in range(1, len(trees.outputs(tree)) + 1):
        yield Sink("output", tree, (tree,), number)
    for node, scope in trees.scoped(tree):
        for name in _CONDITIONS:
            yield from (Sink("condition", part, scope) for part in _conjuncts(node.get(name)))
        yield from _keys(node, scope)
        yield from _writes(node, scope)
        for name in ("limitCount", "limitOffset", "funcexpr"):
            if isinstance(node.get(name), Node):
                yield Sink("value", node.get(name), scope)
        if node.tag == "INFERENCEELEM":
            yield Sink("group", node.get("expr"), scope)


def _conjuncts(node: object) -> Iterator[Node]:
    if isinstance(node, Node) and node.tag == "BOOLEXPR" and node.get("boolop") == "and":
        for part in node.items("args"):
            yield from _conjuncts(part)
    elif isinstance(node, Node):
        yield node


def _keys(node: Node, scope: Scope) -> Iterator[Sink]:
    query = scope[-1]
    is_set = node is query and node.get("setOperations")
    if is_set and not all(n.flag("all") for n in walk(is_set) if n.tag == "SETOPERATIONSTMT"):
        yield from (Sink("group", node, scope, e.number("resno")) for e in trees.outputs(node))
    entries = node.items("args") if node.tag == "AGGREF" else query.items("targetList")
    for name, kind in _KEYS.items():
        for key in node.items(name):
            wanted = key.number("tleSortGroupRef")
            entry = next(e for e in entries if e.number("ressortgroupref") == wanted)
            if is_set:
                yield Sink(kind, node, scope, entry.number("resno"))
            else:
                yield Sink(kind, entry.get("expr"), scope)


def _writes(node: Node, scope: Scope) -> Iterator[Sink]:
    query = scope[-1]
    if not query.number("resultRelation"):
        return
    table = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
    for entry in (*node.items("targetList"), *node.items("onConflictSet")):
        column = None if entry.flag("resjunk") else (table, entry.number("resno"))
        if entry.get("expr").tag != "SETTODEFAULT":
            yield Sink("written", entry.get("expr"), scope, column=column)
