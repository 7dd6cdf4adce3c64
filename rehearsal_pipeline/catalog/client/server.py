"""A live DataHub. Its indexes only suggest candidates; stored aspects confirm each one."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence

from datahub.emitter.mce_builder import make_data_platform_urn, make_schema_field_urn
from datahub.emitter.rest_emitter import EmitMode
from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.connection import AccessDenied, Address, RouteNotFound
from rehearsal_pipeline.catalog.client.edges import EDGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.client.graph_index import FILTER_VALUES, MAX_PAGES, GraphIndex
from rehearsal_pipeline.catalog.client.interface import Aspect, Edge, Entity, Proposal
from rehearsal_pipeline.catalog.client.offsets import NoOffsets, Offsets, Topic
from rehearsal_pipeline.catalog.client.unreadable import dangling
from rehearsal_pipeline.catalog.client.urns import column_name, dataset_of, entity_type
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.message import Message, message

BATCH = 200  # entities in one read
PAGE = 1000
CATCH_UP_SECONDS = 15.0
POLL_SECONDS = 0.25
REFRESH_SECONDS = 4.0  # from the indexer having read a write until a search shows it
_WITH_INPUT_FIELDS = ("chart", "dashboard")


def _batches(items: Iterable[str], size: int) -> Iterator[list[str]]:
    listed = sorted(set(items))
    return (listed[start : start + size] for start in range(0, len(listed), size))


class ServerCatalog:
    """Reads each aspect once. To see later writes, use `reopened`."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._graph = address.connect()
        self.description = f"DataHub at {address.url} (live)"
        self.unreadable: set[Message] = set()
        self._entities: dict[str, Entity] = {}
        self._asked: set[tuple[str, str]] = set()
        self._index = GraphIndex(address, self._graph, self.unreadable, PAGE)
        self._offsets = Offsets(address, self._graph)
        self._walked: set[str] = set()  # whose inbound edges were asked for
        self._indexed: set[tuple[str, str]] = set()  # the ends of the edges that were given
        self._platforms: dict[str, list[str]] = {}
        self._waited = False

    def aspects(self, urns: Iterable[str], kinds: Sequence[type[Aspect]]) -> dict[str, Entity]:
        wanted = list(urns)
        by_type: dict[str, list[str]] = {}
        names = {kind.ASPECT_NAME for kind in kinds} | {"status"}
        for urn in wanted:
            self._entities.setdefault(urn, Entity(urn, exists=False))
            possible = names.intersection(
                dh.ENTITY_TYPE_TO_ASPECT_NAMES.get(entity_type(urn), names)
            )
            if any((urn, name) not in self._asked for name in possible or names):
                by_type.setdefault(entity_type(urn), []).append(urn)
                self._asked.update((urn, name) for name in names)
        for kind, missing in by_type.items():
            # An entity with none of the aspects is left out, unless its key is asked for too.
            key = [dh.KEY_ASPECTS[kind].ASPECT_NAME] if kind in dh.KEY_ASPECTS else []
            for batch in _batches(missing, BATCH):
                self._fetch(kind, batch, [*sorted(names), *key])
        known = (self._entities[urn] for urn in wanted)
        return {
            e.urn: Entity(e.urn, {n: a for n, a in e.aspects.items() if n in names}, e.exists)
            for e in known
        }

    def _fetch(self, kind: str, urns: list[str], names: list[str]) -> None:
        try:
            with self._address.failures("read aspects"):
                fetched = self._graph.get_entities(kind, urns, names)
        except Exception as error:  # the SDK raises many kinds for a malformed aspect
            if isinstance(error, EnvironmentFailure) and not isinstance(error, AccessDenied):
                raise
            # One forbidden or malformed entity fails its whole batch.
            if len(urns) > 1:
                middle = len(urns) // 2
                self._fetch(kind, urns[:middle], names)
                self._fetch(kind, urns[middle:], names)
            else:
                why = "forbidden" if isinstance(error, AccessDenied) else "malformed"
                self.unreadable.add(message("unreadable_catalog_entity", urn=urns[0], why=why))
                self._entities[urns[0]].exists = True
            return
        for urn, aspects in fetched.items():
            entity = self._entities.setdefault(urn, Entity(urn))
            entity.exists = True
            entity.aspects |= {name: aspect for name, (aspect, _) in aspects.items()}

    def _with_fields(self, urns: Collection[str]) -> list[str]:
        """The URNs, and those of their columns."""
        datasets = [urn for urn in urns if entity_type(urn) == "dataset"]
        fields = [
            make_schema_field_urn(urn, spelling)
            for urn, entity in self.aspects(datasets, [dh.SchemaMetadataClass]).items()
            if (schema := entity.get(dh.SchemaMetadataClass))
            for field in schema.fields
            # The index matches exactly, and sources disagree on how a column is spelled.
            for name in [column_name(field.fieldPath)]
            for spelling in {field.fieldPath, name, name.lower(), name.upper()}
        ]
        return [*urns, *fields]

    def edges_into(self, urns: Collection[str], kinds: Collection[str]) -> list[Edge]:
        wanted = set(urns)
        self._walked |= wanted
        if "DownstreamOf" in kinds:
            # A chart's input field that has no description of its own gives only consumesField.
            sources = self._sources(self._with_fields(urns), [*kinds, "consumesField"])
        else:
            sources = self._sources(urns, kinds)
        by_field = {dataset_of(source) for source in sources if dataset_of(source) != source}
        # The edges from a chart's fields outlive a hard delete, which takes only the chart's own.
        # They come from its inputFields alone, so what is stored for it settles the matter.
        charts = {urn for urn in by_field if entity_type(urn) in _WITH_INPUT_FIELDS}
        stored = self.aspects(sorted(charts - sources), EDGE_ASPECTS)
        deleted = {urn for urn, chart in stored.items() if not chart.exists}
        declared = self._declared({dataset_of(source) for source in sources} - deleted)
        # A job's column links are indexed from its output's fields, without the job.
        by_field -= charts
        unexplained = by_field - {edge.source for edge in declared if edge.destination in wanted}
        declared |= self._declared(self._sources(unexplained, ["Produces"]))
        readers = {edge.source for edge in declared if edge.destination in wanted}
        unexplained -= {
            e.destination for e in declared if e.kind == "Produces" and e.source in readers
        }
        self.unreadable |= {
            message("unreadable_catalog_column_lineage", urn=urn) for urn in unexplained
        }
        return sorted(e for e in declared if e.kind in kinds and e.destination in wanted)

    def _sources(self, destinations: Iterable[str], kinds: Collection[str]) -> set[str]:
        """The entities that have an edge into one of these, according to the index."""
        self._await_indexer()
        edges = self._index.edges("destination", destinations, kinds)
        self._indexed |= {(edge.source, edge.destination) for edge in edges}
        return {edge.source for edge in edges}

    def _declared(self, candidates: set[str]) -> set[Edge]:
        """The edges that these entities' stored aspects declare."""
        entities = self.aspects(sorted(candidates), EDGE_ASPECTS).values()
        self.unreadable |= {dangling(entity.urn) for entity in entities if not entity.exists}
        return {edge for e in entities for a in e.aspects.values() for edge in edges_of(e.urn, a)}

    def _search(self, kind: str, field: str, values: list[str]) -> set[str]:
        self._await_indexer()
        urns: set[str] = set()
        scroll_id = None
        total = 0
        try:
            for _ in range(MAX_PAGES):
                with self._address.failures("search"):
                    page = self._graph.scroll_entities(
                        entity_names=[kind],
                        aspects=[dh.KEY_ASPECTS[kind].ASPECT_NAME],
                        filter=[
                            {"and": [{"field": field, "values": values, "condition": "EQUAL"}]}
                        ],
                        count=PAGE,
                        scroll_id=scroll_id,
                        skip_cache=True,
                    )
                urns.update(page.entities)
                total = total or page.total_count
                if page.scroll_id in (None, scroll_id):
                    break
                scroll_id = page.scroll_id
        except AccessDenied:
            self.unreadable.add(message("unreadable_catalog_search", kind=kind))
        if len(urns) < total:
            self.unreadable.add(message("unreadable_catalog_search_results", kind=kind))
        return urns

    def queries(self, datasets: Collection[str]) -> list[str]:
        subjects = _batches(self._with_fields(datasets), FILTER_VALUES)
        candidates = {urn for batch in subjects for urn in self._search("query", "entities", batch)}
        return sorted(
            urn
            for urn, entity in self.aspects(candidates, [dh.QuerySubjectsClass]).items()
            if (listed := entity.get(dh.QuerySubjectsClass))
            and any(dataset_of(subject.entity) in datasets for subject in listed.subjects)
        )

    def datasets(self, platform: str) -> list[str]:
        if platform not in self._platforms:
            found = self._search("dataset", "platform", [make_data_platform_urn(platform)])
            self._platforms[platform] = sorted(found)
        return self._platforms[platform]

    def check_index(self) -> None:
        """An index that lacks a stored link between the datasets that were walked may lack more."""
        stored = {
            (entity.urn, upstream.dataset)
            for entity in self._entities.values()
            if not entity.removed and (lineage := entity.get(dh.UpstreamLineageClass))
            for upstream in lineage.upstreams
            if upstream.dataset in self._walked
        }
        unseen = stored - self._indexed
        upstreams = self.aspects({upstream for _, upstream in unseen}, [])
        # Deleting an entity for good takes its edges, and may leave what refers to it.
        unseen = {(urn, upstream) for urn, upstream in unseen if upstreams[upstream].exists}
        edges = self._index.edges("source", {urn for urn, _ in unseen}, ["DownstreamOf"])
        for urn, _ in unseen - {(edge.source, edge.destination) for edge in edges}:
            self.unreadable.add(message("unreadable_catalog_unindexed_lineage", urn=urn))

    def _await_indexer(self) -> None:
        """Before the first index read, let the indexes take in all that was written until now.

        Only the consumer offsets can show this. What a reader may ask concerns entities that it
        knows of, and the danger is a consumer that it does not.
        """
        if self._waited:
            return
        deadline = time.monotonic() + CATCH_UP_SECONDS
        try:
            if not self._catches_up("mcp", deadline):  # ingestion queues its proposals
                self.unreadable.add(message("unreadable_catalog_queued"))
            if self._catches_up("mcl", deadline):
                time.sleep(REFRESH_SECONDS)
            else:
                self.unreadable.add(message("unreadable_catalog_index_behind"))
        except AccessDenied:
            self.unreadable.add(message("unreadable_catalog_lag", why="forbidden"))
        except (RouteNotFound, NoOffsets):
            self.unreadable.add(message("unreadable_catalog_lag", why="no_offsets"))
        self._waited = True

    def _catches_up(self, topic: Topic, deadline: float) -> bool:
        """Whether the topic's consumer gets to where the topic ends now."""
        now = self._offsets.read(topic)
        ends = {place: position.offset + position.lag for place, position in now.items()}
        while not all(place in now and now[place].has_reached(end) for place, end in ends.items()):
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)
            now = self._offsets.read(topic)
        return True

    def emit(self, proposals: Sequence[Proposal]) -> None:
        # The API asks for Edit Entity even where the UI is content with Edit Tags.
        kinds = ", ".join(sorted({f"{proposal.entityType}s" for proposal in proposals}))
        with self._address.failures("take the write-back", privilege=f"Edit Entity on {kinds}"):
            # Stated, because the environment could make it asynchronous.
            self._graph.emit_mcps(proposals, emit_mode=EmitMode.SYNC_PRIMARY)

    def reopened(self) -> "ServerCatalog":
        return ServerCatalog(self._address)
