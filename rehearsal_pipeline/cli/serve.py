"""`rehearsal review`, and `rehearsal ui`, which adds Dagster's webserver and daemon."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

import typer

from rehearsal_pipeline.cli.output import tell
from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.ports import DAGSTER_PORT, REVIEW_PORT

HOST = "127.0.0.1"  # neither server has a login
STOP_SECONDS = 30


def review(
    port: Annotated[int, typer.Option(min=1, max=65535)] = REVIEW_PORT,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Whoever reaches it reads every report.")
    ] = HOST,
) -> None:
    """Serve the pages where owners read and sign changes. Stop it with Ctrl-C."""
    from rehearsal_pipeline.review.app import serve
    from rehearsal_pipeline.workspace.workspace import Workspace

    settings = Workspace.open().settings
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family)
    except OSError as error:
        raise EnvironmentFailure(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None
    _stop_on_signals()
    with listening, suppress(KeyboardInterrupt):
        tell(f"Open http://{HOST}:{port}/" if host == HOST else f"Open {settings.review_url}/")
        serve(settings, listening)


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535)] = DAGSTER_PORT,
    review_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help=f"[default: {REVIEW_PORT}, or else any that is free]"),
    ] = None,
) -> None:
    """Start the Dagster UI, its sensors and the review pages. Stop it with Ctrl-C."""
    from rehearsal_pipeline.defs.instance import dagster_home
    from rehearsal_pipeline.workspace.workspace import Workspace

    if _is_listening(port):
        raise EnvironmentFailure(f"Port {port} is in use. Choose another with --port.")
    review_port = _port_for_review(review_port, port)
    workspace = Workspace.open()
    if workspace.settings.dagster_home:
        raise InvalidInput("dagster_home names a deployment, which has its own UI and daemon.")
    workspace.inbox.mkdir(parents=True, exist_ok=True)
    home = dagster_home(workspace)
    url = workspace.settings.review_url
    if "review_url" not in workspace.settings.model_fields_set:
        url = os.environ["REHEARSAL_REVIEW_URL"] = f"http://{HOST}:{review_port}"
    _stop_on_signals()
    tell(f"Starting Dagster. Its log is {home / 'ui.log'}", error=True)
    processes = [
        _start(home, *_dagster("dagster-webserver", home, "--host", HOST, "--port", str(port))),
        _start(home, "-m", "rehearsal_pipeline", "review", "--port", str(review_port)),
    ]
    try:
        while _are_alive(processes) and not all(map(_is_listening, (port, review_port))):
            time.sleep(0.2)
        # After the webserver, so that only one of them creates the instance's tables.
        processes.append(_start(home, *_dagster("dagster-daemon", home, "run")))
        if _are_alive(processes):
            tell(f"Open http://{HOST}:{port}/locations/rehearsal/asset-groups/rehearsal")
            tell(f"Owners read and sign at {url}/")
            tell(f"Requests dropped into {workspace.inbox} are picked up.")
        while _are_alive(processes):
            time.sleep(0.5)
        raise EnvironmentFailure(f"A server stopped by itself. See {home / 'ui.log'}")
    except KeyboardInterrupt:
        tell("Stopping Dagster", error=True)
    finally:
        _stop(processes)


def _port_for_review(given: int | None, dagsters: int) -> int:
    port = given or REVIEW_PORT
    if port != dagsters and not _is_listening(port):
        return port
    if given:
        raise EnvironmentFailure(f"Port {port} is in use. Choose another with --review-port.")
    with socket.create_server((HOST, 0)) as free:
        return int(free.getsockname()[1])


def _stop_on_signals() -> None:
    # A shell's `&` has SIGINT ignored, and Dagster's processes would inherit that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _are_alive(processes: list[subprocess.Popen[bytes]]) -> bool:
    return all(process.poll() is None for process in processes)


def _dagster(script: str, home: Path, *arguments: str) -> list[str]:
    # By entry point, since the environment's scripts need not be on PATH.
    [entry] = entry_points(group="console_scripts", name=script)
    program = f"from {entry.module} import {entry.attr} as main; main()"
    return ["-c", program, *arguments, "--workspace", str(home / "workspace.yaml")]


def _start(home: Path, *arguments: str) -> subprocess.Popen[bytes]:
    with (home / "ui.log").open("a") as log:
        return subprocess.Popen(
            [sys.executable, *arguments],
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
