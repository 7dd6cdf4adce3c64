"""Number a statement's parameters so that PostgreSQL can prepare it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from rehearsal_pipeline.sql.edits import Edit

_ITEM_ENDS = frozenset(
    """, having window order limit offset fetch for union intersect except asc desc nulls on
    returning""".split()  # noqa: SIM905
)
_QUERY_ENDS = frozenset({"union", "intersect", "except"})
_OUTPUT_ENDS = frozenset({",", "from"})
_ORDERINGS = frozenset({"asc", "desc", "nulls", "first", "last"})
_GROUPINGS = frozenset({"rollup", "cube", "grouping", "sets", "distinct", "all"})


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
    """What GROUP BY or DISTINCT repeats is the same expression only with the same parameters.

    Drivers that fill values in themselves, and pg_stat_statements, give each use its own.
    """
    if "group" not in parts and "distinct" not in parts:
        return {}
    parts = _without_qualifiers(parts)
    keys = ["$" if isinstance(part, Slot) else part.strip('"') or part for part in parts]
    same: dict[str, str] = {}
    for scope, item in _repeatable(keys):
        wanted = keys[item.start : item.stop]
        if "$" not in wanted or len(wanted) == 1:
            continue
        starts = [at for at in scope if keys[at : at + len(wanted)] == wanted]
        for offset in (n for n, key in enumerate(wanted) if key == "$"):
            slots = (parts[start + offset] for start in starts)
            names = [slot.name for slot in slots if isinstance(slot, Slot)]
            merged = [same.get(name, name) for name in names]
            same = {k: merged[0] if v in merged else v for k, v in same.items()}
            same |= dict.fromkeys(names, merged[0])
    return same


def _without_qualifiers(parts: Sequence[Part]) -> list[Part]:
    """`o.total` and `total` are one column to PostgreSQL."""
    return [p for p, after in zip(parts, [*parts[1:], ""], strict=True) if "." not in (p, after)]


def _repeatable(keys: list[str]) -> Iterator[tuple[range, range]]:
    """Each expression that PostgreSQL matches with its repetitions, after where those may stand."""
    for start, key in enumerate(keys):
        if key == "select":
            query = range(start, _end(keys, start + 1, _QUERY_ENDS))
            if any(keys[index] in ("group", "distinct") for index in _outer(keys, query)):
                yield from ((query, item) for item in _key_items(keys, query))
        elif keys[start : start + 2] == ["(", "distinct"]:  # an aggregate, which may be ordered
            call = range(start + 1, _end(keys, start + 1, frozenset()))
            yield from ((call, item) for item in _key_items(keys, call))


def _key_items(keys: list[str], query: range) -> Iterator[range]:
    """The items of its DISTINCT ON, GROUP BY and ORDER BY, and the outputs that those stand for."""
    first = query.start + 1 + (keys[query.start + 1 : query.start + 2] == ["distinct"])
    starts = [index + 1 for index in _outer(keys, query) if keys[index] == "by"]
    if keys[first : first + 2] == ["on", "("]:
        starts.append(first + 2)
        first = _end(keys, first + 2, frozenset()) + 1
    outputs = list(_listed(keys, first, _OUTPUT_ENDS))
    for item in (item for start in starts for item in _items(keys, start)):
        yield item
        yield _without_cast(keys, item)
        name = keys[item.start] if len(item) == 1 else None
        for place, output in enumerate(outputs, 1):
            if name in (str(place), keys[output.stop - 1]):
                yield _without_label(keys, output)


def _without_label(keys: list[str], output: range) -> range:
    """A last word is taken for a label. If it is none, what precedes it is repeated as well."""
    has_as = len(output) > 2 and keys[output.stop - 2] == "as"
    has_word = keys[output.stop - 1] not in (")", "]", "$", "end")
    stop = output.stop - (2 if has_as else has_word)
    return _bare(keys, range(output.start, stop))


def _without_cast(keys: list[str], item: range) -> range:
    """A cast has two spellings, and its repetition may have the other."""
    if keys[item.start : item.start + 2] == ["cast", "("]:
        return _bare(keys, range(item.start + 2, _end(keys, item.start + 2, frozenset({"as"}))))
    has_cast = len(item) > 2 and keys[item.stop - 2] == "::"
    return _bare(keys, item[:-2]) if has_cast else item


def _items(keys: list[str], start: int) -> Iterator[range]:
    """Those of a list, and of the lists in it: ROLLUP, CUBE, GROUPING SETS and brackets."""
    pending = list(_listed(keys, start, _ITEM_ENDS))
    while pending:
        item = pending.pop()
        words = takewhile(lambda index: keys[index] in _GROUPINGS, item)
        inner = range(item.start + len(list(words)), item.stop)
        if _is_bracketed(keys, inner):
            pending += _listed(keys, inner.start + 1, frozenset({","}))
        else:
            yield item


def _listed(keys: list[str], start: int, ends: frozenset[str]) -> Iterator[range]:
    while start < len(keys):
        end = _end(keys, start, ends)
        yield range(start, end)
        while keys[end : end + 1] and keys[end] in _ORDERINGS:
            end += 1
        if keys[end : end + 1] != [","]:
            return
        start = end + 1


def _bare(keys: list[str], item: range) -> range:
    while _is_bracketed(keys, item):
        item = item[1:-1]
    return item


def _is_bracketed(keys: list[str], item: range) -> bool:
    return bool(item) and (
        keys[item.start] == "(" and _end(keys, item.start + 1, frozenset()) == item.stop - 1
    )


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
        is_operator = keys[index] == "from" and keys[index - 1] == "distinct"
        if depth < 0 or (depth == 0 and keys[index] in ends and not is_operator):
            return index
    return len(keys)
