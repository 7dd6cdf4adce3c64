"""Rows that are added in one statement are those that are added one by one, in the same places."""

from support.sandboxes import sandbox_of

from rehearsal_pipeline.rows.populate import populate
from rehearsal_pipeline.rows.row_maker import RowMaker

SOURCE = """CREATE DOMAIN given AS text NOT NULL;
    CREATE TABLE plain (id uuid PRIMARY KEY, name text NOT NULL, day date, n numeric(4, 1));
    CREATE TABLE child (id int GENERATED ALWAYS AS IDENTITY, parent uuid REFERENCES plain);
    CREATE TABLE one_to_one (parent uuid NOT NULL UNIQUE REFERENCES plain);
    CREATE TABLE few (flag boolean UNIQUE);
    CREATE TABLE checked (n int CHECK (n < 5));
    CREATE TABLE of_domain (name given);
    CREATE TABLE by_year (day date); CREATE UNIQUE INDEX ON by_year (date_part('year', day));
    CREATE TABLE tree (id int PRIMARY KEY, above int REFERENCES tree);"""


def rows_in(sandbox):
    tables = [table for table in sandbox.schema.relations.values() if table.is_table]
    with sandbox.brief_copy() as session:
        assert populate(RowMaker(session, sandbox.schema, {"name": ["it's"]}), tables, ()) == []
        return [session.execute(f"SELECT ctid, * FROM {table.quoted}") for table in tables]


def test_both_ways_give_the_same_rows(monkeypatch):
    together, insert = [], RowMaker.insert_together

    def noted(maker, table, numbers):
        together.extend([table.name] * insert(maker, table, numbers))
        return table.name in together

    with sandbox_of(SOURCE) as sandbox:
        monkeypatch.setattr(RowMaker, "insert_together", noted)
        rows = rows_in(sandbox)
        monkeypatch.setattr(RowMaker, "insert_together", lambda *_: False)
        assert rows == rows_in(sandbox)
    assert together == ["plain", "child"]
