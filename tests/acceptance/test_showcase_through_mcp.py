"""DataHub's showcase pack gives the same through its MCP server as through its SDK."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
from support import datahub_mcp_server
from support.loopback_graphql import LoopbackGraphQL

from rehearsal_pipeline.catalog import governance
from rehearsal_pipeline.catalog.lineage import read_queries, walk_downstream
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.settings import Settings

DATA = Path(os.environ["REHEARSAL_SHARED"]) / "data/datahub"
PACK = [*sorted(DATA.glob("showcase-ecommerce/0*.json")), DATA / "showcase-queries/04-queries.json"]
ORDER_DETAILS = (
    "urn:li:dataset:(urn:li:dataPlatform:dbt,b2fd91.ORDER_ENTRY_DB.analytics.order_details,PROD)"
)


@pytest.fixture(scope="module")
def routes():
    with LoopbackGraphQL() as hub, pytest.MonkeyPatch.context() as patch:
        for file in PACK:
            hub.load(json.loads(file.read_text()))
        patch.setattr("rehearsal_pipeline.catalog.client.server.REFRESH_SECONDS", 0)
        patch.setenv("DATAHUB_GMS_URL", hub.url)
        patch.setenv("DATAHUB_GMS_TOKEN", hub.token)
        settings = (hub.url, datahub_mcp_server.command_setting())
        sdk, mcp = (open_catalog(Settings(catalog=setting)) for setting in settings)
        platforms = {
            urn.split(",")[0].split(":")[-1] for urn in hub.stored if ":dataset:" in urn[:15]
        }
        datasets = sorted(urn for platform in platforms for urn in sdk.datasets(platform))
        assert datasets == sorted(urn for platform in platforms for urn in mcp.datasets(platform))
        assert len(datasets) == 67
        yield sdk, mcp, datasets


def lacks(catalog, code, parameter):
    return {what.params[parameter] for what in catalog.unreadable if what.code == code}


def cut(catalog, aspect):
    found = (what.params for what in catalog.unreadable if what.code == "unreadable_mcp_reply")
    return {params["about"] for params in found if params["what"] == aspect}


def test_each_column_has_the_same_lineage_and_the_route_names_what_was_cut(routes):
    sdk, mcp, _ = routes
    seen = Counter()
    for urn in (ORDER_DETAILS, *sdk.datasets("postgres")):
        for column in governance.type_families(sdk, urn):
            expected, found = (
                [*walk_downstream(c, [urn], {column}).assets, *walk_upstream(c, urn, {column})]
                for c in (sdk, mcp)
            )
            assert found == expected
            seen.update(columns=1, assets=len(expected))
    print(seen, len(cut(mcp, "upstreamLineage")), "datasets' stored lineage was cut")
    assert seen["assets"] > seen["columns"] > 55
    assert ORDER_DETAILS in cut(mcp, "upstreamLineage")


def test_each_dataset_has_the_same_owners_and_only_the_members_of_groups_are_lacking(routes):
    sdk, mcp, datasets = routes
    seen = Counter()
    for urn in datasets:
        expected, found = (governance.read_owners(catalog, urn) for catalog in (sdk, mcp))
        assert [owner.id for owner in found] == [owner.id for owner in expected]
        for ours, theirs in zip(found, expected, strict=True):
            seen[ours.id.split(":")[2], ours == theirs] += 1
            if ours != theirs:
                assert not ours.principals
                assert ours.id in lacks(mcp, "unreadable_mcp_members", "group")
    print(seen)
    assert seen["corpuser", True]


def test_the_queries_are_the_same(routes):
    sdk, mcp, datasets = routes
    expected, found = (list(read_queries(c, set(datasets), set())) for c in (sdk, mcp))
    print(len(expected), "queries")
    assert found == expected
    assert len(found) > 300


def test_schemas_labels_and_documents_are_the_same_but_for_links_and_what_was_cut(routes):
    sdk, mcp, datasets = routes
    seen = Counter()
    for urn in datasets:
        expected, found = (governance.read_dataset(catalog, urn) for catalog in (sdk, mcp))
        documents = tuple(document for document in expected.documents if document.kind != "Link")
        assert (found.columns, found.siblings) == (expected.columns, expected.siblings)
        assert found.documents == documents
        labels = [(d.tags, d.terms, d.domains) for d in (found, expected)]
        seen["labels differ"] += labels[0] != labels[1]
        seen["documents"] += len(documents)
        assert labels[0] == labels[1] or {urn, *found.siblings} & cut(mcp, "schemaMetadata")
    print(
        seen, Counter((w.code, w.params.get("what"), w.params.get("why")) for w in mcp.unreadable)
    )
    assert seen["documents"]
