"""Read the query trees that PostgreSQL prints once it has resolved every name."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

# Each join lists every column before it, which is most of a tree and is seldom looked at. So these
# lists stay one token until they are asked for, and a walk does not enter them.
_TOKEN = re.compile(
    r"""(?:[^ (){}\\]++|\\.)++
    | \( (?<=:joinaliasvars\ \() (?:\{VAR\ [^{}]*+\}\ ?)++ \)
    | \( (?: (?<=:colnames\ \() | (?<=:joinleftcols\ \() | (?<=:joinrightcols\ \() )
         (?:[^()\\]++|\\.)++ \)
    | [(){}]""",
    re.DOTALL | re.VERBOSE,
)
_BRACKETS = frozenset("(){}")
_TREES_KEPT = 1024
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_NAME_FIELDS = frozenset({"resname", "aliasname", "ctename", "name", "refname"})


class Node:
    """A tag such as VAR or QUERY, and its fields. A field holds atoms, nodes and lists."""

    __slots__ = ("children", "fields", "tag")

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.fields: dict[str, list[Any]] = {}
        self.children: list[Node] = []

    def get(self, field: str) -> Any:
        values = self.fields.get(field)
        if not values or values[0] == "<>":
            return None
        if type(values[0]) is str and values[0][0] == "(":
            values[0] = _read(values[0])[0]
        return values[0]

    def number(self, field: str) -> int:
        values = self.fields.get(field)
        return int(values[0]) if values and values[0] != "<>" else 0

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
        pending += node.children[::-1]


def read_tree(dump: str) -> list[Node]:
    """The queries in one `debug_print_parse` or `debug_print_rewritten` message.

    Equal text gives the same nodes, so they must not be altered.
    """
    text = dump.replace("\n", " ").strip()
    return list(_read_queries(text[1:-1] if text.startswith("(") else text))


@lru_cache(_TREES_KEPT)
def _read_queries(text: str) -> tuple[Node, ...]:
    return tuple(nodes_in(_read(text)))


def _read(text: str) -> list[Any]:
    root: list[Any] = []
    target = root
    field = ""
    stack: list[tuple[Node | None, Node, list[Any]]] = []
    node: Node | None = None  # whose fields are being read; None inside a list
    parent = Node("")
    tokens = iter(_TOKEN.findall(text))
    for token in tokens:
        if token[0] == ":" and node and (target or field not in _NAME_FIELDS):
            field = token[1:]
            target = node.fields[field] = []
        elif token not in _BRACKETS:
            target.append(token)
        elif token == "{":
            stack.append((node, parent, target))
            node = Node(next(tokens, ""))
            parent.children.append(node)
            target.append(node)
            parent, target = node, []
        elif token == "(":
            stack.append((node, parent, target))
            target.append([])
            node, target = None, target[-1]
        elif stack:
            node, parent, target = stack.pop()
            field = ""
    return root
