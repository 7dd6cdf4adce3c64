"""The part of a dbt project that the change can reach, and what building it takes."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import yaml

from rehearsal_pipeline.dbt.branches import has_word
from rehearsal_pipeline.dbt.graph import Graph, Node
from rehearsal_pipeline.dbt.project import PROJECT_FILE, folder_for
from rehearsal_pipeline.dbt.templates import lookup_of, lookups_in, without_lookups
from rehearsal_pipeline.dbt.worker import SCHEMA
from rehearsal_pipeline.impact.dbt.unbuilt import unbuilt_sql
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, ConsumerKind, DbtFacts, Gap
from rehearsal_pipeline.model.snapshot import DbtProject
from rehearsal_pipeline.sandbox.schema import Relation

_KINDS: dict[str, ConsumerKind] = {
    "model": "model",
    "seed": "seed",
    "snapshot": "snapshot",
    "exposure": "exposure",
    "test": "test",
    "unit_test": "test",
    "operation": "hook",
    "function": "model",
}
_WRITES = re.compile(r"\b(insert|update|delete|merge|truncate)\b")
_THIS = re.compile(r"\{\{\s*this\s*\}\}")
_NAME = r'"[^"\n]+"|[\w$]+'
_AS_RELATION = re.compile(
    rf"""(?:\b(?:from|join|update|into|table|using|only)\s|[.,'])\s*(?=({_NAME})(?![\w$.]))"""
    rf"""|({_NAME})\s*\(|("[^"\n]+")""",
    re.IGNORECASE,
)


class Scope:
    def __init__(self, project: DbtProject, graph: Graph, reach: Reach) -> None:
        self.project = project
        self.graph = graph
        self.reach = reach
        self.table = reach.target.table
        self._home = next((table.schema for table in reach.changed_tables), "public")
        nodes = graph.nodes.values()
        known = reach.schema.relations.values()
        self._relations = {(r.schema.lower(), r.name.lower()): r for r in known}
        self._relations |= {(r.schema, r.name): r for r in known}
        # The nodes that are the table.
        self.anchors = [node for node in nodes if self.relation_of(node) is self.table]
        if not self.anchors:
            self.anchors = [node for node in nodes if self._may_be_table(node)]
        self.anchors.sort(key=lambda node: node.is_disabled)
        self.stops = {node.id for node in self.anchors}  # nothing behind them has to be built
        self.sources = [
            node
            for node in nodes
            if node.type == "source" and (r := self.relation_of(node)) and r.oid in reach.read
        ]
        entries = self.stops | {node.id for node in self.sources}
        # The nodes that read the table, or a view of it, with no model in between.
        self.direct = {
            node.id
            for node in nodes
            if node.id not in entries
            and (entries.intersection(node.parents) or reach.is_named_in(self._names_in(node)))
        }
        # dbt knows only of the `ref` and `source` in the branches that it took.
        self.unlisted = self._unlisted()
        reached = graph.descendants(self.direct) | entries
        while more := {n for n, used in self.unlisted.items() if used & reached} - reached:
            reached |= graph.descendants(more)
        self.reached = reached
        self.nodes = [node for node in nodes if node.id in reached and node.type in _KINDS]
        self.needed = graph.ancestors((node.id for node in self.nodes), self.stops)
        self.ids = _ids(self.nodes)

    def _unlisted(self) -> dict[str, set[str]]:
        """For each node, those that its text looks up and dbt does not list as parents."""
        named: dict[tuple[str, ...], set[str]] = {}
        for node in self.graph.nodes.values():
            if node.type == "source" or node.is_relation:
                named.setdefault(lookup_of(node), set()).add(node.id)
        unlisted = {}
        for node in self.graph.nodes.values():
            listed = {lookup_of(known) for known in (node, *self.graph.parents(node))}
            lookups = lookups_in("\n".join(self.own_texts(node))) - listed
            if used := {name for lookup in lookups for name in named.get(lookup, ())}:
                unlisted[node.id] = used
        return unlisted

    def own_texts(self, node: Node) -> list[str]:
        """Without the macros of packages, which know nothing of the table."""
        prefix = f"macro.{node.package or self._config.get('name')}."
        macros = (text for name, text in node.macros.items() if name.startswith(prefix))
        return [node.code, *node.hooks, *macros]

    def relation_of(self, node: Node) -> Relation | None:
        """Its relation in the source. A schema that depends on the target counts as the table's."""
        if not (node.type == "source" or node.is_relation):
            return None
        relation = self._relation(node.schema, node.identifier)
        if "{" in node.written_schema and (
            not relation or has_word(node.written_schema, self._home)
        ):
            return self._relation(self._home, node.identifier) or relation
        return relation

    def _relation(self, schema: str, name: str) -> Relation | None:
        known = self._relations
        return known.get((schema, name)) or known.get((schema.lower(), name.lower()))

    def _may_be_table(self, node: Node) -> bool:
        """Its schema comes from the user's profile, so only its name can tell."""
        qualified = rf'{re.escape(self.table.schema)}"?\."?{re.escape(self.table.name)}\b'
        return (
            node.is_relation
            and node.materialized not in ("ephemeral", "view")
            and node.schema.startswith(SCHEMA)
            and node.identifier.lower() == self.table.name.lower()
            and not re.search(qualified, node.text, re.IGNORECASE)
        )

    def places(self, graph: Graph) -> dict[str, list[str]]:
        """Where the sandbox has each relation that dbt only reads."""
        places = {node.id: [self.table.schema, self.table.name] for node in self.anchors}
        for node in (node for node in graph.nodes.values() if node.type == "source"):
            relation = self.relation_of(node)
            declared = [
                self._home if node.schema == SCHEMA else node.schema,
                node.identifier,
            ]
            places[node.id] = [relation.schema, relation.name] if relation else declared
        return places

    def _names_in(self, node: Node) -> set[str]:
        """The names of relations and functions that the node may use without telling dbt."""
        text = without_lookups(node.text)
        values = [value for name, value in self.variables.items() if name in text]
        names = {word for value in values for word in re.findall(r"[\w$]+", value)}
        own = {name.lower() for name in re.findall(r"(?i)([\w$]+)\s+as\s*\(", text)}
        for match in _AS_RELATION.finditer(text):
            name = next(filter(None, match.groups())).strip('"')
            if name.lower() not in own or match[0][0] in ".'":
                names.add(name)
        if "information_schema.tables" in text.lower():  # it finds its relations at run time
            names.update(table.name for table in self.reach.changed_tables[:1])
        return names | {name.lower() for name in names} | set(_WRITES.findall(text.lower()))

    @cached_property
    def _config(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.project.files[PROJECT_FILE]))

    @cached_property
    def variables(self) -> dict[str, str]:
        """Each variable of the project, with all the values that it is given as one text."""
        declared = self._config.get("vars") or {}
        scoped = (value for value in declared.values() if isinstance(value, dict))
        groups = (declared, self.project.env, *scoped)
        values: dict[str, str] = {}
        for group in groups:
            for name, value in group.items():
                values[str(name)] = f"{values.get(str(name), '')} {value}"
        return values

    def reads(self, names: set[str]) -> list[Relation]:
        """The source's relations that these nodes, or those before them, read."""
        nodes = [self.graph.nodes[name] for name in self.graph.ancestors(names, self.stops)]
        declared = {r.oid for n in nodes if n.type == "source" and (r := self.relation_of(n))}
        named = {word for node in nodes for word in self._names[node.id]}
        return [
            relation
            for relation in self.reach.schema.relations.values()
            if (relation.oid in declared or relation.name in named or relation is self.table)
            and (relation.is_table or relation.is_view)
        ]

    @cached_property
    def _names(self) -> dict[str, set[str]]:
        return {name: self._names_in(self.graph.nodes[name]) for name in self.needed}

    @cached_property
    def consumers(self) -> list[Consumer]:
        # The ends of the graph read what all before them do, so they alone list it.
        inner = {parent for node in self.nodes for parent in node.parents}
        built = (
            Consumer(
                id=self.ids[node.id],
                kind=_KINDS[node.type],
                origin="dbt",
                name=node.name,
                definition=node.code,
                path=None if node.package else node.path,
                owners=tuple(node.owners),
                reads=tuple(
                    sorted({r.name for r in self.reads({node.id})} if node.id not in inner else ())
                ),
                fed_by=tuple(sorted(self.ids[name] for name in node.parents if name in self.ids)),
            )
            for node in self.nodes
        )
        return [*built, *self.freshness_checks]

    @cached_property
    def freshness_checks(self) -> list[Consumer]:
        """`dbt build` does not run them, so each is judged as the query that dbt would send."""
        checks = []
        for source in self.sources:
            relation = self.relation_of(source)
            assert relation
            if source.loaded_at_query:
                query = relation.quoted.join(_THIS.split(source.loaded_at_query))
            elif source.loaded_at:
                query = f"SELECT max({source.loaded_at}) IS NULL FROM {relation.quoted}"
                if source.freshness_filter:
                    query += f" WHERE {source.freshness_filter}"
            else:
                continue
            name = f"freshness.{source.source_name}.{source.name}"
            checks.append(
                Consumer(id=f"dbt:{name}", kind="test", origin="dbt", name=name, definition=query)
            )
        return checks

    @cached_property
    def facts(self) -> DbtFacts:
        code: dict[str, str] = {}
        for node in (self.graph.nodes[name] for name in sorted(self.needed)):
            parts = [node.code, node.hooks, node.materialized, node.parents, node.identifier]
            code |= {node.id: json.dumps(parts)} | node.macros
        return DbtFacts(
            adapter=self.project.adapter,
            model_path=folder_for(self.project, "model-paths"),
            test_path=folder_for(self.project, "test-paths"),
            code={name: digest_of(text.encode()) for name, text in sorted(code.items())},
        )

    def gaps(self) -> Iterator[Gap]:
        table = self.reach.target.table_in_words
        text = message("dbt_one_target", adapter=self.project.adapter)
        yield Gap(severity="blind_spot", code="dbt_target", text=text)
        yield from unbuilt_sql(self.project, self.graph, self.reach)
        if not (self.anchors or self.nodes):
            text = message("dbt_reads_no_table", table=table)
            yield Gap(severity="blind_spot", code="dbt_unrelated", text=text)
        if not self.anchors:
            for node in filter(self._is_namesake, self.graph.nodes.values()):
                source = f"{node.source_name}.{node.name}"
                text = message("dbt_source_may_be_copy", source=source, table=table)
                yield Gap(severity="missing", code="dbt_namesake", text=text)
        for node in self.anchors:
            if node.type in ("model", "snapshot"):
                text = message("dbt_table_is_built", table=table, path=node.path)
                yield Gap(severity="missing", code="dbt_builds_table", text=text)

    def _is_namesake(self, node: Node) -> bool:
        """A source with the table's name, in a schema that the sandbox lacks."""
        has_name = node.identifier.lower() == self.table.name.lower()
        return node.type == "source" and has_name and not self.relation_of(node)


def _ids(nodes: list[Node]) -> dict[str, str]:
    """Each node's id as a consumer. A model keeps the plain name, if something else shares it."""
    ids = {}
    seen = Counter[str]()
    for node in sorted(nodes, key=lambda node: (node.type != "model", bool(node.package), node.id)):
        name = f"dbt:{node.name}"
        if node.version and node.is_relation:
            name += f"~v{node.version}"
        seen[name] += 1
        ids[node.id] = name if seen[name] == 1 else f"{name}~{seen[name]}"
    return ids
