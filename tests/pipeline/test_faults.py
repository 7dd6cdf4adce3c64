"""A kill, a full disk, a dead server or a second run leaves nothing half done."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from multiprocessing import forkserver
from pathlib import Path

import pytest
from support.faults import (
    Command,
    During,
    before,
    descendants,
    die,
    eventually,
    limit_files,
    living,
    segments_of,
)
from support.project import ORDERS, PROVE, Project, rename, settings_for
from support.sandboxes import empty_sandbox, held_sandbox

from rehearsal_pipeline.audit.bundle_export import export
from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.catalog.client import connection
from rehearsal_pipeline.model.errors import EnvironmentFailure
from rehearsal_pipeline.model.files import KIB, MIB, write_atomically
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.sandbox import server

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc"),
    pytest.mark.fresh_servers,
]

JUDGING = "rehearsal_pipeline.impact.consumers.judge.Judge.finding"
VALIDATING = "rehearsal_pipeline.stages.rehearsal.run._validates"
# The stage, what it is about to call when it is killed, and the last record that it leaves.
PLANNING = [
    ("request", "os.fsync", "request"),
    ("evidence", "os.fsync", "request"),
    ("impact", JUDGING, "evidence"),
    ("packet", "rehearsal_pipeline.pipeline.run_stage.publish", "packet"),
]
PROVING = [
    ("approval", "rehearsal_pipeline.store.journal.Journal.append", "signature"),
    ("context_diff", JUDGING, "approval"),
    ("rehearsal", VALIDATING, "context_diff"),
    (
        "rehearsal",
        "rehearsal_pipeline.stages.rehearsal.rollback.run_rollback",
        "context_diff",
    ),  # rollback
    ("write_back", "rehearsal_pipeline.catalog.client.files.FileCatalog.reopened", "rollback"),
]


@pytest.fixture
def scratch(monkeypatch):
    """A TMPDIR of this test's own, which the server's user can enter."""
    forkserver.ensure_running()  # first, since its socket has to outlast this folder
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        monkeypatch.setenv("TMPDIR", name)
        monkeypatch.setattr(tempfile, "tempdir", name)
        yield Path(name)


@pytest.fixture(scope="module")
def _small(tmp_path_factory):
    """The shop with its tables and one query, since each of these tests proves it many times."""
    root = tmp_path_factory.mktemp("faults")
    new = Project.create(root / "new").keep_one_query()
    for name in ("queries.json", "lineage.json"):
        (new.root / "catalog" / name).unlink()
    submissions.submit(new.workspace, rename())
    signed = new.copy(root / "signed")
    signed.plan()
    signed.sign()
    verified = signed.copy(root / "verified")
    assert verified.run(*PROVE).state == "verified"
    return new, signed, verified


@pytest.fixture
def shop(_small, tmp_path):
    return _small[0].copy(tmp_path / "shop")


@pytest.fixture
def signed(_small, tmp_path):
    return _small[1].copy(tmp_path / "shop")


@pytest.fixture
def unharmed(_small):
    """The digests of a proof to which nothing happened."""
    return digests(_small[2])


def digests(project):
    return {record.stage: record.digest for record in project.proof.records}


def journal(project):
    return [entry.stage for entry in project.stored.entries]


def faults(project):
    return verify(project.workspace, [project.change]).faults


def drafts(project):
    return list(project.root.rglob("*.draft"))


def write_backs(project):
    """How many the journal holds, and how many the catalog does."""
    written = json.loads((project.root / "catalog/decisions.rehearsal.json").read_text())
    aspects = [item["aspectName"] for item in written]
    return journal(project).count("write_back"), aspects.count("documentInfo")


def test_a_run_killed_at_each_stage_ends_like_one_that_was_not(shop, scratch, unharmed, tmp_path):
    def kill_at(stage, function, last):
        note = tmp_path / "its processes"
        fault = During(stage, function, partial(die, note))
        status, output = Command(shop, scratch, "run", fault=fault).wait()
        assert status == -signal.SIGKILL, output
        started.extend(map(int, note.read_text().split()))
        eventually(lambda: not any(scratch.iterdir()))
        assert (faults(shop), journal(shop)[-1]) == ([], last)

    started = []
    for point in PLANNING:
        kill_at(*point)
    status, output = Command(shop, scratch, "run").wait()
    assert (status, shop.proof.state) == (1, "awaiting_approval"), output
    copies = shop.workspace.out_folder(shop.change)
    assert {path.name for path in copies.iterdir()} == {*all_artifacts(shop.proof), "report.html"}
    shop.sign()
    for point in PROVING:
        kill_at(*point)
    assert write_backs(shop) == (0, 1)
    status, output = Command(shop, scratch, "run").wait()
    assert status == 0, output
    assert (digests(shop), write_backs(shop)) == (unharmed, (1, 1))
    assert (list(scratch.iterdir()), faults(shop), drafts(shop)) == ([], [], [])
    eventually(lambda: not living(started))
    assert started and not any(map(segments_of, started))


def test_two_runs_at_once_both_verify_and_write_back_once(signed, scratch, unharmed):
    with signed.workspace.lock(signed.change):  # until both have seen that there is work to do
        runs = [Command(signed, scratch, "run") for _ in range(2)]
        eventually(lambda: all("Running the Dagster job" in run.output for run in runs))
    ended = [run.wait() for run in runs]
    assert [status for status, _ in ended] == [0, 0], ended
    assert (digests(signed), write_backs(signed), faults(signed)) == (unharmed, (1, 1), [])
    assert [journal(signed).count(s) for s in ("approval", "rehearsal", "rollback")] == [1, 1, 1]


def test_a_draft_that_is_being_written_is_not_taken_for_a_killed_runs(tmp_path, monkeypatch):
    before("os.fsync", lambda: write_atomically(tmp_path / "b", b"b"), monkeypatch.setattr)
    write_atomically(tmp_path / "a", b"a")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}


def test_a_store_that_fills_up_at_any_write_keeps_no_part(signed, monkeypatch, tmp_path):
    fsync = os.fsync
    for room in count():
        project, writes = signed.copy(tmp_path / f"room for {room}"), count()

        def until_full(file, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            fsync(file)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", until_full)
            try:
                project.run("approval")
                break
            except EnvironmentFailure as error:
                assert "No space left on device" in str(error)
        assert (faults(project), drafts(project), project.proof.state) == ([], [], "approved")
        assert project.run("approval").approval
    assert room > 2


def test_a_disk_too_full_for_dagster_is_one_message_and_the_next_run_carries_on(shop, scratch):
    full = partial(limit_files, 4 * KIB)
    for fault in (full, During("request", "os.fsync", full)):
        status, output = Command(shop, scratch, "run", fault=fault).wait()
        assert (status, output.count("error:"), "Traceback" in output) == (3, 1, False), output
        assert "disk" in output
        assert (faults(shop), drafts(shop), shop.proof.state) == ([], [], "submitted")
    status, output = Command(shop, scratch, "run").wait()
    assert (status, shop.proof.state) == (1, "awaiting_approval"), output


@pytest.mark.parametrize("room", [64 * KIB, 2 * MIB], ids=["to start", "for a consumer"])
def test_a_sandbox_with_no_room_gives_no_verdict(shop, scratch, room):
    fills = "INSERT INTO shop.orders (total, note) SELECT n, repeat('x', 1000)"
    settings_for(shop.root, ORDERS, {"fills": f"{fills} FROM generate_series(1, 4000) n"})
    (shop.root / "rehearsal.toml").write_text(
        'source = ["schema.sql"]\nqueries = ["queries/fills.sql"]'
    )
    with empty_sandbox():  # so that the cache holds a cluster
        pass
    fault = partial(limit_files, room)
    status, output = Command(shop, scratch, "check", "change.yaml", fault=fault).wait()
    error = output.partition("error:")[2]
    assert (status, "File too large" in error, len(error) < 300) == (3, True, True), output
    assert ("query:fills" in error) == (room > MIB)
    assert list(scratch.iterdir()) == []


def test_nothing_measured_on_a_full_disk_is_kept(signed, monkeypatch):
    """A function's own handler may have swallowed the server's error."""
    signed.run("approval")
    full = shutil.disk_usage("/")._replace(free=0)
    fill = partial(monkeypatch.setattr, shutil, "disk_usage", lambda _: full)
    before(JUDGING, fill, monkeypatch.setattr)
    with pytest.raises(EnvironmentFailure, match="disk that holds .* is full"):
        signed.run("context_diff")
    assert (signed.proof.context_diff, signed.proof.state) == (None, "approved")


def postmaster_in(scratch):
    [file] = scratch.glob("*/data/postmaster.pid")
    return int(file.read_text().split()[0])


def test_a_server_that_dies_gives_no_verdict_and_the_next_run_carries_on(
    shop, scratch, unharmed, monkeypatch
):
    def crash_in(stage, function, *, whole):
        processes = []

        def crash():
            postmaster = postmaster_in(scratch)
            processes.extend([postmaster, *descendants(postmaster)])
            assert segments_of(postmaster)
            os.kill(postmaster if whole else processes[1], signal.SIGKILL)
            eventually(lambda: not living(processes[1:]))

        state = shop.proof.state
        with monkeypatch.context() as patch:
            before(function, crash, patch.setattr)
            with pytest.raises(EnvironmentFailure, match="sandbox"):
                shop.run(stage)
        assert (stage in journal(shop), shop.proof.state, faults(shop)) == (False, state, [])
        assert not (living(processes) or segments_of(processes[0]) or list(scratch.iterdir()))

    shop.run("evidence")
    crash_in("impact", JUDGING, whole=True)
    crash_in("impact", JUDGING, whole=False)
    shop.run("impact", "packet")
    shop.sign()
    shop.run("approval", "context_diff")
    crash_in("rehearsal", VALIDATING, whole=True)
    crash_in("rehearsal", "rehearsal_pipeline.stages.rehearsal.rollback.run_rollback", whole=False)
    shop.run("rehearsal")
    assert digests(shop) | {"write_back": unharmed["write_back"]} == unharmed


def test_a_busy_backend_does_not_outlive_its_killed_server(scratch):
    busy = "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'DO %'"
    with (
        empty_sandbox() as sandbox,
        sandbox.original() as session,
        sandbox.original() as watcher,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(session.run, "DO $$ BEGIN LOOP END LOOP; END $$")
        eventually(lambda: watcher.execute(busy))
        backend, postmaster = int(watcher.value(busy)), postmaster_in(scratch)
        os.kill(postmaster, signal.SIGKILL)
        with pytest.raises(EnvironmentFailure, match="connection"):  # and not its time limit
            running.result()
    assert not (living([backend]) or segments_of(postmaster) or list(scratch.iterdir()))


def test_a_server_does_not_come_back_from_a_crash_with_less_than_it_had(scratch):
    with empty_sandbox() as sandbox:
        postmaster = postmaster_in(scratch)
        os.kill(descendants(postmaster)[0], signal.SIGKILL)
        eventually(lambda: not living([postmaster]))
        with pytest.raises(EnvironmentFailure, match="Cannot connect"):
            sandbox.original()


def test_a_server_that_ends_without_a_word_is_not_waited_for(scratch, monkeypatch):
    popen = subprocess.Popen

    def silenced(command, **options):
        order = json.loads(command[-1]) | {"command": [shutil.which("false")]}
        return popen([*command[:-1], json.dumps(order)], **options)

    with empty_sandbox() as sandbox:
        installation = sandbox.server.installation
    monkeypatch.setattr(subprocess, "Popen", silenced)
    with pytest.raises(EnvironmentFailure, match="did not start: it ended"):
        server.Server(installation, 60)
    assert list(scratch.iterdir()) == []


def test_when_every_process_is_killed_the_next_run_frees_the_shared_memory(scratch):
    owner, directory, supervisor, postmaster = held_sandbox()
    processes = [supervisor, *descendants(supervisor)]
    os.kill(supervisor, signal.SIGSTOP)
    for pid in (postmaster, supervisor, owner.pid):
        os.kill(pid, signal.SIGKILL)
    owner.communicate()
    eventually(lambda: not living(processes))
    assert segments_of(postmaster)
    with empty_sandbox():
        assert (segments_of(postmaster), directory.exists()) == ([], False)


def test_a_catalog_that_goes_away_after_approval_is_no_drift(served, hub, monkeypatch):
    def fails(stage):
        with pytest.raises(EnvironmentFailure, match="DataHub at"):
            served.run(stage)
        assert (served.proof.state, stage in journal(served)) == ("approved", False)
        hub.faults.clear()

    def leave():
        hub.faults.append(lambda _: "drop")

    monkeypatch.setattr(connection, "RETRIES", 0)
    monkeypatch.setattr("rehearsal_pipeline.catalog.client.server.REFRESH_SECONDS", 0.1)
    served.plan()
    served.sign()
    served.run("approval")
    before("rehearsal_pipeline.stages.evidence.column._read_catalog", leave, monkeypatch.setattr)
    fails("context_diff")
    served.run("context_diff", "rehearsal")
    before(
        "rehearsal_pipeline.catalog.client.server.ServerCatalog.reopened",
        leave,
        monkeypatch.setattr,
    )
    fails("write_back")
    assert served.run("write_back").state == "verified"
    assert len([urn for urn in hub.stored if urn.startswith("urn:li:document:")]) == 1


def test_a_killed_check_of_a_bundle_leaves_no_folder(planned, scratch, tmp_path):
    export(planned.workspace, planned.change, file := tmp_path / "a.bundle")
    kill = partial(before, "rehearsal_pipeline.audit.verify.verify", partial(die, tmp_path / "ids"))
    assert Command(planned, scratch, "verify", str(file), fault=kill).wait()[0] == -signal.SIGKILL
    eventually(lambda: not living(map(int, (tmp_path / "ids").read_text().split())))
    assert list(scratch.iterdir()) == []
