"""Tell what `check` was asked for: a request, one migration, or some of a folder."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rehearsal_pipeline.migration_tools.detect import tool_for_file, tool_named, tools_of_file
from rehearsal_pipeline.migration_tools.single_file import is_safe_form_for_psql
from rehearsal_pipeline.migration_tools.tool import text_of
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.files import read_text
from rehearsal_pipeline.model.history import CheckedFile, HistoryCheck
from rehearsal_pipeline.pipeline.check import check_change
from rehearsal_pipeline.pipeline.fix.entry import fix_file, fix_folder
from rehearsal_pipeline.pipeline.history.check import Choice, after_all_of, check_folder
from rehearsal_pipeline.pipeline.narrating import narrated
from rehearsal_pipeline.postgres.source import is_dsn
from rehearsal_pipeline.stages.request.parse import MAX_MIGRATION_BYTES
from rehearsal_pipeline.workspace.base_branch import BaseBranch, base_branch
from rehearsal_pipeline.workspace.settings import (
    CONFIG_NAME,
    Settings,
    config_file,
    is_mcp,
    load_settings,
)


@dataclass(frozen=True)
class Asked:
    change: str | None
    first: str | None = None
    since: str | None = None
    down: Path | None = None
    fix: bool = False


def check_asked(asked: Asked, flags: Mapping[str, Any]) -> CheckedFile | HistoryCheck:
    """`flags` take the place of settings."""
    settings = load_settings(config_file()).model_copy(update=flags)
    # Unlike Path's, these tests do not raise on a text that is too long for a name.
    if asked.change is None or os.path.isdir(asked.change):  # noqa: PTH112
        return _of_folder(asked, settings, flags)
    if asked.first or asked.since:
        raise InvalidInput("--from and --since go with a folder of migrations, and that is none.")
    is_file = os.path.isfile(asked.change)  # noqa: PTH113
    path = Path(asked.change if is_file else "migration.sql")
    if asked.fix and not (is_file and path.suffix.lower() == ".sql"):
        raise InvalidInput("--fix goes with a .sql file or a folder of migrations.")
    has_schema = settings.source or settings.catalog
    if is_file and not has_schema and (folder := _folder_of(path, settings)):
        if asked.down:
            raise InvalidInput(
                f"{folder} has its own down scripts. Save this one there, or give a source."
            )
        check = _checked(folder, Choice(file=path), settings, asked)
        return replace(check, is_of_one_file=True) if asked.fix else check.files[0]
    settings = with_schema(settings)
    if asked.fix:
        return replace(fix_file(path, asked.down, settings), is_of_one_file=True)
    down = read_text(asked.down, MAX_MIGRATION_BYTES) if asked.down else None
    file = CheckedFile(path.stem, path, check_change(asked.change, settings, down), asked.down)
    return narrated([file], settings)[0]


def with_schema(settings: Settings) -> Settings:
    """Where the source is a folder of migrations, it is the schema after all of them."""
    if folder := migrations_as_source(settings):
        others = tuple(each for each in settings.source if settings.path(each) != folder)
        return after_all_of(folder, settings.model_copy(update={"source": others}))
    return settings


def _checked(folder: Path, choice: Choice, settings: Settings, asked: Asked) -> HistoryCheck:
    check = (fix_folder if asked.fix else check_folder)(folder, choice, settings)
    return replace(check, files=narrated(check.files, settings))


def migrations_as_source(settings: Settings) -> Path | None:
    if settings.migrations and not (settings.source or settings.catalog):
        return settings.path(settings.migrations)
    paths = (settings.path(each) for each in settings.source if not is_dsn(each))
    # A dump in pg_dump's directory format is a folder too.
    return next((p for p in paths if p.is_dir() and next(p.rglob("*.sql"), None)), None)


def _folder_of(path: Path, settings: Settings) -> Path | None:
    """That of the migrations before it, which then stand in for a source."""
    if path.suffix.lower() != ".sql":
        return None
    if settings.migrations and path.resolve().is_relative_to(
        settings.path(settings.migrations).resolve()
    ):
        return settings.path(settings.migrations)
    if is_safe_form_for_psql(path, text_of(path), None):
        return None
    if settings.tool:
        return tool_for_file(tool_named(settings.tool), path, {}).folder
    return next((tool.folder for tool in tools_of_file(path, text_of(path), {})), None)


def _of_folder(asked: Asked, settings: Settings, flags: Mapping[str, Any]) -> HistoryCheck:
    if asked.down or (asked.first and asked.since):
        raise InvalidInput(
            "A folder takes one of --from and --since, and has its own down scripts."
        )
    if asked.since is None:
        return _checked(_folder(asked, settings), Choice(first=asked.first), settings, asked)
    with base_branch(asked.since, _folder(asked, settings)) as base:
        # So a pull request cannot edit the settings or the queries to pass.
        if merged := base.counterpart(config_file() or Path(CONFIG_NAME)):
            update = {"root": base.in_working_tree(merged.parent), **flags}
            of_base = load_settings(merged).model_copy(update=update)
            folders = {"migrations": of_base.migrations or settings.migrations}
            settings = of_base.model_copy(update=folders)
        else:
            _refuse_unmerged_servers(settings, base, flags)
        folder = _folder(asked, settings)
        return _checked(folder, Choice(base=base), base.applied_to(settings), asked)


def _refuse_unmerged_servers(
    settings: Settings, base: BaseBranch, flags: Mapping[str, Any]
) -> None:
    """Each would be a program or a host of the pull request's choosing, and would get a secret."""
    file, given = config_file(), load_settings(None).model_copy(update=flags)
    has_token = settings.has_live_catalog and os.environ.get("DATAHUB_GMS_TOKEN")
    servers = {
        "catalog": (is_mcp(settings.catalog) or has_token) and not given.catalog,
        "summary": settings.summary != given.summary,
        "snowflake": settings.snowflake != given.snowflake,
    }
    named = [name for name, is_named in servers.items() if is_named]
    # Any part of the path may be a link that the pull request made.
    paths = (file, *file.absolute().parents) if file else ()
    if named and any(path.resolve().is_relative_to(base.top) for path in paths):
        raise InvalidInput(
            f"{file} names a server in `{named[0]}`, and {base.name} does not have that file. "
            f"Merge it first, or give the setting as REHEARSAL_{named[0].upper()}."
        )


def _folder(asked: Asked, settings: Settings) -> Path:
    if asked.change is None and settings.migrations is None:
        raise InvalidInput(
            "Name a migration, or a folder of them. `rehearsal init` finds the folder, and writes "
            "it to the settings."
        )
    given = asked.change or os.path.relpath(settings.path(settings.migrations or ""))
    if not Path(given).is_dir():
        raise InvalidInput(f"There is no folder of migrations at {given}.")
    return Path(given)
