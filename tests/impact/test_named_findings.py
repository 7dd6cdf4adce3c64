"""A finding names what a DBA has to look at: the name, its line, and what it means on each side."""

from support.project import ORDERS, check_impact, findings, request

ROWS = "INSERT INTO shop.orders (total, note) VALUES (5, 'a'), (9, NULL), (21, 'b');"
CARTS = "CREATE TABLE shop.carts (id int, total int); INSERT INTO shop.carts VALUES (1, 7);"


def function(head, body):
    return f"CREATE FUNCTION shop.{head} LANGUAGE plpgsql AS $${body}$$;"


def assert_says(proof, expected):
    reasons = {name: finding.reason for name, finding in findings(proof).items()}
    assert {n: reasons[n] for n, words in expected.items() if words not in reasons[n]} == {}


def server_messages(proof):
    return {name: found.server_message for name, found in proof.impact_notes.support.items()}


def test_a_rename_names_the_name_its_line_and_both_meanings(tmp_path):
    schema = f"""{ORDERS} {ROWS} {CARTS}
        CREATE TABLE shop.quotes (id int, grand_total int);
        CREATE TABLE shop.log (what jsonb);"""
    schema += function(
        "by_variable(total int) RETURNS int",
        """#variable_conflict use_column
        BEGIN
          RETURN (SELECT count(*) FROM shop.orders
                  WHERE total > 6);
        END""",
    )
    schema += function(
        "broken() RETURNS int", "BEGIN\n RETURN (SELECT\n max(o.total) FROM shop.orders o); END"
    )
    schema += function(
        "audit() RETURNS trigger",
        "BEGIN\n INSERT INTO shop.log VALUES (to_jsonb(NEW)); RETURN NEW; END",
    )
    schema += "CREATE TRIGGER audit AFTER DELETE OR UPDATE ON shop.orders FOR EACH ROW "
    schema += "EXECUTE FUNCTION shop.audit();"
    queries = {
        "outer": """-- größe
            SELECT id FROM shop.carts
            WHERE EXISTS (SELECT FROM shop.orders WHERE total > 8)""",
        "captured": """SELECT id FROM shop.quotes
            WHERE EXISTS (SELECT FROM shop.orders WHERE grand_total > 8)""",
        "derived": """SELECT 1 FROM (SELECT 3 AS total) sums
            WHERE EXISTS (SELECT FROM shop.orders WHERE total > 8)""",
        "grouped": "SELECT 0 AS total FROM shop.orders GROUP BY total",
        "natural": "SELECT count(*)\nFROM shop.orders NATURAL JOIN shop.carts",
        "json": "SELECT id,\n to_jsonb(o) FROM shop.orders o",
        "star": "SELECT * FROM shop.orders",
        "missing": "SELECT 1;\n\nSELECT id,\n  total FROM shop.orders",
        "ambiguous": "SELECT grand_total FROM shop.orders, shop.quotes",
        "block": "-- nightly\nDO $$ BEGIN\n PERFORM total FROM shop.orders; END $$",
        "calls": "SELECT shop.broken()",
        "fires": "UPDATE shop.orders SET note = 'c'",
    }
    proof = check_impact(tmp_path, schema, queries)
    not_found = "fails because the column total is not found (undefined column, 42703)."
    key = 'uses column names as keys, so the JSON key "total" becomes "grand_total".'
    assert_says(
        proof,
        {
            "query:outer": "The query, at line 3, silently changes its meaning: "
            "`total` is shop.orders.total now, and shop.carts.total after the change.",
            "query:captured": "at line 2, silently changes its meaning: "
            "`grand_total` is shop.quotes.grand_total now, and shop.orders.grand_total after",
            "query:derived": "`total` is shop.orders.total now, and the column total of sums after",
            "query:grouped": "is shop.orders.total now, and the result column total after",
            "function:shop.by_variable": "at line 4 of its body, silently changes its meaning: "
            "`total` is shop.orders.total now, and the variable total after",
            "query:natural": "at line 2, silently joins other rows: "
            "its NATURAL JOIN matches on id and total now, and on id after",
            "query:json": f"at line 2, {key}",
            "query:star": "labels a result column grand_total in place of total.",
            "query:missing": f"The query, at line 4, {not_found}",
            "query:ambiguous": "the name grand_total could mean more than one column",
            "query:block": f"The query, at line 3, {not_found}",
            "function:shop.broken": f"The function, at line 3 of its body, {not_found}",
            "query:calls": f"calls shop.broken, which, at line 3 of its body, {not_found}",
            "trigger:shop.orders.audit": f"calls shop.audit, which, at line 2 of its body, {key}",
            "query:fires": "fires the trigger audit on shop.orders and so calls shop.audit",
        },
    )
    quoted = server_messages(proof)
    assert quoted["query:missing"] == 'column "total" does not exist'
    assert quoted["query:calls"] == "column o.total does not exist"


def test_a_drop_names_what_is_lost(tmp_path):
    schema = f"""{ORDERS} {ROWS} {CARTS}
        ALTER TABLE shop.orders ADD CONSTRAINT once UNIQUE (status, total);
        ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;
        CREATE POLICY small ON shop.orders USING (total < 10);
        CREATE VIEW shop.totals AS SELECT total FROM shop.orders;"""
    queries = {
        "star": "SELECT * FROM shop.orders",
        "aliases": "SELECT c::text FROM shop.orders o (a, b, c)",
        "outer": "SELECT (SELECT min(id) FROM shop.orders WHERE total > 8) FROM shop.carts",
        "row": "SELECT o::text FROM shop.orders o",
        "copy": "COPY shop.orders TO STDOUT",
        "view": "SELECT count(*) FROM shop.totals",
    }
    proof = check_impact(tmp_path, schema, queries, request("drop_column"))
    assert_says(
        proof,
        {
            "query:star": "no longer returns the column total.",
            "query:aliases": "`c` is shop.orders.total now, and shop.orders.note after",
            "query:outer": "`total` is shop.orders.total now, and shop.carts.total after",
            "query:row": "uses a whole row of shop.orders, which loses total.",
            "query:copy": "no longer writes total to its COPY output.",
            "query:view": "the table or view totals is not found",
            "view:shop.totals": "depends on total, so PostgreSQL refuses the change until",
            "policy:shop.orders.small": "The policy small on shop.orders is dropped",
            "constraint:shop.orders.once": "is dropped by the change, and no longer guards status.",
        },
    )
    assert server_messages(proof)["view:shop.totals"] is None  # only we dropped it


def test_a_change_of_type_names_the_expression_and_both_types(tmp_path):
    schema = f"{ORDERS} {ROWS}"
    schema += function(
        "totals() RETURNS SETOF int", "BEGIN\n RETURN QUERY SELECT total FROM shop.orders; END"
    )
    queries = {
        "retyped": "SELECT id,\n total FROM shop.orders",
        "condition": """SELECT id FROM shop.orders WHERE id > 0
            AND (total + 1) / 2 = 3 ORDER BY id""",
        "text": "SELECT id, 'EUR ' || total::text AS price FROM shop.orders",
        "written": "UPDATE shop.orders SET note = lpad(total::text, 8), status = 'a' WHERE id = 1",
        "operator": "SELECT id FROM shop.orders WHERE total & 1 = 1",
    }
    change = request("change_type", to="numeric(12, 2)")
    proof = check_impact(tmp_path, schema, queries, change)
    assert_says(
        proof,
        {
            "query:retyped": "at line 2, returns the column total as numeric in place of integer.",
            "query:condition": "at line 2, matches other rows once total is numeric(12,2), "
            "in `(total + 1) / 2 = 3`.",
            "query:text": "another value once total is numeric(12,2), in `'EUR ' || total::text`.",
            "query:written": "writes another value once total is numeric(12,2), "
            "in `lpad(total::text, 8)`.",
            "function:shop.totals": "returns numeric where the function declares integer",
        },
    )
    assert server_messages(proof)["query:operator"] == "operator does not exist: numeric & integer"


def test_a_name_made_from_a_rows_value_is_never_shown(tmp_path):
    schema = f"{ORDERS} INSERT INTO shop.orders (total, note) VALUES (1, 'top' || 'secret');"
    schema += function(
        "by_note() RETURNS void",
        """DECLARE r jsonb; BEGIN SELECT to_jsonb(o) INTO r FROM shop.orders o;
        IF r ? 'grand_total' THEN EXECUTE 'SELECT ' || (r ->> 'note'); END IF; END""",
    )
    proof = check_impact(tmp_path, schema)
    assert findings(proof)["function:shop.by_note"].sqlstate == "42703"
    assert "topsecret" not in proof.impact.model_dump_json() + proof.impact_notes.model_dump_json()
