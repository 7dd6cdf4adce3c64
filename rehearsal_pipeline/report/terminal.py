"""A change in the terminal, in the report's order: verdict, what breaks, the SQL, the checks."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.delivery import PullRequest
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.guidance import signers
from rehearsal_pipeline.report.receipt import OUTCOMES
from rehearsal_pipeline.report.summary import (
    affected_statements,
    finding_in_words,
    lock_in_words,
    seen_in_words,
    summary,
    title_of,
)
from rehearsal_pipeline.report.wording import in_words

MAX_LISTED = 40
MAX_DIFF_LINES = 200
_COLOURS = {
    **dict.fromkeys(("verified", "passed", "same", "matches", "merged"), "green"),
    **dict.fromkeys(("blocked", "failed", "rejected", "invalid", "breaks", "differs"), "red"),
    **dict.fromkeys(("review_required", "changes", "unknown", "not_deployed"), "yellow"),
}
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: object, style: str = "") -> Text:
    """Users' text cannot move the cursor, or pass for markup."""
    return Text(_CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n")), style=style)


def say(console: Console, text: object, style: str = "") -> None:
    console.print(inert(text, style), soft_wrap=True)


def show_rows(console: Console, rows: Iterable[Sequence[object]]) -> None:
    """The first cell is coloured by what it says."""
    table = Table.grid(padding=(0, 2))
    for first, *rest in rows:
        if not table.columns:
            table.add_column(no_wrap=True)
            for _ in rest:
                table.add_column(overflow="fold")
        table.add_row(inert(first, _COLOURS.get(str(first), "")), *map(inert, rest))
    console.print(Padding(table, (0, 0, 0, 2), expand=False))


def _heading(console: Console, text: str) -> None:
    console.print()
    say(console, text, "bold")


def show_verdict(console: Console, proof: Proof) -> None:
    word = proof.state.replace("_", " ").upper() + (" (preview)" if proof.preview else "")
    say(console, f"{word}: {proof.request.title}", f"bold {_COLOURS.get(proof.state, '')}")
    say(console, in_words(proof.reason))
    if seen := seen_in_words(proof):
        say(console, seen)
    if proof.unchecked:
        say(console, f"Not checked for drift: {proof.unchecked}", "yellow")
    if related := proof.related():
        _heading(console, "Also open on this table. Deploying one may void the others' approvals.")
        show_rows(console, ((o.state, o.change, o.title) for o in related[:MAX_LISTED]))
        console.print()


def show_proof(console: Console, proof: Proof) -> None:
    shown = summary(proof)
    show_verdict(console, proof)
    if shown["drift"]:
        _heading(console, "What drifted")
        for difference in shown["drift"][:MAX_LISTED]:
            say(console, f"  {difference['field']}")
            sides = (("  approved", difference["approved"]), ("  now", difference["now"]))
            show_rows(console, ((side, value or "(absent)") for side, value in sides))
    show_findings(console, shown["findings"], shown["advice"])
    if proof.packet:
        _heading(console, shown["impact"])
        unsafe = [c for c in shown["consumers"] if c["effect"] in NOT_SAFE | {"already_broken"}]
        if unsafe:
            show_rows(console, ((c["effect"], described(c)) for c in unsafe[:MAX_LISTED]))
        if len(unsafe) > MAX_LISTED:
            say(console, f"  and {len(unsafe) - MAX_LISTED:,} more, in the report and in --json")
        _show_observed(console, shown)
        title = "The contract" if shown["completes"] else "The safe migration"
        is_verified = proof.migration_standing()[0] == "verified"
        _heading(console, title if is_verified else f"{title} (not verified)")
        lines = [
            line
            for line in proof.artifacts["migration.sql"].splitlines()
            if line and not line.startswith("--")
        ]
        for line in lines[:MAX_LISTED]:
            say(console, f"  {line}")
        if len(lines) > MAX_LISTED:
            say(console, f"  and {len(lines) - MAX_LISTED:,} more lines, in migration.sql")
        if shown["no_return"]:
            say(console, shown["no_return"], "bold")
        if shown["checks"]:
            _heading(console, f"Checks, on PostgreSQL {shown['postgres_major']}")
            show_rows(console, ((check["outcome"], check["text"]) for check in shown["checks"]))
        _heading(console, "Limits and blind spots")
        show_rows(
            console, (("-", t) for t in shown["limits"] + shown["blind_spots"] + shown["remarks"])
        )
        risk = shown["risk"]
        _heading(console, f"Risk: {risk['level']}, {risk['score']} of 100")
        if risk["factors"]:
            show_rows(console, ((f"+{f['points']}", f["area"], f["name"]) for f in risk["factors"]))
        console.print()
        say(console, "Policy: {name} {version}".format_map(shown["policy"]))
        if shown["signed_by"]:
            say(console, f"Signed by: {', '.join(shown['signed_by'])}")
        else:
            say(console, f"Owners: {'; '.join(signers(proof)) or 'none'}")
        say(console, f"Packet: {shown['packet_digest']}")
    if proof.write_back and proof.write_back.document:
        say(console, f"Written back: {proof.write_back.document}")
    show_deployment(console, proof)
    say(console, f"Next: {shown['next']}")


def show_findings(
    console: Console, findings: list[dict[str, Any]], advice: list[dict[str, Any]]
) -> None:
    if findings:
        _heading(console, "Findings")
        show_rows(console, ((found["rule"], finding_in_words(found)) for found in findings))
    if advice:
        _heading(console, "Advice")
        show_rows(console, ((found["rule"], found["reason"]) for found in advice))


def show_deployment(console: Console, proof: Proof) -> None:
    """The receipt, and the pull requests."""
    if receipt := proof.receipt:
        console.print()
        say(console, f"Receipt: {OUTCOMES[receipt.outcome]}", f"bold {_COLOURS[receipt.outcome]}")
        show_rows(console, ((check.outcome, in_words(check.text)) for check in receipt.checks))
        lines = receipt.diff.splitlines()
        for line in lines[:MAX_DIFF_LINES]:
            say(console, f"  {line}", {"-": "red", "+": "green", "@": "bold"}.get(line[:1], ""))
        if len(lines) > MAX_DIFF_LINES:
            say(console, f"  and {len(lines) - MAX_DIFF_LINES:,} more lines, in --json")
        if receipt.document:
            say(console, f"Written back: {receipt.document}")
    if (delivery := proof.delivery) and (delivery.pull_requests or delivery.skipped):
        _heading(console, "Pull requests")
        rows = [(found.state, _pull_request(found)) for found in delivery.pull_requests]
        show_rows(console, rows + [("none", why) for why in delivery.skipped])


def _pull_request(found: PullRequest) -> str:
    subject = ", ".join(found.consumers) if found.kind == "fix" else "The migration"
    held = [f"Held: {found.held}"] if found.held and found.state == "open" else []
    return "\n".join([subject, found.url, *held])


def _show_observed(console: Console, shown: dict[str, Any]) -> None:
    if shown["vanishes"]:
        _heading(console, "What goes with the plain statement")
        show_rows(
            console,
            (("silently" if v["silently"] else "if forced", v["id"]) for v in shown["vanishes"]),
        )
    if shown["counted"]:
        _heading(
            console,
            (
                "Of {values:,} values in the source, {failing:,} fail and {lossy:,} lose precision."
            ).format_map(shown["counted"]),
        )
    if shown["figures"]:
        _heading(console, "Invariants")
        columns = ("name", "baseline", "direct", "bridged")
        show_rows(
            console, [("", *columns[1:]), *([f[c] for c in columns] for f in shown["figures"])]
        )
    if slow := [
        found
        for found in shown["locks"]
        if found["work"] or (found["script"] == "plain" and found["writes_wait"])
    ]:
        _heading(console, "Locks, as observed")
        show_rows(
            console,
            ((found["script"], "\n".join(lock_in_words(found))) for found in slow[:MAX_LISTED]),
        )


def described(consumer: dict[str, Any]) -> str:
    patched = " (patched)" if consumer["patched_sql"] or consumer["view_sql"] else ""
    statements = affected_statements(consumer)
    if len(statements) > MAX_LISTED:
        statements[MAX_LISTED:] = [f"and {len(statements) - MAX_LISTED:,} more, in --json"]
    return "\n".join([f"{title_of(consumer)}{patched}", consumer["reason"], *statements])
