"""The comments with which a migration accepts a finding."""

import hashlib
import re
from collections.abc import Iterator

from rehearsal_pipeline.model.errors import InvalidInput
from rehearsal_pipeline.model.hazards import Acceptance
from rehearsal_pipeline.sql.redaction.secrets import without_secrets
from rehearsal_pipeline.sql.script import line_comments, split
from rehearsal_pipeline.sql.tokens import line_at, scan, tokenize

MAX_REASON = 4000
_OURS = re.compile(r"(?i)--\s*rehearsal\s*:\s*accept\b(.*)")
_FORM = re.compile(
    r"""(?ix)\s+ (?P<rule>\S+) (?:\s+ (?P<table>(?:"[^"]+"|[^\s"])+))?? \s+ because \s+
    (?P<reason>\S.*)"""
)
_SEAL = re.compile(r"\(while the statements sum to ([0-9a-f]{8})\)$")


def sealed(reason: str, script: str) -> str:
    """For a comment that Rehearsal writes. It accepts nothing once a statement is edited."""
    return f"{reason} (while the statements sum to {_sum(script)})"


def _sum(script: str) -> str:
    """Comments and layout do not count."""
    texts = (token.text for token in scan(script.replace("\r\n", "\n")) if token.text != ";")
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()[:8]


def acceptances_in(script: str) -> Iterator[Acceptance]:
    """Each `accept` comment. One inside a string or a block comment is only text."""
    if "rehearsal" not in script.lower():
        return
    for comment in line_comments(script, split(script)):
        if ours := _OURS.fullmatch(comment[0].rstrip()):
            seal = _SEAL.search(ours[1])
            if not seal or seal[1] == _sum(script):
                yield _read(ours[1], line_at(script, comment.start()))


def split_off_acceptances(comments: str) -> tuple[str, list[str]]:
    """The other comments, and the `accept` ones."""
    ours = [found for found in line_comments(comments, []) if _OURS.match(found[0])]
    for found in reversed(ours):
        comments = comments[: found.start()] + comments[found.end() :].removeprefix("\n")
    return comments.rstrip(), [found[0] for found in ours]


def standing_acceptance(text: str) -> Acceptance:
    """One of the setting `accept`."""
    return _read(f" {text.strip()}", None)


def _read(text: str, line: int | None) -> Acceptance:
    found = _FORM.fullmatch(text)
    parts = tokenize(found["table"] or "") if found else []
    names = tuple(token.name for token in parts[::2] if token.name)
    is_name = len(parts) in (0, 1, 3) and len(names) == (len(parts) + 1) // 2
    if not (found and is_name) or found["reason"] == "REASON" or len(found["reason"]) > MAX_REASON:
        what = "Each text of the setting accept must read:"
        if line:
            what = f"The comment at line {line} must read: -- rehearsal: accept"
        raise InvalidInput(
            f"{what} RULE [TABLE] because REASON, "
            f"with a reason of your own, of at most {MAX_REASON:,} characters."
        )
    if found["rule"].lower() == "dynamic_sql" and not names:
        raise InvalidInput("Name the function: accept dynamic_sql FUNCTION because REASON.")
    reason = without_secrets(" ".join(found["reason"].split()))
    return Acceptance(rule=found["rule"].lower(), table=names, reason=reason, line=line)
