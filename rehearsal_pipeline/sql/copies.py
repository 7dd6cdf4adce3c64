"""Recognise the statements that copy a column or a table."""

from dataclasses import dataclass
from typing import Any

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.syntax import try_parse
from rehearsal_pipeline.sql.tokens import source_of, split_at, tokenize, top_level


@dataclass(frozen=True)
class Assignment:
    table: str
    column: str
    value: str
    # The column of its WHERE, if that only skips NULLs or filled rows. None for any other WHERE.
    tested: str | None


def assignments_in(sql: str) -> list[Assignment]:
    """Those of an UPDATE that reads no other table."""
    tree = try_parse(sql)
    if not isinstance(tree, pb.UpdateStmt) or tree.from_clause or tree.HasField("with_clause"):
        return []
    tokens = tokenize(sql)
    marks = [i for i, token in top_level(tokens) if token.key in ("set", "where", "returning")]
    clauses = split_at(tokens[marks[0] + 1 : [*marks, len(tokens)][1]], ",")
    return [
        Assignment(tree.relation.relname, name, source_of(sql, clause[2:]), _tested(tree, name))
        for clause in clauses
        if (name := clause[0].name) and clause[1].key == "="
    ]


def _tested(tree: Any, assigned: str) -> str | None:
    if not tree.HasField("where_clause"):
        return ""
    test = tree.where_clause.null_test
    names = [field.string.sval for field in test.arg.column_ref.fields]
    if names and (test.nulltesttype == pb.IS_NULL) == (names[-1] == assigned):
        return str(names[-1])
    return None


def table_copy_in(sql: str) -> tuple[str, str] | None:
    """The names of a table and of its copy, if the statement copies every row and column."""
    tree = try_parse(sql)
    if isinstance(tree, pb.InsertStmt) and not (tree.cols or tree.HasField("on_conflict_clause")):
        copy, query = tree.relation.relname, tree.select_stmt.select_stmt
    elif isinstance(tree, pb.CreateTableAsStmt) and not tree.into.skip_data:
        copy, query = tree.into.rel.relname, tree.query.select_stmt
    else:
        return None
    clauses = {field.name for field, _ in query.ListFields()} - {"limit_option", "op"}
    if clauses != {"target_list", "from_clause"} or len(query.from_clause) != 1:
        return None
    fields = [f for target in query.target_list for f in target.res_target.val.column_ref.fields]
    is_whole = len(query.target_list) == 1 and fields and fields[-1].HasField("a_star")
    source = query.from_clause[0].range_var.relname
    return (source, copy) if is_whole and source else None
