"""The Dagster instance that `rehearsal run`, `demo` and `ui` share."""

from pathlib import Path

import yaml

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import write_atomically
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
        deployed = workspace.settings.path(given)
        if not (deployed / "dagster.yaml").is_file():
            raise InvalidInput(f"The setting dagster_home is invalid: no {deployed}/dagster.yaml.")
        return deployed
    home = workspace.home / "dagster"
    files = {
        "dagster.yaml": _INSTANCE,
        "workspace.yaml": {"load_from": [{"python_module": _LOCATION}]},
    }
    for name, content in files.items():
        if not (home / name).exists():
            write_atomically(home / name, yaml.safe_dump(content).encode())
    return home
