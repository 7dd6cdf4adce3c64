import json

import pytest
from support import ORDERS_URN, PROVE, upsert

from rehearsal_pipeline.model.errors import Refused
from rehearsal_pipeline.stages.context_diff import find_drift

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
    with pytest.raises(Refused, match="drifted"):
        planned.run("context_diff", "rehearsal")


def test_write_back_looks_again_for_itself(planned):
    planned.sign()
    planned.run(*PROVE[:-1])
    planned.ingest(upsert(ORDERS_URN, "ownership", NEW_OWNER))
    proof = planned.run("write_back")
    assert (proof.state, proof.write_back) == ("blocked", None)
    assert not (planned.root / "catalog" / "decisions.rehearsal.json").exists()
