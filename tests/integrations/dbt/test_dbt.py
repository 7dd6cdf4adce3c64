"""dbt projects as consumers, built by the real dbt."""

import json
import shutil
from pathlib import Path

import pytest
from support.dbt_projects import SOURCE, dbt_build, git_apply, write_project
from support.project import (
    DATA,
    ORDERS,
    check,
    deploy,
    effects,
    failures_of,
    findings,
    needs_git,
    request,
    settings_for,
)

from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.impact import measure_impact
from rehearsal_pipeline.stages.packet.compile import plan_packet

STYLES = DATA / "dbt_styles"


def of_dbt(proof):
    return {n.removeprefix("dbt:"): e for n, e in effects(proof).items() if n.startswith("dbt:")}


@pytest.fixture(scope="module")
def styles(tmp_path_factory):
    folder = Path(shutil.copytree(STYLES, tmp_path_factory.mktemp("dbt") / "styles"))
    return check(folder, None, source=("schema.sql",), dbt="dbt")


def test_models_in_many_styles_are_judged(styles):
    assert styles.state == "verified"
    assert of_dbt(styles) == {
        "after_star": "breaks",
        "beside_star": "unaffected",
        "branch_in_macro": "unknown",
        "by_macro": "breaks",
        "by_target": "breaks",
        "by_variable": "breaks",
        "clocked": "unaffected",
        "enabled_in_prod": "unknown",
        "enabled_in_prod_harmless": "unaffected",
        "fleeting": "breaks",
        "growing": "changes",
        "growing_later": "breaks",
        "growing_whole": "changes",
        "hard_coded": "breaks",
        "history": "breaks",
        "introspected": "changes",
        "labelled": "breaks",
        "never_negative": "breaks",
        "no_rows": "changes",
        "not_null_labelled_label": "breaks",
        "only_in_prod": "unknown",
        "read_in_prod": "unknown",
        "source_not_null_app_purchases_total": "breaks",
        "star": "changes",
        "star_cte": "breaks",
        "through_view": "unaffected",
    }
    found = findings(styles)
    assert [name for name in found if found[name].needs_full_refresh] == ["dbt:growing"]
    assert found["dbt:labelled"].mended_by == ("dbt:fleeting",)
    assert "No patch" in found["dbt:by_variable"].patch_note
    assert not found["dbt:by_target"].edits  # in production it may be another table
    ran = set(styles.plan_notes.patches_run)
    assert "dbt:star" in ran and "dbt:no_rows" not in ran


@needs_git
def test_with_both_patches_they_build_the_same_rows_before_and_after_the_rename(
    styles, tmp_path, database
):
    project = Path(shutil.copytree(STYLES / "dbt", tmp_path / "dbt"))
    database.execute((STYLES / "schema.sql").read_text())
    steady = ("--exclude", "by_variable", "by_target", "clocked")
    original = dbt_build(project, database, *steady)
    deploy(database, styles, "migration")
    git_apply(project, styles.artifacts["consumers.patch"], styles.artifacts["dbt.patch"])
    assert original.items() <= dbt_build(project, database, *steady).items()
    database.execute("ALTER TABLE shop.orders RENAME total TO grand_total")
    assert original.items() <= dbt_build(project, database, *steady).items()
    assert (project / "transform/fleeting.sql").read_bytes() == (
        b"{{ config(materialized='ephemeral') }}\r\n-- Saved on Windows.\r\n"
        b"SELECT id, status, grand_total AS total\r\nFROM {{source('app', 'orders_compat')}}\r\n"
    )


def test_duckdb_builds_from_a_seed_and_reaches_no_file_profile_or_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_TOKEN", "from the environment")
    (tmp_path / "outside.csv").write_text("id\n1\n")
    theirs = {"type": "duckdb", "path": str(tmp_path / "theirs.duckdb"), "token": "in the profile"}
    orders = "{{ ref('orders') }}"
    write_project(
        tmp_path,
        {
            "own_syntax": f"select * exclude (note), total // 2 as half from {orders}",
            "others": f"select id, '{{{{ env_var('WAREHOUSE_TOKEN', '') }}}}' as t from {orders}",
            "file": f"select id from {orders} join '{tmp_path / 'outside.csv'}' using (id)",
        },
        no_source=("models/sources.yml", ""),
        seed=("seeds/orders.csv", "id,status,total,note\n1,new,5,a seeded value\n"),
        profile=("profiles.yml", json.dumps({"sample": {"outputs": {"dev": theirs}}})),
        python=(
            "models/coded.py",
            f"def model(dbt, session):\n    open('{tmp_path / 'ran'}', 'w')\n"
            "    return dbt.ref('orders')\n",
        ),
    )
    change = request("rename_column", to="grand_total")
    with collect_evidence(change, settings_for(tmp_path, ORDERS, dbt="dbt")) as found:
        impact, _ = measure_impact(found.operation, found.evidence, found.notes)
        plan = plan_packet(found.operation, found.evidence, impact)[0].plan
        stored = found.experiment.sandbox.snapshot.canonical().decode()
        built = found.operation.dbt.baseline.nodes["model.sample.others"]
        assert {row[1] for row in built.rows} == {""}
        with pytest.raises(Tampered, match="dbt project"):
            facts = found.evidence.dbt.model_copy(update={"code": {}})
            measure_impact(
                found.operation, found.evidence.model_copy(update={"dbt": facts}), found.notes
            )
    judged = {
        f.id: (f.effect, [edit.path for edit in plan.patch_of(f.id).edits]) for f in impact.findings
    }
    assert judged == {
        "dbt:coded": ("unknown", []),
        "dbt:file": ("unknown", []),
        "dbt:orders": ("breaks", []),
        "dbt:others": ("unaffected", []),
        "dbt:own_syntax": (
            "breaks",
            ["models/own_syntax.sql", "models/rehearsal/orders_as_before.sql"],
        ),
    }
    assert "in the profile" not in stored and "a seeded value" not in stored
    assert not {"theirs.duckdb", "ran"} & {path.name for path in tmp_path.iterdir()}
    assert not (tmp_path / "dbt" / "target").exists()


def test_a_change_of_type_is_followed_through_models_whose_rows_do_not_show_it(tmp_path):
    sources = "sources:\n  - name: shop\n    tables:\n      - name: orders\n        config:\n"
    write_project(
        tmp_path,
        {
            "staged": f"select id, total from {SOURCE}",
            "halved": "select id from {{ ref('staged') }} where total / 2 = 500",
            "holding": f"with orders as (select * from {SOURCE}) select id from orders",
            "counted": "select count(*) as orders from {{ ref('staged') }}",
        },
        fresh=(
            "models/sources.yml",
            f"{sources}          loaded_at_field: to_timestamp(total >> 1)\n",
        ),
    )
    schema = f"{ORDERS} INSERT INTO shop.orders (total) VALUES (4), (8);"
    proof = check(tmp_path, schema, request=request("change_type", to="numeric"), dbt="dbt")
    assert proof.state == "verified"
    assert of_dbt(proof) == {
        "staged": "changes",
        "halved": "changes",
        "holding": "unknown",
        "counted": "unaffected",
        "freshness.shop.orders": "breaks",
    }
    assert "total::integer" in findings(proof)["dbt:staged"].edits[0].after


def test_the_invariants_become_tests_and_each_dbt_check_can_fail(tmp_path):
    schema = """
        CREATE SCHEMA shop;
        CREATE TABLE shop.keys (shopper text PRIMARY KEY, customer text);
        CREATE TABLE shop.orders (id serial, customer text, shopper text);
        CREATE VIEW shop.buyers AS SELECT DISTINCT customer FROM shop.orders;
        INSERT INTO shop.keys VALUES ('s1', 'c1'), ('s2', 'c1');
        INSERT INTO shop.orders (customer, shopper) VALUES ('c1', 's1'), ('c1', 's2');"""
    write_project(tmp_path, {"customers": f"select distinct customer from {SOURCE}"})
    invariants = {
        "known buyers": "SELECT count(*) FROM shop.buyers JOIN shop.keys USING (customer)"
    }
    change = request(
        "replace_column",
        column="customer",
        to="shopper",
        mapping="shop.keys",
        invariants=invariants,
    )
    with failures_of(tmp_path, schema, change, dbt="dbt") as failures:
        assert "orders_compat" in failures.artifacts["consumers.patch"]
        assert failures() == {}
        failed = failures(edit="UPDATE shop.orders SET customer = 'c2';")
    assert "dbt:customers has other rows" in failed["dbt_unchanged"]
    assert "keeps_1_known_buyers fails" in failed["dbt_patched_builds"]
