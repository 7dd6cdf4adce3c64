"""Walk what lies downstream of a column, and gather the queries that the catalog recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client import urns
from rehearsal_pipeline.catalog.client.edges import FEEDS, LINEAGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.client.interface import Catalog, Entity, dangling
from rehearsal_pipeline.catalog.governance import owner_urns
from rehearsal_pipeline.model.errors import InvalidInput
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
Field = tuple[str, str]
MAX_ASSETS, MAX_QUERIES = 100_000, 250_000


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


def walk_downstream(catalog: Catalog, roots: list[str], columns: set[str]) -> Downstream:
    """Breadth first, to any depth, keeping every edge. All `roots` count as the first."""
    found: dict[str, _Asset] = {}
    frontier, hops = list(roots), 0
    while frontier:
        hops += 1
        links = [(edge.destination, edge.source) for edge in catalog.edges_into(frontier, FEEDS)]
        for job in (found[name].entity for name in frontier if name in found):
            made = (edge for a in job.aspects.values() for edge in edges_of(job.urn, a))
            links += [(job.urn, edge.destination) for edge in made if edge.kind == "Produces"]
        unseen = sorted({consumer for _, consumer in links} - found.keys() - set(roots))
        require_within(MAX_ASSETS, len(found) + len(unseen), f"assets downstream of {roots[0]}")
        entities = catalog.aspects(unseen, _ASSET_ASPECTS)
        catalog.unreadable |= {dangling(name) for name in unseen if not entities[name].exists}
        frontier = [name for name in unseen if not entities[name].removed]
        found |= {name: _Asset(entities[name], hops) for name in frontier}
        for feeder, consumer in links:
            if consumer in found and consumer != feeder:
                found[consumer].fed_by.add(feeder)
    start = {(root, column.lower()) for root in roots for column in columns}
    precise = column_paths([asset.entity for asset in found.values()], start)
    assets, view_queries, view_texts = [], set(), []
    for name, asset in sorted(found.items()):
        upstreams = _upstreams(asset.entity)
        view_queries |= {link.query for link in upstreams if link.query and link.type == "VIEW"}
        built_by = {link.query for link in upstreams if link.query and link.dataset in roots}
        explained = {link.dataset for link in upstreams if link.query}
        partly_built = bool(built_by and asset.fed_by.intersection(roots) - explained)
        built_by |= _column_queries(asset.entity, roots)
        if not built_by and asset.hops == 1 and (text := _foreign_view(asset.entity)):
            view_texts.append(text)
            built_by.add(text.id)
        fed_by, by_column = (
            {roots[0] if feeder in roots else feeder for feeder in feeders}
            for feeders in (asset.fed_by, precise.get(name, set()))
        )
        described = as_consumer(asset.entity, asset.hops, fed_by, by_column)
        assets.append(
            described.model_copy(
                update={"built_by": tuple(sorted(built_by)), "partly_built": partly_built}
            )
        )
    return Downstream(assets, view_queries, view_texts)


def require_within(limit: int, number: int, what: str) -> None:
    """Asked before they are fetched. A part of the lineage would hide consumers."""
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
    name, view = urns.dataset_name(entity.urn), entity.get(dh.ViewPropertiesClass)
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


def _column_queries(entity: Entity, roots: list[str]) -> set[str]:
    """A table's link names one query, though several may write to the asset."""
    lineage = entity.get(dh.UpstreamLineageClass)
    return {
        link.query
        for link in (lineage and lineage.fineGrainedLineages) or []
        if link.query and any(urns.dataset_of(source) in roots for source in link.upstreams or [])
    }


def _column_links(entity: Entity) -> Iterator[tuple[Field, Field]]:
    for holder in (entity.get(dh.UpstreamLineageClass), entity.get(dh.DataJobInputOutputClass)):
        for link in (holder and holder.fineGrainedLineages) or []:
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
    job = entity.get(dh.DataJobInfoClass)
    return (titled and titled.title) or (job and job.name) or urns.last_part(entity.urn)


def read_queries(catalog: Catalog, datasets: set[str], also: set[str]) -> Iterator[Consumer]:
    """The queries on these datasets, and those in `also`."""
    listed = set(catalog.queries(datasets))
    require_within(MAX_QUERIES, len(listed | also), "queries that the change can reach")
    kinds = (dh.QueryPropertiesClass, dh.DataPlatformInstanceClass)
    for urn, entity in catalog.aspects(sorted(listed | also), kinds).items():
        properties = entity.get(dh.QueryPropertiesClass)
        instance = entity.get(dh.DataPlatformInstanceClass)
        if entity.removed:
            continue
        if properties is None:
            catalog.unreadable.add(f"the text of {urn}" if entity.exists else dangling(urn))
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
