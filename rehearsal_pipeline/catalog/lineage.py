"""Walk what lies downstream of a column, and gather the queries that the catalog recorded."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog import urns
from rehearsal_pipeline.catalog.edges import FEEDS, LINEAGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.governance import owner_urns, with_siblings
from rehearsal_pipeline.catalog.interface import Catalog, Entity
from rehearsal_pipeline.model.evidence import Consumer, ConsumerKind
from rehearsal_pipeline.sql.secrets import without_secrets

_KINDS: dict[str, ConsumerKind] = {
    "dataset": "dataset",
    "dataJob": "job",
    "chart": "chart",
    "dashboard": "dashboard",
}
_ASSET_ASPECTS = (*LINEAGE_ASPECTS, dh.OwnershipClass, dh.DataJobInfoClass)
Field = tuple[str, str]


@dataclass
class Downstream:
    assets: list[Consumer]
    view_queries: set[str]  # queries that only restate a view's definition


@dataclass
class _Asset:
    entity: Entity
    hops: int
    fed_by: set[str] = field(default_factory=set)


def walk_downstream(catalog: Catalog, urn: str, column: str) -> Downstream:
    """Breadth first, to any depth, keeping every edge."""
    roots = with_siblings(catalog, urn)
    found: dict[str, _Asset] = {}
    frontier, hops = list(roots), 0
    while frontier:
        hops += 1
        links = [(edge.destination, edge.source) for edge in catalog.edges_into(frontier, FEEDS)]
        for job in (found[name].entity for name in frontier if name in found):
            made = (edge for a in job.aspects.values() for edge in edges_of(job.urn, a))
            links += [(job.urn, edge.destination) for edge in made if edge.kind == "Produces"]
        unseen = sorted({consumer for _, consumer in links} - found.keys() - set(roots))
        entities = catalog.aspects(unseen, _ASSET_ASPECTS)
        frontier = [name for name in unseen if not entities[name].removed]
        found |= {name: _Asset(entities[name], hops) for name in frontier}
        for feeder, consumer in links:
            if consumer in found and consumer != feeder:
                found[consumer].fed_by.add(urn if feeder in roots else feeder)
    precise = _reached_by_column(found, {(root, column.lower()) for root in roots})
    upstreams = {name: _upstreams(asset.entity) for name, asset in found.items()}
    return Downstream(
        assets=[
            Consumer(
                id=name,
                kind=_KINDS.get(urns.entity_type(name), "model"),
                origin="catalog",
                name=_title(asset.entity),
                owners=owner_urns(asset.entity),
                fed_by=tuple(sorted(asset.fed_by)),
                built_by=tuple(
                    sorted({u.query for u in upstreams[name] if u.query and u.dataset in roots})
                ),
                precision="column" if name in precise else "table",
                hops=asset.hops,
            )
            for name, asset in sorted(found.items())
        ],
        view_queries={
            link.query
            for links in upstreams.values()
            for link in links
            if link.query and link.type == "VIEW"
        },
    )


def _upstreams(entity: Entity) -> list[dh.UpstreamClass]:
    lineage = entity.get(dh.UpstreamLineageClass)
    return lineage.upstreams if lineage else []


def _column_links(entity: Entity) -> Iterator[tuple[Field, Field]]:
    for holder in (entity.get(dh.UpstreamLineageClass), entity.get(dh.DataJobInputOutputClass)):
        for link in (holder and holder.fineGrainedLineages) or []:
            for source in link.upstreams or []:
                for made in link.downstreams or [entity.urn]:
                    yield urns.field_of(source), urns.field_of(made)
    if inputs := entity.get(dh.InputFieldsClass):
        yield from ((urns.field_of(f.schemaFieldUrn), (entity.urn, "")) for f in inputs.fields)


def _reached_by_column(assets: dict[str, _Asset], start: set[Field]) -> set[str]:
    onward: dict[Field, list[tuple[str, Field]]] = {}
    for name, asset in assets.items():
        for source, made in _column_links(asset.entity):
            onward.setdefault(source, []).append((name, made))
    reached: set[str] = set()
    pending = list(start)
    while pending:
        for declarer, made in onward.pop(pending.pop(), []):
            reached |= {declarer, made[0]}
            pending.append(made)
    return reached


def _title(entity: Entity) -> str:
    titled = entity.get(dh.ChartInfoClass) or entity.get(dh.DashboardInfoClass)
    job = entity.get(dh.DataJobInfoClass)
    return (titled and titled.title) or (job and job.name) or urns.last_part(entity.urn)


def read_queries(catalog: Catalog, datasets: set[str], also: set[str]) -> Iterator[Consumer]:
    """The queries on these datasets, and those in `also` that the catalog holds."""
    listed = set(catalog.queries(datasets))
    kinds = (dh.QueryPropertiesClass, dh.DataPlatformInstanceClass)
    for urn, entity in catalog.aspects(sorted(listed | also), kinds).items():
        properties = entity.get(dh.QueryPropertiesClass)
        instance = entity.get(dh.DataPlatformInstanceClass)
        if entity.removed:
            continue
        if properties is None:
            catalog.unreadable.update([f"the text of {urn}"] if urn in listed else [])
            continue
        platform = urns.last_part(instance.platform) if instance else urns.POSTGRES
        yield Consumer(
            id=urn,
            kind="query",
            origin="catalog",
            name=properties.name or "",
            definition=without_secrets(properties.statement.value),
            dialect=None if platform == urns.POSTGRES else platform,
        )
