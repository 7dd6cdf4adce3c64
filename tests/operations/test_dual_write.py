"""Dual-write's SQL, with plain psql on a server that the product knows nothing about."""

import dual_write as benchmark
import psycopg
import pytest
from support.project import (
    ORDERS,
    check,
    check_packet,
    contract_of,
    deploy,
    failures_of,
    request,
    rules,
)

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.pipeline.check import preview
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.workspace.settings import Settings

SCHEMA = """
    CREATE SCHEMA shop AUTHORIZATION d_owner;
    SET ROLE d_owner;
    CREATE TABLE shop.prices (total int PRIMARY KEY);
    CREATE TABLE shop.log (what text);
    CREATE TABLE shop.orders (
        id serial PRIMARY KEY,
        total int NOT NULL DEFAULT 7 CHECK (total > 0) REFERENCES shop.prices,
        region text,
        version int NOT NULL DEFAULT 0,
        UNIQUE (total, region));
    CREATE INDEX large ON shop.orders ((total * 2)) WHERE total > 100;
    COMMENT ON COLUMN shop.orders.total IS 'In cents.';
    CREATE FUNCTION shop.bump() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.version := OLD.version + 1; NEW.total := least(NEW.total, 50); RETURN NEW; END $$;
    CREATE TRIGGER bump BEFORE UPDATE ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.bump();
    ALTER TABLE shop.orders ENABLE ALWAYS TRIGGER bump;
    CREATE FUNCTION shop.audit() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO shop.log VALUES (NEW.total); RETURN NULL; END $$;
    CREATE TRIGGER audit AFTER UPDATE OF total ON shop.orders
      FOR EACH ROW EXECUTE FUNCTION shop.audit();
    GRANT USAGE ON SCHEMA shop TO d_clerk;
    GRANT SELECT (id, total), UPDATE (total) ON shop.orders TO d_clerk;
    GRANT INSERT ON shop.log TO d_clerk;
    INSERT INTO shop.prices SELECT generate_series(1, 99);
    INSERT INTO shop.orders (total) VALUES (10), (20);
    RESET ROLE;
"""
RENAME = request("rename_column", to="amount", strategy="dual_write")
APPLICATION_OF_ROOMS = {
    "rooms": "SELECT within FROM shop.rooms",
    "stays": "SELECT room FROM shop.stays",
}
CENTS = {
    "to": "bigint",
    "using": "round(total * 100)",
    "strategy": "dual_write",
    "new_column": "cents",
}
MONEY = (
    "CREATE SCHEMA shop; CREATE TABLE shop.orders (total numeric(8, 2) DEFAULT 1.5 CHECK "
    "(total < 100));"
)


@pytest.fixture(scope="module")
def proof(tmp_path_factory, server):
    server.execute("CREATE ROLE d_owner LOGIN; CREATE ROLE d_clerk LOGIN")
    found = check(
        tmp_path_factory.mktemp("dual"), SCHEMA, {"one": "SELECT total FROM shop.orders"}, RENAME
    )
    assert found.state == "verified", in_words(found.reason)
    return found


@pytest.fixture
def deployed(proof, database):
    database.execute(SCHEMA)
    deploy(database, proof, "migration", "validate")
    return database


def test_a_killed_backfill_resumes_under_a_writer_and_nothing_diverges():
    found = benchmark.measure(40_000, beside_plain=False)
    assert {fault: found[fault] for fault in benchmark.FAULTS} == dict.fromkeys(benchmark.FAULTS, 0)
    assert (found["verdict"], found["names written"]) == ("verified", 2)
    assert found["unfilled when killed"] > 0


def test_the_new_column_has_the_default_constraints_indexes_grants_and_comment(deployed):
    insert = "INSERT INTO shop.orders {} RETURNING total, amount"
    assert deployed.execute(insert.format("DEFAULT VALUES")) == [(7, 7)]
    assert deployed.execute(insert.format("(amount) VALUES (8)")) == [(8, 8)]
    assert deployed.execute(insert.format("(total) VALUES (9)")) == [(9, 9)]
    upsert = "(amount, region) VALUES (9, 'eu') ON CONFLICT (amount, region) DO NOTHING"
    assert [deployed.execute(insert.format(upsert)) for _ in range(2)] == [[(9, 9)], []]
    with pytest.raises(psycopg.errors.NotNullViolation):
        deployed.execute(insert.format("(amount) VALUES (NULL)"))
    assert deployed.execute(
        "UPDATE shop.orders SET amount = DEFAULT WHERE id = 1 RETURNING total", "d_clerk"
    ) == [(7,)]
    dump = deployed.dump("--schema-only")
    for carried in (
        "amount integer DEFAULT 7 NOT NULL",
        "CHECK ((amount > 0))",
        "FOREIGN KEY (amount)",
        "((amount * 2))) WHERE (amount > 100)",
        "amount IS 'In cents.'",
    ):
        assert carried in dump


def test_the_tables_triggers_see_writes_under_either_name(deployed):
    assert deployed.execute(
        "UPDATE shop.orders SET amount = 80 WHERE id = 1 RETURNING total, amount"
    ) == [(50, 50)]
    deployed.execute("UPDATE shop.orders SET total = 30 WHERE id = 1")
    assert deployed.execute("TABLE shop.log") == [("50",), ("30",)]


@pytest.mark.parametrize("deployer", ["postgres", "d_owner"])
def test_the_backfill_fires_none_of_them_and_leaves_them_as_they_were(proof, database, deployer):
    database.execute(SCHEMA)
    assert (
        database.psql(f"SET ROLE {deployer};\n" + proof.artifacts["migration.sql"]).returncode == 0
    )
    assert database.execute("SELECT amount, version FROM shop.orders ORDER BY id") == [
        (10, 0),
        (20, 0),
    ]
    assert database.execute("TABLE shop.log") == []
    modes = "SELECT tgenabled FROM pg_trigger WHERE tgname IN ('audit', 'bump') ORDER BY tgname"
    assert database.execute(modes) == [("O",), ("A",)]


def test_no_write_fails_or_is_lost_between_any_two_steps_and_each_can_be_repeated(proof, database):
    database.execute(SCHEMA)
    with database.connect() as migrating:
        for value, statement in enumerate(script.split(proof.artifacts["migration.sql"]), 1):
            migrating.execute(statement.text.encode())
            if not statement.text.startswith("SET"):
                assert database.execute(
                    f"UPDATE shop.orders SET total = {value} WHERE id = 2 RETURNING "
                    "to_jsonb(orders) ->> 'amount'"
                ) == [(str(value),)]
    done = database.comparable_dump()
    deploy(database, proof, "migration", "validate")
    assert database.comparable_dump() == done


def test_an_index_that_a_stopped_run_left_invalid_is_built_again(proof, deployed):
    deployed.execute(
        "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'shop.large_as_amount'::regclass"
    )
    assert (
        "large_as_amount is not in place" in deployed.psql(proof.artifacts["validate.sql"]).stderr
    )
    deploy(deployed, proof, "migration", "validate")


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ('ALTER TABLE shop.orders DISABLE TRIGGER "~sync_amount"', "sync trigger is missing"),
        ("ALTER TABLE shop.orders ALTER amount DROP NOT NULL", "allows NULL"),
        ('ALTER TRIGGER bump ON shop.orders RENAME TO "über"', "after the last"),
        ("ALTER TABLE shop.orders DROP CONSTRAINT orders_total_check_as_amount", "not in place"),
        (
            """ALTER TABLE shop.orders ALTER amount DROP NOT NULL, DISABLE TRIGGER USER;
            UPDATE shop.orders SET amount = NULL WHERE id = 1;
            ALTER TABLE shop.orders ENABLE ALWAYS TRIGGER "!sync_amount",
              ENABLE ALWAYS TRIGGER "~sync_amount" """,
            "differ in some rows",
        ),
    ],
)
def test_validation_notices(proof, deployed, damage, fault):
    deployed.execute(damage)
    assert fault in deployed.psql(proof.artifacts["validate.sql"]).stderr


def test_patches_keep_the_tables_name(proof):
    assert "+SELECT amount AS total FROM shop.orders\n" in proof.artifacts["consumers.patch"]


def test_a_star_that_only_gains_a_column_is_advice_and_the_limit_is_real(tmp_path, proof, database):
    stars = {
        "find": 'SELECT "orders".* FROM shop.orders WHERE id = $1 LIMIT $2',
        "distinct": "SELECT DISTINCT o.* FROM shop.orders o ORDER BY id",
        "middle": "SELECT o.*, 1 AS one FROM shop.orders o ORDER BY one, id",
        "returning": "UPDATE shop.orders SET note = 'x' RETURNING *",
    }
    others = {
        "inner": "SELECT id FROM (SELECT * FROM shop.orders) o",
        "counted": "SELECT count(*) FROM (SELECT DISTINCT o.* FROM shop.orders o) s",
        "sqlc": "-- name: All :many\nSELECT * FROM shop.orders;",
    }
    shown = summary(check(tmp_path, ORDERS, stars | others, RENAME))
    assert (shown["verdict"], [a["rule"] for a in shown["advice"]]) == (
        "verified",
        ["gains_columns"],
    )
    assert {c["id"] for c in shown["consumers"] if c["widens"]} == {f"query:{n}" for n in stars}
    assert any("cached plan" in limit for limit in map(in_words, proof.packet.plan.limits))
    database.execute(SCHEMA)
    with database.connect() as client:
        client.execute("PREPARE everything AS SELECT * FROM shop.orders")
        deploy(database, proof, "migration")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cached plan"):
            client.execute("EXECUTE everything")


def test_a_star_whose_new_column_does_harm_blocks_or_asks_for_review(tmp_path):
    harmed = {
        "copy": "COPY (SELECT * FROM shop.orders) TO STDOUT",
        "shadowed": "SELECT 1 AS amount, o.* FROM shop.orders o",
        "shifted": "SELECT o.*, -id FROM shop.orders o ORDER BY 5",
        "archived": "INSERT INTO shop.archive SELECT * FROM shop.orders",
    }
    (tmp_path / "app.go").write_text(
        'package app\nfunc all() { db.QueryRow("SELECT * FROM shop.orders").Scan(&a, &b) }'
    )
    schema = f"{ORDERS} CREATE TABLE shop.archive (LIKE shop.orders);"
    found = check_packet(tmp_path, schema, harmed, RENAME)
    [blocking] = found.packet.plan.objections
    assert all(f"query:{name} " in in_words(blocking.text) for name in harmed)
    assert found.packet.plan.widens == ()
    (tmp_path / "schema.sql").write_text(ORDERS)
    found = preview(
        RENAME, None, Settings(root=tmp_path, source=("schema.sql",), queries=("app.go",))
    )
    assert rules(found) == {"reads_by_position": "review_required"}


@pytest.mark.parametrize(
    ("table", "column"), [("rooms", "id"), ("rooms", "valid"), ("stays", "during")]
)
def test_a_temporal_key_stays_on_the_old_column_until_the_contract(tmp_path, table, column):
    schema = """CREATE EXTENSION btree_gist; CREATE SCHEMA shop;
        CREATE TABLE shop.rooms (id int, valid daterange, within int,
            PRIMARY KEY (id, valid WITHOUT OVERLAPS),
            FOREIGN KEY (within, PERIOD valid) REFERENCES shop.rooms (id, PERIOD valid));
        CREATE TABLE shop.stays (room int, during daterange,
            FOREIGN KEY (room, PERIOD during) REFERENCES shop.rooms (id, PERIOD valid));"""
    change = RENAME.model_copy(update={"table": table, "column": column})
    begun = check(tmp_path, schema, APPLICATION_OF_ROOMS, change, pg_version=18)
    assert begun.state == "verified", in_words(begun.reason)
    deployed = schema + begun.artifacts["migration.sql"]
    ended = check(tmp_path, deployed, APPLICATION_OF_ROOMS, contract_of(begun), pg_version=18)
    assert ended.state == "verified", in_words(ended.reason)


def test_whole_rows_that_no_run_shows_ask_for_review(tmp_path):
    rare = "md5(note) = md5('a' || 'b')"
    schema = f"""{ORDERS}
        CREATE TABLE shop.log (what jsonb);
        CREATE VIEW shop.texts AS SELECT o::text FROM shop.orders o WHERE {rare};
        CREATE FUNCTION shop.audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.note = md5('a') THEN INSERT INTO shop.log VALUES (to_jsonb(NEW)); END IF;
            RETURN NEW; END $$;
        CREATE TRIGGER log BEFORE DELETE ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.audit();
        CREATE FUNCTION shop.document() RETURNS jsonb LANGUAGE plpgsql AS $$ DECLARE r record; BEGIN
            FOR r IN SELECT * FROM shop.orders WHERE {rare} LOOP RETURN to_jsonb(r); END LOOP;
            RETURN NULL; END $$;
        CREATE FUNCTION shop.one() RETURNS text LANGUAGE plpgsql AS $$ DECLARE r shop.orders; BEGIN
            SELECT * INTO r FROM shop.orders ORDER BY id; RETURN r.status; END $$;
        CREATE FUNCTION shop.keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW IS DISTINCT FROM OLD THEN RETURN NEW; END IF; RETURN OLD; END $$;
        CREATE TRIGGER keep BEFORE UPDATE ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.keep();
    """
    queries = {
        "document": f"SELECT to_jsonb(o) FROM shop.orders o WHERE {rare}",
        "key": "SELECT to_jsonb(o) ->> 'total' FROM shop.orders o",
        "counted": "SELECT count(o) FROM shop.orders o",
    }
    found = check(tmp_path, schema, queries, RENAME)
    [doubt] = (c for c in found.checks if c.outcome != "passed")
    assert (found.state, doubt.name) == ("review_required", "consumers_unchanged")
    assert set(in_words(doubt.text).partition(": ")[2].rstrip(".").split(", ")) == {
        "query:document",
        "view:shop.texts",
        "function:shop.audit",
        "function:shop.document",
    }


def test_a_retype_converts_both_ways_and_refuses_what_the_old_column_would_round(
    tmp_path, database
):
    with pytest.raises(InvalidRequest, match="Say in `reverse`"):
        check(tmp_path, MONEY, request=request("change_type", **CENTS))
    found = check(
        tmp_path,
        MONEY,
        request=request("change_type", **CENTS | {"to": "numeric", "reverse": "total / 100"}),
        pg_version=13,
    )
    assert rules(found) == {
        "missing_evidence": "review_required",
        "writes_may_fail": "review_required",
    }
    assert {c.outcome for c in found.checks} == {"passed"}
    database.execute(f"{MONEY} INSERT INTO shop.orders VALUES (19.99), (NULL)")
    deploy(database, found, "migration", "validate")
    database.execute("INSERT INTO shop.orders (cents) VALUES (250), (DEFAULT)")
    rows = database.execute("SELECT total::text, cents::text FROM shop.orders ORDER BY 1")
    assert rows == [("1.50", "150"), ("19.99", "1999"), ("2.50", "250"), (None, None)]
    with pytest.raises(psycopg.errors.DataException, match="does not fit total"):
        database.execute("INSERT INTO shop.orders (cents) VALUES (0.5)")


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("CREATE TABLE shop.old_orders () INHERITS (shop.orders);", "inheritance"),
        (
            "ALTER TABLE shop.orders ADD twice int GENERATED ALWAYS AS (total * 2) STORED;",
            "generated",
        ),
    ],
)
def test_tables_that_it_cannot_serve_are_refused(tmp_path, more, why):
    with pytest.raises(InvalidRequest, match=why):
        check(tmp_path, ORDERS + more, request=RENAME)


def test_a_domain_in_a_schema_that_the_writer_cannot_use(tmp_path, proof, database):
    schema = """CREATE SCHEMA shop; CREATE SCHEMA kinds;
        CREATE DOMAIN kinds.quantity AS int DEFAULT 0 CHECK (VALUE >= 0);
        CREATE TABLE shop.orders (total kinds.quantity);
        GRANT USAGE ON SCHEMA shop TO d_clerk; GRANT ALL ON shop.orders TO d_clerk;"""
    found = check(tmp_path, schema, request=RENAME)
    assert rules(found) == {"migration_rewrites": "review_required"}
    database.execute(schema)
    deploy(database, found, "migration")
    insert = "INSERT INTO shop.orders (total) VALUES (42), (DEFAULT) RETURNING total, amount"
    assert database.execute(insert, "d_clerk") == [(42, 42), (0, 0)]


def test_it_does_not_begin_where_a_policy_would_hide_rows(tmp_path, proof, database):
    schema = SCHEMA + "ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
    migration = check(tmp_path, schema, request=RENAME).artifacts["migration.sql"]
    database.execute(schema)
    before = database.comparable_dump()
    assert "BYPASSRLS" in database.psql(f"SET ROLE d_owner;\n{migration}").stderr
    assert database.comparable_dump() == before


def test_a_trigger_that_looks_at_which_column_was_set_fails_it(tmp_path):
    schema = f"""{ORDERS} ALTER TABLE shop.orders ADD words tsvector;
        CREATE TRIGGER indexed BEFORE INSERT OR UPDATE ON shop.orders FOR EACH ROW
        EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', note);"""
    found = check(
        tmp_path,
        schema,
        request=request("rename_column", column="note", to="body", strategy="dual_write"),
    )
    assert [c.name for c in found.checks if c.outcome == "failed"] == ["updates_agree"]


def test_its_checks_fail_on_a_sync_that_works_one_way_and_on_a_lost_grant(tmp_path):
    schema = f"{ORDERS} GRANT SELECT (total) ON shop.orders TO clerk;"
    with failures_of(tmp_path, schema, RENAME) as failures:
        one_way = failures(edit=lambda sql: sql.replace("BEFORE INSERT OR UPDATE", "BEFORE INSERT"))
        assert "left the two columns unequal" in one_way["concurrent_writes_agree"]
        ungranted = failures(edit="REVOKE SELECT (amount) ON shop.orders FROM clerk;")
        assert "clerk has SELECT on only one" in ungranted["access_not_widened"]
