"""Edits to SQL text by offset, which leave everything else as it was."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str

    def shifted(self, by: int) -> "Edit":
        return Edit(self.start + by, self.end + by, self.text)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for edit in sorted(set(edits)):
        pieces += [text[position : edit.start], edit.text]
        position = max(position, edit.end)
    return "".join([*pieces, text[position:]])


def original_offset(offset: int, edits: Iterable[Edit]) -> int:
    """Where an offset of the edited text stood before the edits."""
    growth = 0
    for edit in sorted(set(edits)):
        if offset < edit.start + growth:
            break
        if offset < edit.start + growth + len(edit.text):
            return edit.start
        growth += len(edit.text) - (edit.end - edit.start)
    return offset - growth


def blank(start: int, end: int) -> Edit:
    """An edit that overwrites text with spaces, so that every offset stays valid."""
    return Edit(start, end, " " * (end - start))


def character_offset(text: str, byte_offset: int) -> int:
    """Convert an offset in bytes, as PostgreSQL's trees count them, to one in characters."""
    if text.isascii():
        return byte_offset
    return len(text.encode()[:byte_offset].decode(errors="ignore"))
