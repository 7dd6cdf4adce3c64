"""Reading a dbt project's files and editing them, and datasets that only dbt can reach."""

import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import yaml
from support.dbt_projects import write_project
from support.project import ORDERS, check, rename, request, rules, upsert

from rehearsal_pipeline.dbt.branches import names_in_a_branch, takes_whole_rows
from rehearsal_pipeline.dbt.project import read_project
from rehearsal_pipeline.dbt.properties import with_column_moved
from rehearsal_pipeline.dbt.templates import TABLE, Template
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.report.wording import in_words

ANCHOR = SimpleNamespace(source_name="shop", name="orders")
DECLARED = """\
# Sources.
sources:
  - name: shop
    tables:
      - name: orders  # the big one
        columns:
          - name: Total
            description: |
              Gross.

              With tax.
            data_tests: [not_null]

      # Who buys.
      - name: customers"""


@pytest.mark.parametrize(
    "saved",
    [
        DECLARED,
        f"\ufeff{DECLARED}",
        DECLARED.replace("\n", "\r\n"),
        DECLARED.split("\n\n      #")[0],
    ],
    ids=["plain", "byte-order mark", "CRLF", "no final newline"],
)
def test_a_columns_entry_moves_to_the_view_and_every_comment_stays(saved):
    moved = with_column_moved(saved, ANCHOR, "Orders {{ x", "total", "on")
    was, now = (yaml.safe_load(text)["sources"][0]["tables"] for text in (saved, moved))
    assert now[0] == {"name": "orders"} and now[2:] == was[1:]
    assert now[1]["columns"] == [was[0]["columns"][0] | {"name": "on"}]
    assert now[1]["identifier"] == "Orders {{ '{' }}{ x"
    assert moved.count("#") == saved.count("#")
    assert moved.count("\r\n") == (moved.count("\n") if "\r" in saved else 0)


def test_yaml_in_flow_style_is_left_alone():
    text = "sources: [{name: shop, tables: [{name: orders}]}]"
    assert with_column_moved(text, ANCHOR, "orders_compat", "total", "gross") is None


def test_an_edit_is_carried_into_a_template_only_where_its_text_was_written():
    code = (
        "select {# total #} total, {{ twice('id') }} -- total\nfrom {{ source('shop', 'orders') }}"
    )
    template, compiled = Template(code, [ANCHOR]), f"select total, id * 2 -- total\nfrom {TABLE}"
    patched = template.transferred(compiled, compiled.replace("total,", "gross AS total,"), None)
    assert patched == code.replace("#} total", "#} gross as total")
    assert template.transferred(compiled, compiled.replace("id *", "key *"), None) is None


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("{% if prod %}{{ cents('total') }}{% endif %}", True),
        ("{% if prod %}{{ worth() }}{% endif %}", True),
        ("{{ 'total' if prod else 0 }}", True),
        ("{% for c in var('shown') if prod %}, {{ c }}{% endfor %}", True),
        ("{% set more = ['total'] %}{% if prod %}{{ more | join }}{% endif %}", True),
        ("{% set more %}total{% endset %}{% if prod %}{{ more }}{% endif %}", True),
        ("{{ star(t, except=['total']) }}{% if prod %} limit 1 -- total\n{% endif %}", False),
        ("{% for c in columns if c != 'total' %}{{ c }}{% endfor %}", False),
        ("{% set total = 1 %}{% if prod %}{{ total }}, subtotal{% endif %}", False),
    ],
)
def test_a_column_is_followed_into_branches(code, expected):
    texts = [code, "{% macro worth() %}total{% endmacro %}"]
    assert names_in_a_branch("total", texts, {"shown": "['total']"}) == expected


def test_a_row_as_one_value_is_told_from_its_columns():
    for value in ("to_jsonb(o)", "md5(o::text)", "row_to_json(o.*)", "f(1, o)", "{'a': o}"):
        assert takes_whole_rows(f'select {value} from "d"."s"."orders" as o')
    assert not takes_whole_rows("with a as (select id, o.*, f(o.id) from s.t o) select * from a")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("dbt_project.yml", "name: [", "not valid YAML at line 1"),
        ("dbt_project.yml", "name: a\nmodel-paths: [../shared]", "inside it"),
        ("packages.yml", "packages: [{package: a/b}]", "dbt deps"),
    ],
)
def test_a_project_that_cannot_be_copied_whole_is_refused(tmp_path, name, text, message):
    with pytest.raises(InvalidInput, match="has no dbt_project.yml"):
        read_project(tmp_path, None, {})
    with pytest.raises(InvalidInput, match=message):
        read_project(write_project(tmp_path, given=(name, text)), None, {})


def test_a_variable_that_dbt_lacks_is_named_and_can_be_given(tmp_path):
    write_project(
        tmp_path, {"m": "select {{ env_var('WHICH') }} from {{ source('shop', 'orders') }} x x"}
    )
    with pytest.raises(InvalidInput, match=r"WHICH.*dbt_env"):
        check(tmp_path, ORDERS, dbt="dbt")
    proof = check(tmp_path, ORDERS, dbt="dbt", dbt_env={"WHICH": "id"})
    assert proof.state == "review_required" and "could not be built" in in_words(proof.reason)


def test_dbt_and_its_folder_go_when_their_owner_is_killed(tmp_path):
    program = (
        "import os, time; from rehearsal_pipeline.dbt import project, runner;"
        "runner.Dbt(project.empty_project(), {}, 60); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], env={"TMPDIR": str(tmp_path)}) as owner:
        while not list(tmp_path.iterdir()):
            assert owner.poll() is None
            time.sleep(0.05)
        owner.kill()
    for _ in range(600):
        time.sleep(0.05 * bool(list(tmp_path.iterdir())))
    assert not list(tmp_path.iterdir())


def test_a_dataset_in_another_warehouse_gets_a_package_and_a_plain_account(tmp_path):
    urn = "urn:li:dataset:(urn:li:dataPlatform:snowflake,SALES.SHOP.ORDERS,PROD)"
    fields = [
        {
            "fieldPath": name,
            "nativeDataType": native,
            "type": {"type": {f"com.linkedin.schema.{kind}Type": {}}},
        }
        for name, native, kind in [
            ("ID", "VARCHAR(9)", "String"),
            ("TOTAL", "NUMBER(38,2)", "Number"),
        ]
    ]
    schema = {
        "schemaName": "o",
        "platform": "urn:li:dataPlatform:snowflake",
        "version": 0,
        "hash": "",
    }
    schema |= {
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": fields,
    }
    (tmp_path / "catalog.json").write_text(json.dumps([upsert(urn, "schemaMetadata", schema)]))
    proof = check(tmp_path, None, request=rename(), catalog="catalog.json")
    assert (proof.state, rules(proof)["missing_evidence"]) == ("review_required", "review_required")
    assert "on snowflake, not PostgreSQL" in in_words(proof.reason) and "Not run" in in_words(
        proof.reason
    )
    assert {c.name: c.outcome for c in proof.checks}["dbt_patched_builds"] == "passed"
    for part in ("total as grand_total", "data_type: NUMBER(38,2)", "database: SALES"):
        assert part in proof.artifacts["dbt.patch"]
    second_column = request("change_type", to="text", strategy="dual_write")
    with pytest.raises(InvalidInput, match="only prepare a rename or a drop"):
        check(tmp_path, None, request=second_column, catalog="catalog.json")
