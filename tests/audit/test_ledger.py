"""The ledger: what it answers, and that it is never stale in silence."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime, timedelta

import dagster as dg
import pytest
from support.project import DATA, OWNER, Project, cli, rename, saying

from rehearsal_pipeline.audit import ledger_queries
from rehearsal_pipeline.audit.ledger import ledger_file, rebuild
from rehearsal_pipeline.audit.ledger_queries import APPROVALS, AWAITING, CHANGES, ON_TABLE, ask
from rehearsal_pipeline.defs.definitions import build_definitions
from rehearsal_pipeline.model.base import parents
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.records.delivery import Receipt
from rehearsal_pipeline.model.records.plan import Objection
from rehearsal_pipeline.model.records.results import Difference, Recheck
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.store.store import NOTES


@pytest.fixture
def kept(tmp_path):
    """A deployed, a rejected and a drifted change."""
    shutil.copytree(DATA / "stores/format-1", tmp_path / "kept")
    (tmp_path / "kept/rehearsal.toml").write_text('home = "."')
    return Project(tmp_path / "kept")


def rows(project, sql, *values):
    return [tuple(row.values()) for row in ask(project.workspace, sql, values).rows]


def awaited(project, name=OWNER):
    return [row["needs"] for row in ask(project.workspace, AWAITING, [name]).rows]


@contextmanager
def held_open(file, read_only, sql="SELECT 1"):
    code = f"""
import duckdb, sys
connection = duckdb.connect(sys.argv[1], read_only={read_only})
connection.execute(sys.argv[2])
print(flush=True)
sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, file, sql], **pipes) as holder:
        assert holder.stdout.readline()
        yield


def test_the_asset_holds_what_the_store_does(kept):
    job = build_definitions(lambda: kept.workspace).resolve_job_def("rebuild_ledger")
    with dg.DagsterInstance.ephemeral() as instance:
        [made] = job.execute_in_process(instance=instance).asset_materializations_for_node("ledger")
    assert made.metadata["changes"].value == 3
    built = ledger_file(kept.workspace).stat().st_ino

    def joined(columns, table, where="true"):
        listed = f"SELECT column_name, {columns} FROM {table} t JOIN changes c USING (change)"
        return rows(kept, f"{listed} WHERE {where} ORDER BY ALL")

    assert rows(kept, "SELECT column_name, state, deployed FROM changes ORDER BY 1") == [
        ("note", "rejected", False),
        ("status", "blocked", False),
        ("total", "verified", True),
    ]
    assert joined("in_force", "approvals") == [("status", False), ("total", True)]
    assert joined("outcome", "receipts") == [("total", "matches")]
    assert joined("stage", "drift", "is_current AND field LIKE '%grant%'")[0] == (
        "status",
        "context_diff",
    )
    assert ("total", "query:report", "breaks") in joined("consumer, effect", "consumers")
    assert joined("outcome", "checks", "name = 'rows_kept'") == [("total", "passed")]
    expected = json.loads((kept.root / "expected.json").read_text())
    assert set(rows(kept, "SELECT change, stage, digest FROM stages WHERE is_current")) >= {
        (change, *item) for change, known in expected.items() for item in known["digests"].items()
    }
    assert ledger_file(kept.workspace).stat().st_ino == built  # it was current throughout


def test_the_command_answers_the_usual_questions_and_sql(kept):
    assert cli(kept.root, "ledger", "--approvals").stdout.count("postgres") == 2
    done = cli(kept.root, "ledger", "SELECT 1 AS n, 2 AS n, 'nan'::double AS x", "--json")
    shown = json.loads(done.stdout)
    assert (shown["rows"], shown["stale"]) == ([{"n": 1, "n_1": 2, "x": None}], None)
    assert cli(kept.root, "ledger", "--approvals", "--table", "orders").returncode == 2
    names = ("orders", "SHOP.orders", "other.orders", "' OR true --")
    assert [len(rows(kept, ON_TABLE, name)) for name in names] == [3, 3, 0, 0]


def test_a_packet_awaits_its_owner_until_signed_and_again_once_that_expires(planned, monkeypatch):
    assert awaited(planned) == ["an owner's signature"]
    assert awaited(planned, "stranger@shop.example") == []
    planned.sign()
    assert awaited(planned) == []

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=365)

    for module in ("workspace.stored_change", "audit.ledger", "audit.ledger_queries"):
        monkeypatch.setattr(f"rehearsal_pipeline.{module}.datetime", Later)
    assert awaited(planned) == ["an owner's signature"]
    assert [row["in_force"] for row in ask(planned.workspace, APPROVALS).rows] == [False]


def test_a_review_awaits_an_owner_and_a_blocked_packet_nobody(planned):
    packet, notes = planned.proof.packet, {NOTES: planned.proof.plan_notes}
    for verdict, needs in (("review_required", 1), ("blocked", 0)):
        objections = (Objection(rule="sample", verdict=verdict, text=saying("Look.")),)
        decision = packet.decision.model_copy(update={"objections": objections})
        objected = packet.model_copy(update={"decision": decision})
        planned.workspace.store.add(planned.change, objected, notes)
        assert ["resolve its review" in text for text in awaited(planned)] == [True] * needs


def test_drift_shows_in_the_ledger_and_in_status(verified):
    above, store = parents(verified.proof.packet), verified.workspace.store
    other = submissions.submit(verified.workspace, rename(column="status", to="state")).change
    store.add(verified.change, Recheck(parents=above, unchecked="The source is unreachable."))
    assert rows(verified, "SELECT state FROM changes WHERE unchecked > ''") == [("verified",)]
    told = cli(verified.root, "status").stdout
    assert "Not checked for drift: The source is unreachable." in told
    assert f"Also open on this table: {other} (submitted)" in told
    changed = Difference(field="table.owner", approved="ann")
    store.add(verified.change, Recheck(parents=above, differences=(changed,)))
    assert rows(verified, "SELECT field, approved, now FROM drift") == [
        ("table.owner", "ann", None)
    ]
    assert rows(verified, "SELECT in_force FROM approvals") == [(False,)]
    assert "Drift in table.owner: ann -> (absent)" in cli(verified.root, "status").stdout


@pytest.mark.parametrize("file", ["objects/*-rollback.json", "changes/orders-total-*/000003*"])
def test_a_change_that_is_damaged_later_is_listed_as_damaged(kept, file):
    assert ask(kept.workspace, CHANGES).damaged == []
    next((kept.root / "store").glob(file)).write_text("{}")
    answer = ask(kept.workspace, CHANGES)
    assert sorted(row["state"] for row in answer.rows) == ["blocked", "damaged", "rejected"]
    assert [change[:12] for change in answer.damaged] == ["orders-total"]
    assert rows(kept, "SELECT * FROM approvals WHERE in_force") == []


@pytest.mark.parametrize("read_only", [True, False])
def test_someone_who_holds_the_file_open_blocks_nothing(kept, read_only):
    rebuild(kept.workspace)
    sql = "SELECT 1" if read_only else "UPDATE changes SET state = 'verified'"
    with held_open(ledger_file(kept.workspace), read_only, sql):
        submissions.submit(kept.workspace, rename())
        states = rows(kept, "SELECT state FROM changes ORDER BY 1")
    assert states == [("blocked",), ("rejected",), ("submitted",), ("verified",)]


def test_a_file_that_cannot_be_rebuilt_is_called_stale(kept):
    rebuild(kept.workspace)
    submissions.submit(kept.workspace, rename())
    shutil.rmtree(kept.root / "tmp")
    (kept.root / "tmp").write_text("in the way")
    done = cli(kept.root, "ledger", "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, len(shown["rows"]), "Cannot rebuild" in shown["stale"]) == (3, 3, True)
    assert "may be out of date" in done.stderr
    ledger_file(kept.workspace).unlink()
    with pytest.raises(EnvironmentFailure, match="Cannot rebuild"):
        ask(kept.workspace, CHANGES)


def test_a_ruined_ledger_stops_no_proof_and_is_replaced(planned):
    ledger_file(planned.workspace).write_text("not a database")
    planned.sign()
    assert planned.run("approval").state == "approved"
    assert rows(planned, "SELECT state FROM changes") == [("approved",)]


def test_sql_only_reads_and_only_the_ledger(kept, monkeypatch):
    monkeypatch.setattr(ledger_queries, "MAX_ROWS", 10)
    for sql, message in {
        "DELETE FROM changes": "read-only",
        "SELECT 1; DROP TABLE changes": "read-only",
        f"COPY changes TO '{kept.root}/copy.csv'": "read-only",
        "": "one SELECT",
        f"SELECT * FROM read_text('{kept.root}/expected.json')": "disabled",
        "SELECT * FROM nowhere": "tables are changes, stages",
        "SELEKT 1 2": "Parser Error",
        "SELECT * FROM range(1000000000000)": "limit of 10 rows",
    }.items():
        with pytest.raises(InvalidInput, match=message):
            ask(kept.workspace, sql)
    assert len(rows(kept, CHANGES)) == 3


def test_telling_the_catalog_adds_no_second_row(verified):
    store, proof = verified.workspace.store, verified.proof
    drift = Recheck(parents=parents(proof.packet), differences=(Difference(field="a"),))
    receipt = Receipt(
        parents=parents(proof.packet, proof.rollback), outcome="not_deployed", checks=()
    )
    for record, heard in ((drift, {"tag": "withdrawn"}), (receipt, {"document": "urn"})):
        store.add(verified.change, record)
        store.add(verified.change, record.model_copy(update=heard))
    assert rows(verified, "SELECT field, is_current FROM drift") == [("a", True)]
    assert rows(verified, "SELECT document, is_current FROM receipts") == [("urn", True)]


def test_now_compares_with_its_times_in_any_time_zone(kept):
    sql = "SELECT abs(epoch(now() - built_at)) < 3600 AS is_recent FROM built"
    done = cli(kept.root, "ledger", sql, "--json", env={"TZ": "Asia/Tokyo"})
    assert json.loads(done.stdout)["rows"] == [{"is_recent": True}]
