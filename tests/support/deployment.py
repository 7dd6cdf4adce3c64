"""The services of docker-compose.yml, as processes on loopback."""

import atexit
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import boto3
import httpx
import pytest
from botocore.client import BaseClient

from rehearsal_pipeline.programs import conda

REPOSITORY = Path(__file__).parents[2]
PASSWORDS = {
    "DAGSTER_DB_PASSWORD": "dummy-db-password",
    "QUEUE_PASSWORD": "dummy-queue-password",
    "S3_PASSWORD": "dummy-s3-password",
}


def compose_config(*options, variables=PASSWORDS):
    program = conda.install("docker-compose", ["docker-compose"]) / "bin/docker-compose"
    return subprocess.run(
        [
            program,
            "--env-file",
            os.devnull,
            *options,
            "config",
            "--format=json",
            "--no-env-resolution",
        ],
        cwd=REPOSITORY,
        env={"PROJECT_FOLDER": "./fixtures/shop", **variables},
        capture_output=True,
        text=True,
        check=False,
    )


@cache
def services():
    done = compose_config("--profile", "*")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def command(service, **replacements):
    """The service's own command, with what names a container's paths and ports replaced."""
    found = services()[service]
    words = [*(found.get("entrypoint") or ()), *found["command"]]
    local = {"0.0.0.0": "127.0.0.1", "/opt/rehearsal": REPOSITORY}
    for old, new in (local | replacements).items():
        words = [word.replace(old, str(new)) for word in words]
    return words


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [found.getsockname()[1] for found in sockets]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, explain=lambda: "", pause=0.1):
    deadline = time.monotonic() + 400
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)
    return found


class Service:
    """In a process group of its own, as a container's processes end together."""

    def __init__(self, words, folder, environment, *programs):
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "service.log"
        path = os.pathsep.join(map(str, [*programs, Path(sys.executable).parent]))
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                words,
                cwd=folder,
                env=environment | {"PATH": f"{path}{os.pathsep}{os.environ['PATH']}"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def await_port(self, port):
        wait_for(lambda: is_listening(port) or self.process.poll() is not None, self.log.read_text)
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


@cache
def _s3_endpoint():
    """Not a fixture, which every module that imports it would start anew."""
    folder = Path(tempfile.mkdtemp(prefix="rehearsal-s3-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    parts = [
        f"{p}.port{kind}" for p in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, free_ports(len(parts)), strict=True))
    words = command("s3", **{"/data": folder})
    words += [f"-{part}={port}" for part, port in ports.items()]
    words += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("s3", "filer")]
    programs = conda.install("seaweedfs", ["seaweedfs 4.18.*"]) / "bin"
    server = Service(words, folder, services()["s3"]["environment"], programs)
    atexit.register(server.kill)
    server.await_port(ports["s3.port"])
    url = services()["s3"]["healthcheck"]["test"][-1].replace("8333", str(ports["s3.port"]))
    wait_for(lambda: httpx.get(url, trust_env=False).is_success)
    return f"http://127.0.0.1:{ports['s3.port']}"


def use_s3(monkeypatch, endpoint):
    """Leaves boto3 no way to find AWS, or the credentials of whoever runs the tests."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    given = {k: v for k, v in services()["worker"]["environment"].items() if k.startswith("AWS_")}
    assert given["AWS_EC2_METADATA_DISABLED"] == "true"
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@cache
def _create_bucket():
    for _ in ("first", "again"):
        subprocess.run(
            [sys.executable, *command("bucket")[1:]],
            env=os.environ | {"REHEARSAL_STORE": "s3://rehearsal"},
            check=True,
        )


class Bucket:
    """As someone with the keys to it sees it."""

    def __init__(self):
        self.prefix, self.client = uuid.uuid4().hex, boto3.Session().client("s3")
        self.url = f"s3://rehearsal/{self.prefix}"

    def names(self, under=""):
        listed = self.client.list_objects_v2(Bucket="rehearsal", Prefix=f"{self.prefix}/{under}")
        return [item["Key"].partition("/")[2] for item in listed.get("Contents", ())]

    def read(self, name):
        return self.client.get_object(**self._key(name))["Body"].read()

    def overwrite(self, name, data):
        self.client.put_object(**self._key(name), Body=data)

    def delete(self, name):
        self.client.delete_object(**self._key(name))

    def upload(self, home):
        for path in (path for part in ("store", "rows") for path in (home / part).rglob("*.*")):
            self.overwrite(path.relative_to(home), path.read_bytes())

    def _key(self, name):
        return {"Bucket": "rehearsal", "Key": f"{self.prefix}/{name}"}


@pytest.fixture
def bucket(monkeypatch):
    use_s3(monkeypatch, _s3_endpoint())
    _create_bucket()
    return Bucket()


@pytest.fixture
def requests(monkeypatch):
    counted, original = Counter(), BaseClient._make_api_call

    def counting(client, operation, arguments):
        counted[operation] += 1
        return original(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", counting)
    return counted


def moved_to(shared, project):
    shared.upload(project.workspace.home)
    shutil.rmtree(project.workspace.home)
    project.append("rehearsal.toml", f'store = "{shared.url}"\n')
    return project
