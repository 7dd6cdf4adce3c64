"""Read one migration as its tool would send it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rehearsal_pipeline.migration_tools.detect import (
    ask_which,
    tool_for_file,
    tool_named,
    tools_of_file,
)
from rehearsal_pipeline.migration_tools.folder import by_file
from rehearsal_pipeline.migration_tools.layouts import up_and_down
from rehearsal_pipeline.migration_tools.psql import FIRST_LINE, FIRST_LINE_OF_SAFE_FORM, Psql
from rehearsal_pipeline.migration_tools.sections import has_statement
from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sql.files.sending import transactions_of


@dataclass(frozen=True)
class MigrationFile:
    migration: Migration
    tool: Tool | None  # with none, it runs as in psql


def is_safe_form_for_psql(path: Path, text: str, migrations: Path | None) -> bool:
    """Once it is saved as a migration, its tool sends it, whatever its first line says."""
    if not text.startswith(FIRST_LINE_OF_SAFE_FORM):
        return False
    is_saved = migrations is not None and path.resolve().is_relative_to(migrations.resolve())
    return not (is_saved or tools_of_file(path, text, {}))


def read_file(
    path: Path,
    text: str,
    down: str | None,
    named: str | None,
    placeholders: Mapping[str, str],
    migrations: Path | None = None,
) -> MigrationFile:
    """`down` is a down script that was given with it. No other file is taken for one."""
    up, section, doubt = up_and_down(text, path)
    own_down = Script(section) if has_statement(section) else None
    plain = Migration(path, path.stem, "", (), Script(up), own_down, doubt=doubt)
    if text.startswith(FIRST_LINE) or is_safe_form_for_psql(path, text, migrations):
        tools = []
    elif named:
        tools = [tool_for_file(tool_named(named), path, placeholders)]
    else:
        tools = tools_of_file(path, text, placeholders)
    tools = [tool for tool in tools if not isinstance(tool, Psql)]
    readings = [_as_read_by(tool, plain, text, is_named=bool(named)) for tool in tools]
    if not are_sent_alike(readings):
        raise ask_which(tools, path)
    migration, tool = next(zip(readings, tools, strict=True), (plain, None))
    if down is None:
        return MigrationFile(migration, tool)
    if migration.down:
        raise InvalidInput(f"{path} has a down section, so it takes no down script besides.")
    undoing = next(tool.read(path, down), None) if tool else None
    return MigrationFile(replace(migration, down=undoing.up if undoing else Script(down)), tool)


def _as_read_by(tool: Tool, plain: Migration, text: str, *, is_named: bool) -> Migration:
    if plain.doubt and not is_named:  # all of it is judged, so that nothing that may run is missed
        return replace(plain, up=Script(plain.up.text, tool.batches(text, is_up=True)))
    migration = next(iter(by_file(tool.read(plain.path, text))), plain)
    return replace(migration, down=None, down_path=None) if migration.down_path else migration


def are_sent_alike(readings: list[Migration]) -> bool:
    """Whether the first reading of one file covers the others."""
    if len(readings) < 2:
        return True
    first, *others = readings
    ways = [first.up.batches, first.or_batches]
    ups = [transactions_of(Script(first.up.text, way)) for way in ways if way is not None]
    down = transactions_of(first.down) if first.down else None
    return all(
        transactions_of(other.up) in ups
        and (transactions_of(other.down) if other.down else None) == down
        for other in others
    )
