"""Real Dagster: the assets in process, and the sensors under the real daemon."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import dagster as dg
import pytest
import yaml
from support.dagster_jobs import execute, materialized, sense
from support.project import rename

from rehearsal_pipeline.defs import attempts, sensors
from rehearsal_pipeline.defs.instance import dagster_home
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.pipeline import submissions
from rehearsal_pipeline.signing import ssh

LAUNCH = """mutation($job: String!, $config: RunConfigData!) {
  launchRun(executionParams: {runConfigData: $config, selector: {
    repositoryLocationName: "rehearsal", repositoryName: "__repository__", jobName: $job}}) {
    __typename } }"""
RUNS = "{ runsOrError { ... on Runs { results { jobName status } } } }"


def test_each_asset_shows_its_digest_as_its_data_version_and_its_parents(verified):
    shown = materialized(execute(verified, "plan")) | materialized(execute(verified, "prove"))
    assert list(shown) == [record.stage for record in verified.proof.records]
    for record in verified.proof.records:
        metadata = shown[record.stage].metadata
        assert shown[record.stage].tags["dagster/data_version"] == record.digest
        assert {name: metadata[f"parent {name}"].value for name in record.parents} == record.parents
    assert "CREATE VIEW" in shown["packet"].metadata["migration.sql"].value
    assert shown["impact"].metadata["consumers"].records[0].data["effect"] == "breaks"
    assert len(shown["rollback"].metadata["checks"].records) == 3


@pytest.mark.parametrize("assets", [["write_back"], ["rehearsal", "rollback"], ["context_diff"]])
def test_a_late_asset_materialized_alone_is_refused(planned, assets):
    planned.sign()
    result = execute(planned, "prove", assets)
    assert (result.success, materialized(result)) == (False, {})
    [failure] = result.get_step_failure_events()
    assert "has no current approval" in failure.step_failure_data.user_failure_data.description


def test_drift_fails_its_check_and_its_step_and_says_why(planned):
    planned.sign()
    planned.edit("queries/order_history.sql", "DESC", "ASC")
    result = execute(planned, "prove")
    assert list(materialized(result)) == ["approval"]
    [check] = result.get_asset_check_evaluations()
    assert (check.check_name, check.passed) == ("no_drift", False)
    assert "query:order_history" in check.metadata["drift"].records[0].data["field"]


def test_run_config_cannot_choose_other_signers(planned):
    config = {"resources": {"workspace": {"config": {"allowed_signers": "mine"}}}}
    with pytest.raises(dg.DagsterInvalidConfigError):
        execute(planned, "prove", config=config)


def test_the_request_form_files_a_request_and_the_signature_form_takes_no_name(planned):
    form = {"table": "shop.orders", "column": "status", "to": "state"}
    assert execute(
        planned, "submit_request", config={"ops": {"request_form": {"config": form}}}
    ).success
    assert (
        rename(column="status", to="state").change_id in planned.workspace.store.journal.changes()
    )
    form = {"change": planned.change, "signature": "sample.owner"}
    assert not execute(
        planned, "submit_signature", config={"ops": {"signature_form": {"config": form}}}
    ).success


def test_a_failing_plan_is_tried_three_times_under_new_run_keys(shop):
    submissions.submit(shop.workspace, rename())
    (shop.root / "schema.sql").unlink()
    keys = []
    with dg.DagsterInstance.ephemeral() as instance:
        for _ in range(attempts.MAX_ATTEMPTS + 1):
            asked = sense(sensors.request_sensor, shop, instance)
            keys += [run.run_key for run in asked.run_requests]
            with pytest.raises(InvalidInput):
                shop.run("evidence")
    assert len(set(keys)) == len(keys) == attempts.MAX_ATTEMPTS
    assert "schema.sql" in shop.proof.stop.message


def test_a_run_that_died_is_tried_again_and_one_under_way_takes_no_place(shop, monkeypatch):
    monkeypatch.setattr(sensors, "MAX_PER_TICK", 1)
    waiting = submissions.submit(shop.workspace, rename(column="weight")).change
    submissions.submit(shop.workspace, rename())
    with dg.DagsterInstance.ephemeral() as instance:

        def tick():
            """Starts what the sensor asks for, as a run that never does anything."""
            for run in sense(sensors.request_sensor, shop, instance).run_requests:
                tags = {attempts.RUN_KEY: run.run_key, "dagster/partition": run.partition_key}
                status = dg.DagsterRunStatus.STARTED
                started = instance.add_run(dg.DagsterRun("plan", tags=tags, status=status))
                instance.report_engine_event("Started.", started)
                return started
            return None

        first, second = tick(), tick()
        assert (second.tags["dagster/partition"], tick()) == (waiting, None)
        instance.report_run_canceled(second)
        instance.report_run_failed(first)
        assert tick().tags["dagster/partition"] == shop.change
        assert "was killed" in shop.proof.stop.message
        monkeypatch.setattr(attempts, "SILENT_SECONDS", 0)  # as when its launcher died with it
        with shop.workspace.lock(shop.change):
            assert tick() is None
        assert (bool(tick()), tick()) == (True, None)
    assert shop.stored.attempt[1] == attempts.MAX_ATTEMPTS


def test_workspace_yaml_names_the_location_that_the_ui_loads(shop):
    generated = dagster_home(shop.workspace) / "workspace.yaml"
    committed = Path(__file__).parents[2] / "workspace.yaml"
    assert yaml.safe_load(committed.read_text()) == yaml.safe_load(generated.read_text())


def test_the_daemon_takes_a_dropped_request_past_a_killed_run_to_write_back(shop):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def graphql(query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)["data"]

    def await_success(job):
        deadline = time.monotonic() + 300
        while {"jobName": job, "status": "SUCCESS"} not in (
            runs := graphql(RUNS)["runsOrError"]["results"]
        ):
            assert time.monotonic() < deadline, runs
            assert [run["status"] for run in runs].count("FAILURE") < 2, runs
            time.sleep(1)

    def first_worker():
        deadline = time.monotonic() + 300
        with dg.DagsterInstance.from_config(str(dagster_home(shop.workspace))) as instance:
            while time.monotonic() < deadline:
                for run in instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])):
                    for entry in instance.all_logs(run.run_id, dg.DagsterEventType.RUN_START):
                        return entry.dagster_event.pid
                time.sleep(0.05)
        raise TimeoutError

    command = [sys.executable, "-m", "rehearsal_pipeline", "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=shop.root, stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert f"127.0.0.1:{port}" in ui.stdout.readline()
            (shop.workspace.inbox / "rename.yaml").write_text(
                (shop.root / "change.yaml").read_text()
            )
            os.kill(first_worker(), signal.SIGKILL)
            await_success("plan")
            assert shop.proof.state == "awaiting_approval"
            form = {
                "change": shop.change,
                "signature": ssh.sign(shop.proof.packet.digest, shop.root / "owner_key"),
            }
            launched = graphql(
                LAUNCH, job="submit_signature", config={"ops": {"signature_form": {"config": form}}}
            )
            assert launched["launchRun"]["__typename"] == "LaunchRunSuccess"
            await_success("prove")
            jobs = [run["jobName"] for run in graphql(RUNS)["runsOrError"]["results"]]
            assert (jobs.count("plan"), jobs.count("prove")) == (2, 1)
        finally:
            ui.terminate()
    assert ui.returncode == 0
    assert (shop.proof.state, shop.proof.write_back.outcome) == ("verified", "confirmed")
    assert shop.proof.packet.digest in (shop.root / "catalog/decisions.rehearsal.json").read_text()
