"""What a widened column leaves narrow: the places it is copied to, its sequence and its keys."""

import re

import psycopg
import pytest
from support.project import (
    check,
    check_impact,
    contract_of,
    deploy,
    findings,
    request,
)

from rehearsal_pipeline.report.wording import in_words

TEXT = """
    CREATE TABLE parcel (id int PRIMARY KEY, label varchar(10), copy varchar(10));
    CREATE DOMAIN short AS varchar(10);
    CREATE TABLE narrow (id int PRIMARY KEY, label varchar(10), copy varchar(10));
    CREATE TABLE wide (id int PRIMARY KEY, label varchar(20), copy text);
    CREATE TABLE other (d short, checked text CHECK (length(checked) <= 11), n smallint,
        filled text CHECK (filled <> ''), many varchar(10)[]);
    CREATE FUNCTION clean(text) RETURNS text LANGUAGE sql AS 'SELECT trim($1)';
    CREATE TYPE couple AS (id int, label varchar(10));
    CREATE TABLE odd (id int, shared text, source text, roomy text, c couple, texts text[],
        made varchar(10) GENERATED ALWAYS AS (source) STORED,
        ample text GENERATED ALWAYS AS (roomy) STORED,
        CHECK (length(shared) <= 10 OR id < 0), CHECK (roomy IS NOT NULL OR id > 0));
    CREATE FUNCTION put(x text) RETURNS void LANGUAGE sql AS 'UPDATE narrow SET label = x';
    CREATE FUNCTION put_wide(x text) RETURNS void LANGUAGE sql AS 'UPDATE wide SET label = x';
    CREATE FUNCTION put_own(x text) RETURNS void LANGUAGE sql AS 'UPDATE parcel SET label = x';
    CREATE FUNCTION relay(a text, b text) RETURNS void LANGUAGE plpgsql
        AS 'BEGIN PERFORM put_wide(a); PERFORM put($2); END';
    CREATE PROCEDURE store(a text, b text) LANGUAGE plpgsql
        AS 'BEGIN UPDATE wide SET label = a; UPDATE narrow SET label = b; END';
    CREATE FUNCTION again(x text, n int) RETURNS text LANGUAGE plpgsql
        AS 'BEGIN IF n = 1 THEN RETURN again(x, 0); END IF; RETURN x; END';
    CREATE FUNCTION lost(x text) RETURNS void LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO elsewhere VALUES (x); END';
    CREATE FUNCTION clipped(text) RETURNS text LANGUAGE sql AS 'SELECT left($1, 10)';
    CREATE FUNCTION latest() RETURNS text LANGUAGE sql AS 'SELECT max(label) FROM parcel';
    CREATE FUNCTION listed(OUT a text, OUT b text) LANGUAGE plpgsql
        AS 'BEGIN SELECT copy, label INTO a, b FROM parcel; END';
    CREATE TABLE inbox (body text, other text);
    CREATE FUNCTION forward() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM put(NEW.body); RETURN NEW; END';
    CREATE TRIGGER forward AFTER INSERT ON inbox FOR EACH ROW EXECUTE FUNCTION forward();
"""
# Each with the place that is too narrow, if there is one.
QUERIES = {
    "INSERT INTO narrow SELECT * FROM parcel": "public.narrow.label",
    "INSERT INTO narrow (id, label) SELECT id, upper(label) FROM parcel": "narrow.label",
    "INSERT INTO narrow (id, label) SELECT id, label::varchar(10) FROM parcel": "narrow.label",
    "INSERT INTO narrow (id, label) SELECT id, coalesce(copy, label) FROM parcel": "narrow.label",
    "INSERT INTO narrow (id, label) SELECT id, clean(label) FROM parcel": "narrow.label",
    "INSERT INTO narrow (id, label) SELECT 0, 'a' UNION SELECT id, label FROM parcel": "narrow",
    "INSERT INTO narrow (id, copy) SELECT id, CASE id WHEN 77 THEN label END FROM parcel": "copy",
    "WITH d AS (DELETE FROM parcel RETURNING *) INSERT INTO narrow TABLE d": "narrow.label",
    "UPDATE narrow n SET label = p.label FROM parcel p WHERE p.id = n.id": "narrow.label",
    "UPDATE narrow SET (copy, label) = (SELECT 'a', max(label) FROM parcel)": "narrow.label",
    "UPDATE parcel SET copy = label": "public.parcel.copy",
    "INSERT INTO parcel VALUES (1) ON CONFLICT (id) DO UPDATE SET copy = excluded.label": "copy",
    "MERGE INTO narrow n USING parcel p ON p.id = n.id "
    "WHEN NOT MATCHED THEN INSERT VALUES (p.id, p.label)": "narrow.label",
    "INSERT INTO other (d) SELECT label FROM parcel": "other.d",
    "INSERT INTO other (checked) SELECT label FROM parcel": "other.checked",
    "INSERT INTO other (many) SELECT array_agg(label) FROM parcel": "other.many",
    "INSERT INTO wide (id, label) SELECT id, 'p-' || label FROM parcel": "wide.label",
    "CREATE TEMP TABLE t (l varchar(10)); INSERT INTO t SELECT label FROM parcel": "t.l",
    "WITH u AS (UPDATE parcel SET label = $1) UPDATE narrow SET label = $1": "narrow.label",
    "WITH u AS (UPDATE parcel SET label = $1) UPDATE narrow SET label = $2": None,
    "WITH u AS (UPDATE parcel SET label = $1) UPDATE wide SET label = $1": None,
    "INSERT INTO parcel SELECT id, copy, copy FROM wide": "parcel.copy",
    "SELECT put(label) FROM parcel": "narrow.label",
    "SELECT put(left(label, 10)), put_wide(label) FROM parcel": None,
    "SELECT relay(b => label, a => copy) FROM parcel": "narrow.label",
    "SELECT relay(label, copy) FROM parcel": None,
    "UPDATE narrow SET label = latest()": "narrow.label",
    "UPDATE narrow SET label = again(latest(), 1)": "narrow.label",
    "UPDATE narrow SET label = clipped(latest())": None,
    "UPDATE wide SET label = latest()": None,
    "UPDATE narrow SET label = l.b FROM listed() l": "narrow.label",
    "UPDATE narrow SET label = (listed()).a": None,
    "UPDATE narrow SET label = u FROM unnest(ARRAY(SELECT label FROM parcel)) u": "narrow.label",
    "INSERT INTO inbox (body) SELECT label FROM parcel": "narrow.label",
    "INSERT INTO inbox (other) SELECT label FROM parcel": None,
    "INSERT INTO wide (id, copy) SELECT id, label FROM parcel "
    "ON CONFLICT (id) DO UPDATE SET label = 'p-' || excluded.copy": "wide.label",
    "INSERT INTO wide (id, copy) SELECT id, label FROM parcel "
    "ON CONFLICT (id) DO UPDATE SET label = excluded.copy": None,
    "WITH w AS (UPDATE wide SET copy = latest() RETURNING copy) "
    "UPDATE narrow SET label = w.copy FROM w": "narrow.label",
    "SELECT label::varchar(10) FROM parcel": "character varying",
    "SELECT id FROM parcel WHERE label::short = 'a'": "short",
    "SELECT label::varchar(20), label::text, label::varchar(3) FROM parcel": None,
    "SELECT jsonb_populate_record(NULL::narrow, to_jsonb(p)) FROM parcel p": "narrow.label",
    "SELECT jsonb_populate_record(NULL::wide, to_jsonb(p)) FROM parcel p": None,
    "SELECT r.* FROM parcel p, json_to_record(to_json(p)) r (label varchar(10))": "field label",
    "UPDATE other SET many[1] = label FROM parcel": "other.many",
    "UPDATE odd SET texts[1] = label FROM parcel": None,
    "UPDATE odd SET c = ROW(1, label)::couple FROM parcel": "character varying",
    "UPDATE odd SET c.label = p.label FROM parcel p": "character varying",
    "INSERT INTO odd (source) SELECT label FROM parcel": "odd.made",
    "INSERT INTO odd (id, shared) SELECT id, label FROM parcel": "odd.shared",
    "INSERT INTO odd (id, roomy) SELECT id, label FROM parcel": None,
    "CREATE TEMP TABLE t AS SELECT label::text AS l FROM parcel; "
    "UPDATE narrow SET label = x.l FROM t x": "narrow.label",
    "CREATE TEMP TABLE t (l text); INSERT INTO t SELECT label FROM parcel; "
    "UPDATE narrow SET label = l FROM t": "narrow.label",
    "CREATE TEMP TABLE t AS SELECT label::text AS l, copy::text AS c FROM parcel; "
    "UPDATE narrow SET label = c FROM t": None,
    "INSERT INTO wide SELECT * FROM parcel": None,
    "INSERT INTO wide (id, copy) SELECT id, label || label FROM parcel": None,
    "INSERT INTO narrow (id, label) SELECT id, left(label, 10) FROM parcel": None,
    "INSERT INTO narrow (id, label) SELECT id, copy FROM parcel WHERE label = 'a'": None,
    "INSERT INTO other (n, filled) SELECT length(label), label FROM parcel": None,
    "UPDATE parcel SET label = (SELECT max(label) FROM wide)": None,
    "UPDATE parcel SET label = label || 'a'": None,
}
BODIES = {
    "DECLARE v varchar(10); BEGIN SELECT label INTO v FROM parcel; END": "the variable v",
    "DECLARE v narrow.label%TYPE := (SELECT max(label) FROM parcel); BEGIN END": "the variable v",
    "DECLARE r narrow%ROWTYPE; BEGIN SELECT * INTO r FROM parcel; END": "the variable r.label",
    "DECLARE r record; BEGIN FOR r IN SELECT * FROM parcel LOOP "
    "UPDATE narrow SET label = r.label; END LOOP; END": "narrow.label",
    "DECLARE v text; BEGIN SELECT label INTO v FROM parcel; "
    "UPDATE narrow SET label = v; END": "narrow.label",
    "DECLARE v text; BEGIN SELECT label INTO v FROM parcel; v := left(v, 10); "
    "UPDATE narrow SET label = v; END": None,
    "DECLARE v parcel.label%TYPE; BEGIN SELECT label INTO v FROM parcel; END": None,
    "DECLARE r parcel; BEGIN SELECT * INTO r FROM parcel; END": None,
    "BEGIN UPDATE parcel SET label = x; UPDATE narrow SET label = x; END": "narrow.label",
    "BEGIN UPDATE narrow SET label = $1; UPDATE parcel SET label = trim(x); END": "narrow.label",
    "DECLARE v text := x; BEGIN PERFORM put_own(v); PERFORM put(x); END": "narrow.label",
    "DECLARE v text; BEGIN SELECT copy INTO v FROM wide; UPDATE parcel SET label = v; "
    "UPDATE narrow SET label = v; END": "narrow.label",
    "BEGIN UPDATE parcel SET label = x; UPDATE wide SET label = x; END": None,
    "BEGIN UPDATE parcel SET label = left(x, 10); UPDATE narrow SET label = x; END": None,
    "BEGIN x := left(x, 10); UPDATE parcel SET label = x; UPDATE narrow SET label = x; END": None,
    "BEGIN UPDATE parcel SET label = 'a' WHERE copy = x; UPDATE narrow SET label = x; END": None,
    "BEGIN SELECT label INTO x FROM parcel; CALL store('a', x); END": "narrow.label",
    "BEGIN SELECT label INTO x FROM parcel; CALL store(b => 'a', a => x); END": None,
    "DECLARE n narrow; p parcel; BEGIN SELECT * INTO p FROM parcel; n := p; END": "n.label",
    "DECLARE n narrow; r record; BEGIN SELECT * INTO r FROM parcel; n := r; END": "n.label",
    "DECLARE w wide; p parcel; BEGIN SELECT * INTO p FROM parcel; w := p; END": None,
    "DECLARE r record; BEGIN SELECT id, label::text AS l INTO r FROM parcel; "
    "UPDATE narrow SET label = r.l; END": "narrow.label",
    "BEGIN x := latest(); EXECUTE format('UPDATE narrow SET label = %L', x); END": "narrow.label",
    "BEGIN x := latest(); EXECUTE format('UPDATE wide SET label = %L', x); END": None,
    "DECLARE a text[]; BEGIN a[1] := latest(); END": None,
}


def assert_names_places(proof, expected):
    """Each consumer is unknown for its narrow place, or else unaffected."""
    wrong = {}
    for name, place in expected.items():
        found = findings(proof)[name]
        named = found.effect == "unknown" and re.search(
            f"(into|casts \\w+ to) [^(]*{place}", found.reason
        )
        if not (named if place else found.effect == "unaffected"):
            wrong[name] = (place, found.effect, found.reason)
    assert wrong == {}


def test_longer_text_that_reaches_a_narrow_place_is_unknown(tmp_path):
    functions = "".join(
        f"CREATE FUNCTION f{n}(x text) RETURNS void LANGUAGE plpgsql AS $$ {body} $$;"
        for n, body in enumerate(BODIES)
    )
    queries = {f"q{n}": sql for n, sql in enumerate(QUERIES)}
    change = request("change_type", "parcel", "label", to="varchar(20)")
    queries["lost"] = "SELECT lost(label) FROM parcel"
    proof = check_impact(tmp_path, TEXT + functions, queries, change)
    assert "to public.lost, which uses those values in SQL" in findings(proof)["query:lost"].reason
    assert_names_places(
        proof,
        {f"query:q{n}": place for n, place in enumerate(QUERIES.values())}
        | {f"function:public.f{n}": place for n, place in enumerate(BODIES.values())},
    )


def test_larger_integers_through_triggers_and_results(tmp_path, database):
    def trigger(name, event, body):
        return f"""CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN NULL; END $$;
            CREATE TRIGGER {name} AFTER {event} ON parcel FOR EACH ROW EXECUTE FUNCTION {name}();"""

    schema = f"""CREATE TABLE parcel (id int, note text);
        CREATE TABLE audit (id int, note text);
        CREATE TABLE roomy (id bigint, rough float8, exact numeric, spelled varchar(12));
        {trigger("whole", "INSERT", "INSERT INTO audit SELECT NEW.*")}
        {trigger("pair", "UPDATE", "INSERT INTO audit (id) VALUES (OLD.id), (NEW.id)")}
        {trigger("step", "UPDATE", "INSERT INTO audit (id) VALUES (NEW.id - OLD.id)")}
        {trigger("fits", "DELETE", "INSERT INTO roomy (id) VALUES (OLD.id)")}
        CREATE FUNCTION put(n bigint) RETURNS void LANGUAGE sql AS 'UPDATE audit SET id = n';
        {trigger("passes", "UPDATE", "PERFORM put(NEW.id)")}
        CREATE FUNCTION in_sql() RETURNS int LANGUAGE sql AS 'SELECT max(id) FROM parcel';
        CREATE FUNCTION listed() RETURNS TABLE (n int) LANGUAGE sql AS 'SELECT id FROM parcel';
        CREATE FUNCTION shaped() RETURNS SETOF audit LANGUAGE sql AS 'SELECT * FROM parcel';
        CREATE FUNCTION returned() RETURNS int LANGUAGE plpgsql
            AS $$ BEGIN RETURN (SELECT max(id) FROM parcel); END $$;
        CREATE FUNCTION handed(OUT n int) LANGUAGE plpgsql
            AS $$ BEGIN SELECT id INTO n FROM parcel; END $$;
        CREATE FUNCTION large() RETURNS bigint LANGUAGE sql AS 'SELECT max(id) FROM parcel';
        CREATE FUNCTION counted() RETURNS int LANGUAGE sql AS 'SELECT count(id) FROM parcel';"""
    queries = {
        "add": "INSERT INTO parcel VALUES ($1)",
        "rough": "INSERT INTO roomy (rough) SELECT id FROM parcel",
        "spelled": "INSERT INTO roomy (spelled) SELECT id FROM parcel",
        "summed": "INSERT INTO roomy (id, exact) SELECT sum(id), max(id) FROM parcel",
        "cast": "SELECT id::int FROM parcel",
        "counted": "SELECT count(id)::int, max(id % 16)::int, max(id)::numeric FROM parcel",
        "hashed": "INSERT INTO audit (id) SELECT id % 16 FROM parcel",
    }
    proof = check_impact(
        tmp_path, schema, queries, request("change_type", "parcel", "id", to="bigint")
    )
    functions = {
        "whole": "audit.id",
        "pair": "audit.id",
        "step": "audit.id",
        "passes": "audit.id",
        "in_sql": "the result of public.in_sql",
        "listed": "the result",
        "shaped": "id in the result",
        "returned": "the result",
        "handed": "the variable n",
    } | dict.fromkeys(["fits", "large", "counted"])
    assert_names_places(
        proof,
        {f"function:public.{name}": place for name, place in functions.items()}
        | {"query:add": "audit.id", "query:rough": "roomy.rough", "query:spelled": "spelled"}
        | {
            "query:summed": None,
            "query:hashed": None,
            "query:cast": "integer",
            "query:counted": None,
        },
    )
    database.execute(f"{schema} {proof.impact.script}")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange):
        database.execute("INSERT INTO parcel VALUES (2147483648)")


def test_a_patch_casts_back_and_its_contract_accepts_that(tmp_path, database):
    schema = "CREATE TABLE parcel (id int);"
    change = request("change_type", "parcel", "id", to="bigint")
    begun = check(tmp_path, schema, {"read": "SELECT id FROM parcel"}, change)
    patched = findings(begun)["query:read"].patched_sql
    assert "integer" in patched
    assert database.psql(f"{schema}\n{begun.artifacts['migration.sql']}").returncode == 0
    queries = {"read": patched, "small": "SELECT id::smallint FROM parcel"}
    proof = check(tmp_path, None, queries, contract_of(begun), source=(database.dsn(),))
    assert_names_places(proof, {"query:read": None, "query:small": "smallint"})


def test_more_scale_is_cut_only_where_nothing_was_rounded_before(tmp_path):
    schema = """CREATE TABLE parcel (fee numeric(8, 2));
        CREATE TABLE book (cents numeric(20, 2), whole bigint, free numeric);"""
    queries = {c: f"INSERT INTO book ({c}) SELECT fee FROM parcel" for c in ("cents", "whole")}
    proof = check_impact(
        tmp_path, schema, queries, request("change_type", "parcel", "fee", to="numeric(10, 4)")
    )
    assert_names_places(proof, {"query:cents": "book.cents", "query:whole": None})
    assert "which cuts values" in findings(proof)["query:cents"].reason


def test_a_check_that_keeps_the_old_length_leaves_no_new_value(tmp_path):
    schema = f"{TEXT} ALTER TABLE parcel ADD CHECK (length(label) <= 10);"
    queries = {"copy": "INSERT INTO narrow SELECT * FROM parcel"}
    proof = check_impact(
        tmp_path, schema, queries, request("change_type", "parcel", "label", to="text")
    )
    assert_names_places(proof, {"query:copy": None})


KEYS = """
    CREATE SEQUENCE loose AS int MAXVALUE 1000000;
    CREATE SEQUENCE roomy;
    CREATE TABLE parcel (id serial PRIMARY KEY, code varchar(10) UNIQUE,
        counted int GENERATED ALWAYS AS IDENTITY, drawn int DEFAULT nextval('loose'),
        capped int GENERATED ALWAYS AS IDENTITY (MAXVALUE 5000), free int DEFAULT nextval('roomy'));
    CREATE TABLE scan (at int, parcel int REFERENCES parcel) PARTITION BY RANGE (at);
    CREATE TABLE scan_1 PARTITION OF scan DEFAULT;
    CREATE TABLE "Tag" (parcel bigint REFERENCES parcel, code varchar(10) REFERENCES parcel (code));
"""
READS = {"read": "SELECT count(*) FROM parcel"}


def advised(proof):
    return [
        (a.rule, in_words(a.reason).partition("Widen it too: ")[2])
        for a in proof.impact_notes.advice
    ]


SEQUENCE = ("narrow_sequence", "ALTER SEQUENCE public.parcel_id_seq AS bigint;")
KEY = ("narrow_foreign_key", "ALTER TABLE public.scan ALTER COLUMN parcel TYPE bigint;")


@pytest.mark.parametrize(
    ("column", "to", "expected"),
    [
        ("id", "bigint", [SEQUENCE, KEY]),
        ("code", "text", [(KEY[0], 'ALTER TABLE public."Tag" ALTER COLUMN code TYPE text;')]),
        ("drawn", "bigint", [(SEQUENCE[0], "ALTER SEQUENCE public.loose AS bigint NO MAXVALUE;")]),
        (
            "capped",
            "bigint",
            [(SEQUENCE[0], "ALTER SEQUENCE public.parcel_capped_seq AS bigint NO MAXVALUE;")],
        ),
        ("counted", "bigint", []),
        ("free", "bigint", []),
    ],
)
def test_advice_names_what_stays_narrow(tmp_path, database, column, to, expected):
    proof = check(tmp_path, KEYS, READS, request("change_type", "parcel", column, to=to))
    assert (advised(proof), proof.state) == (expected, "verified")
    database.execute(f"{KEYS} {proof.impact.script}; {''.join(s for _, s in expected)}")
    if column != "code":
        sequence = {"drawn": "loose", "free": "roomy"}.get(column, f"parcel_{column}_seq")
        database.execute(f"SELECT setval('{sequence}', 2147483647)")
        added = database.execute(f"INSERT INTO parcel DEFAULT VALUES RETURNING {column}")
        assert added == [(2147483648,)]


@pytest.mark.parametrize("options", [{"using": "id::bigint"}, {"strategy": "dual_write"}])
def test_a_contract_widens_the_sequence_and_advises_on_the_key(tmp_path, database, options):
    begun = check(
        tmp_path, KEYS, READS, request("change_type", "parcel", "id", to="bigint", **options)
    )
    deployed = f"{KEYS}\n{begun.artifacts['migration.sql']}"
    assert database.psql(deployed).returncode == 0
    proof = check(tmp_path, None, READS, contract_of(begun), source=(database.dsn(),))
    assert advised(proof) == [KEY]
    deploy(database, proof, "migration", "validate")
    database.execute("SELECT setval('parcel_id_seq', 2147483647)")
    added = database.execute(
        f"INSERT INTO parcel DEFAULT VALUES RETURNING {begun.evidence.new_name}"
    )
    assert added == [(2147483648,)]
