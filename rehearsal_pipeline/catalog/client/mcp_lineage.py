"""Lineage through the MCP server, as the aspects that would declare it.

The server gives a dataset's `upstreamLineage`, if it is short. All else is put together from its
searches, by asking about each entity and each column.
"""

from collections.abc import Collection, Iterable

from datahub.emitter.mce_builder import make_schema_field_urn
from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.interface import Aspect
from rehearsal_pipeline.catalog.client.mcp_stored import StoredAspects
from rehearsal_pipeline.catalog.client.mcp_tools import NotGiven, Tools
from rehearsal_pipeline.catalog.client.urns import column_name, dataset_of, entity_type


def _of_type(kind: str, urns: Iterable[str]) -> list[str]:
    return sorted(urn for urn in urns if entity_type(urn) == kind)


class Lineage:
    def __init__(self, tools: Tools, stored: StoredAspects) -> None:
        self._tools, self._stored = tools, stored
        self._fields: dict[str, list[str]] = {}
        # What each consumer was found from. DataHub caches the two directions apart.
        self._found_from: dict[str, set[str]] = {}

    def fields(self, urn: str) -> list[str]:
        """The URNs of a dataset's columns. Indexes match exactly, and sources disagree on case."""
        if entity_type(urn) != "dataset":
            return []
        if urn not in self._fields:
            schema = self._stored.get(urn, "schemaMetadata")
            paths = []
            if isinstance(schema, dh.SchemaMetadataClass):
                paths = [field.fieldPath for field in schema.fields]
            elif self._stored.is_too_long(urn, "schemaMetadata"):
                paths = [column.field_path for column in self._tools.columns(urn)]
            names = {column_name(path) for path in paths}
            spellings = {*paths, *names, *map(str.lower, names), *map(str.upper, names)}
            self._fields[urn] = sorted(make_schema_field_urn(urn, path) for path in spellings)
        return self._fields[urn]

    def downstream(self, urns: Collection[str]) -> set[str]:
        """What the index has one hop below these entities or fields."""
        found = self._tools.neighbours(urns, upstream=False)
        for urn, hit in found:
            self._found_from.setdefault(hit.urn, set()).add(urn)
        return {hit.urn for _, hit in found}

    def producers(self, urns: Collection[str]) -> set[str]:
        found = self._tools.neighbours(_of_type("dataset", urns), upstream=True)
        return set(_of_type("dataJob", (hit.urn for _, hit in found)))

    def _inputs(self, urn: str) -> set[str]:
        indexed = {hit.urn for _, hit in self._tools.neighbours([urn], upstream=True)}
        return indexed | self._found_from.get(urn, set())

    def _column_links(
        self, sources: list[str], made: list[str]
    ) -> list[dh.FineGrainedLineageClass]:
        """Asked from both ends, since either may be a column that no schema lists."""
        links = {(source, field) for field, source in self._linked(made, sources, upstream=True)}
        links |= self._linked(sources, made, upstream=False)
        return [
            dh.FineGrainedLineageClass(
                upstreamType=dh.FineGrainedLineageUpstreamTypeClass.FIELD_SET,
                downstreamType=dh.FineGrainedLineageDownstreamTypeClass.FIELD,
                upstreams=[source],
                downstreams=[field],
            )
            for source, field in sorted(links)
        ]

    def _linked(self, near: list[str], far: list[str], *, upstream: bool) -> set[tuple[str, str]]:
        fields = [field for dataset in near for field in self.fields(dataset)]
        return {
            (field, make_schema_field_urn(hit.urn, path))
            for field, hit in self._tools.neighbours(fields, upstream=upstream)
            if hit.urn in far
            for path in hit.lineage_columns
        }

    def in_place_of_upstream_lineage(self, urn: str) -> dh.UpstreamLineageClass:
        """It lacks the query behind each link, and a link between two unlisted columns."""
        inputs = self._inputs(urn)
        tables = _of_type("dataset", {*inputs, *map(dataset_of, inputs)})
        return dh.UpstreamLineageClass(
            [dh.UpstreamClass(table, dh.DatasetLineageTypeClass.TRANSFORMED) for table in tables],
            self._column_links(tables, [urn]),
        )

    def aspect(self, urn: str, name: str) -> Aspect | None:
        """One of the lineage aspects of an entity that is no dataset."""
        inputs = self._inputs(urn)
        datasets = _of_type("dataset", inputs)
        match name:
            case "dataJobInputOutput":
                datasets = _of_type("dataset", set(map(dataset_of, inputs)))
                outputs = _of_type("dataset", self.downstream([urn]))
                return dh.DataJobInputOutputClass(
                    inputDatasets=datasets,
                    outputDatasets=outputs,
                    inputDatajobs=_of_type("dataJob", inputs),
                    fineGrainedLineages=self._column_links(datasets, outputs),
                )
            case "chartInfo":
                edges = [dh.EdgeClass(chart) for chart in _of_type("chart", inputs)]
                stamps = dh.ChangeAuditStampsClass()
                return dh.ChartInfoClass(
                    self._title(urn), "", stamps, inputs=list(datasets), inputEdges=edges
                )
            case "dashboardInfo":
                return dh.DashboardInfoClass(
                    self._title(urn),
                    "",
                    dh.ChangeAuditStampsClass(),
                    charts=_of_type("chart", inputs),
                    datasets=datasets,
                    dashboards=[dh.EdgeClass(other) for other in _of_type("dashboard", inputs)],
                )
            case "inputFields":
                # A chart's own fields cannot be listed, so they are only found from above.
                self.downstream([field for dataset in datasets for field in self.fields(dataset)])
                fields = _of_type("schemaField", self._inputs(urn))
                return dh.InputFieldsClass([dh.InputFieldClass(field) for field in fields])
            case "mlFeatureProperties":
                return dh.MLFeaturePropertiesClass(sources=datasets)
            case "mlPrimaryKeyProperties":
                return dh.MLPrimaryKeyPropertiesClass(sources=datasets)
            case "mlFeatureTableProperties":
                return dh.MLFeatureTablePropertiesClass(mlFeatures=_of_type("mlFeature", inputs))
            case "mlModelProperties":
                return dh.MLModelPropertiesClass(mlFeatures=_of_type("mlFeature", inputs))
        raise NotGiven

    def _title(self, urn: str) -> str:
        described = self._tools.describe(urn)
        return (described and described.name) or ""
