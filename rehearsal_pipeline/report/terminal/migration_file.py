"""The result of `check` in the terminal: for a whole file, each change and what was not judged."""

from pathlib import Path
from typing import Any

from rich.console import Console

from rehearsal_pipeline.model.file_check import FileCheck
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.report.file_summary import file_summary
from rehearsal_pipeline.report.terminal.change import show_change, show_next, show_no_return
from rehearsal_pipeline.report.terminal.screen import MAX_ROWS, Screen
from rehearsal_pipeline.report.terminal.sections import show_migration, show_risk, show_statement

_FEWEST_CONSUMERS = 3  # one of each effect


def show_check(
    console: Console, check: FileCheck, out: Path | None = None, *, verbose: bool = False
) -> None:
    screen, shown = Screen(console, verbose), file_summary(check, out)
    if check.is_lone:
        proof, change = check.changes[0].proof, shown["changes"][0]
        show_change(screen, proof, change)
        if _show_left_out(screen, shown):
            console.print()
        show_next(screen, proof, change, out)
        return
    screen.verdict(f"{_verdict(shown)} (preview): {shown['title']}", shown["verdict"])
    screen.say(shown["reason"])
    if shown["seen"]:
        screen.say(shown["seen"]["text"])
    unverified = sum(change["verdict"] != "verified" for change in shown["changes"])
    room = max(_FEWEST_CONSUMERS, MAX_ROWS // max(unverified, 1))
    for judged, change in zip(check.changes, shown["changes"], strict=True):
        _show_one(screen, judged.proof, change, room)
    _show_unjudged(screen, shown["unjudged"])
    _show_left_out(screen, shown)
    _show_ending(screen, shown)


def _show_one(screen: Screen, proof: Proof, change: dict[str, Any], room: int) -> None:
    heading = f"Line {change['line']}, {_verdict(change)}: {change['title']}"
    screen.heading(heading, change["verdict"])
    screen.say(change["reason"])
    if screen.verbose:
        screen.say(change["impact"])
    show_statement(screen, change, room)
    show_no_return(screen, proof, change)
    if screen.verbose or proof.migration_standing()[0] != "verified":
        show_migration(screen, proof, change)
    if change["report"]:
        screen.say(f"Report: {change['report']}")
    if screen.verbose:
        show_risk(screen, change)
        screen.say(f"Packet: {change['packet_digest']}")


def _show_unjudged(screen: Screen, unjudged: list[dict[str, Any]]) -> None:
    refused_first = sorted(unjudged, key=lambda statement: not statement["refused"])
    screen.section(
        "Not judged",
        [
            (
                "refused" if statement["refused"] else "unjudged",
                f"line {statement['line']}: {statement['statement']}\n{statement['reason']}",
            )
            for statement in refused_first
        ],
    )


def _show_left_out(screen: Screen, shown: dict[str, Any]) -> bool:
    """The parts of the file that do nothing. Returns whether there are any."""
    unused = [
        ("unused", f"line {advice['line']}: {advice['reason']}")
        for advice in shown["advice"]
        if advice["rule"] == "unused_accept"
    ]
    skipped = [("skipped", f"line {s['line']}: {s['statement']}") for s in shown["skipped"]]
    screen.section("Comments that accept nothing", unused)
    screen.section("Down section, which a deployment does not run", skipped)
    return bool(unused or skipped)


def _show_ending(screen: Screen, shown: dict[str, Any]) -> None:
    changes = shown["changes"]
    blind_spots = dict.fromkeys(
        text for change in changes for text in change["blind_spots"] + change["remarks"]
    )
    if screen.verbose:
        screen.section("Blind spots", [("-", text) for text in blind_spots])
    screen.console.print()
    if changes and not screen.verbose:
        screen.say(
            "`--verbose` shows each change's safe migration, locks and checks, "
            f"and {count(len(blind_spots), 'blind spot')}."
        )
    if any(not change["report"] for change in changes):
        screen.say("`--out DIR` writes each change's safe migration, patches and report.")
    screen.say(f"Next: {shown['next']}", "bold")


def _verdict(shown: dict[str, Any]) -> str:
    return str(shown["verdict"]).replace("_", " ").upper()
