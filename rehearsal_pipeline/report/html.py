"""What every page shares: the templates' set-up, the style sheet, and users' text as text."""

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.report.diffs import diff
from rehearsal_pipeline.report.documents import capitalized
from rehearsal_pipeline.report.wording import CODE_MARK

STYLE = files(__package__).joinpath("templates", "style.css").read_text("utf-8")
# A browser would hide these, or let them reorder the text around a name.
_UNSEEN = re.compile(
    f"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff{CODE_MARK}]"
)
_CODE = re.compile(f"{CODE_MARK}([^{CODE_MARK}]*){CODE_MARK}")
_COMMAND = re.compile(r"`((?:rehearsal |--)[^`]*)`")


def policy_source(inline: str) -> str:
    """What a content security policy lists to allow this style sheet or script, and no other."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


@cache
def environment(*packages: str) -> Environment:
    """Over the report's templates, and those of the packages that build on them."""
    found = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_with_code,
    )
    found.filters.update(
        capitalized=capitalized,
        changed_lines=_changed_lines,
        marked_lines=_marked_lines,
        commands=_commands,
    )
    found.globals.update(style=Markup(STYLE), style_source=policy_source(STYLE), count=count)
    found.tests["web_address"] = re.compile(r"https?://\S+", re.IGNORECASE).fullmatch
    return found


def finished(page: str) -> str:
    return _UNSEEN.sub(lambda match: f"[U+{ord(match[0]):04X}]", page.replace("\r\n", "\n"))


def _with_code(value: Any) -> Any:
    if type(value) is str and CODE_MARK in value:
        return Markup(_CODE.sub(r"<code>\1</code>", str(escape(value))))
    return value


def _commands(text: str) -> str:
    """For a sentence that came from no message, in which only a command is known to be ours."""
    return _COMMAND.sub(f"{CODE_MARK}\\1{CODE_MARK}", text)


def _changed_lines(after: str, before: str) -> str:
    before, after = (text.strip().rstrip(";") + "\n" for text in (before, after))
    return "\n".join(diff("", before, after).split("\n")[3:])


def _marked_lines(patch: str) -> Iterator[tuple[str, str]]:
    """Each line of a diff, with its CSS class."""
    lines = patch.removesuffix("\n").split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # A removed SQL comment starts as a header does, but has no `+++` line after it.
        is_header = line.startswith(("@@", "+++ ")) or (line[:4], following[:4]) == ("--- ", "+++ ")
        kind = "place" if is_header else {"+": "added", "-": "removed"}.get(line[:1], "")
        yield kind, line
