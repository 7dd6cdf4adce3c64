"""Evidence through the real `mcp-server-datahub`. Nothing that it cuts may pass for whole."""

import gc
import json
import os
import shlex
import sys
import time

import pytest
from datahub.metadata import schema_classes as dh
from support import datahub_mcp_server
from support.loopback_graphql import LoopbackGraphQL
from support.project import ORDERS_URN, PROVE, SHOP, cli, rename, upsert

from rehearsal_pipeline.catalog import governance
from rehearsal_pipeline.catalog.client import mcp_tools
from rehearsal_pipeline.catalog.client.mcp_session import McpSession
from rehearsal_pipeline.catalog.lineage import read_queries, walk_downstream
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.monitor.sweep_cache import SweepCache
from rehearsal_pipeline.pipeline.check import check_change, preview
from rehearsal_pipeline.pipeline.lineage import record_catalog
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.sources import open_catalog
from rehearsal_pipeline.workspace.settings import Settings

STAMP = {"time": 0, "actor": "urn:li:corpuser:unknown"}
PERSON = "urn:li:corpuser:sample.owner"
ASSERTION = "urn:li:assertion:orders-total-not-null"
DASHBOARD = "urn:li:dashboard:(looker,revenue)"
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),export)"
CHART = "urn:li:chart:(looker,totals)"
QUERY = "urn:li:query:new"
LONG_SQL = "SELECT id FROM shop.orders WHERE id > 0" + " AND id > 0" * 500 + " AND total > 0"
# Hardly more than one entity or column fits in a reply.
SMALL_BUDGETS = {"TOOL_RESPONSE_TOKEN_LIMIT": "100", "ENTITY_SCHEMA_TOKEN_BUDGET": "100"}


def dataset(name, platform="s3"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"


def field(urn, name):
    return f"urn:li:schemaField:({urn},{name})"


def link(source, made):
    kinds = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD", "confidenceScore": 1.0}
    return kinds | {"upstreams": [source], "downstreams": [made]}


def reads(urn, *upstreams, links=()):
    tables = [{"dataset": upstream, "type": "COPY"} for upstream in upstreams]
    return upsert(urn, "upstreamLineage", {"upstreams": tables, "fineGrainedLineages": list(links)})


def schema(urn, *names, description=""):
    kind = {"type": {"com.linkedin.schema.NumberType": {}}}
    fields = [
        {"fieldPath": name, "type": kind, "nativeDataType": "BIGINT", "description": description}
        for name in names
    ]
    raw = {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}}
    head = {"schemaName": "s", "platform": "urn:li:dataPlatform:s3", "version": 0, "hash": ""}
    return upsert(urn, "schemaMetadata", head | {"platformSchema": raw, "fields": fields})


def query(urn, sql, subject=ORDERS_URN):
    statement = {"value": sql, "language": "SQL"}
    about = {"source": "SYSTEM", "created": STAMP, "lastModified": STAMP}
    return [
        upsert(urn, "queryProperties", about | {"statement": statement}),
        upsert(urn, "querySubjects", {"subjects": [{"entity": subject}]}),
    ]


def document(name, kind="Runbook", *, is_global=True):
    urn = f"urn:li:document:{name}"
    info = {"title": name, "status": {"state": "PUBLISHED"}, "contents": {"text": "x" * 9000}}
    info |= {"created": STAMP, "lastModified": STAMP, "relatedAssets": [{"asset": ORDERS_URN}]}
    return [
        upsert(urn, "documentInfo", info),
        upsert(urn, "subTypes", {"typeNames": [kind]}),
        upsert(urn, "documentSettings", {"showInGlobalContext": is_global}),
    ]


def view(urn, sql):
    text = {"materialized": False, "viewLogic": sql, "viewLanguage": "SQL"}
    return [reads(urn, ORDERS_URN), upsert(urn, "viewProperties", text)]


def owned_by(urn, owner):
    return upsert(urn, "ownership", {"owners": [{"owner": owner, "type": "TECHNICAL_OWNER"}]})


def edited(hub, urn, aspect, **changes):
    return upsert(urn, aspect, hub.stored[urn][aspect]["value"] | changes)


def failing_assertion(hub, description):
    return [
        edited(hub, ASSERTION, "assertionInfo", description=description),
        edited(hub, ASSERTION, "assertionRunEvent", result={"type": "FAILURE"}),
    ]


@pytest.fixture(scope="module")
def servers():
    with LoopbackGraphQL() as hub, datahub_mcp_server.over_http(hub, **SMALL_BUDGETS) as url:
        yield hub, url


@pytest.fixture
def hub(servers, monkeypatch):
    """The shop's catalog, in which a person owns what groups do."""
    hub = servers[0]
    hub.forget()
    for path in sorted(SHOP.glob("catalog/*.json")):
        hub.load(json.loads(path.read_text()))
    hub.load([owned_by(urn, PERSON) for urn, has in hub.stored.items() if "ownership" in has])
    monkeypatch.setenv("DATAHUB_GMS_URL", hub.url)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", hub.token)
    monkeypatch.setattr("rehearsal_pipeline.catalog.client.server.REFRESH_SECONDS", 0)
    return hub


@pytest.fixture
def url(servers, hub):
    return servers[1]


@pytest.fixture
def shop(shop, url):
    shop.keep_one_query().edit("rehearsal.toml", "write_back = true", "")
    shop.edit("rehearsal.toml", 'catalog = "catalog"', f'catalog = "{url}"')
    return shop


def opened(setting, **settings):
    return open_catalog(Settings(catalog=setting, **settings))


def everything(catalog):
    roots = governance.with_siblings(catalog, ORDERS_URN)
    return {
        "datasets": list(governance.live_datasets(catalog)),
        "dataset": governance.read_dataset(catalog, ORDERS_URN),
        "types": governance.type_families(catalog, ORDERS_URN),
        "owners": governance.read_owners(catalog, ORDERS_URN),
        "documents": governance.read_documents(catalog, roots),
        "downstream": walk_downstream(catalog, roots, {"total"}),
        "upstream": walk_upstream(catalog, ORDERS_URN, {"total"}),
        "queries": list(read_queries(catalog, set(roots), set())),
    }


def cuts(unreadable):
    found = (what.params for what in unreadable if what.code == "unreadable_mcp_reply")
    return {(params["what"], params["about"], params["why"]) for params in found}


def unreadable_in(evidence):
    missing = (gap for gap in evidence.gaps if gap.severity == "missing")
    return [gap.text.params["what"] for gap in missing if gap.code == "catalog_unreadable"]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_it_gives_what_the_sdk_gives_however_small_its_pages_are(hub, url, transport, monkeypatch):
    monkeypatch.setattr(mcp_tools, "PAGE", 2)
    monkeypatch.setattr(mcp_tools, "SEARCH_PAGE", 3)
    sibling, export, raw = dataset("store.shop.orders", "dbt"), dataset("export"), dataset("raw")
    total, gone = field(ORDERS_URN, "total"), dataset("gone")
    feature = "urn:li:mlFeature:(shop,spend)"
    in_and_out = {"inputDatasets": [ORDERS_URN], "outputDatasets": [export]}
    column = hub.stored[ORDERS_URN]["schemaMetadata"]["value"]["fields"][0]
    stamps = {"created": STAMP, "lastModified": STAMP}
    hub.load(
        [
            upsert(ORDERS_URN, "siblings", {"siblings": [sibling], "primary": False}),
            upsert(sibling, "siblings", {"siblings": [ORDERS_URN], "primary": True}),
            upsert(sibling, "globalTags", {"tags": []}),
            upsert(total, "globalTags", {"tags": [{"tag": "urn:li:tag:1f"}]}),
            upsert("urn:li:tag:1f", "tagProperties", {"name": "Audited"}),
            schema(raw, "amount"),
            reads(ORDERS_URN, raw, links=[link(field(raw, "amount"), total)]),
            schema(export, "sum"),
            upsert(JOB, "dataJobInfo", {"name": "Export", "type": {"string": "COMMAND"}}),
            upsert(
                JOB,
                "dataJobInputOutput",
                in_and_out | {"fineGrainedLineages": [link(total, field(export, "sum"))]},
            ),
            # These two have no link to the table, but only to its column.
            reads(dataset("copy"), links=[link(total, field(dataset("copy"), "total"))]),
            upsert(CHART, "chartInfo", {"title": "T", "description": "", "lastModified": stamps}),
            upsert(
                CHART, "inputFields", {"fields": [{"schemaFieldUrn": total, "schemaField": column}]}
            ),
            upsert(feature, "mlFeatureProperties", {"sources": [ORDERS_URN]}),
            reads(gone, ORDERS_URN),
            upsert(gone, "status", {"removed": True}),
            *view(dataset("big_orders", "snowflake"), "SELECT id FROM orders WHERE total > 9"),
            *query(QUERY, LONG_SQL),
            *query("urn:li:query:by-column", "SELECT total FROM shop.orders", total),
            *(part for number in range(11) for part in document(f"runbook-{number}")),
            *document("rehearsal-earlier", "Decision"),
            *failing_assertion(hub, "total is never null"),
        ]
    )
    catalog = opened(url if transport == "http" else datahub_mcp_server.command_setting())
    found = everything(catalog)
    assert found == everything(opened(hub.url))
    assert cuts(catalog.unreadable) == set()
    precise = {asset.id for asset in found["downstream"].assets if asset.precision == "column"}
    assert {JOB, CHART, export, dataset("copy")} <= precise
    assert LONG_SQL in [each.definition for each in found["queries"]]
    assert len(found["documents"]) == 12
    assert "MCP server" in catalog.description


def test_aspects_that_are_dropped_for_the_budget_are_asked_for_again(hub, url):
    urns = [dataset(f"wide{number}") for number in range(8)]
    hub.load([schema(urn, "a", "b", description="x" * 4900) for urn in urns])
    catalog = opened(url)
    entities = catalog.aspects(urns, [dh.SchemaMetadataClass])
    assert [len(entity.aspects["schemaMetadata"].fields) for entity in entities.values()] == [2] * 8
    assert not catalog.unreadable


WIDE, VIEW = dataset("wide"), dataset("long_view", "snowflake")


def long_lineage(hub):
    names = [f"c{number}" for number in range(60)]
    links = [link(field(ORDERS_URN, "total"), field(WIDE, name)) for name in names]
    hub.load([schema(WIDE, "unrelated"), reads(WIDE, ORDERS_URN, links=links)])


def long_schema(hub):
    fields = hub.stored[ORDERS_URN]["schemaMetadata"]["value"]["fields"]
    described = [each | {"description": "x" * 2000} for each in fields]
    hub.load([edited(hub, ORDERS_URN, "schemaMetadata", fields=described)])


def long_labels(hub):
    notes = [{"fieldPath": name, "description": "x" * 4500} for name in ("id", "total", "status")]
    hub.load([edited(hub, ORDERS_URN, "editableSchemaMetadata", editableSchemaFieldInfo=notes)])


def hidden_documents(hub):
    hub.load([part for number in range(11) for part in document(f"d{number}", is_global=False)])


CUTS = {
    "a view's SQL": (lambda hub: hub.load(view(VIEW, LONG_SQL)), ("sql", VIEW, "too_long")),
    "a description": (
        lambda hub: hub.load(failing_assertion(hub, "x" * 5001)),
        ("description", ASSERTION, "too_long"),
    ),
    "a schema": (long_schema, ("schemaMetadata", ORDERS_URN, "too_long")),
    "labels": (long_labels, ("editableSchemaMetadata", ORDERS_URN, "too_long")),
    "stored lineage": (long_lineage, ("upstreamLineage", WIDE, "too_long")),
    "a page of lineage": (
        lambda hub: hub.result_limits.update(searchAcrossLineage=1),
        ("downstreams", ORDERS_URN, "fewer"),
    ),
    "a page of queries": (
        lambda hub: hub.result_limits.update(listQueries=2),
        ("queries", ORDERS_URN, "fewer"),
    ),
    "a page of a search": (
        lambda hub: hub.result_limits.update(searchAcrossEntities=3),
        ("datasets", "postgres", "fewer"),
    ),
    "documents": (hidden_documents, ("documents", ORDERS_URN, "fewer")),
    "a failure that the server hides": (
        lambda hub: hub.failing.add("relatedDocuments"),
        ("documents", ORDERS_URN, "incomplete"),
    ),
    "a dropped total": (
        lambda hub: hub.nulled.add("total"),
        ("downstreams", ORDERS_URN, "incomplete"),
    ),
    "a dropped field": (
        lambda hub: (hub.load(view(VIEW, "SELECT 1")), hub.nulled.add("logic")),
        ("sql", VIEW, "incomplete"),
    ),
    "an error as an item": (lambda hub: hub.failing.add("entity"), ("entity", DASHBOARD, "error")),
    "a forbidden entity": (
        lambda hub: hub.forbidden.add(DASHBOARD),
        ("entity", DASHBOARD, "error"),
    ),
    "a tool's error": (
        lambda hub: hub.failing.add("listQueries"),
        ("queries", ORDERS_URN, "error"),
    ),
}


@pytest.mark.parametrize("kind", CUTS)
def test_each_kind_of_cut_is_missing_evidence(shop, hub, kind):
    """The index's lag asks for review in any case, so each cut has to show up by itself."""
    spoil, expected = CUTS[kind]
    spoil(hub)
    shop.append("rehearsal.toml", f'dataset = "{ORDERS_URN}"')
    with collect_evidence(rename(), shop.workspace.settings) as found:
        evidence = found.evidence
    assert expected in cuts(unreadable_in(evidence))
    assert "inconsistent" not in {gap.severity for gap in evidence.gaps}
    assert not any("[truncated]" in consumer.definition for consumer in evidence.consumers)
    assert hub.token not in evidence.model_dump_json()


def test_a_consumer_whose_lineage_is_cut_is_still_found_by_its_column(hub, url):
    long_lineage(hub)
    assets = walk_downstream(opened(url), [ORDERS_URN], {"total"}).assets
    assert {asset.id: asset.precision for asset in assets}[WIDE] == "column"


def test_a_schema_that_is_cut_is_paged_and_some_of_its_columns_never_pass_for_all(
    hub, url, monkeypatch
):
    long_schema(hub)
    expected = governance.type_families(opened(hub.url), ORDERS_URN)
    assert governance.type_families(opened(url), ORDERS_URN) == expected
    monkeypatch.setattr(mcp_tools, "MAX_PAGES", 1)
    catalog = opened(url)
    assert governance.type_families(catalog, ORDERS_URN) == {}
    assert ("columns", ORDERS_URN, "fewer") in cuts(catalog.unreadable)


def test_lineage_beyond_what_is_asked_for_is_noticed_though_the_server_says_there_is_no_more(
    url, monkeypatch
):
    monkeypatch.setattr(mcp_tools, "MAX_NEIGHBOURS", 1)
    catalog = opened(url)
    walk_downstream(catalog, [ORDERS_URN], {"total"})
    assert ("downstreams", ORDERS_URN, "fewer") in cuts(catalog.unreadable)


def test_a_group_is_an_owner_whose_members_are_missing(hub, url):
    group = "urn:li:corpGroup:checkout"
    hub.load([owned_by(ORDERS_URN, group)])
    catalog = opened(url)
    [owner] = governance.read_owners(catalog, ORDERS_URN)
    assert (owner.id, owner.principals) == (group, ())
    assert f"the members of {group}" in " ".join(map(in_words, catalog.unreadable))


def test_an_aspect_that_no_tool_gives_is_missing_and_not_absent(url):
    catalog = opened(url)
    catalog.aspects([PERSON], [dh.CorpUserStatusClass])
    assert "whether an owner is suspended" in " ".join(map(in_words, catalog.unreadable))


def test_a_consumer_that_the_cache_hides_is_why_no_change_to_a_table_is_verified(shop, hub):
    settings = shop.workspace.settings
    before = preview(rename(), None, settings)
    hub.load([reads(dataset("new"), ORDERS_URN)])
    after = preview(rename(), None, settings)
    assert after.evidence.digest == before.evidence.digest
    assert after.verdict == "review_required"
    assert "unreadable_mcp_index" in {what.code for what in unreadable_in(after.evidence)}
    assert cuts(unreadable_in(after.evidence)) == set()


def test_a_migration_that_touches_no_table_is_verified(shop):
    sql = "CREATE TABLE shop.notes (id bigint PRIMARY KEY);"
    assert check_change(sql, shop.workspace.settings, None).verdict == "verified"


def test_an_owner_resolves_the_review_and_a_sweep_finds_a_later_consumer(shop, hub, tmp_path):
    shop.plan()
    shop.sign(resolution="Nothing was ingested today.")
    shop.run(*PROVE)
    assert shop.proof.state == "verified"

    def swept():
        cache = SweepCache(shop.workspace.settings, tmp_path)
        return cache.differences(shop.stored, shop.proof)

    assert swept() == ()
    hub.load([reads(dataset("new"), ORDERS_URN)])
    hub.expire_lineage_cache()
    assert dataset("new") in str([difference.field for difference in swept()])
    hub.failing.add("listQueries")
    with pytest.raises(EnvironmentFailure, match="answered with an error"):
        swept()
    kept = (path for path in shop.root.rglob("*") if path.is_file())
    assert not [path for path in kept if hub.token.encode() in path.read_bytes()]


def test_a_recording_gives_the_same_evidence_and_keeps_what_was_missing(shop, hub, tmp_path):
    long_lineage(hub)
    hub.load([*document("runbook"), *failing_assertion(hub, "total is never null")])
    settings = shop.workspace.settings
    _, digest, missing = record_catalog(rename(), settings, tmp_path / "recording")
    offline = settings.model_copy(update={"catalog": str(tmp_path / "recording")})
    with collect_evidence(rename(), offline) as found:
        assert found.evidence.digest == digest
    assert "cut it short" in " ".join(missing)


def test_lineage_takes_a_command_and_says_that_its_list_may_be_incomplete(hub, tmp_path):
    options = ("--dataset", ORDERS_URN, "--column", "total", "--json")
    catalog = datahub_mcp_server.command_setting()
    done = cli(tmp_path, "lineage", "--catalog", catalog, *options)
    assert done.returncode == 1
    assert DASHBOARD in [asset["urn"] for asset in json.loads(done.stdout)["downstream"]]
    assert "how far the index is behind" in done.stderr


def test_a_server_that_is_started_has_no_telemetry_no_view_and_no_other_secret_and_is_ended(
    hub, tmp_path, monkeypatch
):
    seen = tmp_path / "seen.json"
    wrapper = (
        "import json, os, sys; "
        "json.dump([os.getpid(), os.listdir(), dict(os.environ)], open(sys.argv[1], 'w')); "
        "os.execv(sys.argv[2], sys.argv[2:])"
    )
    program = datahub_mcp_server.installed() / "mcp-server-datahub"
    monkeypatch.setenv("DATAHUB_TELEMETRY_ENABLED", "true")
    monkeypatch.setenv("PGPASSWORD", "secret")
    hub.hidden_by_view = {ORDERS_URN}
    catalog = opened("mcp:" + shlex.join(map(str, [sys.executable, "-c", wrapper, seen, program])))
    assert ORDERS_URN in catalog.datasets("postgres")
    process, files, environment = json.loads(seen.read_text())
    assert (files, environment["DATAHUB_TELEMETRY_ENABLED"]) == ([], "false")
    assert "PGPASSWORD" not in environment

    hub.has_expired_token = True
    with pytest.raises(EnvironmentFailure, match="401"):
        catalog.datasets("snowflake")
    del catalog
    gc.collect()
    with pytest.raises(ProcessLookupError):
        for _ in range(200):
            os.kill(process, 0)
            time.sleep(0.05)


def test_a_wrong_token_stops_the_run_and_is_not_shown(url, monkeypatch, caplog):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "a-wrong-token")
    with caplog.at_level("DEBUG"), pytest.raises(EnvironmentFailure, match="401") as raised:
        opened(url)
    assert "a-wrong-token" not in str(raised.value) + caplog.text


def test_a_server_that_cannot_search_at_all_stops_the_run(hub, url):
    hub.failing.add("searchAcrossEntities")
    with pytest.raises(EnvironmentFailure, match="failed to search DataHub") as raised:
        opened(url).datasets("postgres")
    assert hub.token not in str(raised.value)


def test_a_call_that_is_never_answered_stops_the_run(hub, url):
    catalog = opened(url, catalog_timeout=1)
    hub.faults.append(lambda _: time.sleep(2))
    with pytest.raises(EnvironmentFailure, match="failed to answer search"):
        catalog.datasets("postgres")


def test_a_server_without_a_tool_that_is_needed_is_refused(url, monkeypatch):
    connect = McpSession.__init__

    def as_of_an_older_server(self, *arguments):
        connect(self, *arguments)
        self.tools.remove("get_aspect_history")

    monkeypatch.setattr(McpSession, "__init__", as_of_an_older_server)
    with pytest.raises(EnvironmentFailure, match="lacks the tools get_aspect_history"):
        opened(url)
