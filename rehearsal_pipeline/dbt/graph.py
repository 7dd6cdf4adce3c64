"""A project's nodes, as dbt parsed them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter


@dataclass(frozen=True)
class Node:
    id: str
    type: str
    name: str
    version: str
    package: str  # empty for the project's own
    path: str
    code: str
    is_python: bool
    is_disabled: bool  # here, but another target or variable may enable it
    parents: list[str]
    macros: dict[str, str]  # that it calls at any depth, apart from dbt's own
    hooks: list[str]
    schema: str
    written_database: str  # of a source, with its Jinja
    written_schema: str  # likewise
    identifier: str
    materialized: str
    owners: list[str]
    source_name: str
    loaded_at: str
    loaded_at_query: str
    freshness_filter: str

    @property
    def is_relation(self) -> bool:
        """One that dbt builds."""
        return self.type in ("model", "seed", "snapshot")

    @property
    def is_test(self) -> bool:
        return self.type in ("test", "unit_test")

    @property
    def is_runnable(self) -> bool:
        """Python would run on this machine, outside the sandbox."""
        is_built = self.is_relation or self.is_test or self.type == "function"
        return is_built and not (self.is_python or self.is_disabled)

    @property
    def keeps_rows(self) -> bool:
        """From one build to the next."""
        return self.materialized in ("incremental", "snapshot")

    @property
    def text(self) -> str:
        return "\n".join([self.code, *self.hooks, *self.macros.values()])


class Graph:
    def __init__(self, nodes: Iterable[Node]) -> None:
        found = {node.id: node for node in sorted(nodes, key=lambda node: node.id)}
        order = TopologicalSorter({name: node.parents for name, node in found.items()})
        self.nodes: Mapping[str, Node] = {n: found[n] for n in order.static_order() if n in found}

    def parents(self, node: Node) -> list[Node]:
        return [self.nodes[name] for name in node.parents if name in self.nodes]

    def descendants(self, names: Iterable[str]) -> set[str]:
        """With the nodes themselves."""
        found = set(names)
        for node in self.nodes.values():
            if found.intersection(node.parents):
                found.add(node.id)
        return found

    def ancestors(self, names: Iterable[str], stops: Iterable[str] = ()) -> set[str]:
        """With the nodes themselves, and with nothing that lies behind a stop."""
        found, ends = set(names), set(stops)
        for node in reversed(list(self.nodes.values())):
            if node.id in found and node.id not in ends:
                found.update(node.parents)
        return found & self.nodes.keys()
