"""Tell an application's logged statements from those of Rehearsal, pg_dump and monitoring."""

import re
from collections.abc import Set

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.redaction.literals import parse_normalised
from rehearsal_pipeline.sql.syntax import index_of, strings
from rehearsal_pipeline.sql.tokens import body_of, identifiers, opening, tokenize

MARK = "/* rehearsal */"
_OF_A_TOOL = re.compile(
    r"""DO\ \$rehearsal_*\$  # each block of Rehearsal's scripts, whoever runs them
    | CREATE\ VIEW\ "[^\n]*_compat(_\d+)?"[^\n]*\ AS\r?\nSELECT\r?\n
    | DECLARE\ _pg_dump_cursor\b
    | SELECT\ last_value,\ is_called\ FROM\ [^\s]+\Z""",
    re.VERBOSE,
)
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
_RUNS_SQL = re.compile(r"(query|table|schema|database)_to_xml\w*|ts_stat")


def marked(statement: str) -> str:
    """Put Rehearsal's mark inside each query, since the log may drop a comment that precedes
    one."""
    if opening(statement)[0] == "do" and (body := body_of(statement)) and body.text[0] == "$":
        start = body.start + body.text.index("$", 1) + 1
        return apply_edits(statement, [Edit(start, start + len(body.value), marked(body.value))])
    verbs = (token for token in tokenize(statement) if token.key in ("select", "from", "table"))
    return apply_edits(statement, [Edit(verb.end, verb.end, f" {MARK}") for verb in verbs])


def is_of_a_tool(text: str) -> bool:
    """Whether Rehearsal or pg_dump wrote it."""
    return MARK in text or bool(_OF_A_TOOL.match(text))


def uses_own_objects(shape: str, relations: Set[str], code: Set[str], overloads: Set[str]) -> bool:
    """False if it uses only what PostgreSQL brings, as a look at the system catalogs does.

    The sets are the names of the database's own objects. `overloads` are PostgreSQL's names too.
    """
    names = identifiers(shape)
    if names & relations and not any(n.startswith("pg_") or n in _SYSTEM_SCHEMAS for n in names):
        return True
    tree = parse_normalised(shape)
    if tree is None:
        return True
    nodes = index_of(tree)
    defined = {cte.ctename for cte in nodes[pb.CommonTableExpr]} - relations
    if isinstance(tree, pb.SelectStmt) and tree.with_clause.recursive:  # these hide any table
        defined |= {cte.common_table_expr.ctename for cte in tree.with_clause.ctes}
    tables = [
        table for table in nodes[pb.RangeVar] if table.schemaname or table.relname not in defined
    ]
    for table in (table for table in tables if table.schemaname not in _SYSTEM_SCHEMAS):
        if table.relname in relations or not table.relname.startswith("pg_"):
            return True
    used = [strings(call.funcname) for call in nodes[pb.FuncCall]]
    used += [strings(call.funccall.funcname) for call in [tree] if isinstance(call, pb.CallStmt)]
    if any(_RUNS_SQL.fullmatch(name[-1]) for name in used):
        return True
    used += [strings(kind.names) for kind in nodes[pb.TypeName]]
    used += [strings(operation.name) for operation in nodes[pb.A_Expr]]
    own = code if tables else code | overloads
    return any(name and name[0] != "pg_catalog" and name[-1] in own for name in used)
