"""How each tool's folder is read: the tool, the order, the down scripts and the transactions."""

import json

import pytest
from support.repositories import write

from rehearsal_pipeline.migration_tools.folder import by_file, read_histories
from rehearsal_pipeline.migration_tools.single_file import read_file
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql.files.sending import as_sent
from rehearsal_pipeline.sql.script import split

A, B, UNDO = "SELECT 1", "SELECT 2", "SELECT 3"
TWO, INDEX = f"{A};\n{B};\n", "CREATE INDEX CONCURRENTLY ON t (a)"
WRAPPED, BARE = ["BEGIN", A, B, "COMMIT"], [A, B]
LIQUIBASE = "--liquibase formatted sql\n"
JOURNAL = json.dumps({"entries": [{"tag": "0001_z", "when": 1}, {"tag": "0000_a", "when": 2}]})
TERN = "---- create above / drop below ----"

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
        [*WRAPPED, INDEX, "BEGIN", A, "COMMIT"],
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


def history_of(tmp_path, files, tool=None, name=""):
    folder = write(tmp_path / ("supabase" if name == "supabase" else "db") / "migrations", files)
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
