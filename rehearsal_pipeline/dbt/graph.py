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
        """Whether dbt builds a table or a view for it."""
        return self.type in ("model", "seed", "snapshot")

    @property
    def is_test(self) -> bool:
        return self.type in ("test", "unit_test")

    @property
    def is_runnable(self) -> bool:
        """Python is not run, since it would run on this machine, outside the sandbox."""
        is_built = self.is_relation or self.is_test or self.type == "function"
        return is_built and not (self.is_python or self.is_disabled)

    @property
    def keeps_rows(self) -> bool:
        """Whether its rows stay from one build to the next."""
        return self.materialized in ("incremental", "snapshot")

    @property
    def text(self) -> str:
        return "\n".join([self.code, *self.hooks, *self.macros.values()])


class Graph:
    """The nodes by id, each after those that it reads."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        by_id = {node.id: node for node in sorted(nodes, key=lambda node: node.id)}
        order = TopologicalSorter({name: node.parents for name, node in by_id.items()})
        self.nodes: Mapping[str, Node] = {n: by_id[n] for n in order.static_order() if n in by_id}

    def parents(self, node: Node) -> list[Node]:
        return [self.nodes[name] for name in node.parents if name in self.nodes]

    def descendants(self, names: Iterable[str]) -> set[str]:
        """These nodes, and all that read them at any depth."""
        reached = set(names)
        for node in self.nodes.values():
            if reached.intersection(node.parents):
                reached.add(node.id)
        return reached

    def ancestors(self, names: Iterable[str], stops: Iterable[str] = ()) -> set[str]:
        """These nodes, and all that they read at any depth, but nothing behind a stop."""
        reached = set(names)
        ends = set(stops)
        for node in reversed(list(self.nodes.values())):
            if node.id in reached and node.id not in ends:
                reached.update(node.parents)
        return reached & self.nodes.keys()
