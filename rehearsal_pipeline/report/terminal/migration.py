"""A team's own migration in the terminal: each finding under its statement, and then the locks."""

from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.findings import finding_in_words
from rehearsal_pipeline.report.migration.objects import object_in_words
from rehearsal_pipeline.report.migration.script import Passage, annotated
from rehearsal_pipeline.report.migration.timeline import held_in_words, transaction_in_words
from rehearsal_pipeline.report.migration.way_back import DOWN_OUTCOMES, down_findings, down_unjudged
from rehearsal_pipeline.report.terminal.offer import show_safe_form, show_undo
from rehearsal_pipeline.report.terminal.screen import Row, Screen
from rehearsal_pipeline.report.terminal.sections import (
    consumer_in_words,
    show_signed_files,
    show_standing_of_plan,
)

# Without --verbose, so that all of it fits one screen.
_MAX_NOTES, _MAX_OTHERS, _MAX_DIFF_LINES = 6, 2, 6


def show_script(screen: Screen, proof: Proof, shown: dict[str, Any]) -> None:
    assert proof.impact
    passages = annotated(proof.impact.script, shown)
    screen.groups(
        [(_heading(p), _problems(p, screen)) for p in passages if p.has_notes], _MAX_NOTES
    )
    _show_locks(screen, shown)
    # What blocks it has to be resolved first, and needs the room.
    is_brief = shown["state"] == "blocked" and not screen.verbose
    if is_brief and shown["safe_sql"]:
        screen.say(shown["safe_form"]["text"])
    _show_consumers(screen, shown)
    if not (is_brief and shown["safe_sql"]):
        show_safe_form(screen, shown)
    _show_way_back(screen, shown)
    if not is_brief:
        show_undo(screen, shown)
    advice = [(each["rule"], _at(each) + each["reason"]) for each in shown["advice"]]
    screen.groups([("Advice", advice)], _MAX_OTHERS)
    screen.groups([("Accepted", _accepted(screen, shown))], _MAX_OTHERS)
    if screen.verbose:
        changed = [(each["change"], _at(each) + object_in_words(each)) for each in shown["objects"]]
        screen.section("What it changes", changed)
    show_standing_of_plan(screen, proof, shown, heading="The proof")
    if screen.verbose:
        show_signed_files(screen, proof)
    if not shown["safe_form"]:  # or else they stand under it
        screen.section("Limits of the migration", [("-", limit) for limit in shown["limits"]])


def _heading(passage: Passage) -> str:
    return f"Line {passage.line}: {passage.opening}" if passage.line else "The whole migration"


def _at(item: dict[str, Any]) -> str:
    return f"line {item['line']}: " if item["line"] else ""


def _problems(passage: Passage, screen: Screen) -> list[Row]:
    """What is accepted has a section of its own."""
    consumers = [consumer for consumer in passage.consumers if not consumer["accepted"]]
    return [
        *((f["rule"], _finding(f, screen)) for f in passage.findings if not f["accepted"]),
        *((consumer["effect"], consumer_in_words(consumer, screen)) for consumer in consumers),
        *(("unjudged", statement["reason"]) for statement in passage.unjudged),
    ]


def _finding(finding: dict[str, Any], screen: Screen) -> str:
    lines, difference = [finding_in_words(finding)], finding["difference"]
    if finding["count_sql"] and finding["count_sql"] not in lines[0]:
        lines.append(f"`{' '.join(finding['count_sql'].split())}`")
    cut = len(difference) - _MAX_DIFF_LINES
    if cut > 1 and not screen.verbose:
        more = f"and {cut:,} more lines; see `{screen.for_more}`"
        difference = [*difference[:_MAX_DIFF_LINES], more]
    return "\n".join([*lines, *difference])


def _show_locks(screen: Screen, shown: dict[str, Any]) -> None:
    """Without --verbose, only those under which a table is read whole."""
    groups = [
        (
            transaction_in_words(number, transaction),
            [
                ("stalls" if lock["stalled_by"] else "holds", held_in_words(lock, transaction))
                for lock in transaction["held"]
                if lock["stalled_by"] or screen.verbose
            ],
        )
        for number, transaction in enumerate(shown["transactions"], 1)
    ]
    screen.groups(groups, _MAX_OTHERS)


def _show_consumers(screen: Screen, shown: dict[str, Any]) -> None:
    """Those that are not safe stand under their statements."""
    screen.heading(shown["impact"])
    others = [
        (
            "widens" if consumer["widens"] else consumer["effect"],
            consumer_in_words(consumer, screen),
        )
        for consumer in shown["consumers"]
        if consumer["effect"] not in NOT_SAFE
        and (consumer["effect"] != "unaffected" or (consumer["widens"] and screen.verbose))
    ]
    screen.rows(others, _MAX_OTHERS)


def _show_way_back(screen: Screen, shown: dict[str, Any]) -> None:
    if shown["down"] != "none":
        state = "verified" if shown["down"] == "restores" else "review_required"
        screen.heading(DOWN_OUTCOMES[shown["down"]], state)
        findings = [finding for finding in down_findings(shown) if not finding["accepted"]]
        screen.rows([(finding["rule"], _finding(finding, screen)) for finding in findings])
        unjudged = [("unjudged", _at(each) + each["reason"]) for each in down_unjudged(shown)]
        screen.rows(unjudged, _MAX_OTHERS)
    if shown["no_return"] and shown["no_return"] not in shown["reason"]:
        screen.rows([("rollback", shown["no_return"])])


def _accepted(screen: Screen, shown: dict[str, Any]) -> list[Row]:
    return [
        *((f["rule"], _at(f) + _finding(f, screen)) for f in shown["findings"] if f["accepted"]),
        *(
            (consumer["effect"], _at(consumer) + consumer_in_words(consumer, screen))
            for consumer in shown["consumers"]
            if consumer["accepted"]
        ),
    ]
