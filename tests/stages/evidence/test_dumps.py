"""Real dumps load, and what does not is disclosed."""

import pytest
from support.project import (
    ORDERS,
    SHOP,
    check,
    check_impact,
    check_packet,
    effects,
    findings,
    remarks,
    rules,
)

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.files.dump import Dump


@pytest.mark.parametrize(
    "options",
    [(), ("--create", "--clean", "--if-exists"), ("--inserts", "--use-set-session-authorization")],
    ids=str,
)
def test_pg_dump_output_loads_without_its_roles(tmp_path, server, options):
    database = server.another()
    schema = (SHOP / "schema.sql").read_text().replace("CREATE ROLE", "--")
    for role in ("shop_owner", "storefront", "eu_support"):
        server.psql(f"CREATE ROLE {role}")
    database.execute(schema + (SHOP / "rows.sql").read_text())
    proof = check(tmp_path, database.dump(*options))
    assert (proof.state, proof.evidence.table.owner) == ("verified", "shop_owner")
    assert "not loaded" not in remarks(proof)
    assert effects(proof)["function:shop.record_refund"] == "breaks"
    assert "Sample Street" not in render_page(proof) + "".join(proof.artifacts.values())


def test_a_dump_saved_on_windows_gives_the_same_packet(tmp_path):
    dump = f"{ORDERS}\nCOPY shop.orders (id, total, note) FROM stdin;\n1\t5\tit's; -- \\N\n\\.\n"
    clean = check_packet(tmp_path, dump)
    windows = check_packet(tmp_path, "\ufeff" + dump.replace("\n", "\r\n"))
    assert windows.packet.digest == clean.packet.digest
    assert "not loaded" not in remarks(clean) + remarks(windows)


def test_an_object_is_given_to_a_role_that_could_not_create_it(tmp_path):
    proof = check(tmp_path, ORDERS + 'ALTER TABLE shop.orders OWNER TO "App Owner";')
    assert (proof.state, proof.evidence.table.owner) == ("verified", "App Owner")
    assert proof.evidence.owners[0].principals == ("App Owner",)


def test_a_missing_extension_elsewhere_is_disclosed_and_costs_nothing(tmp_path):
    schema = f"""CREATE EXTENSION made_up; {ORDERS}
        CREATE TABLE shop.places (
            order_id int, spot made_up_type(3), code text DEFAULT made_up_code() NOT NULL);
        CREATE INDEX ON shop.places USING made_up (spot);"""
    queries = {
        "joined": "SELECT total, spot FROM shop.orders JOIN shop.places ON order_id = id",
        "calls": "SELECT made_up_code(), total FROM shop.orders",
    }
    proof = check(tmp_path, schema, queries)
    assert proof.state == "verified"
    assert "made_up" in remarks(proof)
    assert (effects(proof)["query:joined"], effects(proof)["query:calls"]) == ("breaks", "unknown")


@pytest.mark.parametrize(
    "more",
    [
        "CREATE TABLE shop.heir (spot made_up_type) INHERITS (shop.orders);",
        "CREATE TRIGGER t BEFORE INSERT ON shop.orders EXECUTE FUNCTION made_up();",
        "CREATE VIEW shop.v AS SELECT made_up(total) FROM shop.orders;",
        "CREATE FOREIGN TABLE shop.far () INHERITS (shop.orders) SERVER elsewhere;",
        "ALTER TABLE shop.orders ENABLE ROW LEVEL SECURTY;",
        "\\ir functions.sql",
    ],
)
def test_what_fails_to_load_on_the_table_needs_review(tmp_path, more):
    proof = check_packet(tmp_path, f"{ORDERS}\n{more}\n")
    assert rules(proof) == {"missing_evidence": "review_required"}
    assert "not_loaded" in {gap.code for gap in proof.evidence.gaps}


def test_no_report_calls_a_change_safe_when_something_was_not_loaded(tmp_path):
    proof = check(tmp_path, f"{ORDERS}\n\\ir functions.sql\n")
    assert proof.state == "review_required"
    assert "was not loaded as written" in in_words(proof.reason)
    assert "is safe" not in render_page(proof) + all_artifacts(proof)["decision.md"]


def test_a_function_in_an_untrusted_language_is_unknown(tmp_path):
    schema = f"""{ORDERS} CREATE FUNCTION shop.py() RETURNS int LANGUAGE plpython3u
        AS $$ return plpy.execute("select total from shop.orders") $$;"""
    assert effects(check_impact(tmp_path, schema))["function:shop.py"] == "unknown"


@pytest.mark.parametrize(("column", "state"), [("note", "verified"), ("total", "review_required")])
def test_a_missing_collation_matters_only_on_the_column(tmp_path, column, state):
    schema = f"""{ORDERS} ALTER TABLE shop.orders ALTER {column} TYPE text COLLATE "xx-made-up";"""
    assert check(tmp_path, schema).state == state


def test_icu_collations_load_with_or_without_icu(tmp_path):
    schema = """CREATE SCHEMA shop;
        CREATE COLLATION shop.loose
            (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE shop.orders
            (total int, a text COLLATE shop.loose, b text COLLATE "de-x-icu");"""
    for version in (None, 14):  # conda-forge builds 14 without ICU
        assert check(tmp_path, schema, pg_version=version).state == "verified"


def test_pgvector_is_fetched_when_a_dump_needs_it(tmp_path):
    schema = f"CREATE EXTENSION vector; {ORDERS} ALTER TABLE shop.orders ADD v vector(3) NOT NULL;"
    nearest = "SELECT total FROM shop.orders ORDER BY v <-> '[1,2,3]'"
    proof = check(tmp_path, schema, {"nearest": nearest}, pg_version=16)
    assert proof.state == "verified"
    assert findings(proof)["query:nearest"].patched_sql


def test_an_older_dump_runs_on_a_later_server_and_says_so(tmp_path):
    proof = check(tmp_path, "-- Dumped from database version 11.4\n" + ORDERS)
    assert proof.state == "verified"
    assert proof.evidence.postgres_major >= 15
    assert "security_invoker" not in proof.artifacts["migration.sql"]
    assert "The source is PostgreSQL 11" in all_artifacts(proof)["decision.md"]


def test_credentials_and_rows_are_kept_out_of_the_snapshot():
    dump = Dump()
    dump.read(
        "all.sql",
        """CREATE ROLE app LOGIN PASSWORD 'hunter2';
        DO $$ BEGIN CREATE USER other PASSWORD 'hunter2'; END $$;
        DO $$ BEGIN EXECUTE 'ALTER ROLE app PASSWORD ''hunter2'''; END $$;
        CREATE USER MAPPING FOR app SERVER s OPTIONS (password 'hunter2');
        CREATE SUBSCRIPTION s CONNECTION 'password=hunter2' PUBLICATION p;
        CREATE TABLE t (a text);
        CREATE TABLE u AS SELECT 'a row';
        INSERT INTO t VALUES ('a row');
        DO $$ BEGIN INSERT INTO t SELECT 'a row'; END $$;
        COPY t FROM stdin;\na row\n\\.\n""",
    )
    assert set(dump.roles) == {"app", "other"}
    assert "hunter2" not in repr(dump)
    assert "a row" not in repr((dump.schema, dump.omissions))
    assert len(dump.rows) == 4


def test_a_rolled_back_transaction_is_not_loaded():
    dump = Dump()
    dump.read("s.sql", "BEGIN; CREATE TABLE a (); ROLLBACK; BEGIN; CREATE TABLE b (); COMMIT;")
    assert [step.sql for step in dump.schema if "CREATE" in step.sql] == ["CREATE TABLE b ()"]


def test_a_dump_of_several_databases_is_refused():
    with pytest.raises(InvalidInput, match=r"several databases \(one, two\)"):
        Dump().read(
            "all.sql", "\\connect one\nCREATE TABLE a ();\n\\connect two\nCREATE TABLE a ();"
        )
