"""Find the columns that a query hands on and nothing uses, as `SELECT *` in a subquery does."""

from collections.abc import Callable, Sequence

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.trees import Scope
from rehearsal_pipeline.sql.tree import Node, walk

_ONLY_THROUGH_USE = ("joinaliasvars", "exclRelTlist")


def moot_parts(tree: Node, lost: set[tuple[int, int]], rows: dict[int, int]) -> list[Node]:
    """What concerns a lost column alone: a value for it, and its part in comparing NEW with OLD.

    `rows` has the table of each row type.
    """

    def is_lost_field(node: Node) -> bool:
        row = node.get("arg") if node.tag == "FIELDSELECT" else None
        return bool(
            row
            and row.tag == "PARAM"
            and (rows.get(row.number("paramtype")), node.number("fieldnum")) in lost
        )

    moot = []
    for node in walk(tree):
        if node.tag == "QUERY" and node.number("resultRelation"):
            table = node.items("rtable")[node.number("resultRelation") - 1].number("relid")
            moot += [e for e in node.items("targetList") if (table, e.number("resno")) in lost]
        elif node.tag in ("OPEXPR", "DISTINCTEXPR") and all(map(is_lost_field, node.items("args"))):
            moot.append(node)
    return moot


def unused_outputs(
    tree: Node, is_wanted: Callable[[Node], bool], moot: Sequence[Node] = ()
) -> set[int]:
    """The ids of their entries, and of `moot`. `is_wanted` is asked about the outermost outputs."""
    nodes = list(trees.scoped(tree))
    fixed = {
        id(node.get("subselect"))
        for node, _ in nodes
        if node.tag == "SUBLINK" and node.number("subLinkType") != 0  # but EXISTS
    }
    unused: dict[int, tuple[Node, Scope]] = {}
    for query, scope in nodes:
        if query.tag == "QUERY":
            merges = any(
                not n.flag("all") for n in walk(query.get("setOperations")) if "all" in n.fields
            )
            if query.get("setOperations") and (merges or id(query) in fixed):
                fixed |= {id(query), *(id(arm.get("subquery")) for arm in query.items("rtable"))}
            for entry in [] if id(query) in fixed else trees.outputs(query):
                is_bare = entry.get("expr").tag in ("VAR", "FIELDSELECT")
                if is_bare and not entry.number("ressortgroupref"):
                    unused[id(entry)] = entry.get("expr"), scope

    def use_output(query: Node, scope: Scope, number: int) -> None:
        entries = trees.outputs(query)[number - 1 : number]
        if query.get("setOperations"):
            for entry in entries:
                unused.pop(id(entry), None)
            for arm in filter(None, (trees.inner_query(e, scope) for e in query.items("rtable"))):
                use_output(*arm, number)
        elif entries and id(entries[0]) in unused:
            use_all(*unused.pop(id(entries[0])))

    def use_all(expression: Node, scope: Scope) -> None:
        for node, inner in trees.scoped(expression, scope):
            if node.tag == "VAR":
                use(node, inner)

    def use(var: Node, scope: Scope) -> None:
        entry, home = trees.entry_of(var, scope)
        whole = range(1, len(trees.column_names(entry)) + 1)
        for number in [var.number("varattno")] if var.number("varattno") else whole:
            if behind := trees.alias_target(entry, number):
                use_all(behind, home)
            elif number > 0 and (inner := trees.inner_query(entry, home)):
                use_output(*inner, number)

    waiting = {id(node) for expression, _ in unused.values() for node in walk(expression)}
    waiting |= {
        id(n)
        for node, _ in nodes
        for name in _ONLY_THROUGH_USE
        for n in walk(node.fields.get(name))
    }
    waiting |= {id(node) for node in walk(list(moot))}
    for node, scope in nodes:
        if node.tag == "VAR" and id(node) not in waiting:
            use(node, scope)
        elif node.tag == "QUERY" and node.get("setOperations"):
            for entry in (e for e in trees.outputs(node) if e.number("ressortgroupref")):
                use_output(node, scope, entry.number("resno"))
    for number, entry in enumerate(trees.outputs(tree), 1):
        if is_wanted(entry):
            use_output(tree, (tree,), number)
    return {*unused, *map(id, moot)}
