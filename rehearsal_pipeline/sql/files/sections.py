"""The up and down sections that some migration tools keep in one file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.files.layouts import tool_without_sections


@dataclass(frozen=True)
class _Tool:
    name: str
    word: str  # each marker holds it, in some letter case
    marker: str  # a line, as the tool reads it. To the tool, any other spelling is a comment
    needs_number: bool = True  # at the start of a file's name
    only_first: bool = False  # of each marker

    @property
    def has_up_marker(self) -> bool:
        return "<up>" in self.marker


_GOOSE = _Tool("goose", "+goose", r"--\s*\+goose\s*(?i:(?P<up>up)|down)\s*")
_DBMATE = _Tool("dbmate", "migrate:", r"--\s*migrate:((?P<up>up)(\s.*)?|down(\s.*)?)")
_SQL_MIGRATE = _Tool(
    "sql-migrate", "+migrate", r"-- \+migrate \s*((?P<up>Up)|Down)(\s.*)?", needs_number=False
)
_TERN = _Tool("tern", "create above", r".*---- create above / drop below ----.*")
_MYBATIS = _Tool("MyBatis", "@undo", r"\s*--\s*//\s*@UNDO.*")
_PLAY = _Tool("Play", "!ups", r"(#|--).*!((?P<up>Ups)|Downs).*")
_NODE_PG_MIGRATE = _Tool(
    "node-pg-migrate",
    "migration",
    r"(?i)\s*--[\s-]*((?P<up>up)|down)\s+migration.*",
    needs_number=False,
    only_first=True,
)
_TOOLS = (_GOOSE, _DBMATE, _SQL_MIGRATE, _TERN, _MYBATIS, _PLAY, _NODE_PG_MIGRATE)
_ANY_UP = re.compile(r"(?i)--[^\w\n]*(\w+[ :])?(up|upgrade|migrate)[^\w\n]*")
_ANY_DOWN = re.compile(r"(?i)--[^\w\n]*(\w+[ :])?(down|downgrade|rollback|undo)[^\w\n]*")
_LIQUIBASE = re.compile(r"(?i)\s*--\s*liquibase\s+formatted")


class Sections(NamedTuple):
    """A file's up and down scripts, each with the file's line numbers. Doubtful text counts as
    up."""

    up: str  # what a deployment runs
    down: str = ""
    doubt: Message | None = None  # follows the file's name in a sentence


class _Marker(NamedTuple):
    start: int
    end: int
    is_up: bool


def up_and_down(text: str, path: Path = Path()) -> Sections:
    """`path` may show that the file belongs to a tool that runs all of it."""
    found = _markers_by_tool(text)
    tools = [t for t in found if not t.has_up_marker or any(m.is_up for m in found[t])]
    if len(tools) > 1 and _NODE_PG_MIGRATE in tools:  # its markers are ordinary comments too
        tools.remove(_NODE_PG_MIGRATE)
    runner = "Liquibase" if _LIQUIBASE.match(text) else tool_without_sections(path)
    if len(tools) == 1 and not runner:
        return _split(text, found[tools[0]], tools[0])
    for tool, markers in found.items():
        could_run_it = path.name[:1].isdigit() or not tool.needs_number
        if (could_run_it or not runner) and _has_statement(_split(text, markers, tool).down):
            return Sections(
                text, doubt=message("down_section_unclear", tool=tool.name, runner=runner)
            )
    if not (runner or found) and _has_unknown_sections(text):
        return Sections(text, doubt=message("down_section_of_unknown_tool"))
    return Sections(text)


def _has_unknown_sections(text: str) -> bool:
    if not _ANY_DOWN.search(text):
        return False
    comments = list(script.line_comments(text, script.split(text)))
    ups = [found.start() for found in comments if _ANY_UP.fullmatch(found[0])]
    downs = [found.end() for found in comments if _ANY_DOWN.fullmatch(found[0])]
    return bool(ups and downs) and ups[0] < downs[-1] and _has_statement(text[downs[-1] :])


def _split(text: str, markers: list[_Marker], tool: _Tool) -> Sections:
    before = text[: markers[0].start]
    up, down = [before], ["\n" * before.count("\n")]
    for marker, end in zip(markers, [*(m.start for m in markers[1:]), len(text)], strict=True):
        section = text[marker.end : end]
        kept, blanked = (up, down) if marker.is_up else (down, up)
        kept.append(f";{section}")  # the section before it may lack its last semicolon
        blanked.append("\n" * section.count("\n"))
    doubt = None
    if tool.has_up_marker and _has_statement(before):
        doubt = message("statements_before_marker", tool=tool.name)
    return Sections("".join(up), "".join(down), doubt)


def _has_statement(text: str) -> bool:
    return any(script.split(text))


def _markers_by_tool(text: str) -> dict[_Tool, list[_Marker]]:
    lowered = text.lower()
    tools = [tool for tool in _TOOLS if tool.word in lowered]
    found: dict[_Tool, list[_Marker]] = {}
    for comment in script.line_comments(text, script.split(text)) if tools else ():
        line = text[text.rfind("\n", 0, comment.start()) + 1 : comment.end()]
        for tool in tools:
            if match := re.fullmatch(tool.marker, line):
                is_up = bool(match.groupdict().get("up"))
                markers = found.setdefault(tool, [])
                if not (tool.only_first and any(m.is_up == is_up for m in markers)):
                    start = comment.end() - len(line) if tool is _PLAY else comment.start()
                    markers.append(_Marker(start, comment.end(), is_up))
    return found
