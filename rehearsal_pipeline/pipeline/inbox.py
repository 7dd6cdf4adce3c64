"""File the requests and migrations that are dropped into the inbox folder."""

import logging
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rehearsal_pipeline.model.errors import InvalidInput, RehearsalError
from rehearsal_pipeline.model.files import read_text
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.pipeline.safe_request import parse_as_safe_form
from rehearsal_pipeline.pipeline.submissions import submit
from rehearsal_pipeline.stages.request.parse import (
    MAX_MIGRATION_BYTES,
    MAX_REQUEST_BYTES,
    parse_change,
)
from rehearsal_pipeline.workspace.workspace import Workspace

log = logging.getLogger(__name__)

SETTLE_SECONDS = 1  # a dropped file this young may be half written
LONE_DOWN_SECONDS = 60  # for how long a down script waits for its migration
_SUFFIXES = (".yaml", ".yml", ".json", ".sql")
_SQL_ENDING = re.compile(r"(?i)(\.up|\.down|\.safe)?\.sql$")


def drain_inbox(workspace: Workspace, limit: int) -> list[str]:
    """File each dropped request. Returns what was wrong with those that could not be filed."""
    faults = []
    with workspace.lock("inbox"):
        workspace.inbox.mkdir(exist_ok=True)
        for paths in list(islice(_ready(workspace.inbox), limit)):
            try:
                change = submit(workspace, _read(workspace, *paths)).change
                log.info("Filed %s as %s", paths[0].name, change)
                _move(paths, "filed")
            except RehearsalError as error:
                faults.append(str(error))
                moved = _move(paths, "refused")
                moved.with_name(f"{moved.name}.error.txt").write_text(f"{error}\n", "utf-8")
    return faults


def _ready(inbox: Path) -> Iterator[list[Path]]:
    """Each file, followed by its down script if it has one, once both are written."""
    dropped = [
        path
        for path in sorted(inbox.iterdir())
        if path.suffix.lower() in _SUFFIXES and path.name[0] != "." and path.is_file()
    ]
    downs = {_stem(path): path for path in dropped if _is_down(path)}
    for path in (path for path in dropped if not _is_down(path)):
        down = downs.pop(_stem(path), None) if path.suffix.lower() == ".sql" else None
        paths = [path, down] if down else [path]
        if all(_age(each) > SETTLE_SECONDS for each in paths):
            yield paths
    # A copy may keep its old time of modification, so the wait runs from its arrival.
    yield from ([d] for d in downs.values() if time.time() - d.stat().st_ctime > LONE_DOWN_SECONDS)


def _read(workspace: Workspace, path: Path, down: Path | None = None) -> Request:
    if _is_down(path):
        raise InvalidInput(
            f"{path.name} is a down script, and {_stem(path)}.up.sql or {_stem(path)}.sql is not "
            "beside it. Drop both, the down script first."
        )
    limit = MAX_MIGRATION_BYTES if path.suffix.lower() == ".sql" else MAX_REQUEST_BYTES
    undoing = read_text(down, limit) if down else None
    text = read_text(path, limit)
    if path.name.lower().endswith(".safe.sql"):
        return parse_as_safe_form(text, path.name, workspace.settings, undoing)
    return parse_change(text, path.name, workspace.settings, down=undoing)


def _is_down(path: Path) -> bool:
    return path.name.lower().endswith(".down.sql")


def _stem(path: Path) -> str:
    return _SQL_ENDING.sub("", path.name)


def _age(path: Path) -> float:
    return abs(time.time() - path.stat().st_mtime)


def _move(paths: list[Path], folder: str) -> Path:
    """Returns the new path of the first."""
    target, now = paths[0].parent / folder, time.time_ns()
    target.mkdir(exist_ok=True)
    moved = [path.rename(target / f"{now}-{path.name[-200:]}") for path in paths]
    return moved[0]
