"""A DataHub that pages, refuses, lags and fails. Nothing incomplete may pass for complete."""

import json
import time
from types import SimpleNamespace

import pytest
from support.project import ORDERS_URN, PROVE, cli, effects, rename, upsert

from rehearsal_pipeline.catalog.change_log import poll_events
from rehearsal_pipeline.catalog.client import connection, server
from rehearsal_pipeline.catalog.client.connection import (
    Address,
    InvalidCatalogUrl,
    NoAnswer,
    ServerTooOld,
)
from rehearsal_pipeline.catalog.client.edges import FEEDS
from rehearsal_pipeline.catalog.client.files import FileCatalog, RecordingAltered
from rehearsal_pipeline.catalog.client.server import ServerCatalog
from rehearsal_pipeline.catalog.decisions import (
    DocumentConflict,
    WriteNotConfirmed,
    record_decision,
    set_tag,
)
from rehearsal_pipeline.catalog.lineage import walk_downstream
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.monitor.sweep_cache import SweepCache
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.evidence.catalog import personal_columns
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.workspace.settings import load_settings

DECISION = {"key": "k", "datasets": [ORDERS_URN], "title": "T", "text": "Proof", "at_millis": 1}
LEDGER = "urn:li:dataset:(urn:li:dataPlatform:snowflake,finance.revenue_ledger,PROD)"
LAG = "/openapi/operations/kafka/mcl/consumer/offsets"
NEWER_LAG = "/openapi/operations/messaging/mcl/consumer/lag"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 1)
    monkeypatch.setattr(server, "CATCH_UP_SECONDS", 0.3)


@pytest.fixture
def shop(shop):
    """These tests are about the catalog's consumers, and not the database's."""
    return shop.keep_one_query()


def reads(name, *upstreams):
    urn = f"urn:li:dataset:(urn:li:dataPlatform:s3,{name},PROD)"
    links = [{"dataset": upstream, "type": "COPY"} for upstream in upstreams]
    return upsert(urn, "upstreamLineage", {"upstreams": links})


def evidence(project, **update):
    with collect_evidence(rename(), project.workspace.settings.model_copy(update=update)) as found:
        return found.evidence


def missing(project):
    return " ".join(
        in_words(gap.text) for gap in evidence(project).gaps if gap.severity == "missing"
    )


def once(status, path):
    left = [status]
    return lambda asked: left.pop() if left and asked.endswith(path) else None


def catalog_of(hub):
    return ServerCatalog(Address(hub.url, hub.token))


def test_small_pages_and_passing_errors_change_nothing(served, hub):
    hub.page_limit = 1
    hub.faults += [
        once(429, "batchGet"),
        once(500, "relationship/scroll"),
        once(503, "entity/scroll"),
    ]
    assert evidence(served).digest == evidence(served, catalog="catalog").digest


def test_a_page_that_is_cut_short_is_missing_evidence(served, hub, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 2)
    hub.cuts_pages = True
    served.append("rehearsal.toml", f'dataset = "{ORDERS_URN}"')
    found = missing(served)
    assert "a page was cut short" in found
    assert "fewer than it counted" in found


@pytest.mark.parametrize(
    "what", [LEDGER, "/openapi/v3/relationship/scroll", "/openapi/v3/entity/scroll"]
)
def test_a_403_is_missing_evidence(served, hub, what):
    hub.forbidden.add(what)
    proof = preview(rename(), None, served.workspace.settings)
    assert proof.state == "review_required"
    assert "403 Forbidden" in in_words(proof.reason)


def test_one_malformed_entity_is_named_and_its_batch_is_still_read(served, hub):
    hub.load([upsert(LEDGER, "ownership", {"owners": [{"nonsense": 1}]})])
    found = evidence(served)
    assert [in_words(gap.text) for gap in found.gaps if gap.severity == "missing"] == [
        f"Cannot read {LEDGER} (malformed)."
    ]
    assert "marketing.customer_segments" in [consumer.name for consumer in found.consumers]


@pytest.mark.parametrize("status", [401, 429, 500])
def test_a_lasting_error_is_a_failure_of_the_environment(served, hub, status):
    hub.faults.append(lambda path: path != "/config" and status)
    with pytest.raises(EnvironmentFailure, match=str(status)) as raised:
        evidence(served)
    assert hub.token not in str(raised.value)


def test_a_timeout_is_a_failure_of_the_environment(served, hub):
    hub.faults.append(lambda path: path.endswith("batchGet") and time.sleep(3))
    with pytest.raises(NoAnswer):
        evidence(served, catalog_timeout=1)


def test_a_wrong_token_is_one_message_and_status_3(served, hub):
    done = cli(served.root, "check", "change.yaml", env={"DATAHUB_GMS_TOKEN": "wrong-token"})
    assert (done.returncode, done.stderr.count("error:")) == (3, 1)
    assert "DATAHUB_GMS_TOKEN" in done.stderr
    assert "wrong-token" not in done.stderr


def test_an_old_server_and_a_url_with_a_password_are_refused(hub):
    hub.version = "v1.5.2"
    with pytest.raises(ServerTooOld):
        catalog_of(hub)
    with pytest.raises(InvalidCatalogUrl):
        ServerCatalog(Address(hub.url.replace("//", "//me:hunter2@")))


def test_a_consumer_that_is_not_indexed_yet_is_missing_evidence(served, hub):
    hub.unindexed = []
    hub.load([reads("new", ORDERS_URN)])
    assert "the index is behind" in missing(served)


def test_a_proposal_that_is_not_stored_yet_is_missing_evidence(served, hub):
    hub.queued.append(reads("new", ORDERS_URN))
    assert "it waits to be stored" in missing(served)


def doubts(hub):
    catalog = catalog_of(hub)
    catalog.edges_into([ORDERS_URN], FEEDS)
    return {what.code.removeprefix("unreadable_catalog_") for what in catalog.unreadable}


@pytest.mark.parametrize("transport", ["kafka", "pgqueue"])
def test_a_newer_server_shows_its_lag_without_the_deprecated_route(hub, transport):
    hub.transport = transport
    assert doubts(hub) == set()
    hub.unindexed = []
    hub.load([reads("new", ORDERS_URN)])
    assert doubts(hub) == {"index_behind"}
    hub.queued.append(reads("newer", ORDERS_URN))
    assert doubts(hub) == {"index_behind", "queued"}
    assert not [path for path in hub.requests if "/kafka/" in path]


def test_an_indexer_that_is_stuck_past_the_end_of_its_log_is_behind_with_no_lag(hub):
    hub.transport, hub.ahead_by = "pgqueue", 7
    assert doubts(hub) == {"index_behind"}


@pytest.mark.parametrize(("status", "way_out"), [(403, "Manage System"), (200, "no offsets")])
def test_a_newer_server_that_does_not_show_its_lag_is_missing_evidence(
    served, hub, status, way_out
):
    hub.transport = "pgqueue"
    hub.faults.append(lambda path: path == NEWER_LAG and status)
    assert way_out in missing(served)


def test_a_proxy_that_lets_only_the_older_route_through_is_enough(hub):
    hub.faults.append(lambda path: "/messaging/" in path and 403)
    assert doubts(hub) == set()


def test_a_queue_that_cannot_be_seen_does_not_pass_for_an_empty_one(hub):
    hub.queued.append(reads("new", ORDERS_URN))
    hub.faults.append(lambda path: "/mcp/" in path and 404)
    assert doubts(hub) == {"lag"}


def test_an_indexer_that_catches_up_is_waited_for(hub, monkeypatch):
    def index_it(path):
        if path == LAG and hub.requests.count(LAG) == 3:
            hub.unindexed = None
            hub.load([new])

    monkeypatch.setattr(server, "CATCH_UP_SECONDS", 60)
    hub.unindexed, new = [], reads("new", ORDERS_URN)
    hub.load([new])
    hub.faults.append(index_it)
    catalog = catalog_of(hub)
    assert [edge.source for edge in catalog.edges_into([ORDERS_URN], FEEDS)] == [new["entityUrn"]]
    assert catalog.unreadable == set()


def test_a_write_that_the_indexer_has_read_is_given_time_to_show(hub, monkeypatch):
    hub.unindexed, new = [], reads("new", ORDERS_URN)
    hub.load([new])
    hub.unindexed = None  # so there is no lag

    def refresh(seconds):
        assert seconds == server.REFRESH_SECONDS
        hub.load([new])

    monkeypatch.setattr(server, "time", SimpleNamespace(monotonic=time.monotonic, sleep=refresh))
    assert catalog_of(hub).edges_into([ORDERS_URN], FEEDS)


@pytest.mark.parametrize(
    ("status", "way_out"),
    [(403, "Manage System Operations"), (404, "no proxy hides"), (200, "reaches Kafka")],
)
def test_an_index_of_unknown_lag_asks_for_review_and_says_what_clears_it(
    served, hub, status, way_out
):
    hub.faults.append(lambda path: path == LAG and status)
    proof = preview(rename(), None, served.workspace.settings)
    assert proof.state == "review_required"
    assert in_words(proof.reason).startswith("Cannot read how far the index is behind")
    assert way_out in in_words(proof.reason)


def test_lineage_and_a_recording_say_that_the_lag_is_unknown(served, hub):
    hub.forbidden.add(LAG)
    listed = cli(served.root, "lineage", "--dataset", ORDERS_URN, "--column", "total")
    assert (listed.returncode, LEDGER in listed.stdout) == (1, True)
    assert "Manage System Operations" in listed.stderr
    recorded = cli(served.root, "record", "change.yaml", "--out", "recorded")
    assert (recorded.returncode, "Manage System Operations" in recorded.stderr) == (0, True)
    served.edit("rehearsal.toml", hub.url, "recorded")
    assert "Manage System Operations" in missing(served)


def test_losing_the_right_to_see_the_lag_is_not_checked_and_no_drift(planned, hub):
    served = hub.take_over(planned)
    served.sign()
    hub.forbidden.add(LAG)
    with pytest.raises(EnvironmentFailure, match="Manage System Operations"):
        served.run(*PROVE)
    with pytest.raises(EnvironmentFailure, match="Manage System Operations"):
        SweepCache(served.workspace.settings, served.root / "memory").differences(
            served.stored, served.proof
        )
    hub.forbidden.clear()
    assert served.run(*PROVE).state == "verified"


def test_an_unknown_lag_that_an_owner_resolved_is_no_drift_and_hides_none(served, hub):
    def drift():
        return SweepCache(served.workspace.settings, served.root / "memory").differences(
            served.stored, served.proof
        )

    hub.forbidden.add(LAG)
    assert served.plan().state == "review_required"
    served.sign(resolution="Nothing was ingested today.")
    assert served.run(*PROVE).state == "verified"
    assert drift() == ()
    hub.forbidden.clear()
    assert drift() == ()
    hub.forbidden.add(LAG)
    hub.load([reads("new", ORDERS_URN)])
    assert [":s3,new," in difference.field for difference in drift()] == [True]


def test_an_unknown_lag_does_not_stop_a_sample_and_a_hidden_entity_does(served, hub):
    hub.forbidden.add(LAG)
    catalog = catalog_of(hub)
    with collect_evidence(rename(), served.workspace.settings, catalog=catalog) as found:
        assert {"ship_to"} in personal_columns(
            catalog, ORDERS_URN, found.experiment.schema
        ).values()
        hub.forbidden.add(LEDGER)
        catalog = catalog_of(hub)
        catalog.aspects([LEDGER], [])
        assert personal_columns(catalog, ORDERS_URN, found.experiment.schema) == {}


@pytest.mark.parametrize("value", ["true", "false"])
def test_the_setting_that_let_unknown_lag_pass_is_refused(shop, value):
    shop.append("rehearsal.toml", f"require_current_index = {value}")
    with pytest.raises(InvalidInput, match="no longer a setting. Delete that line"):
        load_settings(shop.root / "rehearsal.toml")


def test_deleted_consumers_and_stale_edges_are_left_out_and_dangling_ones_are_named(served, hub):
    deleted, moved, vanished = (
        reads(name, ORDERS_URN) for name in ("deleted", "moved", "vanished")
    )
    hub.load([deleted, moved, vanished, upsert(deleted["entityUrn"], "status", {"removed": True})])
    hub.stored[moved["entityUrn"]]["upstreamLineage"]["value"] = {"upstreams": []}
    del hub.stored[vanished["entityUrn"]]
    proof = preview(rename(), None, served.workspace.settings)
    assert not [name for name in effects(proof) if ":s3," in name]
    assert in_words(proof.reason) == f"Cannot read {vanished['entityUrn']} (a dangling reference)."


def test_ten_thousand_assets_are_read_in_batches(hub):
    hubs = [reads(f"hub{n}", ORDERS_URN) for n in range(100)]
    hub.load(hubs + [reads(f"leaf{n}", hubs[n % 100]["entityUrn"]) for n in range(9900)])
    catalog = catalog_of(hub)
    assert len(walk_downstream(catalog, [ORDERS_URN], {"total"}).assets) == 10_000
    assert catalog.unreadable == set()
    assert len(hub.requests) < 250


def documents(hub):
    return [urn for urn in hub.stored if urn.startswith("urn:li:document:")]


def test_a_200_that_stored_nothing_is_no_write_back_and_the_next_run_finishes(served, hub):
    served.plan()
    served.sign()
    hub.loses_writes = True
    with pytest.raises(WriteNotConfirmed, match="the document"):
        served.run(*PROVE)
    assert served.proof.state == "approved"
    hub.loses_writes = False
    assert served.run("write_back").state == "verified"
    stored = (path for path in served.workspace.home.rglob("*") if path.is_file())
    assert not any(hub.token in path.read_text() for path in stored)


def test_a_refused_write_back_names_the_privilege_and_finishes_once_it_is_granted(served, hub):
    served.plan()
    served.sign()
    hub.uneditable.add("dataset")
    with pytest.raises(EnvironmentFailure, match="403.*Edit Entity on datasets, documents, tags"):
        served.run(*PROVE)
    assert (served.proof.state, documents(hub)) == ("approved", [])
    hub.uneditable.clear()
    assert served.run("write_back").state == "verified"
    hub.uneditable.add("dataset")
    with pytest.raises(EnvironmentFailure, match=r"Edit Entity on datasets\.$"):
        set_tag(catalog_of(hub), ORDERS_URN, present=False)


def test_a_write_that_fails_otherwise_does_not_blame_the_privilege(hub):
    hub.faults.append(lambda path: path == "/aspects" and 422)
    with pytest.raises(EnvironmentFailure, match=r"it answered 422\.$"):
        record_decision(catalog_of(hub), **DECISION)


def test_a_refused_change_log_names_the_privilege(hub):
    hub.forbidden.add("/openapi/v1/events/poll")
    with pytest.raises(EnvironmentFailure, match="Get Metadata Change Log Events"):
        poll_events(Address(hub.url, hub.token), None)


def test_a_lost_reply_or_a_crash_between_the_writes_makes_no_duplicate(served, hub):
    hub.faults.append(once("drop", "/aspects"))
    record_decision(catalog_of(hub), **DECISION)
    hub.stored[ORDERS_URN]["globalTags"]["value"]["tags"].pop()  # as if it had crashed before this
    written = hub.stored[documents(hub)[0]]["documentInfo"]
    record_decision(catalog_of(hub), **DECISION)
    assert len(documents(hub)) == 1
    assert hub.stored[documents(hub)[0]]["documentInfo"] is written
    assert len(hub.stored[ORDERS_URN]["globalTags"]["value"]["tags"]) == 2
    with pytest.raises(DocumentConflict):
        record_decision(catalog_of(hub), **DECISION | {"text": "Another proof"})


@pytest.mark.parametrize("forbidden", [set(), {LEDGER}], ids=["whole", "with a gap"])
def test_a_recording_gives_the_same_evidence_offline_and_is_checksummed(served, hub, forbidden):
    hub.forbidden = forbidden
    done = cli(served.root, "record", "change.yaml", "--out", "recorded")
    live, asked = evidence(served), len(hub.requests)
    assert live.digest in done.stdout
    offline = served.workspace.settings.model_copy(update={"catalog": "recorded"})
    with collect_evidence(rename(), offline) as found:
        assert (found.evidence.digest, len(hub.requests)) == (live.digest, asked)
        assert found.notes.sources[-1].endswith("(recorded)")
    served.edit("recorded/catalog.json", "tier-1", "tier-2")
    with pytest.raises(RecordingAltered):
        FileCatalog(served.root / "recorded")


def test_lineage_lists_both_sides_through_jobs_and_models(served, hub):
    job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),load)"
    raw = reads("raw")["entityUrn"]
    link = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD"}
    link |= {"upstreams": [f"urn:li:schemaField:({raw},amount)"]}
    link |= {"downstreams": [f"urn:li:schemaField:({ORDERS_URN},total)"]}
    ends = {"inputDatasets": [raw], "outputDatasets": [ORDERS_URN], "fineGrainedLineages": [link]}
    feature, model = (
        "urn:li:mlFeature:(shop,spend)",
        "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)",
    )
    hub.load([reads("raw"), upsert(job, "dataJobInputOutput", ends)])
    hub.load([upsert(feature, "mlFeatureProperties", {"sources": [ORDERS_URN]})])
    hub.load([upsert(model, "mlModelProperties", {"mlFeatures": [feature]})])
    done = cli(served.root, "lineage", "--dataset", ORDERS_URN, "--column", "total", "--json")
    shown = json.loads(done.stdout)
    assert shown["upstream"] == [
        {"urn": job, "precision": "column", "hops": 1},
        {"urn": raw, "precision": "column", "hops": 2},
    ]
    assert {"urn": model, "precision": "table", "hops": 2} in shown["downstream"]
    assert {"urn": LEDGER, "precision": "column", "hops": 2} in shown["downstream"]
    assert job not in [asset["urn"] for asset in shown["downstream"]]
    unknown = cli(served.root, "lineage", "--dataset", ORDERS_URN, "--column", "totl")
    assert (unknown.returncode, "Nearest: total" in unknown.stderr) == (2, True)


def test_rarer_kinds_of_lineage_are_the_same_from_files_and_from_a_server(served, hub):
    def job(name, **ends):
        urn = f"urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),{name})"
        return upsert(urn, "dataJobInputOutput", {"inputDatasets": [], "outputDatasets": []} | ends)

    total, made = f"urn:li:schemaField:({ORDERS_URN},TOTAL)", reads("made")
    link = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD", "upstreams": [total]}
    link["downstreams"] = [f"urn:li:schemaField:({made['entityUrn']},t)"]
    first = job("by_field", inputDatasetFields=[total])
    stamps = {at: {"time": 0, "actor": "urn:li:corpuser:x"} for at in ("created", "lastModified")}
    app = {"title": "App", "description": "", "lastModified": stamps}
    app["dashboards"] = [{"destinationUrn": "urn:li:dashboard:(looker,revenue)"}]
    added = [
        made,
        first,
        job("after", inputDatajobs=[first["entityUrn"]]),
        job("by_link", outputDatasets=[made["entityUrn"]], fineGrainedLineages=[link]),
        upsert("urn:li:dashboard:(powerbi,app)", "dashboardInfo", app),
        upsert(
            "urn:li:mlPrimaryKey:(shop,id)", "mlPrimaryKeyProperties", {"sources": [ORDERS_URN]}
        ),
    ]
    hub.load(added)
    served.ingest(*added)
    live = evidence(served)
    assert {item["entityUrn"] for item in added} <= {consumer.id for consumer in live.consumers}
    assert live.digest == evidence(served, catalog="catalog").digest
