"""Consumers that reach the column by a way that their text does not show."""

import psycopg
import pytest
from support.project import check_impact, effects, rename

ORDERS = """
    CREATE TABLE orders (id int, total int); INSERT INTO orders VALUES (1, 5);
    CREATE FUNCTION cap(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE
        AS $$ BEGIN RETURN n + (SELECT max(total) FROM public.orders); END $$;
    CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM cap(1); RETURN NULL; END $$;"""
TIERS = "CREATE TYPE tier AS ENUM ('a'); CREATE TABLE members AS SELECT 'a'::tier AS tier;"
WAYS = {
    "operators": (
        f"""{TIERS} CREATE FUNCTION over(anyelement, int) RETURNS bool LANGUAGE plpgsql
            AS 'BEGIN RETURN cap($2) > 0; END';
        CREATE FUNCTION fits(tier, int) RETURNS bool LANGUAGE sql AS 'SELECT cap($2) > 0';
        CREATE OPERATOR ### (LEFTARG = anyelement, RIGHTARG = int, FUNCTION = over);
        CREATE OPERATOR ~~ (LEFTARG = tier, RIGHTARG = int, FUNCTION = fits);
        CREATE VIEW shown AS SELECT 1 ### 2; CREATE TABLE checked (n int CHECK (n ### 0));
        CREATE FUNCTION bound() RETURNS bool LANGUAGE sql RETURN 1 ### 2;""",
        "TABLE shown; INSERT INTO checked VALUES (1); SELECT bound();"
        "SELECT tier LIKE 1 FROM members",
    ),
    "casts": (
        f"""{TIERS} CREATE FUNCTION worth(tier) RETURNS int LANGUAGE sql AS 'SELECT cap(1)';
        CREATE CAST (tier AS int) WITH FUNCTION worth AS IMPLICIT;""",
        "SELECT abs(tier) FROM members; SELECT 'a'::TIER::int",
    ),
    "domains": (
        """CREATE DOMAIN capped AS int CHECK (cap(VALUE) > 0); CREATE DOMAIN second AS capped;
        CREATE DOMAIN third AS second; CREATE TYPE pair AS (a third, b int);
        CREATE TABLE pairs (p pair); CREATE VIEW shown AS SELECT 1::capped;
        CREATE FUNCTION gives() RETURNS capped LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';""",
        "SELECT 1::third; INSERT INTO pairs VALUES (ROW(1, 2)); TABLE shown; SELECT gives()",
    ),
    "row types": (
        "CREATE DOMAIN sale AS orders;",
        "SELECT (NULL::sale).total; SELECT ((NULL::_orders)[1]).total",
    ),
    "stored calls": (
        """CREATE FUNCTION padded(n int DEFAULT cap(1)) RETURNS int LANGUAGE sql AS 'SELECT n';
        CREATE TABLE memos AS SELECT 1 AS n;
        CREATE TRIGGER rarely BEFORE UPDATE ON memos FOR EACH ROW
            WHEN (cap(NEW.n) > 0) EXECUTE FUNCTION suppress_redundant_updates_trigger();""",
        "SELECT padded(); UPDATE memos SET n = 2",
    ),
    "partitions": (
        """CREATE TABLE keyed (n int) PARTITION BY LIST (cap(n));
        CREATE TABLE keyed_rest PARTITION OF keyed DEFAULT;
        CREATE TABLE checked (n int CHECK (cap(n) > 0)); CREATE TABLE heir () INHERITS (checked);
        CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE part PARTITION OF whole DEFAULT; INSERT INTO whole VALUES (1);
        CREATE TABLE child (id int REFERENCES whole ON DELETE CASCADE);
        INSERT INTO child VALUES (1);
        CREATE TRIGGER tally AFTER DELETE ON child FOR EACH ROW EXECUTE FUNCTION tally();""",
        "INSERT INTO keyed VALUES (1); INSERT INTO heir VALUES (1); DELETE FROM part",
    ),
    "truncation": (
        """CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY REFERENCES a);
        CREATE TABLE c (id int REFERENCES b);
        CREATE TRIGGER tally AFTER TRUNCATE ON c EXECUTE FUNCTION tally();""",
        "TRUNCATE a CASCADE",
    ),
    "escapes": (
        r"""CREATE FUNCTION coded() RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN EXECUTE E'SELECT tot\x61l FROM \157rders'; END $$;
        CREATE FUNCTION joined() RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN EXECUTE 'SELECT to' || 'tal FROM ord' || 'ers'; END $$;
        CREATE FUNCTION nested() RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN PERFORM query_to_xml_and_xmlschema(
                'SELECT total FROM U&"\006Frders"', true, true, ''); END $$;""",
        """SELECT total FROM U&"!006Frders" UESCAPE '!'; SELECT coded(); SELECT joined();"""
        "SELECT nested()",
    ),
    "stored statements": (
        """CREATE TABLE saved AS SELECT 'SELECT total FROM orders' AS sql;
        CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN EXECUTE NEW.sql; RETURN NEW; END';
        CREATE TRIGGER run BEFORE UPDATE ON saved FOR EACH ROW EXECUTE FUNCTION run();""",
        "UPDATE saved SET sql = sql;"
        "SELECT query_to_xml_and_xmlschema(sql, true, true, '') FROM saved",
    ),
    "policies": (
        """CREATE VIEW ceiling AS SELECT cap(1); CREATE TABLE guarded AS SELECT 1 AS n;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY low ON guarded USING (n < (TABLE ceiling));
        CREATE ROLE reach_reader; GRANT SELECT ON orders, ceiling, guarded TO reach_reader;
        CREATE VIEW shown AS TABLE guarded; ALTER VIEW shown OWNER TO reach_reader;""",
        "TABLE shown",
    ),
}


@pytest.mark.parametrize(("objects", "statements"), WAYS.values(), ids=WAYS)
def test_what_postgresql_breaks_is_found(tmp_path, database, objects, statements):
    queries = {f"q{n}": sql for n, sql in enumerate(statements.split(";"))}
    database.execute(ORDERS + objects)
    for sql in queries.values():
        database.execute(f"BEGIN; {sql}; ROLLBACK")
    database.execute("ALTER TABLE orders RENAME total TO grand_total")
    for sql in queries.values():
        with pytest.raises(psycopg.errors.UndefinedColumn):
            database.execute(sql)
    found = effects(check_impact(tmp_path, ORDERS + objects, queries, rename("orders")))
    assert {sql: found[f"query:{name}"] for name, sql in queries.items()} == dict.fromkeys(
        queries.values(), "breaks"
    )


def test_such_a_way_is_followed_where_no_run_takes_it(tmp_path):
    ways = ("stored calls", "partitions", "truncation", "domains")
    steps = (
        "PERFORM padded()",
        "UPDATE memos SET n = 2",
        "INSERT INTO heir VALUES (1)",
        "DELETE FROM part",
        "TRUNCATE a CASCADE",
        "PERFORM 1::third",
        "PERFORM padded(n => 1)",
    )
    schema = ORDERS + "".join(WAYS[way][0] for way in ways)
    for n, step in enumerate(steps):
        schema += f"""CREATE FUNCTION f{n}() RETURNS int LANGUAGE plpgsql AS $$
            BEGIN IF (SELECT count(*) > 99 FROM orders) THEN {step}; END IF; RETURN 1; END $$;"""
    found = effects(check_impact(tmp_path, schema, request=rename("orders")))
    safe = [step for n, step in enumerate(steps) if found[f"function:public.f{n}"] == "unaffected"]
    assert safe == ["PERFORM padded(n => 1)"]


def test_a_name_is_found_behind_escapes_in_a_block_and_in_the_catalogs(tmp_path):
    queries = {
        "block": r'DO $$ BEGIN PERFORM total FROM U&"\006Frders"; END $$',
        "export": "SELECT schema_to_xml_and_xmlschema('public', true, true, '')",
    }
    found = effects(check_impact(tmp_path, ORDERS, queries, rename("orders")))
    assert (found["query:block"], found["query:export"]) == ("breaks", "changes")
