"""A migration file's check in the terminal: the verdict, each change, and what was not judged."""

from typing import Any

from rich.console import Console

from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.terminal import MAX_LISTED, described, say, show_findings, show_rows


def show_file(console: Console, shown: dict[str, Any]) -> None:
    say(console, f"{_word(shown)} (preview): {shown['title']}", "bold")
    say(console, shown["reason"])
    if shown["seen"]:
        say(console, shown["seen"]["text"])
    for change in shown["changes"]:
        say(console, f"\nLine {change['line']}, {_word(change)}: {change['title']}", "bold")
        say(console, f"{change['reason']}\n{change['impact']}")
        unsafe = [c for c in change["consumers"] if c["effect"] in NOT_SAFE | {"already_broken"}]
        _show(console, [(c["effect"], described(c)) for c in unsafe])
        show_findings(console, change["findings"], change["advice"])
        if change["report"]:
            say(console, f"Report: {change['report']}")
    if unjudged := sorted(shown["unjudged"], key=lambda s: not s["refused"]):
        say(console, "\nNot judged", "bold")
        _show(
            console, [(f"line {s['line']}", f"{s['statement']}\n{s['reason']}") for s in unjudged]
        )
    show_left_out(console, shown)
    if spots := dict.fromkeys(text for c in shown["changes"] for text in c["blind_spots"]):
        say(console, "\nBlind spots", "bold")
        _show(console, [("-", text) for text in spots])
    if any(not change["report"] for change in shown["changes"]):
        say(console, "\n`--out DIR` writes each change's safe migration and report.")


def show_left_out(console: Console, shown: dict[str, Any]) -> None:
    """The parts of the file that do nothing."""
    if unused := [found for found in shown["advice"] if found["rule"] == "unused_accept"]:
        say(console, "\nComments that accept nothing", "bold")
        _show(console, [(f"line {found['line']}", found["reason"]) for found in unused])
    if shown["skipped"]:
        say(console, "\nDown section, which a deployment does not run", "bold")
        _show(console, [(f"line {s['line']}", s["statement"]) for s in shown["skipped"]])


def _show(console: Console, rows: list[tuple[str, str]]) -> None:
    if rows:
        show_rows(console, rows[:MAX_LISTED])
    if len(rows) > MAX_LISTED:
        say(console, f"  and {len(rows) - MAX_LISTED:,} more, in --json")


def _word(shown: dict[str, Any]) -> str:
    return str(shown["verdict"]).replace("_", " ").upper()
