"""The inverse of a USING clause, for the few that have one."""

from typing import Any

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.names import literal
from rehearsal_pipeline.sql.syntax import try_parse

_FUNCTIONS = {
    "to_timestamp": "extract(epoch FROM {})",
    "to_json": "({} #>> '{{}}')",
    "to_jsonb": "({} #>> '{{}}')",
}


def inverse_of(using: str, column: str, value: str) -> str | None:
    """What gives the column's old value, where `value` is the expression for its new one."""
    tree = try_parse(f"SELECT {using}")
    if not isinstance(tree, pb.SelectStmt) or len(tree.target_list) != 1:
        return None
    return _inverse(tree.target_list[0].res_target.val, column, value)


def _inverse(node: Any, column: str, value: str) -> str | None:
    kind = node.WhichOneof("node")
    if kind == "column_ref":
        return value if node.column_ref.fields[-1].string.sval == column else None
    if kind == "type_cast":
        return _inverse(node.type_cast.arg, column, value)
    if kind == "a_array_expr" and len(node.a_array_expr.elements) == 1:
        return _inverse(node.a_array_expr.elements[0], column, f"({value})[1]")
    if kind == "a_expr" and node.a_expr.kind == pb.AEXPR_OP:
        operator, number = node.a_expr.name[-1].string.sval, _number(node.a_expr.rexpr)
        if number and operator in ("*", "/"):
            scaled = f"({value}::numeric {'/' if operator == '*' else '*'} {number})"
            return _inverse(node.a_expr.lexpr, column, scaled)
    if kind == "func_call":
        name, arguments = node.func_call.funcname[-1].string.sval, node.func_call.args
        if name in _FUNCTIONS and len(arguments) == 1:
            return _inverse(arguments[0], column, _FUNCTIONS[name].format(value))
        if name == "round" and arguments:
            return _inverse(arguments[0], column, value)
        if name == "timezone" and len(arguments) == 2 and (zone := arguments[0].a_const.sval.sval):
            return _inverse(arguments[1], column, f"({value} AT TIME ZONE {literal(zone)})")
    return None


def _number(node: Any) -> str | None:
    """Other than zero."""
    text = node.a_const.fval.fval or str(node.a_const.ival.ival)
    return text if text.strip("0.") else None
