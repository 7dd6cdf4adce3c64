"""Walk what a column is made from."""

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.edges import FEEDS, LINEAGE_ASPECTS, edges_of
from rehearsal_pipeline.catalog.client.interface import Catalog, Entity
from rehearsal_pipeline.catalog.lineage import as_consumer, column_paths
from rehearsal_pipeline.model.records.evidence import Consumer

_ASPECTS = (*LINEAGE_ASPECTS, dh.OwnershipClass, dh.DataJobInfoClass)


def walk_upstream(catalog: Catalog, urn: str, columns: set[str]) -> list[Consumer]:
    """Breadth first. Here an asset's `fed_by` lists what it feeds, one hop nearer."""
    entities: dict[str, Entity] = catalog.aspects([urn], _ASPECTS)
    hops: dict[str, int] = {}
    feeds: dict[str, set[str]] = {}
    frontier = [urn]
    depth = 0
    while frontier:
        depth += 1
        links = [
            (edge.source, edge.destination) for edge in catalog.edges_into(frontier, ["Produces"])
        ]
        for entity in (entities[name] for name in frontier):
            declared = (edge for a in entity.aspects.values() for edge in edges_of(entity.urn, a))
            links += [(edge.destination, entity.urn) for edge in declared if edge.kind in FEEDS]
        unseen = catalog.aspects(
            sorted({source for source, _ in links} - entities.keys()), _ASPECTS
        )
        entities |= unseen
        frontier = [name for name, entity in unseen.items() if not entity.removed]
        hops |= dict.fromkeys(frontier, depth)
        for source, fed in links:
            feeds.setdefault(source, set()).add(fed)
    start = {(urn, column.lower()) for column in columns}
    live = [entities[name] for name in (urn, *hops)]
    precise = column_paths(live, start, backwards=True)
    return [
        as_consumer(entities[n], hops[n], feeds[n], precise.get(n, set())) for n in sorted(hops)
    ]
