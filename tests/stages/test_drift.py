import json

import pytest
from support.project import ORDERS, ORDERS_URN, PROVE, check, rename, upsert

from rehearsal_pipeline.catalog.client.files import FileCatalog
from rehearsal_pipeline.model.errors import Drifted, EnvironmentFailure, InvalidInput
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.pipeline.recheck import established
from rehearsal_pipeline.sql.redaction.logged import with_lists_of_one
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.queries.query_files import query_files
from rehearsal_pipeline.workspace.settings import Settings

TOTAL = f"urn:li:schemaField:({ORDERS_URN},total)"
NEW_OWNER = {"owners": [{"owner": "urn:li:corpuser:other", "type": "TECHNICAL_OWNER"}]}
READS_ORDERS = {"upstreams": [{"dataset": ORDERS_URN, "type": "COPY"}]}
ELSEWHERE = "urn:li:dataset:(urn:li:dataPlatform:s3,exports/orders,PROD)"

DRIFTS = {
    "columns[total].type": lambda p: p.edit(
        "schema.sql", "total numeric(10, 2) NOT NULL CHECK", "total numeric(12, 2) NOT NULL CHECK"
    ),
    "grants[storefront DELETE]": lambda p: p.append(
        "schema.sql", "GRANT DELETE ON shop.orders TO storefront;"
    ),
    "policy:shop.orders.eu_orders": lambda p: p.edit(
        "schema.sql", "USING (region = 'eu')", "USING (true)"
    ),
    "owners[urn:li:corpuser:other]": lambda p: p.ingest(upsert(ORDERS_URN, "ownership", NEW_OWNER)),
    "tags[urn:li:tag:SOX total]": lambda p: p.ingest(
        upsert(TOTAL, "globalTags", {"tags": [{"tag": "urn:li:tag:SOX"}]})
    ),
    "exports/orders": lambda p: p.ingest(upsert(ELSEWHERE, "upstreamLineage", READS_ORDERS)),
    "view:shop.big": lambda p: p.append(
        "schema.sql", "CREATE VIEW shop.big AS SELECT total FROM shop.orders;"
    ),
    "query:order_history].definition": lambda p: p.edit("queries/order_history.sql", "DESC", "ASC"),
    "request": lambda p: p.append("rows.sql", "ALTER TABLE shop.orders RENAME total TO amount;"),
    # No consumer's text changes here; only recompiling shows it.
    "impact.findings[query:converted_carts]": lambda p: p.append(
        "rows.sql", "ALTER TABLE shop.carts RENAME total TO amount;"
    ),
}


@pytest.mark.parametrize("field", DRIFTS)
def test_a_relevant_change_is_drift_and_is_named(planned, field):
    DRIFTS[field](planned)
    drift = find_drift(planned.proof, planned.workspace.settings)
    assert any(field in difference.field for difference in drift.differences), drift.differences


def test_stamps_order_rows_and_unrelated_things_are_not_drift(planned):
    for path in (planned.root / "catalog").glob("*.json"):
        items = json.loads(path.read_text().replace('"time": 0', '"time": 1750000000000'))
        stamp = {"systemMetadata": {"lastObserved": 1750000000000, "runId": "again"}}
        path.write_text(json.dumps([item | stamp for item in reversed(items)]))
    planned.ingest(upsert(ELSEWHERE, "globalTags", {"tags": [{"tag": "urn:li:tag:PII"}]}))
    planned.edit("schema.sql", "-- Sample data", "CREATE TABLE public.unrelated (total int);\n--")
    planned.append("schema.sql", "ALTER TABLE shop.customers ADD nickname text;")
    planned.append("rows.sql", "INSERT INTO shop.carts (customer_id, total) VALUES (1, 5);")
    (planned.root / "queries" / "new.sql").write_text("SELECT email FROM shop.customers")
    assert find_drift(planned.proof, planned.workspace.settings).differences == ()


def test_our_own_write_back_is_not_drift(verified):
    assert verified.proof.write_back.outcome == "confirmed"
    assert find_drift(verified.proof, verified.workspace.settings).differences == ()


def test_drift_blocks_for_good_and_shows_both_values(planned):
    planned.sign()
    planned.edit("queries/order_history.sql", "DESC", "ASC")
    proof = planned.run("approval", "context_diff")
    [difference] = proof.context_diff.differences
    assert proof.state == "blocked"
    assert "DESC" in difference.approved
    assert "ASC" in difference.now
    planned.edit("queries/order_history.sql", "ASC", "DESC")
    with pytest.raises(Drifted):
        planned.run("context_diff", "rehearsal")


def test_write_back_looks_again_for_itself(planned):
    planned.sign()
    planned.run(*PROVE[:-1])
    planned.ingest(upsert(ORDERS_URN, "ownership", NEW_OWNER))
    proof = planned.run("write_back")
    assert (proof.state, proof.write_back) == ("blocked", None)
    assert not (planned.root / "catalog" / "decisions.rehearsal.json").exists()


def test_a_namesake_file_and_another_working_folder_are_not_drift(tmp_path):
    proof = check(tmp_path, ORDERS, {"report": "SELECT total FROM shop.orders"})
    (tmp_path / "queries/billing").mkdir()
    (tmp_path / "queries/billing/report.sql").write_text("SELECT 1")
    given = {"source": (str(tmp_path / "schema.sql"),), "queries": (str(tmp_path / "queries"),)}
    assert find_drift(proof, Settings(root=tmp_path.parent, **given)).differences == ()
    (tmp_path / "queries/report.sql").rename(tmp_path / "queries/billing/report.sql")
    [moved] = find_drift(proof, Settings(root=tmp_path, **given)).differences
    assert moved.field.endswith("path")


def test_no_linked_folder_or_broken_link_is_passed_over(shop):
    (shop.root / "shared").mkdir()
    (shop.root / "shared/audit.sql").write_text("SELECT total FROM shop.orders")
    before = {query.path for query in query_files(shop.workspace.settings).queries}
    for link, target in (("queries/team", "shared"), ("shared/loop", "queries")):
        (shop.root / link).symlink_to(shop.root / target)
    found = [query.path for query in query_files(shop.workspace.settings).queries]
    assert found == sorted([*before, "queries/team/audit.sql"])
    (shop.root / "queries/gone.sql").symlink_to("nowhere")
    with pytest.raises(InvalidInput, match=r"gone\.sql"):
        query_files(shop.workspace.settings)
    (shop.root / "catalog/team").symlink_to(shop.root / "shared")
    with pytest.raises(InvalidInput, match="link out of the catalog"):
        FileCatalog(shop.root / "catalog")


@pytest.mark.parametrize(
    ("logged", "kept"),
    [
        ("a IN ($1, $2, $3) AND b = $4", "a IN ($1) AND b = $2"),
        ("a IN ($2::int,$3::int) LIMIT $1", "a IN ($1::int) LIMIT $2"),
        ("(a, b) IN (($1, $2), ($3, $4))", "(a, b) IN (($1, $2))"),
        ("a = ANY (ARRAY[$1, $2])", "a = ANY (ARRAY[$1])"),
        ("VALUES ($1, DEFAULT), ($2, DEFAULT) RETURNING a", "VALUES ($1, DEFAULT) RETURNING a"),
        ("VALUES ($1, DEFAULT), ($2, $3)", None),
        ("a IN ($1, total)", None),
        ("a IN ($1, $2 * total)", None),
        ("a IN (SELECT $1, $2) AND f($3, $4) = $1", None),
    ],
)
def test_only_the_repeats_of_a_logged_list_are_dropped(logged, kept):
    assert with_lists_of_one(logged) == (kept or logged)


def test_a_longer_list_and_the_backup_of_a_new_partition_are_not_drift(tmp_path, database):
    database.keep_log()
    database.execute(
        """CREATE TABLE orders (id int, total int) PARTITION BY LIST (id);
        CREATE TABLE first PARTITION OF orders DEFAULT"""
    )
    database.execute("SELECT total FROM orders WHERE id IN (1, 2)")
    settings = Settings(root=tmp_path, source=(database.dsn(),))
    proof = preview(rename("public.orders"), None, settings)
    assert [finding.id[:12] for finding in proof.impact.having(["breaks"])] == ["query:logged"]
    database.execute("SELECT total FROM orders WHERE id IN (1, 2, 3)")
    database.execute("CREATE TABLE second PARTITION OF orders FOR VALUES IN (9)")
    database.dump()
    assert find_drift(proof, settings).differences == ()


def test_a_new_table_that_the_reader_may_not_read_is_unchecked_and_no_drift(tmp_path, database):
    database.execute(
        """CREATE ROLE d_readers; CREATE ROLE d_monday LOGIN IN ROLE d_readers;
        CREATE ROLE d_tuesday LOGIN IN ROLE d_readers;
        CREATE TABLE orders (total int); GRANT SELECT ON orders TO d_readers"""
    )
    monday, tuesday = (
        Settings(root=tmp_path, source=(database.dsn(user),)) for user in ("d_monday", "d_tuesday")
    )
    proof = preview(rename("public.orders"), None, monday)
    database.execute("CREATE TABLE unrelated (a int)")
    with pytest.raises(EnvironmentFailure, match="may not read some other tables"):
        established(find_drift(proof, monday), monday)
    disclosed = preview(rename("public.orders"), None, monday)
    assert find_drift(disclosed, tuesday).differences == ()
    database.execute("GRANT SELECT ON unrelated TO d_readers")
    assert find_drift(disclosed, monday).differences == ()


def test_what_cannot_be_read_stops_the_proof_and_leaves_its_approval(planned, monkeypatch):
    planned.sign()
    with monkeypatch.context() as reindexing:
        reindexing.setattr(FileCatalog, "datasets", lambda *_: [])
        with pytest.raises(EnvironmentFailure, match="its search does not show it"):
            planned.run("approval", "context_diff")
    for name in ("schema.sql", "rows.sql"):
        (planned.root / name).write_text("")
    with pytest.raises(EnvironmentFailure, match="stopped early: it is empty"):
        planned.run("context_diff")
    assert planned.proof.state == "approved"
