"""What a widened column leaves narrow: the places it is copied to, its sequence and its keys."""

import re

import psycopg
import pytest
from support import check, contract_of, deploy, findings, request

TEXT = """
    CREATE TABLE parcel (id int PRIMARY KEY, label varchar(10), copy varchar(10));
    CREATE DOMAIN short AS varchar(10);
    CREATE TABLE narrow (id int PRIMARY KEY, label varchar(10), copy varchar(10));
    CREATE TABLE wide (id int PRIMARY KEY, label varchar(20), copy text);
    CREATE TABLE other (d short, checked text CHECK (length(checked) <= 11), n smallint,
        filled text CHECK (filled <> ''), many varchar(10)[]);
    CREATE FUNCTION clean(text) RETURNS text LANGUAGE sql AS 'SELECT trim($1)';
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
}


def assert_names_places(proof, expected):
    """Each consumer is unknown for its narrow place, or else unaffected."""
    wrong = {}
    for name, place in expected.items():
        found = findings(proof)[name]
        named = found.effect == "unknown" and re.search(f"into [^(]*{place}", found.reason)
        if not (named if place else found.effect == "unaffected"):
            wrong[name] = (place, found.effect, found.reason)
    assert wrong == {}


def test_longer_text_that_reaches_a_narrow_place_is_unknown(tmp_path):
    functions = "".join(
        f"CREATE FUNCTION f{n}() RETURNS void LANGUAGE plpgsql AS $$ {body} $$;"
        for n, body in enumerate(BODIES)
    )
    queries = {f"q{n}": sql for n, sql in enumerate(QUERIES)}
    change = request("change_type", "parcel", "label", to="varchar(20)")
    assert_names_places(
        check(tmp_path, TEXT + functions, queries, change),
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
        "hashed": "INSERT INTO audit (id) SELECT id % 16 FROM parcel",
    }
    proof = check(tmp_path, schema, queries, request("change_type", "parcel", "id", to="bigint"))
    functions = {
        "whole": "audit.id",
        "pair": "audit.id",
        "step": "audit.id",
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
        | {"query:summed": None, "query:hashed": None},
    )
    database.execute(f"{schema} {proof.packet.plain_statement}")
    with pytest.raises(psycopg.errors.NumericValueOutOfRange):
        database.execute("INSERT INTO parcel VALUES (2147483648)")


def test_more_scale_is_cut_only_where_nothing_was_rounded_before(tmp_path):
    schema = """CREATE TABLE parcel (fee numeric(8, 2));
        CREATE TABLE book (cents numeric(20, 2), whole bigint, free numeric);"""
    queries = {c: f"INSERT INTO book ({c}) SELECT fee FROM parcel" for c in ("cents", "whole")}
    proof = check(
        tmp_path, schema, queries, request("change_type", "parcel", "fee", to="numeric(10, 4)")
    )
    assert_names_places(proof, {"query:cents": "book.cents", "query:whole": None})
    assert "which cuts values" in findings(proof)["query:cents"].reason


def test_a_check_that_keeps_the_old_length_leaves_no_new_value(tmp_path):
    schema = f"{TEXT} ALTER TABLE parcel ADD CHECK (length(label) <= 10);"
    queries = {"copy": "INSERT INTO narrow SELECT * FROM parcel"}
    proof = check(tmp_path, schema, queries, request("change_type", "parcel", "label", to="text"))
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
    return [(a.rule, a.reason.partition("Widen it too: ")[2]) for a in proof.impact_notes.advice]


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
    database.execute(f"{KEYS} {proof.packet.plain_statement}; {''.join(s for _, s in expected)}")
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
