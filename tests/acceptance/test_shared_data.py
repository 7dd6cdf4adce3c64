"""Checks on the acceptance corpus and public data, in the folder that REHEARSAL_SHARED names."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.loopback_datahub import BATCH_PARAMETERS, CHANGE_LOG_SCHEMA
from support.project import cli, upsert

from rehearsal_pipeline.catalog.client.connection import Address
from rehearsal_pipeline.catalog.client.files import FileCatalog
from rehearsal_pipeline.catalog.client.server import ServerCatalog
from rehearsal_pipeline.catalog.governance import type_families
from rehearsal_pipeline.catalog.lineage import walk_downstream
from rehearsal_pipeline.catalog.upstream import walk_upstream
from rehearsal_pipeline.programs import postgresql

SHARED = Path(os.environ["REHEARSAL_SHARED"])
PAGILA = [SHARED / "data/pagila" / name for name in ("pagila-schema.sql", "pagila-data.sql")]
FAULTS = [
    fault
    for folder in ("trust", "migrations", "tools", "rewrites")
    for fault in sorted((SHARED / "corpus/faults" / folder).glob("*/"))
]
SHOWCASE = SHARED / "data/datahub/showcase-ecommerce"
ORDER_DETAILS = (
    "urn:li:dataset:(urn:li:dataPlatform:dbt,b2fd91.ORDER_ENTRY_DB.analytics.order_details,PROD)"
)
NAMED_OPENAPI = [{"criteria": [{"field": "name", "values": ["openapi"], "condition": "EQUAL"}]}]
RETURN_DATE = "operation: rename_column\ntable: public.rental\ncolumn: return_date\nto: returned_at"
BREAKING = {
    "inventory_in_stock",
    "inventory_held_by_customer",
    "film_in_stock",
    "film_not_in_stock",
}


def checked(folder, change, *options):
    done = cli(folder, "check", change, *options, "--json", fresh=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def not_safe(shown):
    found = {c["id"]: c["effect"] for c in shown["consumers"] if c["effect"] != "unaffected"}
    assert found.pop("function:public.get_customer_balance") in ("breaks", "already_broken")
    return found


def in_corpus(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", *command],
        cwd=SHARED / "corpus",
        env=os.environ | {"PATH": path, "PG_BIN": str(postgresql.locate(15).bin)},
        capture_output=True,
        text=True,
        check=False,
    )
    print(done.stdout, done.stderr)
    return done


def test_the_corpus_passes_its_scorer():
    cases = (SHARED / "corpus/cases").glob("*/")
    assert in_corpus("with-postgres", sys.executable, "-B", "score.py", *cases).returncode == 0


def test_the_migrations_pass_their_grader():
    cases = sorted((SHARED / "corpus/migrations/cases").glob("*/"))
    grader = ("migrations/grade.py", "--rewrites", "0.75")
    assert in_corpus("with-postgres", sys.executable, "-B", *grader, *cases).returncode == 0


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_known_fault_is_mended(fault):
    assert in_corpus("faults/run", fault).returncode == 0


def test_pagila_from_its_schema_alone(tmp_path):
    shown = checked(tmp_path, RETURN_DATE, "--source", PAGILA[0])
    assert shown["verdict"] == "verified"
    assert not_safe(shown) == {f"function:public.{name}": "breaks" for name in BREAKING}


@pytest.mark.parametrize("through", ["files", "dsn"])
def test_pagila_verifies_twice_alike_and_plain_psql_agrees(tmp_path, database, through):
    for file in PAGILA:
        assert database.psql(file.read_text()).returncode == 0
    sources = PAGILA if through == "files" else [database.dsn()]
    options = [part for source in sources for part in ("--source", source)]
    first, second = (checked(tmp_path, RETURN_DATE, *options, "--out", "out") for _ in range(2))
    assert (first["verdict"], first["packet_digest"]) == ("verified", second["packet_digest"])
    assert not_safe(first) == {f"function:public.{name}": "breaks" for name in BREAKING}
    before = database.comparable_dump()
    for name in ("migration.sql", "validate.sql", "rollback.sql"):
        assert database.psql((tmp_path / "out" / name).read_text()).returncode == 0
    assert database.comparable_dump() == before


def test_the_output_of_datahubs_postgres_source_is_a_catalog(tmp_path):
    change = "operation: rename_column\ntable: public.orders\ncolumn: total\nto: amount"
    shown = checked(tmp_path, change, "--catalog", SHARED / "data/datahub/postgres-ingestion")
    assert [objection["rule"] for objection in shown["objections"]] == ["no_owner"]
    assert {check["outcome"] for check in shown["checks"]} == {"passed"}
    assert {c["id"]: c["effect"] for c in shown["consumers"]}["view:public.v_join"] == "unaffected"


@pytest.mark.parametrize(
    ("column", "datasets"), [("cust_email", 10), ("order_status", 12), ("order_total", 16)]
)
def test_the_showcases_published_lineage_counts(tmp_path, column, datasets):
    done = cli(
        tmp_path,
        "lineage",
        "--catalog",
        SHOWCASE,
        "--dataset",
        ORDER_DETAILS,
        "--column",
        column,
        "--json",
    )
    shown = json.loads(done.stdout)
    up, down = (
        Counter((asset["urn"].split(":")[2], asset["precision"]) for asset in shown[side])
        for side in ("upstream", "downstream")
    )
    assert done.returncode == 0
    assert (down["dataset", "column"], up["dataset", "column"]) == (datasets, 4)
    assert down["chart", "table"] + down["dashboard", "table"] == 15


def test_all_55_fields_have_the_same_lineage_from_files_and_from_a_server(hub):
    for name in ("01-definitions", "02-data", "03-context"):
        hub.load(json.loads((SHOWCASE / f"{name}.json").read_text()))
    catalogs = FileCatalog(SHOWCASE), ServerCatalog(Address(hub.url, hub.token))
    columns = type_families(catalogs[0], ORDER_DETAILS)
    assert len(columns) == 55
    for column in columns:
        files, server = (
            (
                walk_downstream(c, [ORDER_DETAILS], {column}).assets,
                walk_upstream(c, ORDER_DETAILS, {column}),
            )
            for c in catalogs
        )
        assert files == server
        assert all(files)


def test_the_loopback_server_gives_the_replies_that_datahubs_own_smoke_tests_expect(hub):
    contract = SHARED / "data/datahub/contract-v1.6.0"
    steps = json.loads((contract / "smoke/entities.json").read_text())
    [scroll] = [step for step in steps if json.dumps(NAMED_OPENAPI) in json.dumps(step)]
    [entity] = scroll["response"]["json"]["entities"]
    hub.load([upsert(entity["urn"], "dataPlatformInfo", entity["dataPlatformInfo"]["value"])])
    status, reply = hub.answer(
        "/openapi/v3/entity/scroll", {"count": ["10"]}, scroll["request"]["json"]
    )
    assert (status, reply["totalCount"]) == (200, scroll["response"]["json"]["totalCount"])
    assert reply["entities"][0].keys() == entity.keys()
    assert reply["entities"][0]["dataPlatformInfo"] == entity["dataPlatformInfo"]
    actions = json.loads(
        (contract / "restli/com.linkedin.entity.aspects.restspec.json").read_text()
    )
    [batch] = [a for a in actions["collection"]["actions"] if a["name"] == "ingestProposalBatch"]
    assert {parameter["name"] for parameter in batch["parameters"]} == BATCH_PARAMETERS
    assert json.loads((contract / "avro/MetadataChangeLog.avsc").read_text()) == CHANGE_LOG_SCHEMA


def test_the_showcase_pack_asks_for_review_because_the_table_has_no_owner(tmp_path):
    for file in (*SHOWCASE.glob("*.json"), SHOWCASE.parent / "showcase-queries/04-queries.json"):
        (tmp_path / file.name).symlink_to(file)
    change = "operation: rename_column\ntable: order_entry.customers\ncolumn: cust_email\nto: email"
    shown = checked(tmp_path, change, "--catalog", tmp_path)
    assert shown["verdict"] == "review_required"
    assert [objection["rule"] for objection in shown["objections"]] == ["no_owner"]
    assert {check["outcome"] for check in shown["checks"]} == {"passed"}
