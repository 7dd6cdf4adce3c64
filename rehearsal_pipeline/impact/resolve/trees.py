"""Questions about a resolved query tree: what a name is bound to, what is called and written."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rehearsal_pipeline.sql.tree import Node, nodes_in, walk

Scope = tuple[Node, ...]  # the enclosing queries, outermost first

RELATION, SUBQUERY, JOIN, FUNCTION, VALUES, CTE, GROUP = 0, 1, 2, 3, 5, 6, 9  # RTEKind
SELECT, UPDATE, INSERT, DELETE = 1, 2, 3, 4  # CmdType
_EVENTS = {UPDATE: "UPDATE", INSERT: "INSERT", DELETE: "DELETE"}
_CASTS = ("RELABELTYPE", "COERCEVIAIO", "COERCETODOMAIN", "COLLATEEXPR")


def is_entry(node: Node) -> bool:
    return node.tag in ("RTE", "RANGETBLENTRY")


def scoped(value: Any, scope: Scope = ()) -> Iterator[tuple[Node, Scope]]:
    """Every node with the queries around it. A query is inside its own scope."""
    pending = [(node, scope) for node in nodes_in(value)][::-1]
    while pending:
        node, outer = pending.pop()
        inner = (*outer, node) if node.tag == "QUERY" else outer
        yield node, inner
        if node.children:
            pending += [(child, inner) for child in reversed(node.children)]


def entry_of(var: Node, scope: Scope) -> tuple[Node, Scope]:
    """The range table entry that a variable reads, and the scope that holds that entry."""
    home = scope[: len(scope) - var.number("varlevelsup")]
    return home[-1].items("rtable")[var.number("varno") - 1], home


def outputs(query: Node) -> list[Node]:
    entries = query.items(
        "targetList" if query.number("commandType") == SELECT else "returningList"
    )
    return [entry for entry in entries if not entry.flag("resjunk")]


def labels(query: Node) -> list[str | None]:
    return [entry.text("resname") for entry in outputs(query)]


def column_names(entry: Node) -> list[str]:
    return list(entry.get("eref").names("colnames"))


def alias_target(entry: Node, number: int) -> Node | None:
    """The expression behind a column of a join or a grouping, which only pass values through."""
    field = {JOIN: "joinaliasvars", GROUP: "groupexprs"}.get(entry.number("rtekind"))
    behind = entry.items(field)[number - 1] if field and number > 0 else None
    return behind if isinstance(behind, Node) else None


def inner_query(entry: Node, scope: Scope) -> tuple[Node, Scope] | None:
    """The query behind a subquery or CTE entry."""
    if entry.number("rtekind") == SUBQUERY:
        return entry.get("subquery"), (*scope, entry.get("subquery"))
    if entry.number("rtekind") == CTE:
        home = scope[: len(scope) - entry.number("ctelevelsup")]
        for cte in home[-1].items("cteList"):
            if cte.get("ctename") == entry.get("ctename"):
                return cte.get("ctequery"), (*home, cte.get("ctequery"))
    return None


def producers(query: Node, scope: Scope, number: int) -> list[tuple[Node, Scope]]:
    """The expressions behind a query's output column: one for each arm of a set operation."""
    if query.get("setOperations"):
        arms = (inner_query(entry, scope) for entry in query.items("rtable"))
        return [source for arm in arms if arm for source in producers(*arm, number)]
    return [(entry.get("expr"), scope) for entry in outputs(query)[number - 1 : number]]


def uncast(node: Node) -> Node:
    while True:
        if node.tag in _CASTS:
            node = node.get("arg")
        elif node.tag == "FUNCEXPR" and node.number("funcformat") in (1, 2):
            node = node.items("args")[0]
        else:
            return node


def base_entry(var: Node, scope: Scope) -> tuple[Node, int, Scope]:
    """The entry and column number that a variable reads, seen through joins and grouping."""
    entry, home = entry_of(var, scope)
    behind = alias_target(entry, var.number("varattno"))
    if behind and uncast(behind).tag == "VAR":
        return base_entry(uncast(behind), home)
    return entry, var.number("varattno"), home


def origins(node: Node, scope: Scope, depth: int = 0) -> set[tuple[int, int]]:
    """The table columns that an expression hands on unchanged, through any subqueries."""
    node = uncast(node)
    if node.tag != "VAR" or depth > 20:  # a recursive CTE refers to itself
        return set()
    entry, number, home = base_entry(node, scope)
    if entry.number("rtekind") == RELATION:
        return {(entry.number("relid"), number)}
    inner = None if entry.flag("self_reference") or number < 1 else inner_query(entry, home)
    sources = producers(*inner, number) if inner else []
    return {origin for source in sources for origin in origins(*source, depth + 1)}


def function_of(node: Node) -> int:
    for field in ("funcid", "opfuncid", "aggfnoid", "winfnoid"):
        if field in node.fields:
            return node.number(field)
    return 0


def relations_in(trees: Any) -> set[int]:
    return {node.number("relid") for node in walk(trees) if is_entry(node)} - {0}


@dataclass(frozen=True)
class Write:
    """One kind of write to one table."""

    table: int
    event: str
    columns: frozenset[int] | None = None  # that an UPDATE sets; None if not known
    certain: bool = True  # otherwise it happens only for some rows, as a cascade does
    constants: tuple[tuple[int, str], ...] = ()  # column numbers, and the literals that they get
    cascades: bool = False  # of a TRUNCATE


def writes_in(trees: list[Node], spell: Callable[[Node], str | None]) -> Iterator[Write]:
    """`spell` gives the text of a constant."""
    for query in (n for n in walk(trees) if n.tag == "QUERY" and n.number("resultRelation")):
        table = query.items("rtable")[query.number("resultRelation") - 1].number("relid")
        for action in (query, *query.items("mergeActionList")):
            if event := _EVENTS.get(action.number("commandType")):
                entries = action.items("targetList")
                values = ((e.number("resno"), spell(uncast(e.get("expr")))) for e in entries)
                constants = tuple((number, text) for number, text in values if text is not None)
                yield Write(table, event, _assigned(entries), constants=constants)
        conflict = query.get("onConflict")
        if conflict and conflict.items("onConflictSet"):
            yield Write(table, "UPDATE", _assigned(conflict.items("onConflictSet")))


def _assigned(entries: list[Node]) -> frozenset[int]:
    return frozenset(entry.number("resno") for entry in entries if not entry.flag("resjunk"))


def constant_bytes(node: Node) -> bytes | None:
    """The stored form of a constant of variable length, without its header."""
    if node.tag != "CONST" or node.number("constlen") != -1 or node.flag("constisnull"):
        return None
    return bytes(int(atom) & 0xFF for atom in node.fields["constvalue"][2:-1])[4:]


@dataclass(frozen=True)
class StandIn:
    """A view that shows a table's columns unchanged."""

    table: int
    numbers: Mapping[int, int]


_TYPE_FIELDS = (
    *("vartype", "paramtype", "consttype", "funcresulttype", "opresulttype", "aggtype", "wintype"),
    *("resulttype", "row_typeid", "array_typeid", "casetype", "coalescetype", "refrestype"),
    *("minmaxtype", "typeId"),
)


def type_of(node: Node) -> int:
    if node.tag in ("BOOLEXPR", "NULLTEST", "BOOLEANTEST", "SCALARARRAYOPEXPR", "ROWCOMPAREEXPR"):
        return 16
    if node.tag == "SQLVALUEFUNCTION":
        return node.number("type")
    return next((node.number(field) for field in _TYPE_FIELDS if field in node.fields), 0)
