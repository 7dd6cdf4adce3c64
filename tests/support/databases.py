"""A server of the tests' own, which plays the user's and judges independently of the sandbox."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from rehearsal_pipeline.programs import postgresql


@dataclass
class Database:
    socket: str
    name: str
    bin: Path

    @property
    def folder(self):
        """The server's, which has its socket and its `data`."""
        return Path(self.socket)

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


@contextmanager
def running_server(major, *settings):
    """Yields its `postgres` database."""
    programs, user = postgresql.locate(major).bin, postgresql.server_user()
    folder = tempfile.mkdtemp(prefix="rehearsal-test-", dir="/tmp")
    if user:
        os.chown(folder, user["user"], user["group"])
    data = ["-D", f"{folder}/data"]
    initdb = [programs / "initdb", *data, "--no-sync", "-Upostgres", "-EUTF8", "--locale=C"]
    subprocess.run(initdb, check=True, capture_output=True, cwd="/", **user)
    options = ["listen_addresses=", "fsync=off", "shared_preload_libraries=pg_stat_statements"]
    options += settings
    command = [programs / "postgres", *data, "-k", folder, *(f"-c{option}" for option in options)]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd="/", **user)
    try:
        database = Database(folder, "postgres", programs)
        while psycopg.pq.PGconn.ping(database.dsn().encode()) != psycopg.pq.Ping.OK:
            assert process.poll() is None
            time.sleep(0.05)
        yield database
    finally:
        process.send_signal(signal.SIGQUIT)
        process.wait()
        shutil.rmtree(folder)
