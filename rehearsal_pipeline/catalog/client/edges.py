"""The relationships that DataHub derives from an aspect."""

from collections.abc import Iterator

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.interface import Aspect, Edge
from rehearsal_pipeline.catalog.client.urns import dataset_of

LINEAGE_ASPECTS: tuple[type[Aspect], ...] = (
    dh.UpstreamLineageClass,
    dh.DataJobInputOutputClass,
    dh.ChartInfoClass,
    dh.DashboardInfoClass,
    dh.InputFieldsClass,
    dh.MLFeaturePropertiesClass,
    dh.MLPrimaryKeyPropertiesClass,
    dh.MLFeatureTablePropertiesClass,
    dh.MLModelPropertiesClass,
)
EDGE_ASPECTS: tuple[type[Aspect], ...] = (
    *LINEAGE_ASPECTS,
    dh.AssertionInfoClass,
    dh.DocumentInfoClass,
    dh.GroupMembershipClass,
    dh.NativeGroupMembershipClass,
)
FEEDS = ("DownstreamOf", "Consumes", "Contains", "DashboardContainsDashboard", "DerivedFrom")


def edges_of(urn: str, aspect: Aspect) -> Iterator[Edge]:
    for kind, destinations in _destinations(aspect).items():
        yield from (Edge(kind, urn, destination) for destination in destinations if destination)


def _ends(*lists: list[dh.EdgeClass] | None) -> list[str]:
    return [edge.destinationUrn for edges in lists for edge in edges or []]


def _column_sources(lineages: list[dh.FineGrainedLineageClass] | None) -> list[str]:
    return [dataset_of(field) for link in lineages or [] for field in link.upstreams or []]


def _destinations(aspect: Aspect) -> dict[str, list[str]]:
    match aspect:
        case dh.UpstreamLineageClass():
            tables = [upstream.dataset for upstream in aspect.upstreams]
            return {"DownstreamOf": tables + _column_sources(aspect.fineGrainedLineages)}
        case dh.DataJobInputOutputClass():
            inputs = aspect.inputDatasets + _ends(aspect.inputDatasetEdges)
            inputs += map(dataset_of, aspect.inputDatasetFields or [])
            made = [f for link in aspect.fineGrainedLineages or [] for f in link.downstreams or []]
            outputs = list(map(dataset_of, made + (aspect.outputDatasetFields or [])))
            return {
                "Consumes": inputs + _column_sources(aspect.fineGrainedLineages),
                "Produces": aspect.outputDatasets + _ends(aspect.outputDatasetEdges) + outputs,
                "DownstreamOf": (aspect.inputDatajobs or []) + _ends(aspect.inputDatajobEdges),
            }
        case dh.ChartInfoClass():
            return {"Consumes": [*(aspect.inputs or []), *_ends(aspect.inputEdges)]}
        case dh.DashboardInfoClass():
            return {
                "Contains": [*aspect.charts, *_ends(aspect.chartEdges)],
                "DashboardContainsDashboard": _ends(aspect.dashboards),
                "Consumes": [*aspect.datasets, *_ends(aspect.datasetEdges)],
            }
        case dh.InputFieldsClass():
            return {"DownstreamOf": [dataset_of(field.schemaFieldUrn) for field in aspect.fields]}
        case dh.MLFeaturePropertiesClass() | dh.MLPrimaryKeyPropertiesClass():
            return {"DerivedFrom": aspect.sources or []}
        case dh.MLFeatureTablePropertiesClass():
            return {"Contains": aspect.mlFeatures or []}
        case dh.MLModelPropertiesClass():
            return {"Consumes": aspect.mlFeatures or []}
        case dh.AssertionInfoClass():
            return {"Asserts": asserted_on(aspect)}
        case dh.DocumentInfoClass():
            return {"RelatedAsset": [related.asset for related in aspect.relatedAssets or []]}
        case dh.GroupMembershipClass():
            return {"IsMemberOfGroup": aspect.groups}
        case dh.NativeGroupMembershipClass():
            return {"IsMemberOfNativeGroup": aspect.nativeGroups}
    return {}


def asserted_on(info: dh.AssertionInfoClass) -> list[str]:
    parts = (part for name, part in info.to_obj().items() if name.endswith("Assertion") and part)
    return [part.get("dataset") or part.get("entity") for part in parts]
