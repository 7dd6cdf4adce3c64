"""The writes that a statement or a DO block spells out, read from its text alone."""

from collections.abc import Iterator
from dataclasses import dataclass

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.files.migration_file import with_inner_statements
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.syntax import deparse, find, strings, try_parse


@dataclass(frozen=True)
class SpelledWrite:
    table: str  # quoted, with its schema only if the text has it
    event: str
    columns: frozenset[str] = frozenset()  # that an UPDATE sets
    tested_for_null: frozenset[str] = frozenset()


def spelled_writes(sql: str) -> Iterator[SpelledWrite]:
    for tree in filter(None, map(try_parse, with_inner_statements(sql))):
        if isinstance(tree, pb.TruncateStmt):
            yield from (SpelledWrite(_name(n.range_var), "TRUNCATE") for n in tree.relations)
        deletes = [tree] if isinstance(tree, pb.DeleteStmt) else find(tree, pb.DeleteStmt)
        yield from (SpelledWrite(_name(delete.relation), "DELETE") for delete in deletes)
        for update in [tree] if isinstance(tree, pb.UpdateStmt) else find(tree, pb.UpdateStmt):
            columns = frozenset(target.res_target.name for target in update.target_list)
            tests = (t for t in find(update, pb.NullTest) if t.nulltesttype == pb.IS_NULL)
            tested = frozenset(
                name for t in tests for name in strings(t.arg.column_ref.fields)[-1:]
            )
            yield SpelledWrite(_name(update.relation), "UPDATE", columns, tested)


def _name(relation: pb.RangeVar) -> str:
    return quote(*filter(None, (relation.schemaname, relation.relname)))


def counting_query(sql: str) -> str | None:
    """A query that counts the rows which an UPDATE or a DELETE of one table alone would meet."""
    tree = try_parse(sql)
    if not isinstance(tree, pb.UpdateStmt | pb.DeleteStmt) or tree.HasField("with_clause"):
        return None
    if tree.from_clause if isinstance(tree, pb.UpdateStmt) else tree.using_clause:
        return None
    query = try_parse("SELECT count(*) FROM t")
    query.from_clause[0].range_var.CopyFrom(tree.relation)
    if tree.HasField("where_clause"):
        query.where_clause.CopyFrom(tree.where_clause)
    return deparse(select_stmt=query)
