"""Names for more migrations after one, in the style of its own and without a clock."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from rehearsal_pipeline.migration_tools.tool import Tool

_TIME = "%Y%m%d%H%M%S"
_ENDING = re.compile(r"(?i)(\.(up|down))?\.\w*sql(\.conf)?$|$")


def number_in(tool: Tool, path: Path) -> str | None:
    """As it is written in the name of the file, or of its folder."""
    found = re.match(tool.numbered, _named(tool, path).name)
    return found[1] if found else None


def renamed(tool: Tool, path: Path, number: str, step: int | None = None) -> Path:
    named = _named(tool, path)
    found = re.match(tool.numbered, named.name)
    assert found
    name = named.name[: found.start(1)] + number + named.name[found.end(1) :]
    if step:
        gap = "" if tool.name_gap in name else tool.name_gap[1:]
        name = _ENDING.sub(rf"{gap}_step_{step}\g<0>", name, count=1)
    return named.with_name(name) / path.relative_to(named)


def _named(tool: Tool, path: Path) -> Path:
    if not tool.has_folders:
        return path
    return next((p for p in path.parents if p.parent.resolve() == tool.folder.resolve()), path)


def numbers_after(number: str) -> Iterator[str]:
    while True:
        yield (number := _following(number))


def _following(number: str) -> str:
    """A time goes on by a second. Of anything else, the last part goes on by one."""
    digits = re.sub(r"\D", "", number)
    with suppress(ValueError, OverflowError):
        if len(digits) == 14 and digits[0] != "0":
            later = datetime.strptime(digits, _TIME) + timedelta(seconds=1)
            spelled = iter(later.strftime(_TIME))
            return re.sub(r"\d", lambda _: next(spelled), number)
    return re.sub(r"\d+$", lambda last: str(int(last[0]) + 1).zfill(len(last[0])), number)
