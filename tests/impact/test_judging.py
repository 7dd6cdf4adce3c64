"""What the cases do not cover: no rows, odd query files, uses, and what a finding rests on."""

import pytest
from support.project import (
    ORDERS,
    check,
    check_impact,
    check_packet,
    effects,
    findings,
    remarks,
    rename,
)

from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import consumers_of
from rehearsal_pipeline.report.wording import in_words

CARTS = "CREATE TABLE shop.carts (id int PRIMARY KEY, total int NOT NULL);"


def test_clocks_sequences_chance_and_order_are_no_difference(tmp_path):
    schema = f"""{ORDERS} ALTER TABLE shop.orders
        ADD token uuid DEFAULT gen_random_uuid(), ADD at timestamptz DEFAULT clock_timestamp();"""
    queries = {
        "clock": "SELECT id, now(), clock_timestamp(), extract(epoch FROM now()) FROM shop.orders",
        "chance": "SELECT id FROM shop.orders ORDER BY gen_random_uuid() LIMIT 3",
        "session": "SELECT pg_backend_pid(), txid_current(), random() FROM shop.orders",
        "database": "SELECT current_database() FROM shop.orders",
        "insert": "INSERT INTO shop.orders VALUES (DEFAULT, 'new', 1) RETURNING id, token, at",
        "next": "SELECT nextval('shop.orders_id_seq') FROM shop.orders",
    }
    proof = check(tmp_path, schema, queries)
    assert set(effects(proof).values()) == {"unaffected"}
    assert proof.state == "verified", in_words(proof.reason)


def test_what_failed_before_is_not_blamed_on_the_change(tmp_path):
    schema = f"""{ORDERS} CREATE TABLE shop.other (id int);
        CREATE FUNCTION shop.stale() RETURNS bigint LANGUAGE plpgsql
        AS $$ BEGIN RETURN (SELECT sum(price * total) FROM shop.orders); END $$;"""
    queries = {
        "column": "SELECT price, total FROM shop.orders",
        "elsewhere": "SELECT price FROM shop.other",
    }
    assert set(effects(check_impact(tmp_path, schema, queries)).values()) == {"already_broken"}


def test_a_query_that_cannot_be_run_as_given_is_unknown_not_broken(tmp_path):
    queries = {"templated": "SELECT total FROM shop.orders WHERE {{ condition }}"}
    queries["built"] = "SELECT format('SELECT %I FROM shop.orders', 'total') \\gexec"
    assert set(effects(check_impact(tmp_path, ORDERS, queries)).values()) == {"unknown"}


def test_a_query_that_relies_on_the_applications_search_path_is_still_judged(tmp_path):
    schema = f"{ORDERS} CREATE SCHEMA auth; CREATE TABLE auth.users (name text);"
    proof = check_packet(tmp_path, schema, {"bare": "SELECT max(total) FROM orders, users"})
    assert findings(proof)["query:bare"].patched_sql == "SELECT max(grand_total) FROM orders, users"


@pytest.mark.parametrize(
    "mark", ["%s", "%(least)s", ":least", "?", "$1", "@least", "sqlc.arg(least)"]
)
def test_a_drivers_placeholders_are_understood_and_kept(tmp_path, mark):
    query = f"SELECT id::text FROM shop.orders WHERE id > {mark} AND total > {mark} ORDER BY total"
    patched = findings(check_packet(tmp_path, ORDERS, {"q": query}))["query:q"].patched_sql
    assert patched == query.replace("total", "grand_total")


def test_a_file_of_many_statements_takes_its_worst_effect_and_is_patched_whole(tmp_path):
    script = """BEGIN;
        SET search_path = shop;
        SELECT id FROM orders;
        CREATE TEMP TABLE big AS SELECT id, total FROM orders WHERE total > 3;
        SELECT total FROM big;
        UPDATE orders SET total = 0 WHERE id IN (SELECT id FROM big);
        COMMIT;"""
    finding = findings(check_packet(tmp_path, ORDERS, {"nightly": script}))["query:nightly"]
    assert finding.effect == "breaks"
    assert finding.patched_sql == script.replace(
        "id, total FROM orders WHERE total",
        "id, grand_total AS total FROM orders WHERE grand_total",
    ).replace("SET total", "SET grand_total")


def test_each_use_is_named_with_its_line(tmp_path):
    queries = {
        "read": """SELECT o.total,
                sum(o.total)
            FROM shop.orders o
            JOIN shop.carts c ON c.total = o.total
            WHERE o.total > 0
            GROUP BY o.total
            ORDER BY o.total""",
        "write": "UPDATE shop.orders\nSET total = 1",
        "shown": "SELECT total FROM shop.orders",
    }
    proof = check(tmp_path, ORDERS + CARTS, queries)
    shown = {c["id"]: c for c in consumers_of(proof)}
    assert [(use["how"], use["line"]) for use in shown["query:read"]["uses"]] == [
        ("shown", 1),
        ("aggregated", 2),
        ("joined", 4),
        ("filtered", 5),
        ("grouped", 6),
        ("ordered", 7),
    ]
    assert shown["query:write"]["uses"] == [{"how": "written", "line": 2}]
    assert (shown["query:read"]["needs_review"], shown["query:shown"]["needs_review"]) == (
        True,
        False,
    )


def test_two_empty_results_prove_nothing(tmp_path):
    queries = {
        "rebinds": "SELECT (SELECT total FROM shop.orders LIMIT 1) FROM shop.carts WHERE false",
        "keys": "SELECT to_jsonb(o) #>> '{total}' FROM shop.orders o WHERE false",
        "empty": "SELECT id FROM shop.orders WHERE false",
        "full": "SELECT id FROM shop.orders",
    }
    found = {
        c["id"]: (c["effect"], c["basis"])
        for c in consumers_of(check(tmp_path, ORDERS + CARTS, queries))
    }
    assert found == {
        "query:rebinds": ("changes", "plan"),
        "query:keys": ("unknown", "reading"),
        "query:empty": ("unaffected", "plan"),
        "query:full": ("unaffected", "rows"),
    }


def test_a_write_is_judged_by_the_branch_of_the_trigger_that_it_takes(tmp_path):
    schema = f"""{ORDERS}
        CREATE FUNCTION shop.watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP = 'DELETE' THEN RETURN OLD; END IF;
            IF NEW.status IS DISTINCT FROM OLD.status AND NEW.status = 'paid' THEN
                RAISE NOTICE 'paid %', NEW.total;
            END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER watch BEFORE UPDATE OR DELETE ON shop.orders
            FOR EACH ROW EXECUTE FUNCTION shop.watch();"""
    queries = {
        "delete": "DELETE FROM shop.orders",
        "note": "UPDATE shop.orders SET note = $1",
        "void": "UPDATE shop.orders SET status = 'void'",
        "paid": "UPDATE shop.orders SET status = 'paid'",
        "any": "UPDATE shop.orders SET status = $1 WHERE id = $2",
        "computed": "UPDATE shop.orders SET status = md5(note) WHERE note IS NOT NULL",
    }
    found = effects(check_impact(tmp_path, schema, queries))
    assert [found[f"query:{name}"] for name in queries] == [
        *["unaffected"] * 3,
        *["breaks"] * 2,
        "unknown",
    ]


def test_objects_on_the_column_are_listed_and_judged(tmp_path):
    schema = f"""{ORDERS}
        CREATE FUNCTION shop.cap() RETURNS int LANGUAGE sql AS 'SELECT max(total) FROM shop.orders';
        CREATE TABLE shop.limits (amount int CHECK (amount <= shop.cap()), log jsonb);
        CREATE POLICY capped ON shop.limits USING (amount < shop.cap());
        CREATE RULE logged AS ON DELETE TO shop.orders
            DO INSERT INTO shop.limits (log) VALUES (to_jsonb(OLD));
        CREATE INDEX by_total ON shop.orders (total);
        ALTER TABLE shop.orders ADD doubled int GENERATED ALWAYS AS (total * 2) STORED;
        CREATE TABLE shop.old_orders () INHERITS (shop.orders);
        CREATE PUBLICATION everything FOR ALL TABLES;
        CREATE PUBLICATION only_ids FOR TABLE ONLY shop.orders (id);"""
    assert effects(check_impact(tmp_path, schema)) == {
        "function:shop.cap": "breaks",
        "constraint:shop.limits.limits_amount_check": "breaks",
        "policy:shop.limits.capped": "breaks",
        "rule:shop.orders.logged": "changes",
        "index:shop.orders.by_total": "unaffected",
        "generated_column:shop.orders.doubled": "unaffected",
        "partition:shop.orders": "unaffected",
        "publication:everything": "changes",
    }


def test_dynamic_sql_is_followed_as_far_as_its_literals_go(tmp_path):
    def function(name, command):
        return f"""CREATE FUNCTION shop.{name}(x text) RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN IF x = md5(x) THEN EXECUTE {command}; END IF; END $$;"""

    commands = {
        "pieces": "'SELECT to' || 'tal FROM shop.orders WHERE note = ' || quote_literal(x)",
        "other_column": "format('SELECT id FROM shop.orders WHERE note = %L', x)",
        "anything": "x",
        "in_the_expression": "'SELECT ' || (SELECT max(total) FROM shop.orders)",
        "other_table": "format('SELECT %I FROM shop.carts', x)",
        "maintenance": "format('ANALYZE %I', x)",
    }
    schema = ORDERS + CARTS + "".join(function(*item) for item in commands.items())
    assert effects(check_impact(tmp_path, schema)) == {
        "function:shop.pieces": "breaks",
        "function:shop.other_column": "unaffected",
        "function:shop.anything": "unknown",
        "function:shop.in_the_expression": "breaks",
    }


def test_a_row_value_in_an_error_reaches_no_report(tmp_path):
    schema = f"""{ORDERS} INSERT INTO shop.orders (total, note) VALUES (1, 'confidential');
        CREATE FUNCTION shop.f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            PERFORM total FROM shop.orders;
        EXCEPTION WHEN OTHERS THEN
            RAISE undefined_column USING MESSAGE = (SELECT note FROM shop.orders);
        END $$;"""
    cast = "SELECT coalesce(to_jsonb(o) ->> 'total', note)::int FROM shop.orders o"
    proof = check(tmp_path, schema, {"cast": cast, "call": "SELECT shop.f()"})
    assert set(effects(proof).values()) == {"breaks"}
    assert "confidential" not in render_page(proof) + repr(consumers_of(proof))


def test_a_very_deep_expression_is_never_called_unaffected_wrongly(tmp_path):
    deep = "SELECT " + " + ".join(["total"] * 400) + " FROM shop.orders"
    assert effects(check_impact(tmp_path, ORDERS, {"deep": deep}))["query:deep"] in (
        "breaks",
        "unknown",
    )


def test_a_name_longer_than_postgresql_keeps_is_cut_and_said_so(tmp_path):
    proof = check(tmp_path, ORDERS, request=rename(to="é" * 40))
    assert (proof.state, proof.evidence.new_name) == ("verified", "é" * 31)
    assert "63 bytes" in remarks(proof)


def test_a_statement_that_uses_currval_is_run(tmp_path):
    schema = f"""{ORDERS} CREATE TABLE shop.lines (order_id int);
        CREATE FUNCTION shop.tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF EXISTS (TABLE shop.orders) THEN PERFORM total FROM shop.orders; END IF;
            RETURN NEW; END $$;
        CREATE TRIGGER tally AFTER INSERT ON shop.lines EXECUTE FUNCTION shop.tally();"""
    queries = {"line": "INSERT INTO shop.lines VALUES (currval('shop.orders_id_seq'))"}
    assert effects(check_impact(tmp_path, schema, queries))["query:line"] == "breaks"


def test_a_prepared_statement_belongs_to_its_own_file(tmp_path):
    queries = {
        column: f"PREPARE p AS SELECT max({column}) FROM shop.orders; EXECUTE p"
        for column in ("id", "note", "total")
    }
    proof = check(tmp_path, ORDERS, queries)
    found = [findings(proof)[f"query:{name}"] for name in queries]
    assert [finding.effect for finding in found] == ["unaffected", "unaffected", "breaks"]
    assert found[-1].patched_sql == queries["total"].replace("total", "grand_total")
    assert proof.state == "verified", in_words(proof.reason)


def test_a_stored_body_is_not_taken_for_a_textual_one_that_reads_alike(tmp_path):
    schema = f"""{ORDERS} CREATE FUNCTION shop.one() RETURNS int LANGUAGE sql
            BEGIN ATOMIC SELECT max(total) FROM shop.orders; END;
        CREATE FUNCTION public.one() RETURNS int LANGUAGE sql
            AS E'SELECT max(orders.total) AS max\\n    FROM shop.orders';"""
    found = effects(check_impact(tmp_path, schema))
    assert (found["function:shop.one"], found["function:public.one"]) == ("unaffected", "breaks")
