import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from support.loopback_datahub import LoopbackDataHub
from support.project import PROVE, Project

from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.programs import postgresql

# The tests must never read the database or the store of whoever runs them.
for _name in list(os.environ):
    kept = _name in ("REHEARSAL_CACHE", "REHEARSAL_PG_PATH", "REHEARSAL_SHARED")
    if _name.startswith(("REHEARSAL_", "PG", "DAGSTER_")) and not kept:
        del os.environ[_name]


def _not_in_words(message):
    raise TypeError(f"The message {message.code} was used as text, without in_words().")


Message.__str__ = _not_in_words


def pytest_addoption(parser):
    parser.addoption("--datahub", help="a real DataHub for tests/test_any_datahub.py to write to")


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(
        "rehearsal_pipeline.catalog.client.server.REFRESH_SECONDS", 0
    )  # it needs none
    with LoopbackDataHub() as server:
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", server.token)
        yield server


@pytest.fixture
def served(shop, hub):
    """The shop, with its catalog on the loopback server."""
    for path in sorted(shop.root.glob("catalog/*.json")):
        hub.load(json.loads(path.read_text()))
    shop.edit("rehearsal.toml", 'catalog = "catalog"', f'catalog = "{hub.url}"')
    return shop


@pytest.fixture(scope="session")
def _stages(tmp_path_factory):
    """The shop at each point of its life, made once and copied for each test."""
    root, made = tmp_path_factory.mktemp("shop"), {}

    def at(stage):
        if stage not in made:
            if stage == "new":
                made[stage] = Project.create(root / stage)
            elif stage == "planned":
                made[stage] = at("new").copy(root / stage)
                made[stage].plan()
            else:
                made[stage] = at("planned").copy(root / stage)
                made[stage].sign()
                made[stage].run(*PROVE)
        return made[stage]

    return at


@pytest.fixture
def shop(_stages, tmp_path):
    return _stages("new").copy(tmp_path / "shop")


@pytest.fixture
def planned(_stages, tmp_path):
    return _stages("planned").copy(tmp_path / "shop")


@pytest.fixture
def verified(_stages, tmp_path):
    return _stages("verified").copy(tmp_path / "shop")


@dataclass
class Database:
    """On a server of the tests' own, which plays the user's and judges independently."""

    socket: str
    name: str
    bin: Path

    def dsn(self, user="postgres"):
        return f"host={self.socket} dbname={self.name} user={user}"

    def connect(self, user="postgres"):
        return psycopg.connect(self.dsn(user), autocommit=True, prepare_threshold=None)

    def execute(self, sql, user="postgres"):
        with self.connect(user) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def psql(self, script):
        command = [self.bin / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", self.dsn(), "-f", "-"]
        return subprocess.run(command, input=script, capture_output=True, text=True, check=False)

    def dump(self, *options):
        return subprocess.check_output([self.bin / "pg_dump", *options, self.dsn()], text=True)

    def comparable_dump(self):
        return [line for line in self.dump().splitlines() if "restrict " not in line]

    def another(self):
        name = f"db_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        self.execute(f"ALTER DATABASE {name} SET pg_stat_statements.track = none")
        return Database(self.socket, name, self.bin)

    def keep_log(self):
        """From the next connection on, its statements are in the query log."""
        self.execute(f"ALTER DATABASE {self.name} RESET pg_stat_statements.track")
        self.execute("CREATE EXTENSION pg_stat_statements")


@pytest.fixture(scope="session")
def server():
    yield from _serve(postgresql.default_major())


@pytest.fixture(scope="session")
def server_18():
    yield from _serve(18)


def _serve(major):
    programs, user = postgresql.locate(major).bin, postgresql.server_user()
    folder = tempfile.mkdtemp(prefix="rehearsal-test-", dir="/tmp")
    if user:
        os.chown(folder, user["user"], user["group"])
    data = ["-D", f"{folder}/data"]
    initdb = [programs / "initdb", *data, "--no-sync", "-Upostgres", "-EUTF8", "--locale=C"]
    subprocess.run(initdb, check=True, capture_output=True, cwd="/", **user)
    options = ["listen_addresses=", "fsync=off", "shared_preload_libraries=pg_stat_statements"]
    command = [programs / "postgres", *data, "-k", folder, *(f"-c{option}" for option in options)]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/", **user)
    try:
        found = Database(folder, "postgres", programs)
        while psycopg.pq.PGconn.ping(found.dsn().encode()) != psycopg.pq.Ping.OK:
            assert process.poll() is None
            time.sleep(0.05)
        yield found
    finally:
        process.send_signal(signal.SIGQUIT)
        process.wait()
        shutil.rmtree(folder)


@pytest.fixture
def database(server):
    return server.another()
