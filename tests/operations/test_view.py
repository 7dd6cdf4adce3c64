"""The packet's SQL, run with plain psql on a server that the product knows nothing about."""

import psycopg
import pytest
from support.project import check, deploy, findings, rename

from rehearsal_pipeline.report.wording import in_words

SCHEMA = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.orders (
        id int GENERATED ALWAYS AS IDENTITY,
        gone int,
        region text NOT NULL DEFAULT 'eu',
        total int NOT NULL DEFAULT 7,
        doubled int GENERATED ALWAYS AS (total * 2) STORED,
        card text);
    ALTER TABLE shop.orders DROP gone;
    INSERT INTO shop.orders (region, total, card) VALUES ('eu', 1, 'a'), ('us', 2, 'b');
    GRANT USAGE ON SCHEMA shop TO m_clerk, m_partial, m_later;
    GRANT SELECT, INSERT ON shop.orders TO m_clerk;
    GRANT SELECT (id, total) ON shop.orders TO m_partial;
    ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT ALL ON TABLES TO m_later;
"""
POLICY = """
    ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;
    CREATE POLICY eu ON shop.orders USING (region = 'eu');
"""


@pytest.fixture(scope="module", autouse=True)
def _roles(server):
    server.execute(
        "CREATE ROLE m_clerk LOGIN; CREATE ROLE m_partial LOGIN; CREATE ROLE m_later LOGIN"
    )


def test_the_view_keeps_policies_grants_and_defaults(tmp_path, database):
    proof = check(tmp_path, SCHEMA + POLICY)
    assert proof.state == "verified"
    assert any("m_partial" in limit for limit in map(in_words, proof.packet.plan.limits))
    database.execute(SCHEMA + POLICY)
    deploy(database, proof, "migration", "validate")
    view = "shop.orders_compat"
    assert database.execute(f"SELECT total, grand_total FROM {view}", "m_clerk") == [(1, 1)]
    insert = f"INSERT INTO {view} (grand_total) VALUES (5) RETURNING id, region, total, doubled"
    assert database.execute(insert, "m_clerk") == [(3, "eu", 5, 10)]
    for role, statement in (
        ("m_clerk", f"INSERT INTO {view} (region) VALUES ('us')"),
        ("m_clerk", f"DELETE FROM {view}"),
        ("m_partial", f"SELECT card FROM {view}"),
        ("m_later", f"SELECT id FROM {view}"),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            database.execute(statement, role)


def test_before_version_15_column_grants_are_mirrored(tmp_path, database):
    proof = check(tmp_path, SCHEMA, pg_version=14)
    assert (proof.state, proof.evidence.postgres_major) == ("verified", 14)
    database.execute(SCHEMA)
    deploy(database, proof, "migration", "validate")
    assert database.execute("SELECT sum(grand_total) FROM shop.orders_compat", "m_partial") == [
        (3,)
    ]
    for role, column in (("m_partial", "card"), ("m_later", "id")):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            database.execute(f"SELECT {column} FROM shop.orders_compat", role)


def test_before_version_15_row_level_security_needs_review(tmp_path):
    proof = check(tmp_path, "-- Dumped from database version 14.9\n" + SCHEMA + POLICY)
    assert (proof.state, proof.evidence.postgres_major) == ("review_required", 14)
    assert [objection.rule for objection in proof.objections] == ["row_security_without_invoker"]
    assert "GRANT " not in proof.artifacts["migration.sql"]


def test_validation_fails_without_the_migration_and_rollback_restores(tmp_path, database):
    proof = check(tmp_path, SCHEMA)
    database.execute(SCHEMA)
    before = database.comparable_dump()
    assert "the view does not exist" in database.psql(proof.artifacts["validate.sql"]).stderr
    deploy(database, proof, "migration", "validate", "rollback")
    assert database.comparable_dump() == before


def test_hostile_names_stay_names(tmp_path, database):
    schema = """
        CREATE TABLE "t'; --$rehearsal$" ("a""\n\\! echo run :x" int, b int);
        CREATE TABLE "t'; --$rehearsal$_compat" (taken int);
    """
    request = rename("t'; --$rehearsal$", 'a"\n\\! echo run :x', "{{ 1 }} %s \\ $1")
    proof = check(tmp_path, schema, request=request)
    assert proof.state == "verified"
    assert proof.evidence.view_name.endswith("_compat_2")
    assert "{{ 1 }}" not in proof.artifacts["dbt.patch"]
    database.execute(schema)
    done = database.psql(
        "".join(proof.artifacts[f"{n}.sql"] for n in ("migration", "validate", "rollback"))
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("major", [13, 18])
def test_the_oldest_and_newest_versions_prove_the_same_thing(tmp_path, major):
    queries = {
        "grouped": "SELECT total, count(*) FROM shop.orders GROUP BY total",
        "keyed": "SELECT to_jsonb(o) FROM shop.orders o",
        "upsert": "UPDATE shop.orders SET total = total + 1 RETURNING *",
        "other": "SELECT region FROM shop.orders GROUP BY region",
    }
    function = """CREATE PROCEDURE shop.p(n int) LANGUAGE plpgsql AS $$ DECLARE r record;
        BEGIN FOR r IN SELECT * FROM shop.orders LOOP PERFORM r.total; END LOOP; END $$;"""
    proof = check(tmp_path, SCHEMA.replace("(id, total)", "") + function, queries, pg_version=major)
    assert (proof.state, proof.evidence.postgres_major) == ("verified", major)
    moved = {f.id: f.effect for f in findings(proof).values() if f.patched_sql and f.view_sql}
    assert moved == {
        "function:shop.p": "breaks",
        "query:grouped": "breaks",
        "query:keyed": "changes",
        "query:upsert": "breaks",
    }
