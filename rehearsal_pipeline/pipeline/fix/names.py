"""Find room among a folder's versions for the pieces of each migration."""

from collections.abc import Container, Iterator, Mapping
from itertools import dropwhile, islice, pairwise
from pathlib import Path

from rehearsal_pipeline.migration_tools.numbering import number_in, numbers_after, renamed
from rehearsal_pipeline.migration_tools.tool import Migration, Tool
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.pipeline.fix.errors import CannotFix
from rehearsal_pipeline.pipeline.history.check import Walk


def paths_for(
    walk: Walk, pieces: Mapping[Path, int], movable: Container[Path]
) -> dict[Path, list[Path]]:
    """For each file that is cut into that many pieces, and for each that has to make room."""
    tool, versions = walk.history.tool, {each.version for each in walk.history.migrations}
    merged = (each for each in walk.chosen.earlier if each.version not in versions)
    every = sorted((*walk.history.migrations, *merged), key=lambda each: each.order)
    numbered = (each for each in every if each.kind != "repeatable")
    row = list(dropwhile(lambda each: each.path not in pieces, numbered))
    found: dict[Path, list[Path]] = {}
    last = None  # if the migration before has got a new number
    for migration, later in zip(row, [*row[1:], None], strict=False):
        first = migration.path
        if last and not _precedes(tool, last, migration):
            if first not in movable:
                raise CannotFix(message("fix_no_room", later=migration.name))
            first = renamed(tool, first, next(numbers_after(_number(tool, last))))
        paths = [first, *_more(tool, first, pieces.get(migration.path, 1) - 1, later)]
        for before, after in pairwise(filter(None, (last, *paths))):
            if not tool.order_of(before) < tool.order_of(after):  # as with 9 and 10, by name
                raise CannotFix(message("fix_no_number", name=migration.name))
        if migration.path in pieces or first != migration.path:
            found[migration.path] = paths
        last = paths[-1] if paths != [migration.path] else None
    return found


def _more(tool: Tool, first: Path, count: int, later: Migration | None) -> list[Path]:
    """The next numbers, unless those are taken and the tool has some in between."""
    if not count:
        return []

    def named(numbers: Iterator[str]) -> list[Path]:
        steps = enumerate(islice(numbers, count), 2)
        return [renamed(tool, first, number, step) for step, number in steps]

    number = _number(tool, first)
    choices = [named(each) for each in (numbers_after(number), *tool.numbers_below(number))]
    fitting = (paths for paths in choices if not later or _precedes(tool, paths[-1], later))
    return next(fitting, choices[0])


def _number(tool: Tool, path: Path) -> str:
    if (number := number_in(tool, path)) is None:
        raise CannotFix(message("fix_no_number", name=path.name))
    return number


def _precedes(tool: Tool, path: Path, later: Migration) -> bool:
    has_own_number = number_in(tool, path) != number_in(tool, later.path)
    return has_own_number and tool.order_of(path) < later.order


def moves_of(tool: Tool, migration: Migration, to: Path) -> dict[Path, Path]:
    """Where each of its files goes."""
    if to == migration.path:
        return {}
    if tool.has_folders:
        files = [path for path in migration.path.parent.rglob("*") if not path.is_dir()]
    else:
        scripts = [path for path in (migration.path, migration.down_path) if path]
        confs = (path.with_name(f"{path.name}.conf") for path in scripts)
        files = [*scripts, *filter(Path.is_file, confs)]
    return {path: renamed(tool, path, _number(tool, to)) for path in files}
