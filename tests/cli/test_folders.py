"""`check` on a folder of migrations."""

import json

from support.project import needs_git
from support.repositories import commit, git, write

from rehearsal_pipeline.migration_tools.folder import read_histories
from rehearsal_pipeline.pipeline.history import selection
from rehearsal_pipeline.workspace.base_branch import base_branch

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, total int, note text);"
ADD, INDEX = "ALTER TABLE orders ADD n int;", "CREATE INDEX CONCURRENTLY ON orders (total);"
BACKFILL = f"{ADD}\nUPDATE orders SET n = 1;"


def found(shown):
    return {m["name"]: [f["rule"] for f in m["findings"]] for m in shown["migrations"]}


def test_a_history_is_judged_in_its_tool_s_transactions(check, cli, tmp_path):
    first = (
        f"SET LOCAL lock_timeout = 1; CREATE TEMP TABLE t () ON COMMIT DROP; {ORDERS} LOCK orders"
    )
    write(
        tmp_path / "db",
        {
            "1_first.up.sql": first,
            "2_index.up.sql": INDEX,  # which only golang-migrate can have run
            "3_fill.up.sql": BACKFILL,
            "3_fill.down.sql": "\nALTER TABLE orders DROP nope",
            "4_typo.up.sql": "ALTER TABLE orders DROP nope",
            "10_empty.up.sql": "-- nothing",
        },
    )
    shown = check("db", "--from", "3", "--out", "out", "--sarif", "found.sarif")
    assert (shown["verdict"], shown["tool"]) == ("blocked", "golang-migrate")
    assert found(shown) == {
        "3_fill": ["stalls_reads", "down_fails"],
        "4_typo": ["refused"],
        "10_empty": [],
    }
    assert all((tmp_path / each["report"]).is_file() for each in shown["migrations"])
    results = json.loads((tmp_path / "found.sarif").read_text())["runs"][0]["results"]
    places = ((r, r["locations"][0]["physicalLocation"]) for r in results if r["level"] != "note")
    assert [
        (r["ruleId"], p["artifactLocation"]["uri"], p["region"]["startLine"]) for r, p in places
    ] == [
        ("refused", "db/4_typo.up.sql", 1),
        ("stalls_reads", "db/3_fill.up.sql", 2),
        ("down_fails", "db/3_fill.down.sql", 2),
    ]
    for arguments, said in (
        (("--from", "2_index"), "`--tool golang-migrate` or `--tool sqlx`"),
        (("--from", "3_fil"), "Did you mean 3_fill?"),
        ((), "db/4_typo.up.sql fails at line 1"),
    ):
        done = cli(tmp_path, "check", "db", *arguments)
        assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert check("db/2_index.up.sql", "--tool", "sqlx")["findings"][0]["rule"] == "refused"


def test_a_source_s_version_table_says_what_is_new(check, cli, tmp_path, database):
    goose = {
        "1_a.sql": ORDERS,
        "2_late.sql": ADD,
        "3_c.sql": "SELECT 1;",
        "4_d.sql": "CREATE TABLE t ();",
    }
    write(tmp_path / "db", {name: f"-- +goose Up\n{sql}" for name, sql in goose.items()})
    table = "CREATE TABLE goose_db_version (id serial, version_id bigint, is_applied boolean);"
    rows = "INSERT INTO goose_db_version VALUES (1,1,true), (2,3,true), (3,4,true), (4,4,false);"
    database.execute(ORDERS + table + rows)
    write(tmp_path, {"full.sql": ORDERS + table + rows, "schema.sql": ORDERS + table})
    for source in (database.dsn(), "full.sql"):
        shown = check("db", "--source", source)
        assert found(shown) == {"2_late": [], "4_d": []}
        assert [(f["rule"], f["name"]) for f in shown["findings"]] == [("out_of_order", "2_late")]
    for arguments, said in (
        (["schema.sql"], "no rows in goose"),
        (["full.sql", "--from", "3"], "already has 3_c"),
    ):
        done = cli(tmp_path, "check", "db", "--source", *arguments)
        assert (done.returncode, said in done.stderr) == (2, True), done.stderr


@needs_git
def test_a_branch_is_judged_against_the_queries_and_settings_of_its_base(check, cli, tmp_path):
    commit(
        tmp_path,
        {
            "db/migrations/V1__first.sql": ORDERS,
            "app/orders.sql": "SELECT total FROM orders",
            "compose.yml": "services: {db: {image: mysql:18}}",
        },
    )
    assert "Migrations: db/migrations (Flyway, 1 file)" in cli(tmp_path, "init").stdout
    inline = check("ALTER TABLE orders RENAME total TO amount")
    assert [c["effect"] for c in inline["consumers"] if c["kind"] == "query"] == ["breaks"]
    commit(tmp_path, {})
    write(
        tmp_path,
        {
            "db/migrations/V2__new.sql": "CREATE TABLE carts (id int); CREATE TABLE old AS "
            "SELECT 1 a FROM orders",
            "db/migrations/V3__empty.sql": "ALTER TABLE carts ADD n int NOT NULL; CREATE INDEX "
            "ON carts (n)",
            "db/migrations/V4__filled.sql": "CREATE INDEX ON old (a)",
            "db/migrations/V5__rename.sql": "ALTER TABLE orders RENAME total TO amount",
            "app/orders.sql": "SELECT amount FROM orders",
            "rehearsal.toml": 'migrations = "db/migrations"\n'
            'accept = ["query:orders because I say so"]',
        },
    )
    shown = check("--since", "main")
    assert found(shown) == {
        "V2__new": [],
        "V3__empty": [],
        "V4__filled": ["stalls_writes"],
        "V5__rename": [],
    }
    assert [each["verdict"] for each in shown["migrations"]] == [
        "verified",
        "verified",
        "review_required",
        "blocked",
    ]


@needs_git
def test_files_that_share_one_transaction_are_also_judged_together(check, tmp_path):
    commit(tmp_path, {"db/1_a.sql": f"-- Up Migration\n{ORDERS}"})
    write(
        tmp_path,
        {
            "db/2_b.sql": f"-- Up Migration\n{ADD}",
            "db/3_c.sql": "-- Up Migration\nUPDATE orders SET n = 1 WHERE n IS NULL",
        },
    )
    assert found(check("db", "--since", "HEAD")) == {
        "2_b": [],
        "3_c": [],
        "2_b to 3_c, in one transaction": ["stalls_reads"],
    }


def test_where_prisma_s_version_is_not_known_the_worse_result_stands(check, tmp_path):
    fill = f"{ADD}\nUPDATE orders SET n = 1 WHERE n IS NULL;"
    write(
        tmp_path / "db",
        {"1_a/migration.sql": ORDERS, "2_b/migration.sql": fill, "migration_lock.toml": ""},
    )
    assert found(check("db")) == {"2_b": ["stalls_reads"]}
    write(tmp_path, {"package.json": '{"devDependencies": {"prisma": "^7.5.0"}}'})
    assert found(check("db")) == {"2_b": []}


def since_main(folder):
    with base_branch("main", folder) as base:
        chosen = selection.since(read_histories(folder, None, {})[0], base)
    return [each.version for each in chosen.judged], [(f.rule, f.name) for f in chosen.faults]


@needs_git
def test_what_a_branch_does_to_merged_migrations_is_reported(tmp_path):
    commit(tmp_path, {f"db/{n}_m.sql": f"-- +goose Up\nSELECT {n};" for n in (1, 2, 3, 4)})
    git(tmp_path, "branch", "feature")
    commit(tmp_path, {"db/7_merged_since.sql": "-- +goose Up\nSELECT 7;"})
    git(tmp_path, "checkout", "feature")
    edits = {
        "1_m": "SELECT 1; -- only a comment",
        "2_m": "SELECT 22;",
        "6_new": "SELECT 6;",
        "8_new": "SELECT 8;",
    }
    write(
        tmp_path,
        {f"db/{n}.sql": f"-- +goose Up\n{sql}" for n, sql in edits.items()} | {"db/3_m.sql": None},
    )
    assert since_main(tmp_path / "db") == (
        ["6", "8"],
        [("edited_migration", "2_m"), ("removed_migration", "3_m"), ("out_of_order", "6_new")],
    )


@needs_git
def test_a_checksum_a_repeatable_and_a_new_changeset(tmp_path):
    log = "--liquibase formatted sql\n--changeset a:1\nSELECT 1;\n"
    commit(
        tmp_path,
        {
            "f/V1__a.sql": "SELECT 1",
            "f/R__v.sql": "SELECT 1",
            "f/R__w.sql": "SELECT 1",
            "l/a.sql": log,
        },
    )
    write(
        tmp_path,
        {
            "f/V1__a.sql": "SELECT 1 -- why",
            "f/R__v.sql": "SELECT 2",
            "f/V2_misnamed.sql": "SELECT 2",
            "l/a.sql": f"{log}--changeset a:2\nSELECT 2",
        },
    )
    assert since_main(tmp_path / "f") == (
        ["v"],
        [("edited_migration", "V1__a"), ("never_run", "V2_misnamed")],
    )
    assert since_main(tmp_path / "l") == (["a.sql::a:2"], [])


@needs_git
def test_a_repeatable_is_loaded_as_it_was_before_the_migration(check, tmp_path):
    view = "CREATE OR REPLACE VIEW v AS SELECT total{} FROM orders"
    commit(tmp_path, {"db/V1__a.sql": ORDERS, "db/R__v.sql": view.format("")})
    commit(tmp_path, {"db/V2__b.sql": ADD, "db/R__v.sql": view.format(", n")})
    write(tmp_path, {"db/V3__c.sql": "ALTER TABLE orders ALTER n TYPE bigint"})
    first, second = check("db", "--from", "2")["migrations"]
    assert (first["verdict"], second["direct_change"]) == ("verified", "refused")


def test_an_earlier_migration_in_code_is_missing_evidence_if_it_may_define(check, tmp_path):
    write(
        tmp_path / "db", {"1_a.sql": f"-- +goose Up\n{ORDERS}", "3_c.sql": f"-- +goose Up\n{ADD}"}
    )
    for sql, verdict in (("UPDATE orders", "verified"), ("CREATE VIEW v", "review_required")):
        write(tmp_path / "db", {"2_b.go": f'tx.Exec("{sql}")'})
        assert check("db")["verdict"] == verdict
