"""A dbt project beside a whole migration, built by the real dbt."""

from support.dbt_projects import SOURCE, write_project
from support.migration_cases import effects_in
from support.project import settings_for

from rehearsal_pipeline.pipeline.check import check_change

SCHEMA = """
CREATE SCHEMA shop;
CREATE TABLE shop.orders (id int PRIMARY KEY, total numeric(10, 2), note text, status text);
CREATE TABLE shop.carts (id int PRIMARY KEY, size int);
CREATE TABLE shop.visits (id int PRIMARY KEY);
CREATE FUNCTION shop.doubled(int) RETURNS int LANGUAGE sql AS 'SELECT $1 * 2';
"""
MODELS = {
    "totals": f"SELECT id, total FROM {SOURCE}",
    "after_totals": "SELECT id FROM {{ ref('totals') }}",
    "notes": f"SELECT id, note FROM {SOURCE}",
    "statuses": f"SELECT id, status FROM {SOURCE}",
    "carts": "SELECT id, size FROM shop.carts",
    "doubles": "SELECT shop.doubled(id) AS twice FROM shop.visits",
    "visits": "SELECT id FROM shop.visits",
}


def checked(folder, up):
    write_project(folder, MODELS)
    (folder / "m.sql").write_text(up)
    proof = check_change(str(folder / "m.sql"), settings_for(folder, SCHEMA, None, dbt="dbt"))
    effects = effects_in(proof).items()
    return proof, {n[4:]: e for n, e in effects if n.startswith("dbt:") and e != "unaffected"}


def test_each_change_of_a_file_is_judged(tmp_path):
    proof, affected = checked(
        tmp_path,
        """
        ALTER TABLE shop.orders RENAME total TO amount;
        ALTER TABLE shop.orders DROP note;
        ALTER TABLE shop.carts RENAME TO baskets;
        CREATE OR REPLACE FUNCTION shop.doubled(int) RETURNS int LANGUAGE sql AS 'SELECT $1 * 3';
        """,
    )
    assert proof.state == "blocked"
    assert affected == {
        "totals": "breaks",
        "after_totals": "breaks",
        "notes": "breaks",
        "carts": "breaks",
        "doubles": "changes",
    }


def test_a_migration_that_only_adds_harms_no_model(tmp_path):
    proof, affected = checked(tmp_path, "ALTER TABLE shop.orders ADD n int; CREATE TABLE t ();")
    assert (proof.state, affected) == ("verified", {})
