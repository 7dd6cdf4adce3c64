"""What has gone wrong for people who changed columns, where no other file's subject covers it."""

import dual_write as benchmark
import psycopg
import pytest
from support import ORDERS, check, contract_of, deploy, effects, findings, rename, request, rules

CHANGES = {
    "rename": rename(),
    "drop": request("drop_column"),
    "retype": request("change_type", to="text"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_trigger_on_an_empty_table_and_change_capture_are_not_overlooked(tmp_path, change):
    schema = f"""{ORDERS} CREATE PUBLICATION capture FOR TABLE shop.orders;
        CREATE FUNCTION shop.tax() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN NEW.note := NEW.total * 2; RETURN NEW; END $$;
        CREATE TRIGGER tax BEFORE UPDATE ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.tax();"""
    found = effects(
        check(tmp_path, schema, {"ship": "UPDATE shop.orders SET status = 'sent'"}, change)
    )
    assert found["query:ship"] == found["function:shop.tax"] == "breaks"
    assert found["publication:capture"] in ("changes", "unknown")


def test_the_views_limits_are_real_and_what_meets_them_is_not_moved_there(tmp_path, database):
    queries = {
        "reset": "UPDATE shop.orders SET status = DEFAULT, total = 1",
        "export": "COPY shop.orders (total) TO STDOUT",
    }
    proof = check(tmp_path, ORDERS, queries)
    assert [findings(proof)[f"query:{name}"].view_sql for name in queries] == [None, None]
    database.execute(f"{ORDERS} INSERT INTO shop.orders (total) VALUES (1)")
    deploy(database, proof, "migration")
    with pytest.raises(psycopg.errors.NotNullViolation):
        database.execute(queries["reset"].replace("orders", "orders_compat"))
    assert "cannot copy from view" in database.psql("COPY shop.orders_compat TO STDOUT").stderr


def test_a_second_column_asks_for_review_where_subscribers_would_stop(tmp_path):
    change = request("rename_column", to="amount", strategy="dual_write")
    proof = check(
        tmp_path, f"{ORDERS} CREATE PUBLICATION capture FOR TABLE shop.orders;", request=change
    )
    assert rules(proof) == {"subscribers_need_column": "review_required"}


def test_no_write_fails_while_the_contract_removes_the_column_and_its_triggers(tmp_path, database):
    database.execute(
        f"{benchmark.SCHEMA} INSERT INTO orders (total) SELECT generate_series(1, 100)"
    )
    change = request("rename_column", "orders", to="amount", strategy="dual_write")
    begun = check(tmp_path, None, request=change, source=(database.dsn(),))
    deploy(database, begun, "migration")
    contract = check(tmp_path, None, request=contract_of(begun), source=(database.dsn(),))
    with benchmark.writing(database.dsn(), 100, names=["amount"]) as writer:
        deploy(database, contract, "migration", "validate")
    assert (writer.failed, writer.updates > 0) == (0, True)
