import json
import shutil

import pytest
from datahub.metadata import schema_classes as dh
from support.project import ORDERS_URN, check_impact, effects, findings, rename, run_until, upsert

from rehearsal_pipeline.catalog import governance
from rehearsal_pipeline.catalog.client.connection import Address
from rehearsal_pipeline.catalog.client.files import (
    FileCatalog,
    IncompleteDataPack,
    NotACatalogFile,
    RecordingAltered,
)
from rehearsal_pipeline.catalog.client.server import ServerCatalog
from rehearsal_pipeline.catalog.client.unreadable import has_read_everything_stored, list_unreadable
from rehearsal_pipeline.catalog.decisions import WriteNotConfirmed, record_decision, set_tag
from rehearsal_pipeline.catalog.lineage import walk_downstream
from rehearsal_pipeline.model.base import digest_of
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidRequest
from rehearsal_pipeline.pipeline.check import check_change, preview
from rehearsal_pipeline.pipeline.lineage import record_catalog, trace_lineage
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.code.dialects import read_foreign
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.collect import collect_evidence

DECISION = {"key": "k", "datasets": [ORDERS_URN], "title": "T", "text": "Proof", "at_millis": 1}


def dataset(name, platform="snowflake"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"


def user_status(name, status):
    stamp = {"time": 0, "actor": "urn:li:corpuser:admin"}
    value = {"status": status, "lastModified": stamp}
    return upsert(f"urn:li:corpuser:{name}", "corpUserStatus", value)


def checked(shop, request=None, **update):
    return preview(request or rename(), None, shop.workspace.settings.model_copy(update=update))


def until(stage, shop, request=None, **update):
    settings = shop.workspace.settings.model_copy(update=update)
    return run_until(stage, request or rename(), settings)


def tags_of(catalog):
    return [
        tag.tag
        for tag in catalog.aspects([ORDERS_URN], [dh.GlobalTagsClass])[ORDERS_URN]
        .get(dh.GlobalTagsClass)
        .tags
    ]


def test_evidence_has_owners_labels_assertions_lineage_and_queries(planned):
    proof = planned.proof
    [owner], listed = proof.evidence.owners, proof.evidence.dataset
    assert owner.principals == ("sample.owner", "sample.owner@shop.example")
    assert {(tag.name, tag.column) for tag in listed.tags} == {("PII", "ship_to"), ("tier-1", None)}
    assert [(term.name, term.column) for term in listed.terms] == [("Revenue", "total")]
    assert [(a.column, a.last_result) for a in listed.assertions] == [("total", "SUCCESS")]
    assets = {
        c.name: (c.hops, c.precision, effects(proof)[c.id])
        for c in proof.evidence.consumers
        if c.hops
    }
    assert assets == {
        "store.reporting.daily_revenue": (1, "column", "breaks"),
        "reporting.customer_spend": (1, "column", "unaffected"),
        "finance.revenue_ledger": (2, "column", "unknown"),
        "marketing.customer_segments": (2, "column", "unaffected"),  # it reads through a view
        "Revenue": (2, "table", "unknown"),
    }
    assert effects(proof)["urn:li:query:order-webhook"] == "changes"


def test_risk_is_the_sum_of_its_factors_and_counts_personal_data(shop):
    risk = until("packet", shop, rename(column="ship_to", to="address")).packet.decision.risk
    assert risk.score == sum(factor.points for factor in risk.factors)
    assert ("risk_personal_data", "PII") in [
        (factor.name.code, in_words(factor.because)) for factor in risk.factors
    ]


def test_with_no_source_the_tables_are_rebuilt_from_the_catalog(shop):
    proof = checked(shop, source=())
    assert (proof.state, proof.evidence.schema_origin) == ("verified", "catalog")
    assert findings(proof)["urn:li:query:load-daily-revenue"].patched_sql
    assert effects(proof)["view:reporting.customer_spend"] == "unaffected"
    assert "no_source" in [gap.code for gap in proof.evidence.gaps]
    with pytest.raises(InvalidRequest, match="Nearest: shop.orders"):
        checked(shop, rename("shop.ordres"), source=())


def test_a_catalog_alone_never_clears_a_statement_as_written(shop):
    shutil.rmtree(shop.root / "queries")
    statement = "ALTER TABLE shop.customers RENAME email TO address"
    settings = shop.workspace.settings.model_copy(update={"source": (), "queries": ()})
    proof = check_change(statement, settings)
    assert (proof.migration_standing()[0], proof.state) == ("verified", "review_required")


@pytest.mark.parametrize("start", ["int", 'TEXT COLLATE "C"'])
def test_a_type_from_the_catalog_cannot_carry_sql(shop, start):
    native = f'{start}); CREATE TABLE shop.x (a text COLLATE "C"'
    shop.edit("catalog/tables.json", '"NUMERIC(10, 2)"', json.dumps(native))
    proof = checked(shop, source=())
    assert (proof.state, proof.evidence.table.column("total").type) == ("review_required", "text")


@pytest.mark.parametrize(
    ("proposal", "reason"),
    [
        (upsert(ORDERS_URN, "ownership", {"owners": []}), "no owner"),
        (upsert("urn:li:corpuser:sample.owner", "status", {"removed": True}), "no owner"),
        (user_status("sample.owner", "SUSPENDED"), "no owner"),
        (user_status("sample.owner", None), "Cannot read corpUserStatus"),
        (upsert(ORDERS_URN, "status", {"removed": True}), "no PostgreSQL dataset"),
        (upsert(ORDERS_URN, "globalTags", {"tags": "PII"}), "Cannot read globalTags"),
        (
            upsert("urn:li:query:q", "querySubjects", {"subjects": [{"entity": ORDERS_URN}]}),
            "the text of",
        ),
    ],
    ids=[
        "no owners",
        "owner gone",
        "suspended",
        "no status",
        "dataset gone",
        "malformed",
        "dangling",
    ],
)
def test_incomplete_evidence_needs_review(shop, proposal, reason):
    shop.ingest(proposal)
    proof = checked(shop)
    assert proof.state == "review_required"
    assert reason in in_words(proof.reason)


def test_a_suspended_user_signs_neither_as_an_owner_nor_for_a_group(shop, hub):
    group, statuses = "urn:li:corpGroup:team", ("ACTIVE", "PROVISIONED", "SUSPENDED")
    users = [f"urn:li:corpuser:{status.lower()}" for status in statuses]
    added = [user_status(status.lower(), status) for status in statuses]
    added += [upsert(user, "groupMembership", {"groups": [group]}) for user in users]
    shop.ingest(*added)
    hub.load(added)
    for catalog in (FileCatalog(shop.root / "catalog"), ServerCatalog(Address(hub.url, hub.token))):
        owners = governance.resolve_owners(catalog, {group, *users})
        assert [owner.principals for owner in owners] == [
            ("active", "provisioned"),
            ("active",),
            ("provisioned",),
            (),
        ]


def test_an_owner_who_is_suspended_after_signing_is_drift(planned):
    planned.sign()
    planned.ingest(user_status("sample.owner", "SUSPENDED"))
    drift = find_drift(planned.proof, planned.workspace.settings)
    assert any("owners" in difference.field for difference in drift.differences)


def test_a_type_that_the_catalog_has_wrong_blocks(shop):
    shop.edit("schema.sql", "ship_to text", "ship_to boolean")
    proof = checked(shop)
    assert proof.state == "blocked"
    assert "ship_to is boolean in the database and TEXT in the catalog" in in_words(proof.reason)


def test_a_query_in_another_dialect_is_read_and_not_run(shop):
    snowflake = {"platform": "urn:li:dataPlatform:snowflake"}
    shop.ingest(upsert("urn:li:query:orders-by-region", "dataPlatformInstance", snowflake))
    view = {"materialized": False, "viewLanguage": "SQL"}
    view["viewLogic"] = "SELECT id FROM store.shop.ORDERS QUALIFY rank() OVER (ORDER BY TOTAL) = 1"
    reads = {"upstreams": [{"dataset": ORDERS_URN, "type": "VIEW"}]}
    (shop.root / "catalog" / "view.json").write_text(
        json.dumps(
            [
                upsert(dataset("top"), "viewProperties", view),
                upsert(dataset("top"), "upstreamLineage", reads),
            ]
        )
    )
    found = findings(until("impact", shop))
    assert found["urn:li:query:orders-by-region"].effect == "unaffected"
    assert "read as snowflake SQL, and not run" in found["urn:li:query:orders-by-region"].reason
    assert found[dataset("top")].effect == "breaks"  # no column lineage says so


@pytest.mark.parametrize(
    ("sql", "reading"),
    [
        ("SELECT o.id FROM `p.shop.orders` o JOIN carts c ON c.total = o.total", "names_column"),
        ("SELECT * EXCEPT (note) FROM orders", "shows_all"),
        ("SELECT count(*) FROM orders WHERE status = 'x'", "clear"),
        ("SELECT total FROM orders, carts", "unclear"),
        ("SELECT TO_JSON_STRING(o) FROM orders o", "unclear"),
        ("SELECT id FROM (SELECT * FROM orders) NATURAL JOIN carts", "unclear"),
        ("SELECT id FROM elsewhere", "unclear"),
        ("SELECT subtotal FROM orders", "clear"),
        ("SELECT id, {{ money() }} FROM orders", "unclear"),
        ("SELECT COLUMNS('^t') FROM orders", "unclear"),
        ("SELECT 1 FROM (SELECT id FROM orders) x JOIN (SELECT 2) x ON true", "unclear"),
        ("SELECT FROM WHERE {{", "unclear"),
    ],
)
def test_reading_another_dialect_clears_only_what_it_can_see(sql, reading):
    assert read_foreign(sql, "bigquery", "orders", "total", "grand_total") == reading


def test_lineage_survives_cycles_and_diamonds_and_skips_deleted_assets(shop):
    def reads(name, *upstreams):
        links = [{"dataset": upstream, "type": "COPY"} for upstream in upstreams]
        return upsert(dataset(name), "upstreamLineage", {"upstreams": links})

    job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),export)"
    shop.ingest(
        reads("left", ORDERS_URN, dataset("end")),
        reads("right", ORDERS_URN),
        reads("end", dataset("left"), dataset("right")),
        reads("deleted", ORDERS_URN),
        upsert(dataset("deleted"), "status", {"removed": True}),
        upsert(
            job,
            "dataJobInputOutput",
            {"inputDatasets": [dataset("end")], "outputDatasets": [dataset("made")]},
        ),
    )
    assets = {
        a.name: a
        for a in walk_downstream(FileCatalog(shop.root / "catalog"), [ORDERS_URN], {"total"}).assets
    }
    assert assets["end"].fed_by == (dataset("left"), dataset("right"))
    assert (assets["made"].hops, assets["made"].fed_by, assets["made"].precision) == (
        4,
        (job,),
        "table",
    )
    assert "deleted" not in assets


def test_several_datasets_that_fit_are_listed(shop):
    twin = ORDERS_URN.replace("PROD", "DEV")
    shop.ingest(upsert(twin, "status", {"removed": False}))
    catalog = FileCatalog(shop.root / "catalog")
    with pytest.raises(governance.AmbiguousDataset, match="DEV.*PROD"):
        governance.find_dataset(catalog, "shop", "orders", database=None, given=None)
    assert governance.find_dataset(catalog, "shop", "orders", database=None, given=twin) == twin


def test_all_three_shapes_of_file_are_read(tmp_path):
    tags = {"tags": [{"tag": "urn:li:tag:A"}]}
    snapshot = {
        "urn": ORDERS_URN,
        "aspects": [{"com.linkedin.pegasus2avro.common.GlobalTags": tags}],
    }
    proposal = upsert(ORDERS_URN, "globalTags", tags)
    for item in (
        {
            "proposedSnapshot": {
                "com.linkedin.pegasus2avro.metadata.snapshot.DatasetSnapshot": snapshot
            }
        },
        proposal,
        proposal | {"aspect": {"contentType": "application/json", "value": json.dumps(tags)}},
    ):
        (tmp_path / "catalog.json").write_text(json.dumps([item]), "utf-8-sig")
        assert tags_of(FileCatalog(tmp_path / "catalog.json")) == ["urn:li:tag:A"]


@pytest.mark.parametrize("content", ["[{", '[{"name": "orders"}]', "[1]", "7"])
def test_a_file_that_is_no_catalog_is_invalid_input(tmp_path, content):
    (tmp_path / "catalog.json").write_text(content)
    with pytest.raises(NotACatalogFile, match="catalog.json"):
        FileCatalog(tmp_path / "catalog.json")


def test_the_decision_has_the_proof_and_the_tag_joins_the_others(verified):
    proof, catalog = verified.proof, FileCatalog(verified.root / "catalog")
    urn = proof.write_back.document
    text = (
        catalog.aspects([urn], [dh.DocumentInfoClass])[urn].get(dh.DocumentInfoClass).contents.text
    )
    assert all(record.digest in text for record in proof.records[:-1])
    assert "BEGIN SSH SIGNATURE" in text
    assert tags_of(catalog) == ["urn:li:tag:tier-1", governance.VERIFIED_TAG]


def test_write_back_beside_a_single_file_leaves_that_file_alone(shop):
    path = shop.root / "catalog" / "governance.json"
    original = path.read_bytes()
    for _ in range(2):
        record_decision(FileCatalog(path), **DECISION)
    assert path.read_bytes() == original
    assert len(json.loads(path.with_suffix(".rehearsal.json").read_text())) == 4


def test_a_write_that_a_fresh_read_does_not_show_is_a_failure(shop):
    class Forgetful(FileCatalog):
        def emit(self, proposals):
            super().emit(proposals[:-1])

    with pytest.raises(WriteNotConfirmed):
        record_decision(Forgetful(shop.root / "catalog"), **DECISION)


def recorded_query(name, sql, subject):
    stamp = {"time": 0, "actor": "urn:li:corpuser:unknown"}
    properties = {"statement": {"value": sql, "language": "SQL"}, "source": "SYSTEM"}
    return [
        upsert(
            f"urn:li:query:{name}",
            "queryProperties",
            properties | {"created": stamp, "lastModified": stamp},
        ),
        upsert(f"urn:li:query:{name}", "querySubjects", {"subjects": [{"entity": subject}]}),
    ]


def test_a_siblings_queries_count_and_a_clean_query_clears_only_what_it_explains(shop):
    twin = dataset("store.shop.orders", "dbt")
    clean = {"dataset": ORDERS_URN, "type": "TRANSFORMED", "query": "urn:li:query:ids"}
    link = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD"}
    link["upstreams"] = [f"urn:li:schemaField:({ORDERS_URN},total)"]
    link["downstreams"] = [f"urn:li:schemaField:({dataset('by_column')},t)"]
    shop.ingest(
        upsert(ORDERS_URN, "siblings", {"siblings": [twin], "primary": True}),
        upsert(twin, "status", {"removed": False}),
        *recorded_query("ids", "SELECT id FROM shop.orders", ORDERS_URN),
        *recorded_query("on_twin", "SELECT total FROM shop.orders", twin),
        upsert(dataset("clean"), "upstreamLineage", {"upstreams": [clean]}),
        upsert(
            dataset("by_column"),
            "upstreamLineage",
            {"upstreams": [clean], "fineGrainedLineages": [link]},
        ),
        upsert(
            dataset("by_twin"),
            "upstreamLineage",
            {"upstreams": [clean, {"dataset": twin, "type": "COPY"}]},
        ),
    )
    found = effects(until("impact", shop))
    assert found["urn:li:query:on_twin"] == "breaks"
    assert [found[dataset(name)] for name in ("clean", "by_column", "by_twin")] == [
        "unaffected",
        "unknown",
        "unknown",
    ]


@pytest.mark.parametrize(("reads", "gaps"), [(ORDERS_URN, 1), (dataset("elsewhere"), 0)])
def test_an_unreadable_aspect_is_a_gap_only_if_it_mentions_what_is_walked(shop, reads, gaps):
    shop.ingest(upsert(dataset("odd"), "upstreamLineage", {"upstreams": reads}))
    catalog = FileCatalog(shop.root / "catalog")
    walk_downstream(catalog, [ORDERS_URN], {"total"})
    assert len(catalog.unreadable) == gaps


def test_consumers_of_a_partition_or_of_the_name_in_lower_case_are_seen(tmp_path):
    def reading(name):
        links = [{"dataset": dataset(name, "postgres"), "type": "COPY"}]
        return upsert(dataset(f"of.{name}"), "upstreamLineage", {"upstreams": links})

    schema = """
        CREATE TABLE "Sale" (day int, total int) PARTITION BY LIST (day);
        CREATE TABLE "Early" PARTITION OF "Sale" FOR VALUES IN (1);
        CREATE TABLE early (total int);
    """
    tables = ["db.public.Sale", "db.public.Early", "db.public.early"]
    items = [upsert(dataset(name, "postgres"), "status", {"removed": False}) for name in tables]
    items += map(reading, [*tables, "db.public.sale"])
    (tmp_path / "catalog.json").write_text(json.dumps(items))
    found = effects(
        check_impact(tmp_path, schema, request=rename("public.Sale"), catalog="catalog.json")
    )
    assert {name: effect for name, effect in found.items() if ",of." in name} == {
        dataset(f"of.db.public.{name}"): "unknown" for name in ("Sale", "sale", "Early")
    }


def test_a_recording_answers_only_for_the_change_that_it_was_made_for(shop):
    def unreadable(request):
        with collect_evidence(request, offline) as found:
            gaps = found.evidence.gaps
        return " ".join(in_words(gap.text) for gap in gaps if gap.code == "catalog_unreadable")

    offline = shop.workspace.settings.model_copy(update={"catalog": "recorded"})
    record_catalog(rename(), shop.workspace.settings, shop.root / "recorded")
    assert unreadable(rename()) == ""
    assert "made for another change" in unreadable(rename("shop.customers", "email", "mail"))
    (shop.root / "recorded/asked.txt").unlink()
    with pytest.raises(RecordingAltered):
        FileCatalog(shop.root / "recorded")


def recording_with(folder, unreadable):
    files = {"catalog.json": b"[]", "unreadable.txt": f"{unreadable}\n".encode()}
    sums = "".join(f"{digest_of(data)[7:]}  {name}\n" for name, data in files.items())
    for name, data in (files | {"SHA256SUMS": sums.encode()}).items():
        (folder / name).write_bytes(data)
    return FileCatalog(folder)


def test_the_sentences_in_an_older_recording_keep_their_meaning(tmp_path):
    lag = "how far the index is behind (403 Forbidden), so a new consumer may be missing"
    catalog = recording_with(tmp_path, lag)
    assert [in_words(what) for what in list_unreadable(catalog)] == [lag]
    assert has_read_everything_stored(catalog)
    catalog = recording_with(tmp_path, f"{ORDERS_URN} (403 Forbidden)")
    assert not has_read_everything_stored(catalog)
    with pytest.raises(EnvironmentFailure, match="cannot be read"):
        set_tag(catalog, ORDERS_URN, present=False)


def test_tags_that_cannot_be_read_do_not_pass_for_none(shop, hub):
    shop.ingest(upsert(ORDERS_URN, "globalTags", {"tags": "PII"}))
    hub.forbidden.add(ORDERS_URN)
    for catalog in (FileCatalog(shop.root / "catalog"), ServerCatalog(Address(hub.url, hub.token))):
        with pytest.raises(EnvironmentFailure, match="cannot be read"):
            set_tag(catalog, ORDERS_URN, present=False)


def test_a_data_pack_that_lacks_a_file_is_invalid_input(shop):
    index = {"version": "4", "files": [{"path": "tables.json"}, "lineage.json"]}
    (shop.root / "catalog/index.json").write_text(json.dumps(index))
    assert tags_of(FileCatalog(shop.root / "catalog"))
    (shop.root / "catalog/lineage.json").unlink()
    with pytest.raises(IncompleteDataPack, match="lineage.json"):
        FileCatalog(shop.root / "catalog")


def test_the_lineage_command_lists_the_consumers_of_a_sibling(shop):
    twin = dataset("store.shop.orders", "dbt")
    shop.ingest(
        upsert(ORDERS_URN, "siblings", {"siblings": [twin], "primary": True}),
        upsert(twin, "status", {"removed": False}),
        upsert(
            dataset("by_twin"),
            "upstreamLineage",
            {"upstreams": [{"dataset": twin, "type": "COPY"}]},
        ),
    )
    sides, missing = trace_lineage(shop.workspace.settings, ORDERS_URN, "total")
    assert (dataset("by_twin") in [asset.id for asset in sides["downstream"]], missing) == (
        True,
        [],
    )


def test_the_patch_of_a_recorded_query_says_that_its_values_were_taken_out(planned):
    plan = planned.proof.packet.plan
    recorded = plan.patch_of("urn:li:query:load-daily-revenue")
    assert "status <> $1" in recorded.view_sql
    assert "put them back" in in_words(recorded.note)
    assert plan.patch_of("query:order_history").note is None
