"""How each tool's folder is read: the tool, the order, the down scripts and the transactions."""

import json

import pytest
from support.repositories import write

from rehearsal_pipeline.migration_tools.folder import by_file, read_histories
from rehearsal_pipeline.migration_tools.single_file import read_file
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.sending import AS_ONE_QUERY, Script
from rehearsal_pipeline.sql.files.sending import as_sent
from rehearsal_pipeline.sql.script import split

A, B, UNDO = "SELECT 1", "SELECT 2", "SELECT 3"
TWO, INDEX = f"{A};\n{B};\n", "CREATE INDEX CONCURRENTLY ON t (a)"
WRAPPED, BARE = ["BEGIN", A, B, "COMMIT"], [A, B]
LIQUIBASE = "--liquibase formatted sql\n"
JOURNAL = json.dumps({"entries": [{"tag": "0001_z", "when": 1}, {"tag": "0000_a", "when": 2}]})
TERN = "---- create above / drop below ----"
BREAKPOINT, DETACH = "--> statement-breakpoint", "ALTER TABLE t DETACH PARTITION p CONCURRENTLY"
COMMITS = f"{A};\nCOMMIT;\n{TWO}"
REOPENED = ["BEGIN", A, "COMMIT", *WRAPPED]
FUNCTION = "DO $$ BEGIN\nNULL;\nEND $$"

# The tool, its files, the names in order, and how the last is sent and undone.
LAYOUTS = {
    "flyway": (
        {"V1_10__b.sql": TWO, "2020/V1_9__a.sql": A, "U1.10__b.sql": UNDO},
        ["V1_9__a", "V1_10__b"],
        WRAPPED,
        UNDO,
    ),
    "flyway, concurrently": ({"V1__a.sql": f"{INDEX};{INDEX}"}, ["V1__a"], [INDEX, INDEX], None),
    "flyway, mixed": (
        {"V1__a.sql": f"{A};{INDEX}"},
        ["V1__a"],
        ["BEGIN", A, INDEX, "COMMIT"],
        None,
    ),
    "flyway, mixed allowed": (
        {"V1__a.sql": f"{A};{INDEX}", "flyway.conf": "flyway.mixed=true"},
        ["V1__a"],
        [A, INDEX],
        None,
    ),
    "flyway, opted out": (
        {"V1__a.sql": TWO, "V1__a.sql.conf": "executeInTransaction=false"},
        ["V1__a"],
        BARE,
        None,
    ),
    "flyway, placeholder": (
        {
            "R__a.sql": "SELECT ${N};" + B,
            "V2__b.sql": A,
            "flyway.toml": "[flyway.placeholders]\nn = '1'",
        },
        ["V2__b", "R__a"],
        WRAPPED,
        None,
    ),
    "liquibase": (
        {
            "a.sql": f"{LIQUIBASE}--changeset a:1\n{A}\n--rollback {B};\n"
            f"--changeset a:2 runInTransaction:false\n{B};\n--rollback {UNDO};\n"
            f"--changeset a:3 dbms:mysql\nnonsense"
        },
        ["a"],
        ["BEGIN", A, "COMMIT", B],
        f"{UNDO};{B}",
    ),
    "liquibase, changelog": (
        {
            "b.sql": f"{LIQUIBASE}--changeset a:1\n{A}",
            "a.sql": f"{LIQUIBASE}--property name:n value:1\n--changeset a:1 endDelimiter:/\n"
            f"SELECT ${{n}}\n/\n{B}\n/",
            "all.xml": '<databaseChangeLog><include file="b.sql"/><include file="a.sql"/>'
            "</databaseChangeLog>",
        },
        ["b", "a"],
        WRAPPED,
        None,
    ),
    "golang-migrate": (
        {
            "10_b.up.sql": TWO,
            "9_a.up.sql": A,
            "10_other.down.sql": UNDO,
            "go.mod": "github.com/golang-migrate/migrate/v4",
        },
        ["9_a", "10_b"],
        WRAPPED,
        UNDO,
    ),
    "golang-migrate, alone": ({"1_a.up.sql": f"-- a comment\n{INDEX};"}, ["1_a"], [INDEX], None),
    "golang-migrate, own commit": (
        {"1_a.up.sql": f"BEGIN;{A};COMMIT;{TWO}"},
        ["1_a"],
        ["BEGIN", A, "COMMIT", *WRAPPED],
        None,
    ),
    "goose": (
        {"10_b.sql": f"-- +goose Up\n{TWO}-- +goose Down\n{UNDO};", "9_a.go": ""},
        ["9_a", "10_b"],
        WRAPPED,
        UNDO,
    ),
    "goose, opted out": (
        {"1_a.sql": f"-- +goose NO TRANSACTION\n-- +goose Up\n{TWO}"},
        ["1_a"],
        BARE,
        None,
    ),
    "goose, one block": (
        {
            "1_a.sql": f"-- +goose NO TRANSACTION\n-- +goose Up\n-- +goose StatementBegin\n"
            f"{TWO}-- +goose StatementEnd\n{A};"
        },
        ["1_a"],
        [*WRAPPED, A],
        None,
    ),
    "goose, variable": (
        {"1_a.sql": "-- +goose Up\n-- +goose ENVSUB ON\nSELECT ${N:-1};\n" + B},
        ["1_a"],
        WRAPPED,
        None,
    ),
    "dbmate": (
        {"9_b.sql": f"-- migrate:up\n{TWO}-- migrate:down\n{UNDO}", "10_a.sql": "-- migrate:up"},
        ["10_a", "9_b"],
        WRAPPED,
        UNDO,
    ),
    "dbmate, opted out but whole": (
        {"1_a.sql": f"-- migrate:up transaction:false\n{TWO}"},
        ["1_a"],
        WRAPPED,
        None,
    ),
    "dbmate, alone": (
        {"1_a.sql": f"-- migrate:up transaction:false\n{INDEX};"},
        ["1_a"],
        [INDEX],
        None,
    ),
    "sql-migrate": (
        {"b.sql": f"-- +migrate Up\n{TWO}-- +migrate Down\n{UNDO};", "10-a.sql": "-- +migrate Up"},
        ["10-a", "b"],
        WRAPPED,
        UNDO,
    ),
    "sql-migrate, opted out": (
        {"1.sql": f"-- +migrate Up notransaction\n{TWO}"},
        ["1"],
        BARE,
        None,
    ),
    "diesel": (
        {"2020-02-01_b/up.sql": TWO, "2020-02-01_b/down.sql": UNDO, "20200101_a/up.sql": A},
        ["20200101_a", "2020-02-01_b"],
        WRAPPED,
        UNDO,
    ),
    "diesel, opted out": (
        {"1_a/up.sql": INDEX, "1_a/metadata.toml": "run_in_transaction = false"},
        ["1_a"],
        [INDEX],
        None,
    ),
    "sqlx": ({"10_b.sql": INDEX, "9_a.sql": A}, ["9_a", "10_b"], ["BEGIN", INDEX, "COMMIT"], None),
    "sqlx, opted out": (
        {"1_a.up.sql": f"-- no-transaction\n{INDEX}", "1_a.down.sql": UNDO},
        ["1_a"],
        [INDEX],
        UNDO,
    ),
    "prisma, before 7.4": (
        {
            "1_a/migration.sql": TWO,
            "migration_lock.toml": "",
            "package.json": '{"prisma": "^6.1.0"}',
        },
        ["1_a"],
        WRAPPED,
        None,
    ),
    "prisma, from 7.4": (
        {
            "1_a/migration.sql": TWO,
            "migration_lock.toml": "",
            "package.json": '{"prisma": "7.4.0"}',
        },
        ["1_a"],
        BARE,
        None,
    ),
    "drizzle": (
        {
            "meta/_journal.json": JOURNAL,
            "0001_z.sql": A,
            "0000_a.sql": f"{A}\n--> statement-breakpoint\n{B}",
        },
        ["0001_z", "0000_a"],
        WRAPPED,
        None,
    ),
    "drizzle, from 1.0": (
        {"20260101000000_a/migration.sql": TWO, "20260101000000_a/snapshot.json": "{}"},
        ["20260101000000_a"],
        WRAPPED,
        None,
    ),
    "supabase": (
        {"1_a.sql": f"{TWO}{INDEX};\n{A};"},
        ["1_a"],
        [*WRAPPED, INDEX, A],
        None,
    ),
    "atlas": ({"1_a.sql": TWO, "atlas.sum": ""}, ["1_a"], WRAPPED, None),
    "atlas, opted out": (
        {"1_a.sql": f"-- atlas:txmode none\n\n{TWO}", "atlas.sum": ""},
        ["1_a"],
        BARE,
        None,
    ),
    "node-pg-migrate": (
        {"1_a.sql": f"-- Up Migration\n{TWO}-- Down Migration\n{UNDO}"},
        ["1_a"],
        WRAPPED,
        UNDO,
    ),
    "tern": (
        {
            "001_a.sql": f'{{{{ template "shared/a.sql" . }}}};\n{B};\n{TERN}\n{UNDO}',
            "shared/a.sql": A,
        },
        ["001_a"],
        WRAPPED,
        UNDO,
    ),
    "tern, opted out": ({"001_a.sql": f"---- tern: disable-tx ----\n{TWO}"}, ["001_a"], BARE, None),
}


def drizzle(text):
    return {"20260101000000_a/migration.sql": text, "20260101000000_a/snapshot.json": "{}"}


def changeset(options, text):
    return {"a.sql": f"{LIQUIBASE}--changeset a:1 {options}\n{text}"}


# The tool, the files of one migration, and what is sent.
SENT = {
    "flyway, own commit": ({"V1__a.sql": COMMITS}, REOPENED),
    "flyway, opted in": (
        {"V1__a.sql": INDEX, "V1__a.sql.conf": "executeInTransaction=true"},
        ["BEGIN", INDEX, "COMMIT"],
    ),
    "flyway, Spring's properties": (
        {
            "V1__a.sql": TWO,
            "../application.properties": "spring.flyway.execute-in-transaction=false",
        },
        BARE,
    ),
    "flyway, Spring's YAML": (
        {
            "V1__a.sql": "SELECT ${n};" + INDEX,
            "../application.yml": "name: @project.name@\nspring:\n  flyway:\n    mixed: true\n"
            "    placeholders:\n      n: ${N:1}\n---\nspring.flyway.mixed: false\n",
        },
        [A, INDEX],
    ),
    "flyway, callback": ({"afterEachMigrate.sql": TWO}, WRAPPED),
    "liquibase, own commit": (changeset("", COMMITS), REOPENED),
    "liquibase, brackets": (changeset("(runInTransaction:false dbms:postgresql)", TWO), BARE),
    "liquibase, spaces": (changeset("runInTransaction: false ignore: true", TWO), WRAPPED),
    "liquibase, unknown dbms": (changeset("dbms:${kind}", TWO), WRAPPED),
    "liquibase, ignored lines": (changeset("", f"{A};\n--ignoreLines:2\n{TWO}{B}"), WRAPPED),
    "liquibase, not split": (
        changeset("runInTransaction:false splitStatements:false", f"{INDEX};\n{TWO}"),
        [INDEX, *WRAPPED],
    ),
    "liquibase, delimiter": (
        changeset("runInTransaction:false endDelimiter:/", f"{TWO}/\n{A}\n/"),
        [*WRAPPED, A],
    ),
    "golang-migrate, another suffix": ({"1_a.up.pgsql": TWO}, WRAPPED),
    "golang-migrate, summed by Atlas": (
        {"1_a.up.sql": TWO, "1_a.down.sql": UNDO, "atlas.sum": ""},
        WRAPPED,
    ),
    "goose, one line": (
        {"1_a.sql": f"-- +goose NO TRANSACTION\n-- +goose Up\n{A}; {B}; -- both\n{A};\n{B};"},
        [*WRAPPED, A, B],
    ),
    "goose, block in its own transaction": (
        {
            "1_a.sql": "-- +goose NO TRANSACTION\n-- +goose Up\nBEGIN;\n-- +goose StatementBegin\n"
            f"{FUNCTION};\n{A};\n-- +goose StatementEnd\n{B};\nCOMMIT;\n{INDEX};"
        },
        ["BEGIN", FUNCTION, A, B, "COMMIT", INDEX],
    ),
    "goose, function without a block": (
        {"1_a.sql": f"-- +goose Up\n{FUNCTION};"},
        ["BEGIN", "DO $$ BEGIN\nNULL;", "COMMIT"],
    ),
    "goose, semicolon in a comment": (
        {"1_a.sql": "-- +goose Up\nSELECT -- one;\n1;"},
        ["BEGIN", "SELECT -- one;\n1", "COMMIT"],
    ),
    "sql-migrate, one line": ({"1.sql": f"-- +migrate Up notransaction\n{A}; {B};"}, WRAPPED),
    "drizzle, own commit": (drizzle(COMMITS), REOPENED),
    "drizzle, own commit and breakpoints": (
        drizzle(f"{A};\nCOMMIT;{BREAKPOINT}\n{INDEX};{BREAKPOINT}\nBEGIN;{BREAKPOINT}\n{TWO}"),
        ["BEGIN", A, "COMMIT", INDEX, *WRAPPED],
    ),
    "drizzle, on the breakpoint's line": (drizzle(f"{A}{BREAKPOINT} {B}"), WRAPPED),
    "supabase, opted out": ({"1_a.sql": f"-- pg-delta: transaction=false\n{TWO}"}, BARE),
    "supabase, not on its list": ({"1_a.sql": f"{A};\n{DETACH}"}, ["BEGIN", A, DETACH, "COMMIT"]),
    "supabase, cluster": (
        {"1_a.sql": f"{TWO}CLUSTER t;\n{TWO}"},
        [*WRAPPED, "CLUSTER t", *WRAPPED],
    ),
    "node-pg-migrate, no up marker": (
        {"1_a.sql": f"{A};\n-- Down Migration\n{B};", "package.json": '"node-pg-migrate"'},
        WRAPPED,
    ),
    "tern, other action": (
        {"1_a.sql": 'SELECT {{ env "N" }}', "tern.conf": ""},
        ["BEGIN", "SELECT ${template}", "COMMIT"],
    ),
}
LAYOUTS |= {
    "atlas, txtar": (
        {
            "1_a.sql": f"-- atlas:txtar\n\n-- checks.sql --\n{B};\n-- migration.sql --\n{TWO}"
            f"-- down.sql --\n{UNDO};"
        },
        ["1_a"],
        WRAPPED,
        UNDO,
    ),
    "node-pg-migrate, both kinds of time": (
        {"20200101000000000_a.mts": "", "1700000000000_b.sql": f"-- Up Migration\n{TWO}"},
        ["20200101000000000_a", "1700000000000_b"],
        WRAPPED,
        None,
    ),
}


def history_of(tmp_path, files, tool=None, name=""):
    folder = write(
        tmp_path / ("supabase" if name.startswith("supabase") else "db") / "migrations", files
    )
    return read_histories(folder, tool, {})[0]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_folder_is_read_as_its_tool_reads_it(tmp_path, name, saved):
    files, names, sent, undone = LAYOUTS[name]
    history = history_of(tmp_path, {file: saved(text) for file, text in files.items()}, name=name)
    migrations = by_file(history.migrations)
    assert history.tool.name == name.partition(",")[0]
    assert [migration.name for migration in migrations] == names
    assert [part.sql for part in as_sent(migrations[-1].up)] == sent
    down = migrations[-1].down
    assert (down and ";".join(statement.text for statement in split(down.text))) == undone


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", SENT)
def test_a_file_is_sent_as_its_tool_sends_it(tmp_path, name, saved):
    files, sent = SENT[name]
    history = history_of(tmp_path, {file: saved(text) for file, text in files.items()}, name=name)
    [migration] = history.migrations
    assert history.tool.name == name.partition(",")[0]
    assert [part.sql for part in as_sent(migration.up)] == sent


@pytest.mark.parametrize(
    ("sql", "may_be_whole"),
    [
        ("ALTER TABLE t ALTER a SET NOT NULL, ALTER b SET DATA TYPE int", False),
        ("ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u ON DELETE SET NULL NOT VALID", False),
        (INDEX, False),
        ("ALTER TABLE t ADD CONSTRAINT u UNIQUE USING INDEX u", True),
        ("ALTER TABLE t ALTER a SET STATISTICS 100", True),
        ("ALTER TABLE t ATTACH PARTITION p DEFAULT", True),
        ("CREATE TABLE u (LIKE t INCLUDING ALL)", True),
        ("INSERT INTO t SELECT 1 ON CONFLICT DO NOTHING", True),
        ("SET CONSTRAINTS ALL IMMEDIATE", True),
    ],
)
def test_prisma_may_send_whole_what_its_parser_rejects(tmp_path, sql, may_be_whole):
    files = LAYOUTS["prisma, from 7.4"][0] | {"1_a/migration.sql": sql}
    [migration] = history_of(tmp_path, files).migrations
    assert migration.or_batches == (AS_ONE_QUERY if may_be_whole else None)


def test_supabase_sends_a_file_with_its_own_commit_in_either_way(tmp_path):
    [migration] = history_of(tmp_path, {"1_a.sql": COMMITS}, name="supabase").migrations
    ways = (migration.up, Script(migration.up.text, migration.or_batches))
    assert [[part.sql for part in as_sent(way)] for way in ways] == [[A, "COMMIT", *BARE], REOPENED]


@pytest.mark.parametrize("marker", ["-- migrate:up", "-- +migrate Up"])
@pytest.mark.parametrize(("end", "fails"), [("", True), (B, True), (f"BEGIN;\n{B}", False)])
def test_some_tools_fail_if_the_file_has_ended_their_transaction(tmp_path, marker, end, fails):
    [migration] = history_of(tmp_path, {"1_a.sql": f"{marker}\n{A};\nCOMMIT;\n{end};"}).migrations
    assert ("no_active_sql_transaction" in as_sent(migration.up)[-1].sql) == fails


def test_flyway_s_programs_are_not_passed_over(tmp_path):
    files = {"resources/db/V1__a.sql": A, "resources/db/V2__b.sh": "", "java/db/V3__c.java": ""}
    files["kotlin/dbs/V4__d.kt"] = ""
    [history] = read_histories(write(tmp_path, files) / "resources/db", None, {})
    doubts = [each.doubt and each.doubt.code for each in history.migrations]
    assert doubts == [None, *["migration_in_code"] * 3]


def test_flyway_s_placeholders_are_not_taken_from_our_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYWAY_PLACEHOLDERS_N", "secret")
    assert history_of(tmp_path, {"V1__a.sql": "SELECT ${n}"}).migrations[0].up.text == "SELECT ${n}"


@pytest.mark.parametrize(
    ("recorded", "have_run"),
    [
        ("classpath:db/migrations/v1/a.sql", [False, True, False, False]),
        ("/liquibase/changelog/v1/a.sql", [False, True, False, False]),
        ("a.sql", [True, False, False, False]),
        ("logical", [False, False, False, True]),
    ],
)
def test_liquibase_tells_files_of_one_name_apart(tmp_path, recorded, have_run):
    text = changeset("", A)["a.sql"]
    files = dict.fromkeys(["a.sql", "v1/a.sql", "v2/a.sql"], text)
    files["z.sql"] = text.replace("formatted sql", "formatted sql logicalFilePath:logical")
    history = history_of(tmp_path, files)
    versions = {f"{recorded}::a:1 9:0"}
    assert [history.tool.has_run(each, versions) for each in history.migrations] == have_run


@pytest.mark.parametrize(("value", "has_run"), [("a", True), ("b", False)])
def test_an_edited_changeset_that_runs_on_change_is_still_to_run(tmp_path, value, has_run):
    sql = f"INSERT INTO notes.seen VALUES ('{value}', txid_current());"
    files = changeset("runOnChange:true", f"--comment: hi\n-- plain\n{sql}\n--rollback select 1;")
    history = history_of(tmp_path, files)
    versions = {"a.sql::a:1 9:9f10580204b7bf408ce803ce81038c11"}  # as Liquibase 4.28 wrote it
    assert history.tool.has_run(history.migrations[0], versions) == has_run


@pytest.mark.parametrize(
    ("files", "ignored"),
    [
        ({"V1__a.sql": A, "new/v2__b.sql": B, "V3__c.SQL": B}, ["V3__c.SQL", "v2__b.sql"]),
        ({"1_a/up.sql": A, "1_a/down.sql": B, "2_b/Up.sql": B}, ["Up.sql"]),
        (changeset("", A) | {"b.sql": LIQUIBASE + B}, ["b.sql"]),
    ],
)
def test_each_file_that_does_not_run_is_listed(tmp_path, files, ignored):
    assert [path.name for path in history_of(tmp_path, files).ignored] == ignored


def test_changesets_keep_their_lines(tmp_path):
    [migration] = by_file(history_of(tmp_path, LAYOUTS["liquibase"][0]).migrations)
    assert [statement.line for statement in split(migration.up.text)] == [3, 6]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {"V1__a.sql": A, "V1.0__b.sql": B},
            r"V1.0__b.sql:1 and .*V1__a.sql:1 have the same version",
        ),
        ({"1_a.up.sql": A, "01_b.up.sql": B}, "have the same version, 1"),
        ({"a.sql": f"{LIQUIBASE}--changeset a:1\n--changeset a:1\n"}, r"a.sql:2 and .*a.sql:3"),
        ({"V1__a.sql": A, "application.yml": "flyway: ["}, "application.yml is not valid YAML"),
        ({"create.sql": A}, "such files as create.sql. Name the tool"),
        ({"0001_initial.py": ""}, "rehearsal capture"),
        ({"meta/_journal.json": "[", "a.sql": A}, "not a journal"),
        (
            {"a.sql": LIQUIBASE, "b.xml": "<databaseChangeLog><changeSet/></databaseChangeLog>"},
            "not formatted SQL",
        ),
    ],
)
def test_a_folder_that_cannot_be_read_names_the_file(tmp_path, files, said):
    with pytest.raises(InvalidInput, match=said):
        history_of(tmp_path, files)


def test_a_misnamed_file_is_listed_and_any_files_can_be_run_by_psql(tmp_path):
    files = {"V1__a.sql": A, "V10_b.sql": B, "V9_c.sql": B}
    assert [path.name for path in history_of(tmp_path, files).ignored] == ["V10_b.sql", "V9_c.sql"]
    names = [migration.name for migration in history_of(tmp_path, files, "psql").migrations]
    assert names == ["V1__a", "V9_c", "V10_b"]


def test_one_file_asks_for_its_tool_only_where_that_decides(tmp_path):
    def sent(name, text, tool=None):
        return [
            part.sql
            for part in as_sent(read_file(tmp_path / name, text, None, tool, {}).migration.up)
        ]

    assert sent("1_a.up.sql", TWO) == WRAPPED
    assert sent("up.sql", TWO) == sent("1_a.sql", TWO) == sent("V1__a.sql", TWO, "psql") == BARE
    with pytest.raises(InvalidInput, match="`--tool golang-migrate` or `--tool sqlx`"):
        sent("1_a.up.sql", INDEX)
    assert sent("1_a.up.sql", INDEX, "SQLx") == ["BEGIN", INDEX, "COMMIT"]
    with pytest.raises(InvalidInput, match="no tool flywya. Choose flyway"):
        sent("a.sql", A, "flywya")
