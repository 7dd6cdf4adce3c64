"""The two scripts of a change, each under its own heading: the user's, and Rehearsal's."""

from collections import Counter
from typing import Any

from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.packet import SIGNED
from rehearsal_pipeline.report.documents import with_server_message
from rehearsal_pipeline.report.findings import finding_in_words, further_objections
from rehearsal_pipeline.report.stopped_script import MIGRATION
from rehearsal_pipeline.report.summary import (
    affected_statements,
    lock_in_words,
)
from rehearsal_pipeline.report.terminal.screen import MAX_ROWS, Row, Screen
from rehearsal_pipeline.report.wording import in_words, listed

_MAX_STATEMENTS = 3  # of one query file
_MAX_OF_A_RULE = 3  # a table with many partitions has a finding for each


def show_statement(screen: Screen, shown: dict[str, Any], room: int = MAX_ROWS) -> None:
    """What the change does if it is run directly. `room` is for its consumers."""
    affected = [consumer for consumer in shown["consumers"] if consumer["effect"] != "unaffected"]
    screen.rows([(c["effect"], consumer_in_words(c, screen)) for c in affected], room)
    screen.rows([_dropped(dropped) for dropped in shown["vanishes"]])
    if shown["counted"]:
        counts = (
            "Of {values:,} values in the source, {failing:,} fail and {lossy:,} lose precision."
        )
        screen.rows([("values", counts.format_map(shown["counted"]))])
    if shown["warehouse"]:
        screen.rows([("values", shown["warehouse"]["text"])])
    screen.rows([_invariant(figure) for figure in shown["figures"]])
    # A list for each rule, so that cutting one hides no other.
    by_rule: dict[str, list[Row]] = {}
    for finding in shown["findings"]:
        word = "accepted" if finding["accepted"] else "finding"
        row = word, f"{finding['rule']}: {finding_in_words(finding)}"
        by_rule.setdefault(finding["rule"], []).append(row)
    for rows in by_rule.values():
        screen.rows(rows, _MAX_OF_A_RULE)
    screen.rows([("advice", f"{advice['rule']}: {advice['reason']}") for advice in shown["advice"]])
    if screen.verbose:
        screen.rows(_locks(shown, "plain"))


def consumer_in_words(consumer: dict[str, Any], screen: Screen) -> str:
    why = with_server_message(consumer["reason"], consumer["server_message"])
    if consumer["patched_sql"] or consumer["view_sql"] or consumer["edits"]:
        why += " A patch is ready."
    if consumer["accepted"]:
        why += f" Accepted because {consumer['accepted']}"
    statements = affected_statements(consumer)
    cut = len(statements) - _MAX_STATEMENTS
    if cut > 1 and not screen.verbose:
        statements[_MAX_STATEMENTS:] = [f"and {cut:,} more; see `{screen.for_more}`"]
    return "\n".join([consumer["label"], why, *statements])


def _dropped(dropped: dict[str, Any]) -> Row:
    if dropped["silently"]:
        return "dropped", f"{dropped['id']} is dropped too, without a warning."
    return "dependent", f"{dropped['id']} has to be dropped first."


def _invariant(figure: dict[str, Any]) -> Row:
    text = "{name}: {baseline} now, {direct} if run directly, {bridged} with the safe migration"
    return "invariant", text.format_map(figure)


def _locks(shown: dict[str, Any], script: str) -> list[Row]:
    """Of Rehearsal's own migration, only the locks that last for more than a moment."""
    return [
        ("locks", "\n".join(lock_in_words(lock)))
        for lock in shown["locks"]
        if lock["script"] == script
        and (lock["work"] or (script == "plain" and lock["writes_wait"]))
    ]


def show_migration(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    """The script that Rehearsal wrote, and how its proof stands."""
    assert proof.packet
    state = proof.migration_standing()[0]
    if proof.request.detected:
        screen.heading("The change has happened already, so there is no migration to run.")
    else:
        title = "The contract step" if shown["completes"] else "The safe migration"
        if proof.offer.safe_form:
            title = "Another way, as expand and contract"
        origin = ", written to run in place of your ALTER TABLE" if proof.as_written else ""
        standing = "verified" if state == "verified" else "not verified"
        screen.heading(f"{title} ({MIGRATION}{origin}): {standing}", state)
        screen.rows(_what_it_does(proof))
    no_return = proof.packet.plan.no_return
    if no_return and in_words(no_return) not in shown["reason"]:
        screen.rows([("rollback", in_words(no_return))])
    show_standing_of_plan(screen, proof, shown)
    if screen.verbose:
        _show_scripts(screen, proof, shown)


def show_standing_of_plan(
    screen: Screen, proof: Proof, shown: dict[str, Any], heading: str = ""
) -> None:
    """The policy's objections, and the checks."""
    objections = [
        (_standing_of(objection, proof), objection["text"])
        for objection in further_objections(shown)
    ]
    if heading and (objections or shown["checks"]):
        screen.heading(heading)
    screen.rows(objections)
    if shown["checks"]:
        show_checks(screen, shown["checks"], f" on PostgreSQL {shown['postgres_major']}")


def _standing_of(objection: dict[str, Any], proof: Proof) -> str:
    is_resolved = proof.resolution and objection["verdict"] == "review_required"
    return "resolved" if is_resolved else objection["verdict"]


def _what_it_does(proof: Proof) -> list[Row]:
    assert proof.evidence and proof.packet
    evidence, table = proof.evidence, proof.evidence.table.qualified
    rows = {
        "view": [("adds", f"The view {evidence.view}. The table {table} stays as it is.")],
        "column": [("adds", f"A second column to {table}, kept in step with {evidence.column}.")],
        "contract": [("alters", f"The table {table}.")],
        "none": [],
    }
    return rows[proof.packet.plan.kind]


def show_checks(screen: Screen, checks: list[dict[str, Any]], where: str = "") -> None:
    """Those that passed are one line, unless the screen is verbose."""
    outcomes = Counter(check["outcome"] for check in checks)
    rows = [
        (check["outcome"], check["text"])
        for check in checks
        if screen.verbose or check["outcome"] != "passed"
    ]
    if outcomes["passed"]:
        total = count(len(checks), "check")
        rows.insert(0, ("passed", f"{outcomes['passed']} of {total}{where}."))
    screen.rows(rows)


def _show_scripts(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    assert proof.packet
    screen.rows(_locks(shown, "migration"))
    screen.heading(MIGRATION)
    for line in proof.artifacts[MIGRATION].splitlines():
        if line and not line.startswith("--"):
            screen.say(f"  {line}")
    show_signed_files(screen, proof)
    steps = enumerate(proof.packet.plan.steps, 1)
    screen.section("Steps", [(f"{number}.", in_words(step)) for number, step in steps])
    screen.section("Limits of the migration", [("-", limit) for limit in shown["limits"]])


def show_signed_files(screen: Screen, proof: Proof) -> None:
    if proof.change:
        command = f"rehearsal show {proof.change} --artifact NAME"
        screen.say(f"A signature covers {listed(SIGNED)}. `{command}` prints each.")


def show_risk(screen: Screen, shown: dict[str, Any]) -> None:
    risk = shown["risk"]
    screen.heading(f"Risk: {risk['level']}, {risk['score']} of 100")
    screen.rows([(f"+{f['points']}", f"{f['area']}: {f['name']}") for f in risk["factors"]])
