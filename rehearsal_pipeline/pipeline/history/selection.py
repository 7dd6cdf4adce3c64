"""Which migrations of a folder are to be judged, and which make the schema before them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from rehearsal_pipeline.migration_tools.drafts import step_in
from rehearsal_pipeline.migration_tools.folder import History, read_history, require_own_versions
from rehearsal_pipeline.migration_tools.layouts import is_down_file
from rehearsal_pipeline.migration_tools.tool import Migration, Tool, text_of
from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.history import HistoryFault
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tokens import scan
from rehearsal_pipeline.workspace.base_branch import BaseBranch


@dataclass
class Selection:
    earlier: list[Migration]
    judged: list[Migration]
    faults: list[HistoryFault] = field(default_factory=list)
    is_one_deployment: bool = False  # the judged ones are all still to come
    # They sort last, and had run in some form before each of the judged ones.
    repeated: list[Migration] = field(default_factory=list)


def newest(history: History) -> Selection:
    """Repeatable ones sort last, though they are seldom what has just been written."""
    versioned = [each for each in history.migrations if each.kind == "versioned"]
    if not versioned:
        return Selection([], history.migrations)
    # The steps of a safe form are one migration, and a finding may be in any of them.
    steps = [versioned.pop()]
    while versioned and 0 < step_in(versioned[-1].up.text) < step_in(steps[0].up.text):
        steps.insert(0, versioned.pop())
    if steps[0].path == steps[-1].path:
        return only(history, steps[0].path)
    return replace(only(history, steps[0].path), judged=steps)


def only(history: History, path: Path) -> Selection:
    places = [
        i for i, each in enumerate(history.migrations) if each.path.resolve() == path.resolve()
    ]
    if not places:
        raise InvalidInput(f"{history.tool.title} does not run {path} on the way up.")
    selection = _split(history, places[0])
    return replace(selection, judged=[history.migrations[place] for place in places])


def starting_at(history: History, name: str) -> Selection:
    for place, each in enumerate(history.migrations):
        number = each.name.split("_")[0]
        if name in (each.name, each.version, each.path.name, number) or Path(name) == each.path:
            return _split(history, place)
    near = get_close_matches(name, [each.name for each in history.migrations], n=1)
    hint = f" Did you mean {near[0]}?" if near else ""
    raise InvalidInput(f"{history.tool.folder} has no migration {name}.{hint}")


def _split(history: History, place: int) -> Selection:
    earlier, rest = history.migrations[:place], history.migrations[place:]
    judged = [each for each in rest if each is rest[0] or each.kind == "versioned"]
    judged += [each for each in rest[1:] if each.kind == "repeatable" and each.path == rest[0].path]
    repeated = [each for each in rest if each.kind == "repeatable" and each not in judged]
    return Selection(earlier, sorted(judged, key=_order), repeated=repeated if earlier else [])


def _order(migration: Migration) -> tuple[object, ...]:
    return migration.order


def not_yet_run(history: History, versions: set[str]) -> Selection:
    """By the source's version table."""
    tool, migrations = history.tool, history.migrations
    has_run = [each for each in migrations if tool.has_run(each, versions)]
    pending = [each for each in migrations if each not in has_run and each.kind != "baseline"]
    return Selection(has_run, pending, list(_out_of_order(tool, pending, has_run)), True)


def since(history: History, base: BaseBranch) -> Selection:
    """The schema is that of the base branch's own files, whatever has been done to them here."""
    tool, there = history.tool, base.counterpart(history.tool.folder)
    merged = read_history(type(tool)(there, tool.placeholders)).migrations if there else []
    # A file may hold several changesets, and one of a tool's files may be in a folder of its own.
    unmatched = {(base.in_working_tree(each.path), each.version): each for each in merged}
    judged, faults = [], []
    for migration in history.migrations:
        was = unmatched.pop((migration.path.resolve(), migration.version), None)
        if was is None or (migration.kind == "repeatable" and _is_edited(migration, was, base)):
            judged.append(migration)
        elif _is_edited(migration, was, base) or (
            tool.has_checksums and _differs(migration, was, base)
        ):
            reason = message("edited_migration", tool=tool.title, has_checksums=tool.has_checksums)
            faults.append(HistoryFault("edited_migration", migration.name, migration.path, reason))
    gone = [was for (path, _), was in unmatched.items() if path in base.touched]  # not merged later
    for was in (was for was in gone if was.kind == "versioned"):
        reason = message("removed_migration", base=base.name)
        faults.append(
            HistoryFault("removed_migration", was.name, base.in_working_tree(was.path), reason)
        )
    judged = [each for each in judged if each.kind != "baseline"]
    new = [each for each in judged if each.kind == "versioned"]
    # With the version of a merged one, a file that was only renamed is not run again.
    judged = [each for each in judged if each not in new or each.version not in _versions(gone)]
    require_own_versions([*(each for each in merged if each not in gone), *new])
    faults += _out_of_order(tool, judged, merged)
    for path in (p for p in history.ignored if _looks_like_one(p) and not base.counterpart(p)):
        faults.append(
            HistoryFault("never_run", path.stem, path, message("never_run", tool=tool.title))
        )
    return Selection(merged, judged, faults, is_one_deployment=True)


def _looks_like_one(path: Path) -> bool:
    """As opposed to a seed or a schema that is kept beside the migrations."""
    return bool(re.match(r"(?i)[vr]?[\d_]", path.name)) and not is_down_file(path)


def _versions(migrations: list[Migration]) -> set[str]:
    return {migration.version for migration in migrations}


def _is_edited(migration: Migration, was: Migration, base: BaseBranch) -> bool:
    """In what it does. Comments and layout do not count."""
    if migration.path.resolve() not in base.touched:
        return False
    before, now = ([token.text for token in scan(each.up.text)] for each in (was, migration))
    return before != now


def _differs(migration: Migration, was: Migration, base: BaseBranch) -> bool:
    if migration.path.resolve() not in base.touched:
        return False
    is_changeset = "::" in migration.version  # its file grows, and its comments are not summed
    return not is_changeset and text_of(migration.path) != text_of(was.path)


def _out_of_order(
    tool: Tool, new: list[Migration], merged: list[Migration]
) -> Iterator[HistoryFault]:
    versioned = [each for each in merged if each.kind == "versioned"]
    for migration in (each for each in new if each.kind == "versioned"):
        if later := [each for each in versioned if tool.comes_before(migration, each)]:
            reason = message("out_of_order", tool=tool.title, later=later[-1].name)
            yield HistoryFault("out_of_order", migration.name, migration.path, reason)
