"""The nightly sweep, the verified tag and the webhook."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest
from support.dagster_jobs import check_status, execute, pane, sense
from support.project import ORDERS_URN, OWNER, PLAN, PROVE, Project, cli, rename, upsert

from rehearsal_pipeline.audit.verify import verify
from rehearsal_pipeline.catalog.decisions import WriteNotConfirmed
from rehearsal_pipeline.catalog.governance import VERIFIED_TAG
from rehearsal_pipeline.defs import in_process
from rehearsal_pipeline.defs.instance import dagster_home, open_instance
from rehearsal_pipeline.defs.nightly import nightly_sweep
from rehearsal_pipeline.defs.sensors import webhook_sensor
from rehearsal_pipeline.model.errors import Refused
from rehearsal_pipeline.monitor import fingerprints, sweep_cache
from rehearsal_pipeline.monitor.notify import announce
from rehearsal_pipeline.monitor.overview import overview
from rehearsal_pipeline.monitor.sweep import sweep
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.postgres.source import Source
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.signing import ssh
from rehearsal_pipeline.stages.evidence import sources

OTHER_TAG = {"tag": "urn:li:tag:theirs"}
SECRET = "/services/a-secret-path"


def outcomes(project):
    return {swept.change: swept.outcome for swept in sweep(project.workspace)}


def another(project, request):
    other = Project(project.root, submissions.submit(project.workspace, request).change)
    other.run(*PLAN)
    return other


@pytest.fixture(scope="module")
def _two_verified(_stages, tmp_path_factory):
    project = _stages("verified").copy(tmp_path_factory.mktemp("two") / "shop")
    other = another(project, rename(column="status", to="state"))
    other.sign()
    other.run(*PROVE)
    return project, other.change


@pytest.fixture
def two_verified(_two_verified, tmp_path):
    """Two verified changes to one table."""
    project, other = _two_verified
    project = project.copy(tmp_path / "shop")
    return project, Project(project.root, other)


def tags(project):
    from datahub.metadata.schema_classes import GlobalTagsClass

    catalog = sources.open_catalog(project.workspace.settings)
    found = catalog.aspects([ORDERS_URN], [GlobalTagsClass])[ORDERS_URN].get(GlobalTagsClass)
    return {tag.tag for tag in found.tags} if found else set()


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def counting(*given):
        calls.append(given)
        return original(*given)

    monkeypatch.setattr(owner, name, counting)
    return calls


@pytest.fixture
def slack(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.heard.append(body)
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("REHEARSAL_WEBHOOK", f"http://127.0.0.1:{server.server_port}{SECRET}")
        yield server
        server.shutdown()


def test_drift_shows_on_the_partition_voids_the_approval_and_is_announced_once(verified, slack):
    others = tags(verified) - {VERIFIED_TAG}
    verified.edit("queries/order_history.sql", "DESC", "ASC")
    with open_instance(verified.workspace) as instance:
        assert not execute(verified, "sweep", on=instance).success
        assert check_status(instance, "context_diff", verified.change) == "FAILED"
        [row] = pane(instance, "packet", verified.change)["drift"].records
    assert ("DESC" in row.data["approved"], "ASC" in row.data["now"]) == (True, True)
    assert (verified.proof.state, tags(verified)) == ("blocked", others)
    assert summary(verified.proof)["write_back"]["tag"] is None
    with pytest.raises(Refused, match="drifted"):
        verified.run("write_back")
    for _ in range(2):
        sense(webhook_sensor, verified)
    [message] = slack.heard
    assert message["text"].startswith(f"Drift: {verified.change}.")
    assert "query:order_history" in message["text"]
    assert (outcomes(verified), verify(verified.workspace, [verified.change]).faults) == (
        {},
        [],
    )


def test_a_clean_night_stores_nothing_and_only_identical_inputs_spare_work(planned, monkeypatch):
    compared, entries = counted(monkeypatch, sweep_cache, "find_drift"), planned.stored.entries
    with planned.workspace.lock(planned.change):  # as if it were being signed
        assert outcomes(planned) == {planned.change: "clean"}
    assert in_process.sweep(planned.workspace)["counts"]["clean"] == len(compared) == 1
    assert planned.stored.entries == entries
    planned.ingest(upsert(ORDERS_URN, "globalTags", {"tags": [OTHER_TAG]}))
    assert outcomes(planned) == {planned.change: "drifted"}
    with pytest.raises(Refused, match="drifted"):
        planned.sign()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("schema.sql", "GRANT DELETE ON shop.orders TO storefront;"),
        ("schema.sql", "CREATE ROLE newcomer;"),
        ("rows.sql", "INSERT INTO shop.carts (customer_id, total) VALUES (1, 5);"),
        ("queries/order_history.sql", " "),
        ("queries/new.sql", "SELECT 1"),
        ("policy.toml", "[signers]\nlasts_hours = 1"),
        ("project/models/a.sql", "SELECT 1"),
        ("rehearsal.toml", "pg_version = 16"),
    ],
)
def test_each_input_is_in_the_fingerprint(shop, name, text):
    (shop.root / "project/models").mkdir(parents=True)
    shop.append("project/dbt_project.yml", "name: project")
    shop.append("policy.toml", 'name = "team"\nversion = "1"\n')
    shop.append("rehearsal.toml", 'policy = "policy.toml"\ndbt = "project"\n')

    def fingerprint():
        settings = shop.workspace.settings
        read = sources.read_sources(settings)
        return fingerprints.of_sources(read), fingerprints.of_files(settings)

    before = fingerprint()
    assert fingerprint() == before
    shop.append(name, text)
    assert fingerprint() != before


def test_a_live_source_is_dumped_once_and_when_it_is_down_nothing_is_clean(
    shop, database, monkeypatch, slack
):
    database.execute("CREATE TABLE a (total int); CREATE TABLE b (total int)")
    (shop.root / "rehearsal.toml").write_text(f'source = ["{database.dsn()}"]\n')
    first, second = (another(shop, rename(f"public.{table}")) for table in "ab")
    damaged = shop.workspace.home / "store/changes/a-damaged-one"
    damaged.mkdir()
    (damaged / "000001-request.json").write_text("{}")
    announce(shop.workspace)

    shop.edit("rehearsal.toml", database.name, "gone")
    down = {damaged.name: "damaged", first.change: "unchecked", second.change: "unchecked"}
    assert outcomes(shop) == down
    entries = first.stored.entries
    assert (outcomes(shop), first.stored.entries) == (down, entries)
    assert "gone" in summary(first.proof)["unchecked"]
    assert "Not checked" in (shop.workspace.out_folder(first.change) / "report.html").read_text()
    announce(shop.workspace)
    [line] = slack.heard[-1]["text"].splitlines()
    assert line.startswith(f"Not checked for drift: {first.change}, {second.change}.")

    shop.edit("rehearsal.toml", "gone", database.name)
    database.execute("ALTER TABLE b ADD note text")
    dumps = counted(monkeypatch, Source, "dump_schema")
    assert outcomes(shop) == down | {first.change: "clean", second.change: "drifted"}
    assert (len(dumps), first.proof.unchecked, first.proof.state) == (1, None, "awaiting_approval")


def test_a_catalog_that_hides_something_is_no_drift_and_a_tag_is_withdrawn_in_the_end(
    verified, hub
):
    hub.take_over(verified)
    hub.forbidden.add("/openapi/v3/relationship/scroll")
    assert outcomes(verified) == {verified.change: "unchecked"}
    assert (verified.proof.state, "403" in verified.proof.unchecked) == ("verified", True)
    hub.forbidden.clear()
    ours = {"tag": VERIFIED_TAG}
    hub.load([upsert(ORDERS_URN, "globalTags", {"tags": [ours, OTHER_TAG]})])
    hub.loses_writes = True
    with pytest.raises(WriteNotConfirmed):
        verified.run("recheck")
    assert (verified.proof.state, verified.proof.unchecked) == ("blocked", None)
    assert outcomes(verified) == {verified.change: "unchecked"}
    hub.loses_writes = False
    assert (outcomes(verified), tags(verified)) == ({}, {OTHER_TAG["tag"]})


def test_two_changes_know_of_each_other_and_one_deployment_is_the_others_drift(two_verified):
    # The other's id sorts first, so it is swept before anything has recorded the deployment.
    verified, other = two_verified
    assert [found["change"] for found in summary(verified.proof)["related"]] == [other.change]
    report = other.workspace.out_folder(other.change) / "report.html"
    assert verified.change not in report.read_text()  # in a file, that would go stale
    verified.append("schema.sql", verified.proof.artifacts["migration.sql"])
    assert outcomes(verified) == {other.change: "drifted", verified.change: "deployed"}
    assert f"the deployment of {verified.change}" in in_words(other.proof.reason)
    assert (other.proof.recheck.tag, VERIFIED_TAG in tags(verified)) == ("kept", True)
    assert (verified.proof.is_deployed, verified.proof.related()) == (True, ())
    assert outcomes(verified) == {}


def test_a_packet_that_is_newer_than_the_reading_is_left_for_the_next_sweep(planned):
    first = another(planned, rename("shop.carts"))
    sweeping = sweep(planned.workspace)
    assert next(sweeping).change == first.change
    planned.append("schema.sql", "GRANT DELETE ON shop.orders TO storefront;")
    submissions.submit(planned.workspace, rename(), again=True)
    planned.run(*PLAN)
    assert (list(sweeping), planned.proof.state) == ([], "awaiting_approval")


def test_the_command_exits_3_when_a_change_went_unchecked(planned):
    (planned.root / "schema.sql").unlink()
    done = cli(planned.root, "sweep")
    assert (done.returncode, f"{planned.change}: unchecked" in done.stdout) == (3, True)


def test_one_sweep_runs_at_a_time(shop):
    with (
        dg.DagsterInstance.from_config(str(dagster_home(shop.workspace))) as instance,
        dg.build_schedule_context(instance, resources={"workspace": shop.workspace}) as context,
    ):
        assert isinstance(nightly_sweep(context), dg.RunRequest)
        instance.add_run(dg.DagsterRun("sweep", status=dg.DagsterRunStatus.NOT_STARTED))
        assert isinstance(nightly_sweep(context), dg.SkipReason)


def test_the_webhook_gets_names_as_text_and_its_failure_fails_nothing(
    planned, slack, caplog, monkeypatch
):
    hostile = submissions.submit(planned.workspace, rename(column="<!channel>\nDrift: &")).change
    (planned.root / "schema.sql").unlink()
    slack.status = 302
    with pytest.raises(Exception, match=r"schema\.sql"):
        in_process.advance(planned.workspace, hostile)
    assert "answered 302" in announce(planned.workspace)
    slack.status = 200
    assert announce(planned.workspace) is announce(planned.workspace) is None
    [message] = slack.heard
    failed, awaiting = message["text"].splitlines()
    assert failed.startswith(f"Failed: {hostile}. Rename shop.orders.&lt;!channel&gt; Drift: &amp;")
    assert awaiting.startswith(f"Awaiting a signature: {planned.change}.")
    submissions.submit(planned.workspace, rename(), again=True)
    with pytest.raises(Exception, match=r"schema\.sql"):
        planned.run("evidence")
    address = f"127.0.0.1:{slack.server_port}"
    for url in (f"file://{SECRET}", f"http://{address}{SECRET} x", f"https://{address}{SECRET}"):
        monkeypatch.setenv("REHEARSAL_WEBHOOK", url)
        assert "secret" not in announce(planned.workspace) + caplog.text


def withdraw_key(project):
    project.edit("allowed_signers", OWNER, "somebody.else")


def edit_copy(project):
    (project.workspace.out_folder(project.change) / "migration.sql").write_text("DROP TABLE t")


def damage_snapshot(project):
    for file in project.workspace.home.glob("store/objects/*-snapshot.json"):
        file.write_text("{}")


@pytest.mark.parametrize("spoil", [withdraw_key, edit_copy, damage_snapshot])
def test_a_proof_that_no_longer_holds_is_not_clean_and_still_drifts(verified, slack, spoil):
    spoil(verified)
    assert outcomes(verified) == {verified.change: "damaged"}
    assert [message["text"].partition(".")[0] for message in slack.heard] == [
        f"Failed: {verified.change}"
    ]
    verified.append("schema.sql", "GRANT DELETE ON shop.orders TO storefront;")
    assert outcomes(verified) == {verified.change: "drifted"}
    assert VERIFIED_TAG not in tags(verified)


def test_the_webhook_hears_once_of_damage_to_a_change_that_was_whole(planned, slack):
    overview(planned.workspace, fresh=True)
    record = f"store/objects/{planned.proof.impact.digest.removeprefix('sha256:')}-impact.json"
    (planned.workspace.home / record).write_text("{}")
    for _ in range(2):
        assert in_process.sweep(planned.workspace)["counts"]["damaged"] == 1
    assert "".join(message["text"] for message in slack.heard).count("Failed: ") == 1


def test_a_key_that_was_retired_after_the_proof_does_not_hide_its_deployment(verified, monkeypatch):
    tomorrow, is_signed_by = datetime.now(UTC) + timedelta(days=1), ssh.is_signed_by
    verified.edit("allowed_signers", OWNER, f'{OWNER} valid-before="{tomorrow:%Y%m%d%H%M}Z"')

    def next_week(digest, armored, principal, signers, at=None):
        return is_signed_by(digest, armored, principal, signers, at or tomorrow + timedelta(days=6))

    monkeypatch.setattr(ssh, "is_signed_by", next_week)
    verified.append("schema.sql", verified.proof.artifacts["migration.sql"])
    assert outcomes(verified) == {verified.change: "deployed"}


@pytest.mark.parametrize("setting", ["source", "catalog", "queries", "allowed_signers"])
def test_a_setting_that_the_sweep_was_not_given_voids_nothing(verified, setting):
    verified.append("rehearsal.toml", 'allowed_signers = "keys"\n')
    (verified.root / "allowed_signers").rename(verified.root / "keys")
    verified.edit("rehearsal.toml", f"{setting} =", f"# {setting} =")
    assert outcomes(verified) == {verified.change: "unchecked"}
    assert (verified.proof.state, f"`{setting}`" in verified.proof.unchecked) == ("verified", True)


def test_an_old_dump_does_not_stand_in_for_the_database(shop, database, monkeypatch):
    database.execute("CREATE TABLE a (total int)")
    (shop.root / "schema.sql").write_text(database.dump())
    (shop.root / "rehearsal.toml").write_text('source = "schema.sql"')
    monkeypatch.setenv("REHEARSAL_SOURCE", database.dsn())
    change = another(shop, rename("public.a")).change
    monkeypatch.delenv("REHEARSAL_SOURCE")
    assert outcomes(shop) == {change: "unchecked"}


def test_a_sweep_in_the_wrong_folder_is_no_clean_night(tmp_path):
    done = cli(tmp_path, "sweep")
    assert (done.returncode, "--config" in done.stderr) == (2, True)


def test_starting_over_gives_up_the_tag_with_the_last_change_that_earned_it(two_verified):
    verified, other = two_verified
    submissions.submit(verified.workspace, rename(), again=True)
    assert VERIFIED_TAG in tags(verified)
    submissions.submit(verified.workspace, other.proof.request, again=True)
    assert VERIFIED_TAG not in tags(verified)


def test_a_botched_deployment_that_was_taken_back_is_no_longer_shown(verified):
    schema = (verified.root / "schema.sql").read_text()
    verified.append("schema.sql", "CREATE VIEW shop.orders_compat AS SELECT * FROM shop.orders;")
    assert outcomes(verified) == {verified.change: "differs"}
    (verified.root / "schema.sql").write_text(schema)
    assert outcomes(verified) == {verified.change: "clean"}
    assert verified.proof.receipt.outcome == "not_deployed"
