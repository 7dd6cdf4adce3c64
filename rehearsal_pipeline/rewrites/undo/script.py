"""Write an undo as a script for psql."""

import textwrap
from collections.abc import Sequence

from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.safe_form import Undo
from rehearsal_pipeline.report.wording import in_words
from rehearsal_pipeline.sql.names import comment
from rehearsal_pipeline.sql.tokens import opening

_WIDTH = 96
_TITLE = "The way back from a migration, by Rehearsal. Run it with psql and ON_ERROR_STOP."
_NOTHING = "The migration changes no schema, so there is nothing to run."
_CAUTION = (
    "Its transaction holds its locks to the end, also while it reads a table. It fails, and "
    "changes nothing, if rows that were written after the migration do not fit the old schema."
)
_SETTINGS = ("SET LOCAL lock_timeout = '2s'",)


def as_undo(first: Sequence[str], statements: Sequence[str], loses: Sequence[Message]) -> Undo:
    distinct = tuple(dict.fromkeys(loses))
    body = [*_SETTINGS] if statements else []
    if any(opening(sql)[3] in ("function", "procedure") for sql in statements):
        body.append("SET LOCAL check_function_bodies = off")
    body += statements
    head = [*_lines(_TITLE)]
    if body or not first:
        head += _lines(_CAUTION if body else _NOTHING)
    if distinct:
        head += ["--", "-- What becomes of the data:"]
        head += (line for each in distinct for line in _lines(in_words(each), "* "))
    pieces = [
        "\n".join(head),
        _spelled(first),
        _spelled(["BEGIN", *body, "COMMIT"] if body else []),
    ]
    sql = "\n\n".join(filter(None, pieces)) + "\n"
    return Undo(sql, distinct, first=tuple(first), statements=tuple(body))


def _lines(text: str, mark: str = "") -> list[str]:
    return textwrap.wrap(
        comment(text).removeprefix("-- "),
        _WIDTH,
        initial_indent=f"-- {mark}",
        subsequent_indent=f"-- {' ' * len(mark)}",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _spelled(statements: Sequence[str]) -> str:
    return "\n".join(f"{sql.rstrip()};" for sql in statements)
