"""`rehearsal ui`: Dagster's webserver and daemon, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import tell
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput

HOST = "127.0.0.1"  # the webserver has no login
STOP_SECONDS = 30


def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Start the Dagster UI and its sensors. Stop it with Ctrl-C."""
    from rehearsal_pipeline.defs.instance import dagster_home
    from rehearsal_pipeline.workspace.workspace import Workspace

    if _is_listening(port):
        raise EnvironmentFailure(f"Port {port} is in use. Choose another with --port.")
    workspace = Workspace.open()
    if workspace.settings.dagster_home:
        raise InvalidInput("dagster_home names a deployment, which has its own UI and daemon.")
    workspace.inbox.mkdir(parents=True, exist_ok=True)
    home = dagster_home(workspace)
    # A shell's `&` has SIGINT ignored, and Dagster's processes would inherit that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    tell(f"Starting Dagster. Its log is {home / 'ui.log'}", error=True)
    processes = [_start("dagster-webserver", home, "--host", HOST, "--port", str(port))]
    try:
        while processes[0].poll() is None and not _is_listening(port):
            time.sleep(0.2)
        # After the webserver, so that only one of them creates the instance's tables.
        processes.append(_start("dagster-daemon", home, "run"))
        if processes[0].poll() is None:
            tell(f"Open http://{HOST}:{port}/locations/rehearsal/asset-groups/rehearsal")
            tell(f"Requests dropped into {workspace.inbox} are picked up.")
        while all(process.poll() is None for process in processes):
            time.sleep(0.5)
        raise EnvironmentFailure(f"Dagster stopped by itself. See {home / 'ui.log'}")
    except KeyboardInterrupt:
        tell("Stopping Dagster", error=True)
    finally:
        _stop(processes)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _start(script: str, home: Path, *arguments: str) -> subprocess.Popen[bytes]:
    # By entry point, since the environment's scripts need not be on PATH.
    [entry] = entry_points(group="console_scripts", name=script)
    program = f"from {entry.module} import {entry.attr} as main; main()"
    with (home / "ui.log").open("a") as log:
        return subprocess.Popen(
            [sys.executable, "-c", program, *arguments, "--workspace", home / "workspace.yaml"],
            env=os.environ | {"DAGSTER_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.send_signal(signal.SIGINT)
    for process in processes:
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
