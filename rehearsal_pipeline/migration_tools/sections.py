"""The up and down sections that some migration tools keep in one file."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sql import script


class Sections(NamedTuple):
    """A file's up and down scripts, each with the file's line numbers. Doubtful text counts as
    up."""

    up: str  # what a deployment runs
    down: str = ""
    doubt: Message | None = None  # follows the file's name in a sentence


class Marker(NamedTuple):
    start: int
    end: int
    is_up: bool
    text: str


@dataclass(frozen=True)
class Markers:
    """The comments that start a section, for one tool."""

    tool: str
    word: str  # each marker holds it, in some letter case
    pattern: str  # a line, as the tool reads it. To the tool, any other spelling is a comment
    needs_number: bool = True  # at the start of a file's name
    only_first: bool = False  # of each marker

    @property
    def has_up_marker(self) -> bool:
        return "<up>" in self.pattern

    def find(self, text: str) -> list[Marker]:
        found: list[Marker] = []
        for comment in comments_in(text) if self.word in text.lower() else ():
            line = text[text.rfind("\n", 0, comment.start()) + 1 : comment.end()]
            if match := re.fullmatch(self.pattern, line):
                is_up = bool(match.groupdict().get("up"))
                if not (self.only_first and any(marker.is_up == is_up for marker in found)):
                    start = comment.end() - len(line) if line[0] == "#" else comment.start()
                    found.append(Marker(start, comment.end(), is_up, line))
        return found

    def are_in(self, text: str) -> bool:
        return any(marker.is_up or not self.has_up_marker for marker in self.find(text))

    def split(self, text: str) -> Sections:
        markers = self.find(text)
        if not markers:
            return Sections(text)
        before = text[: markers[0].start]
        up, down = [before], [blank(before)]
        for marker, end in zip(markers, [*(m.start for m in markers[1:]), len(text)], strict=True):
            section = text[marker.end : end]
            kept, blanked = (up, down) if marker.is_up else (down, up)
            kept.append(f";{section}")  # the section before it may lack its last semicolon
            blanked.append(blank(section))
        doubt = None
        if self.has_up_marker and has_statement(before):
            doubt = message("statements_before_marker", tool=self.tool)
        return Sections("".join(up), "".join(down), doubt)


def comments_in(text: str) -> list[re.Match[str]]:
    return list(script.line_comments(text, script.split(text)))


def has_comment(text: str, pattern: str) -> bool:
    is_possible = re.search(pattern, text)
    return bool(is_possible) and any(
        re.fullmatch(pattern, c[0].rstrip()) for c in comments_in(text)
    )


def has_statement(text: str) -> bool:
    return any(script.split(text))


def blank(text: str) -> str:
    """Only its line ends, so that what follows keeps its line numbers."""
    return "\n" * text.count("\n")
