"""Where a statement hands a value on: through casts, subqueries, calls and tables that it makes."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Pair, Resolution
from rehearsal_pipeline.impact.resolve.trees import Scope, type_of
from rehearsal_pipeline.impact.types.expressions.formulas import integer_of
from rehearsal_pipeline.impact.types.expressions.sinks import Sink
from rehearsal_pipeline.sandbox.schema import Routine, Schema
from rehearsal_pipeline.sql.statements import call_arguments
from rehearsal_pipeline.sql.tokens import opening, tokenize
from rehearsal_pipeline.sql.tree import Node, walk

Arguments = dict[int, Sink]  # by their place among all of a routine's parameters, from 1

_EXPRESSION = 4  # SubLinkType
_FROM_ROW_ASSIGNMENT = 3  # ParamKind, of SET (a, b) = (SELECT ...)
_CAST_FORMATS = ("funcformat", "relabelformat", "coerceformat", "coercionformat")
_EXPLICIT, _IMPLICIT = 1, 2  # CoercionForm
_TYPMODS = ("vartypmod", "paramtypmod", "resulttypmod")
_BEFORE_A_NAME = ("temp", "temporary", "unlogged", "table", "if", "not", "exists", "pg_temp", ".")


def given_to(sink: Sink, base: int | None = None) -> Iterator[Sink]:
    """The expressions that a place of type `base` is given, before they are made to fit it."""
    pending = [(sink.node, sink.scope)]
    if sink.number:
        pending = trees.producers(sink.node, sink.scope, sink.number)
    while pending:
        node, scope = pending.pop(0)
        while _cast_format(node) == _IMPLICIT or (
            _cast_format(node) == _EXPLICIT and type_of(node) == base
        ):
            node = _operand(node)
        if behind := _behind(node, scope):
            pending += behind
        else:
            yield Sink("value", node, scope)


def casts_in(tree: Node) -> Iterator[tuple[Node, Sink]]:
    """Those that are written out, and those that fit a value to a field, each with its operand."""
    for node, scope in trees.scoped(tree):
        fields = node.items("args" if node.tag == "ROWEXPR" else "newvals")
        casts = [node] if _cast_format(node) == _EXPLICIT else fields
        yield from ((c, Sink("value", _operand(c), scope)) for c in casts if _cast_format(c))


def typmod_of(node: Node) -> int:
    if node.tag == "FUNCEXPR" and _cast_format(node) and node.items("args")[1:]:
        return integer_of(node.items("args")[1])
    return next((node.number(name) for name in _TYPMODS if name in node.fields), -1)


def calls_in(resolution: Resolution, schema: Schema) -> Iterator[tuple[Routine, Arguments]]:
    tree = resolution.tree
    for node, scope in trees.scoped(tree):
        routine = schema.routines.get(trees.function_of(node))
        if routine and node.tag in ("FUNCEXPR", "OPEXPR"):
            yield routine, arguments_of(node, scope, routine)
    if tree is None or opening(resolution.sql)[0] != "call":
        return
    # The tree of a CALL is that of a query which lists its arguments.
    for routine in (r for r in schema.routines.values() if r.is_procedure):
        numbers = {argument.name: n for n, argument in enumerate(routine.arguments, 1)}
        for written in call_arguments(resolution.sql, routine.name)[:1]:
            arguments = {}
            for n, tokens in enumerate(written[: len(routine.arguments)], 1):
                is_named = len(tokens) > 2 and tokens[1].key == "=>"
                number = numbers.get(tokens[0].name or "", n) if is_named else n
                arguments[number] = Sink("value", tree, (tree,), n)
            yield routine, arguments


def arguments_of(call: Node, scope: Scope, routine: Routine) -> Arguments:
    inputs = [n for n, argument in enumerate(routine.arguments, 1) if argument.is_input]
    arguments = {}
    for index, node in enumerate(call.items("args")):
        if node.tag == "NAMEDARGEXPR":
            arguments[inputs[node.number("argnumber")]] = Sink("value", node.get("arg"), scope)
        else:
            arguments[inputs[index]] = Sink("value", node, scope)
    return arguments


def just_written(var: Node, scope: Scope) -> list[Sink]:
    """What the statement itself gives a column that it reads in EXCLUDED or RETURNING."""
    query = (home := trees.entry_of(var, scope)[1])[-1]
    conflict = query.get("onConflict")
    is_excluded = conflict and conflict.number("exclRelIndex") == var.number("varno")
    is_returned = query.number("resultRelation") == var.number("varno") and var in walk(
        query.items("returningList")
    )
    entries = query.items("targetList") if is_excluded or is_returned else []
    return [
        Sink("value", entry.get("expr"), home)
        for entry in entries
        if entry.number("resno") == var.number("varattno")
    ]


def made_by(sql: str) -> str | None:
    """The table or view that a statement creates."""
    names = [token.name or token.key for token in tokenize(sql)]
    marks = {"create": ("table", "view"), "select": ("into",)}.get(opening(sql)[0], ())
    start = next((index + 1 for index, name in enumerate(names) if name in marks), len(names))
    return next((name for name in names[start:] if name not in _BEFORE_A_NAME), None)


def maker_of(entry: Node, pair: Pair) -> str | None:
    """The earlier statement that created a table, whose id differs each time that it is run."""
    names = [token.name for token in tokenize(pair.after.sql) if token.key != "as"]
    alias = entry.get("eref").text("aliasname")
    tables = {alias}
    if entry.get("alias"):
        tables = {names[index - 1] for index, name in enumerate(names) if name == alias}
    return next((sql for sql in pair.context.prelude if made_by(sql) in tables - {None}), None)


def _cast_format(node: Node) -> int | None:
    form = next((node.number(name) for name in _CAST_FORMATS if name in node.fields), None)
    return form if form in (_EXPLICIT, _IMPLICIT) else None


def _operand(cast: Node) -> Node:
    operand: Node = cast.get("arg") or cast.items("args")[0]
    return operand


def _behind(node: Node, scope: Scope) -> list[tuple[Node, Scope]]:
    """The expressions that this one only hands on."""
    if node.tag == "COALESCEEXPR":
        return [(argument, scope) for argument in node.items("args")]
    if element := node.get("refassgnexpr"):
        return [(element, scope)]
    if node.tag == "SUBLINK" and node.number("subLinkType") == _EXPRESSION:
        return trees.producers(node.get("subselect"), (*scope, node.get("subselect")), 1)
    if node.tag == "PARAM" and node.number("paramkind") == _FROM_ROW_ASSIGNMENT:
        link, number = divmod(node.number("paramid"), 1 << 16)
        queries = [n.get("subselect") for n in walk(scope[-1]) if n.number("subLinkId") == link]
        return trees.producers(queries[0], (*scope, queries[0]), number)
    if node.tag != "VAR" or node.number("varattno") < 1:
        return []
    entry, number, home = trees.base_entry(node, scope)
    if entry.number("rtekind") == trees.VALUES:
        return [(row[number - 1], home) for row in entry.items("values_lists")]
    inner = None if entry.flag("self_reference") else trees.inner_query(entry, home)
    return trees.producers(*inner, number) if inner else []
