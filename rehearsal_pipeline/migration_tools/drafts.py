"""A migration that is yet to be written, in no tool's form."""

import re
from dataclasses import dataclass
from pathlib import Path

Texts = dict[Path, str]  # of files, with \n at the end of each line

_STEP = re.compile(r"(?m)^-- Step (\d+) of \d+ of a safe form, written by ")


def step_heading(number: int, count: int) -> str:
    place = f"Step {number} of {count} of a" if count > 1 else "The"
    return f"-- {place} safe form, written by `rehearsal check --fix`."


def step_in(text: str) -> int:
    """The number in such a heading, or 0."""
    return int(found[1]) if (found := _STEP.search(text)) else 0


@dataclass(frozen=True)
class Body:
    """One way of it, up or down."""

    statements: tuple[str, ...]  # each with its comments and its semicolon
    in_transaction: bool
    heading: tuple[str, ...] = ()  # comments

    @property
    def text(self) -> str:
        return "".join(f"{piece}\n" for piece in (*self.heading, *self.statements))

    def kept_together(self, begin: str, end: str) -> str:
        """For a tool that cuts wherever a line ends with a semicolon, except between markers."""
        statements = (
            f"{begin}\n{sql}\n{end}" if re.search(r";(?!\s*\Z)", sql) else sql
            for sql in self.statements
        )
        return Body(tuple(statements), self.in_transaction, self.heading).text


@dataclass(frozen=True)
class Draft:
    path: Path
    up: Body
    down: Body | None = None


def with_option(path: Path, name: str, line: str, was: Path) -> Texts:
    """A file of options: those in `was`, with `line` in place of the option `name`."""
    text = was.read_text("utf-8-sig") if was.is_file() else ""
    others = (each for each in text.splitlines() if not re.match(rf"(?i)\s*{name}\s*=", each))
    return {path: "".join(f"{each}\n" for each in (line, *others))}
