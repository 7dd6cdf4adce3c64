"""The aspects that are put together from how the MCP server describes an entity."""

from collections.abc import Iterable, Sequence

from datahub.metadata import schema_classes as dh

from rehearsal_pipeline.catalog.client.interface import Aspect, Edge
from rehearsal_pipeline.catalog.client.mcp_replies import Described, Query
from rehearsal_pipeline.catalog.client.mcp_tools import (
    CUT_SQL,
    NotGiven,
    Tools,
    at_once,
    batches,
    one_of,
)
from rehearsal_pipeline.catalog.client.urns import entity_type

FILTER_VALUES = 500
_NO_STAMP = dh.AuditStampClass(0, "urn:li:corpuser:unknown")


class Descriptions:
    """A query, a document or an assertion is known by the datasets from which it was found."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._about: dict[str, set[str]] = {}
        self._queries: dict[str, Query] = {}
        self._titles: dict[str, str] = {}
        self._sub_types: dict[str, str] = {}

    def find_queries(self, dataset: str, fields: Sequence[str]) -> set[str]:
        listed = {query.urn: query for query in self._tools.queries(dataset)}
        self._queries |= listed
        found = set(listed)
        for batch in batches(fields, FILTER_VALUES):  # some have only columns as their subjects
            hits = self._tools.search("queries", dataset, "query", one_of("entities", batch))
            found |= {hit.urn for hit in hits}
        self._relate(found, dataset)
        return found

    def find_documents(self, dataset: str) -> list[Edge]:
        """A description names ten. The search has the rest and their kinds, but hides some."""
        described = self._tools.describe(dataset)
        if described is None:
            return []
        if described.related_documents is None:  # the server keeps this failure to itself
            self._tools.note("documents", dataset, "incomplete")
            return []
        total = described.related_documents.total
        titles = {found.urn: found.title for found in described.related_documents.documents}
        if total:
            condition = one_of("relatedAssets", [dataset])
            hits = self._tools.search("documents", dataset, "document", condition)
            titles |= {hit.urn: hit.title for hit in hits}
            self._sub_types |= {hit.urn: hit.sub_type for hit in hits if hit.sub_type}
        if len(titles) < total:
            self._tools.note("documents", dataset, "fewer")
        self._titles |= titles
        self._relate(titles, dataset)
        return [Edge("RelatedAsset", urn, dataset) for urn in titles]

    def find_failing_assertions(self, dataset: str) -> list[Edge]:
        """These are the ones that add to the risk, and the only ones that the server names."""
        described = self._tools.describe(dataset)
        failing = [
            urn
            for health in (described.health if described else [])
            if (health.type, health.status) == ("ASSERTIONS", "FAIL")
            for urn in health.causes
        ]
        self._relate(failing, dataset)
        return [Edge("Asserts", urn, dataset) for urn in failing]

    def _relate(self, urns: Iterable[str], dataset: str) -> None:
        for urn in urns:
            self._about.setdefault(urn, set()).add(dataset)

    def prefetch(self, urns: Iterable[str]) -> None:
        lacking = [u for u in urns if entity_type(u) != "document" and not self._is_listed(u)]
        at_once(self._tools.describe, lacking)

    def _is_listed(self, urn: str) -> bool:
        """Whether it is a query whose whole text came with a list. A description has any length."""
        sql = self._queries[urn].sql if urn in self._queries else None
        return sql is not None and not sql.endswith(CUT_SQL)

    def aspect(self, urn: str, name: str) -> Aspect | None:
        about = sorted(self._about.get(urn, ()))
        match entity_type(urn), name:
            case "dataset", "siblings":
                hits = self._tools.search(name, urn, "dataset", one_of("siblings", [urn]))
                return dh.SiblingsClass([hit.urn for hit in hits], primary=False) if hits else None
            case "query", "querySubjects":
                return dh.QuerySubjectsClass([dh.QuerySubjectClass(subject) for subject in about])
            case "query", ("queryProperties" | "dataPlatformInstance"):
                query = self._queries[urn] if self._is_listed(urn) else self._tools.describe(urn)
                return self._of_query(query, name) if query else None
            case "document", "documentInfo" if about:
                return _document(self._titles[urn], about)
            case "document", "subTypes":
                return dh.SubTypesClass([self._sub_types[urn]]) if urn in self._sub_types else None
            case "assertion", "assertionRunEvent" if about:
                result = dh.AssertionResultClass(dh.AssertionResultTypeClass.FAILURE)
                status = dh.AssertionRunStatusClass.COMPLETE
                return dh.AssertionRunEventClass(0, "", about[0], status, urn, result=result)
            case "assertion", "assertionInfo" if about:
                return self._assertion(urn, about[0])
        described = self._tools.describe(urn)
        return self._from_description(described, name) if described else None

    def _of_query(self, query: Query, name: str) -> Aspect | None:
        if name == "dataPlatformInstance":
            return dh.DataPlatformInstanceClass(query.platform) if query.platform else None
        if sql := self._whole(query.urn, query.sql):
            statement, source = dh.QueryStatementClass(sql), dh.QuerySourceClass.SYSTEM
            return dh.QueryPropertiesClass(statement, source, _NO_STAMP, _NO_STAMP, name=query.name)
        return None

    def _whole(self, urn: str, sql: str | None) -> str | None:
        """The start of a statement may run, and would be judged as if it were all of it."""
        if sql and sql.endswith(CUT_SQL):
            self._tools.note("sql", urn, "too_long")
            return None
        return sql

    def _assertion(self, urn: str, dataset: str) -> Aspect:
        described = self._tools.describe(urn) or Described(urn=urn)
        if (described.description or "").endswith("..."):  # all that marks this cut
            self._tools.note("description", urn, "too_long")
        on = dh.DatasetAssertionInfoClass(
            dataset,
            dh.DatasetAssertionScopeClass.UNKNOWN,
            dh.AssertionStdOperatorClass._NATIVE_,
            fields=[described.asserted_field] if described.asserted_field else None,
        )
        return dh.AssertionInfoClass(
            dh.AssertionTypeClass.DATASET, datasetAssertion=on, description=described.description
        )

    def _from_description(self, described: Described, name: str) -> Aspect | None:
        title = described.name or ""
        match name:
            case "viewProperties":
                return self._view(described)
            case "subTypes":
                return dh.SubTypesClass(described.sub_types) if described.sub_types else None
            case "corpUserInfo":
                if described.active is None:
                    return None
                return dh.CorpUserInfoClass(described.active, email=described.email)
            case "dataJobInfo":
                return dh.DataJobInfoClass(title, "")
            case "tagProperties":
                return dh.TagPropertiesClass(title)
            case "glossaryTermInfo":
                return dh.GlossaryTermInfoClass("", "", name=title)
            case "domainProperties":
                return dh.DomainPropertiesClass(title)
        raise NotGiven

    def _view(self, described: Described) -> Aspect | None:
        view = described.view_properties
        if view is None:
            return None
        if "logic" not in view:
            self._tools.note("sql", described.urn, "incomplete")
        logic = self._whole(described.urn, view.get("logic"))
        if logic is None:
            return None
        return dh.ViewPropertiesClass(bool(view.get("materialized")), logic, "SQL")


def _document(title: str, datasets: list[str]) -> Aspect:
    return dh.DocumentInfoClass(
        status=dh.DocumentStatusClass(dh.DocumentStateClass.PUBLISHED),
        contents=dh.DocumentContentsClass(""),
        created=_NO_STAMP,
        lastModified=_NO_STAMP,
        title=title,
        relatedAssets=[dh.RelatedAssetClass(dataset) for dataset in datasets],
    )
