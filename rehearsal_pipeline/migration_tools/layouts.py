"""Tell the way up from the way down, in files that are given one by one."""

import re
from collections.abc import Iterable
from pathlib import Path

from rehearsal_pipeline.migration_tools.detect import is_among_migrations, tool_for_file
from rehearsal_pipeline.migration_tools.known import TOOLS
from rehearsal_pipeline.migration_tools.sections import (
    Markers,
    Sections,
    comments_in,
    has_statement,
)
from rehearsal_pipeline.migration_tools.tool import Fit
from rehearsal_pipeline.model.message import message

_MARKERS = (
    *filter(None, (tool.markers for tool in TOOLS)),
    Markers("MyBatis", "@undo", r"\s*--\s*//\s*@UNDO.*"),
    Markers("Play", "!ups", r"(#|--).*!((?P<up>Ups)|Downs).*"),
)
_ANY_UP = re.compile(r"(?i)--[^\w\n]*(\w+[ :])?(up|upgrade|migrate)[^\w\n]*")
_ANY_DOWN = re.compile(r"(?i)--[^\w\n]*(\w+[ :])?(down|downgrade|rollback|undo)[^\w\n]*")
_PAIRED = re.compile(r"(?i)(.*\.)?(up|down)\.sql")
_DOWN = re.compile(r"U\d[\d._]*(__.*)?\.sql|(?i:(.*\.)?down\.sql|\d+\.undo\.(.*\.)?sql)")
# Flyway, golang-migrate and Postgrator pair two files by their version alone.
_VERSIONED = (
    re.compile(r"(?P<way>[VU])(?P<key>\d[\d._]*?)(__.*)?\.sql"),
    re.compile(r"(?i)(?P<key>\d+)_.*\.(?P<way>up|down)\.sql"),
    re.compile(r"(?i)(?P<key>\d+)\.(?P<way>do|undo)\.(.*\.)?sql"),
    re.compile(r"(?i)(?P<key>(.*[._-])?)(?P<way>up|down)\.sql"),
    re.compile(r"(?i)(?P<key>.*?)(?P<way>\.rollback|)\.sql"),
)
_WAYS_DOWN = ("u", "down", "undo", ".rollback")


def tool_without_sections(path: Path, text: str = "") -> str | None:
    """The tool that the file belongs to, if it is one that runs every line of a file."""
    tools = (tool_for_file(kind, path, {}) for kind in TOOLS if not kind.markers)
    titles = [tool.title for tool in tools if tool.fit(path, text) > Fit.POSSIBLE]
    if not titles and _PAIRED.fullmatch(path.name):
        return "a tool with up and down files"
    return " or ".join(titles) or None


def is_migration(path: Path) -> bool:
    """Whether the file's name and folder show a migration, and not a dump."""
    return bool(tool_without_sections(path) or is_among_migrations(path))


def up_and_down(text: str, path: Path = Path("migration.sql")) -> Sections:
    """For a file whose tool is not known. `path` may show one that runs all of it."""
    found = [markers for markers in _MARKERS if markers.find(text)]
    complete = [markers for markers in found if markers.are_in(text)]
    if len(complete) > 1:  # node-pg-migrate's markers are ordinary comments too
        complete = [markers for markers in complete if not markers.only_first]
    runner = tool_without_sections(path, text)
    if len(complete) == 1 and not runner:
        return complete[0].split(text)
    for markers in found:
        could_run_it = path.name[:1].isdigit() or not markers.needs_number
        if (could_run_it or not runner) and has_statement(markers.split(text).down):
            doubt = message("down_section_unclear", tool=markers.tool, runner=runner)
            return Sections(text, doubt=doubt)
    if not (runner or found) and _has_unknown_sections(text):
        return Sections(text, doubt=message("down_section_of_unknown_tool"))
    return Sections(text)


def _has_unknown_sections(text: str) -> bool:
    if not _ANY_DOWN.search(text):
        return False
    comments = comments_in(text)
    ups = [found.start() for found in comments if _ANY_UP.fullmatch(found[0])]
    downs = [found.end() for found in comments if _ANY_DOWN.fullmatch(found[0])]
    return bool(ups and downs) and ups[0] < downs[-1] and has_statement(text[downs[-1] :])


def is_down_file(path: Path) -> bool:
    """Whether the name alone marks a down script. `3_drill_down.sql` may not be one."""
    return bool(_DOWN.fullmatch(path.name))


def has_up_file(path: Path, others: Iterable[Path]) -> bool:
    """Whether it is the down script of one of `others`."""
    version, is_down = _version(path)
    return is_down and (version, False) in map(_version, others)


def _version(path: Path) -> tuple[Path, bool]:
    """What the two files of one migration share, and whether this one is the way down."""
    for pattern in _VERSIONED:
        if found := pattern.fullmatch(path.name):
            return path.parent / found["key"], found["way"].lower() in _WAYS_DOWN
    return path, False
