"""The steps by which a program sets a variable, and adds to it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rehearsal_pipeline.sql.queries import code_nodes as nodes
from rehearsal_pipeline.sql.queries.code_nodes import Branches, end, inside, start
from rehearsal_pipeline.sql.queries.languages import Language

if TYPE_CHECKING:
    from ast_grep_py import SgNode

APPENDING = ("append", "push", "push_str", "push_bind", "add", "WriteString", "write", "extend")
_CHANGING = re.compile(r"insert(?:_str)?|unshift|splice|prepend|addAll|separated|push_\w+s|g?sub!")
_ONLY_READING = ("join", "Join", "len", "Fprintf")
_FILE = -1  # the scope outside all others
_NAME = re.compile(r"[@$]?[\w.]+")


@dataclass(frozen=True)
class Step:
    node: "SgNode"
    name: str
    appends: bool
    values: "tuple[SgNode, ...] | None"  # None if the source does not show them
    how: str = ""  # the method or function that appends

    @cached_property
    def branches(self) -> Branches:
        return nodes.branches_to(self.node)


class Variables:
    def __init__(self, root: "SgNode", language: Language) -> None:
        self._language = language
        self.steps: dict[tuple[int, str], list[Step]] = defaultdict(list)  # by scope and name
        for step in self._assigned(root, language.declarations):
            self.steps[next(self._scopes(step.node))[0], step.name].append(step)
        later = [*self._assigned(root, language.assignments), *self._appended(root)]
        for step in later:
            self.steps[self._home(step.name, step.node)[0], step.name].append(step)
        for step in self._changed_unseen(root):
            self.steps[self._home(step.name, step.node)[0], step.name].append(step)
        for steps in self.steps.values():
            steps.sort(key=lambda step: end(step.node))
        self._mark_set_elsewhere(root)

    def _mark_set_elsewhere(self, root: "SgNode") -> None:
        """By way of `global name` or `this.name`, which may run at any time."""
        named: list[tuple[str, SgNode]] = []
        if self._language.name == "Python":
            statements = nodes.all_of(root, ["global_statement", "nonlocal_statement"])
            named = [(name.text(), node) for node in statements for name in inside(node)]
        elif self._language.name == "Java":
            steps = (step for each in self.steps.values() for step in each)
            named = [(s.name[5:], s.node) for s in steps if s.name.startswith("this.")]
        for name, node in named:
            outer = (key for key, _ in [*self._scopes(node)][1:] if (key, name) in self.steps)
            if (scope := next(outer, None)) is not None:
                self.steps[scope, name].append(Step(node, name, False, None))

    def before(self, name: str, use: "SgNode") -> tuple[list[Step], bool]:
        """The steps that may have made the value, and whether a caller may have given it."""
        scope, is_parameter = self._home(name, use)
        steps = self.steps.get((scope, name), [])
        if scope == next(self._scopes(use))[0]:
            earlier = [step for step in steps if end(step.node) <= start(use)]
            # Only a constant can be used above the line that sets it.
            steps = earlier if earlier or len(steps) > 1 or is_parameter else steps
        if not steps and (constant := name.rpartition(".")[2].rpartition(":")[2]).isupper():
            is_own = name.startswith(("self.", "cls.", "this.", "Self::"))
            found = [each for (_, key), each in self.steps.items() if is_own and key == constant]
            steps = found[0] if len(found) == 1 else []
        return steps, is_parameter

    def _scopes(self, node: "SgNode") -> Iterator[tuple[int, "SgNode | None"]]:
        """From the innermost."""
        scopes = (outer for outer in node.ancestors() if outer.kind() in self._language.scopes)
        yield from ((start(scope), scope) for scope in scopes)
        yield _FILE, None

    def _home(self, name: str, use: "SgNode") -> tuple[int, bool]:
        """The scope that has the variable, and whether it is a parameter there."""
        for key, scope in self._scopes(use):
            parameters = scope and (scope.field("parameters") or scope.field("parameter"))
            if parameters and name in re.findall(r"\w+", parameters.text()):
                return key, True
            if (key, name) in self.steps:
                return key, False
        return next(self._scopes(use))[0], False

    def _assigned(self, root: "SgNode", kinds: tuple[tuple[str, str, str], ...]) -> Iterator[Step]:
        fields = {kind: (target, value) for kind, target, value in kinds}
        for node in nodes.all_of(root, fields):
            target_field, value_field = fields[node.kind()]
            target = node.field(target_field)
            if target is None:
                continue
            name, value = target.text(), node.field(value_field) if value_field else None
            if not (value_field and _NAME.fullmatch(name)):  # a loop, or several at once
                names = re.findall(r"\w+", name) if "[" not in name[1:] else ()
                yield from (Step(target, each, False, None) for each in names)
            elif value is None:
                yield Step(node, name, False, ())
            elif nodes.operator(node) in ("", "=", "+="):
                yield self._step(node, name, value)
            else:
                yield Step(node, name, False, None)

    def _step(self, node: "SgNode", name: str, value: "SgNode") -> Step:
        if value.kind() == "expression_list":
            value = inside(value)[0]
        if nodes.operator(node) == "+=":
            return Step(node, name, True, (value,))
        parts = [value]
        if nodes.operator(value) == "+":
            parts = operands(value)
        elif value.kind() in self._language.calls and nodes.call_of(value).name == "append":
            parts = nodes.call_of(value).arguments  # Go's
        if len(parts) > 1 and parts[0].text() == name:
            return Step(node, name, True, tuple(parts[1:]))
        return Step(node, name, False, (value,))

    def _appended(self, root: "SgNode") -> Iterator[Step]:
        for node in nodes.all_of(root, self._language.calls):
            receiver, how, arguments = nodes.call_of(node)
            if how == "Fprintf" and arguments:
                yield Step(node, arguments[0].text().lstrip("&"), True, (node,), how)
            elif how in APPENDING and receiver:
                while receiver and receiver.kind() in self._language.calls:
                    receiver = nodes.call_of(receiver).receiver
                if receiver and _NAME.fullmatch(receiver.text()):
                    yield Step(node, receiver.text(), True, tuple(arguments), how)
        if self._language.name == "Ruby":
            for node in nodes.all_of(root, ["binary"]):
                if nodes.operator(node) == "<<" and _NAME.fullmatch(operands(node)[0].text()):
                    yield Step(node, operands(node)[0].text(), True, (inside(node)[-1],))

    def _changed_unseen(self, root: "SgNode") -> list[Step]:
        """The calls that may add anything to a list or a builder."""
        steps: list[Step] = []
        names = {name for _, name in self.steps}
        for node in nodes.all_of(root, self._language.calls):
            receiver, how, arguments = nodes.call_of(node)
            changed = [receiver.text()] if receiver and _CHANGING.fullmatch(how) else []
            for given in (a.text() for a in arguments if how not in _ONLY_READING):
                name = given.removeprefix("&mut " if self._language.name == "Rust" else "&")
                if name in names and (name != given or self._is_mutable(name, node)):
                    changed.append(name)
            steps += (Step(node, name, True, None) for name in changed if name in names)
        return steps

    def _is_mutable(self, name: str, use: "SgNode") -> bool:
        steps = self.steps.get((self._home(name, use)[0], name), [])
        kinds = (value.kind() for step in steps[:1] for value in step.values or ())
        return any(kind in ("list", "array", "object_creation_expression") for kind in kinds)


def operands(node: "SgNode") -> list["SgNode"]:
    """Those of `a + b + c`, which nests to the left."""
    found, sign = [], nodes.operator(node)
    while nodes.operator(node) == sign and len(parts := inside(node)) == 2:
        node = parts[0]
        found.append(parts[1])
    return [node, *reversed(found)]


def ways_through(steps: list[Step], use: Branches) -> Iterator[list[Step]]:
    """Runs of the steps, which together take each of them. A run adds all that it can."""
    possible = [step for step in steps if not nodes.exclude_each_other(step.branches, use)]
    seen = set()
    for wanted in possible:
        taken, is_past = list[Step](), False
        for step in possible:
            is_sure = any(step.branches == b[: len(step.branches)] for b in (use, wanted.branches))
            replaces_it = is_past and not step.appends and not is_sure
            is_past |= step is wanted
            others = (other.branches for other in (wanted, *taken))
            if replaces_it or any(nodes.exclude_each_other(step.branches, b) for b in others):
                continue
            taken = [*taken, step] if step.appends else [step]
        if (key := tuple(map(id, taken))) not in seen:
            seen.add(key)
            yield taken
