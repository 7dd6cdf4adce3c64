"""A live DataHub, read through its official MCP server."""

from collections.abc import Collection, Iterable, Sequence

from datahub.emitter.mce_builder import make_data_platform_urn
from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.edges import FEEDS, LINEAGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.client.interface import Aspect, Edge, Entity, Proposal
from rehearsal_pipeline.catalog.client.mcp_address import McpAddress
from rehearsal_pipeline.catalog.client.mcp_described import Descriptions
from rehearsal_pipeline.catalog.client.mcp_lineage import Lineage
from rehearsal_pipeline.catalog.client.mcp_session import McpSession
from rehearsal_pipeline.catalog.client.mcp_stored import STORED, StoredAspects, type_of
from rehearsal_pipeline.catalog.client.mcp_tools import NEEDED, NotGiven, Tools, one_of
from rehearsal_pipeline.catalog.client.unreadable import dangling
from rehearsal_pipeline.catalog.client.urns import entity_type
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.message import Message, message

_LINEAGE = {kind.ASPECT_NAME for kind in LINEAGE_ASPECTS}
_MEMBERSHIP = {"IsMemberOfGroup", "IsMemberOfNativeGroup"}
_KNOWN_EDGES = {*FEEDS, *_MEMBERSHIP, "Produces", "Asserts", "RelatedAsset"}
_ONLY_SHOWN = {"institutionalMemory"}  # no tool gives it, and no verdict rests on it


class McpCatalog:
    """Reads each thing once. To see later writes, use `reopened`."""

    def __init__(self, address: McpAddress, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        session = McpSession(address, timeout)
        if lacking := [tool for tool in NEEDED if tool not in session.tools]:
            raise EnvironmentFailure(
                f"{address.name} lacks the tools {', '.join(lacking)}. Rehearsal needs "
                "mcp-server-datahub 0.8 or later, and DataHub 1.4 or later behind it."
            )
        self.description = f"{address.name} (live)"
        self.unreadable: set[Message] = set()
        self._tools = Tools(session, self.unreadable)
        self._stored = StoredAspects(self._tools)
        self._lineage = Lineage(self._tools, self._stored)
        self._descriptions = Descriptions(self._tools)
        self._platforms: dict[str, list[str]] = {}
        self._listed: set[str] = set()  # a search showed them, so they are not soft-deleted

    def aspects(self, urns: Iterable[str], kinds: Sequence[type[Aspect]]) -> dict[str, Entity]:
        wanted = list(urns)
        names = {kind.ASPECT_NAME for kind in kinds}
        entities: dict[str, Entity] = {}
        for kind in dict.fromkeys(map(entity_type, wanted)):
            possible = set(dh.ENTITY_TYPE_TO_ASPECT_NAMES.get(kind, ()))
            alike = [urn for urn in wanted if entity_type(urn) == kind]
            entities |= self._entities(alike, (names & possible) - _ONLY_SHOWN - {"status"})
        return {urn: entities[urn] for urn in wanted}

    def _entities(self, urns: list[str], names: set[str]) -> dict[str, Entity]:
        # A database's tables are many, and the server takes a request to DataHub for each.
        unlisted = {urn for urn in urns if urn not in self._listed}
        self._stored.fetch(sorted(unlisted), names & STORED | {"status"})
        self._stored.fetch(urns, names & STORED)
        existing = [urn for urn in urns if urn not in self._stored.absent]
        if names - STORED - {"siblings", "querySubjects"}:
            self._descriptions.prefetch(existing)
        entities = {urn: Entity(urn, exists=False) for urn in urns}
        for urn in existing:
            read = {name: self._aspect(urn, name) for name in sorted(names)}
            read["status"] = self._stored.get(urn, "status") if urn in unlisted else None
            entities[urn] = Entity(urn, {n: a for n, a in read.items() if a is not None})
        return entities

    def _aspect(self, urn: str, name: str) -> Aspect | None:
        if name in STORED:
            is_cut = self._stored.is_too_long(urn, name)
            return self._in_place_of(urn, name) if is_cut else self._stored.get(urn, name)
        try:
            return (self._lineage if name in _LINEAGE else self._descriptions).aspect(urn, name)
        except NotGiven:
            self.unreadable.add(message("unreadable_mcp_kind", kind=name))
            return None

    def _in_place_of(self, urn: str, name: str) -> Aspect | None:
        """What other tools show of an aspect that was cut. That is never all of it."""
        self._tools.note(name, urn, "too_long")
        if name == "upstreamLineage":
            return self._lineage.in_place_of_upstream_lineage(urn)
        return self._listed_schema(urn) if name == "schemaMetadata" else None

    def _listed_schema(self, urn: str) -> Aspect | None:
        """It lacks the columns' order and labels. Some of the columns would pass for a mismatch."""
        columns = self._tools.columns(urn)
        if not columns or self._tools.why_cut("columns", urn):
            return None
        fields = [
            dh.SchemaFieldClass(
                column.field_path,
                type_of(urn, column.native_data_type),
                column.native_data_type,
                nullable=column.nullable,
                isPartOfKey=column.is_part_of_key,
            )
            for column in columns
        ]
        platform = urn.partition("(")[2].partition(",")[0]
        return dh.SchemaMetadataClass("", platform, 0, "", dh.OtherSchemaClass(""), fields)

    def edges_into(self, urns: Collection[str], kinds: Collection[str]) -> list[Edge]:
        edges: set[Edge] = set()
        if not set(FEEDS).isdisjoint(kinds):
            edges |= self._consumers(set(urns))
        if "Produces" in kinds:
            edges |= self._declared(self._lineage.producers(urns))
        for urn in urns:
            if "RelatedAsset" in kinds:
                edges.update(self._descriptions.find_documents(urn))
            if "Asserts" in kinds:
                edges.update(self._descriptions.find_failing_assertions(urn))
            if not _MEMBERSHIP.isdisjoint(kinds):
                self._note_members(urn)
        for kind in set(kinds) - _KNOWN_EDGES:
            self.unreadable.add(message("unreadable_mcp_kind", kind=kind))
        return sorted(edge for edge in edges if edge.kind in kinds and edge.destination in urns)

    def _consumers(self, urns: set[str]) -> set[Edge]:
        self._stored.fetch((u for u in urns if entity_type(u) == "dataset"), ["schemaMetadata"])
        fields = [field for urn in sorted(urns) for field in self._lineage.fields(urn)]
        by_field = self._lineage.downstream(fields)
        edges = self._declared(self._lineage.downstream(urns) | by_field)
        # A job's column links lead to its outputs, which do not declare them.
        readers = {edge.source for edge in edges if edge.destination in urns}
        made = {e.destination for e in edges if e.kind == "Produces" and e.source in readers}
        self.unreadable |= {
            message("unreadable_catalog_column_lineage", urn=urn)
            for urn in by_field - readers - made
        }
        return edges

    def _declared(self, candidates: set[str]) -> set[Edge]:
        entities = self.aspects(sorted(candidates), LINEAGE_ASPECTS).values()
        self.unreadable |= {dangling(entity.urn) for entity in entities if not entity.exists}
        return {edge for e in entities for a in e.aspects.values() for edge in edges_of(e.urn, a)}

    def _note_members(self, group: str) -> None:
        """The server counts a group's members, and no tool names them."""
        described = self._tools.describe(group)
        if described is None or described.members != 0:
            self.unreadable.add(message("unreadable_mcp_members", group=group))

    def queries(self, datasets: Collection[str]) -> list[str]:
        self._stored.fetch(datasets, ["schemaMetadata"])
        found: set[str] = set()
        for dataset in sorted(datasets):
            found |= self._descriptions.find_queries(dataset, self._lineage.fields(dataset))
        self._listed |= found
        return sorted(found)

    def datasets(self, platform: str) -> list[str]:
        if platform not in self._platforms:
            condition = one_of("platform", [make_data_platform_urn(platform)])
            hits = self._tools.search("datasets", platform, "dataset", condition)
            if not hits and self._tools.why_cut("datasets", platform) == "error":
                # It starts and answers even when DataHub is down.
                raise EnvironmentFailure(
                    f"{self._address.name} failed to search DataHub. See that it reaches "
                    "DATAHUB_GMS_URL, and that the token may search."
                )
            self._platforms[platform] = [hit.urn for hit in hits]
            self._listed.update(self._platforms[platform])
        return self._platforms[platform]

    def check_index(self) -> None:
        """No tool shows the index's lag or skips the lineage cache, so this is never known."""
        self.unreadable.add(message("unreadable_mcp_index"))

    def emit(self, proposals: Sequence[Proposal]) -> None:
        raise InvalidInput("Nothing can be written back through DataHub's MCP server.")

    def reopened(self) -> "McpCatalog":
        return McpCatalog(self._address, self._timeout)
