"""The up and down sections that goose, dbmate and sql-migrate keep in one file."""

import re

from rehearsal_pipeline.sql.tokens import tokenize

# Each as its tool reads it: only goose ignores case, and to the others the rest is a comment.
_MARKER = re.compile(
    r"^--[ \t]*(?P<tool>\+goose|(?<=^-- )\+migrate(?= +(?:Up|Down))|migrate:(?=up|down))"
    r"[ \t]*(?P<way>(?i:up|down))(?=\s|\Z)",
    re.MULTILINE,
)


def up_and_down(text: str) -> tuple[str, str]:
    """What a deployment runs, and what it does not. Both keep the file's line numbers."""
    markers = _markers(text)
    tools = {marker["tool"] for marker in markers if marker["way"].lower() == "up"}
    if len(tools) != 1:  # no tool would read it in sections, so all of it runs
        return text, ""
    markers = [marker for marker in markers if marker["tool"] in tools]
    up, down = [text[: markers[0].start()]], ["\n" * text.count("\n", 0, markers[0].start())]
    for marker, end in zip(markers, [*(m.start() for m in markers[1:]), len(text)], strict=True):
        section = text[marker.start() : end]
        kept, blanked = (up, down) if marker["way"].lower() == "up" else (down, up)
        kept.append(f";{section}")  # the section before it may lack its last semicolon
        blanked.append("\n" * section.count("\n"))
    return "".join(up), "".join(down)


def _markers(text: str) -> list[re.Match[str]]:
    """Those that are comments of their own, and not inside a string or another comment."""
    found, start = [], 0
    for marker in _MARKER.finditer(text):
        if tokenize(text[start : marker.start()] + ";")[-1].text == ";":
            found.append(marker)
            start = marker.start()
    return found
