"""Nothing is proven or written back without an owner's signature over exactly these bytes."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from support.project import OWNER, PLAN, PROVE, rename, saying

from rehearsal_pipeline.model.base import digest_of, parents
from rehearsal_pipeline.model.errors import (
    ChangeRejected,
    InvalidInput,
    NotAnOwner,
    NotSigned,
    Refused,
    StageMissing,
    Tampered,
    WrongSignature,
)
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Approval, Signature
from rehearsal_pipeline.model.records.results import Check, ContextDiff, Rehearsal, Rollback
from rehearsal_pipeline.model.snapshot import Snapshot, Step
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.pipeline.run_stage import run_stage
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.store.store import NOTES, SNAPSHOT


def written_back(project):
    return (project.root / "catalog" / "decisions.rehearsal.json").exists()


@pytest.mark.parametrize("stage", PROVE)
def test_no_stage_runs_without_a_signature(planned, stage):
    with pytest.raises(NotSigned):
        planned.run(stage)
    assert planned.proof.state == "awaiting_approval"
    assert not written_back(planned)


@pytest.mark.parametrize("text", [OWNER, "approved", ""])
def test_a_typed_name_is_no_approval(planned, text):
    with pytest.raises(Refused, match="not an SSH signature"):
        submissions.add_signature(planned.workspace, planned.change, text)


def test_a_trusted_key_that_is_no_owners_is_refused(planned):
    with pytest.raises(NotAnOwner):
        planned.sign("stranger_key")


def test_a_signature_for_another_packet_is_refused(planned):
    with pytest.raises(WrongSignature):
        planned.sign(digest=digest_of(b"another packet"))


def test_a_signature_made_for_git_is_refused(planned, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ssh, "NAMESPACE", "git")
        signature = ssh.sign(planned.proof.packet.digest, planned.root / "owner_key")
    with pytest.raises(Refused, match="namespace"):
        submissions.add_signature(planned.workspace, planned.change, signature)


def test_a_pasted_signature_survives_being_folded_into_one_line(planned):
    signature = ssh.sign(planned.proof.packet.digest + "\n", planned.root / "owner_key")
    pasted = f"Signing data on standard input {' '.join(signature.split())} "
    assert submissions.add_signature(planned.workspace, planned.change, pasted).state == "approved"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_other_kinds_of_key_sign_too(planned, kind):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", planned.root / kind], check=True
    )
    public = (planned.root / f"{kind}.pub").read_text()
    lines = f'# owners\n\n*@shop.example namespaces="git,rehearsal" {public}'
    (planned.root / "allowed_signers").write_bytes(lines.replace("\n", "\r\n").encode("utf-8-sig"))
    assert planned.sign(kind).state == "approved"


def test_an_expired_key_is_refused(planned):
    yesterday = datetime.now(UTC) - timedelta(days=2)
    planned.edit("allowed_signers", f"{OWNER} ", f'{OWNER} valid-before="{yesterday:%Y%m%d}" ')
    with pytest.raises(NotAnOwner):
        planned.sign()


def test_a_key_withdrawn_after_signing_stops_the_proof(planned):
    planned.sign()
    planned.run("approval")
    planned.edit("allowed_signers", OWNER, "someone.else")
    with pytest.raises(NotAnOwner):
        planned.run("context_diff")
    assert "not an owner's" in planned.proof.stop.message


@pytest.mark.parametrize("principal", [OWNER, "stranger@shop.example"])
def test_records_forged_into_the_store_approve_nothing(planned, principal):
    packet, store = planned.proof.packet, planned.workspace.store
    armored = ssh.sign(packet.digest, planned.root / "stranger_key")
    forged = Signature(
        parents=parents(packet),
        owner="urn:li:corpGroup:checkout",
        principal=principal,
        key_fingerprint=ssh.signing_key(packet.digest, armored),
        armored=armored,
    )
    store.add(planned.change, forged)
    store.add(planned.change, Approval(parents=parents(packet), signatures=(forged,)))
    with pytest.raises(Refused, match="owner"):
        planned.run("context_diff")


@pytest.mark.parametrize("where", ["store/objects/{}-migration.sql", "out/*/migration.sql"])
def test_an_edited_artifact_is_refused(planned, where):
    planned.sign()
    digest = planned.proof.packet.artifacts["migration.sql"].removeprefix("sha256:")
    [path] = (planned.root / ".rehearsal").glob(where.format(digest))
    path.write_text(path.read_text() + "DROP TABLE shop.carts;\n")
    with pytest.raises(Tampered, match="migration.sql"):
        planned.run("approval")
    assert "DROP TABLE" in path.read_text()


def test_a_packet_rehashed_around_an_edit_loses_its_signature(planned):
    planned.sign()
    packet, store = planned.proof.packet, planned.workspace.store
    edited = packet.artifacts | {"migration.sql": store.objects.put("migration.sql", b"SELECT 1;")}
    notes = {NOTES: planned.proof.plan_notes}
    store.add(planned.change, packet.model_copy(update={"artifacts": edited}), notes)
    shutil.rmtree(planned.workspace.out_folder(planned.change))
    with pytest.raises(NotSigned):
        planned.run("approval")


def test_a_swapped_schema_is_not_rehearsed(planned):
    planned.sign()
    planned.run("approval", "context_diff")
    store, stored = planned.workspace.store, planned.stored
    snapshot = store.attachment(stored.entry(Evidence), SNAPSHOT, Snapshot)
    weaken = Step(position=10**6, where="", sql="DROP POLICY eu_orders ON shop.orders")
    swapped = snapshot.model_copy(update={"steps": (*snapshot.steps, weaken)})
    store.add(planned.change, stored.need(ContextDiff), {SNAPSHOT: swapped})
    with pytest.raises(Tampered, match="does not match its evidence"):
        planned.run("rehearsal")


@pytest.mark.parametrize(
    ("done", "late", "lacking"),
    [
        ((), "context_diff", "approval"),
        (("approval",), "rehearsal", "context_diff"),
        (("approval", "context_diff"), "write_back", "rehearsal"),
    ],
)
def test_a_late_stage_alone_is_refused(planned, done, late, lacking):
    planned.sign()
    planned.run("request", *done)
    with pytest.raises(StageMissing, match=lacking):
        planned.run(late)
    assert not written_back(planned)


def test_a_failed_rehearsal_is_not_written_back(planned):
    planned.sign()
    proof = planned.run("approval", "context_diff")
    failed = Check(name="only_adds", outcome="failed", text=saying("It did more."))
    rehearsal = Rehearsal(parents=parents(proof.packet, proof.context_diff), checks=(failed,))
    planned.workspace.store.add(planned.change, rehearsal)
    planned.workspace.store.add(planned.change, Rollback(parents=parents(rehearsal), checks=()))
    with pytest.raises(Refused, match="failed its rehearsal"):
        planned.run("write_back")
    assert planned.proof.state == "failed"
    assert not written_back(planned)


def test_a_rejection_ends_the_round_and_its_signature(planned):
    planned.sign()
    proof = submissions.reject(planned.workspace, planned.change, "Not before the sale", "sample")
    assert (proof.state, in_words(proof.reason)) == (
        "rejected",
        "Rejected by sample: Not before the sale",
    )
    with pytest.raises(ChangeRejected):
        planned.run("approval")
    assert planned.plan().state == "awaiting_approval"


@pytest.mark.parametrize("ending", ["rejection", "rejection_before_handing_in", "drift"])
def test_a_signature_from_before_a_rejection_or_drift_is_refused_afterwards(planned, ending):
    digest, schema = planned.proof.packet.digest, (planned.root / "schema.sql").read_text()
    if ending != "rejection_before_handing_in":
        planned.sign()
    if ending == "drift":
        planned.append("schema.sql", "GRANT SELECT ON shop.orders TO PUBLIC;")
        assert planned.run("approval", "context_diff").state == "blocked"
        (planned.root / "schema.sql").write_text(schema)
    else:
        submissions.reject(planned.workspace, planned.change, "I take it back", "sample")
    assert planned.plan().packet.digest == digest
    with pytest.raises(WrongSignature):
        planned.sign(digest=digest)
    assert planned.sign(digest=summary(planned.proof)["to_sign"]).state == "approved"
    assert planned.run("approval").approval


def test_incomplete_evidence_is_rehearsed_but_never_verified(shop):
    shop.append("schema.sql", "\\i more_functions.sql\n")
    assert shop.plan().state == "review_required"
    shop.sign()
    proof = shop.run(*PROVE)
    assert {check.outcome for check in proof.checks} == {"passed"}
    assert (proof.state, proof.write_back.outcome) == ("review_required", "not_verified")
    assert not written_back(shop)


def test_inconsistent_evidence_cannot_be_signed(shop):
    shop.append("schema.sql", "ALTER TABLE shop.orders ADD coupon text;")
    proof = shop.plan()
    assert proof.state == "blocked"
    assert "only the database has coupon" in in_words(proof.reason)
    with pytest.raises(Refused, match="blocked"):
        shop.sign()


def test_every_stage_is_safe_to_repeat(verified):
    catalog = verified.root / "catalog" / "decisions.rehearsal.json"
    entries, written = verified.stored.entries, catalog.read_text()
    submissions.submit(verified.workspace, rename())
    assert verified.run(*PLAN, *PROVE).state == "verified"
    assert (verified.stored.entries, catalog.read_text()) == (entries, written)
    assert [item["aspectName"] for item in json.loads(written)].count("documentInfo") == 1


def test_write_back_happens_only_when_configured(planned):
    planned.edit("rehearsal.toml", "write_back = true", "")
    planned.sign()
    proof = planned.run(*PROVE)
    assert (proof.state, proof.write_back.outcome) == ("verified", "not_configured")
    assert not written_back(planned)
    planned.append("rehearsal.toml", "write_back = true\n")
    assert planned.run("write_back").write_back.outcome == "confirmed"


@pytest.mark.parametrize("key", ["../outside", "", "a\nb", "/etc"])
def test_a_partition_key_cannot_be_a_path(shop, key):
    with pytest.raises(InvalidInput, match="not a change id"):
        run_stage(shop.workspace, key, "request")
