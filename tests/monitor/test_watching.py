"""Schema changes, noticed in DataHub's change log."""

import copy
import io

import fastavro
import pytest
from confluent_kafka import Producer
from support.dagster_jobs import sense
from support.loopback_datahub import CHANGE_LOG_SCHEMA
from support.project import ORDERS_URN, PLAN, Project, findings, upsert

from rehearsal_pipeline.audit.replay import replay
from rehearsal_pipeline.catalog.change_log import SchemaChange
from rehearsal_pipeline.defs.definitions import build_definitions
from rehearsal_pipeline.defs.sensors import catalog_sensor
from rehearsal_pipeline.model.errors import EnvironmentFailure, Refused
from rehearsal_pipeline.monitor.schema_watch import watch
from rehearsal_pipeline.report.wording import in_words

TOPIC = "MetadataChangeLog_Versioned_v1"
STRING = {"type": {"com.linkedin.schema.StringType": {}}}


def alter(hub, column, **changes):
    schema = copy.deepcopy(hub.stored[ORDERS_URN]["schemaMetadata"]["value"])
    next(field for field in schema["fields"] if field["fieldPath"] == column).update(changes)
    hub.load([upsert(ORDERS_URN, "schemaMetadata", schema)])


def is_tagged(hub):
    return "rehearsal-verified" in str(hub.stored[ORDERS_URN].get("globalTags"))


def tick(project, cursor):
    return sense(catalog_sensor, project, cursor=cursor)


@pytest.mark.parametrize("stage", ["planned", "verified"])
def test_a_schema_change_rechecks_the_packet_at_once(hub, request, stage):
    served = hub.take_over(request.getfixturevalue(stage))
    assert is_tagged(hub) == (stage == "verified")
    start = tick(served, None)
    alter(hub, "total", description="Only a description")
    quiet = tick(served, start.cursor)
    assert start.run_requests == quiet.run_requests == []
    alter(hub, "total", nativeDataType="NUMERIC(14, 4)")
    noticed = tick(served, quiet.cursor)
    [run] = noticed.run_requests
    assert tick(served, noticed.cursor).run_requests == []
    job = build_definitions(lambda: served.workspace).resolve_job_def("recheck")
    assert not job.execute_in_process(run.run_config, raise_on_error=False).success
    assert (served.proof.state, served.proof.drift[0].now) == ("blocked", "NUMERIC(14, 4)")
    assert not is_tagged(hub)
    with pytest.raises(Refused, match="drifted"):
        served.sign()


def test_a_recheck_that_finds_nothing_leaves_the_change_as_it_was(planned):
    assert planned.run("recheck").state == "awaiting_approval"


@pytest.mark.parametrize("source", ["stale", "renamed", "none"])
def test_a_rename_that_nobody_rehearsed_opens_a_detected_change(served, hub, source):
    cursor = watch(served.workspace, None).cursor
    alter(hub, "total", fieldPath="amount")
    if source == "renamed":
        served.append("rows.sql", "ALTER TABLE shop.orders RENAME total TO amount;")
    elif source == "none":
        served.edit("rehearsal.toml", "source =", "# source =")
    (served.root / "queries" / "fixed.sql").write_text("SELECT amount FROM shop.orders")
    for _ in range(2):  # as after a crash before the cursor was saved
        watch(served.workspace, cursor)
    [change] = served.workspace.store.journal.changes()
    detected = Project(served.root, change)
    proof = detected.run(*PLAN)
    # With no source, the catalog's view still has the old name, and so cannot be rebuilt.
    assert len(proof.objections) == (2 if source == "none" else 1)
    assert (proof.state, "inference" in in_words(proof.reason)) == ("review_required", True)
    assert findings(proof)["query:order_history"].effect == "breaks"
    assert findings(proof)["query:fixed"].effect == "unaffected"
    assert (
        "+SELECT id, placed_at, amount AS total\n FROM shop.orders\n"
        in proof.artifacts["consumers.patch"]
    )
    assert "CREATE" not in proof.artifacts["migration.sql"]
    assert replay(detected.workspace, change).matches
    with pytest.raises(Refused, match="nothing to approve"):
        detected.sign()


def test_the_rename_that_was_verified_is_no_surprise(verified, hub):
    served = hub.take_over(verified)
    cursor = watch(served.workspace, None).cursor
    alter(hub, "total", fieldPath="grand_total")
    assert watch(served.workspace, cursor).recheck == set()
    assert served.workspace.store.journal.changes() == [served.change]
    alter(hub, "region", nativeDataType="VARCHAR(2)")
    assert watch(served.workspace, cursor).recheck == {served.change}
    served.append("schema.sql", served.proof.artifacts["migration.sql"])
    assert "documentInfo" in hub.stored[served.run("receipt").receipt.document]
    assert watch(served.workspace, cursor).recheck == set()


@pytest.mark.parametrize(
    ("event", "done", "effect"),
    [
        (
            {"fieldPath": "memo", "nativeDataType": "TEXT", "type": STRING},
            "DROP placed_at, ADD memo text",
            "breaks",
        ),
        ({"nativeDataType": "DATE"}, "ALTER placed_at TYPE date", "changes"),
        (
            {"nativeDataType": 'TEXT COLLATE "C"'},
            'ALTER placed_at TYPE text COLLATE "C"',
            "changes",
        ),
    ],
    ids=["drop", "retype", "retype with a collation"],
)
def test_a_drop_or_a_retype_that_nobody_rehearsed_opens_one_too(served, hub, event, done, effect):
    cursor = watch(served.workspace, None).cursor
    alter(hub, "placed_at", **event)
    served.append("rows.sql", f"ALTER TABLE shop.orders {done};")
    watch(served.workspace, cursor)
    [change] = served.workspace.store.journal.changes()
    proof = Project(served.root, change).run(*PLAN)
    assert (proof.state, findings(proof)["query:order_history"].effect) == (
        "review_required",
        effect,
    )


def test_a_log_that_cannot_be_read_fails_the_tick_and_files_are_not_watched(served, hub):
    hub.forbidden.add("/openapi/v1/events/poll")
    with pytest.raises(EnvironmentFailure, match="403"):
        tick(served, None)
    served.edit("rehearsal.toml", hub.url, "catalog")
    assert "not a DataHub server" in tick(served, None).skip_reason.skip_message


def test_kafka_is_followed_from_a_durable_cursor(served, hub):
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})

    def publish():
        framed = io.BytesIO(b"\0\0\0\0\1")
        framed.seek(5)
        fastavro.schemaless_writer(framed, fastavro.parse_schema(CHANGE_LOG_SCHEMA), hub.event(-1))
        producer.produce(TOPIC, framed.getvalue(), key=ORDERS_URN)
        assert producer.flush(30) == 0

    alter(hub, "region", fieldPath="before_we_watched")
    publish()
    [broker] = producer.list_topics(timeout=30).brokers.values()
    served.append(
        "rehearsal.toml", f'kafka = {{ "bootstrap.servers" = "{broker.host}:{broker.port}" }}\n'
    )
    start = watch(served.workspace, None)
    alter(hub, "total", fieldPath="größe")
    publish()
    noticed = watch(served.workspace, start.cursor)
    assert (start.messages, len(noticed.messages)) == ([], 1)
    assert "total seems to have become größe" in noticed.messages[0]
    assert watch(served.workspace, noticed.cursor).cursor == noticed.cursor != start.cursor
    assert "/openapi/v1/events/poll" not in hub.requests


@pytest.mark.parametrize(
    ("after", "renames"),
    [
        ({"id": "int", "amount": "int", "note": "text", "extra": "int"}, [("total", "amount")]),
        ({"id": "int", "amount": "int", "memo": "text"}, [("total", "amount"), ("note", "memo")]),
        ({"id": "int", "note": "text", "amount": "int"}, [("total", "amount")]),
        ({"id": "int", "note": "text", "one": "int", "other": "int"}, []),
    ],
)
def test_renames_are_paired_by_place_and_type_and_never_at_random(after, renames):
    before = {"id": "int", "total": "int", "note": "text"}
    assert SchemaChange(ORDERS_URN, before, after).renames == renames


def test_a_rename_in_another_database_opens_nothing(served, hub, database):
    served.edit("rehearsal.toml", '["schema.sql", "rows.sql"]', f'["{database.dsn()}"]')
    cursor = watch(served.workspace, None).cursor
    alter(hub, "total", fieldPath="amount")
    assert watch(served.workspace, cursor).messages == []
