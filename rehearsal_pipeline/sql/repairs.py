"""Weaker forms of a statement, for when the sandbox lacks something that it needs."""

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.edits import character_offset
from rehearsal_pipeline.sql.syntax import deparse, find, try_parse, unwrap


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
