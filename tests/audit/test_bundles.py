"""Proofs that travel: to another machine as a bundle, and to later versions as a store."""

import json
import shutil
from datetime import UTC, datetime

import pytest
from support.dbt_projects import SOURCE, write_project
from support.project import (
    APPLICATION,
    DATA,
    ORDERS,
    OWNER,
    PLAN,
    PROVE,
    Project,
    cli,
    request,
    saying,
)

from rehearsal_pipeline.audit import bundle_file
from rehearsal_pipeline.audit.bundle_export import export
from rehearsal_pipeline.audit.bundle_import import replay_bundle, verify_bundle
from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.model.base import digest_of, parents
from rehearsal_pipeline.model.errors import (
    InvalidInput,
    LaterFormat,
    Refused,
    Tampered,
)
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import Approval
from rehearsal_pipeline.model.records.results import Check, Rollback
from rehearsal_pipeline.model.snapshot import DbtProject, Rows, Snapshot
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.page import render_page
from rehearsal_pipeline.review.downloads import BUNDLE, download
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.store.journal import Entry
from rehearsal_pipeline.store.store import NOTES, SNAPSHOT
from rehearsal_pipeline.workspace.settings import Settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

STORES = sorted((DATA / "stores").glob("format-*"))


def exported(project, **options):
    file = project.root.parent / "change.bundle"
    export(project.workspace, project.change, file, **options)
    return file


def reseal(file, edit):
    """As anybody can: the last line shows damage, and is no signature."""
    body = b"".join(edit(file.read_bytes().splitlines(keepends=True)[:-1]))
    file.write_bytes(body + json.dumps({"digest": digest_of(body)}).encode() + b"\n")


def faults(file, signers=None):
    return " ".join(verify_bundle(file, signers)[0].faults)


def small_project(root, settings="", schema=ORDERS):
    root.mkdir(exist_ok=True)
    (root / "rehearsal.toml").write_text(f'source = ["schema.sql"]\n{settings}')
    (root / "schema.sql").write_text(schema)
    (root / "allowed_signers").write_text(f"postgres {ssh.make_key(root / 'owner_key')}\n")
    return Project(root)


def test_another_machine_verifies_and_replays_it_to_the_same_digests(verified, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    done = cli(verified.root, "export", "--out", elsewhere / "a.bundle", "--json")
    assert json.loads(done.stdout)["rows"] == "withheld"
    assert "Sample Street" not in (elsewhere / "a.bundle").read_text()
    stored = {record.stage: record.digest for record in verified.proof.records}
    shutil.copy(verified.root / "allowed_signers", elsewhere)
    shutil.rmtree(verified.root)

    done = cli(elsewhere, "verify", "a.bundle")  # the file that lies beside it is not trusted
    assert (done.returncode, "nothing shows who signed" in done.stdout) == (0, True)
    done = cli(elsewhere, "replay", "a.bundle", "--allowed-signers", "allowed_signers", "--json")
    shown = json.loads(done.stdout)
    assert (done.returncode, shown["lacked_rows"]) == (0, True)
    assert (shown["bundle"]["state"], shown["bundle"]["signed_by"]) == ("verified", [OWNER])
    assert {stage: found["replayed"] for stage, found in shown["digests"].items()} == {
        stage: stored[stage] for stage in ("impact", "packet", "rehearsal", "rollback")
    }
    assert sorted(path.name for path in elsewhere.iterdir()) == ["a.bundle", "allowed_signers"]


def test_a_replay_that_needs_rows_says_so_and_works_once_they_are_sent(tmp_path):
    schema = f"""{ORDERS} CREATE TABLE shop.picks AS SELECT 8675309 AS id;
        CREATE VIEW shop.v AS SELECT total FROM shop.orders JOIN shop.picks USING (id);"""
    project = small_project(tmp_path / "project", schema=schema)
    project.plan()
    assert "8675309" not in exported(project).read_text()
    with pytest.raises(Refused, match="needs rows.*--with-rows"):
        replay_bundle(exported(project))
    file = exported(project, with_rows=True)
    replayed, _ = replay_bundle(file)
    assert (replayed.matches, replayed.lacked_rows) == (True, False)
    assert file.stat().st_mode & 0o077 == 0
    shutil.rmtree(project.workspace.home / "rows")
    with pytest.raises(Refused, match="no longer here"):
        exported(project, with_rows=True)


def test_a_contract_travels_with_the_change_that_it_completes(tmp_path):
    begun = small_project(tmp_path / "project", 'queries = ["count.sql"]')
    (begun.root / "count.sql").write_text(APPLICATION["count"])
    begun.plan()
    begun.sign()
    begun.append("schema.sql", begun.run(*PROVE).artifacts["migration.sql"])
    contract = Project(begun.root, submissions.submit(begun.workspace, request("contract")).change)
    contract.run(*PLAN)
    contract.sign()
    contract.run(*PROVE)
    file = exported(contract)
    replayed, bundled = replay_bundle(file)
    assert bundled.state == "verified"
    assert [was == now for was, now in replayed.digests.values()] == [True] * 4
    theirs = f'"change":"{begun.change}"'.encode()
    reseal(file, lambda lines: [line for line in lines if theirs not in line])
    assert "lacks the packet" in faults(file)


def test_a_dbt_project_travels_and_its_variables_are_disclosed(tmp_path):
    project = small_project(tmp_path / "project", 'dbt = "dbt"\ndbt_env = { LABEL = "sum" }')
    model = f"select total as {{{{ env_var('LABEL') }}}}_due from {SOURCE}"
    write_project(project.root, {"dues": model})
    assert project.plan().impact.having(["breaks"])[0].id == "dbt:dues"
    done = export(project.workspace, project.change, tmp_path / "dbt.bundle")
    with pytest.raises(Refused, match="dbt_env, so it is not served"):
        download(project.stored, BUNDLE)
    shutil.rmtree(project.root)
    replayed, _ = replay_bundle(tmp_path / "dbt.bundle")
    assert (done.dbt_env, replayed.matches) == (["LABEL"], True)
    assert {c.name: c.outcome for c in replayed.checks}["dbt_patched_builds"] == "passed"


def test_a_changed_added_or_missing_byte_fails(verified):
    file = exported(verified)
    data = file.read_bytes()
    header = data.index(b"\n") + 1
    for position in (*range(header), *range(header, len(data), 211), *range(-90, 0)):
        changed = bytearray(data)
        changed[position] ^= 1
        file.write_bytes(changed)
        with pytest.raises((Tampered, InvalidInput)):
            bundle_file.decode(file)
    for changed in (data[:-1], data + b"\n", data[: len(data) // 2], data[:header]):
        file.write_bytes(changed)
        assert "does not match its digest" in faults(file)
    done = cli(verified.root, "verify", file, "--json")
    assert (done.returncode, json.loads(done.stdout)["intact"]) == (1, False)


def test_a_new_last_line_hides_no_edit(verified):
    file = exported(verified)
    reseal(file, lambda lines: [line.replace(b"CREATE VIEW", b"DROP VIEW") for line in lines])
    assert "is missing" in faults(file)
    with pytest.raises(Tampered):
        replay_bundle(file)
    reseal(exported(verified), lambda lines: [*lines[:2], *lines[3:]])
    assert "does not follow the entry before it" in faults(file)


def test_only_the_readers_own_list_says_who_signed(verified, tmp_path):
    file = exported(verified)
    found, bundled = verify_bundle(file)
    assert (bundled.signed_by, bundled.signers_checked) == ([], False)
    assert "was not checked" in found.warnings[0]
    (tmp_path / "mine").write_text(f"{OWNER} {ssh.make_key(tmp_path / 'another_key')}\n")
    assert "not an owner's" in faults(file, tmp_path / "mine")
    with pytest.raises(InvalidInput, match="There is no file"):
        verify_bundle(file, tmp_path / "misspelt")


def test_an_approval_that_nobody_signed_is_a_fault(planned):
    unsigned = Approval(parents=parents(planned.proof.packet), signatures=())
    planned.workspace.store.add(planned.change, unsigned)
    assert "lacks a signature" in faults(exported(planned), planned.root / "allowed_signers")


def test_a_replay_exposes_a_forged_result(verified):
    claimed = Check(name="rows_kept", outcome="passed", text=saying("Never run."))
    forged = Rollback(parents=parents(verified.proof.rehearsal), checks=(claimed,))
    verified.workspace.store.add(verified.change, forged)
    assert not replay_bundle(exported(verified))[0].matches


def entry_line(**fields):
    given = {"change": "x", "stage": "request", "record": "", "at": datetime.now(UTC)} | fields
    return bundle_file.EntryLine(kind="entry", entry=Entry(**given)).canonical()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"kind": "file", "name": "../escaped.sql", "text": ""}', "nothing that a bundle holds"),
        (b"[" * 100_000, "nothing that a bundle holds"),
        (entry_line(change="../../../escaped"), "not a change id"),
        (entry_line(record="../../../escaped"), "do not name a stored file"),
        (entry_line(stage="evidence"), "lacks an attachment"),
    ],
    ids=["name", "nesting", "change", "digest", "attachment"],
)
def test_nothing_in_a_bundle_becomes_a_path(planned, tmp_path, monkeypatch, line, message):
    file = exported(planned)
    reseal(file, lambda lines: [*lines, line + b"\n"])
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    assert message in faults(file)
    assert [*(tmp_path / "scratch").iterdir(), *tmp_path.glob("escaped*")] == []


PROJECT = {"dbt_project.yml": "name: sample"}


@pytest.mark.parametrize(
    ("files", "env", "seeds", "message"),
    [
        (PROJECT | {"../escaped.sql": ""}, {}, {}, "outside the project"),
        (PROJECT, {}, {"../escaped.csv": ""}, "outside the project"),
        ({"dbt_project.yml": "model-paths: [../other]"}, {}, {}, "outside the project"),
        ({"dbt_project.yml": "model-paths: ['{{ 1 }}']"}, {}, {}, "computes the folder"),
        (PROJECT, {"PYTHONPATH": "models"}, {}, "which a bundle may not"),
        ({}, {}, {}, "cannot be read"),
    ],
)
def test_a_dbt_project_has_to_stay_in_its_folder(planned, files, env, seeds, message):
    stored = planned.stored
    snapshot = stored.store.attachment(stored.entry(Evidence), SNAPSHOT, Snapshot)
    snapshot = snapshot.model_copy(update={"dbt": DbtProject(files=files, env=env)})
    attached = {SNAPSHOT: snapshot, NOTES: planned.proof.evidence_notes}
    stored.store.add(planned.change, planned.proof.evidence, attached, Rows(seeds=seeds))
    with pytest.raises(Refused, match=message):
        replay_bundle(exported(planned, with_rows=True))


def test_a_bundle_cannot_have_any_postgresql_installed(planned):
    stored = planned.stored
    ancient = planned.proof.evidence.model_copy(update={"postgres_major": 9})
    digest = stored.store.objects.put("evidence.json", ancient.canonical())
    attached = stored.entry(Evidence).attachments
    stored.store.journal.append(planned.change, "evidence", digest, attached)
    with pytest.raises(Refused, match="PostgreSQL 9"):
        replay_bundle(exported(planned))


def test_size_lines_and_format_are_checked_before_anything_is_read(planned, monkeypatch):
    file = exported(planned)
    reseal(file, lambda lines: [lines[0].replace(b": 2,", b": 99,"), *lines[1:]])
    with pytest.raises(LaterFormat):
        verify_bundle(file)
    reseal(exported(planned), lambda lines: lines + [b"\n"] * bundle_file.MAX_LINES)
    with pytest.raises(InvalidInput, match="larger than the limit"):
        verify_bundle(file)
    with exported(planned).open("ab") as sparse:
        sparse.truncate(bundle_file.MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match="larger than the limit"):
        verify_bundle(file)
    monkeypatch.setattr(bundle_file, "MAX_LINES", 5)
    with pytest.raises(InvalidInput, match="larger than the limit"):
        exported(planned)


def test_export_overwrites_only_a_bundle_and_sends_nothing_damaged(planned):
    with pytest.raises(InvalidInput, match="exists and is not a bundle"):
        export(planned.workspace, planned.change, planned.root / "schema.sql")
    with pytest.raises(InvalidInput, match="is not a bundle from"):
        verify_bundle(planned.root / "schema.sql")
    next(planned.workspace.home.glob("store/objects/*-snapshot.json")).write_text("{}")
    with pytest.raises(Tampered):
        exported(planned)


@pytest.mark.parametrize("kept", STORES, ids=lambda kept: kept.name)
def test_a_store_of_each_format_opens_whole(kept, tmp_path):
    shutil.copytree(kept, tmp_path / "kept")
    workspace = Workspace(Settings(root=tmp_path / "kept", home="."))
    expected = json.loads((kept / "expected.json").read_text())
    found = verify(workspace, workspace.store.journal.changes())
    assert (found.faults, found.warnings, found.signatures) == ([], [], 2)
    proofs = {c: StoredChange(workspace, c).proof() for c in workspace.store.journal.changes()}
    assert expected == {
        change: {"state": proof.state, "digests": {r.stage: r.digest for r in proof.records}}
        for change, proof in proofs.items()
    }
    assert sorted((p.state, p.is_deployed, bool(p.drift)) for p in proofs.values()) == [
        ("blocked", False, True),
        ("rejected", False, False),
        ("verified", True, False),
    ]
    for change, proof in proofs.items():
        assert proof.request.title in render_page(proof)
        export(workspace, change, tmp_path / "kept.bundle")
        assert verify_bundle(tmp_path / "kept.bundle")[1].state == proof.state
