"""The deployment of docker-compose.yml, with its own commands and dagster.yaml, uncontained."""

import json
import os
import shutil
from contextlib import ExitStack

import dagster as dg
import httpx
import pytest
from dagster._core.launcher import WorkerStatus
from dagster_celery.tags import DAGSTER_CELERY_TASK_ID_TAG
from support.dagster_jobs import colours
from support.deployment import (
    PASSWORDS,
    REPOSITORY,
    Service,
    bucket,  # noqa: F401
    command,
    compose_config,
    free_ports,
    services,
    wait_for,
)
from support.project import cli, rename

from rehearsal_pipeline.defs.instance import open_instance
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.programs import conda
from rehearsal_pipeline.workspace.stored_change import StoredChange

WORKERS = ("celery@one", "celery@two")


def test_every_service_is_confined_and_every_port_is_on_loopback():
    assert {"webserver", "daemon", "worker", "sample-db"} <= services().keys()
    for name, service in services().items():
        assert service["user"].split(":")[0] not in ("root", "0"), name
        assert service["cap_drop"] == ["ALL"], name
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}, name
        mounted = [v["source"] for v in service.get("volumes", ()) if v["type"] == "bind"]
        assert all((REPOSITORY / source).exists() for source in mounted), name


@pytest.mark.parametrize("missing", PASSWORDS)
def test_no_password_has_a_default(missing):
    done = compose_config(variables=PASSWORDS | {missing: ""})
    assert (done.returncode != 0, missing in done.stderr) == (True, True)


def test_the_webserver_stays_off_datahubs_network():
    done = compose_config("-f", "docker-compose.yml", "-f", "deploy/datahub.yml")
    found = json.loads(done.stdout)["services"]
    assert {name for name in found if "datahub" in found[name]["networks"]} == {"daemon", "worker"}


def test_a_deployments_instance_is_never_made_up_or_given_a_second_daemon(shop):
    shop.append("rehearsal.toml", 'dagster_home = "queries"\n')
    with pytest.raises(InvalidInput, match="dagster.yaml"):
        open_instance(shop.workspace)
    done = cli(shop.root, "ui", "--port", free_ports(1)[0])
    assert (done.returncode, "its own UI and daemon" in done.stderr) == (2, True)


def test_a_missing_variable_or_database_is_told_plainly(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("REHEARSAL_DAGSTER_HOME", str(REPOSITORY / "deploy/dagster"))
    with pytest.raises(InvalidInput, match="DAGSTER_POSTGRES_URL"):
        open_instance(shop.workspace)
    variables = {
        "DAGSTER_POSTGRES_URL": f"postgresql+psycopg2://me:hush@/dagster?host={tmp_path}",
        "CELERY_BROKER_URL": "memory://",
        "CELERY_RESULT_BACKEND": "cache+memory://",
        "REHEARSAL_HOME": str(tmp_path),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(EnvironmentFailure, match="database is up") as failure:
        open_instance(shop.workspace)
    assert "hush" not in str(failure.value)


class Deployment:
    """Each service has a home of its own, so only the bucket and the servers are shared."""

    def __init__(self, project, folder, stack):
        self.project, self.folder, self.stack, self.started = project, folder, stack, {}

    def start(self, name, words, *programs):
        home = {"REHEARSAL_HOME": str(self.folder / name / "home")}
        self.started[name] = Service(words, self.folder / name, os.environ | home, *programs)
        self.stack.callback(self.started[name].kill)
        return self.started[name]

    def wait_for(self, condition):
        def logs():
            return "\n".join(f"{n}:\n{s.log.read_text()[-3000:]}" for n, s in self.started.items())

        def holds():
            assert not any(s.process.poll() not in (None, -9) for s in self.started.values()), (
                logs()
            )
            return condition()

        return wait_for(holds, logs, pause=0.5)

    def rehearsal(self, *arguments, status=0):
        done = cli(self.project.root, *arguments, "--json")
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def deployment(shop, bucket, database, tmp_path, monkeypatch):  # noqa: F811
    queue_port, ui_port = free_ports(2)
    home = shutil.copytree(REPOSITORY / "deploy/dagster", tmp_path / "instance")
    given = services()["worker"]["environment"]
    queue = given["CELERY_BROKER_URL"].replace("queue:6379", f"127.0.0.1:{queue_port}")
    driver = given["DAGSTER_POSTGRES_URL"].partition(":")[0]
    variables = {
        "CELERY_BROKER_URL": queue,
        "CELERY_RESULT_BACKEND": queue,
        "DAGSTER_POSTGRES_URL": f"{driver}://postgres@/{database.name}?host={database.socket}",
        "DAGSTER_HOME": home,
        "REHEARSAL_DAGSTER_HOME": home,
        "REHEARSAL_CONFIG": shop.root / "rehearsal.toml",
        "REHEARSAL_HOME": shop.root / ".rehearsal",
        "REHEARSAL_STORE": bucket.url,
        "REHEARSAL_LOCK_LEASE": 15,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with ExitStack() as stack:
        found = Deployment(shop, tmp_path, stack)
        redis = conda.install("redis", ["redis-server"]) / "bin"
        words = [*command("queue", **{"6379": queue_port}), "--bind", "127.0.0.1"]
        found.start("queue", words, redis).await_port(queue_port)
        webserver = found.start("webserver", command("webserver", **{"3000": ui_port}))
        for name in WORKERS:
            found.start(name, [*command("worker"), "--hostname", name])
        webserver.await_port(ui_port)
        found.instance = stack.enter_context(open_instance(shop.workspace))
        yield found


def test_two_workers_prove_changes_and_one_takes_over_from_the_other(deployment):
    project, instance = deployment.project, deployment.instance
    launcher, workspace = instance.run_launcher, project.workspace
    first, second = project.change, rename(column="status", to="state").change_id

    def runs(job, change, status):
        tags = {"dagster/partition": change}
        return instance.get_runs(dg.RunsFilter(job_name=job, statuses=[status], tags=tags))

    def await_run(job, change, status=dg.DagsterRunStatus.SUCCESS):
        return deployment.wait_for(lambda: runs(job, change, status))[0]

    def worker_of(run):
        task = instance.get_run_by_id(run.run_id).tags[DAGSTER_CELERY_TASK_ID_TAG]
        [name] = [name for name in WORKERS if task in deployment.started[name].log.read_text()]
        return name

    # The command line plans the first, into the same instance. A worker plans the second.
    deployment.rehearsal("submit", "change.yaml")
    assert deployment.rehearsal("run", status=1)["state"] == "awaiting_approval"
    by_hand = await_run("plan", first)
    assert launcher.check_run_worker_health(by_hand).status == WorkerStatus.RUNNING
    assert not launcher.terminate(by_hand.run_id)
    deployment.rehearsal("approve", first, "--key", "owner_key", "--yes")
    deployment.start("daemon", command("daemon"))
    inbox = deployment.folder / "daemon/home/inbox"
    inbox.mkdir(parents=True, exist_ok=True)
    (inbox / "state.sql").write_text("ALTER TABLE shop.orders RENAME status TO state")
    assert worker_of(await_run("plan", second))
    doomed = worker_of(await_run("prove", first))

    # The worker that proved the first takes the second too, and dies holding its lock.
    [survivor] = set(WORKERS) - {doomed}
    control = {"destination": [survivor], "reply": True, "timeout": 60}
    assert launcher.celery.control.cancel_consumer("dagster", **control)
    deployment.rehearsal("approve", second, "--key", "owner_key", "--yes")
    dying = await_run("prove", second, dg.DagsterRunStatus.STARTED)
    assert launcher.check_run_worker_health(dying).status == WorkerStatus.RUNNING
    wait_for(lambda: workspace.is_locked(second), pause=0.02)
    deployment.started[doomed].kill()
    assert worker_of(dying) == doomed
    assert launcher.celery.control.add_consumer("dagster", **control)
    assert await_run("prove", second, dg.DagsterRunStatus.FAILURE).run_id == dying.run_id
    assert worker_of(await_run("prove", second)) == survivor

    for change in (first, second):
        stored = StoredChange(workspace, change)
        assert (stored.proof().state, stored.proof().write_back.outcome) == (
            "verified",
            "confirmed",
        )
        assert [entry.stage for entry in stored.entries].count("write_back") == 1
    [port] = free_ports(1)
    deployment.start("review", command("review", **{"3001": port})).await_port(port)
    listed = httpx.get(f"http://127.0.0.1:{port}/?state=verified", trust_env=False, timeout=60).text
    assert (first in listed, second in listed) == (True, True)
    deployment.wait_for(lambda: colours(instance, second) == "GGGGGGGGG.")
    assert deployment.rehearsal("verify")["intact"]
    assert not list(deployment.folder.glob("*/home/store")) + list(project.root.glob("*/store"))
