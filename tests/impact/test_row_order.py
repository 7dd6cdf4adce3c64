"""Rows that tie may come in another order after a backfill or a new index. Nothing else may."""

import pytest
from support.migration_cases import judged
from support.project import check_packet, effects, request
from support.sandboxes import empty_sandbox

from rehearsal_pipeline.impact.trials import compare as comparing
from rehearsal_pipeline.impact.trials.compare import Observer, Probe, compare

SCHEMA = """
    CREATE TABLE t (id serial PRIMARY KEY, kind int, size int, taken bool DEFAULT false);
    CREATE TABLE u (t int REFERENCES t);
    INSERT INTO t (kind, size) SELECT n % 2, -n FROM generate_series(1, 12) n;
    INSERT INTO u SELECT id FROM t;
    CREATE VIEW firsts AS SELECT DISTINCT ON (kind) id FROM t ORDER BY kind;
    CREATE FUNCTION any_one() RETURNS int LANGUAGE plpgsql
        AS 'BEGIN RETURN (SELECT id FROM t LIMIT 1); END';
    CREATE FUNCTION worth(int) RETURNS int LANGUAGE sql AS 'SELECT $1';
    CREATE VIEW sorted AS SELECT id FROM t ORDER BY id"""
BACKFILL = """
    ALTER TABLE t ADD length int;
    UPDATE t SET length = size WHERE id > 6;
    UPDATE t SET length = size WHERE id <= 6;
    CREATE OR REPLACE FUNCTION worth(int) RETURNS int LANGUAGE sql AS 'SELECT nullif($1, 1)';
    CREATE OR REPLACE VIEW sorted AS SELECT id FROM t ORDER BY id DESC"""
INDEX = "CREATE INDEX ON t (kind, size); ANALYZE t; SET enable_seqscan = off"
TIES = [
    "SELECT id FROM t WHERE kind = 1 LIMIT 2",
    "SELECT id FROM t ORDER BY kind",
    "SELECT id FROM t ORDER BY kind OFFSET 2 FETCH FIRST 3 ROWS ONLY",
    "SELECT id, row_number() OVER (PARTITION BY kind) FROM t",
    "SELECT string_agg(id::text, ',' ORDER BY kind) FROM t GROUP BY kind",
    "SELECT sum(id) FROM (SELECT id FROM t WHERE EXISTS (TABLE u) ORDER BY kind LIMIT 2) s",
    "TABLE firsts",
    "UPDATE t SET taken = true WHERE id = (SELECT id FROM t ORDER BY kind LIMIT 1 FOR UPDATE)",
]


@pytest.fixture(scope="module")
def outcome():
    with empty_sandbox() as sandbox:
        with sandbox.original() as session:
            assert session.run_together([SCHEMA])
        sides = {}
        for script in ("SELECT", BACKFILL, INDEX):
            session = sandbox.companions.enter_context(sandbox.copy())
            assert session.run_together([script])
            sides[script] = Observer(session, sandbox.schema)
        yield lambda script, sql: compare(sides["SELECT"], sides[script], Probe(sql)).outcome


@pytest.mark.parametrize(
    ("script", "sql"),
    [
        *(
            pytest.param(BACKFILL, sql, id=f"backfill: {sql}")
            for sql in (*TIES, "SELECT any_one()")
        ),
        *(pytest.param(INDEX, sql, id=f"index: {sql}") for sql in TIES),
    ],
)
def test_another_choice_among_ties_is_no_difference(outcome, monkeypatch, script, sql):
    assert outcome(script, sql) in ("same", "vacuous")
    monkeypatch.setattr(comparing, "shared_orders", lambda *_: None)
    assert outcome(script, sql) == "differs"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT worth(id) FROM t ORDER BY kind DESC LIMIT 6",
        "SELECT id FROM t WHERE worth(kind) = 1 LIMIT 1",
        "SELECT worth(id) FROM t LIMIT 1",  # only in the row that came first
        "SELECT id FROM sorted LIMIT 1",
        "SELECT t::text FROM t LIMIT 1",
        "UPDATE t SET size = worth(id) WHERE id = (SELECT id FROM t LIMIT 1)",
    ],
)
def test_a_real_difference_shows_among_ties_too(outcome, sql):
    assert outcome(BACKFILL, sql) == "differs"


def test_ties_block_neither_a_whole_migration_nor_dual_write(tmp_path):
    schema = """CREATE SCHEMA shop;
        CREATE TABLE shop.orders (id int PRIMARY KEY, total int NOT NULL, kind int);
        INSERT INTO shop.orders SELECT n, 20 - n, 1 FROM generate_series(1, 12) n;"""
    queries = {"first": "SELECT id FROM shop.orders ORDER BY kind LIMIT 2"}
    up = """ALTER TABLE shop.orders ADD amount int;
        UPDATE shop.orders SET amount = total WHERE id < 4;"""
    assert effects(judged(tmp_path, schema, up, queries)) == {"query:first": "unaffected"}
    schema = """CREATE SCHEMA shop;
        CREATE TABLE shop.orders (id int PRIMARY KEY, total int, kind int);
        INSERT INTO shop.orders SELECT n, nullif(n % 2, 0), 1 FROM generate_series(1, 12) n;"""
    change = request("rename_column", to="amount", strategy="dual_write")
    assert check_packet(tmp_path, schema, queries, change).packet.plan.objections == ()
