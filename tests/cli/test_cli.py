import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from support.project import ORDERS, rename

from rehearsal_pipeline.defs.colours import MOVED
from rehearsal_pipeline.defs.instance import open_instance
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.records.packet import ARTIFACTS
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.guidance import next_step
from rehearsal_pipeline.stages.evidence.sources import read_sources
from rehearsal_pipeline.workspace.settings import Settings

ALTER = "ALTER TABLE shop.orders RENAME COLUMN total TO grand_total"


def shown(done):
    assert "Traceback" not in done.stderr, done.stderr
    return json.loads(done.stdout)


def test_both_demos_and_then_verify_and_replay(cli, tmp_path):
    elsewhere = {"REHEARSAL_SOURCE": "no-such-file.sql", "REHEARSAL_HOME": str(tmp_path / "state")}
    done = cli(tmp_path, "demo", "--json", env=elsewhere)
    assert (done.returncode, shown(done)["verdict"]) == (0, "verified")
    assert shown(done)["write_back"]["outcome"] == "confirmed"
    assert "throwaway key" in done.stderr
    drift = cli(tmp_path, "demo", "drift", "--json", env=elsewhere)
    assert (drift.returncode, shown(drift)["verdict"]) == (1, "blocked")
    assert any("SOX" in difference["field"] for difference in shown(drift)["drift"])
    assert shown(drift)["packet_digest"] == shown(done)["packet_digest"]
    assert shown(cli(tmp_path, "verify", "--json", env=elsewhere))["signatures"] == 2

    shutil.copytree(tmp_path / "state" / "store", tmp_path / ".rehearsal" / "store")
    replay = shown(cli(tmp_path, "replay", "demo-rename", "--json"))
    assert (replay["matches"], replay["lacked_rows"]) == (True, True)
    assert replay["digests"]["rollback"]["replayed"] == shown(done)["digests"]["rollback"]
    alone = cli(tmp_path, "verify")
    assert alone.returncode == 0
    assert "Whose key that is was not checked" in alone.stderr


def test_a_change_from_submit_to_verified(cli, shop):
    preview = shown(cli(shop.root, "check", "change.yaml", "--json"))
    assert shown(cli(shop.root, "submit", ALTER, "--json"))["change"] == shop.change
    assert "no packet yet" in cli(shop.root, "approve", "--key", "owner_key", "--yes").stderr
    planned = cli(shop.root, "run", "--json")
    assert (planned.returncode, shown(planned)["state"]) == (1, "awaiting_approval")
    assert shown(planned)["packet_digest"] == preview["packet_digest"]
    assert f"rehearsal approve {shop.change}" in cli(shop.root, "status").stdout

    declined = cli(shop.root, "approve", "--key", "owner_key", stdin="n\n")
    assert declined.returncode == 1
    for signed in (preview["packet_digest"], "CREATE VIEW", "Limits", "rollback.sql"):
        assert signed in declined.stdout
    assert " more (" not in declined.stdout
    assert cli(shop.root, "approve", "--key", "stranger_key", "--yes").returncode == 1
    assert cli(shop.root, "approve", "orders", "--key", "owner_key", stdin="y\n").returncode == 0

    proved = cli(shop.root, "run")
    assert proved.returncode == 0
    order = ["VERIFIED", "A direct ALTER TABLE breaks", "The safe migration (", "Report:", "Next:"]
    assert sorted(order, key=proved.stdout.index) == order
    assert "CREATE VIEW" not in proved.stdout
    assert "CREATE VIEW" in cli(shop.root, "show", "--verbose").stdout
    migration = cli(shop.root, "show", "--artifact", "migration.sql").stdout
    assert migration == (shop.workspace.out_folder(shop.change) / "migration.sql").read_text()
    assert cli(shop.root, "replay").returncode == 0
    assert cli(shop.root, "reject", "--reason", "Too late").returncode == 1


def test_run_checks_a_verified_change_again_as_a_dagster_run(cli, verified):
    entries = verified.stored.entries
    assert cli(verified.root, "run").returncode == 0
    assert verified.stored.entries == entries
    (verified.root / "allowed_signers").write_text("")
    refused = cli(verified.root, "run")
    assert (refused.returncode, refused.stdout) == (1, "")
    with open_instance(verified.workspace) as instance:
        runs = [run for run in instance.get_runs(ascending=True) if run.job_name != MOVED]
    assert [run.status.value for run in runs] == ["SUCCESS", "FAILURE"]
    assert [key.to_user_string() for key in runs[0].asset_selection] == ["write_back"]


def test_a_demo_beside_the_only_change_does_not_make_it_need_a_name(cli, planned):
    workspace = planned.workspace
    workspace.demo_folder("demo-rename-1").mkdir(parents=True)
    submissions.submit(workspace, rename(), change="demo-rename-1")
    assert shown(cli(planned.root, "show", "--json"))["change"] == planned.change
    submissions.submit(workspace, rename(), change="another")
    assert "Say which change" in cli(planned.root, "show").stderr


def test_without_a_dbt_project_nobody_is_told_to_apply_its_patch(verified):
    assert next_step(verified.proof).endswith("apply consumers.patch.")


def test_a_rejection_shows_in_status(cli, planned):
    assert cli(planned.root, "reject", "--reason", "Wait for the audit").returncode == 0
    [change] = shown(cli(planned.root, "status", "--json"))["changes"]
    assert change["state"] == "rejected"
    assert "Wait for the audit" in change["reason"]


def test_sql_asks_whether_it_may_run_as_written(cli, tmp_path):
    (tmp_path / "schema.sql").write_text(ORDERS + "CREATE TABLE heir () INHERITS (shop.orders);")
    (tmp_path / "q.sql").write_text("SELECT total FROM shop.orders")
    (tmp_path / "change.sql").write_text(f"BEGIN;\nSET lock_timeout = '1s';\n{ALTER};\nCOMMIT;\n")
    given = ("--source", "schema.sql", "--json")
    unsafe = cli(tmp_path, "check", "change.sql", *given, "--queries", "q.sql", "--out", "out")
    assert (unsafe.returncode, shown(unsafe)["verdict"]) == (1, "blocked")
    assert "safe migration beside it is verified" in shown(unsafe)["reason"]
    assert sorted(p.name for p in (tmp_path / "out").iterdir()) == sorted(
        [*ARTIFACTS, "report.html", "undo.sql"]
    )
    (tmp_path / "q.sql").write_text("SELECT id FROM shop.orders")
    assert cli(tmp_path, "check", ALTER, *given, "--queries", "q.sql").returncode == 0
    refused = shown(cli(tmp_path, "check", ALTER.replace("TABLE", "TABLE ONLY"), *given))
    assert (refused["verdict"], refused["direct_change"]) == ("blocked", "refused")


@pytest.mark.parametrize("command", ["check", "submit"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (ALTER.replace("orders", "order_"), "There is no table shop.order_. Nearest: shop.orders"),
        (ALTER.replace("total TO", "totl TO"), "shop.orders has no column totl. Nearest: total"),
        (ALTER.replace("grand_total", "note"), "The name note is already taken in shop.orders"),
        (ALTER.replace("grand_total", "ctid"), "conflicts with a system column"),
        ("bad.yaml", "bad.yaml is not valid YAML at line 2"),
        ("absent.yaml", "Cannot read absent.yaml"),
    ],
    ids=["table", "column", "taken", "system", "yaml", "file"],
)
def test_invalid_input_is_one_message_and_status_2(cli, tmp_path, command, change, message):
    (tmp_path / "schema.sql").write_text(ORDERS)
    (tmp_path / "bad.yaml").write_text("operation: rename_column\ntable: a: b\n")
    done = cli(tmp_path, command, change, env={"REHEARSAL_SOURCE": "schema.sql"})
    assert (done.returncode, done.stdout, done.stderr.count("error:")) == (2, "", 1)
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_request_as_markdown_and_what_check_refuses(cli, tmp_path):
    (tmp_path / "schema.sql").write_text(ORDERS)
    (tmp_path / "c.yaml").write_text("{operation: drop_column, table: shop.orders, column: note}")
    done = cli(tmp_path, "check", "c.yaml", "--source", "schema.sql", "--markdown")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "## Rehearsal: verified")
    assert "CREATE VIEW" in done.stdout
    both = cli(tmp_path, "check", "c.yaml", "--json", "--markdown")
    assert (both.returncode, "not both" in both.stderr) == (2, True)


def test_a_dropped_request_that_does_not_fit_is_invalid(cli, shop):
    shop.workspace.inbox.mkdir(parents=True)
    (shop.workspace.inbox / "a.sql").write_text(ALTER.replace("total TO", "totl TO"))
    (shop.workspace.inbox / "b.yaml").write_text("table: [")
    for dropped in shop.workspace.inbox.iterdir():
        os.utime(dropped, (0, 0))  # a new file is left alone, since it may be half written
    done = cli(shop.root, "run")
    assert done.returncode == 2
    assert "has no column totl" in done.stderr
    assert shown(cli(shop.root, "status", "--json"))["changes"][0]["state"] == "invalid"
    [note] = shop.workspace.inbox.glob("refused/*b.yaml.error.txt")
    assert "not valid YAML" in note.read_text()


def test_init_documents_every_setting_and_overwrites_nothing(cli, tmp_path):
    assert cli(tmp_path, "init").returncode == 0
    text = (tmp_path / "rehearsal.toml").read_text()
    examples = [tomllib.loads(line) for line in re.findall(r"^# (\w+ = .*)$", text, re.MULTILINE)]
    assert {name for example in examples for name in example} == Settings.model_fields.keys() - {
        "root"
    }
    assert "nothing to read" in cli(tmp_path, "submit", ALTER).stderr
    (tmp_path / "rehearsal.toml").write_text("sourse = 'x'")
    assert cli(tmp_path, "init").returncode == 2
    assert "Did you mean source?" in cli(tmp_path, "status").stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rehearsal_pipeline", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "typer" in done.stderr
    assert not re.search(r"\b(dagster|datahub|psycopg|pydantic|jinja2)\b", done.stderr)


@pytest.mark.parametrize(
    "source",
    [
        '"postgresql://someone:hunter2@/db?host={folder}"',
        '["postgresql://someone:hunter2@/db?host={folder}"]',
        "'host={folder} password=hunter2'",
        "jdbc:postgresql:db?password=hunter2",
        "someone:hunter2@nowhere/db",
        "host={folder};password=hunter2",
    ],
)
def test_a_mangled_connection_string_is_not_repeated(tmp_path, monkeypatch, source):
    monkeypatch.setenv("REHEARSAL_SOURCE", source.format(folder=tmp_path))
    with pytest.raises(InvalidInput, match="not a valid PostgreSQL connection") as raised:
        read_sources(Settings(root=tmp_path))
    assert "hunter2" not in str(raised.value)


def test_a_list_in_the_environment_may_be_indented_and_have_blank_lines(monkeypatch):
    monkeypatch.setenv("REHEARSAL_QUERIES", "\n  app/sql\n\n  reports \n")
    assert Settings().queries == ("app/sql", "reports")
