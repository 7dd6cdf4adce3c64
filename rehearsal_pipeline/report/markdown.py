"""A check as Markdown, for a pull request's comment or a job's summary.

GitHub finds mentions, issue numbers and links after it has removed backslashes, and leaves only
code alone. So whatever is not a plain word becomes code.
"""

import re
from collections.abc import Iterator
from typing import Any

from rehearsal_pipeline.model.file_check import FileCheck
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.report.documents import fenced, with_server_message
from rehearsal_pipeline.report.file_summary import file_summary
from rehearsal_pipeline.report.stopped_script import MIGRATION, handed_out
from rehearsal_pipeline.report.summary import affected_statements, finding_in_words
from rehearsal_pipeline.sql.redaction.secrets import without_secrets

MAX_BYTES = 60_000  # a comment has room for 65,536 characters, and a workflow may add some
_MAX_TEXT = 600
_MAX_SQL = 4_000
_PLAIN_WORD = re.compile(r"\(?(?![0-9a-fA-F]{7})[A-Za-z0-9]+('s|(,[0-9]{3})+)?\)?[.,;:]?")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render_markdown(check: FileCheck) -> str:
    """Lists are shortened until it fits, so that the verdict and every count always show."""
    shown = file_summary(check)
    artifacts = [handed_out(change.proof).get(MIGRATION, "") for change in check.changes]
    for room in (100, 30, 10, 3, 0):
        text = "\n\n".join(filter(None, _blocks(shown, artifacts, room, is_lone=check.is_lone)))
        if len(text.encode()) < MAX_BYTES:
            break
    return text + "\n"


def _blocks(
    shown: dict[str, Any], migrations: list[str], room: int, *, is_lone: bool
) -> Iterator[str]:
    yield f"## Rehearsal: {_words(shown['verdict'])}"
    yield f"{_code(shown['title'])}: {_prose(shown['reason'])}"
    if shown["seen"]:
        yield _prose(shown["seen"]["text"])
    if shown["findings"]:
        yield "### Findings"
        yield _bullets([_by_rule(f, finding_in_words(f)) for f in shown["findings"]], room)
    if shown["advice"]:
        yield "### Advice"
        yield _bullets([_by_rule(advice, advice["reason"]) for advice in shown["advice"]], room)
    if shown["unjudged"]:
        yield "### Not judged"
        yield _statements(sorted(shown["unjudged"], key=lambda s: not s["refused"]), room)
    for change, migration in zip(shown["changes"], migrations, strict=True):
        if not is_lone:
            yield f"### Line {change['line']}: {_words(change['verdict'])}"
            yield _code(change["title"]) + (f": {_prose(change['reason'])}" if room else "")
        if room:
            yield from _findings(change, migration, room)
    if shown["skipped"]:
        yield "### Down section, which a deployment does not run"
        yield _bullets(
            [f"Line {s['line']}: {_code(s['statement'])}" for s in shown["skipped"]], room
        )
    spots = dict.fromkeys(text for change in shown["changes"] for text in change["blind_spots"])
    if spots:
        yield _folded("Blind spots", _bullets([f"Note: {_prose(text)}" for text in spots], room))
    digest = f" Packet: {_code(shown['packet_digest'])}" if shown["packet_digest"] else ""
    yield f"This is a preview, and nobody has signed it.{digest}"


def _findings(change: dict[str, Any], migration: str, room: int) -> Iterator[str]:
    yield f"Impact: {_prose(change['impact'])}"
    unsafe = [consumer for consumer in change["consumers"] if consumer["effect"] in NOT_SAFE]
    yield _bullets([_consumer(consumer, room) for consumer in unsafe], room)
    if broken := [c for c in change["consumers"] if c["effect"] == "already_broken"]:
        listed = [f"**already broken** {_label(consumer)}" for consumer in broken]
        yield _folded(f"Already broken: {len(broken):,}", _bullets(listed, room))
    if len(migration) > _MAX_SQL or room < 10:
        yield "`--out` writes the safe migration."
    else:
        sql = fenced(_CONTROL.sub("\ufffd", without_secrets(migration)))
        yield _folded("The safe migration, written by Rehearsal", sql)


def _consumer(consumer: dict[str, Any], room: int) -> str:
    why = with_server_message(consumer["reason"], consumer["server_message"])
    lines = [f"**{consumer['effect']}** {_label(consumer)}: {_prose(why)}"]
    lines += (f"  - In the file: {_prose(text)}" for text in affected_statements(consumer)[:room])
    return "\n".join(lines)


def _label(consumer: dict[str, Any]) -> str:
    parts = (consumer["title"], consumer["location"], consumer["first_words"])
    return ", ".join(_code(part) for part in parts if part)


def _by_rule(finding: dict[str, Any], text: str) -> str:
    place = f", line {finding['line']}" if finding["line"] else ""
    # Between backquotes, a message of ours has SQL or a comment for the reader to copy.
    parts = (_code(p) if n % 2 else _prose(p) for n, p in enumerate(text.split("`")) if p.strip())
    return f"{_code(finding['rule'])}{place}: {' '.join(parts)}"


def _statements(statements: list[dict[str, Any]], room: int) -> str:
    return _bullets(
        [f"Line {s['line']}: {_code(s['statement'])} {_prose(s['reason'])}" for s in statements],
        room,
    )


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


def _code(text: str) -> str:
    text = _one_line(text)
    fence = "`" * (max(map(len, re.findall("`*", text))) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _prose(text: str) -> str:
    """Never at the start of a line, where a number would begin a list."""
    return " ".join(map(_word, _one_line(text).split()))


def _word(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word):
        return word
    core = word.rstrip(".,;:") or word
    ours = re.fullmatch(r"`([^`]+)`", core)  # such as a setting that a message names
    return _code(ours[1] if ours else core) + word[len(core) :]
