"""What each statement of a text reads, returns, makes and removes, going by its syntax alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import postgast
from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.code.plpgsql import read_plpgsql
from rehearsal_pipeline.sql.nesting import is_too_deep_for_sqlglot
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.syntax import TooDeep, Unreadable, parse_all, strings, unwrap

Name = tuple[str, ...]  # as far as it is qualified

# Elsewhere a relation's name is an alias, or something that a statement defines.
_SOURCES = frozenset({"from_clause", "using_clause", "source_relation", "larg", "rarg"})
_WITH_TARGET = (pb.InsertStmt, pb.UpdateStmt, pb.DeleteStmt, pb.MergeStmt, pb.CopyStmt)
_DROPPED = {
    pb.OBJECT_VIEW: "view",
    pb.OBJECT_MATVIEW: "view",
    pb.OBJECT_TABLE: "table",
    pb.OBJECT_FUNCTION: "function",
    pb.OBJECT_TRIGGER: "trigger",
}
_WAREHOUSES = ("duckdb", "snowflake", "bigquery", "databricks", "redshift", "tsql")


@dataclass(frozen=True)
class Output:
    name: str | None  # None for a star, and for an expression without a label
    column: str | None = None  # if it is that column and nothing more


@dataclass(frozen=True)
class Action:
    """Creating, dropping or altering a view, table, function, trigger or column."""

    verb: Literal["create", "drop", "rename", "retype", "comment"]
    kind: str
    name: Name
    to: str = ""
    cascades: bool = False


@dataclass(frozen=True)
class Outline:
    text: str
    error: str | None = None
    relations: tuple[Name, ...] = ()  # whose rows it reads or writes
    outputs: tuple[Output, ...] = ()  # of a query or a view
    actions: tuple[Action, ...] = ()


def outline_script(text: str) -> list[Outline]:
    """Outline each statement of a script, also those inside DO blocks and functions."""
    return [found for statement in script.split(text) for found in _outlines(statement.text)]


@lru_cache(1024)  # the packet's checks run again in the rehearsal
def outline_queries(text: str) -> tuple[Outline, ...]:
    """Outline a user's file, which may have placeholders, psql commands and sqlc's named
    queries."""
    statements = script.split(re.sub(r"(?m)^-- name:", ";--name:", text), inline_data=False)
    return tuple(found for s in statements for found in _outlines(for_server(s.text)))


def outline_foreign(text: str) -> Outline | None:
    """Outline a query in the first warehouse dialect that parses it."""
    import sqlglot
    from sqlglot import exp

    if is_too_deep_for_sqlglot(text):
        return None
    for dialect in _WAREHOUSES:
        try:
            tree = sqlglot.parse_one(text, dialect=dialect)
        except (sqlglot.errors.SqlglotError, RecursionError):
            continue
        if isinstance(tree, exp.Query):
            local = {(cte.alias,) for cte in tree.find_all(exp.CTE)}
            names = (tuple(filter(None, (t.db, t.name))) for t in tree.find_all(exp.Table))
            labelled = (
                isinstance(item, exp.Alias | exp.Column) and not item.is_star and item.output_name
                for item in tree.selects
            )
            return Outline(
                text,
                relations=tuple(name for name in names if name and name not in local),
                outputs=tuple(Output(label or None) for label in labelled),
            )
    return None


def _outlines(sql: str) -> Iterator[Outline]:
    try:
        trees = parse_all(sql)
    except TooDeep:  # it may well be valid
        yield Outline(sql)
        return
    except Unreadable as error:
        yield Outline(sql, error=str(error))
        return
    for tree in trees:
        yield Outline(sql, None, _relations(tree), _outputs(tree), tuple(_actions(tree)))
        if isinstance(tree, pb.DoStmt):
            yield from _code(tree.args, "plpgsql")
        elif isinstance(tree, pb.CreateFunctionStmt):  # whose body does nothing yet
            yield from (replace(found, actions=()) for found in _code(tree.options, "sql"))


def _code(options: Any, language: str) -> Iterator[Outline]:
    given = {option.def_elem.defname: option.def_elem.arg for option in options}
    if "as" not in given:
        return
    language = given["language"].string.sval.lower() if "language" in given else language
    body = (given["as"].list.items or [given["as"]])[0].string.sval
    if language == "sql":
        yield from outline_script(body)
    elif language == "plpgsql":
        try:
            fragments = read_plpgsql(body, ()).fragments
        except Unreadable as error:
            yield Outline(body, error=str(error))
            return
        for fragment in fragments:
            if fragment.kind in ("statement", "expression") and fragment.text:
                is_expression = fragment.kind == "expression"
                yield from _outlines(f"SELECT {fragment.text}" if is_expression else fragment.text)


def _name(relation: pb.RangeVar) -> Name:
    return tuple(filter(None, (relation.schemaname, relation.relname)))


def _relations(tree: Any) -> tuple[Name, ...]:
    names, local = [], set()
    for field, node in postgast.walk(tree):
        if isinstance(node, pb.RangeVar) and field in _SOURCES:
            names.append(_name(node))
        elif isinstance(node, pb.RangeTableSample):
            names.append(_name(node.relation.range_var))
        elif isinstance(node, _WITH_TARGET) and node.HasField("relation"):
            names.append(_name(node.relation))
        elif isinstance(node, pb.CommonTableExpr):
            local.add((node.ctename,))
    return tuple(name for name in names if name not in local)


def _outputs(tree: Any) -> tuple[Output, ...]:
    aliases: Sequence[str] = ()
    if isinstance(tree, pb.ViewStmt):
        tree, aliases = unwrap(tree.query), strings(tree.aliases)
    if not isinstance(tree, pb.SelectStmt):
        return ()
    while tree.HasField("larg"):
        tree = tree.larg
    found = []
    for index, target in enumerate(item.res_target for item in tree.target_list):
        last = target.val.column_ref.fields[-1:]
        column = (last[0].string.sval or None) if last else None
        label = aliases[index] if index < len(aliases) else target.name
        found.append(Output(None if last and not column else label or column, column))
    return tuple(found)


def _actions(tree: Any) -> Iterator[Action]:
    if isinstance(tree, pb.ViewStmt):
        yield Action("create", "view", _name(tree.view))
    elif isinstance(tree, pb.CreateTableAsStmt):
        yield Action("create", _DROPPED[tree.objtype], _name(tree.into.rel))
    elif isinstance(tree, pb.CreateStmt):
        yield Action("create", "table", _name(tree.relation))
    elif isinstance(tree, pb.CreateFunctionStmt):
        yield Action("create", "function", tuple(strings(tree.funcname)))
    elif isinstance(tree, pb.CreateTrigStmt):
        yield Action("create", "trigger", (*_name(tree.relation), tree.trigname))
    elif isinstance(tree, pb.DropStmt) and tree.remove_type in _DROPPED:
        for item in tree.objects:
            name = tuple(strings(item.list.items or item.object_with_args.objname))
            cascades = tree.behavior == pb.DROP_CASCADE
            yield Action("drop", _DROPPED[tree.remove_type], name, cascades=cascades)
    elif isinstance(tree, pb.CommentStmt) and tree.objtype == pb.OBJECT_COLUMN:
        yield Action("comment", "column", tuple(strings(tree.object.list.items)))
    elif isinstance(tree, pb.RenameStmt) and tree.rename_type == pb.OBJECT_COLUMN:
        yield Action("rename", "column", (*_name(tree.relation), tree.subname), tree.newname)
    elif isinstance(tree, pb.AlterTableStmt):
        table = _name(tree.relation)
        for command in (item.alter_table_cmd for item in tree.cmds):
            if command.subtype == pb.AT_AddColumn:
                added = getattr(command, "def").column_def.colname
                yield Action("create", "column", (*table, added))
            elif command.subtype == pb.AT_DropColumn:
                cascades = command.behavior == pb.DROP_CASCADE
                yield Action("drop", "column", (*table, command.name), cascades=cascades)
            elif command.subtype == pb.AT_AlterColumnType:
                yield Action("retype", "column", (*table, command.name))
