"""Tell from files and folders which tool runs a migration."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from rehearsal_pipeline.migration_tools.known import TOOLS
from rehearsal_pipeline.migration_tools.psql import Psql
from rehearsal_pipeline.migration_tools.tool import Fit, Tool, is_program, text_of
from rehearsal_pipeline.model.errors import InvalidInput

BY_NAME: dict[str, type[Tool]] = {tool.name: tool for tool in TOOLS} | {Psql.name: Psql}


def tool_named(name: str) -> type[Tool]:
    if tool := BY_NAME.get(name.lower()):
        return tool
    near = get_close_matches(name.lower(), BY_NAME, n=1)
    raise InvalidInput(
        f"There is no tool {name}. Choose {' or '.join(near) or ', '.join(sorted(BY_NAME))}. "
        "For migrations that are code, use `rehearsal capture`."
    )


def tools_of_folder(
    folder: Path, placeholders: Mapping[str, str] = {}, *, below: bool = True
) -> tuple[Fit, list[Tool]]:
    """Those that fit it best, and how well they do. `below`: files in subfolders may show that."""
    read = cache(text_of)
    fits = []
    for tool in (kind(folder, placeholders) for kind in TOOLS):
        is_flat = tool.reads_subfolders and not below
        files = (p for p in (folder.glob("*.sql") if is_flat else tool.files()) if p.is_file())
        files = (p for p in files if p.suffix.lower().endswith("sql") or is_program(p))
        fits.append((max((tool.fit(p, read(p)) for p in files), default=Fit.NONE), tool))
    return _best(fits)


def tools_of_file(path: Path, text: str, placeholders: Mapping[str, str]) -> list[Tool]:
    """None, if nothing shows that it is a tool's. A number in its name alone does not."""
    tools = [tool_for_file(kind, path, placeholders) for kind in TOOLS]
    # To a tool without sections, another's markers are comments, and all of the file runs.
    if any(tool.fit(path, text) > Fit.POSSIBLE for tool in tools if not tool.markers):
        tools = [tool for tool in tools if not tool.markers]
    fit, best = _best((tool.fit(path, text), tool) for tool in tools)
    if fit < Fit.MARKED and is_among_migrations(path):  # the other files may tell more
        of_folder, others = tools_of_folder(path.parent, placeholders, below=False)
        return others if of_folder >= fit else best
    return best if fit > Fit.POSSIBLE else []


def tool_for_file(kind: type[Tool], path: Path, placeholders: Mapping[str, str]) -> Tool:
    has_own_folder = kind.has_folders and path.name in ("up.sql", "migration.sql")
    return kind(path.absolute().parent.parent if has_own_folder else path.parent, placeholders)


def is_among_migrations(path: Path) -> bool:
    return (
        "migrat" in path.absolute().parent.name.lower()
        and path.name[:1].isdigit()
        and path.is_file()
    )


def _best(fits: Iterable[tuple[Fit, Tool]]) -> tuple[Fit, list[Tool]]:
    fitting = [(fit, tool) for fit, tool in fits if fit]
    highest = max((fit for fit, _ in fitting), default=Fit.NONE)
    best = [tool for fit, tool in fitting if fit == highest]
    if len(best) > 1:
        best = [tool for tool in best if tool.is_in_manifest] or best
    return highest, best


def ask_which(tools: Sequence[Tool], path: Path) -> InvalidInput:
    titles = " or ".join(tool.title for tool in tools)
    flags = " or ".join(f"`--tool {tool.name}`" for tool in tools)
    return InvalidInput(
        f"{path} may be a migration of {titles}, and they would run it differently. "
        f"Say which with {flags}, or with the setting `tool`."
    )
