"""A difference in the evidence as people read it: what it is about, before, and after."""

import difflib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

# As in `evidence.tables[shop.orders].columns[total].type`. A key may itself have brackets.
_STEP = re.compile(r"\.([a-z_]+)(?:\[(.*?)\](?=\.[a-z_]+(?:[.\[ ]|$)| \(order\)$|$))?", re.DOTALL)
_DATASET = re.compile(r"urn:li:dataset:\(urn:li:dataPlatform:([^,]+),(.+?),[A-Z_]+\)")
_OTHER_URN = re.compile(r"urn:li:\w+:")
_PROPERTY = re.compile(r"(?:^|, )([a-z_]+): ")
_CONTAINERS = ("table", "dataset", "plan", "decision")
_IN_THE_SUBJECT = ("id", "urn")
_NOUNS = {"findings": "effect on", "hazards": "finding", "patches": "patch of", "gaps": "gap"}

Lines = list[tuple[bool, str]]  # each with whether the other side lacks it


@dataclass(frozen=True)
class DriftRow:
    change: str  # added, removed or changed
    subject: str
    field: str
    before: Lines
    after: Lines


def drift_row(difference: dict[str, Any]) -> DriftRow:
    field, was, now = difference["field"], difference["approved"], difference["now"]
    before, after = (_lines(side, is_item=field.endswith("]")) for side in (was, now))
    matcher = difflib.SequenceMatcher(a=before, b=after)
    kept = [(a + i, b + i) for a, b, size in matcher.get_matching_blocks() for i in range(size)]
    kept_before, kept_after = {a for a, _ in kept}, {b for _, b in kept}
    return DriftRow(
        change="added" if was is None else "removed" if now is None else "changed",
        subject=_subject(field),
        field=field,
        before=[(bool(after) and at not in kept_before, line) for at, line in enumerate(before)],
        after=[(bool(before) and at not in kept_after, line) for at, line in enumerate(after)],
    )


def _subject(field: str) -> str:
    steps = _STEP.findall(field)
    parts = [
        f"{_NOUNS.get(name, name.removesuffix('s'))} {_without_urns(key)}" if key else name
        for name, key in ((name.replace("_", " "), key) for name, key in steps)
    ]
    parts = [part for part in parts[:-1] if part not in _CONTAINERS] + parts[-1:]
    text = ", ".join(parts) + (", their order" if parts and field.endswith(" (order)") else "")
    return text[:1].upper() + text[1:] if text else field


def _lines(side: str | None, *, is_item: bool) -> list[str]:
    """A whole item is stored as `name: value, name: value`, and gets a line for each."""
    if side is None:
        return []
    first, *rest = _PROPERTY.split(side)
    if first or not (is_item and rest):
        return side.strip("\n").split("\n")
    properties = zip(rest[::2], rest[1::2], strict=True)
    lines = [
        f"{n.replace('_', ' ')}: {_value(v)}" for n, v in properties if n not in _IN_THE_SUBJECT
    ]
    return "\n".join(lines or [side]).split("\n")


def _value(text: str) -> str:
    if text.startswith('["'):
        with suppress(ValueError):
            return ", ".join(_without_urns(str(item)) for item in json.loads(text))
    return text


def _without_urns(text: str) -> str:
    return _OTHER_URN.sub("", _DATASET.sub(r"\2 in \1", text))
