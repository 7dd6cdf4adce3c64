"""The check of a folder, as JSON, as Markdown and in the terminal."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from rehearsal_pipeline.model.history import CheckedFile, HistoryCheck, HistoryFault
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.verdict import severity
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.findings import reason_of
from rehearsal_pipeline.report.markdown import MAX_BYTES, as_code, as_prose, render_markdown
from rehearsal_pipeline.report.offer import safe_form_of
from rehearsal_pipeline.report.summary import check_summary
from rehearsal_pipeline.report.terminal.change import show_proof
from rehearsal_pipeline.report.terminal.screen import Screen
from rehearsal_pipeline.report.wording import in_words

_MAX_IN_FULL = 3  # of the migrations that are not verified, in the terminal
_MAX_LISTED = 100


def history_summary(check: HistoryCheck, reports: Sequence[Path | None]) -> dict[str, Any]:
    return {
        "verdict": check.verdict,
        "reason": _reason(check),
        "tool": check.tool,
        "findings": list(map(_fault, check.faults)),
        "remarks": list(map(in_words, check.remarks)),
        "migrations": [
            {"name": file.name, "path": shown_path(file.path)} | check_summary(file.proof, report)
            for file, report in zip(check.files, reports, strict=True)
        ],
    }


def shown_path(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def _fault(fault: HistoryFault) -> dict[str, Any]:
    return {
        "rule": fault.rule,
        "name": fault.name,
        "path": shown_path(fault.path),
        "reason": in_words(fault.reason),
        "accepted": reason_of(fault.accepted),
    }


def fault_in_words(fault: HistoryFault) -> str:
    accepted = f" Accepted because {fault.accepted.reason}" if fault.accepted else ""
    return in_words(fault.reason) + accepted


def _reason(check: HistoryCheck) -> str:
    if not check.files:
        return f"There is no new migration for {check.tool} to run."
    states = Counter(file.proof.state.replace("_", " ") for file in _worst_first(check))
    tally = ", ".join(f"{number:,} {state}" for state, number in states.items())
    return f"{count(len(check.files), 'migration')}, as {check.tool} sends them: {tally}."


def _worst_first(check: HistoryCheck) -> list[CheckedFile]:
    return sorted(check.files, key=lambda file: -severity(file.proof.verdict))


def show_history(
    console: Console, check: HistoryCheck, folders: Sequence[Path | None], *, verbose: bool
) -> None:
    """The summing up comes last, where a terminal leaves it in view."""
    screen = Screen(console, verbose)
    failing = [file for file in _worst_first(check) if file.proof.state != "verified"]
    in_full = check.files if verbose or len(check.files) == 1 else failing[:_MAX_IN_FULL]
    for file, folder in zip(check.files, folders, strict=True):
        if any(file is each for each in in_full):
            show_proof(console, file.proof, folder, verbose=verbose)
            console.print()
    if len(check.files) != 1 or check.faults:
        screen.verdict(
            f"{check.verdict.replace('_', ' ').upper()}: {_reason(check)}", check.verdict
        )
        screen.rows([(f.rule, f"{f.name}: {fault_in_words(f)}") for f in check.faults], _MAX_LISTED)
        screen.rows([(file.proof.state, _line(file)) for file in check.files], _MAX_LISTED)
    for remark in check.remarks:
        screen.say(in_words(remark))


def _line(file: CheckedFile) -> str:
    if file.proof.state == "verified":
        return file.name
    names = ConsumerNames(file.proof)
    form = safe_form_of(file.proof, names)
    lines = [file.name, names.in_words(file.proof.reason), form and form["text"]]
    return "\n".join(line for line in lines if line)


def history_markdown(check: HistoryCheck, limit: int = MAX_BYTES) -> str:
    """The worst migrations in full, as many as fit."""
    lines = [f"- `{f.rule}` {as_code(f.name)}: {as_prose(fault_in_words(f))}" for f in check.faults]
    for file in _worst_first(check):
        offer = ", which has a safe form" if file.proof.offer.safe_form else ""
        lines.append(f"- **{file.proof.state}** {as_code(file.name)}{offer}")
    if more := lines[_MAX_LISTED:]:
        lines = [*lines[:_MAX_LISTED], f"- and {len(more):,} more, in `--json`"]
    parts = [
        f"# Rehearsal: {check.verdict.replace('_', ' ')}",
        f"Result: {as_prose(_reason(check))}",
        "\n".join(lines),
        *(f"Note: {as_prose(in_words(remark))}" for remark in check.remarks),
    ]
    text = "\n\n".join(filter(None, parts)) + "\n"
    for file in _worst_first(check):
        room = limit - len(text.encode()) - 1
        if len((section := render_markdown(file.proof, room)).encode()) >= room:
            break
        text += f"\n{section}"
    return text
