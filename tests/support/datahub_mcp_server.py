"""The real `mcp-server-datahub`. It needs an older MCP SDK, so it has an environment of its own."""

import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests
from filelock import FileLock
from uv import find_uv_bin

from rehearsal_pipeline.programs.conda import cache_directory

VERSION = "0.8.0"
PINS = (f"mcp-server-datahub=={VERSION}", "fastmcp==3.4.18", "acryl-datahub==1.7.0.19")


def installed():
    """The folder of its programs. The first call on a machine builds it."""
    python = "{}.{}".format(*sys.version_info)
    folder = cache_directory() / f"mcp-server-datahub-{VERSION}-python{python}"
    finished = folder / "finished"
    with FileLock(f"{folder}.lock"):
        if not (folder / "bin/python").exists() or not _says(finished, PINS):
            for command in (
                ("venv", "--clear", "--python", sys.executable, folder),
                ("pip", "install", "--compile-bytecode", "--python", folder, *PINS),
            ):
                subprocess.run([find_uv_bin(), "--quiet", *command], check=True)
            finished.write_text(" ".join(PINS))
    return folder / "bin"


def _says(file, pins):
    return file.exists() and file.read_text() == " ".join(pins)


def command_setting():
    return "mcp:" + shlex.quote(str(installed() / "mcp-server-datahub"))


@contextmanager
def over_http(hub, **settings):
    """Yields the catalog's setting. The server has its default limits, but for `settings`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        "PATH": os.defpath,
        "HOME": str(installed().parent),
        "DATAHUB_GMS_URL": hub.url,
        "DATAHUB_TELEMETRY_ENABLED": "false",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_HOST": "127.0.0.1",
        "FASTMCP_PORT": str(port),
        "LOGURU_LEVEL": "CRITICAL",
    }
    program = installed() / "mcp-server-datahub-http"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program], env=environment | settings, **quiet) as server:
        try:
            _await_health(server, f"http://127.0.0.1:{port}/health")
            yield f"mcp+http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def _await_health(server, url):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            requests.get(url, timeout=30).raise_for_status()
            return
        time.sleep(0.1)
    raise RuntimeError("mcp-server-datahub did not start")
