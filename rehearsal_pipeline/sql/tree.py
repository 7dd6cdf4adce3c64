"""Read the query trees that PostgreSQL prints once it has resolved every name."""

import re
from collections.abc import Iterator
from typing import Any

_TOKEN = re.compile(r"[(){}]|(?:\\.|[^ (){}\\])+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_NAME_FIELDS = frozenset({"resname", "aliasname", "ctename", "name", "refname"})


class Node:
    """A tag such as VAR or QUERY, and its fields. A field holds atoms, nodes and lists."""

    __slots__ = ("fields", "tag")

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.fields: dict[str, list[Any]] = {}

    def get(self, field: str) -> Any:
        values = self.fields.get(field)
        return values[0] if values and values[0] != "<>" else None

    def number(self, field: str) -> int:
        return int(self.get(field) or 0)

    def flag(self, field: str) -> bool:
        return bool(self.get(field) == "true")

    def text(self, field: str) -> str | None:
        value = self.get(field)
        return None if value is None else _ESCAPE.sub(r"\1", value)

    def items(self, field: str) -> list[Any]:
        value = self.get(field)
        return value if isinstance(value, list) else [value] if value else []

    def names(self, field: str) -> list[str]:
        return [_ESCAPE.sub(r"\1", item[1:-1]) for item in self.items(field)]

    def children(self) -> Iterator["Node"]:
        return nodes_in(list(self.fields.values()))


def nodes_in(value: Any) -> Iterator[Node]:
    """The outermost nodes in a value."""
    if isinstance(value, Node):
        yield value
    elif isinstance(value, list):
        for item in value:
            if not isinstance(item, str):
                yield from nodes_in(item)


def walk(value: Any) -> Iterator[Node]:
    pending = list(nodes_in(value))[::-1]
    while pending:
        node = pending.pop()
        yield node
        pending += list(node.children())[::-1]


def read_tree(dump: str) -> list[Node]:
    """The queries in one `debug_print_parse` or `debug_print_rewritten` message."""
    root: list[Any] = []
    target = root
    field = ""
    stack: list[tuple[Node | None, list[Any]]] = []
    node: Node | None = None
    tokens = iter(_TOKEN.findall(dump.replace("\n", " ")))
    for token in tokens:
        if token in "{(":
            stack.append((node, target))
            if token == "{":
                node = Node(next(tokens, ""))
                target.append(node)
                target = []
            else:
                target.append([])
                node, target = None, target[-1]
        elif token in "})" and stack:
            node, target = stack.pop()
            field = ""
        elif node and token[0] == ":" and (target or field not in _NAME_FIELDS):
            field = token[1:]
            target = node.fields[field] = []
        else:
            target.append(token)
    return list(nodes_in(root))
