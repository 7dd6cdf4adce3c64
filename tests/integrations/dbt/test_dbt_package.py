"""`dbt.patch`, applied by git and built by dbt as a user would."""

import re

import pytest
from support.dbt_projects import BASICS, SOURCE, dbt_build, git_apply, write_project
from support.project import ORDERS, check, check_packet, deploy, needs_git, rename, request

from rehearsal_pipeline.report.wording import in_words

pytestmark = needs_git

KEYED = """
    CREATE SCHEMA shop;
    CREATE TABLE shop.keys (shopper text PRIMARY KEY, customer text);
    CREATE TABLE shop.orders (id serial PRIMARY KEY, customer text, shopper text, "table" int);
    CREATE VIEW shop.buyers (who) AS SELECT DISTINCT customer FROM shop.orders;
    CREATE TABLE shop."顧客" (customer text);
    CREATE TABLE shop."地域" (region text);
    INSERT INTO shop."顧客" VALUES ('c1');
    INSERT INTO shop."地域" VALUES ('north');
    INSERT INTO shop.keys VALUES ('s1', 'c1'), ('s2', 'c1');
    INSERT INTO shop.orders (customer, shopper) VALUES ('c1', 's1'), ('c1', 's2');"""
INVARIANTS = {
    "a type without equality, under a long name": "SELECT json_agg(customer) FROM shop.orders",
    "a column called table": "SELECT o.table, customer AS table FROM shop.orders o",
    "short": "TABLE ONLY shop.buyers",
    "only": "SELECT who FROM ONLY (shop.buyers) UNION SELECT customer FROM shop.orders * o",
    "jinja {{ x }}": "SELECT customer, '{{1},{2}}'::int[], '{% if %}' /* {# */ FROM shop.orders",
    "scripts": 'SELECT region FROM shop.orders JOIN shop."顧客" USING (customer), shop."地域"',
}


def project_with(folder, config):
    text = BASICS["dbt_project.yml"] + config
    return write_project(
        folder, {"on/ids": f"select id from {SOURCE}"}, c=("dbt_project.yml", text)
    )


def test_each_invariant_passes_and_can_fail(tmp_path, database):
    project = project_with(tmp_path, "data_tests:\n  +store_failures: true\n")
    fields = {"column": "customer", "to": "shopper", "mapping": "shop.keys"}
    change = request("replace_column", invariants=INVARIANTS, **fields)
    proof = check(tmp_path, KEYED, request=change, dbt="dbt")
    assert proof.state == "verified", in_words(proof.reason)
    database.execute(KEYED)
    deploy(database, proof, "migration")
    git_apply(project, proof.artifacts["dbt.patch"])
    dbt_build(project, database)
    database.execute("UPDATE shop.keys SET customer = 'c2'")
    with pytest.raises(AssertionError) as failure:
        dbt_build(project, database)
    failed = set(re.findall(r"FAIL \d+ \w+_keeps_(\d)", str(failure.value)))
    assert len(failed) == len(INVARIANTS)


@pytest.mark.parametrize("names", [("注文", "顧客"), ("a" * 45 + "_2025", "a" * 45 + "_2026")])
def test_the_packages_of_two_tables_share_no_name(tmp_path, names):
    schema = "".join(f'CREATE TABLE "{name}" (id int, total int);' for name in names)
    for name in names:
        proof = check_packet(tmp_path, schema, request=rename(name))
        git_apply(tmp_path, proof.artifacts["dbt.patch"])
    texts = [path.read_text() for path in tmp_path.glob("models/rehearsal/*.yml")]
    assert len({re.search(r"name: rehearsal_\w+", text)[0] for text in texts}) == 2


def test_a_package_goes_beside_an_earlier_one_where_models_are_off_by_default(tmp_path, database):
    config = "models:\n  sample:\n    +enabled: false\n    'on':\n      +enabled: true\n"
    project = project_with(tmp_path, config)
    for _ in ("earlier", "later"):
        proof = check(tmp_path, ORDERS, dbt="dbt")
        assert {c.name: c.outcome for c in proof.checks}["dbt_patched_builds"] == "passed"
        git_apply(project, proof.artifacts["dbt.patch"])
    database.execute(ORDERS)
    deploy(database, proof, "migration")
    assert len(dbt_build(project, database)) == 3


def test_a_package_whose_tests_dbt_never_runs_is_not_verified(tmp_path):
    project_with(tmp_path, "test-paths: []\n")
    proof = check(tmp_path, ORDERS, dbt="dbt")
    assert proof.state == "failed"
    assert re.search(r"dbt does not take up tests/\S+\.sql", in_words(proof.reason))


def test_a_package_that_git_would_refuse_is_not_verified(tmp_path):
    project = project_with(tmp_path, "")
    path = project / next(iter(check_packet(tmp_path, ORDERS, dbt="dbt").packet.plan.dbt_files))
    path.parent.mkdir(parents=True)
    path.with_suffix(".yml").write_text("version: 2\n")
    proof = check(tmp_path, ORDERS, dbt="dbt")
    assert f"{path.stem}.yml exists already" in in_words(proof.reason)
