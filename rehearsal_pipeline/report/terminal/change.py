"""One change in the terminal: the verdict, what is wrong, and what to do next."""

from pathlib import Path
from typing import Any

from rich.console import Console

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.request import MigrationRequest
from rehearsal_pipeline.report.consumers import ConsumerNames
from rehearsal_pipeline.report.page import REPORT
from rehearsal_pipeline.report.receipt import OUTCOMES
from rehearsal_pipeline.report.signing import signers
from rehearsal_pipeline.report.summary import summary
from rehearsal_pipeline.report.terminal.migration import show_script
from rehearsal_pipeline.report.terminal.offer import show_safe_form, show_undo
from rehearsal_pipeline.report.terminal.screen import MAX_ROWS, Row, Screen
from rehearsal_pipeline.report.terminal.sections import (
    show_checks,
    show_migration,
    show_risk,
    show_statement,
)

_FEW_ROWS = 3
_MAX_DIFF_LINES, _MAX_VALUE = 20, 160
_DIFF_STYLES = {"-": "red", "+": "green", "@": "bold"}


def show_proof(
    console: Console, proof: Proof, folder: Path | None = None, *, verbose: bool = False
) -> None:
    screen, shown = _screen_for(console, proof, verbose=verbose), summary(proof)
    _show_change(screen, proof, shown)
    _show_next(screen, proof, shown, folder)


def show_standing(console: Console, proof: Proof, folder: Path | None) -> None:
    """For a command that only files, signs or rejects."""
    screen, shown = _screen_for(console, proof), summary(proof)
    _show_verdict(screen, shown)
    screen.say(f"Change: {proof.change}")
    _show_next(screen, proof, shown, folder)


def show_receipt(console: Console, proof: Proof, *, verbose: bool = False) -> None:
    screen, shown = _screen_for(console, proof, verbose=verbose), summary(proof)
    screen.say(f"{proof.change}: {shown['title']}")
    _show_deployment(screen, proof, shown)
    console.print()
    _show_next(screen, proof, shown, None)


def _screen_for(console: Console, proof: Proof, *, verbose: bool = False) -> Screen:
    if proof.preview:
        return Screen(console, verbose)
    return Screen(console, verbose, f"rehearsal show {proof.change} --verbose")


def _show_change(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    """Everything but the next step."""
    _show_verdict(screen, shown)
    screen.section("What drifted", [_drift(screen, difference) for difference in shown["drift"]])
    if proof.packet and isinstance(proof.request, MigrationRequest):
        show_script(screen, proof, shown)
    elif proof.packet:
        screen.heading(shown["impact"])
        # By then the consumers are old news.
        has_moved_on = proof.drift or proof.receipt or proof.rejection
        show_statement(screen, shown, _FEW_ROWS if has_moved_on else MAX_ROWS)
        _show_no_return(screen, proof, shown)
        show_safe_form(screen, shown)
        show_undo(screen, shown)
        show_migration(screen, proof, shown)
    _show_deployment(screen, proof, shown)
    if proof.narrative:  # on one line, so that none of it passes for ours
        screen.heading(proof.narrative.caution)
        screen.rows([("summary", " ".join(proof.narrative.text.split()))])
    if proof.packet and screen.verbose:
        _show_details(screen, proof, shown)
    elif proof.packet:
        _show_totals(screen, shown)


def _show_no_return(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    """That of the user's own statement. The migration's is under the migration."""
    if proof.as_written and shown["no_return"]:
        screen.rows([("rollback", shown["no_return"])])


def _show_next(screen: Screen, proof: Proof, shown: dict[str, Any], folder: Path | None) -> None:
    if proof.packet and folder:
        screen.say(f"Report: {folder / REPORT}")
    elif proof.preview and isinstance(proof.request, MigrationRequest):
        screen.say("`--out DIR` writes the report, with the whole script and its timeline.")
    elif proof.offer.safe_form:
        screen.say("`--out DIR` writes both ways, the patches and the report.")
    elif proof.packet and proof.preview:
        screen.say("`--out DIR` writes the safe migration, the patches and the report.")
    screen.say(f"Next: {shown['next']}", "bold")


def _show_verdict(screen: Screen, shown: dict[str, Any]) -> None:
    state = shown["state"]
    preview = " (preview)" if shown["preview"] else ""
    screen.verdict(f"{state.replace('_', ' ').upper()}{preview}: {shown['title']}", state)
    screen.say(shown["reason"])
    if shown["seen"]:
        screen.say(shown["seen"]["text"])
    if shown["tool"]:
        screen.say(f"It was run in the transactions that {shown['tool']} gives it.")
    if shown["unchecked"]:
        screen.say(f"Not checked for drift: {shown['unchecked']}", "yellow")
    screen.section(
        "Also open on this table. Deploying one may void the others' approvals.",
        [(other["state"], f"{other['change']}: {other['title']}") for other in shown["related"]],
    )


def _drift(screen: Screen, difference: dict[str, Any]) -> Row:
    approved, now = difference["approved"], difference["now"]
    if not screen.verbose:
        approved, now = _near_difference(approved, now)
    if approved is None:
        return "added", f"{difference['field']}\n{now or ''}"
    if now is None:
        return "removed", f"{difference['field']}\n{approved}"
    return "changed", f"{difference['field']}\napproved: {approved}\nnow:      {now}"


def _near_difference(approved: str | None, now: str | None) -> tuple[str | None, str | None]:
    """Each on one line. Long ones are cut to the part where they begin to differ."""
    sides = [" ".join((side or "").split()) for side in (approved, now)]
    start = 0
    if max(map(len, sides)) > _MAX_VALUE:
        pairs = enumerate(zip(*sides, strict=False))
        parting = next((index for index, (a, b) in pairs if a != b), min(map(len, sides)))
        start = max(0, parting - _MAX_VALUE // 4)
    first, second = (_excerpt(side, start) for side in sides)
    return (None if approved is None else first), (None if now is None else second)


def _excerpt(text: str, start: int) -> str:
    before = "…" if start else ""
    after = "…" if len(text) > start + _MAX_VALUE else ""
    return f"{before}{text[start : start + _MAX_VALUE]}{after}"


def _show_totals(screen: Screen, shown: dict[str, Any]) -> None:
    risk = shown["risk"]
    signed = f" Signed by {', '.join(shown['signed_by'])}." if shown["signed_by"] else ""
    blind_spots = count(len(shown["blind_spots"] + shown["remarks"]), "blind spot")
    screen.console.print()
    screen.say(f"Risk: {risk['level']}, {risk['score']} of 100.{signed}")
    details = f"the SQL, locks, checks, {count(len(shown['limits']), 'limit')}"
    if shown["operation"] == "migration":
        details = f"every lock, {count(len(shown['objects']), 'changed object')}, the checks"
    screen.say(f"`{screen.for_more}` shows {details} and {blind_spots}.")


def _show_details(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    screen.section("Blind spots", [("-", text) for text in shown["blind_spots"] + shown["remarks"]])
    show_risk(screen, shown)
    screen.console.print()
    screen.say("Policy: {name} {version}".format_map(shown["policy"]))
    if shown["signed_by"]:
        screen.say(f"Signed by: {', '.join(shown['signed_by'])}")
    else:
        screen.say(f"Owners: {'; '.join(signers(proof)) or 'none'}")
    screen.say(f"Packet: {shown['packet_digest']}")
    for written in (proof.write_back, proof.receipt):
        if written and written.document:
            screen.say(f"Written back: {written.document}")


def _show_deployment(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    """The receipt, and the pull requests."""
    if receipt := shown["receipt"]:
        screen.heading(f"Receipt: {OUTCOMES[receipt['outcome']]}", receipt["outcome"])
        show_checks(screen, receipt["checks"])
        _show_diff(screen, receipt["diff"].splitlines())
    names = ConsumerNames(proof)
    rows = [(pull["state"], _pull_request(pull, names)) for pull in shown["pull_requests"]]
    screen.section("Pull requests", rows + [("none", why) for why in shown["without_pull_request"]])


def _show_diff(screen: Screen, lines: list[str]) -> None:
    kept = lines if screen.verbose else lines[:_MAX_DIFF_LINES]
    for line in kept:
        screen.say(f"  {line}", _DIFF_STYLES.get(line[:1], ""))
    if len(kept) < len(lines):
        screen.more(count(len(lines) - len(kept), "more line"))


def _pull_request(pull: dict[str, Any], names: ConsumerNames) -> str:
    lines = ["The migration"]
    if pull["kind"] == "fix":
        lines = [f"Fixes {names.label(consumer).text}" for consumer in pull["consumers"]]
    lines.append(pull["url"])
    if pull["held"] and pull["state"] == "open":
        lines.append(f"Not merged yet: {pull['held']}")
    return "\n".join(lines)
