"""A check as Markdown, for a pull request's comment or a job's summary.

GitHub finds mentions, issue numbers and links after it has removed backslashes, and leaves only
code alone. So whatever is not a plain word becomes code.
"""

import re
from collections.abc import Iterator
from functools import partial
from textwrap import indent
from typing import Any

from rehearsal_pipeline.model.proof import Proof
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.documents import fenced, with_server_message
from rehearsal_pipeline.report.findings import finding_in_words, further_objections
from rehearsal_pipeline.report.migration.script import Passage, annotated
from rehearsal_pipeline.report.migration.timeline import (
    by_waiting,
    held_in_words,
    transaction_in_words,
)
from rehearsal_pipeline.report.migration.way_back import DOWN_OUTCOMES, down_findings, down_unjudged
from rehearsal_pipeline.report.stopped_script import MIGRATION, handed_out
from rehearsal_pipeline.report.summary import affected_statements, summary
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

MAX_BYTES = 60_000  # a comment has room for 65,536 characters, and a workflow may add some
_MAX_TEXT = 600
_MAX_SQL = 12_000
_PLAIN_WORD = re.compile(r"\(?(?![0-9a-fA-F]{7})[A-Za-z0-9]+('s|(,[0-9]{3})+)?\)?[.,;:]?")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render_markdown(proof: Proof, limit: int = MAX_BYTES) -> str:
    """Lists are shortened until it fits, so that the verdict and every count always show."""
    shown = summary(proof)
    if proof.impact and shown["operation"] == "migration":
        body = partial(_of_migration, shown, annotated(proof.impact.script, shown))
    else:
        body = partial(_of_request, shown, handed_out(proof).get(MIGRATION, ""))
    for room in (100, 30, 10, 3, 1, 0):
        text = "\n\n".join(filter(None, (*_opening(shown), *body(room), *_ending(shown, room))))
        if len(text.encode()) < limit:
            break
    return text + "\n"


def _opening(shown: dict[str, Any]) -> Iterator[str]:
    yield f"## Rehearsal: {_words(shown['verdict'])}"
    yield f"{as_code(shown['title'])}: {as_prose(shown['reason'])}"
    if shown["seen"]:
        yield as_prose(shown["seen"]["text"])


def _ending(shown: dict[str, Any], room: int) -> Iterator[str]:
    if spots := [f"Note: {as_prose(text)}" for text in shown["blind_spots"]]:
        yield _folded("Blind spots", _bullets(spots, room))
    yield f"This is a preview, and nobody has signed it. Packet: {as_code(shown['packet_digest'])}"


def _of_request(shown: dict[str, Any], migration: str, room: int) -> Iterator[str]:
    yield _section("Findings", [_finding(finding, room) for finding in shown["findings"]], room)
    yield _advice(shown, room)
    yield from _consumers(shown, room)
    yield from _safe_form(shown, room)
    yield from _undo(shown, room)
    if shown["safe_sql"]:
        yield _script("Another way, as expand and contract", migration, room)
    else:
        script = _script("The safe migration, written by Rehearsal", migration, room)
        yield script or "`--out` writes the safe migration."


def _script(title: str, sql: str | None, room: int) -> str:
    """All of it or nothing, since people copy it."""
    if sql is None or len(sql) > _MAX_SQL or room < 10:
        return ""
    return _folded(title, fenced(_CONTROL.sub("\ufffd", without_secrets(sql))))


def _safe_form(shown: dict[str, Any], room: int) -> Iterator[str]:
    if not (form := shown["safe_form"]):
        return
    yield f"### The safe form\n\n{form['text']}"
    steps = enumerate(form["steps"], 1)
    yield _bullets([f"Step {number}: {as_prose(step['text'])}" for number, step in steps], room)
    yield _bullets([f"Why not: {_with_code(why)}" for why in form["why_not"]], room)
    if form["how"]:
        yield "What it gives up:"
        yield _bullets([f"Note: {_with_code(text)}" for text in form["gives_up"]], room)
        yield form["how"]
    yield _script("safe.sql", shown["safe_sql"], room)


def _undo(shown: dict[str, Any], room: int) -> Iterator[str]:
    if (undo := shown["undo"]) and shown["down"] != "restores":
        yield f"{undo['text']} {_with_code(undo['why_not'] or '')}".rstrip()
        yield _bullets([f"Loses: {_with_code(text)}" for text in undo["loses"]], room)
        yield _script("undo.sql", shown["undo_sql"], room)


def _of_migration(shown: dict[str, Any], passages: list[Passage], room: int) -> Iterator[str]:
    if len(passages) > room:  # then the statements at which nothing is wrong give way
        passages = [passage for passage in passages if _notes(passage, 0)]
    listed = [_passage(p, room) for p in passages if p.line or _notes(p, 0)]
    yield _section("The script", listed, room)
    yield _section("Locks", list(_transactions(shown, room)), room)
    yield "### Consumers"
    yield from _consumers(shown, room)
    yield from _safe_form(shown, room)
    yield f"### The way back\n\n{DOWN_OUTCOMES[shown['down']]}"
    faults = [_finding(finding, room) for finding in down_findings(shown)]
    faults += [f"Line {each['line']}: {as_prose(each['reason'])}" for each in down_unjudged(shown)]
    yield _bullets(faults, room)
    yield from _undo(shown, room)
    yield _advice(shown, room)
    accepted = [_finding(finding, 0) for finding in shown["findings"] if finding["accepted"]]
    accepted += [_consumer(consumer, 0) for consumer in shown["consumers"] if consumer["accepted"]]
    yield _section("Accepted", accepted, room)
    objections = (objection["text"] for objection in further_objections(shown))
    doubts = (c["text"] for c in shown["checks"] if c["outcome"] != "passed")
    others = [f"Also: {as_prose(t)}" for t in (*objections, *doubts) if t not in shown["reason"]]
    yield _section("The proof", others, room)


def _passage(passage: Passage, room: int) -> str:
    line = (
        f"Line {passage.line}: {as_code(passage.opening)}" if passage.line else "The whole script"
    )
    return _with_list(line, _notes(passage, room), room)


def _notes(passage: Passage, room: int) -> list[str]:
    """What is accepted, and each consumer's reason, are in sections of their own."""
    return [
        *(
            f"accepted: {as_code(f['rule'])}"
            if f["accepted"]
            else _finding(f | {"line": None}, room)
            for f in passage.findings
        ),
        *(
            f"{'accepted: ' if c['accepted'] else ''}**{c['effect']}** {_label(c)}"
            for c in passage.consumers
        ),
        *(f"**not judged**: {as_prose(statement['reason'])}" for statement in passage.unjudged),
    ]


def _transactions(shown: dict[str, Any], room: int) -> Iterator[str]:
    """Those that make anyone wait, each with its stalls first."""
    for number, transaction in by_waiting(shown["transactions"])[0]:
        blocking = [lock for lock in transaction["held"] if lock["blocks"]]
        blocking.sort(key=lambda lock: not lock["stalled_by"])
        held = [f"Holds {as_prose(held_in_words(lock, transaction))}" for lock in blocking]
        yield _with_list(transaction_in_words(number, transaction), held, room)


def _consumers(shown: dict[str, Any], room: int) -> Iterator[str]:
    yield f"Impact: {as_prose(shown['impact'])}"
    unsafe = [consumer for consumer in shown["consumers"] if consumer["effect"] in NOT_SAFE]
    yield _bullets([_consumer(consumer, room) for consumer in unsafe], room)
    if broken := [c for c in shown["consumers"] if c["effect"] == "already_broken"]:
        listed = [f"**already broken** {_label(consumer)}" for consumer in broken]
        yield _folded(f"Already broken: {len(broken):,}", _bullets(listed, room))


def _consumer(consumer: dict[str, Any], room: int) -> str:
    why = with_server_message(consumer["reason"], consumer["server_message"])
    text = f"**{consumer['effect']}** {_label(consumer)}: {as_prose(why)}"
    if consumer["accepted"]:
        text += f" Accepted because {as_prose(consumer['accepted'])}"
    statements = [f"In the file: {as_prose(each)}" for each in affected_statements(consumer)[:room]]
    return _with_list(text, statements, room)


def _finding(finding: dict[str, Any], room: int) -> str:
    text = _by_rule(finding, finding_in_words(finding))
    if finding["count_sql"] and finding["count_sql"] not in finding["way_out"]:
        text += f" {as_code(finding['count_sql'])}"
    return _with_list(text, list(map(as_code, finding["difference"])), room)


def _advice(shown: dict[str, Any], room: int) -> str:
    return _section("Advice", [_by_rule(each, each["reason"]) for each in shown["advice"]], room)


def _label(consumer: dict[str, Any]) -> str:
    parts = (consumer["title"], consumer["location"], consumer["first_words"])
    return ", ".join(as_code(part) for part in parts if part)


def _by_rule(finding: dict[str, Any], text: str) -> str:
    place = f", line {finding['line']}" if finding["line"] else ""
    return f"{as_code(finding['rule'])}{place}: {_with_code(text)}"


def _with_code(text: str) -> str:
    """Between backquotes, a message of ours has SQL or a comment for the reader to copy."""
    parts = (
        as_code(p) if n % 2 else as_prose(p) for n, p in enumerate(text.split("`")) if p.strip()
    )
    return " ".join(parts)


def _section(title: str, items: list[str], room: int) -> str:
    return f"### {title}\n\n{_bullets(items, room)}" if items else ""


def _with_list(text: str, items: list[str], room: int) -> str:
    """An item of a list, with a list of its own."""
    return "\n".join(filter(None, [text, indent(_bullets(items, room), "  ")]))


def _bullets(items: list[str], room: int) -> str:
    more = [f"and {len(items) - room:,} more, in `--json`"] if len(items) > room else []
    return "\n".join(f"- {item}" for item in items[:room] + more)


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _words(verdict: str) -> str:
    return verdict.replace("_", " ")


def _one_line(text: str) -> str:
    text = _CONTROL.sub("\ufffd", " ".join(without_secrets(text).split()))
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…"


def as_code(text: str) -> str:
    text = _one_line(text)
    fence = "`" * (max(map(len, re.findall("`*", text))) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def as_prose(text: str) -> str:
    """Never at the start of a line, where a number would begin a list."""
    return " ".join(map(_word, _one_line(text).split()))


def _word(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word):
        return word
    core = word.rstrip(".,;:") or word
    ours = re.fullmatch(r"`([^`]+)`", core)  # such as a setting that a message names
    return as_code(ours[1] if ours else core) + word[len(core) :]
