"""Number a statement's parameters so that PostgreSQL can prepare it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rehearsal_pipeline.sql.edits import Edit

_ITEM_ENDS = frozenset(
    """, having window order limit offset fetch for union intersect except asc desc nulls on
    returning""".split()  # noqa: SIM905
)
_QUERY_ENDS = frozenset({"union", "intersect", "except"})


@dataclass(frozen=True)
class Slot:
    """A place in the text that stands for a value."""

    start: int
    end: int
    name: str  # the same for each use of one value
    form: str = "{}"  # around the parameter


Part = Slot | str  # the statement, as its slots and the keys of its other tokens


def numbered(parts: Sequence[Part], *, is_query: bool) -> Iterator[Edit]:
    """Edits that give each slot its `$n`. Only a query is renumbered: in PREPARE, numbers
    matter."""
    slots = [part for part in parts if isinstance(part, Slot)]
    same = _shared_names(parts) if is_query and len(slots) > 1 else {}
    names = list(dict.fromkeys(same.get(slot.name, slot.name) for slot in slots))
    given = sorted((name for name in names if _is_numbered(name)), key=lambda name: int(name[1:]))
    # PostgreSQL cannot find the type of a number that is skipped.
    numbers = {name: n if is_query else int(name[1:]) for n, name in enumerate(given, 1)}
    others = [name for name in names if name not in numbers]
    numbers |= {name: n for n, name in enumerate(others, max(numbers.values(), default=0) + 1)}
    for slot in slots:
        text = slot.form.format(f"${numbers[same.get(slot.name, slot.name)]}")
        if text != slot.name or slot.end - slot.start != len(text):
            yield Edit(slot.start, slot.end, text)


def _is_numbered(name: str) -> bool:
    return name[0] == "$" and name[1:].isdecimal()


def _shared_names(parts: Sequence[Part]) -> dict[str, str]:
    """An expression that GROUP BY repeats is the same one only with the same parameters.

    Drivers that fill values in themselves, and pg_stat_statements, give each use its own.
    """
    keys = ["$" if isinstance(part, Slot) else part for part in parts]
    same: dict[str, str] = {}
    for query in _grouped_queries(keys):
        for item in _key_items(keys, query):
            wanted = keys[item.start : item.stop]
            starts = [at for at in query if keys[at : at + len(wanted)] == wanted]
            for offset in (n for n, key in enumerate(wanted) if key == "$" and len(wanted) > 1):
                slots = (parts[start + offset] for start in starts)
                names = [slot.name for slot in slots if isinstance(slot, Slot)]
                merged = [same.get(name, name) for name in names]
                same = {k: merged[0] if v in merged else v for k, v in same.items()}
                same |= dict.fromkeys(names, merged[0])
    return same


def _grouped_queries(keys: list[str]) -> Iterator[range]:
    if "group" not in keys and "distinct" not in keys:
        return
    for start in (index for index, key in enumerate(keys) if key == "select"):
        query = range(start, _end(keys, start + 1, _QUERY_ENDS))
        if any(keys[index] in ("group", "distinct") for index in _outer(keys, query)):
            yield query


def _key_items(keys: list[str], query: range) -> Iterator[range]:
    """The items of its GROUP BY and ORDER BY, and those inside a ROLLUP or a CUBE."""
    in_clause = False
    for index in _outer(keys, query):
        if keys[index] == "by" or (in_clause and keys[index] == ","):
            in_clause, start = True, index + 1
            if keys[start : start + 1] not in (["rollup"], ["cube"]):
                yield range(start, _end(keys, start, _ITEM_ENDS))
                continue
            start += 1
            while keys[start : start + 1] in (["("], [","]):
                item = range(start + 1, _end(keys, start + 1, _ITEM_ENDS))
                start = item.stop
                yield item


def _outer(keys: list[str], query: range) -> Iterator[int]:
    depth = 0
    for index in query:
        depth -= keys[index] in (")", "]")
        if depth == 0:
            yield index
        depth += keys[index] in ("(", "[")


def _end(keys: list[str], start: int, ends: frozenset[str]) -> int:
    depth = 0
    for index in range(start, len(keys)):
        depth += (keys[index] in ("(", "[")) - (keys[index] in (")", "]"))
        if depth < 0 or (depth == 0 and keys[index] in ends):
            return index
    return len(keys)
