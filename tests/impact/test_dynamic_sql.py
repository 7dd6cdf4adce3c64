"""Dynamic SQL that leaves a table's name open until it runs."""

import pytest
from support.project import check_impact, effects, rename, request

ORDERS = "CREATE TABLE orders (id int, total int); INSERT INTO orders VALUES (1, 5);"


def dynamic_trigger(table, command, argument=""):
    return trigger(table, f"EXECUTE {command}", argument)


def trigger(table, body, argument=""):
    return f"""CREATE TABLE {table} AS SELECT 1 AS id, 'orders' AS tbl, 'total' AS col;
        CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql
            AS $$ DECLARE name text := TG_TABLE_NAME; BEGIN {body}; RETURN NULL; END $$;
        CREATE TRIGGER built AFTER UPDATE ON {table} FOR EACH ROW
            EXECUTE FUNCTION on_{table}({argument});"""


def test_another_tables_trigger_counts_if_the_name_that_it_builds_can_be_this_tables(
    tmp_path, database
):
    read = "format('SELECT %I FROM %I', NEW.col, {})".format
    schema = ORDERS + "".join(
        [
            dynamic_trigger("from_row", read("NEW.tbl")),
            dynamic_trigger("from_prefix", read("'ord' || right(NEW.tbl, 3)")),
            dynamic_trigger("ord", read("TG_TABLE_NAME || 'ers'")),
            dynamic_trigger("from_argument", read("TG_ARGV[0] || 'rs'"), "'orde'"),
            "CREATE TABLE own_log (total int); CREATE TABLE month_1 (total int);",
            dynamic_trigger("own", read("TG_TABLE_NAME || '_log'")),
            dynamic_trigger("routed", read("'month_' || NEW.id")),
            dynamic_trigger("itself", "'SELECT id FROM ' || TG_RELID::regclass"),
        ]
    )
    tables = ("from_row", "from_prefix", "ord", "from_argument", "own", "routed", "itself")
    queries = {table: f"UPDATE {table} SET id = 1" for table in tables}
    database.execute(schema + ";".join(queries.values()))
    database.execute("ALTER TABLE orders RENAME total TO grand_total")
    failing = {table for table, sql in queries.items() if database.psql(sql).returncode}
    assert failing == set(tables[:4])
    found = effects(check_impact(tmp_path, schema, queries, rename("orders")))
    assert {t: found.get(f"query:{t}", "unaffected") for t in tables} == {
        table: "breaks" if table in failing else "unaffected" for table in tables
    }


def test_another_tables_trigger_counts_if_it_looks_up_a_column_that_a_row_names(tmp_path):
    schema = ORDERS
    for table, subject in (("rules", "NEW.tbl"), ("audited", "TG_TABLE_NAME")):
        schema += f"""CREATE TABLE {table} AS SELECT 'orders' AS tbl, 'total' AS col, 0 AS matches;
            CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                NEW.matches := (SELECT count(*) FROM information_schema.columns
                    WHERE table_name = {subject} AND column_name = NEW.col);
                RETURN NEW; END $$;
            CREATE TRIGGER looks BEFORE UPDATE ON {table} FOR EACH ROW
                EXECUTE FUNCTION on_{table}();"""
    queries = {table: f"UPDATE {table} SET col = col" for table in ("rules", "audited")}
    found = effects(check_impact(tmp_path, schema, queries, rename("orders")))
    assert found["query:rules"] == "changes"
    assert "function:public.on_audited" not in found


def test_dynamic_sql_that_does_not_fit_the_table_is_for_other_tables(tmp_path):
    commands = {
        "wider": "format('INSERT INTO %I SELECT ($1).*', NEW.tbl) USING NEW",
        "other_type": "format('INSERT INTO %I SELECT $1', NEW.tbl) USING NEW.col",
        "other_column": "format('SELECT to_json(x), col FROM %I x', NEW.tbl)",
        "two_tables": "format('SELECT to_json(a), b.col FROM %I a, %I b', NEW.tbl, NEW.col)",
    }
    schema = ORDERS + "".join(dynamic_trigger(*case) for case in commands.items())
    found = effects(check_impact(tmp_path, schema, request=rename("orders")))
    assert [found[f"trigger:public.{table}.built"] for table in commands] == [
        *["unaffected"] * 3,
        "unknown",
    ]

    schema += "CREATE TABLE heir (col text) INHERITS (orders);"
    (tmp_path / "again").mkdir()
    found = effects(check_impact(tmp_path / "again", schema, request=rename("orders")))
    assert found["trigger:public.other_column.built"] != "unaffected"


BESIDE = """
    CREATE TABLE lines (qty int); CREATE TABLE log_1 (payload jsonb);
    CREATE TABLE copy_1 (at date, id int, total int NOT NULL);
    CREATE VIEW sales AS SELECT total AS amount FROM orders;
    CREATE FUNCTION revenue() RETURNS bigint LANGUAGE sql AS 'SELECT sum(total) FROM orders';
    CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM revenue(); RETURN NULL; END';
    CREATE TRIGGER bump AFTER INSERT ON lines EXECUTE FUNCTION bump();"""
# Each with the table that a row of the real database names.
FAILING_AFTER_A_DROP = {
    "comma": ("EXECUTE format('SELECT x.%I FROM log_1, %I x', NEW.col, NEW.tbl)", "orders"),
    "joined": (
        "EXECUTE format('DELETE FROM log_1 USING %I x WHERE x.%I = 0', NEW.tbl, NEW.col)",
        "orders",
    ),
    "next_round": (
        "FOR i IN 1..2 LOOP EXECUTE format('SELECT %I FROM %I', (ARRAY['id', NEW.col])[i], name);"
        "name := NEW.tbl; END LOOP",
        "orders",
    ),
    "fires": ("EXECUTE format('INSERT INTO %I (qty) VALUES (1)', NEW.tbl)", "lines"),
    "view": ("EXECUTE format('SELECT sum(amount) FROM %I', NEW.tbl)", "sales"),
    "calls": (
        "EXECUTE format('INSERT INTO %I (payload) SELECT to_jsonb(revenue())', NEW.tbl)",
        "log_1",
    ),
    "star": ("EXECUTE format('INSERT INTO %I SELECT now(), * FROM orders', NEW.tbl)", "copy_1"),
    "passes_row": (
        "DECLARE sale orders; BEGIN SELECT * INTO sale FROM orders;"
        "EXECUTE format('INSERT INTO %I SELECT now(), ($1).*', NEW.tbl) USING sale; END",
        "copy_1",
    ),
    "looks_up": (
        "IF NOT EXISTS (SELECT FROM information_schema.columns WHERE table_name = NEW.tbl "
        "AND column_name = NEW.col) THEN RAISE 'no such column in %', TG_TABLE_NAME; END IF",
        "orders",
    ),
}


def test_what_only_the_real_rows_would_break_is_not_called_unaffected(tmp_path, database):
    schema = ORDERS + BESIDE
    for table, (body, _) in FAILING_AFTER_A_DROP.items():
        schema += trigger(table, f"IF md5(NEW.id::text) LIKE '6512bd%' THEN {body}; END IF")
    writes = [f"UPDATE {t} SET id = 11, tbl = '{n}'" for t, (_, n) in FAILING_AFTER_A_DROP.items()]
    database.execute(schema + ";".join(writes))
    database.execute("ALTER TABLE orders DROP total CASCADE")
    assert [sql for sql in writes if not database.psql(sql).returncode] == []
    found = effects(check_impact(tmp_path, schema, request=request("drop_column", "orders")))
    effect = {t: found.get(f"trigger:public.{t}.built", "unaffected") for t in FAILING_AFTER_A_DROP}
    assert [table for table in effect if effect[table] == "unaffected"] == []


def test_a_function_is_tried_on_an_heir_on_its_own_copy_and_with_any_argument(tmp_path):
    bodies = {
        "heir": "EXECUTE format('SELECT to_json(x) FROM orders_%s x', k)",
        "copy": "CREATE TEMP TABLE snap_1 AS TABLE orders;"
        "EXECUTE format('SELECT to_json(x) FROM snap_%s x', k)",
        "keyed": "EXECUTE format('SELECT to_json(x) FROM %I x WHERE id = $1', t) USING k",
    }
    schema = ORDERS + "CREATE TABLE orders_2026 () INHERITS (orders);"
    for name, body in bodies.items():
        key = "anyelement" if name == "keyed" else "int"
        schema += f"""CREATE FUNCTION {name}(t text, k {key}, OUT shown json) LANGUAGE plpgsql
            AS $$ BEGIN {body} INTO shown; END $$;"""
    found = effects(check_impact(tmp_path, schema, request=rename("orders")))
    assert {found[f"function:public.{name}"] for name in bodies} <= {"unknown", "changes"}


READ = "EXECUTE format('SELECT to_json(x) FROM %I x', {}) INTO shown;".format
# Each with the argument that leads it to the change.
ALTERED_BY_A_RENAME = {
    "counted": (f"""WHILE n < 2 LOOP {READ("'orders_' || n")} n := n + 1; END LOOP""", ""),
    "handed_on": (f"FOR i IN 1..3 LOOP {READ('a')} a := b; b := 'orders'; END LOOP", ""),
    "set_above": (f"FOR i IN 1..2 LOOP b := 'orders'; {READ('a')} a := b; END LOOP", ""),
    "first_round": (
        f"FOR i IN 1..2 LOOP {READ('t')} t := 'orders_0'; a := a || shown; END LOOP; shown := a",
        "orders",
    ),
    "view_calls": ("EXECUTE format('SELECT amount FROM %I', t) INTO shown", "kpi"),
    "view_has_keys": ("EXECUTE format('SELECT doc FROM %I', t) INTO shown", "feed"),
}


def test_later_rounds_of_a_loop_and_views_that_pass_the_change_on_are_followed(tmp_path, database):
    schema = f"""{ORDERS} CREATE TABLE orders_0 AS SELECT 1 AS id;
        CREATE TABLE orders_1 () INHERITS (orders); INSERT INTO orders_1 VALUES (2, 6);
        CREATE FUNCTION revenue() RETURNS bigint LANGUAGE sql AS 'SELECT sum(total) FROM orders';
        CREATE VIEW kpi AS SELECT revenue() AS amount;
        CREATE VIEW feed AS SELECT to_json(o) AS doc FROM orders o;
        CREATE VIEW sales AS SELECT total AS paid FROM orders;"""
    cases = ALTERED_BY_A_RENAME | {"spared": ("EXECUTE format('SELECT paid FROM %I', t)", "sales")}
    for name, (body, _) in cases.items():
        schema += f"""CREATE FUNCTION {name}(t text, k int) RETURNS text LANGUAGE plpgsql AS $$
            DECLARE shown text := ''; n int := 0; a text := 'orders_0'; b text := a; BEGIN
            IF md5(k::text) LIKE '6512bd%' THEN {body}; END IF; RETURN shown; END $$;"""
    calls = {name: f"SELECT {name}('{given}', 11)" for name, (_, given) in cases.items()}
    database.execute(schema + ";".join(calls.values()))
    before = {name: database.psql(sql).stdout for name, sql in calls.items()}
    database.execute("ALTER TABLE orders RENAME total TO grand_total")
    assert [n for n, sql in calls.items() if database.psql(sql).stdout == before[n]] == ["spared"]
    found = effects(check_impact(tmp_path, schema, request=rename("orders")))
    effect = {name: found.get(f"function:public.{name}", "unaffected") for name in cases}
    assert [name for name in effect if effect[name] == "unaffected"] == ["spared"]


def test_an_audit_trigger_that_sends_whole_rows_to_a_table_of_the_month_is_unknown(tmp_path):
    schema = f"""{ORDERS} CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF md5(NEW.id::text) LIKE '6512bd%' THEN
                EXECUTE format('INSERT INTO %I (payload) VALUES (to_jsonb($1))', 'log_' || NEW.id)
                USING NEW;
            END IF; RETURN NULL; END $$;
        CREATE TRIGGER audit AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION audit();"""
    found = effects(check_impact(tmp_path, schema, request=rename("orders")))
    assert found["trigger:public.orders.audit"] == "unknown"


ORDINARY = {
    "other_schema": "EXECUTE format('INSERT INTO history.%I SELECT 1, 2', NEW.tbl)",
    "lowered": "EXECUTE format('INSERT INTO %I SELECT 1, 2', lower(TG_TABLE_NAME))",
    "defaulted": "EXECUTE format('INSERT INTO %I SELECT 1, 2', coalesce(TG_ARGV[0], 'history'))",
    "other_key": "EXECUTE format('SELECT FROM %I WHERE id = $1', NEW.tbl) USING gen_random_uuid()",
    "routes": "EXECUTE format('CREATE TABLE IF NOT EXISTS %I (LIKE routes)', NEW.tbl);"
    "EXECUTE format('INSERT INTO %I VALUES ($1.*)', NEW.tbl) USING NEW",
    "lists": "SELECT string_agg(column_name, ',') INTO name FROM information_schema.columns "
    "WHERE table_name = 'lists';"
    "EXECUTE format('INSERT INTO h (%s) SELECT ($1).*', name) USING NEW",
    "compares": "EXECUTE format('SELECT $1.%1$I IS DISTINCT FROM $2.%1$I, trim(both FROM %1$I)',"
    "NEW.col) USING NEW, OLD",
    "lists_another": "SELECT string_agg(column_name, ',') INTO name "
    "FROM information_schema.columns WHERE table_name = 'lists';"
    "EXECUTE format('INSERT INTO h (%s) SELECT ($1).*', name) USING NEW",
    "batches": "DECLARE low int := 0; BEGIN WHILE low < 9 LOOP EXECUTE format("
    "'SELECT id FROM orders WHERE id BETWEEN %s AND 9', low); low := low + 3; END LOOP; END",
    "reuses": "FOR i IN 1..2 LOOP IF i = 1 THEN name := 'SELECT 1'; ELSE name := 'SELECT 2';"
    "END IF; EXECUTE name; name := 'SELECT 3'; EXECUTE name; END LOOP",
    "set_each_round": "FOR i IN 1..2 LOOP name := 'a'; EXECUTE format('TABLE %I', name);"
    "name := 'b'; END LOOP",
}


@pytest.mark.parametrize("change", [rename("orders"), request("drop_column", "orders")])
def test_ordinary_triggers_on_other_tables_raise_no_alarm(tmp_path, change):
    schema = ORDERS + "".join(trigger(*case) for case in ORDINARY.items())
    found = effects(check_impact(tmp_path, schema, request=change))
    assert {name: effect for name, effect in found.items() if effect != "unaffected"} == {}
