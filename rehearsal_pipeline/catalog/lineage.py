"""Walk what lies downstream of a column, and gather the queries that the catalog recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.edges import FEEDS, LINEAGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.client.interface import Catalog, Entity
from rehearsal_pipeline.catalog.client.unreadable import dangling
from rehearsal_pipeline.catalog.governance import owner_urns
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Consumer, ConsumerKind
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

_KINDS: dict[str, ConsumerKind] = {
    "dataset": "dataset",
    "dataJob": "job",
    "chart": "chart",
    "dashboard": "dashboard",
}
_ASSET_ASPECTS = (*LINEAGE_ASPECTS, dh.OwnershipClass, dh.DataJobInfoClass, dh.ViewPropertiesClass)
Field = tuple[str, str]  # an entity's URN, and one of its columns
MAX_ASSETS = 100_000
MAX_QUERIES = 250_000


@dataclass
class Downstream:
    assets: list[Consumer]
    view_queries: set[str]  # queries that only restate a view's definition
    view_texts: list[Consumer]


@dataclass
class _Asset:
    entity: Entity
    hops: int
    fed_by: set[str] = field(default_factory=set)


def _reachable(catalog: Catalog, roots: list[str]) -> dict[str, _Asset]:
    """Breadth first, to any depth, keeping every edge."""
    reached: dict[str, _Asset] = {}
    frontier = list(roots)
    hops = 0
    while frontier:
        hops += 1
        links = [(edge.destination, edge.source) for edge in catalog.edges_into(frontier, FEEDS)]
        for job in (reached[name].entity for name in frontier if name in reached):
            made = (edge for a in job.aspects.values() for edge in edges_of(job.urn, a))
            links += [(job.urn, edge.destination) for edge in made if edge.kind == "Produces"]
        unseen = sorted({consumer for _, consumer in links} - reached.keys() - set(roots))
        _require_within(MAX_ASSETS, len(reached) + len(unseen), f"assets downstream of {roots[0]}")
        entities = catalog.aspects(unseen, _ASSET_ASPECTS)
        catalog.unreadable |= {dangling(name) for name in unseen if not entities[name].exists}
        frontier = [name for name in unseen if not entities[name].removed]
        reached |= {name: _Asset(entities[name], hops) for name in frontier}
        for feeder, consumer in links:
            if consumer in reached and consumer != feeder:
                reached[consumer].fed_by.add(feeder)
    return reached


def walk_downstream(catalog: Catalog, roots: list[str], columns: set[str]) -> Downstream:
    """The `roots` are names for one table. An edge from any of them is given as from the first."""
    reached = _reachable(catalog, roots)
    start = {(root, column.lower()) for root in roots for column in columns}
    precise = column_paths([asset.entity for asset in reached.values()], start)
    assets = []
    view_queries = set()
    view_texts = []
    for name, asset in sorted(reached.items()):
        upstreams = _upstreams(asset.entity)
        view_queries |= {link.query for link in upstreams if link.query and link.type == "VIEW"}
        built_by = {link.query for link in upstreams if link.query and link.dataset in roots}
        explained = {link.dataset for link in upstreams if link.query}
        partly_built = bool(built_by and asset.fed_by.intersection(roots) - explained)
        built_by |= _column_queries(asset.entity, roots)
        if not built_by and asset.hops == 1 and (text := _foreign_view(asset.entity)):
            view_texts.append(text)
            built_by.add(text.id)
        fed_by = _with_one_root(asset.fed_by, roots)
        by_column = _with_one_root(precise.get(name, set()), roots)
        described = as_consumer(asset.entity, asset.hops, fed_by, by_column)
        assets.append(
            described.model_copy(
                update={"built_by": tuple(sorted(built_by)), "partly_built": partly_built}
            )
        )
    return Downstream(assets, view_queries, view_texts)


def _with_one_root(feeders: set[str], roots: list[str]) -> set[str]:
    return {roots[0] if feeder in roots else feeder for feeder in feeders}


def _require_within(limit: int, number: int, what: str) -> None:
    """Refuse before fetching so many. Reading only some would hide consumers."""
    if number > limit:
        raise InvalidInput(f"The catalog has more {what} than the limit of {limit:,}.")


def as_consumer(entity: Entity, hops: int, linked: set[str], by_column: set[str]) -> Consumer:
    return Consumer(
        id=entity.urn,
        kind=_KINDS.get(urns.entity_type(entity.urn), "model"),
        origin="catalog",
        name=_title(entity),
        owners=owner_urns(entity),
        fed_by=tuple(sorted(linked)),
        by_column=tuple(sorted(linked & by_column)),
        precision="column" if by_column else "table",
        hops=hops,
    )


def _foreign_view(entity: Entity) -> Consumer | None:
    """Lineage omits columns that a view only filters or joins on, so its text is read too."""
    name = urns.dataset_name(entity.urn)
    view = entity.get(dh.ViewPropertiesClass)
    if not (name and view) or name.platform == urns.POSTGRES:
        return None
    return Consumer(
        id=f"{entity.urn}#definition",
        kind="query",
        origin="catalog",
        name=f"The definition of {name.name}",
        definition=without_secrets(view.formattedViewLogic or view.viewLogic),
        dialect=name.platform,
    )


def _upstreams(entity: Entity) -> list[dh.UpstreamClass]:
    lineage = entity.get(dh.UpstreamLineageClass)
    return lineage.upstreams if lineage else []


def _fine_grained(
    aspect: dh.UpstreamLineageClass | dh.DataJobInputOutputClass | None,
) -> list[dh.FineGrainedLineageClass]:
    return (aspect.fineGrainedLineages or []) if aspect else []


def _column_queries(entity: Entity, roots: list[str]) -> set[str]:
    """The queries that its column links name. A table's link can name only one."""
    lineage = entity.get(dh.UpstreamLineageClass)
    return {
        link.query
        for link in _fine_grained(lineage)
        if link.query and any(urns.dataset_of(source) in roots for source in link.upstreams or [])
    }


def _column_links(entity: Entity) -> Iterator[tuple[Field, Field]]:
    for holder in (entity.get(dh.UpstreamLineageClass), entity.get(dh.DataJobInputOutputClass)):
        for link in _fine_grained(holder):
            for source in link.upstreams or []:
                for made in link.downstreams or [entity.urn]:
                    yield urns.field_of(source), urns.field_of(made)
    if job := entity.get(dh.DataJobInputOutputClass):
        yield from ((urns.field_of(f), (entity.urn, "")) for f in job.inputDatasetFields or [])
    if inputs := entity.get(dh.InputFieldsClass):
        yield from ((urns.field_of(f.schemaFieldUrn), (entity.urn, "")) for f in inputs.fields)


def column_paths(
    entities: list[Entity], start: set[Field], *, backwards: bool = False
) -> dict[str, set[str]]:
    """For each entity that a declared column link reaches, the neighbours that it comes from."""
    onward: dict[Field, list[tuple[str, Field]]] = {}
    for entity in entities:
        for link in _column_links(entity):
            near, far = link[::-1] if backwards else link
            onward.setdefault(near, []).append((entity.urn, far))
    reached: dict[str, set[str]] = {}
    pending = list(start)
    for near in pending:
        for declarer, far in onward.pop(near, []):
            # A job declares links between other entities, and stands between them.
            path = list(dict.fromkeys([near[0], declarer, far[0]]))
            for previous, current in pairwise(path):
                reached.setdefault(current, set()).add(previous)
            reached.setdefault(far[0], set()).add(near[0])
            pending.append(far)
    return reached


def _title(entity: Entity) -> str:
    titled = entity.get(dh.ChartInfoClass) or entity.get(dh.DashboardInfoClass)
    if titled and titled.title:
        return titled.title
    job = entity.get(dh.DataJobInfoClass)
    if job and job.name:
        return job.name
    return urns.last_part(entity.urn)


def read_queries(catalog: Catalog, datasets: set[str], also: set[str]) -> Iterator[Consumer]:
    """The queries on these datasets, and those in `also`."""
    listed = set(catalog.queries(datasets))
    _require_within(MAX_QUERIES, len(listed | also), "queries that the change can reach")
    kinds = (dh.QueryPropertiesClass, dh.DataPlatformInstanceClass)
    for urn, entity in catalog.aspects(sorted(listed | also), kinds).items():
        properties = entity.get(dh.QueryPropertiesClass)
        instance = entity.get(dh.DataPlatformInstanceClass)
        if entity.removed:
            continue
        if not entity.exists:
            catalog.unreadable.add(dangling(urn))
            continue
        if properties is None:
            catalog.unreadable.add(message("unreadable_catalog_query", urn=urn))
            continue
        platform = urns.last_part(instance.platform) if instance else urns.POSTGRES
        require_shallow(properties.statement.value, urn)
        yield Consumer(
            id=urn,
            kind="query",
            origin="catalog",
            name=without_secrets(properties.name or ""),
            definition=without_secrets(properties.statement.value),
            dialect=None if platform == urns.POSTGRES else platform,
        )
