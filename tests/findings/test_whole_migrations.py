"""The way back, the source's sizes and counts, accepting, and scripts that cannot be judged."""

import pytest
from support.migration_cases import BASE, effects_in, judged
from support.project import settings_for

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.markdown import render_markdown
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.report.summary import check_summary

APPLICATION = {"count": "SELECT count(*) FROM s.orders"}
ADD = "ALTER TABLE s.orders ADD n int"
INDEX = "CREATE INDEX ON s.orders (total)"
REQUIRE = "ALTER TABLE s.orders ALTER note SET NOT NULL"


def proven(folder, up, down=None, schema=BASE, queries=APPLICATION, **settings):
    (folder / "m.sql").write_text(up)
    given = settings_for(folder, schema, queries, **settings)
    return check_change(str(folder / "m.sql"), given, down)


def checked(*arguments, **options):
    return check_summary(proven(*arguments, **options))


def rules(items):
    return [item["rule"] for item in items]


def test_a_harmless_migration_is_verified_with_no_application_and_no_waiver(tmp_path):
    shown = checked(tmp_path, ADD, queries=None)
    assert (shown["verdict"], shown["findings"], shown["down"]) == ("verified", [], "none")
    assert "no proven way back" in shown["reason"]
    assert [(o["part"], o["change"], o["line"]) for o in shown["objects"]] == [
        ("column n", "added", 1)
    ]


def test_one_that_takes_something_away_needs_an_application(tmp_path):
    shown = checked(tmp_path, "ALTER TABLE s.orders RENAME TO sales", queries=None)
    assert (shown["verdict"], rules(shown["findings"])) == ("review_required", ["no_application"])


@pytest.mark.parametrize(
    ("down", "outcome", "difference"),
    [
        ("ALTER TABLE s.orders DROP n", "restores", None),
        ("-- nothing", "differs", ["+ CREATE TABLE s.orders: n integer"]),
        ("SELECT 1;\nALTER TABLE s.orders DROP m", "fails", []),
        ("SELECT 1;\nALTER TABLE s.orders DROP ON", "fails", []),
    ],
)
def test_the_down_script_is_run_and_its_schema_compared(tmp_path, down, outcome, difference):
    shown = checked(tmp_path, ADD, down)
    assert (shown["down"], shown["verdict"] == "verified") == (outcome, difference is None)
    for finding in shown["findings"]:
        assert (finding["rule"], finding["difference"]) == (f"down_{outcome}", difference)
        assert finding["line"] == (2 if outcome == "fails" else None)


def test_a_down_script_that_works_only_on_empty_tables_gets_advice(tmp_path):
    up = "-- +goose Up\nALTER TABLE s.users DROP email;\n-- +goose Down\n"
    shown = checked(tmp_path, f"{up}ALTER TABLE s.users ADD email text NOT NULL;")
    assert (shown["down"], rules(shown["findings"])) == ("restores", ["destroys_data"])
    assert "down_depends_on_rows" in rules(shown["advice"])


def test_a_refused_row_is_shown_with_the_query_that_counts_such_rows(tmp_path, database):
    check = "ALTER TABLE s.orders ADD CHECK (total >= 0)"
    [finding] = (f for f in checked(tmp_path, check)["findings"] if f["rule"] == "depends_on_rows")
    assert int(finding["example"]["total"]) < 0
    database.execute(f"{BASE} INSERT INTO s.orders (total) VALUES (-5), (-6), (7)")
    assert database.execute(finding["count_sql"]) == [(2,)]


def test_no_value_of_the_users_rows_is_shown(tmp_path):
    schema = f"{BASE} INSERT INTO s.orders (code) VALUES ('hunter2')"
    proof = proven(tmp_path, "CREATE UNIQUE INDEX CONCURRENTLY ON s.orders (code)", schema=schema)
    assert rules(check_summary(proof)["findings"]) == ["depends_on_rows"]
    assert "hunter2" not in f"{check_summary(proof)}{render_page(proof)}{render_markdown(proof)}"


@pytest.mark.parametrize(
    ("up", "rows", "verdict", "found"),
    [
        (REQUIRE, "('a')", "verified", []),
        (REQUIRE, "('a'), (NULL)", "blocked", ["refused"]),
        ("ALTER TABLE s.orders DROP note", "(NULL)", "verified", []),
        ("ALTER TABLE s.orders DROP note", "('a')", "review_required", ["destroys_data"]),
        ("DELETE FROM s.orders WHERE note = 'b'", "('a')", "verified", []),
        (
            f"{ADD}; ALTER TABLE s.orders ALTER note TYPE int USING note::int",
            "('1')",
            "verified",
            [],
        ),
        (
            f"{ADD}; ALTER TABLE s.orders ALTER note TYPE int USING note::int",
            "('a')",
            "blocked",
            ["depends_on_rows"],
        ),
    ],
)
def test_a_count_on_the_source_settles_it(tmp_path, database, up, rows, verdict, found):
    database.execute(f"{BASE} INSERT INTO s.orders (note) VALUES {rows}; ANALYZE")
    source = {"source": (database.dsn(),), "count_values_in": ("s.*",)}
    shown = checked(tmp_path, up, schema=None, **source)
    assert (shown["verdict"], rules(shown["findings"])) == (verdict, found)


def test_nothing_is_counted_unless_the_user_allows_it(tmp_path, database):
    database.execute(f"{BASE} INSERT INTO s.orders (note) VALUES ('a'); ANALYZE")
    shown = checked(tmp_path, REQUIRE, schema=None, source=(database.dsn(),))
    assert rules(shown["findings"]) == ["depends_on_rows"]


@pytest.mark.parametrize(("rows", "stalls"), [("120", False), ("2.5e+06", True), ("-1", True)])
def test_a_dumps_statistics_tell_a_small_table_from_a_large_one(tmp_path, rows, stalls):
    statistics = f"""SELECT * FROM pg_catalog.pg_restore_relation_stats(
        'version', '180000'::integer, 'schemaname', 's', 'relname', 'orders',
        'relpages', '1'::integer, 'reltuples', '{rows}'::real, 'relallvisible', '0'::integer);
    SELECT * FROM pg_catalog.pg_restore_attribute_stats('version', '180000'::integer,
        'schemaname', 's', 'relname', 'orders', 'most_common_vals', '{{hunter2}}'::text);"""
    proof = proven(tmp_path, INDEX, schema=BASE + statistics)
    shown = check_summary(proof)
    assert rules(shown["findings"]) == (["stalls_writes"] if stalls else [])
    assert ("small_stall" in rules(shown["advice"])) != stalls
    assert ("about 2,500,000 rows" in render_markdown(proof)) == (rows == "2.5e+06")
    assert "hunter2" not in str(shown)


def test_a_small_table_stalls_while_a_large_one_is_read(tmp_path, database):
    database.execute(
        f"""{BASE} INSERT INTO s.users (email) VALUES ('a');
        INSERT INTO s.orders (total) SELECT generate_series(1, 20000); ANALYZE"""
    )
    up = "BEGIN; LOCK s.users; SELECT sum(total) FROM s.orders; COMMIT"
    shown = checked(tmp_path, up, schema=None, source=(database.dsn(),))
    assert [(f["rule"], f["table"]) for f in shown["findings"]] == [("stalls_reads", "s.users")]


def test_findings_and_consumers_are_accepted_by_comment_or_setting_unless_forbidden(tmp_path):
    up = f"""-- rehearsal: accept query:count because it is retired
        {INDEX}; ALTER TABLE s.orders RENAME TO sales"""
    standing = {"accept": ("stalls_writes s.orders because it is small", "down_fails because x")}
    shown = checked(tmp_path, up, **standing)
    assert (shown["verdict"], shown["findings"][0]["accepted"]) == ("verified", "it is small")
    assert "unused_accept" not in rules(shown["advice"])
    (tmp_path / "p.toml").write_text(
        'name = "p"\nversion = "1"\nfindings.never_accept = ["consumers"]'
    )
    shown = checked(tmp_path, up, policy="p.toml", **standing)
    assert (shown["verdict"], "unused_accept" in rules(shown["advice"])) == ("blocked", True)


def test_a_refusal_blocks_and_cannot_be_accepted(tmp_path):
    up = f"-- rehearsal: accept refused because I say so\n{ADD};\n{ADD};"
    shown = checked(tmp_path, up)
    [finding] = shown["findings"]
    assert (shown["verdict"], finding["line"], finding["accepted"]) == ("blocked", 3, None)
    assert 'column "n" of relation "orders" already exists' in finding["reason"]
    assert "committed by then" in finding["way_out"]


def test_what_the_delta_does_not_explain_asks_for_review(tmp_path):
    search = "TEXT SEARCH CONFIGURATION s.words"
    schema = f"{BASE} CREATE {search} (COPY = simple)"
    shown = checked(
        tmp_path, f"ALTER {search} ALTER MAPPING FOR word WITH english_stem", schema=schema
    )
    [finding] = shown["findings"]
    assert (shown["verdict"], finding["rule"]) == ("review_required", "unexplained_difference")
    assert any("english_stem" in line for line in finding["difference"])


def test_a_script_that_does_not_parse_gives_its_line(tmp_path):
    with pytest.raises(InvalidInput, match="not valid SQL at line 3"):
        checked(tmp_path, f"{ADD};\nALTER TABLE s.orders\n  ADD COLUMN;")


def test_a_script_that_never_ends_is_stopped(tmp_path):
    with pytest.raises(EnvironmentFailure, match="more than 2 s"):
        checked(
            tmp_path,
            "SET statement_timeout = 0; DO $$ BEGIN LOOP END LOOP; END $$",
            statement_timeout=2,
        )


@pytest.mark.parametrize(
    "up",
    [
        "COPY s.orders TO PROGRAM 'touch {file}'",
        "COPY s.orders TO '{file}'",
        "DO $$ BEGIN EXECUTE $q$ COPY s.orders TO '{file}' $q$; END $$",
        "\\! touch {file}",
        "\\i {file}",
        "ALTER SYSTEM SET work_mem = '1GB'",
        "ALTER TABLE ${{table}} ADD n int",
        "BEGIN; DROP TABLE s.orders; ROLLBACK",
        "BEGIN; ALTER TABLE s.orders ADD n int",
    ],
)
def test_what_cannot_be_run_as_production_would_is_never_verified(tmp_path, up):
    shown = checked(tmp_path, up.format(file=tmp_path / "escaped"))
    assert (shown["verdict"], len(shown["unjudged"])) == ("review_required", 1)
    assert not (tmp_path / "escaped").exists()


def test_an_object_may_be_given_to_a_role_that_could_not_create_it(tmp_path):
    up = "CREATE TABLE s.t (n int); ALTER TABLE s.t OWNER TO postgres"
    shown = checked(tmp_path, up, "DROP TABLE s.t")
    assert (shown["verdict"], [o["name"] for o in shown["objects"]]) == ("verified", ["s.t"])


def test_there_is_no_limit_of_twenty_column_changes(tmp_path):
    names = [f"c{number}" for number in range(21)]
    schema = f"CREATE TABLE t ({', '.join(f'{name} int' for name in names)})"
    up = "".join(f"ALTER TABLE t RENAME {name} TO new_{name};\n" for name in names)
    proof = judged(tmp_path, schema, up, {"last": "SELECT c20 FROM t"})
    assert (effects_in(proof), proof.impact.findings[0].line) == ({"query:last": "breaks"}, 21)


def test_a_trigger_is_not_blamed_for_a_parent_row_that_names_the_dropped_column(tmp_path):
    schema = """CREATE TABLE a (id int PRIMARY KEY, old int);
        CREATE TABLE b (id int PRIMARY KEY REFERENCES a);
        INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN PERFORM id FROM a; RETURN NEW; END';
        CREATE TRIGGER t AFTER INSERT ON b FOR EACH ROW EXECUTE FUNCTION f();"""
    proof = judged(tmp_path, schema, "ALTER TABLE a DROP old")
    assert effects_in(proof)["trigger:public.b.t"] == "unaffected"


def test_a_consumer_that_one_rename_alone_affects_gets_its_patch(tmp_path):
    queries = {"one": "SELECT note FROM s.orders", "both": "SELECT note, k FROM s.orders, s.t"}
    up = "ALTER TABLE s.orders RENAME note TO memo;\nALTER TABLE s.t DROP k"
    shown = checked(tmp_path, up, schema=f"{BASE} CREATE TABLE s.t (k int)", queries=queries)
    assert {consumer["id"]: consumer["patched_sql"] for consumer in shown["consumers"]} == {
        "query:one": "SELECT memo AS note FROM s.orders",
        "query:both": None,
    }


def test_a_lone_change_keeps_its_safe_form_and_has_its_down_script_run(tmp_path):
    proof = proven(tmp_path, "ALTER TABLE s.orders RENAME note TO memo", "SELECT 1")
    shown = check_summary(proof)
    assert (shown["down"], rules(shown["findings"])) == ("differs", ["down_differs"])
    assert (shown["verdict"], proof.packet.plan.kind) == ("review_required", "view")
    assert "memo text" in render_markdown(proof)


def test_a_key_that_is_no_longer_enforced_no_longer_cascades(tmp_path):
    schema = f"{BASE} CREATE TABLE s.t (n int CONSTRAINT k REFERENCES s.orders ON DELETE CASCADE)"
    up, queries = "ALTER TABLE s.t ALTER CONSTRAINT k NOT ENFORCED", {"q": "DELETE FROM s.orders"}
    assert effects_in(judged(tmp_path, schema, up, queries, pg_version=18))["query:q"] == "changes"


def test_statistics_explain_their_own_lines_and_a_down_script_s_delete_is_named(tmp_path):
    up = "CREATE STATISTICS s.pair ON total, note FROM s.orders"
    shown = checked(tmp_path, up, "DROP STATISTICS s.pair;\nDELETE FROM s.users")
    assert (shown["verdict"], rules(shown["advice"])) == ("verified", ["down_deletes_rows"])


def test_without_an_application_a_first_default_passes_and_a_required_column_is_named(tmp_path):
    shown = checked(tmp_path, "ALTER TABLE s.orders ALTER note SET DEFAULT 'x'", queries=None)
    assert shown["verdict"] == "verified"
    shown = checked(tmp_path, f"{ADD} NOT NULL", queries=None)
    assert "required_column" in rules(shown["advice"])


@pytest.mark.parametrize("beside", ["", f"; {ADD}"])
@pytest.mark.parametrize(("to", "is_needed"), [("varchar(80)", False), ("varchar(8)", True)])
def test_a_longer_varchar_needs_no_application(tmp_path, to, is_needed, beside):
    shown = checked(tmp_path, f"ALTER TABLE s.users ALTER name TYPE {to}{beside}", queries=None)
    assert ("no_application" in rules(shown["findings"])) == is_needed
