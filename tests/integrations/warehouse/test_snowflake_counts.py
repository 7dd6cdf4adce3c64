"""What is counted. The expected numbers follow Snowflake's documented casts."""

import pytest
from support.loopback_snowflake import settings_table

from rehearsal_pipeline.warehouse.conversions import StoredColumn, conditions_for
from rehearsal_pipeline.warehouse.counting import Question, count_column
from rehearsal_pipeline.warehouse.settings import SnowflakeSettings

SETTINGS = SnowflakeSettings(**settings_table(tables=["*.*.*"]))
NINES = "9" * 37


def count(snowflake, old, values, new, **more):
    rows = ", ".join(f"('{value}')" for value in values)
    snowflake.run(
        f"CREATE OR REPLACE TABLE sales.shop.t (c {old})",
        f"INSERT INTO sales.shop.t VALUES (NULL){', ' if rows else ''}{rows}",
    )
    return count_column(SETTINGS, Question("sales", "shop", "t", "c", new, **more))


@pytest.mark.parametrize(
    ("old", "new", "exact", "failing", "lossy"),
    [
        # 99.95 rounds to 100.0, which has a digit too many.
        (
            "NUMBER(9,2)",
            "numeric(3, 1)",
            ["99.9", "0"],
            ["99.95", "-100"],
            ["99.94", "-.01", ".55"],
        ),
        # Every integer type is NUMBER(38, 0), and so is NUMERIC alone.
        ("NUMBER(20,2)", "smallint", ["3000000000"], [], ["1.5"]),
        ("NUMBER(20,2)", "NUMERIC", ["2"], [], ["1.5"]),
        ("NUMBER(38,1)", "decimal(38,2)", ["12"], [NINES], []),
        ("FLOAT", "number(4,2)", ["0.1", "99.99"], ["100", "nan", "inf", "1e300"], ["0.125"]),
        ("VARCHAR", "integer", ["7", "7.00", "1.5e3"], ["x", "", "1,5"], ["1.5", "15e-1"]),
        ("VARCHAR", "numeric(38,2)", ["1.250"], [NINES], ["1.251", "1.25000000000000000001"]),
        ("NUMBER(38,1)", "real", ["9007199254740992", "7"], [], ["9007199254740993", NINES]),
        ("NUMBER(38,25)", "double precision", ["0.1"], [], ["0.1234567890123456789012"]),
        ("VARCHAR", "varchar(3)", ["abc", "äöü"], ["abcd"], []),
        ("VARCHAR", "character varying(3)", ["abc"], ["abcd"], []),
        ("NUMBER(20,2)", "int8", ["2"], [], ["1.5"]),
        ("VARCHAR", "char", ["a"], ["ab"], []),
        ("NUMBER(9,0)", "varchar(3)", ["999"], ["-999"], []),
        ("NUMBER(9,2)", "text", ["1.25"], [], []),
        ("VARCHAR", "boolean", ["true", "0"], ["maybe"], []),
        ("NUMBER(9,0)", "boolean", ["0", "1"], [], ["2"]),
        ("VARCHAR", "date", ["2024-02-29"], ["2023-02-29", "soon"], ["2024-01-01 10:00:00"]),
        ("TIMESTAMP_NTZ", "date", ["2024-01-01 00:00:00"], [], ["2024-01-01 00:00:01"]),
        ("DATE", "timestamp", ["2024-01-01"], [], []),
    ],
)
def test_values_that_fail_or_lose_precision_are_counted(snowflake, old, new, exact, failing, lossy):
    values = [*exact, *failing, *lossy]
    counts = count(snowflake, old, values, new)
    assert (counts.rows, counts.nulls, counts.not_counted) == (len(values) + 1, 1, None)
    assert (counts.failing, counts.lossy) == (len(failing), len(lossy))
    # DuckDB would take any type in TRY_CAST, where Snowflake takes only a string.
    assert old == "VARCHAR" or 'TRY_CAST("C"' not in snowflake.statements[-1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("VARCHAR", "uuid"),
        ("VARCHAR", "numeric(50, 2)"),
        ("VARCHAR", "integer(3)"),
        ("VARCHAR", 'text COLLATE "C"'),
        ("VARCHAR", "date) FROM sales.shop.orders --"),
        ("VARIANT", "integer"),
        ("FLOAT", "text"),
        ("TIMESTAMP_TZ", "date"),
    ],
)
def test_a_conversion_that_cannot_be_expressed_is_not_counted_as_zero(snowflake, old, new):
    counts = count(snowflake, old, [], new)
    assert (counts.rows, counts.nulls, counts.failing, counts.lossy) == (1, 1, None, None)
    assert counts.not_counted.code == "snowflake_no_conversion"


def test_using_is_not_counted_as_the_plain_cast(snowflake):
    counts = count(snowflake, "VARCHAR", ["x"], "integer", has_using=True)
    assert (counts.rows, counts.failing, counts.lossy) == (2, None, None)
    assert counts.not_counted.code == "snowflake_using"


@pytest.mark.parametrize(("new", "value"), [("float", "1.5"), ("timestamp", "2024-01-01 10:00:00")])
def test_failures_are_counted_where_a_loss_cannot_be(snowflake, new, value):
    counts = count(snowflake, "VARCHAR", [value, "x"], new)
    assert (counts.failing, counts.lossy, counts.not_counted.code) == (1, None, "snowflake_no_loss")


def test_a_collated_column_is_given_to_no_regular_expression():
    assert conditions_for(StoredColumn('"C"', "TEXT", collation="en-ci"), "integer").lossy is None


@pytest.mark.parametrize("name", ["Mixed Case", "select", 'a") FROM x; --', "100%s ?", "back\\"])
def test_a_name_stays_a_name(snowflake, name):
    quoted = '"' + name.replace('"', '""') + '"'
    snowflake.run(
        f"CREATE OR REPLACE TABLE sales.shop.{quoted} ({quoted} INT)",
        f"INSERT INTO sales.shop.{quoted} VALUES (1), (100), (NULL)",
    )
    question = Question("sales", "shop", name.lower(), name.lower(), "numeric(2)")
    counts = count_column(SETTINGS, question)
    assert (counts.table, counts.column) == (f"SALES.SHOP.{name}", name)
    assert (counts.rows, counts.nulls, counts.failing) == (3, 1, 1)


@pytest.mark.parametrize(
    "names",
    [
        ("sales", "shop", "orders", "gone"),
        ("sales", "shop", "orders' OR ''='", "total"),
        ("gone", "shop", "orders", "total"),
    ],
)
def test_what_does_not_exist_is_not_counted(snowflake, names):
    counts = count_column(SETTINGS, Question(*names))
    assert (counts.rows, counts.not_counted.code) == (None, "snowflake_hidden")


def test_names_that_differ_only_in_case_are_not_guessed_between(snowflake):
    # DuckDB takes ASCII names that differ in case for the same.
    snowflake.run('CREATE OR REPLACE TABLE sales.shop.t ("É" INT, "é" INT)')
    counts = count_column(SETTINGS, Question("sales", "shop", "t", "é"))
    assert (counts.rows, counts.not_counted.code) == (None, "snowflake_ambiguous")
