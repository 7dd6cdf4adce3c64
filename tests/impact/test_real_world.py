"""Habits of real schemas and query files, each of which can hide a break or raise a false alarm."""

import pytest
from support.project import ORDERS, check, check_impact, check_packet, effects, findings

from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.redaction.logged import shape_of


def plpgsql(signature, body, declare=""):
    return f"CREATE FUNCTION {signature} LANGUAGE plpgsql AS $$ {declare} BEGIN {body} END $$;"


def on_insert(body):
    return plpgsql("shop.t() RETURNS trigger", f"{body} RETURN NEW;") + (
        "CREATE TRIGGER t BEFORE INSERT OR UPDATE ON shop.orders "
        "FOR EACH ROW EXECUTE FUNCTION shop.t();"
    )


def test_psql_copy_and_files_of_named_queries_are_judged(tmp_path):
    queries = {
        "export": "\\copy (select total from shop.orders) to 'out.csv' csv\n",
        "import": "\\copy shop.orders (id, total) from data/in.csv with csv\n",
        "named": "-- name: one\nSELECT 1\n-- name: two\nSELECT total FROM shop.orders",
        "tuple": "SELECT total FROM shop.orders WHERE id IN %s",
    }
    found = findings(check_packet(tmp_path, ORDERS, queries))
    assert found.pop("query:named/one").effect == "unaffected"
    assert {finding.effect for finding in found.values()} == {"breaks"}
    assert found["query:import"].patched_sql == queries["import"].replace("total", "grand_total")


def test_labels_that_leave_a_function_are_followed(tmp_path):
    schema = ORDERS + "".join(
        [
            plpgsql(
                "shop.cursor() RETURNS refcursor",
                "OPEN c FOR SELECT * FROM shop.orders; RETURN c;",
                "DECLARE c refcursor;",
            ),
            plpgsql(
                "shop.rebuild() RETURNS void",
                "CREATE TABLE shop.copied AS SELECT * FROM shop.orders;",
            ),
            plpgsql(
                "shop.stage() RETURNS void",
                "CREATE TEMP TABLE staged AS SELECT * FROM shop.orders;",
            ),
            plpgsql(
                "shop.sum_copied() RETURNS int", "RETURN (SELECT sum(total) FROM shop.copied);"
            ),
            plpgsql("shop.sum_staged() RETURNS int", "RETURN (SELECT sum(total) FROM staged);"),
            plpgsql("shop.export() RETURNS void", "COPY shop.orders TO '/nowhere' CSV HEADER;"),
        ]
    )
    assert effects(check_impact(tmp_path, schema)) == {
        "function:shop.cursor": "changes",
        "function:shop.rebuild": "changes",
        "function:shop.export": "changes",
        "function:shop.stage": "unaffected",
        "function:shop.sum_copied": "unknown",
        "function:shop.sum_staged": "unknown",
    }


def test_no_patch_locks_out_a_role_or_leans_on_a_function_that_has_none(tmp_path):
    body = "IF n < 0 THEN EXECUTE 'SELECT total FROM shop.orders'; END IF; RETURN n;"
    schema = f"{ORDERS} GRANT SELECT (id, total) ON shop.orders TO analyst;"
    schema += plpgsql("shop.dynamic(n int) RETURNS int", body)
    queries = {
        "granted": "SELECT sum(total) FROM shop.orders",
        "wider": "SELECT total, note FROM shop.orders",
        "leaning": "SELECT total, note, shop.dynamic(id) FROM shop.orders",
    }
    found = findings(check_packet(tmp_path, schema, queries))
    forms = {
        name: (bool(found[f"query:{name}"].patched_sql), bool(found[f"query:{name}"].view_sql))
        for name in queries
    }
    assert forms == {"granted": (True, False), "wider": (True, True), "leaning": (False, False)}
    assert "analyst" in found["query:granted"].patch_note


HABITS = {
    "tenant": """ALTER TABLE shop.orders
        ADD tenant uuid NOT NULL DEFAULT current_setting('app.tenant')::uuid;""",
    "audit": "CREATE TABLE shop.log (who int, what text);"
    + on_insert("INSERT INTO shop.log VALUES (current_setting('app.user')::int, current_query());"),
    "validation": on_insert(
        "IF coalesce(NEW.note, '') !~ '^[^@]+@[^@]+$' THEN RAISE 'no'; END IF;"
    ),
    "checks": """ALTER TABLE shop.orders ADD ref text NOT NULL CHECK (ref ~ '^ORD-[0-9]{8}$'),
        ADD meta jsonb NOT NULL CHECK (meta ? 'source');""",
    "set clause": """CREATE FUNCTION shop.quiet() RETURNS bigint LANGUAGE sql SET app.audit = 'off'
        SET session_replication_role = replica AS 'SELECT count(*) FROM shop.orders';""",
    "polling": plpgsql(
        "shop.poll() RETURNS void",
        "WHILE EXISTS (SELECT FROM shop.orders) LOOP PERFORM pg_sleep(1); END LOOP;",
    ),
    "own path": "CREATE SCHEMA other; CREATE TABLE other.orders (total int);"
    + plpgsql(
        "shop.tenant() RETURNS int",
        "PERFORM set_config('search_path', 'other', true); RETURN (SELECT max(total) FROM orders);",
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_common_habit_raises_no_alarm(tmp_path, habit):
    script = """CREATE FUNCTION pg_temp.twice(int) RETURNS int LANGUAGE sql AS 'SELECT $1 * 2';
        SELECT pg_temp.twice(id) FROM shop.orders"""
    proof = check(tmp_path, ORDERS + HABITS[habit], {"script": script}, statement_timeout=4)
    assert proof.state == "verified", in_words(proof.reason)
    assert set(effects(proof).values()) == {"unaffected"}


def test_a_password_in_a_connection_string_is_taken_out(tmp_path):
    link = "'host=far dbname=x password=hunter2', 'postgresql://u:hunter2@far/x'"
    schema = ORDERS + plpgsql("shop.f() RETURNS void", f"PERFORM total, {link} FROM shop.orders;")
    proof = check(tmp_path, schema, {"q": f"SELECT total, {link} FROM shop.orders"})
    assert [(f.effect, f.patched_sql) for f in findings(proof).values()] == [("breaks", None)] * 2
    assert "hunter2" not in render_page(proof) + repr(proof)


@pytest.mark.parametrize(
    ("logged", "shape"),
    [
        ("SELECT a /* user='x' */ FROM t -- id=7", "SELECT a FROM t"),
        ("copy (select a from t where b = 'x') to stdout", "select a from t where b = $1"),
        ("DECLARE c CURSOR FOR SELECT a FROM t LIMIT 5", "SELECT a FROM t LIMIT $1"),
        ("create temp table x as select a from t", "select a from t"),
        ("COPY t (a) FROM '/home/x.csv' CSV", "COPY t (a) FROM STDIN"),
        ("CALL p('x', 2)", "CALL p($1, $2)"),
        ("ALTER ROLE r PASSWORD 'x'", None),
    ],
)
def test_a_logged_statement_keeps_its_shape_and_no_value(logged, shape):
    assert shape_of(logged) == shape
