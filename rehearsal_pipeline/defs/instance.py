"""The Dagster instance that `rehearsal run`, `demo` and `ui` share."""

import os
import re
from pathlib import Path

import dagster as dg
import yaml

from rehearsal_pipeline.model.errors import EnvironmentFailure, InvalidInput
from rehearsal_pipeline.model.files import MIB, read_text, write_atomically
from rehearsal_pipeline.stages.workspace import Workspace

_INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},  # the sign-up dialog, which posts to Dagster's own servers
    "sensors": {"use_threads": True, "num_workers": 5},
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


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    home = dagster_home(workspace)
    try:
        return dg.DagsterInstance.from_config(str(home))
    except Exception as error:  # each storage has errors of its own, whose text may hold a URL
        raise EnvironmentFailure(
            f"Cannot open the Dagster instance in {home}: {type(error).__name__}. "
            "Check its dagster.yaml, and that its database is up."
        ) from None
