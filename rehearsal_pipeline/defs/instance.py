"""The Dagster instance that `rehearsal run`, `demo` and `ui` share."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import yaml

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text, write_atomically
from rehearsal_pipeline.workspace.workspace import Workspace

_INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},  # the sign-up dialog, which posts to Dagster's own servers
    "sensors": {"use_threads": True, "num_workers": 7},
    "run_queue": {
        "max_concurrent_runs": 4,
        "dequeue_interval_seconds": 1,
        "tag_concurrency_limits": [
            {"key": "dagster/partition", "value": {"applyLimitPerUniqueValue": True}, "limit": 1}
        ],
    },
}
_LOCATION = {"module_name": "rehearsal_pipeline.defs.definitions", "location_name": "rehearsal"}


def dagster_home(workspace: Workspace) -> Path:
    """Its two files are written once, and are the user's to edit after that."""
    if given := workspace.settings.dagster_home:
        return _deployed(workspace.settings.path(given))
    home = workspace.home / "dagster"
    files = {
        "dagster.yaml": _INSTANCE,
        "workspace.yaml": {"load_from": [{"python_module": _LOCATION}]},
    }
    for name, content in files.items():
        if not (home / name).exists():
            write_atomically(home / name, yaml.safe_dump(content).encode())
    return home


def _deployed(home: Path) -> Path:
    file = home / "dagster.yaml"
    wanted = re.findall(r"^[^#\n]*\benv: *(\w+)", read_text(file, MIB), re.MULTILINE)
    if unset := [name for name in wanted if name not in os.environ]:
        raise InvalidInput(f"{file} needs these variables: {', '.join(unset)}.")
    return home


@contextmanager
def storage_failures(workspace: Workspace) -> Iterator[None]:
    """Dagster lets the errors of its database through, and they are no bug of ours."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, sqlite3.OperationalError):
            cause = cause.__cause__
        if cause is None:
            raise
        raise EnvironmentFailure(
            f"Dagster cannot keep its records in {dagster_home(workspace)}: {cause}. "
            "Check that the disk has room."
        ) from None


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    home = dagster_home(workspace)
    try:
        with storage_failures(workspace):
            return dg.DagsterInstance.from_config(str(home))
    except EnvironmentFailure:
        raise
    except Exception as error:  # each storage has errors of its own, whose text may hold a URL
        raise EnvironmentFailure(
            f"Cannot open the Dagster instance in {home}: {type(error).__name__}. "
            "Check its dagster.yaml, and that its database is up."
        ) from None
