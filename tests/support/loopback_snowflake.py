"""Snowflake on loopback: fakesnow's server, behind a front that plays what fakesnow lacks.

fakesnow runs the SQL, on DuckDB. It takes any login and knows no accounts, users or roles, so the
front checks the password and answers for the session's identity. It also notes each request.
"""

import gzip
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from filelock import FileLock
from uv import find_uv_bin

from rehearsal_pipeline.programs.conda import cache_directory

VERSION = "0.12.1"
# It imports a module that version 5 of the connector lacks. The tests connect with our own version.
_PACKAGES = (f"fakesnow[server]=={VERSION}", "snowflake-connector-python<5")
PASSWORD = "correct-horse-battery"
LOGIN, QUERY = "/session/v1/login-request", "/queries/v1/query-request"
NO_ROLES = '{"roles":"","value":""}'

# It ends when its standard input does, and so with the tests, however they end.
_SERVE = """
import os, sys, threading, uvicorn
from fakesnow.server import app
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
uvicorn.run(app, fd=int(sys.argv[1]), log_level="error")
"""


def _python_with_fakesnow():
    """fakesnow pins another sqlglot than ours, so it has an environment of its own."""
    prefix = cache_directory() / f"fakesnow-{VERSION}-{sys.implementation.cache_tag}"
    python = prefix / "bin" / "python"
    with FileLock(f"{prefix}.lock"):
        if not ((prefix / ".complete").exists() and python.exists()):
            shutil.rmtree(prefix, ignore_errors=True)
            uv = [find_uv_bin(), "--quiet"]
            subprocess.run([*uv, "venv", "--python", sys.executable, prefix], check=True)
            install = ["pip", "install", "--compile-bytecode", "--python", python]
            subprocess.run([*uv, *install, *_PACKAGES], check=True)
            (prefix / ".complete").touch()
    return python


@contextmanager
def running_fakesnow():
    """Yields its port, where requests wait until it has started."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, descriptor = listener.getsockname()[1], listener.fileno()
        command = [_python_with_fakesnow(), "-I", "-W", "ignore", "-c", _SERVE, str(descriptor)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[descriptor], env={})
    with process:
        yield port


def refusal(code, text, state=None):
    data = {"errorCode": code, "sqlState": state}
    return {"success": False, "code": code, "message": text, "data": data}


@dataclass
class LoopbackSnowflake:
    fakesnow_port: int
    port: int = 0
    identity: dict = field(
        default_factory=lambda: {
            "CURRENT_ORGANIZATION_NAME": "ACME",
            "CURRENT_ACCOUNT_NAME": "MAIN_EU",
            "CURRENT_USER": "REHEARSAL",
            "CURRENT_ROLE": "COUNTER",
            "CURRENT_SECONDARY_ROLES": NO_ROLES,
        }
    )
    keeps_secondary_roles: bool = False
    silent_on: str | None = None  # a part of a URL or of a statement
    refusals: dict = field(default_factory=dict)  # by a part of a statement
    paths: list = field(default_factory=list)
    logins: list = field(default_factory=list)
    statements: list = field(default_factory=list)
    closing: threading.Event = field(default_factory=threading.Event)

    def run(self, *statements):
        """As an administrator, past the front."""
        token = self._ask(LOGIN, {"data": {"SESSION_PARAMETERS": {}}})["data"]["token"]
        for sql in statements:
            reply = self._ask(QUERY, {"sqlText": sql}, f'Snowflake Token="{token}"')
            assert reply["success"], reply

    def answer(self, url, body, authorization):
        path, sql = urlsplit(url).path, body.get("sqlText", "")
        self.paths.append(path)
        if self.silent_on and self.silent_on in url + sql:
            self.closing.wait()
            return None
        if path == LOGIN:
            return self._log_in(url, body)
        if path == QUERY:
            return self._query(url, body, authorization)
        return {"success": True}

    def _log_in(self, url, body):
        login = body["data"]
        self.logins.append(login | {"url": url})
        secret = login.get("PASSWORD") or login.get("TOKEN")
        if secret != PASSWORD and login.get("AUTHENTICATOR") != "SNOWFLAKE_JWT":
            return refusal("390100", f"Incorrect username or password: {secret}")
        reply = self._ask(url, body)
        # Version 5 of the connector needs these, which fakesnow leaves out.
        reply["data"] |= {"masterToken": "master", "sessionId": len(self.logins)}
        # Snowflake reports this parameter, which is on unless the session turns it off.
        name = "CLIENT_TELEMETRY_ENABLED"
        is_on = str(login["SESSION_PARAMETERS"].get(name)).lower() != "false"
        reply["data"]["parameters"].append({"name": name, "value": is_on})
        return reply

    def _query(self, url, body, authorization):
        sql = body["sqlText"]
        self.statements.append(sql)
        for part, reply in self.refusals.items():
            if part in sql:
                return reply
        if sql == "USE SECONDARY ROLES NONE":
            if not self.keeps_secondary_roles:
                self.identity["CURRENT_SECONDARY_ROLES"] = NO_ROLES
            sql = "SELECT 'Statement executed successfully.'"
        # fakesnow's TRY_CAST fails on a bad value for this type, but not for its alias.
        sql = sql.replace(" AS TIMESTAMP_NTZ)", " AS DATETIME)")
        sql = re.sub(r"(CURRENT_\w+)\(\)", lambda call: self._column_for(call[1]), sql)
        return self._ask(url, body | {"sqlText": sql}, authorization)

    def _column_for(self, function):
        value = self.identity[function]
        return f"{'NULL::VARCHAR' if value is None else repr(value)} AS {function}_"

    def _ask(self, url, body, authorization=""):
        connection = HTTPConnection("127.0.0.1", self.fakesnow_port, timeout=60)
        try:
            connection.request("POST", url, json.dumps(body), {"Authorization": authorization})
            return json.load(connection.getresponse())
        finally:
            connection.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Content-Encoding"] == "gzip":
            data = gzip.decompress(data)
        body = json.loads(data or "{}")
        if reply := self.server.front.answer(self.path, body, self.headers["Authorization"]):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(fakesnow_port):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.front = LoopbackSnowflake(fakesnow_port, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.front
        finally:
            server.front.closing.set()
            server.shutdown()


def write_connection(home, port, password=PASSWORD):
    """Snowflake's own connections file, with the connection `loopback`."""
    lines = ["[loopback]", 'account = "acme-main_eu"', 'user = "rehearsal"']
    lines += ['host = "127.0.0.1"', f"port = {port}", 'protocol = "http"']
    lines += [f'password = "{password}"'] if password else []
    home.mkdir(exist_ok=True)
    (home / "connections.toml").write_text("\n".join(lines) + "\n")
    (home / "connections.toml").chmod(0o600)


def settings_table(**changes):
    """Always with the connection, without which the connector would look for the real account."""
    expected = {"account": "acme-main_eu", "user": "rehearsal", "role": "counter"}
    return expected | {"tables": ["sales.shop.*"]} | changes | {"connection": "loopback"}
