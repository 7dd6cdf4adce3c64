"""Requests and SQL text, as people really write them."""

import re
from unittest.mock import patch

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from support.project import rename

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.sql import names, script
from rehearsal_pipeline.sql.code.plpgsql import read_plpgsql
from rehearsal_pipeline.sql.files.migration_file import read_migration
from rehearsal_pipeline.sql.syntax import Unreadable, parse
from rehearsal_pipeline.sql.tokens import tokenize
from rehearsal_pipeline.stages.request.parse import MAX_REQUEST_BYTES, read_change
from rehearsal_pipeline.workspace.settings import Settings

RENAME = "ALTER TABLE shop.orders RENAME total TO grand_total"
DROP = "ALTER TABLE t DROP a"
KEYWORDS = "begin end if then loop for in ; x := ( ) case when declare exception into fetch open 'a"
YAML = "operation: rename_column\ntable: shop.orders\ncolumn: total\nto: grand_total\n"


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_change(str(tmp_path / name), Settings())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.yaml", "\ufeff---\r\n# why\r\n\r\n" + YAML.replace("\n", "  \r\n")),
        ("c.YML", YAML.replace("operation: rename_column", "Operation: RENAME_COLUMN")),
        ("c.yaml", YAML.replace("shop.orders", """'"shop"."orders"'""")),
        (
            "c.json",
            '{\n\t"operation": "rename_column",\n\t"table": "shop.orders",'
            '"column": "total", "to": "grand_total"}',
        ),
        (
            "c.sql",
            '\ufeff-- why\r\nalter table if exists SHOP.Orders\r\n  rename "total" to Grand_Total',
        ),
        ("c.sql", f"-- +goose Up\r\n{RENAME};\r\n-- +goose Down\r\n{DROP};"),
        ("c.sql", f"\ufeff-- migrate:up transaction:false\n{RENAME}\n-- migrate:down\n{DROP}"),
        ("c.sql", f"-- +migrate Down\n{DROP}\n-- +migrate Up\n{RENAME}"),
        ("c.sql", f"/*\n  Warnings: it's unsafe;\n*/\n-- AlterTable\n{RENAME};"),
        ("c.sql", f"\\set ON_ERROR_STOP on\n\\echo it's time\nSTART TRANSACTION; {RENAME}; END"),
        (
            "c.sql",
            f"BEGIN;\n-- Running upgrade a1 -> b2\n{RENAME};\nUPDATE alembic_version SET "
            "version_num='b2' WHERE alembic_version.version_num = 'a1';\nCOMMIT;",
        ),
        ("set the name.sql", RENAME),
        ("c.yaml", YAML.replace("\n", "\r\n").encode("utf-16")),
        (
            "c.sql",
            f"\ufeff-- +goose Up\r\n{RENAME}\r\n-- +goose Down\r\n{DROP}".encode("utf-16-be"),
        ),
    ],
)
def test_every_spelling_gives_the_same_request(tmp_path, name, content):
    assert read(tmp_path, name, content) == rename()


@pytest.mark.parametrize("name", ["on", "no", "2024", "null", "1e3"])
def test_yaml_does_not_turn_a_name_into_something_else(tmp_path, name):
    assert read(tmp_path, "c.yaml", YAML.replace("grand_total", name)).to == name


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yaml", YAML + "to: other\n", "gives to twice"),
        ("c.yaml", YAML.replace("column:", "colum:"), "no field colum. Expected: column"),
        ("c.yaml", YAML.replace("to: grand_total\n", ""), "lacks to"),
        ("c.yaml", YAML.replace("grand_total", "[a, b]"), "to must be text"),
        ("c.yaml", YAML.replace("rename_column", "drop_table"), "operation must be one of"),
        ("c.yaml", "", "not a request"),
        ("c.yaml", "[" * 5000, "cannot be read"),
        ("c.yaml", f"# K\xf6ln\n{YAML}".encode("latin-1"), "not UTF-8"),
        ("c.yaml", YAML.encode("utf-16")[:-1], "not UTF-8"),
        ("c.yaml", YAML + "#" * MAX_REQUEST_BYTES, "larger than the limit"),
        ("c.json", "[]", "not a request"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_names_its_cause(tmp_path, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, name, content)


def test_actions_come_in_the_order_in_which_postgresql_runs_them():
    [part] = read_migration(
        'ALTER TABLE IF EXISTS ONLY s."a,b"\nADD a int,\nALTER b TYPE numeric(9, 2) USING f(b, 1),'
        "\nDROP a, ALTER b SET DEFAULT 1, ALTER b DROP DEFAULT"
    )
    assert [(part.line_of(a), a.sql.split("\n")[1]) for a in part.actions] == [
        (4, "DROP a"),
        (4, "ALTER b DROP DEFAULT"),
        (3, "ALTER b TYPE numeric(9, 2) USING f(b, 1)"),
        (2, "ADD a int"),
        (4, "ALTER b SET DEFAULT 1"),
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE USER u ENCRYPTED PASSWORD $$secret$$",
        "ALTER ROLE u SET app.key TO secret",
        "SET app.key TO secret",
        'INSERT INTO t VALUES ("secret")',
        "UPDATE t SET a = secret",
        "ALTER TABLE t ALTER a SET DEFAULT 'secret'",
        "\\connect postgresql://u:secret@h/d",
        "secret\t12",
    ],
)
def test_a_listed_statement_shows_no_value(sql):
    [part] = read_migration(sql)
    assert part.headline
    assert "secret" not in part.headline.lower()


def test_a_script_is_split_as_psql_splits_it():
    statements = [
        "\\restrict it's",
        "SELECT ';', E'\\';', \"a;b\", $x$ ; $$ $x$ /* ; /* ; */ ; */ + 1",
        "CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)",
        "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
        "COPY t FROM stdin",
    ]
    text = statements[0] + "\n" + ";; -- ;\n".join(statements[1:]) + ";\nit's; data\n\\.\nSELECT 2"
    found = list(script.split(text))
    assert [statement.text for statement in found] == [*statements, "SELECT 2"]
    assert (found[4].copy_data, found[5].line) == ("it's; data\n", 8)


@seed(1)
@settings(max_examples=300, database=None, deadline=None)
@given(
    st.text(
        st.sampled_from("aZé_ 1\"'\\$;-\n/*%rehsl") | st.characters(codec="utf-8", min_codepoint=1),
        min_size=1,
        max_size=15,
    )
)
def test_any_text_survives_quoting_as_postgresql_reads_it(text):
    sql = f"SELECT {names.literal(text)} AS {names.spell(text)}, "
    sql += f"{names.dollar_quote(text)} {names.comment(text)}"
    first, second = (item.res_target for item in parse(sql).target_list)
    assert (first.name, first.val.a_const.sval.sval, second.val.a_const.sval.sval) == (text,) * 3
    assert [t.value for t in tokenize(sql) if t.kind == "string"] == [text, text]
    assert tokenize(sql)[3].name == text


@seed(1)
@settings(max_examples=300, database=None, deadline=None)
@given(st.lists(st.sampled_from(KEYWORDS.split()), max_size=14))
def test_a_damaged_body_is_unreadable_and_never_a_crash(words):
    text = "begin " + " ".join(words)
    try:
        body = read_plpgsql(text, ())
    except Unreadable:
        return
    assert all(0 <= fragment.start <= len(text) for fragment in body.fragments)


PIECES = [*"();,'\"\n \\$é", "a", "e'", "'a'", "--", "/*", "*/", "begin atomic ", "copy from stdin"]


@settings(max_examples=1000, database=None, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*PIECES, *["a", " ", ";", "(a)"] * 4]), max_size=16).map("".join))
def test_a_script_is_split_alike_with_and_without_tokens(text):
    quickly = list(script.split(text))
    with patch.object(script, "_NOT_PLAIN", re.compile("")):
        assert list(script.split(text)) == quickly
