import subprocess

import yaml
from support import ORDERS, check, findings, needs_git

ROWS = "INSERT INTO shop.orders (total, note) VALUES (5, 'total'), (9, NULL);"


def git_apply(folder, patch):
    subprocess.run(["git", "apply", "-"], cwd=folder, input=patch.encode(), check=True)


def test_a_patch_keeps_comments_layout_literals_and_labels(tmp_path):
    query = """-- the total, größe
select  ID,   o.TOTAL /* total */ , 'total' as kind, total::text
  from shop.orders o   where "total" > 1 and note = 'total';
"""
    assert findings(check(tmp_path, ORDERS + ROWS, {"q": query}))["query:q"].patched_sql == (
        """-- the total, größe
select  ID,   o.grand_total AS TOTAL /* total */ , 'total' as kind, grand_total::text AS total
  from shop.orders o   where "grand_total" > 1 and note = 'total';
"""
    )


def test_what_cannot_be_proven_is_not_offered_and_says_why(tmp_path):
    schema = f"""{ORDERS} {ROWS} ALTER TABLE shop.orders ALTER total SET DEFAULT 1;
        CREATE TABLE shop.carts (total int);
        CREATE FUNCTION shop.dynamic() RETURNS void LANGUAGE plpgsql
            AS $$ BEGIN EXECUTE 'SELECT total FROM shop.orders'; END $$;
        CREATE FUNCTION shop.shared() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.total := abs(NEW.total); RETURN NEW; END $$;
        CREATE TRIGGER t BEFORE INSERT ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.shared();
        CREATE TRIGGER t BEFORE INSERT ON shop.carts FOR EACH ROW EXECUTE FUNCTION shop.shared();"""
    queries = {
        "default": "UPDATE shop.orders SET total = DEFAULT",
        "copy": "COPY shop.orders (total) TO STDOUT",
        "header": "COPY shop.orders TO STDOUT (FORMAT csv, HEADER)",
        "both": "SELECT total, shop.dynamic() FROM shop.orders",
    }
    found = findings(check(tmp_path, schema, queries))
    offered = {
        name: (bool(f.patched_sql), bool(f.view_sql)) for name, f in found.items() if f.patch_note
    }
    assert offered == {
        "function:shop.dynamic": (False, False),
        "function:shop.shared": (False, False),
        "query:both": (False, False),
        "query:header": (False, False),
        "query:copy": (True, False),
        "query:default": (True, False),
    }
    assert "writes NULL" in found["query:default"].patch_note
    assert "other tables" in found["function:shop.shared"].patch_note


@needs_git
def test_the_patch_applies_and_works_before_and_after_the_rename(tmp_path, database):
    function = """CREATE FUNCTION shop.largest() RETURNS int LANGUAGE plpgsql
        AS $$ BEGIN RETURN (SELECT max(total) FROM shop.orders); END $$;"""
    queries = {
        "star": "SELECT * FROM shop.orders ORDER BY id",
        "from windows": "\ufeff-- Windows\r\nSELECT total\r\nFROM shop.orders ORDER BY 1;\r\n",
        "größe": "SELECT sum(total) FROM shop.orders;\n",
    }
    proof = check(tmp_path, ORDERS + ROWS + function, queries)
    database.execute(ORDERS + ROWS + function)

    def results():
        texts = [path.read_text("utf-8-sig") for path in sorted(tmp_path.glob("queries/*"))]
        with database.connect() as connection:
            cursors = [connection.execute(text) for text in [*texts, "SELECT shop.largest()"]]
            return [([column.name for column in c.description], c.fetchall()) for c in cursors]

    before = results()
    git_apply(tmp_path, proof.artifacts["consumers.patch"])
    database.execute(proof.artifacts["migration.sql"])
    database.execute((tmp_path / "rehearsal/functions/shop.largest.sql").read_text())
    assert results() == before
    database.execute(proof.packet.plain_statement)
    assert results() == before
    assert (tmp_path / "queries/from windows.sql").read_bytes().count(b"\r\n") == 3


@needs_git
def test_the_dbt_patch_adds_a_model_whose_contract_lists_its_columns(tmp_path):
    git_apply(tmp_path, check(tmp_path, ORDERS).artifacts["dbt.patch"])
    [properties] = tmp_path.glob("models/rehearsal/*.yml")
    [model] = yaml.safe_load(properties.read_text())["models"]
    assert [column["name"] for column in model["columns"]] == [
        "id",
        "status",
        "total",
        "note",
        "grand_total",
    ]
    assert '"grand_total"' in properties.with_suffix(".sql").read_text()
    assert len(list(tmp_path.glob("tests/rehearsal/*.sql"))) == 2
