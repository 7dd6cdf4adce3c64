"""Statements that work where they run, and not as they stand in the sandbox."""

import pytest
from support.project import check, check_impact, effects, findings, rename, request

from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.queries.placeholders import for_server
from rehearsal_pipeline.sql.redaction.logged import shape_of

SCHEMA = """
    CREATE TABLE orders (id int PRIMARY KEY, total numeric, placed_at timestamptz, meta jsonb);
    CREATE TABLE customers (id int PRIMARY KEY, name text);
"""
RENAME = rename("public.orders")
# Each is given with the changed column, and with another one.
READABLE = {
    "database": "SELECT {} FROM shopdb.public.orders",
    "database_column": 'SELECT "shopdb".public.orders.{} FROM shopdb.public.orders',
    "slice": "-- name: Some :many\nSELECT {} FROM orders WHERE id IN (sqlc.slice(ids))",
    "embed": "-- name: E :many\nSELECT sqlc.embed(c), o.{} FROM orders o, customers c",
    "mixed": "SELECT {} FROM orders WHERE id = $1 AND placed_at > sqlc.narg('since')",
    "interval": "SELECT {} FROM orders WHERE placed_at > now() - interval '%s days'",
    "interval_cast": "SELECT {} FROM orders WHERE placed_at > now() - '%(n)s days'::interval",
    "interval_value": "SELECT {} FROM orders WHERE placed_at > now() - interval %s",
    "logged_types": "SELECT {}, numeric $1 FROM orders "
    "WHERE placed_at > timestamp with time zone $2 - interval $3 day",
    "json_key": "SELECT {} FROM orders WHERE meta ->> @tag::text = 'yes' AND meta @> :doc",
    "zone": "SELECT {} FROM orders WHERE placed_at AT TIME ZONE @zone > '2024-01-01'",
    "lists": "SELECT {} FROM orders WHERE id IN ($1:csv) OR id IN (<ids>) OR id = <%= id %>",
    "other_drivers": "SELECT {} FROM orders WHERE id = :1 OR id = $/id/ OR id = %{id}",
    "percent": "SELECT {} FROM orders WHERE id %% 2 = %s",
    "grouped": "SELECT date_trunc($1, placed_at), sum({}) FROM orders WHERE id > $2 "
    "GROUP BY date_trunc($3, placed_at) ORDER BY date_trunc($4, placed_at) DESC LIMIT $5",
    "rolled_up": "SELECT date_trunc(%s, placed_at), sum({}) FROM orders "
    "GROUP BY ROLLUP (date_trunc(%s, placed_at))",
    "airflow": "{# daily #} SELECT {} FROM orders WHERE placed_at > '{{ ds }}' AND id = {{ id }}",
}
UNREADABLE = {
    "schema": "SELECT o.{} FROM orders o JOIN billing.invoices i ON i.order_id = o.id",
    "temporary": "INSERT INTO tmp_export SELECT id, {} FROM orders",
    "function": "SELECT billing.net({}) FROM orders",
    "table": "SELECT {} FROM {{ params.table }}",
    "formatted": "-- It's filled in by Python.\nSELECT {} FROM %s",
    "psql": 'SELECT {} FROM :"tbl"',
    "tenant": "SELECT {} FROM {{ schema }}.orders",
    "optional": "SELECT {} FROM orders WHERE true {% if id %} AND id = {{ id }} {% endif %}",
    "branches": "SELECT {% if a %} id {% else %} {} {% endif %} FROM orders",
    "angled": "SELECT {} FROM <table>",
    "go": "SELECT {} FROM %[1]s",
    "many_rows": "INSERT INTO orders (meta, {}) VALUES %s",
    "other_star": "SELECT x.*, o.{} FROM orders o JOIN ext.x x USING (id)",
    "deleting": "DELETE FROM orders WHERE {} IN (SELECT n FROM tmp)",
    "maintenance": "VACUUM ANALYZE orders ({})",
    "untyped": "SELECT json_build_object($1, {}) FROM orders",
}
WITHOUT_NAMING_IT = {
    "star": "SELECT * FROM orders JOIN tmp USING (id)",
    "row": "SELECT to_jsonb(o) FROM orders o JOIN tmp USING (id)",
    "natural": "SELECT id FROM orders NATURAL JOIN tmp",
    "captured": "SELECT grand_total FROM orders JOIN tmp USING (id)",
    "columns": "SELECT {{ columns }} FROM orders",
    "condition": "SELECT id FROM orders WHERE ${condition}",
    "any_table": "SELECT * FROM {{ table }}",
    "included": "{% include 'report.sql' %}",
    "aliased_star": "SELECT o.* FROM orders o JOIN tmp USING (id)",
    "arithmetic": "SELECT id + {{ column }} FROM orders",
    "whole_list": "SELECT %s FROM orders",
    "whole_condition": "SELECT id FROM orders WHERE #{conditions} ORDER BY id",
    "identifier": "SELECT id FROM orders WHERE 5 < ${column:name}",
    "variable": "\\set col total\nSELECT id, :col FROM orders",
    "jinja_variable": "{% set c = 'total' %}SELECT id FROM orders WHERE 5 < {{ c }}",
    "hyphen": "SELECT total FROM orders WHERE placed_at > :start-day",
    "quoted": 'SELECT "{{ col }}", total FROM orders',
    "marked": "SELECT total FROM orders WHERE id = __ID__",
    "capitals": "SELECT total FROM orders WHERE placed_at > START_DATE",
    "own_path": "SET search_path = crm, public; SELECT c.rate, total FROM orders, customers c",
    "unknown_sign": "SELECT total FROM orders WHERE id = 1 &least",
}
ELSEWHERE = {
    "other_schema": "SELECT total FROM billing.invoices",
    "other_template": "SELECT * FROM {{ schema }}.customers WHERE {{ condition }}",
    "other_prefix": "SELECT total FROM events_{{ year }}",
    "shared_file": "SELECT id FROM orders; SELECT * FROM customers JOIN tmp USING (id)",
}


def filled(queries, column):
    return {f"{name}_{column}": text.replace("{}", column) for name, text in queries.items()}


def test_each_is_read_or_else_unknown_and_only_if_the_change_can_reach_it(tmp_path):
    expected = {
        "breaks": filled(READABLE, "total"),
        "unknown": filled(UNREADABLE, "total") | WITHOUT_NAMING_IT,
        "unaffected": filled(READABLE | UNREADABLE, "id") | ELSEWHERE,
    }
    for name in ("untyped_total", "function_total"):  # PostgreSQL misses the column first
        expected["breaks"][name] = expected["unknown"].pop(name)
    queries = {name: text for group in expected.values() for name, text in group.items()}
    proof = check(tmp_path, SCHEMA, queries, RENAME)
    wanted = {f"query:{name}": effect for effect, group in expected.items() for name in group}
    assert effects(proof) == wanted
    [objection] = proof.objections
    assert in_words(objection.text).startswith(
        "queries/included.sql includes a file that was not read"
    )
    assert {found.outcome for found in proof.checks} == {"passed"}
    for name in READABLE:
        patched = findings(proof)[f"query:{name}_total"].patched_sql
        assert patched and "grand_total" in patched, name
        assert (
            patched.replace("grand_total", "total").replace(" AS total", "")
            == (queries[f"{name}_total"])
        )


def test_a_body_that_needs_what_the_sandbox_lacks_is_not_already_broken(tmp_path):
    def function(name, body, returns="void"):
        return f"CREATE FUNCTION {name}() RETURNS {returns} LANGUAGE plpgsql AS $$ {body} $$;\n"

    schema = SCHEMA + "".join(
        [
            function("caller", "BEGIN UPDATE orders o SET total = i.n FROM incoming i; END"),
            function("joined", "BEGIN PERFORM o.total FROM orders o, auth.users; END"),
            function("harmless", "BEGIN PERFORM o.id FROM orders o, auth.users; END"),
            function("shadowed", "BEGIN UPDATE orders SET total = c.rate FROM customers c; END"),
            function(
                "archive",
                "BEGIN INSERT INTO audit.log SELECT to_jsonb(g) FROM gone g; RETURN NULL; END",
                "trigger",
            ),
            "CREATE TRIGGER archive AFTER DELETE ON orders REFERENCING OLD TABLE AS gone "
            "EXECUTE FUNCTION archive();",
            function("stale", "BEGIN PERFORM price, total FROM orders; END"),
            function(
                "both",
                "BEGIN IF random() < 2 THEN PERFORM price, total FROM orders; "
                "ELSE PERFORM total FROM orders, incoming; END IF; END",
            ),
            function(
                "audit",
                "BEGIN INSERT INTO audit.log VALUES (to_jsonb(NEW)); RETURN NEW; END",
                "trigger",
            ),
            "CREATE TRIGGER audit AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION audit();",
        ]
    )
    queries = {"calls": "SELECT caller()", "fires": "INSERT INTO orders (id) SELECT id FROM tmp"}
    queries["block"] = "DO $$ BEGIN PERFORM total FROM orders, incoming; END $$"
    found = effects(check_impact(tmp_path, schema, queries, RENAME))
    assert found.pop("function:public.harmless") == "unaffected"
    assert found.pop("function:public.stale") == "already_broken"
    assert {found[name] for name in found if not name.startswith(("index", "constraint"))} == {
        "unknown"
    }, found
    assert len(found) >= 8


def test_a_table_of_the_same_name_on_the_default_path_proves_no_fault(tmp_path):
    schema = f"{SCHEMA} CREATE SCHEMA shop; CREATE TABLE shop.orders (total int, note text);"
    proof = check(tmp_path, schema, {"q": "SELECT total, note FROM orders"})
    assert effects(proof) == {"query:q": "breaks"}


@pytest.mark.parametrize("change", [RENAME, request("drop_column", "public.orders")])
def test_sqlc_has_spelled_its_stars_out_and_each_query_is_named(tmp_path, change):
    file = """
        -- name: Ids :many
        SELECT id FROM orders;
        -- name: Inner :many
        WITH recent AS (SELECT * FROM orders) SELECT id FROM recent;
        -- name: Customers :many
        SELECT c.* FROM customers c JOIN orders USING (id);
    """
    queries = {"file": file, "embed": "-- name: All :many\nSELECT sqlc.embed(orders) FROM orders"}
    queries["plain"] = "WITH recent AS (SELECT * FROM orders) SELECT id FROM recent"
    shown = {c["id"]: c for c in summary(check(tmp_path, SCHEMA, queries, change))["consumers"]}
    named = (shown[f"query:file/{name}"] for name in ("Ids", "Inner", "Customers"))
    assert [(query["location"], query["effect"]) for query in named] == [
        ("queries/file.sql:3", "unaffected"),
        ("queries/file.sql:5", "breaks"),
        ("queries/file.sql:7", "unaffected"),
    ]
    assert (shown["query:embed"]["effect"], shown["query:embed"]["patched_sql"]) == ("breaks", None)
    assert shown["query:plain"]["effect"] == "unaffected"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a[:n], a[1:n] FROM t WHERE meta ? 'k' AND tags <@other AND doc @@query",
        "SELECT format('%s', a), '{{1,2},{3,4}}'::int[] FROM t WHERE b LIKE '%s%' AND c = '{a}'",
        "SELECT s.t.c FROM s.t WHERE a IS DISTINCT FROM s.t.c AND at > time '10:30:00'",
        "SELECT a + $1 FROM t GROUP BY a, b + $2",
        "PREPARE p (int, int) AS SELECT $2",
    ],
)
def test_what_only_looks_like_a_placeholder_is_left_alone(sql):
    assert for_server(sql) == sql


def test_a_temporary_copy_whose_readers_are_elsewhere_is_unknown(tmp_path):
    queries = {
        "into": "SELECT * INTO TEMP y FROM orders",
        "like": "CREATE TEMP TABLE stage (LIKE orders)",
        "read_here": "SELECT * INTO TEMP y FROM orders; SELECT id FROM y",
        "other": "CREATE TEMP TABLE z AS SELECT c.* FROM customers c JOIN orders USING (id)",
    }
    found = effects(check_impact(tmp_path, SCHEMA, queries, RENAME))
    assert [found[f"query:{name}"] for name in queries] == ["unknown"] * 2 + ["unaffected"] * 2
    assert shape_of(queries["like"]) == queries["like"]


def test_dual_write_is_not_verified_beside_a_star_that_could_not_be_run(tmp_path):
    change = request("rename_column", "public.orders", to="amount", strategy="dual_write")
    queries = {"star": WITHOUT_NAMING_IT["star"], "named": UNREADABLE["schema"].format("total")}
    proof = check(tmp_path, SCHEMA, queries, change)
    assert proof.state == "review_required"
    assert in_words(proof.reason).endswith(": query:star.")
