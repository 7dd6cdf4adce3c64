"""When Snowflake is asked, what its counts change, and where they are shown."""

import json
from types import SimpleNamespace

import pytest
from support.loopback_snowflake import PASSWORD, settings_table
from support.project import Project, check, check_packet, rename, request
from support.snowflake_project import write_catalog, write_project
from typer.testing import CliRunner

from rehearsal_pipeline.cli.main import app
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.policy import Policy, Tables
from rehearsal_pipeline.model.records.evidence import Dataset
from rehearsal_pipeline.monitor.sweep import sweep
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.pipeline.recheck import require_same_settings
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.warehouse import warehouse_counts
from rehearsal_pipeline.stages.context_diff import find_drift
from rehearsal_pipeline.stages.evidence.collect import collect_evidence
from rehearsal_pipeline.stages.evidence.inputs import Inputs
from rehearsal_pipeline.stages.evidence.sources import AlreadyRead
from rehearsal_pipeline.stages.evidence.warehouse import examine_elsewhere
from rehearsal_pipeline.warehouse.identity import WrongIdentity
from rehearsal_pipeline.workspace.settings import Settings, load_sealed

RENAME = "ALTER TABLE shop.orders RENAME total TO grand_total"
SENTENCE = "SALES.SHOP.ORDERS has 4 rows that the role can see, and TOTAL is NULL in 1."


def urn(platform="snowflake", name="sales.shop.orders"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{name},PROD)"


def examine(change, dataset=None, settings=None, policy=None, earlier=None):
    settings = settings or Settings(snowflake=settings_table())
    inputs = Inputs(None, settings, policy or Policy(), None, earlier=earlier)
    return examine_elsewhere(change, dataset or Dataset(urn=urn()), inputs)


@pytest.fixture(autouse=True)
def _without_dbt(monkeypatch):
    """Building the dbt package is slow, and has tests of its own."""
    monkeypatch.setattr("rehearsal_pipeline.dbt.runner.is_installed", lambda _: False)


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        ({"to": "numeric(5,2)"}, "failing"),
        ({"to": "numeric(3,1)"}, "failing"),  # and one is lossy
        ({"to": "numeric(9,1)"}, "lossy"),
        ({"to": "numeric(9,2)"}, "unchecked"),
        ({"to": "numeric(5,2)", "using": "total / 100"}, "unchecked"),
    ],
)
def test_a_count_can_show_a_fault_and_never_rules_one_out(snowflake, fields, values):
    facts, counts = examine(request("change_type", **fields))
    assert (facts.values, counts.rows) == (values, 4)
    assert [gap.severity for gap in facts.gaps] == (["missing"] if values == "unchecked" else [])


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset(urn=urn(name="eu.SALES.SHOP.ORDERS")),
        Dataset(urn=urn("dbt", "project.shop.orders"), siblings=(urn(),)),
    ],
    ids=["with a platform instance", "the sibling of a dbt model"],
)
def test_the_table_is_the_one_on_snowflake(snowflake, dataset):
    assert examine(rename(), dataset)[1].table == "SALES.SHOP.ORDERS"


def test_snowflake_is_not_asked_without_cause_or_leave(snowflake):
    assert examine(rename(), settings=Settings())[1] is None
    assert examine(rename(), Dataset(urn=urn("bigquery")))[1] is None
    unplaced = examine(rename(), Dataset(urn=urn(name="shop.orders")))[1]
    assert unplaced.not_counted.code == "snowflake_no_database"
    denied = examine(rename(), policy=Policy(tables=Tables(deny=("shop.*",))))[1]
    assert denied.not_counted.code == "snowflake_denied"
    assert snowflake.paths == []


def test_the_sweep_keeps_what_the_plan_found(snowflake):
    swept = AlreadyRead.model_construct(**dict(Settings(snowflake=settings_table())))
    change = request("change_type", to="numeric(9,1)")
    facts, _ = examine(change, settings=swept, earlier=SimpleNamespace(values="lossy"))
    assert (facts.values, facts.gaps, snowflake.paths) == ("lossy", (), [])


def test_the_environment_cannot_send_a_demo_to_snowflake(tmp_path, monkeypatch):
    monkeypatch.setenv("REHEARSAL_SNOWFLAKE", json.dumps(settings_table()))
    (tmp_path / "rehearsal.toml").write_text('catalog = "catalog.json"\n')
    assert Settings().snowflake and load_sealed(tmp_path / "rehearsal.toml").snowflake is None


def test_counts_are_in_no_digest(snowflake, tmp_path):
    write_catalog(tmp_path)
    found = []
    for table in (None, settings_table()):
        settings = Settings(root=tmp_path, catalog="catalog.json", snowflake=table)
        with collect_evidence(request("drop_column"), settings) as loaded:
            found.append((loaded.evidence.digest, loaded.notes.warehouse))
    (digest, uncounted), (same_digest, counts) = found
    assert (digest, uncounted, counts.rows, counts.nulls) == (same_digest, None, 4, 1)


def test_check_shows_the_counts_and_still_asks_for_review(snowflake, tmp_path, monkeypatch):
    write_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["check", RENAME, "--out", "out"])
    assert result.exit_code == 1 and "review" in result.stdout.lower()
    assert SENTENCE in " ".join(result.stdout.split())
    assert SENTENCE in (tmp_path / "out" / "report.html").read_text()


def test_another_identity_stops_the_check(snowflake, tmp_path):
    write_project(tmp_path)
    snowflake.identity["CURRENT_ROLE"] = "SYSADMIN"
    with pytest.raises(WrongIdentity) as raised:
        check_change(RENAME, Project(tmp_path).workspace.settings)
    assert raised.value.exit_status == 3


def test_a_stored_change_keeps_its_counts_and_the_sweep_does_not_log_in(snowflake, tmp_path):
    write_project(tmp_path)
    project = Project(tmp_path)
    project.plan()
    assert summary(project.proof)["warehouse"] == {
        "table": "SALES.SHOP.ORDERS",
        "column": "TOTAL",
        "rows": 4,
        "nulls": 1,
        "failing": None,
        "lossy": None,
        "not_counted": None,
        "text": f"On Snowflake, {SENTENCE}",
    }
    stored = [path.read_bytes() for path in project.workspace.home.rglob("*") if path.is_file()]
    assert stored and not any(PASSWORD.encode() in data for data in stored)
    snowflake.paths.clear()
    assert [result.outcome for result in sweep(project.workspace)] == ["clean"]
    assert snowflake.paths == []


def test_what_was_not_counted_is_shown_with_its_reason_and_no_number(snowflake):
    _, counts = examine(request("change_type", to="integer", using="round(total)"))
    text = warehouse_counts(counts)["text"]
    assert "were not counted, since `using`" in text and "would fail" not in text
    _, counts = examine(rename(), Dataset(urn=urn(name="hr.shop.orders")))
    assert warehouse_counts(counts)["text"] == (
        "Nothing was counted in hr.shop.orders on Snowflake. `snowflake.tables` does not list it."
    )


@pytest.mark.parametrize(
    ("column", "to", "values", "state"),
    [
        ("total", "numeric(5,2)", "failing", "blocked"),
        ("id", "integer", "failing", "blocked"),
        ("total", "numeric", "lossy", "review_required"),  # the stand-in's own type
        ("total", "numeric(9,2)", "unchecked", "review_required"),
        ("id", "varchar(1)", "unchecked", "review_required"),
    ],
)
def test_a_change_of_type_is_judged_by_the_counts(snowflake, tmp_path, column, to, values, state):
    write_catalog(tmp_path)
    change = request("change_type", column=column, to=to)
    proof = check(tmp_path, None, None, change, catalog="catalog.json", snowflake=settings_table())
    assert (proof.evidence.values, proof.state) == (values, state)
    assert f"cast({column} as {to}) as {column}" in proof.artifacts["dbt.patch"]
    assert f"data_type: {to}\n" in proof.artifacts["dbt.patch"]


def test_a_value_that_fails_since_the_plan_is_drift(snowflake, tmp_path):
    write_catalog(tmp_path)
    change, given = request("change_type", to="numeric(9,1)"), {"catalog": "catalog.json"}
    proof = check_packet(tmp_path, None, None, change, snowflake=settings_table(), **given)
    with pytest.raises(EnvironmentFailure, match="`snowflake`"):
        require_same_settings(SimpleNamespace(**vars(proof), signed=False), Settings(**given))
    settings = Settings(root=tmp_path, snowflake=settings_table(), **given)
    assert find_drift(proof, settings).differences == ()
    snowflake.run("INSERT INTO sales.shop.orders VALUES ('big', 1e12)")
    try:
        assert "failing" in repr(find_drift(proof, settings).differences)
    finally:
        snowflake.run("DELETE FROM sales.shop.orders WHERE id = 'big'")
