"""Weaker forms of a statement, for when the sandbox lacks something that it needs."""

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import character_offset
from rehearsal_pipeline.sql.syntax import deparse, find, try_parse, unwrap
from rehearsal_pipeline.sql.tokens import tokenize


def without_element(sql: str, position: int | None) -> str | None:
    """A CREATE TABLE without the type, default or check at which PostgreSQL stopped."""
    tree = try_parse(sql)
    if not isinstance(tree, pb.CreateStmt) or position is None:
        return None
    elements = [unwrap(node) for node in tree.table_elts]
    before = [e for e in elements if character_offset(sql, getattr(e, "location", 0)) <= position]
    if not before:
        return None
    element = before[-1]
    if not isinstance(element, pb.ColumnDef):
        del tree.table_elts[len(before) - 1]
        return deparse(create_stmt=tree)
    reached = [
        index
        for index, node in enumerate(element.constraints)
        if character_offset(sql, node.constraint.location) <= position
    ]
    if reached:
        del element.constraints[reached[-1]]
    else:
        text = pb.TypeName(names=[pb.Node(string=pb.String(sval="text"))], typemod=-1)
        if element.type_name.names == text.names:
            return None
        element.type_name.CopyFrom(text)
    return deparse(create_stmt=tree)


def unfiltered_publication(sql: str) -> str | None:
    """A publication with no row filter, so that a superuser evaluates none of the source's code."""
    tree = try_parse(sql)
    if not isinstance(tree, pb.CreatePublicationStmt | pb.AlterPublicationStmt):
        return None
    for table in list(find(tree, pb.PublicationTable)):
        table.ClearField("where_clause")
    if isinstance(tree, pb.CreatePublicationStmt):
        return deparse(create_publication_stmt=tree)
    return deparse(alter_publication_stmt=tree)


def without_output(sql: str, position: int | None) -> str | None:
    """A CREATE VIEW without the column, merely passed on, at which PostgreSQL stopped."""
    tree = try_parse(sql)
    if not isinstance(tree, pb.ViewStmt | pb.CreateTableAsStmt) or position is None:
        return None
    for query in find(tree, pb.SelectStmt):
        for output in (node.res_target for node in query.target_list):
            here = character_offset(sql, output.location) == position
            # Without the column, DISTINCT would merge rows that differ in it.
            if here and output.val.HasField("column_ref") and not query.distinct_clause:
                return _without_item(sql, position) if len(query.target_list) > 1 else None
    return None


def _without_item(sql: str, start: int) -> str:
    tokens = tokenize(sql)
    first = next(index for index, token in enumerate(tokens) if token.start == start)
    after = next(i for i in range(first, len(tokens)) if tokens[i].key in (",", "from"))
    if tokens[after].key == ",":
        return sql[:start] + sql[tokens[after + 1].start :]
    return sql[: tokens[first - 1].start] + sql[tokens[after - 1].end :]
