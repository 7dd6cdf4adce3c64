"""The store on S3. Each `host` has a home of its own, and shares only the bucket."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest
from botocore import UNSIGNED
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import ClientError, ReadTimeoutError
from support.deployment import bucket, free_ports, moved_to, requests  # noqa: F401
from support.project import PLAN, cli, rename

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput, Tampered
from rehearsal_pipeline.model.records.results import Stop
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.report.documents import all_artifacts
from rehearsal_pipeline.workspace.out_folder import publish
from rehearsal_pipeline.workspace.settings import Settings, load_settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

CHANGE = "a-change"


@pytest.fixture
def host(bucket, tmp_path):  # noqa: F811
    def named(name, **settings):
        return Workspace(Settings(root=tmp_path, home=name, store=bucket.url, **settings))

    named.bucket = bucket
    return named


def stop(message):
    return Stop(during="evidence", exit_status=3, message=message)


def test_a_change_moves_between_hosts_with_its_rows(host, planned, tmp_path):
    local = planned.proof.packet.digest
    first = moved_to(host.bucket, planned)
    second = first.copy(tmp_path / "second")
    first.sign()
    second.run("approval", "context_diff")
    assert {check.outcome for check in first.run("rehearsal").rehearsal.checks} == {"passed"}
    assert first.proof.packet.digest == local
    assert verify(first.workspace, [first.change]).faults == []
    holding = [n for n in host.bucket.names() if b"Sample Street" in host.bucket.read(n)]
    assert [name.split("/")[0] for name in holding] == ["rows"]
    on_disk = [path for path in first.workspace.home.rglob("*") if path.is_file()]
    assert on_disk and not [path for path in on_disk if b"Sample Street" in path.read_bytes()]


def test_writers_without_a_lock_neither_fork_nor_overwrite_a_journal(host):
    def write(number):
        store, kept = host(f"host{number}").store, []
        for turn in range(8):
            record = stop(f"{number}.{turn}") if number % 2 else rename(to=f"c{number}_{turn}")
            with suppress(EnvironmentFailure):
                store.add(CHANGE, record)
                kept.append(record.digest)
        return kept

    with ThreadPoolExecutor(4) as pool:
        kept = [digest for digests in pool.map(write, range(4)) for digest in digests]
    stored = [entry.record for entry in host("reader").store.journal.entries(CHANGE)]
    assert sorted(stored) == sorted(kept) and len(kept) >= 8


def test_the_loser_of_a_race_for_one_position_is_told(host, monkeypatch):
    slow, quick = host("slow").store, host("quick").store
    monkeypatch.setattr(slow.leases, "confirm", lambda _: quick.add(CHANGE, rename()))
    with pytest.raises(EnvironmentFailure, match="Another run"):
        slow.add(CHANGE, stop("late"))
    assert [entry.stage for entry in slow.journal.entries(CHANGE)] == ["request"]


def test_a_lock_admits_one_host_at_a_time(host):
    inside, seen = [], []

    def work(number):
        workspace = host(f"host{number}")
        for turn in range(3):
            with workspace.lock(CHANGE):
                inside.append(number)
                workspace.store.add(CHANGE, stop(f"{number}.{turn}"))
                seen.append((len(inside), host("onlooker").is_locked(CHANGE)))
                inside.remove(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert seen == [(1, True)] * 12
    assert not host("onlooker").is_locked(CHANGE)


def test_a_living_holder_keeps_its_lock_and_a_killed_one_loses_it(host, tmp_path):
    program = (
        "from rehearsal_pipeline.workspace.workspace import Workspace\n"
        f"with Workspace.open().lock('{CHANGE}'): print(flush=True); input()"
    )
    variables = {"REHEARSAL_STORE": host.bucket.url, "REHEARSAL_LOCK_LEASE": "5"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    other = host("other")
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | variables, **pipes
    ) as holder:
        assert holder.stdout.readline()
        time.sleep(7)
        assert other.is_locked(CHANGE)
        holder.kill()
    with other.lock(CHANGE):
        other.store.add(CHANGE, rename())
    assert len(other.store.journal.entries(CHANGE)) == 1


def test_a_stalled_holder_records_nothing_and_frees_nothing(host, monkeypatch):
    stalled, other = host("stalled", lock_lease=3), host("other")
    monkeypatch.setattr("rehearsal_pipeline.store.leases._Lease.renew_until", lambda *_: None)
    first = stalled.lock(CHANGE)
    first.__enter__()
    with other.lock(CHANGE):
        with pytest.raises(EnvironmentFailure, match="ran out"):
            stalled.store.add(CHANGE, rename())
        first.__exit__(None, None, None)
        assert stalled.is_locked(CHANGE)
    assert other.store.journal.changes() == []


def test_a_holder_adds_nothing_after_an_entry_that_its_predecessor_sent_late(host, monkeypatch):
    late, holder = host("late").store, host("holder")
    monkeypatch.setattr(late.leases, "confirm", lambda _: None)  # it did, and was then paused
    with holder.lock(CHANGE):
        assert holder.store.journal.entries(CHANGE) == []
        late.add(CHANGE, stop("late"))
        with pytest.raises(EnvironmentFailure, match="Another run"):
            holder.store.add(CHANGE, rename())
    with holder.lock(CHANGE):
        holder.store.add(CHANGE, rename())
        holder.store.add(CHANGE, stop("next"))
    assert [entry.stage for entry in late.journal.entries(CHANGE)] == ["stop", "request", "stop"]


@pytest.mark.parametrize("fault", ["retried", "unanswered", "collided"])
def test_a_write_survives_a_lost_answer_or_a_collision(host, monkeypatch, fault):
    workspace, original, struck = host("a"), BaseClient._make_api_call, set()

    def faulty(client, operation, arguments):
        key = arguments.get("Key", "")
        if operation != "PutObject" or key in struck or (fault == "unanswered" and struck):
            return original(client, operation, arguments)
        struck.add(key)
        if fault == "collided":
            raise ClientError({"Error": {"Code": "ConditionalRequestConflict"}}, operation)
        original(client, operation, arguments)
        if fault == "unanswered":
            raise ReadTimeoutError(endpoint_url="loopback")
        return original(client, operation, arguments)

    with workspace.lock(CHANGE):
        monkeypatch.setattr(BaseClient, "_make_api_call", faulty)
        if fault == "unanswered":
            with pytest.raises(EnvironmentFailure, match="ReadTimeout"):
                workspace.store.leases.confirm(CHANGE)
        workspace.store.add(CHANGE, rename())
    assert struck and len(workspace.store.journal.entries(CHANGE)) == 1
    assert not workspace.is_locked(CHANGE)


@pytest.mark.parametrize("ignored", ["IfNoneMatch", "IfMatch"])
def test_a_server_that_ignores_a_condition_is_refused(host, monkeypatch, ignored):
    original = BaseClient._make_api_call

    def careless(client, operation, arguments):
        return original(client, operation, {k: v for k, v in arguments.items() if k != ignored})

    monkeypatch.setattr(BaseClient, "_make_api_call", careless)
    with pytest.raises(EnvironmentFailure, match="ignores"):
        submissions.submit(host("a"), rename())
    assert host.bucket.names("store") == []


def test_a_listing_shows_what_another_host_has_just_written(host):
    reader, writer = host("reader").store, host("writer").store
    assert reader.journal.changes() == []
    for count in (1, 2):
        writer.add(CHANGE, stop(str(count)))
        assert reader.journal.changes() == [CHANGE]
        assert len(reader.journal.entries(CHANGE)) == count
    writer.add(f"{CHANGE}-2", rename())
    assert len(reader.journal.entries(CHANGE)) == 2


def test_an_empty_folder_is_no_change(host):
    store = host("a").store
    store.add(CHANGE, rename())
    host.bucket.overwrite("store/changes/left-over/", b"")
    assert store.journal.changes() == [CHANGE]


def test_a_survey_of_known_changes_costs_one_listing_and_a_lock_sees_past_it(host, requests):  # noqa: F811
    def states(workspace):
        with workspace.store.journal.survey():
            return [
                StoredChange(workspace, c).proof().state for c in workspace.store.journal.changes()
            ]

    writer = host("writer").store
    for number in range(20):
        writer.add(f"change-{number}", rename(to=f"c{number}"))
    states(host("daemon"))
    requests.clear()
    daemon = host("daemon")
    assert states(daemon) == ["submitted"] * 20
    assert requests == {"ListObjectsV2": 1}
    with daemon.store.journal.survey():
        writer.add("change-0", stop("later"))
        with daemon.lock("change-0"):
            assert len(daemon.store.journal.entries("change-0")) == 2
        daemon.store.add("new-one", rename())
        assert "new-one" in daemon.store.journal.changes()


@pytest.mark.parametrize("damaged", ["-rollback.sql", "/000003-impact.json"])
def test_verify_reads_the_bucket_and_not_the_cache(host, planned, damaged):
    def faults():
        return verify(project.workspace, [project.change]).faults

    project = moved_to(host.bucket, planned)
    assert project.proof.state == "awaiting_approval"  # which fills the cache
    assert faults() == []
    part = "store/changes" if "/" in damaged else "store/objects"
    [name] = [name for name in host.bucket.names(part) if name.endswith(damaged)]
    host.bucket.overwrite(name, host.bucket.read(name) + b" ")
    [fault] = faults()
    assert f"{name} does not match" in fault
    host.bucket.delete(name)
    assert faults()


def test_a_damaged_cache_is_read_past(host, planned):
    project = moved_to(host.bucket, planned)
    proof, cached = project.proof, list((project.workspace.home / "cache").iterdir())
    for path in cached:
        path.write_bytes(path.read_bytes()[:-1])
    assert cached and project.proof == proof


def test_a_copy_that_another_host_outdated_is_dropped_but_an_edit_stops_the_proof(
    host, planned, tmp_path
):
    laptop = moved_to(host.bucket, planned)
    worker = laptop.copy(tmp_path / "worker")
    publish(laptop.workspace, laptop.change)
    folder = laptop.workspace.out_folder(laptop.change)
    old = (folder / "impact.json").read_text()
    (folder / "validate.sql").write_text("SELECT 1;")
    (worker.root / "queries/new.sql").write_text("SELECT total FROM shop.orders;")
    worker.run(*PLAN)
    assert [p.name for p in laptop.workspace.out_folder(laptop.change).iterdir()] == [
        "validate.sql"
    ]
    with pytest.raises(Tampered, match="validate.sql"):
        laptop.sign()
    (folder / "validate.sql").unlink()
    assert laptop.sign().state == "approved"
    assert old != (folder / "impact.json").read_text() == all_artifacts(laptop.proof)["impact.json"]
    worker.run("approval")
    left = {path.name for path in laptop.workspace.out_folder(laptop.change).iterdir()}
    assert left == set(all_artifacts(laptop.proof)) - {"migration.sql"}  # it follows the verdict


@contextmanager
def echoing_server():
    """As S3 does, it repeats what it was sent in its refusal."""

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            body = f"<Error><Code>InvalidToken</Code><Message>{self.headers}</Message></Error>"
            self.send_response(400)
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("status", [200, 404])
def test_a_gateways_own_page_is_no_answer_about_the_store(host, monkeypatch, status):
    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"<p>Sign in</p>" if status == 200 else b"page not found")

        do_PUT = do_GET

    store = host("a").store
    digest = store.objects.put("a.json", b"{}")
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        for ask in (
            store.journal.changes,
            lambda: store.journal.entries(CHANGE),
            lambda: store.objects.get(digest, "a.json"),
            lambda: store.objects.put("b.json", b"{}"),
            lambda: store.leases.is_held(CHANGE),
        ):
            with pytest.raises(EnvironmentFailure, match="Cannot"):
                ask()
        server.shutdown()


def test_the_failures_of_s3_are_status_3_and_tell_no_secret(host, tmp_path):
    with echoing_server() as port:
        closed = f"http://me:hush@127.0.0.1:{free_ports(1)[0]}"
        cases = {
            "SignatureDoesNotMatch": {"AWS_SECRET_ACCESS_KEY": "hush"},
            "EndpointConnectionError": {"AWS_ENDPOINT_URL_S3": closed, "AWS_MAX_ATTEMPTS": "1"},
            "InvalidToken": {
                "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
                "AWS_SESSION_TOKEN": "hush",
            },
            "NoSuchBucket": {"REHEARSAL_STORE": "s3://not-there"},
        }
        for said, variables in cases.items():
            done = cli(tmp_path, "status", env={"REHEARSAL_STORE": host.bucket.url} | variables)
            assert (done.returncode, said in done.stderr) == (3, True), done.stderr
            assert "hush" not in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("url", ["/srv/store", "s3://", "s3://me:hush@b/x", "s3://bucket/../x"])
def test_a_store_that_is_no_bucket_is_refused(tmp_path, url):
    (tmp_path / "rehearsal.toml").write_text(f'store = "{url}"')
    with pytest.raises(InvalidInput, match="s3://BUCKET/PREFIX") as refusal:
        load_settings(tmp_path / "rehearsal.toml")
    assert "hush" not in str(refusal.value)


def test_the_deployments_server_refuses_a_client_without_keys(host):
    stranger = boto3.Session().client("s3", config=Config(signature_version=UNSIGNED))
    with pytest.raises(ClientError, match="AccessDenied"):
        stranger.list_objects_v2(Bucket="rehearsal")


def test_a_demo_keeps_out_of_a_shared_store(host):
    with pytest.raises(InvalidInput, match="demo"):
        host("a").demo_folder("demo-rename-1")
