"""Stores that a release wrote replay, and their open changes can be finished."""

import html
import json
import shutil
from pathlib import Path

import pytest
import rfc8785
from support.project import DATA, PROVE, Project, rename, saying

from rehearsal_pipeline.audit.replay import replay
from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.expand_contract import scripts
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.static import statements
from rehearsal_pipeline.model.errors import Refused
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.snapshot import Snapshot
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report import wording
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.review import downloads, pages
from rehearsal_pipeline.review.downloads import BUNDLE, download
from rehearsal_pipeline.review.pages import change_page
from rehearsal_pipeline.review.withholding import unmasked_in
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.evidence import catalog as catalog_evidence
from rehearsal_pipeline.stages.evidence import column as evidence
from rehearsal_pipeline.store.store import SNAPSHOT

KEPT = DATA / "stores" / "under-way-1"
STATES = {
    "orders-total": "verified",
    "orders-status": "verified",  # after a rejection
    "orders-note": "approved",
    "orders-quantity": "awaiting_approval",
}


@pytest.fixture
def opened(tmp_path, on_the_day_of):
    """Opens one of its changes, on the day of the store's last entry."""
    root = Path(shutil.copytree(KEPT, tmp_path / "kept"))
    store = Project(root).workspace.store
    on_the_day_of(store)
    return lambda name: Project(root, store.find(name))


@pytest.mark.parametrize(("name", "state"), STATES.items())
def test_each_change_verifies_and_replays(opened, name, state):
    project = opened(name)
    assert project.proof.state == state
    assert verify(project.workspace, [project.change]).faults == []
    replayed = replay(project.workspace, project.change)
    assert replayed.matches
    assert {check.outcome for check in replayed.checks} == {"passed"}


def test_its_page_opens_without_the_values_that_the_release_left_in_a_query(opened, monkeypatch):
    stored = opened("orders-total").stored
    store, entry = stored.store, stored.entry(Evidence)
    assert download(stored, BUNDLE)
    content = json.loads(store.objects.get(entry.record, "evidence.json"))
    query = next(c for c in content["consumers"] if c["kind"] == "query")
    sql = query["definition"].strip()
    assert sql in html.unescape(change_page(stored, (), "1", is_running=False))
    query |= {"origin": "query_log", "definition": f"{sql} LIMIT 5"}
    logged = {"record": store.objects.put("evidence.json", rfc8785.dumps(content))}
    unmasked = unmasked_in(store, [entry.model_copy(update=logged)])
    assert unmasked.with_values == {query["id"]}
    for module in (pages, downloads):
        monkeypatch.setattr(module, "unmasked_in", lambda *_: unmasked)
    page = html.unescape(change_page(stored, (), "1", is_running=False))
    assert ("CREATE VIEW" in page, sql in page) == (True, False)
    assert b"CREATE VIEW" in download(stored, "migration.sql")
    for name in ("consumers.patch", "report.html", BUNDLE):
        with pytest.raises(Refused, match="earlier release"):
            download(stored, name)


def test_a_page_whose_evidence_has_a_password_is_withheld(opened):
    project = opened("orders-total")
    store, entry = project.workspace.store, project.stored.entry(Evidence)
    step = {"position": 1, "where": "schema.sql:1", "sql": "CREATE ROLE app PASSWORD 'hunter2'"}
    snapshot = json.dumps({"postgres_major": 15, "steps": [step]}).encode()
    attachments = entry.attachments | {SNAPSHOT: store.objects.put(SNAPSHOT, snapshot)}
    store.journal.append(project.change, entry.stage, entry.record, attachments)
    page = change_page(project.stored, (), "1", is_running=False)
    assert ("Verified" in page, "CREATE VIEW" in page) == (True, False)
    with pytest.raises(Refused, match="earlier release"):
        download(project.stored, "migration.sql")


def test_a_snapshot_that_gives_an_omissions_reason_as_a_sentence_opens(opened):
    project = opened("orders-note")
    store, reason = project.workspace.store, "It needs an extension."
    omission = {"where": "schema.sql:3", "sql": "CREATE EXTENSION postgis", "reason": reason}
    stored = json.dumps({"postgres_major": 15, "omissions": [omission]}).encode()
    attachments = {SNAPSHOT: store.objects.put(SNAPSHOT, stored)}
    entry = project.stored.entry(Evidence).model_copy(update={"attachments": attachments})
    [read] = store.attachment(entry, SNAPSHOT, Snapshot).omissions
    assert in_words(read.reason) == reason


def test_the_signed_change_is_proven_with_the_bytes_that_were_signed(opened):
    project = opened("orders-note")
    signed = project.proof
    proven = project.run(*PROVE)
    assert (proven.state, proven.artifacts) == ("verified", signed.artifacts)


def test_the_unsigned_change_can_be_signed_and_proven(opened):
    project = opened("orders-quantity")
    project.append("allowed_signers", f"postgres {ssh.make_key(project.root / 'owner_key')}\n")
    project.sign()
    assert project.run(*PROVE).state == "verified"


def test_other_sql_from_a_later_version_is_no_drift(opened, monkeypatch):
    monkeypatch.setattr(scripts, "LOCK_TIMEOUT", "3s")
    project = opened("orders-note")
    assert project.run(*PROVE).state == "verified"
    assert replay(project.workspace, project.change).matches


def test_submitting_a_stored_request_again_finds_its_change(opened):
    project = opened("orders-total")
    proof = submissions.submit(project.workspace, rename())
    assert (proof.change, proof.state) == (project.change, "verified")


def test_rewording_every_sentence_changes_no_digest_and_a_signed_change_proves(
    planned, monkeypatch
):
    signed = planned.sign()
    reworded = {code: f"Put otherwise: {text}" for code, text in wording.templates().items()}
    monkeypatch.setattr(wording, "templates", lambda: reworded)
    proven = planned.run(*PROVE)
    assert (proven.state, proven.packet.digest) == ("verified", signed.packet.digest)
    assert (
        "Put otherwise"
        in (planned.workspace.out_folder(planned.change) / "decision.md").read_text()
    )
    assert verify(planned.workspace, [planned.change]).faults == []
    assert all(
        was == now for was, now in replay(planned.workspace, planned.change).digests.values()
    )


def test_what_the_database_does_to_the_sql_is_still_drift(opened):
    project = opened("orders-note")
    project.append("schema.sql", "COMMENT ON COLUMN shop.orders.note IS 'For the courier.';")
    proof = project.run("approval", "context_diff")
    assert (proof.state, proof.drift[0].field) == ("blocked", "packet.plan.migration")


def test_another_judgement_is_drift_and_names_the_upgrade(opened, monkeypatch):
    unknown = Assessment("unknown", saying("It may change."))
    monkeypatch.setattr(statements.StatementAnalysis, "own", lambda *_, **__: unknown)
    project = opened("orders-note")
    assert replay(project.workspace, project.change).differing == ["impact"]
    proof = project.run("approval", "context_diff")
    assert proof.state == "blocked"
    assert "An older Rehearsal planned it" in in_words(proof.reason)


def test_the_values_in_an_older_packets_catalog_queries_are_no_drift(shop, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(evidence, "ENGINE_VERSION", 1)
        older.setattr(catalog_evidence, "without_recorded_values", lambda found, _: found)
        assert "'refunded'" in shop.plan().evidence.model_dump_json()
    shop.sign()
    assert shop.run(*PROVE).state == "verified", shop.proof.drift
