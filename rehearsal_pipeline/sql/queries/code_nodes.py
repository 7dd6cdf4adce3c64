"""Read the nodes of a program's syntax tree, in the same way for each language."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ast_grep_py import SgNode

_CHOICES = frozenset(
    {"if_statement", "if_expression", "if", "unless", "elsif", "if_modifier", "unless_modifier"}
)
_CASES = frozenset(
    """expression_case type_case default_case switch_case switch_default switch_rule match_arm
    switch_block_statement_group case_clause when else""".split()  # noqa: SIM905
)
_MAY_NOT_RUN = re.compile(r"for|while|except|catch|rescue|do_block|func|arrow|lambda|closure")
_ESCAPE = re.compile(r"\\(?:u\{?([0-9a-fA-F]{4})\}?|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "", "s": " ", "\n": ""} | {c: c for c in "\"'`\\$#"}

# The branches that lead to a node: for each, where its condition starts and where it does itself.
Branches = tuple[tuple[int, int], ...]


class Call(NamedTuple):
    receiver: "SgNode | None"
    name: str
    arguments: list["SgNode"]


def start(node: "SgNode") -> int:
    return node.range().start.index


def end(node: "SgNode") -> int:
    return node.range().end.index


def inside(node: "SgNode | None") -> list["SgNode"]:
    """Its children, without punctuation and comments."""
    children = node.children() if node else []
    return [child for child in children if child.is_named() and "comment" not in child.kind()]


def all_of(root: "SgNode", kinds: Iterable[str]) -> list["SgNode"]:
    """In the order of the text, and an outer node before those inside it."""
    found = root.find_all(any=[{"kind": kind} for kind in kinds])
    return [node for node in found if node.is_named()]


def heredoc_bodies(root: "SgNode") -> dict[int, "SgNode"]:
    """Ruby's grammar has each apart from its `<<SQL`. They are given by where that starts."""
    starts = map(start, all_of(root, ["heredoc_beginning"]))
    return dict(zip(starts, all_of(root, ["heredoc_body"]), strict=False))


def operator(node: "SgNode") -> str:
    found = node.field("operator")
    return found.text() if found else ""


def call_of(node: "SgNode") -> Call:
    arguments = node.field("arguments")
    is_tagged = arguments is not None and arguments.kind() == "template_string"
    given = [arguments] if arguments and is_tagged else inside(arguments)
    if function := node.field("function"):
        if function.kind() == "generic_function":  # Rust's name::<T>
            function = inside(function)[0]
        parts = inside(function)
        if len(parts) > 1:
            return Call(parts[0], parts[-1].text(), given)
        return Call(None, function.text(), given)
    name = node.field("method") or node.field("name") or node.field("type")
    receiver = node.field("receiver") or node.field("object")
    return Call(receiver, name.text() if name else "", given)


def macro_arguments(node: "SgNode") -> Iterator[list["SgNode"]]:
    """Rust's grammar leaves them as tokens."""
    argument: list[SgNode] = []
    for token in node.children()[-1].children()[1:-1]:
        if token.text() == ",":
            yield argument
            argument = []
        elif "comment" not in token.kind() and token.text() != "&":
            argument.append(token)
    if argument:
        yield argument


def branches_to(node: "SgNode") -> Branches:
    found, child = [], node
    for parent in node.ancestors():
        if parent.kind() in _CHOICES or child.kind() in _CASES:
            found.append((start(parent), start(child)))
        elif _MAY_NOT_RUN.match(parent.kind()):
            found.append((start(parent), start(parent)))
        child = parent
    return tuple(reversed(found))


def exclude_each_other(one: Branches, other: Branches) -> bool:
    return any(a[0] == b[0] and a[1] != b[1] for a, b in zip(one, other, strict=False))


def unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        if not found[1]:
            return _ESCAPED.get(found[2], found[0])
        code = int(found[1], 16)
        return chr(code) if 0 < code < 0xD800 else "\ufffd"

    return _ESCAPE.sub(character, text)
