"""Queries in source code and in files of named queries, from the folder to the verdict."""

import subprocess

from support.project import check_impact, effects, rename, settings_for

from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.queries import unread_files

SCHEMA = """
    CREATE TABLE orders (id int PRIMARY KEY, total numeric, note text);
    CREATE TABLE carts (id int PRIMARY KEY, total numeric);
"""
RENAME = "ALTER TABLE orders RENAME total TO amount"
STORE = '''
def large(cur):
    cur.execute("""
        SELECT id FROM orders
        WHERE total > %s""")

def filtered(cur, least):
    query = "SELECT id FROM orders WHERE true"
    if least:
        query += " AND total > %s"

def noted(cur, note):
    query = "SELECT id FROM orders WHERE true"
    if note:
        query += f" AND note = '{note}'"

def ordered(cur, column):
    cur.execute(f"SELECT id FROM orders ORDER BY {column}")

def other_table(cur, column):
    cur.execute(f"SELECT total FROM carts ORDER BY {column}")

def any_total(cur, table):
    cur.execute("SELECT total FROM " + table)

def any_id(cur, table):
    cur.execute("SELECT id FROM " + table)

def mismatched(cur, a):
    cur.execute("SELECT " + ("gone" if a else "id") + ", total FROM orders")
'''
SQLC = """-- name: Totals :many
SELECT total FROM orders;

-- name: Notes :many
SELECT note FROM orders;

-- name: Large :many
SELECT id FROM orders
WHERE total > @least;
"""


def project(folder, files):
    for name, text in files.items():
        (folder / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "app" / name).write_text(text)
    return settings_for(folder, SCHEMA).model_copy(update={"queries": ("app",)})


def test_code_is_judged_at_its_lines_and_pieces_only_where_they_may_reach(tmp_path):
    settings = project(tmp_path, {"store.py": STORE})
    proof = check_change(RENAME, settings)
    shown = {c["id"].removeprefix("query:store.py/"): c for c in summary(proof)["consumers"]}
    assert {name: consumer["effect"] for name, consumer in shown.items()} == {
        "large": "breaks",
        "filtered": "breaks",
        "noted": "unaffected",
        "ordered": "unknown",
        "other_table": "unaffected",
        "any_total": "unknown",
        "any_id": "unaffected",
        "mismatched": "unknown",
        "mismatched~2": "breaks",
    }
    assert shown["large"]["location"] == "app/store.py:4"
    assert [use["line"] for use in shown["large"]["uses"]] == [5]
    assert "line 5" in shown["large"]["reason"]
    assert [gap for gap in proof.evidence.gaps if gap.severity != "blind_spot"] == []

    project(tmp_path, {"store.py": f"import os\n{STORE}"})
    assert find_drift(proof, settings).differences == ()
    project(tmp_path, {"store.py": STORE.replace("AND note", "AND total")})
    assert find_drift(proof, settings).differences


def test_a_star_that_gains_a_column_is_unknown_only_where_it_is_read_by_position(tmp_path):
    star = "SELECT * FROM orders"
    files = {
        "scan.go": f'package a\nfunc All() {{ db.QueryRow("{star}").Scan(&a, &b, &c) }}',
        "named.js": f'const all = pool.query("{star}")',
        "sqlc.sql": f"-- name: All :many\n{star};",
    }
    (tmp_path / "up.sql").write_text("ALTER TABLE orders ADD COLUMN paid boolean;")
    proof = check_change(str(tmp_path / "up.sql"), project(tmp_path, files))
    assert {f.id: (f.effect, f.widens) for f in proof.impact.findings} == {
        "query:scan.go/All": ("unknown", False),
        "query:named.js/all": ("unaffected", True),
        "query:sqlc": ("unaffected", False),
    }
    assert proof.verdict == "review_required"


def test_the_named_queries_of_a_file_are_judged_apart_and_patched_together(tmp_path):
    proof = check_change(RENAME, project(tmp_path, {"orders.sql": SQLC}))
    shown = {c["id"]: (c["effect"], c["location"]) for c in summary(proof)["consumers"]}
    assert shown == {
        "query:orders/Totals": ("breaks", "app/orders.sql:2"),
        "query:orders/Notes": ("unaffected", "app/orders.sql:5"),
        "query:orders/Large": ("breaks", "app/orders.sql:8"),
    }
    patch = proof.artifacts["consumers.patch"]
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    patched = (tmp_path / "app/orders.sql").read_text()
    assert (patched.count("amount"), patched.count("-- name:")) == (2, 3)
    assert "SELECT note FROM orders;" in patched


MAY_USE_IT = {
    "models.py": "from django.db import models\nclass Order(models.Model):\n  total = 1",
    "order.rb": "class Order < ApplicationRecord\nend",
    "builder.go": 'package a\nvar q = sq.Select("id").From("orders")',
    "join.go": 'package a\nconst join = " JOIN orders o USING (id)"',
    "filter.go": 'package a\nfunc large(q string) string { return q + " AND total > $1" }',
    "more.go": 'package a\nconst a, b = "SELECT id FROM carts", base + " WHERE total > $1"',
    "Store.java": 'import javax.persistence.*; class S { S q = "SELECT o.total FROM Order o"; }',
    "stream.yaml": "table.include.list: public.orders",
}
CANNOT = {
    "carts.go": 'package a\nconst q = "SELECT total FROM carts"',
    "handler.go": 'package a\n// FROM orders\nfunc f(orders []Order) { log("orders", o.total) }',
    "client.go": 'package a\nvar deletePath = url.JoinPath("orders", id)',
    "page.ts": "const title = 'Select your orders'; show(orders)",
    "en.json": '{"delete": "Delete orders", "total": "Total", "update": "Update from {name}"}',
    "logo.svg": "<svg>orders</svg>",
}


def test_code_that_may_use_the_table_in_another_way_is_missing_evidence(tmp_path, monkeypatch):
    monkeypatch.setattr(unread_files, "MAX_NAMED", 100)
    project(tmp_path, MAY_USE_IT | CANNOT)
    (tmp_path / "app").rename(tmp_path / "queries")
    proof = check_impact(tmp_path, SCHEMA, {"q": "SELECT id FROM orders"}, rename("public.orders"))
    texts = [in_words(gap.text) for gap in proof.evidence.gaps if gap.severity == "missing"]
    named = {name for name in MAY_USE_IT | CANNOT if any(f"queries/{name}" in t for t in texts)}
    assert named == MAY_USE_IT.keys()
    assert all("rehearsal capture" in text for text in texts)
    assert set(effects(proof).values()) == {"unaffected"}
