"""What each tool answers. It is run as a program, with one call on standard input.

So each call reads the settings and the files anew, and one that is cancelled can be killed.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from rehearsal_pipeline.model.errors import InvalidInput, RehearsalError
from rehearsal_pipeline.model.files import MIB
from rehearsal_pipeline.model.history import HistoryCheck
from rehearsal_pipeline.monitor.overview import latest_first, overview
from rehearsal_pipeline.pipeline.history.route import Asked, check_asked
from rehearsal_pipeline.pipeline.history.unsaved import check_sql
from rehearsal_pipeline.pipeline.users import users_of
from rehearsal_pipeline.report.ci.fix import fix_summary
from rehearsal_pipeline.report.ci.history import history_summary
from rehearsal_pipeline.report.summary import check_summary, summary
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.stages.request.parse import MAX_MIGRATION_BYTES
from rehearsal_pipeline.workspace.settings import Settings, config_file, load_settings
from rehearsal_pipeline.workspace.stored_change import StoredChange
from rehearsal_pipeline.workspace.workspace import Workspace

Answer = dict[str, Any]
_SUFFIXES = (".sql", ".yaml", ".yml", ".json")


def check(settings: Settings, sql: str | None, path: str | None, down: str | None) -> Answer:
    for script in filter(None, (sql, down)):
        if "\0" in script or len(script.encode()) > MAX_MIGRATION_BYTES:
            raise InvalidInput(f"A script is text of at most {MAX_MIGRATION_BYTES // MIB} MiB.")
    if sql and not path:
        proof, after = check_sql(sql, down, settings)
        return check_summary(proof) | fix_summary(None) | {"ran_after": after and after.name}
    if sql or not path:
        raise InvalidInput("Give `sql` or `path`, and not both.")
    with tempfile.TemporaryDirectory() as folder:
        down_file = Path(folder, "down.sql")
        down_file.write_text(down or "", "utf-8")
        asked = Asked(_in_project(path, settings), down=down_file if down else None)
        result = check_asked(asked, {})
    if isinstance(result, HistoryCheck):
        return history_summary(result, [None] * len(result.files)) | fix_summary(None)
    return check_summary(result.proof) | fix_summary(None)


def _in_project(given: str, settings: Settings) -> str:
    root = settings.root.resolve()
    path = (root / given).resolve()
    if not path.is_relative_to(root):
        raise InvalidInput(f"{given} is outside the project, {root}. Give its text as `sql`.")
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() in _SUFFIXES)):
        raise InvalidInput(
            f"{given} is no folder, and no file that ends in {', '.join(_SUFFIXES)}."
        )
    return os.path.relpath(path)


def list_changes(settings: Settings, state: str | None, limit: int) -> Answer:
    statuses = latest_first(overview(Workspace(settings)))
    matching = [status for status in statuses if state in (None, status.standing)]
    rows = [
        {
            "change": status.change,
            "title": status.title,
            "state": status.standing,
            "reason": status.why,
            "tables": status.table_names,
        }
        for status in matching[:limit]
    ]
    return {"total": len(matching), "changes": rows}


def show_change(settings: Settings, change: str) -> Answer:
    workspace = Workspace(settings)
    change = workspace.find(change)
    shown = summary(StoredChange(workspace, change).proof())
    return shown | {"report": settings.review_link(change)}


def who_uses(settings: Settings, table: str, column: str | None) -> Answer:
    return users_of(table, column, settings)


def main() -> None:
    tools: list[Callable[..., Answer]] = [check, list_changes, show_change, who_uses]
    name, arguments = json.load(sys.stdin.buffer)
    [tool] = (tool for tool in tools if tool.__name__ == name)
    try:
        reply: Answer = {"answer": tool(load_settings(config_file()), **arguments)}
    except (RehearsalError, OSError, UnicodeError) as error:
        reply = {"error": without_secrets(str(error))}
    sys.stdout.buffer.write(to_json(reply, ensure_ascii=True))


if __name__ == "__main__":
    main()
