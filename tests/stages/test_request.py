"""A request with a wrong field is refused with that field's name and what the field takes."""

import pytest

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.stages.request.parse import parse_change
from rehearsal_pipeline.workspace.settings import Settings

RENAME = "operation: rename_column\ntable: shop.orders\ncolumn: total\n"
REPLACE = "operation: replace_column\ntable: shop.orders\ncolumn: total\nto: sum\n"
MAPPED = REPLACE + "mapping: shop.keys\n"
COUNTED = REPLACE + "invariants: {n: SELECT 1}\n"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("table: orders", "lacks operation, which must be one of change_type, contract,"),
        ("operation: rename", "replace_column, and not rename."),
        (RENAME + "to:", "to must be text, and is empty."),
        (RENAME + "to: [a]", "to must be text, and not a list."),
        (RENAME + "to: {name: a}", "to must be text, and not nested fields."),
        (RENAME + "to: a\nschema: shop", "Write the table as schema.table."),
        (RENAME + "to: a\nstrategy: fast", "no strategy fast. Choose view or dual_write."),
        (RENAME + "to: a\nstrategy: {a: b}", "strategy must be text, and not nested fields."),
        (RENAME + "to: a\n---\nto: b", "line 5: expected a single document"),
        (RENAME.replace("shop.orders", "shop.") + "to: a", "table must be a name"),
        (REPLACE, "lacks mapping, invariants."),
        (COUNTED + "mapping: [keys]", "mapping must be a table's name, or the fields table, old"),
        (COUNTED + "mapping: {old: a}", "lacks mapping.table."),
        (COUNTED + "mapping: {tabel: a}", "there is no field mapping.tabel. mapping must be"),
        (COUNTED + "mapping: {table: a, table: b}", "mapping gives table twice."),
        (COUNTED + "mapping: &m {table: *m}", "mapping.table must be text, and not nested"),
        (MAPPED + "invariants: SELECT 1", "invariants must be names, each followed by"),
        (MAPPED + "invariants: {}", "invariants must be names, each followed by"),
        (MAPPED + "invariants: {n: {sql: SELECT 1}}", "invariants.n must be text, and not nested"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_wrong_field_in_yaml(text, error):
    with pytest.raises(InvalidInput) as raised:
        parse_change(text, "change.yaml", Settings())
    assert error in str(raised.value)


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("2024", "column must be text. Put 2024 in quotes."),
        ("true", "column must be text. Put true in quotes."),
        ("null", "column must be text, and is empty."),
        ('"a\\u0000"', "column must be text, without NUL"),
        ('"a",', "is not valid JSON at line 1, column"),
    ],
)
def test_a_wrong_value_in_json(value, error):
    text = f'{{"operation": "drop_column", "table": "orders", "column": {value}}}'
    with pytest.raises(InvalidInput) as raised:
        parse_change(text, "change.json", Settings())
    assert error in str(raised.value)


@pytest.mark.parametrize("sql", ["", "ALTER TABLE t DROP a, DROP b", "ALTER TABLE t ADD a int"])
def test_sql_that_is_not_one_column_change_is_a_migration(sql):
    request = parse_change(sql, "some/change.sql", Settings())
    assert (request.operation, request.name, request.up) == ("migration", "change.sql", sql)
