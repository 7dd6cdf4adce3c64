"""Find the text of an expression in its statement. A tree has only where each node starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.sql.tokens import Token, line_at, tokenize
from rehearsal_pipeline.sql.tree import Node, walk

_MAX_LENGTH = 80
_OPENING, _CLOSING = ("(", "[", "case"), (")", "]", "end")
_AFTER_AN_EXPRESSION = frozenset(
    """, ; and or as from into where group having window order limit offset fetch for union except
    intersect asc desc nulls using returning on join inner left right full cross natural when then
    else do rows range groups""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Excerpt:
    text: str  # on one line, and cut short if it is long
    line: int


def excerpt_of(resolution: Resolution, expression: Node) -> Excerpt | None:
    """None for an expression that is not written out, such as one column of a star."""
    offsets = [resolution.offset(node) for node in walk(expression) if "location" in node.fields]
    offsets = [offset for offset in offsets if offset >= 0]
    if not offsets:
        return None
    tokens = _whole_expression(tokenize(resolution.sql), min(offsets), max(offsets))
    if not tokens or tokens[-1].key == "*":
        return None
    text = tokens[0].text
    for previous, token in pairwise(tokens):
        text += token.text if token.start == previous.end else f" {token.text}"
    text = " ".join(text.split())
    if len(text) > _MAX_LENGTH:
        text = text[:_MAX_LENGTH] + "..."
    return Excerpt(text, line_at(resolution.sql, tokens[0].start))


def _whole_expression(tokens: Sequence[Token], first: int, last: int) -> list[Token]:
    """The tokens between two offsets, with the brackets and words that complete them."""
    start = next((i for i, token in enumerate(tokens) if token.start >= first), len(tokens))
    end, depth = start, 0
    while end < len(tokens):
        key = tokens[end].key
        is_past = depth == 0 and tokens[end].start > last
        if is_past and (key in _AFTER_AN_EXPRESSION or key in _CLOSING):
            break
        if key in _OPENING:
            depth += 1
        elif key in _CLOSING and depth:
            depth -= 1
        elif key in _CLOSING and start:  # as in (a + b) * 2, whose first node is a
            start -= 1
        end += 1
    return list(tokens[start:end])
