"""Input beyond a limit is refused by name, and input of any real size is judged."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from types import SimpleNamespace

import pytest
from support.project import (
    ORDERS,
    ORDERS_URN,
    check_impact,
    check_packet,
    cli,
    effects,
    findings,
    request,
    settings_for,
    upsert,
)

from rehearsal_pipeline.catalog import lineage
from rehearsal_pipeline.catalog.client import files
from rehearsal_pipeline.catalog.client.files import FileCatalog
from rehearsal_pipeline.cli.main import app
from rehearsal_pipeline.dbt import project
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import KIB, MIB, read_text
from rehearsal_pipeline.postgres.query_log import QueryLog
from rehearsal_pipeline.sandbox import session
from rehearsal_pipeline.sql.nesting import MAX_DEPTH, require_shallow
from rehearsal_pipeline.stages.evidence import dump_files
from rehearsal_pipeline.stages.evidence.queries import query_content, query_files, query_log
from rehearsal_pipeline.stages.request.parse import MAX_MIGRATION_BYTES, MAX_REQUEST_BYTES

FROM = "FROM shop.orders"
# Each gives a query of that many levels.
NESTED = {
    "brackets": lambda n: f"SELECT {'(' * n}total{')' * n} {FROM}",
    "calls": lambda n: f"SELECT {'abs(' * n}total{')' * n} {FROM}",
    "sum": lambda n: f"SELECT total{' + id' * n} {FROM}",
    "not": lambda n: f"SELECT total {FROM} WHERE {'NOT ' * n}id > 0",
    "case": lambda n: f"SELECT {'CASE WHEN id > 0 THEN ' * n}total{' END' * n} {FROM}",
    "subqueries": lambda n: f"{'SELECT total FROM (' * n}SELECT total {FROM}{') s' * n}",
    "unions": lambda n: f"SELECT total {FROM}" + " UNION ALL SELECT 1" * n,
    "joins": lambda n: f"SELECT total {FROM}" + "".join(f" CROSS JOIN t t{i}" for i in range(n)),
}


def long_queries(n):
    return {
        "in": f"SELECT id {FROM} WHERE total IN ({', '.join(str(-i) for i in range(n))})",
        "or": f"SELECT id {FROM} WHERE " + " OR ".join(f"(total = -{i})" for i in range(n)),
        "and": f"SELECT id {FROM} WHERE " + " AND ".join(f"total <> -{i}" for i in range(n)),
        "when": f"SELECT CASE {'WHEN id = -1 THEN -id ' * n}ELSE total END {FROM}",
        "values": "INSERT INTO shop.orders (total) VALUES " + ", ".join(["(-1)"] * n),
    }


def catalog_of(folder, proposals):
    (folder / "catalog.json").write_text(json.dumps(proposals))
    return FileCatalog(folder / "catalog.json")


def catalog_query(name, sql):
    urn, stamp = f"urn:li:query:{name}", {"time": 0, "actor": "urn:li:corpuser:unknown"}
    properties = {"statement": {"value": sql, "language": "SQL"}, "source": "MANUAL"}
    return [
        upsert(urn, "queryProperties", properties | {"created": stamp, "lastModified": stamp}),
        upsert(urn, "querySubjects", {"subjects": [{"entity": ORDERS_URN}]}),
    ]


@pytest.mark.parametrize(
    ("name", "limit", "arguments", "stated"),
    [
        ("big.yaml", MAX_REQUEST_BYTES, ["big.yaml"], "64 KiB"),
        ("big.sql", MAX_MIGRATION_BYTES, ["big.sql"], "8 MiB"),
        ("big.sql", dump_files.MAX_DUMP_BYTES, ["change.yaml", "--source", "big.sql"], "512 MiB"),
        ("queries/big.sql", query_content.MAX_QUERY_BYTES, ["change.yaml"], "8 MiB"),
        ("catalog/big.json", files.MAX_FILE_BYTES, ["change.yaml"], "512 MiB"),
        ("big.toml", MIB, ["change.yaml", "--policy", "big.toml"], "1 MiB"),
        ("rehearsal.toml", MIB, ["change.yaml"], "1 MiB"),
    ],
)
def test_a_file_one_byte_too_large_is_refused_unread(
    shop, monkeypatch, name, limit, arguments, stated
):
    with (shop.root / name).open("wb") as file:
        file.truncate(limit + 1)  # it takes no room, and reading it would give another error
    monkeypatch.chdir(shop.root)
    with pytest.raises(InvalidInput, match=f"{name} is larger than the limit of {stated}"):
        app(["check", *arguments], standalone_mode=False)


def test_a_pipe_has_the_same_limit_as_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pipe.write_text, "x" * KIB)
        assert len(read_text(pipe, KIB)) == KIB
        pool.submit(pipe.write_text, "x" * (KIB + 1))
        with pytest.raises(InvalidInput, match="limit of 1 KiB"):
            read_text(pipe, KIB)


@pytest.mark.parametrize(("limit", "enough"), [("MAX_QUERY_FILES", 3), ("MAX_TOTAL_BYTES", 24)])
def test_too_many_queries_are_refused_and_not_left_out(tmp_path, monkeypatch, limit, enough):
    settings = settings_for(tmp_path, None, dict.fromkeys("abc", "SELECT 1"))
    monkeypatch.setattr(query_files, limit, enough)
    assert len(query_files.query_files(settings).queries) == 3
    monkeypatch.setattr(query_files, limit, enough - 1)
    with pytest.raises(InvalidInput, match="query files .*than the limit"):
        query_files.query_files(settings)


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_BYTES", "MAX_FILE_BYTES"])
def test_a_dbt_project_that_is_too_large_is_refused(tmp_path, monkeypatch, limit):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/a.sql").write_text("select 1")
    (tmp_path / "dbt_project.yml").write_text("name: shop\nprofile: shop")
    monkeypatch.setattr(project, limit, 1)
    with pytest.raises(InvalidInput, match="larger than the limit"):
        project.read_project(tmp_path, "postgres", {})


@pytest.mark.parametrize("kind", NESTED)
def test_the_limit_on_nesting_is_exact(kind):
    require_shallow(NESTED[kind](MAX_DEPTH), "q")
    for levels in (MAX_DEPTH + 1, 20_000):
        with pytest.raises(InvalidInput, match="q is nested more deeply than the limit of 400"):
            require_shallow(f"SELECT 1; {NESTED[kind](levels)}; SELECT 2", "q")


def test_length_is_not_nesting():
    signs = "(" * 1000
    quoted = f"SELECT '{signs}', $${signs}$$ AS \"{signs}\" /* {signs} */ -- {signs}"
    for sql in (*long_queries(2000).values(), quoted, f"{NESTED['sum'](300)};" * 10):
        require_shallow(sql, "q")
        with pytest.raises(InvalidInput):  # so it was read to its end
            require_shallow(f"{sql}\n; {NESTED['calls'](MAX_DEPTH + 1)}", "q")


def test_a_query_that_is_too_deep_stops_the_run_with_status_2(shop):
    (shop.root / "queries/deep.sql").write_text(NESTED["calls"](MAX_DEPTH + 1))
    done = cli(shop.root, "check", "change.yaml")
    assert (done.returncode, done.stdout) == (2, "")
    assert "queries/deep.sql is nested more deeply" in done.stderr


def test_so_does_one_from_the_catalog_or_the_query_log(tmp_path):
    deep = NESTED["calls"](MAX_DEPTH + 1)
    catalog = catalog_of(tmp_path, catalog_query("deep", deep))
    with pytest.raises(InvalidInput, match="urn:li:query:deep is nested"):
        list(lineage.read_queries(catalog, {ORDERS_URN}, set()))
    table = SimpleNamespace(schema="shop", name="orders", attributes=[])
    with pytest.raises(InvalidInput, match=r"query:logged-\w+ is nested"):
        list(query_log.logged_queries(QueryLog({deep: 1}), [table]))


@pytest.mark.parametrize(
    ("change", "known"),
    [
        (request("rename_column", to="grand_total"), {"breaks"}),
        (request("change_type", to="bigint"), {"changes"}),
    ],
    ids=["rename", "retype"],
)
def test_the_deepest_sql_that_is_let_in_is_never_called_safe(tmp_path, change, known):
    queries = {kind: NESTED[kind](MAX_DEPTH) for kind in NESTED if kind not in ("unions", "joins")}
    view = f"CREATE VIEW shop.v AS {NESTED['sum'](2 * MAX_DEPTH)};"  # a schema has no such limit
    elsewhere = {"elsewhere": "SELECT 1" + " UNION ALL SELECT 1" * 2 * MAX_DEPTH}
    found = effects(check_impact(tmp_path, ORDERS + view, queries | elsewhere, change))
    assert found.pop("query:elsewhere") == "unaffected"
    judged = {found[name] for name in ("view:shop.v", *(f"query:{kind}" for kind in queries))}
    assert known <= judged <= {*known, "unknown"}


def test_long_lists_and_chains_are_judged_and_patched(tmp_path):
    """Each is longer than Python's limit on recursion."""
    queries = {kind: long_queries(1100)[kind] for kind in ("in", "or", "and")}
    found = findings(check_packet(tmp_path, ORDERS, queries))
    for name in queries:
        finding = found[f"query:{name}"]
        assert (finding.effect, "grand_total" in finding.patched_sql) == ("breaks", True), name


@pytest.mark.parametrize(("limit", "size"), [("MAX_ROWS", 5000), ("MAX_RESULT_BYTES", MIB)])
def test_an_endless_result_is_judged_by_how_it_resolves(tmp_path, monkeypatch, limit, size):
    monkeypatch.setattr(session, limit, size)
    endless = f"repeat('x', 1000), generate_series(1, 10000000000) {FROM}"
    queries = {"reads": f"SELECT total, {endless}", "spared": f"SELECT id, {endless}"}
    proof = check_impact(tmp_path, ORDERS, queries)
    assert effects(proof) == {"query:reads": "breaks", "query:spared": "unaffected"}
    assert proof.impact_notes.support["query:spared"].basis != "rows"


def test_lineage_is_followed_to_any_depth_and_refused_beyond_its_size(tmp_path, monkeypatch):
    urns = [f"urn:li:dataset:(urn:li:dataPlatform:s3,{n},PROD)" for n in range(1100)]
    chain = [
        upsert(urn, "upstreamLineage", {"upstreams": [{"dataset": above, "type": "COPY"}]})
        for above, urn in pairwise([ORDERS_URN, *urns])
    ]
    catalog = catalog_of(tmp_path, chain)
    monkeypatch.setattr(lineage, "MAX_ASSETS", 1100)
    assets = lineage.walk_downstream(catalog, [ORDERS_URN], {"total"}).assets
    assert max(asset.hops for asset in assets) == 1100
    monkeypatch.setattr(lineage, "MAX_ASSETS", 1099)
    with pytest.raises(InvalidInput, match="more assets downstream of .* limit of 1,099"):
        lineage.walk_downstream(catalog, [ORDERS_URN], {"total"})


def test_too_many_queries_in_the_catalog_are_refused(tmp_path, monkeypatch):
    catalog = catalog_of(
        tmp_path, [*catalog_query("a", "SELECT 1"), *catalog_query("b", "SELECT 2")]
    )
    monkeypatch.setattr(lineage, "MAX_QUERIES", 2)
    assert len(list(lineage.read_queries(catalog, {ORDERS_URN}, set()))) == 2
    with pytest.raises(InvalidInput, match="more queries .* limit of 2"):
        list(lineage.read_queries(catalog, {ORDERS_URN}, {"urn:li:query:c"}))
