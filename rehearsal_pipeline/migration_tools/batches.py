"""The batches of a script, for the ways of cutting and sending it that several tools share."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal

from rehearsal_pipeline.model.sending import ONE_BY_ONE, Batch, Batches
from rehearsal_pipeline.sql.script import Statement, split
from rehearsal_pipeline.sql.tokens import opening

Query = Sequence[Statement]  # what a tool sends at once

# The tools look at the last word before any comment, and know nothing of strings.
_ENDS_WITH_SEMICOLON = re.compile(r"(?m)^[ \t]*(?:(?!--)\S+[ \t]+)*(?!--)\S*;(?=[ \t]+--|[ \t]*$)")


def begins(statement: Statement) -> bool:
    return opening(statement.text)[0] in ("begin", "start")


def ends(statement: Statement) -> bool:
    """Whether no transaction is open after it."""
    verb, *rest = opening(statement.text)
    goes_on = "to" in rest or ("chain" in rest and "no" not in rest)
    return verb in ("commit", "end", "rollback", "abort") and not goes_on


def cut_at(text: str, offsets: Sequence[int]) -> list[Query]:
    grouped = groupby(split(text), lambda statement: bisect_right(offsets, statement.start))
    return [list(query) for _, query in grouped]


def of_queries(
    queries: Iterable[Query],
    *,
    in_transaction: bool,
    protocol: Literal["query", "pipeline"] = "query",
) -> Batches:
    """Where the queries are cut only matters outside a transaction, as after a file's COMMIT."""
    batches, is_open = [Batch(in_transaction=in_transaction)], in_transaction
    for query in queries:
        if not is_open:
            is_wrapped = in_transaction and begins(query[0])  # the tool's COMMIT will end it
            is_like_the_last = not batches[-1].in_transaction and batches[-1].protocol != protocol
            if len(query) > 1 or begins(query[0]) or not is_like_the_last:
                batches.append(Batch(line=query[0].line, in_transaction=is_wrapped))
        if len(query) > 1 and (not is_open or any(map(ends, query[:-1]))):
            batches[-1] = batches[-1].model_copy(update={"protocol": protocol})
        for statement in query:
            is_open = begins(statement) or (is_open and not ends(statement))
    return ONE_BY_ONE if batches == [Batch()] else tuple(batches)


def through_jdbc(text: str, line: int = 1) -> Batches:
    """The driver answers a file's own COMMIT with another BEGIN, before the next statement."""
    lines, has_ended = [line], False
    for statement, following in pairwise(split(text)):
        has_ended |= ends(statement)
        if has_ended and following.line > statement.line:
            lines.append(following.line)
            has_ended = False
    return tuple(Batch(line=each, in_transaction=True) for each in lines)


def cut_at_line_ends(text: str, edges: re.Pattern[str]) -> list[Query]:
    """As goose and sql-migrate do: where a line ends with a semicolon, except between `edges`."""
    offsets = [edge.start() for edge in edges.finditer(text)]
    return cut_at(text, sorted([*offsets, *_line_ends(text, edges)]))


def until_broken(text: str, edges: re.Pattern[str]) -> str:
    """Such a cut may fall within a statement, as in a function. PostgreSQL gets only its start."""
    offsets = list(_line_ends(text, edges))
    for statement in split(text):
        next_cut = bisect_right(offsets, statement.start)
        if next_cut < len(offsets) and offsets[next_cut] < statement.start + len(statement.text):
            return text[: offsets[next_cut]]
    return text


def _line_ends(text: str, edges: re.Pattern[str]) -> Iterator[int]:
    found = list(edges.finditer(text))
    starts = [0, *(edge.end() for edge in found)]
    stops = [*(edge.start() for edge in found), len(text)]
    for before, start, stop in zip([None, *found], starts, stops, strict=True):
        if before is None or before[1].lower() == "end":
            yield from (end.end() for end in _ENDS_WITH_SEMICOLON.finditer(text, start, stop))
