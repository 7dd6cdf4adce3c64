"""Print users' text safely, and cut long lists unless everything was asked for."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rehearsal_pipeline.model.hazards import Rule

Row = tuple[str, str]  # a word such as `breaks`, and the lines beside it

MAX_ROWS = 8
_PIPE_WIDTH, _NARROWEST_TEXT = 100, 30
_WIDEST_MARK, _WORD_WIDTH = len("+10"), len("dependent")
_COLOURS = {
    **dict.fromkeys(("verified", "passed", "same", "matches", "merged"), "green"),
    **dict.fromkeys(("blocked", "failed", "rejected", "invalid", "breaks", "differs"), "red"),
    **dict.fromkeys((*get_args(Rule), "stalls", "unjudged"), "yellow"),
    "refused": "red",
    **dict.fromkeys(("review_required", "changes", "unknown", "not_deployed"), "yellow"),
}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Screen:
    console: Console
    verbose: bool = False
    for_more: str = "--verbose"  # what to type to see what was cut

    def say(self, text: object, style: str = "") -> None:
        """The terminal wraps it, so that a command in it can be copied whole."""
        self.console.print(Text(_inert(text), style=style), soft_wrap=True)

    def verdict(self, text: str, state: str) -> None:
        self.say(text, f"bold {_COLOURS.get(state, '')}")

    def heading(self, text: str, state: str = "") -> None:
        self.console.print()
        self.verdict(text, state)

    def section(self, heading: str, rows: Sequence[Row]) -> None:
        """Prints nothing if there are no rows."""
        if rows:
            self.heading(heading)
            self.rows(rows)

    def rows(self, rows: Sequence[Row], limit: int = MAX_ROWS) -> None:
        self.groups([("", rows)], limit)

    def groups(self, groups: Sequence[tuple[str, Sequence[Row]]], limit: int = MAX_ROWS) -> None:
        """Lists that share one limit. A heading is printed only above a row."""
        rows = [row for _, group in groups for row in group]
        headings = [heading for heading, group in groups for _ in group]
        kept = range(len(rows)) if self.verbose else _some_of_each_kind(rows, limit)
        width = max((len(rows[index][0]) for index in kept), default=0)
        if width > _WIDEST_MARK:  # so that lists which follow each other line up
            width = max(width, _WORD_WIDTH)
        printed = ""
        for index in kept:
            if headings[index] != printed:
                self.heading(printed := headings[index])
            self._row(*rows[index], width)
        cut = Counter(word for word, _ in rows) - Counter(rows[index][0] for index in kept)
        if cut:
            kinds = ", ".join(f"{word}: {n:,}" if len(cut) > 1 else word for word, n in cut.items())
            self.more(f"{cut.total():,} more ({kinds})")

    def more(self, what: str) -> None:
        self.say(f"  and {what}; see `{self.for_more}`")

    def table(self, rows: Iterable[Sequence[object]]) -> None:
        """Any number of columns, and never cut."""
        table = Table.grid(padding=(0, 2))
        for first, *rest in rows:
            if not table.columns:
                table.add_column(no_wrap=True)
                for _ in rest:
                    table.add_column(overflow="fold")
            coloured = Text(_inert(first), style=_COLOURS.get(str(first), ""))
            table.add_row(coloured, *(Text(_inert(cell)) for cell in rest))
        self.console.print(Padding(table, (0, 0, 0, 2), expand=False))

    def _row(self, word: str, text: str, word_width: int) -> None:
        width = self.console.width if self.console.is_terminal else _PIPE_WIDTH
        margin = f"  {_inert(word):<{word_width}}  "
        room = max(width - len(margin), _NARROWEST_TEXT)
        lines = [part for line in _inert(text).split("\n") for part in _wrapped(line, room)]
        beside = f"\n{' ' * len(margin)}".join(lines)
        self.console.print(Text.assemble((margin, _COLOURS.get(word, "")), beside), soft_wrap=True)


def _inert(text: object) -> str:
    """So that users' text cannot move the cursor."""
    return _CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n"))


def _wrapped(line: str, width: int) -> list[str]:
    """Addresses, and whatever is between backquotes, stay whole, since people copy them."""
    glued = re.sub("`[^`]*`", lambda quoted: quoted[0].replace(" ", "\0"), line)
    lines = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [part.replace("\0", " ") for part in lines]


def _some_of_each_kind(rows: Sequence[Row], limit: int) -> list[int]:
    """The indexes to keep. Kinds take turns, so that many of one hide none of the others."""
    if len(rows) <= limit + 1:  # saying "and 1 more" would save nothing
        return list(range(len(rows)))
    seen, turns = Counter[str](), []
    for index, (word, _) in enumerate(rows):
        turns.append((seen[word], index))
        seen[word] += 1
    return sorted(index for _, index in sorted(turns)[:limit])
