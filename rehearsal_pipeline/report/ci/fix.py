"""What `--fix` has written, or why it has not."""

from typing import Any

from rehearsal_pipeline.model.history import Fix
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.report.ci.history import shown_path
from rehearsal_pipeline.report.markdown import as_prose
from rehearsal_pipeline.report.terminal.screen import Row, Screen
from rehearsal_pipeline.report.wording import in_words

_MAX_LISTED = 30
_WORDS = {
    "why_not": "why not",
    "written": "wrote",
    "removed": "removed",
    "gives_up": "gives up",
    "notes": "note",
}


def fix_summary(fix: Fix | None) -> dict[str, Any]:
    """The field `fix` of the JSON, if the flag was given."""
    if fix is None:
        return {}
    outcome = message("fix_outcome", is_refused=bool(fix.why_not), files=len(fix.written))
    shown = {
        "text": in_words(outcome),
        "written": sorted(map(shown_path, fix.written)),
        "removed": sorted(map(shown_path, fix.removed)),
        "gives_up": list(dict.fromkeys(map(in_words, fix.gives_up))),
        "notes": list(map(in_words, fix.notes)),
        "why_not": list(map(in_words, fix.why_not)),
    }
    return {"fix": shown}


def _told(fix: Fix) -> tuple[str, list[Row]]:
    shown = fix_summary(fix)["fix"]
    return shown["text"], [(word, text) for key, word in _WORDS.items() for text in shown[key]]


def show_fix(screen: Screen, fix: Fix) -> None:
    heading, rows = _told(fix)
    screen.heading(heading, "blocked" if fix.why_not else "")
    screen.rows(rows, len(rows))


def fix_markdown(fix: Fix | None) -> str:
    if fix is None:
        return ""
    heading, rows = _told(fix)
    lines = [f"- {word.capitalize()}: {as_prose(text)}\n" for word, text in rows[:_MAX_LISTED]]
    if more := rows[_MAX_LISTED:]:
        lines.append(f"- and {len(more):,} more, in `--json`\n")
    return f"\n{heading}\n\n{''.join(lines)}"
