"""No text overflows a parser's stack. A failure here may end the whole process."""

import json

import pytest
from support.project import ORDERS, check, check_impact, cli, effects

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.sql.code.dialects import read_foreign
from rehearsal_pipeline.sql.files.migration_file import read_migration
from rehearsal_pipeline.sql.nesting import is_too_deep
from rehearsal_pipeline.sql.queries.outline import outline_foreign, outline_script
from rehearsal_pipeline.sql.syntax import TooDeep, parse
from rehearsal_pipeline.stages.evidence.queries.query_log import unread_statements
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.settings import Settings

# PostgreSQL's grammar takes any number of each, and nests every one.
LINKS = [
    "+1",
    "::int",
    " ISNULL",
    " IS TRUE",
    " IN (1)",
    ' COLLATE "C"',
    " AT TIME ZONE z",
    " @> b",
    " ? b",
    " <=> b",
    " << b",
    " OPERATOR(s.=) b",
    " = ANY (b)",
    " BETWEEN 1 AND 2 IS TRUE",
    " + t.and",
    " + t.end",
    " + (SELECT 1 AS end)",
    " + (SELECT 1 AS case)",
    " UNION SELECT 1",
]
DEEP = "total" + "+1" * 100_000


@pytest.mark.parametrize("link", LINKS)
def test_no_parser_is_given_an_endless_chain(link):
    assert parse("SELECT a" + link * 5)
    sql = "SELECT a" + link * 50_000
    with pytest.raises(TooDeep):
        parse(sql)
    assert read_foreign(sql, "snowflake", "t", "a", "b") == "unclear"
    assert outline_foreign(sql) is None


@pytest.mark.parametrize("link", ["[1]", ".b", " AND f(1, 2)", " DIV b"])
def test_nor_is_sqlglot_given_one_that_only_it_nests(link):
    def reading(links):
        return read_foreign(f"SELECT 1 FROM t WHERE x{link * links}", "snowflake", "t", "a", "c")

    assert (reading(5), reading(100_000)) == ("clear", "unclear")


def test_a_long_list_in_another_dialect_is_read():
    sql = f"SELECT x FROM t WHERE x IN ({', '.join(['1'] * 5000)})"
    assert read_foreign(sql, "snowflake", "t", "a", "c") == "clear"


def test_levels_add_up_across_brackets_and_within_a_rule():
    stairs = "(" * 300 + "a" + ("+1" * 300 + ")") * 300
    assert is_too_deep(f"CREATE RULE r AS ON INSERT TO t DO (SELECT {stairs}; SELECT 1)")


def test_a_wide_table_and_many_tests_are_not_deep():
    columns = ", ".join(f"c{n} int NOT NULL CHECK (c{n} IN (1, 2))" for n in range(1000))
    tests = " OR ".join(["a NOT BETWEEN 1 AND 2 AND b IS DISTINCT FROM c"] * 1000)
    assert parse(f"CREATE TABLE t ({columns})")
    assert parse(f"SELECT {tests}")


def test_a_logged_statement_counts_as_unread_and_a_body_is_passed_over():
    logged = f"EXPLAIN SELECT 'secret', total{'+7' * 30_000} FROM orders"
    assert unread_statements(QueryLog({logged: 1})) == [logged]
    assert [o.error for o in outline_script(f"DO $$ BEGIN PERFORM {DEEP[:60_001]}; END $$")] == [
        None,
        None,
    ]


def test_a_migration_that_is_too_deep_is_refused_with_status_2(shop):
    (shop.root / "deep.sql").write_text(
        f"\nALTER TABLE shop.orders ALTER total TYPE int USING {DEEP}"
    )
    done = cli(shop.root, "check", "deep.sql")
    assert (done.returncode, done.stdout) == (2, "")
    assert "line 2 is nested more deeply than the limit of 400" in done.stderr


def test_so_are_a_request_s_field_and_a_down_section():
    fields = {"operation": "change_type", "table": "t", "column": "total", "to": "int"}
    with pytest.raises(InvalidInput, match="using is nested more deeply"):
        parse_change(json.dumps(fields | {"using": DEEP[:60_001]}), "request.json", Settings())
    with pytest.raises(InvalidInput, match="line 4 is nested more deeply"):
        read_migration(f"-- migrate:up\nSELECT 1;\n-- migrate:down\nSELECT {DEEP}")


def test_what_is_too_deep_in_a_source_counts_only_if_it_reaches_the_change(tmp_path):
    def objects(name, table):
        deep = f"SELECT total{'+1' * 10_000} AS n FROM {table}"
        return f"""CREATE VIEW shop.{name} AS {deep};
            CREATE FUNCTION shop.{name}() RETURNS numeric LANGUAGE plpgsql
                AS $$ BEGIN RETURN ({deep}); END $$;"""

    schema = ORDERS + "CREATE TABLE shop.other (total numeric);" + objects("far", "shop.other")
    queries = {"spared": "SELECT id FROM shop.orders"}
    assert check(tmp_path, schema, queries).state == "verified"
    found = effects(check_impact(tmp_path, schema + objects("near", "shop.orders"), queries))
    assert {found["view:shop.near"], found["function:shop.near"]} <= {"unknown", "breaks"}


def test_a_using_that_is_long_and_not_deep_is_refused_too():
    with pytest.raises(InvalidInput, match="USING is longer than the limit of 64 KiB"):
        parse_change(
            f"ALTER TABLE t ALTER n TYPE bool USING {'n > 0 AND ' * 7000} true", "m.sql", Settings()
        )
