"""Types and expressions that users write into a request, held to being only that."""

from collections.abc import Callable
from itertools import pairwise

from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.code.references import References
from rehearsal_pipeline.sql.edits import Edit, apply_edits
from rehearsal_pipeline.sql.syntax import is_type_name, try_parse
from rehearsal_pipeline.sql.tokens import source_of, split_at, tokenize

_SELECT = "SELECT "


def bare(text: str) -> str:
    """The text on one line where it can be, without comments or a closing semicolon."""
    tokens = tokenize(text)
    tokens = tokens[:-1] if tokens and tokens[-1].key == ";" else tokens
    gaps = pairwise(tokens)
    edits = [Edit(a.end, b.start, " ") for a, b in gaps if a.end < b.start]
    return apply_edits(text[: tokens[-1].end], edits)[tokens[0].start :] if tokens else ""


def is_expression(text: str) -> bool:
    """Whether the text is one expression: its brackets balance, and no clause follows it."""
    forms = (f"ALTER TABLE t ALTER c SET DEFAULT {text}", f"SELECT ({text}) AS c")
    statement, query = map(try_parse, forms)
    return isinstance(statement, pb.AlterTableStmt) and len(statement.cmds) == 1 and bool(query)


def is_select(text: str) -> bool:
    tree = try_parse(text)
    return isinstance(tree, pb.SelectStmt) and not tree.HasField("into_clause")


def is_column_type(text: str) -> bool:
    """Whether the text is a type, with or without COLLATE."""
    kind, *collations = split_at(tokenize(text), "collate")
    named = (
        all(t.name or t.key == "." for t in tokens) and 0 < len(tokens) < 4 for tokens in collations
    )
    return is_type_name(source_of(text, kind)) and len(collations) < 2 and all(named)


def columns_in(expression: str) -> set[str]:
    return {column.last.name or "*" for column in References(_SELECT + expression).columns}


def with_columns(expression: str, spelled: Callable[[str], str]) -> str:
    """The expression with each column replaced by the SQL that `spelled` gives for its name."""
    sql = _SELECT + expression
    edits = (
        Edit(column.start, column.last.end, spelled(column.last.name or "*"))
        for column in References(sql).columns
    )
    return apply_edits(sql, edits).removeprefix(_SELECT)


def is_cast_column(expression: str) -> bool:
    """Whether the expression is a column with nothing but casts around it."""
    node = try_parse(_SELECT + expression).target_list[0].res_target.val
    while node.HasField("type_cast"):
        node = node.type_cast.arg
    return bool(node.HasField("column_ref"))


def name_parts(text: str, most: int) -> list[str]:
    """Split a dotted name. Its parts keep their letter case, unless quotes show that it is SQL."""
    tokens = tokenize(text)
    names = [token.name for token in tokens[::2] if token.name]
    dotted = len(tokens) == 2 * len(names) - 1 and all(t.key == "." for t in tokens[1::2])
    if dotted and len(names) <= most and any(token.kind == "quoted" for token in tokens):
        return names
    return text.split(".", most - 1)
