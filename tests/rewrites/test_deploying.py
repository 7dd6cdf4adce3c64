"""A safe form under psql, on a server that has rows and other clients."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.project import settings_for

from rehearsal_pipeline.pipeline.check import check_change

SCHEMA = "CREATE TABLE orders (id serial PRIMARY KEY, total int NOT NULL, code text);"
ROWS = "INSERT INTO orders (total, code) SELECT n, n FROM generate_series(1, 2500) n"
UP = """BEGIN;
ALTER TABLE orders ADD cents int, ADD token uuid NOT NULL DEFAULT gen_random_uuid();
UPDATE orders SET cents = total * 100;
CREATE UNIQUE INDEX by_code ON orders (code);
COMMIT;"""
VALID = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('by_code')"
FILLED = "SELECT count(DISTINCT token), count(*) FILTER (WHERE cents = total * 100) FROM orders"
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'psql'"


@pytest.fixture(scope="module")
def safe_sql(tmp_path_factory):
    settings = settings_for(tmp_path_factory.mktemp("orders"), SCHEMA)
    return check_change(UP, settings).offer.safe_form.sql


@pytest.fixture
def orders(database):
    database.execute(f"{SCHEMA} {ROWS}")
    return database


def until_it_pauses(database, running):
    while not database.execute(f"SELECT 1 {OTHERS} AND wait_event = 'PgSleep'"):
        assert not running.done(), running.result().stderr
        time.sleep(0.02)


def test_it_fills_every_batch_without_rewriting_the_table_and_can_be_run_twice(orders, safe_sql):
    file = orders.execute("SELECT pg_relation_filenode('orders')")
    assert orders.psql(safe_sql).returncode == 0
    dump = sorted(orders.comparable_dump())
    assert orders.psql(safe_sql).returncode == 0
    assert sorted(orders.comparable_dump()) == dump
    assert orders.execute(FILLED) == [(2500, 2500)]
    assert orders.execute("SELECT pg_relation_filenode('orders')") == file


def test_an_index_that_a_duplicate_left_invalid_is_built_again(orders, safe_sql):
    orders.execute("UPDATE orders SET code = '1' WHERE id = 2")
    assert "could not create unique index" in orders.psql(safe_sql).stderr
    assert orders.execute(VALID) == [(False,)]
    orders.execute("UPDATE orders SET code = '2' WHERE id = 2")
    assert orders.psql(safe_sql).returncode == 0
    assert orders.execute(VALID) == [(True,)]


def test_it_gives_way_to_a_long_transaction_and_goes_on_after_a_kill(orders, safe_sql):
    with orders.connect() as report, ThreadPoolExecutor(1) as pool:
        with report.transaction():
            report.execute("SELECT FROM orders LIMIT 1")
            first = pool.submit(orders.psql, safe_sql)
            until_it_pauses(orders, first)
            # Behind a plain ALTER TABLE, this would wait for the report.
            orders.execute("SET lock_timeout = '20s'; UPDATE orders SET total = 7 WHERE id = 1")
            orders.execute(f"SELECT pg_terminate_backend(pid) {OTHERS}")
            assert first.result().returncode != 0
        assert orders.psql(safe_sql).returncode == 0
    assert orders.execute(FILLED) == [(2500, 2500)]


def test_a_row_that_moves_during_the_fill_still_gets_its_value(orders, safe_sql):
    first_step, later = safe_sql.split("-- Step 2 ")
    assert orders.psql(first_step).returncode == 0
    with orders.connect() as client, ThreadPoolExecutor(1) as pool:
        with client.transaction():
            client.execute("SELECT FROM orders WHERE id = 1 FOR UPDATE")
            rest = pool.submit(orders.psql, f"-- {later}")
            until_it_pauses(orders, rest)
            client.execute("INSERT INTO orders (total) SELECT generate_series(1, 9000)")
            client.execute("UPDATE orders SET code = repeat('x', 900) WHERE id = 1")
        assert rest.result().returncode == 0, rest.result().stderr
    assert orders.execute(FILLED) == [(11_500, 11_500)]
