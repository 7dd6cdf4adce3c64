"""`rehearsal init`."""

import json
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from rehearsal_pipeline.cli.output import tell
from rehearsal_pipeline.model.errors import InvalidInput

if TYPE_CHECKING:
    from rehearsal_pipeline.workspace.survey import Survey

_MAX_FOLDERS = 5
_SIGNERS = """\
# Who may sign, in the format of ssh-keygen(1), ALLOWED SIGNERS. One key a line:
#   NAME KEY-TYPE KEY
# NAME is an owner's DataHub user name or address or, with no catalog, the table's owning role.
"""


def init() -> None:
    """Find the migrations and the queries, and write rehearsal.toml and allowed_signers."""
    from rehearsal_pipeline.stages.evidence.queries.discovery import find_queries
    from rehearsal_pipeline.workspace.survey import survey

    config = Path(os.environ.get("REHEARSAL_CONFIG") or "rehearsal.toml")
    if config.exists():
        raise InvalidInput(f"{config} exists already, and was left as it is.")
    root = config.absolute().parent
    found = survey(root)
    folders = [folder.path for folder in found.folders if folder.path != root]
    queries = [path.relative_to(root).as_posix() for path in find_queries(root, folders)]
    values: dict[str, object] = {"queries": queries, "pg_version": found.pg_version}
    if found.folders:
        values["migrations"] = found.folders[0].path.relative_to(root).as_posix()
        if len(tools := found.folders[0].tools) == 1:
            values["tool"] = tools[0].name
    config.write_text(_settings_with(values), "utf-8")
    signers = config.with_name("allowed_signers")
    if not signers.exists():
        signers.write_text(_SIGNERS, "utf-8")
    tell(
        "\n".join(
            [
                f"Wrote {config}, and {signers} for the keys of those who will sign.",
                *_account(found, queries, root),
            ]
        )
    )


def _settings_with(values: dict[str, object]) -> str:
    """The commented file, with each value in place of its first example."""
    lines = (
        files("rehearsal_pipeline.cli").joinpath("rehearsal.toml").read_text("utf-8").split("\n")
    )
    for name, value in values.items():
        if value:
            place = next(i for i, line in enumerate(lines) if line.startswith(f"# {name} = "))
            lines[place] = f"{name} = {json.dumps(value, ensure_ascii=False)}"  # it is TOML too
    return "\n".join(lines)


def _account(found: "Survey", queries: list[str], root: Path) -> Iterator[str]:
    from rehearsal_pipeline.model.message import count

    for number, folder in enumerate(found.folders[:_MAX_FOLDERS]):
        tools = " or ".join(tool.title for tool in folder.tools)
        label = "Not chosen" if number else "Migrations"
        yield f"{label}: {folder.path.relative_to(root)} ({tools}, {count(folder.size, 'file')})"
    yield f"Queries: {', '.join(queries) or 'none found. Set `queries` to SQL, code or logs.'}"
    if found.pg_version:
        yield f"PostgreSQL: {found.pg_version}. Correct `pg_version` if production differs."
    if os.environ.get("DATABASE_URL"):
        yield (
            "DATABASE_URL is set, and is not used. To have that database read, "
            'give --source "$DATABASE_URL".'
        )
    if found.folders:
        yield "Next: `rehearsal check` judges the newest migration."
    elif found.tools_in_code:
        yield (
            f"Next: {' and '.join(found.tools_in_code)} keeps migrations in code. "
            "Run them under `rehearsal capture`, and check what that writes."
        )
    else:
        yield "Next: no migrations were found. Set `migrations` to their folder, or set `source`."
