"""A real Gitea on loopback. Import the `gitea` fixture for an empty repository of your own."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import pytest

from rehearsal_pipeline.programs import conda, postgresql

USER = "acme"
_CONFIG = """
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 10
DEFAULT_GIT_TREES_PER_PAGE = 10
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@cache
def _server():
    """Its address and token. Not a fixture, which every module that imports it would start anew."""
    programs = conda.install("gitea", ["gitea"]) / "bin"
    folder = Path(tempfile.mkdtemp(prefix="rehearsal-gitea-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "app.ini").write_text(_CONFIG.format(folder=folder, port=port))
    user = postgresql.server_user()  # Gitea refuses root too
    for path in (folder, folder / "app.ini") if user else ():
        os.chown(path, user["user"], user["group"])
    environment = {"HOME": str(folder), "USER": "git", "PATH": f"{programs}:/usr/bin:/bin"}
    options = {"cwd": folder, "env": environment, **user}
    command = [programs / "gitea", "--config", folder / "app.ini"]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options)
    atexit.register(lambda: (process.kill(), process.wait()))
    url = f"http://127.0.0.1:{port}"
    while not _answers(url):
        assert process.poll() is None, (folder / "log").read_text()
        time.sleep(0.1)
    create = ["admin", "user", "create", "--username", USER, "--email", "acme@shop.example"]
    create += ["--random-password", "--must-change-password=false", "--access-token"]
    said = subprocess.check_output([*command, *create], text=True, **options)
    return url, next(line for line in said.splitlines() if "Access token" in line).split()[-1]


def _answers(url):
    try:
        return httpx.get(f"{url}/api/v1/version", trust_env=False).is_success
    except httpx.TransportError:
        return False


@dataclass
class Repository:
    """As a person on the team sees it."""

    url: str
    token: str
    name: str
    client: httpx.Client

    @property
    def setting(self):
        """A line for rehearsal.toml."""
        return f'forge = {{ kind = "gitea", url = "{self.url}", repository = "{self.name}" }}\n'

    def call(self, method, path="", **body):
        response = self.client.request(method, f"/repos/{self.name}{path}", json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def listed(self, path):
        found, page = [], 1
        while more := self.call("GET", f"{path}&page={page}"):
            found, page = found + more, page + 1
        return found

    def commit(self, files, branch="main", message="Edit", **options):
        """Texts by path. `new_branch` starts one from `branch`."""
        changes = [
            {"operation": "upload", "path": path, "content": b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        self.call("POST", "/contents", branch=branch, message=message, files=changes, **options)

    def push(self, folder, *patterns):
        """The files of `folder` that match, at the same paths."""
        paths = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
        self.commit({str(path.relative_to(folder)): path.read_bytes().decode() for path in paths})

    def read(self, path, ref="main"):
        response = self.client.get(f"/repos/{self.name}/raw/{path}", params={"ref": ref})
        return response.text if response.is_success else None

    def pulls(self):
        return sorted(self.listed("/pulls?state=all"), key=lambda pull: pull["number"])

    def pull(self, number):
        return self.call("GET", f"/pulls/{number}")

    def branches(self):
        return sorted(branch["name"] for branch in self.listed("/branches?limit=10"))

    def close(self, number):
        pull = self.call("PATCH", f"/pulls/{number}", state="closed")
        self.call("DELETE", f"/branches/{pull['head']['ref']}")

    def merge(self, number):
        title = self.pull(number)["title"].removeprefix("WIP: ")
        self.call("PATCH", f"/pulls/{number}", title=title)
        path = f"/repos/{self.name}/pulls/{number}/merge"
        while "try again" in (response := self.client.post(path, json={"Do": "merge"})).text:
            time.sleep(0.1)
        assert response.is_success, response.text


@pytest.fixture
def gitea(monkeypatch):
    url, token = _server()
    monkeypatch.setenv("REHEARSAL_FORGE_TOKEN", token)
    name, headers = f"shop-{uuid.uuid4().hex[:8]}", {"Authorization": f"token {token}"}
    with httpx.Client(
        base_url=f"{url}/api/v1", headers=headers, timeout=60, trust_env=False
    ) as client:
        client.post("/user/repos", json={"name": name, "private": True}).raise_for_status()
        yield Repository(url, token, f"{USER}/{name}", client)
