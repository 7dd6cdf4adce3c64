"""PostgreSQL's own grammar, by way of postgast."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TypeVar

import postgast
from google.protobuf.message import DecodeError, Message
from postgast import pg_query_pb2 as pb

from rehearsal_pipeline.sql.nesting import is_too_deep

M = TypeVar("M", bound=Message)


class Unreadable(Exception):
    """The text is not one PostgreSQL statement."""


class TooDeep(Unreadable):
    """It may be valid, but its tree cannot be had."""

    def __init__(self) -> None:
        super().__init__("the statement is nested too deeply")


def parse_all(sql: str) -> list[Any]:
    """The syntax tree of each statement."""
    if is_too_deep(sql):  # the library would overflow its stack, and end the process
        raise TooDeep
    try:
        return [unwrap(raw.stmt) for raw in postgast.parse(sql).stmts]
    except postgast.PgQueryError as error:
        raise Unreadable(error.message) from error
    except DecodeError as error:
        raise TooDeep from error


def parse(sql: str) -> Any:
    """The syntax tree of a single statement."""
    trees = parse_all(sql)
    if len(trees) != 1:
        raise Unreadable(f"expected one statement, found {len(trees)}")
    return trees[0]


def try_parse(sql: str) -> Any:
    try:
        return parse(sql)
    except Unreadable:
        return None


def unwrap(node: pb.Node) -> Any:
    kind = node.WhichOneof("node")
    return getattr(node, kind) if kind else None


def deparse(**statement: Any) -> str:
    """SQL for a tree, given as `deparse(create_stmt=tree)`."""
    return str(postgast.deparse(pb.ParseResult(stmts=[pb.RawStmt(stmt=pb.Node(**statement))])))


def find(tree: Message, kind: type[M]) -> Iterator[M]:
    return (node for _, node in postgast.walk(tree) if isinstance(node, kind))


def index_of(tree: Message) -> dict[type, list[Any]]:
    """Every node of a tree by its kind, which is quicker than many calls of `find`."""
    found: dict[type, list[Any]] = defaultdict(list)
    for _, node in postgast.walk(tree):
        found[type(node)].append(node)
    return found


def strings(nodes: Any) -> list[str]:
    """The parts of a dotted name. A star is `*`."""
    return [node.string.sval if node.HasField("string") else "*" for node in nodes]


def is_type_name(text: str) -> bool:
    tree = try_parse(f"DROP TYPE {text}\n CASCADE")
    return isinstance(tree, pb.DropStmt) and len(tree.objects) == 1 and "--" not in text
