"""Read a folder of migrations in the order in which its tool runs them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from rehearsal_pipeline.migration_tools.detect import tool_named, tools_of_folder
from rehearsal_pipeline.migration_tools.tool import Migration, Tool, text_of
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.sending import Batch, Script

MAX_MIGRATIONS = 20_000


@dataclass(frozen=True)
class History:
    tool: Tool
    migrations: list[Migration]

    @property
    def ignored(self) -> list[Path]:
        """The SQL files in the folder that the tool does not run, as when one is misnamed."""
        tool = self.tool
        known = {path for each in self.migrations for path in (each.path, each.down_path)}
        depth = "**/" if tool.reads_subfolders else ""
        paths = {*tool.folder.glob(f"{depth}[!.]*.[sS][qQ][lL]")}
        if tool.has_folders:
            paths |= {p for p in tool.folder.glob("[!.]*/*.[sS][qQ][lL]") if p.name != "down.sql"}
        return sorted(paths - known)


def read_histories(
    folder: Path, named: str | None, placeholders: Mapping[str, str]
) -> list[History]:
    """The folder as each tool that fits it would read it."""
    if named:
        tools = [tool_named(named)(folder, placeholders)]
    else:
        tools = tools_of_folder(folder, placeholders)[1]
    if not any(tool.files() for tool in tools):
        raise _no_layout(folder, tools)
    return [read_history(tool) for tool in tools]


def _no_layout(folder: Path, tools: list[Tool]) -> InvalidInput:
    names = (path.relative_to(folder) for path in folder.rglob("[!._]*.*") if path.is_file())
    example = next(iter(sorted(names)), None)
    if example is None:
        return InvalidInput(f"{folder} holds no migration.")
    whose = tools[0].title if tools else "any known tool"
    way_out = "Run the tool under `rehearsal capture`, and check what that writes."
    if example.suffix.lower() == ".sql":
        way_out = (
            "Name the tool with `--tool`. `--tool psql` runs every file, in the order of names."
        )
    return InvalidInput(
        f"{folder} does not fit the layout of {whose}: it has such files as {example}. {way_out}"
    )


def read_history(tool: Tool) -> History:
    files = tool.files()
    if len(files) > MAX_MIGRATIONS:
        raise InvalidInput(f"{tool.folder} has more than the limit of {MAX_MIGRATIONS:,} files.")
    migrations = [each for path in files for each in tool.read(path, text_of(path))]
    require_own_versions(migrations)
    return History(tool, sorted(migrations, key=lambda migration: migration.order))


def require_own_versions(migrations: Iterable[Migration]) -> None:
    seen: dict[str, Migration] = {}
    for migration in migrations:
        if (other := seen.setdefault(migration.version, migration)) is not migration:
            first, second = (_place(each) for each in (other, migration))
            raise InvalidInput(f"{first} and {second} have the same version, {migration.version}.")


def _place(migration: Migration) -> str:
    line = migration.up.batches[0].line if migration.up.batches else 1
    return f"{migration.path}:{line}"


def by_file(migrations: Iterable[Migration]) -> list[Migration]:
    """The changesets of one file become one migration, whose up script keeps its line numbers."""
    return [_of_one_file(list(run)) for _, run in groupby(migrations, lambda each: each.path)]


def _of_one_file(changesets: list[Migration]) -> Migration:
    if len(changesets) == 1:
        return changesets[0]
    text = ""
    for each in changesets:  # each is empty above its own lines
        text = f"{text.rstrip()}\n;" if text else ""
        text += each.up.text.split("\n", text.count("\n"))[-1]
    up = Script(text, tuple(batch for each in changesets for batch in each.up.batches))
    downs = [each.down for each in reversed(changesets) if each.down]
    return replace(
        changesets[-1],
        up=up,
        down=one_after_another(downs) if len(downs) == len(changesets) else None,
        doubt=next(filter(None, (each.doubt for each in changesets)), None),
    )


def one_after_another(scripts: Sequence[Script]) -> Script:
    text, batches = "", []
    for script in scripts:
        above = text.count("\n")
        for batch in script.batches or (Batch(),):
            batches.append(batch.model_copy(update={"line": batch.line + above}))
        text += f"{script.text.rstrip()}\n;\n"
    return Script(text, tuple(batches))
