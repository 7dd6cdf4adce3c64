"""DataHub on Neo4j answers otherwise than on Elasticsearch. The evidence must be the same."""

import random

import pytest
from support.project import ORDERS_URN, effects, rename, upsert

from rehearsal_pipeline.catalog import governance
from rehearsal_pipeline.catalog.client import server
from rehearsal_pipeline.catalog.client.connection import Address
from rehearsal_pipeline.catalog.client.files import FileCatalog
from rehearsal_pipeline.catalog.client.server import ServerCatalog
from rehearsal_pipeline.catalog.lineage import walk_downstream
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.report.wording import all_in_words, in_words
from rehearsal_pipeline.stages.facts import differences

SCROLL = "/openapi/v3/relationship/scroll"
STAMP = {"time": 0, "actor": "urn:li:corpuser:x"}
on_both = pytest.mark.parametrize("graph", ["elasticsearch", "neo4j"])


def dataset(name):
    return f"urn:li:dataset:(urn:li:dataPlatform:s3,{name},PROD)"


def field(urn, name):
    return f"urn:li:schemaField:({urn},{name})"


def job(name, inputs, outputs):
    urn = f"urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),{name})"
    return upsert(urn, "dataJobInputOutput", {"inputDatasets": inputs, "outputDatasets": outputs})


def reads(name, *upstreams, **more):
    links = [{"dataset": upstream, "type": "COPY", **more} for upstream in upstreams]
    return upsert(dataset(name), "upstreamLineage", {"upstreams": links})


def catalog_of(hub):
    return ServerCatalog(Address(hub.url, hub.token))


def downstream(hub):
    catalog = catalog_of(hub)
    found = {asset.id for asset in walk_downstream(catalog, [ORDERS_URN], {"total"}).assets}
    catalog.check_index()
    return found, all_in_words(catalog.unreadable)


def test_the_loopback_server_heeds_one_urn_and_swaps_the_ends_as_neo4j_does(hub):
    hub.graph = "neo4j"
    hub.load([reads("a", dataset("first")), reads("b", dataset("second"))])
    client = Address(hub.url, hub.token).connect()
    page = client.scroll_relationships(
        relationship_types=["DownstreamOf"], destination_urns=[dataset("first"), dataset("second")]
    )
    assert [(edge.source_urn, edge.destination_urn) for edge in page.relationships] == [
        (dataset("first"), dataset("a"))
    ]


@on_both
def test_every_use_of_edges_gives_the_evidence_that_files_give(served, hub, graph):
    twin = "urn:li:dataset:(urn:li:dataPlatform:dbt,store.shop.orders,PROD)"
    groups = [f"urn:li:corpGroup:{name}" for name in ("first", "second")]
    runbook = {"status": {"state": "PUBLISHED"}, "contents": {"text": ""}, "created": STAMP}
    runbook |= {"lastModified": STAMP, "relatedAssets": [{"asset": ORDERS_URN}]}
    column = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD"}
    column["upstreams"] = [field(ORDERS_URN, "total")]
    column["downstreams"] = [field(dataset("by_column"), "t")]
    # It has no schemaField, so DataHub makes no DownstreamOf edge of it.
    inputs = {"fields": [{"schemaFieldUrn": field(ORDERS_URN, "total")}]}
    consumers = [
        reads("of_twin", twin),
        upsert(
            dataset("by_column"),
            "upstreamLineage",
            {"upstreams": [], "fineGrainedLineages": [column]},
        ),
        upsert("urn:li:chart:(looker,by_field)", "inputFields", inputs),
    ]
    added = [
        *consumers,
        upsert(ORDERS_URN, "siblings", {"siblings": [twin], "primary": True}),
        upsert(twin, "ownership", {"owners": [{"owner": g, "type": "NONE"} for g in groups]}),
        upsert("urn:li:corpuser:ann", "groupMembership", {"groups": groups[:1]}),
        upsert("urn:li:corpuser:bo", "nativeGroupMembership", {"nativeGroups": groups[1:]}),
        upsert("urn:li:document:runbook", "documentInfo", runbook),
        reads("raw"),
        job("load", [dataset("raw")], [ORDERS_URN]),
    ]
    hub.graph = graph
    hub.load(added)
    served.ingest(*added)
    settings = served.workspace.settings
    live = preview(rename(), None, settings)
    from_files = preview(rename(), None, settings.model_copy(update={"catalog": "catalog"}))
    assert differences(from_files.evidence, live.evidence) == ()
    assert {effects(live)[item["entityUrn"]] for item in consumers} == {"unknown"}
    assert {"ann", "bo"} <= {name for owner in live.evidence.owners for name in owner.principals}
    assert live.evidence.dataset.assertions
    assert [document.id for document in live.evidence.dataset.documents] == [
        "urn:li:document:runbook"
    ]
    assert dataset("raw") in [asset.id for asset in live.evidence_notes.upstream]


@on_both
def test_random_graphs_with_loops_are_walked_as_from_files(shop, hub, graph):
    hub.graph, chance = graph, random.Random(11)
    for hub.page_limit in (1, 2, 3, 5000, 5000, 5000):
        names = [dataset(number) for number in range(8)]
        added = [reads(n, *chance.sample(names, chance.randint(0, 3))) for n in range(8)]
        added += [job(n, chance.sample(names, 2), chance.sample(names, 1)) for n in range(3)]
        hub.load(added)
        shop.ingest(*added)
        live = catalog_of(hub)
        walks = [
            (walk_downstream(c, names[:2], {"x"}).assets, walk_upstream(c, names[0], {"x"}))
            for c in (FileCatalog(shop.root / "catalog"), live)
        ]
        live.check_index()
        assert (walks[1], live.unreadable) == (walks[0], set())
        assert any(walks[0])


@on_both
def test_a_token_that_may_not_see_every_edge_still_gets_its_own(hub, graph):
    hub.graph = graph
    hub.load([reads("near", ORDERS_URN), *(reads(n, dataset("near")) for n in range(30))])
    hub.load([reads("secret", dataset("other"))])
    hub.forbidden.add(dataset("secret"))
    found, unreadable = downstream(hub)
    assert (len(found), unreadable) == (31, "")
    assert (hub.requests.count(SCROLL) < 10) == (graph == "elasticsearch")


def test_neo4j_pages_that_change_their_order_are_missing_evidence(hub):
    hub.graph, hub.page_limit, hub.reorders = "neo4j", 2, True
    hub.load([reads(number, ORDERS_URN) for number in range(5)])
    assert "the pages kept shifting" in downstream(hub)[1]


def test_an_edge_that_goes_between_two_of_neo4js_pages_hides_no_other(hub):
    def remove_the_first(path):
        # After the sample, the trial of a batch and the first page.
        if path == SCROLL and hub.requests.count(SCROLL) == 4:
            hub.load([reads(0)])

    hub.graph, hub.page_limit = "neo4j", 2
    hub.load([reads(number, ORDERS_URN) for number in range(5)])
    hub.faults.append(remove_the_first)
    assert downstream(hub) == ({dataset(number) for number in range(1, 5)}, "")


@on_both
def test_a_page_that_is_cut_short_is_missing_evidence(hub, graph, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 2)
    hub.graph, hub.cuts_pages = graph, True
    hub.load([reads(number, ORDERS_URN) for number in range(5)])
    assert "a page was cut short" in downstream(hub)[1]


@on_both
@pytest.mark.parametrize("name", ['say "hi"', r"corp\team"])
def test_a_urn_that_cypher_would_misread_is_missing_evidence_on_neo4j_only(hub, graph, name):
    group = f"urn:li:corpGroup:{name}"
    hub.graph = graph
    hub.load([upsert("urn:li:corpuser:ann", "groupMembership", {"groups": [group]})])
    hub.load([reads("any", ORDERS_URN)])
    catalog = catalog_of(hub)
    [owner] = governance.resolve_owners(catalog, {group})
    if graph == "neo4j":
        assert f"the relationships of {group}" in all_in_words(catalog.unreadable)
    else:
        assert (owner.principals, catalog.unreadable) == (("ann",), set())


@on_both
def test_an_answer_to_another_question_is_missing_evidence(hub, graph, monkeypatch):
    def carelessly(kinds, sources, destinations):
        return between(kinds, sources, None if ORDERS_URN in (destinations or ()) else destinations)

    hub.graph, between = graph, hub._between
    hub.load([reads("unrelated", dataset("other"))])
    monkeypatch.setattr(hub, "_between", carelessly)
    assert "did not keep to the filter" in downstream(hub)[1]


def test_a_deleted_query_does_not_hide_the_asset_that_it_built(hub):
    hub.tracks_status = True
    hub.load([reads("built", ORDERS_URN, query="urn:li:query:old")])
    hub.load([upsert("urn:li:query:old", "status", {"removed": True})])
    assert downstream(hub) == ({dataset("built")}, "")


@on_both
def test_an_index_that_lost_old_lineage_is_missing_evidence(hub, graph):
    hub.graph = graph
    hub.load([upsert(ORDERS_URN, "status", {"removed": False}), reads("near", ORDERS_URN)])
    hub.load([reads("far", dataset("near"))])
    lost = hub.stored[dataset("far")]["upstreamLineage"]
    lost["systemMetadata"]["lastObserved"] = 1
    # A link to what was deleted for good has no edge, and that is no fault.
    lost["value"] = reads("far", dataset("near"), dataset("deleted"))["aspect"]["json"]
    assert downstream(hub)[1] == ""
    lost["value"] = reads("far", dataset("near"), ORDERS_URN)["aspect"]["json"]
    assert f"the index does not show that of {dataset('far')}" in downstream(hub)[1]


def shows_total(urn):
    own = {"fieldPath": "sum", "nativeDataType": "number"}
    own["type"] = {"type": {"com.linkedin.schema.NumberType": {}}}
    shown = {"schemaFieldUrn": field(ORDERS_URN, "total"), "schemaField": own}
    return upsert(urn, "inputFields", {"fields": [shown]})


@on_both
@pytest.mark.parametrize("kind", ["chart", "dashboard"])
def test_the_edges_that_a_hard_deleted_chart_leaves_are_no_gap(served, hub, graph, kind):
    gone, kept = (f"urn:li:{kind}:(looker,{name})" for name in ("gone", "kept"))
    hub.graph = graph
    hub.load([shows_total(kept)])
    before, _ = downstream(hub)
    hub.load([shows_total(gone)])
    assert downstream(hub) == (before | {kept, gone}, "")
    hub.hard_delete(gone)
    client = Address(hub.url, hub.token).connect()
    left = client.scroll_relationships(relationship_types=["DownstreamOf"], count=100).relationships
    assert field(gone, "sum") in {urn for e in left for urn in (e.source_urn, e.destination_urn)}
    assert downstream(hub) == (before, "")
    hub.load([upsert(gone, "inputFields", {"fields": []})])  # made again, on other data
    assert downstream(hub) == (before, "")


def test_a_change_is_verified_after_a_chart_was_hard_deleted(served, hub):
    hub.load([shows_total("urn:li:chart:(looker,gone)")])
    hub.hard_delete("urn:li:chart:(looker,gone)")
    proof = preview(rename(), None, served.keep_one_query().workspace.settings)
    assert proof.state == "verified", in_words(proof.reason)


def test_a_chart_that_cannot_be_read_does_not_pass_for_deleted(served, hub):
    chart = "urn:li:chart:(looker,odd)"
    hub.load([shows_total(chart)])
    hub.stored[chart]["inputFields"]["value"] = {"fields": [{"nonsense": 1}]}
    assert f"{chart} (malformed)" in downstream(hub)[1]
    del hub.stored[chart]  # its own edges are still indexed, which no deletion leaves
    assert f"{chart} (a dangling reference)" in downstream(hub)[1]


@on_both
def test_column_lineage_whose_job_cannot_be_found_is_missing_evidence(served, hub, graph):
    """It looks just like what a hard-deleted dataset leaves on Neo4j, and the job is alive."""
    link = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD"}
    link["upstreams"] = [field(ORDERS_URN, "total")]
    link["downstreams"] = [field(dataset("never_ingested"), "t")]
    hidden = job("hidden", [], [])
    hidden["aspect"]["json"]["fineGrainedLineages"] = [link]
    hub.graph = graph
    hub.load([hidden])
    assert (
        f"what declares the column lineage into {dataset('never_ingested')}" in downstream(hub)[1]
    )
