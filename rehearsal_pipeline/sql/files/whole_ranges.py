"""Writes whose range has a bound at each end, and takes in the whole table all the same."""

import re
from collections.abc import Iterator, Set

from rehearsal_pipeline.sql.files.migration_file import fragments_of
from rehearsal_pipeline.sql.tokens import identifiers, opening, tokenize, top_level

_FAR = 1_000_000  # from the first key
_HIGHEST = "MAX"  # stands for the highest value in a table. Other words are in lower case
_SUBQUERY = re.compile(r"\( select max \( [^()]+ \) from [^()]+ \)")
_RANGE = re.compile(
    r"(?P<key>\S+) (?:between (?P<low>\S+) and|>=? (?P<above>\S+) and (?P=key) <=?) (?P<high>\S+)"
    r"(?: \+ 1)?(?= and | returning | ;|$)"
)


def written_end_to_end(sql: str, tables: Set[str]) -> set[str]:
    """The tables that a statement, or a block outside its loops, writes up to their last row."""
    fragments = fragments_of(sql) if opening(sql)[0] == "do" else []
    highest = {
        name
        for each in fragments
        if "max" in identifiers(each.text) and identifiers(each.text) & tables
        for name in each.assigns[-1:]
    }
    texts = [each.text for each in fragments if not each.loops] or [sql]
    return {name for text in texts for name in _written(text, highest) if name in tables}


def _written(sql: str, highest: set[str]) -> Iterator[str]:
    if opening(sql)[0] not in ("update", "delete"):
        return
    tokens = tokenize(sql)
    start = next((at for at, token in top_level(tokens) if token.key == "where"), len(tokens))
    keys = [_HIGHEST if token.name in highest else token.key for token in tokens[start + 1 :]]
    condition = _SUBQUERY.sub(_HIGHEST, " ".join(keys).replace(" . ", "."))
    if {"=", "in"} & set(condition.split()):  # another index may pick the rows
        return
    if any(map(_is_whole, _RANGE.finditer(condition))):
        path = [token for token in tokens[1:start] if token.key not in ("from", "only")]
        is_qualified = len(path) > 2 and path[1].key == "."
        yield path[2 if is_qualified else 0].name or ""


def _is_whole(found: re.Match[str]) -> bool:
    low, high = found["low"] or found["above"], found["high"]
    if high.isascii() and high.isdecimal():
        return low in ("0", "1") and int(high) >= _FAR
    return high == _HIGHEST != low
