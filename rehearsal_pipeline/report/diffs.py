"""The two patch artifacts, in the form that `git apply` takes."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.plan import FileEdit, Patch, Plan

_EMPTY = "# There is nothing to apply.\n"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # git ends lines at \n alone


@dataclass(frozen=True)
class Fix:
    """A part of `consumers.patch` that can be merged alone. Several may add the same new file."""

    mends: tuple[Consumer, ...]
    edits: tuple[FileEdit, ...]


def consumers_patch(evidence: Evidence, plan: Plan) -> str:
    edits = dict.fromkeys(edit for fix in fixes(evidence, plan) for edit in fix.edits)
    return "".join(diff(edit.path, edit.before, edit.after) for edit in edits) or _EMPTY


def fixes(evidence: Evidence, plan: Plan) -> list[Fix]:
    consumers = {consumer.id: consumer for consumer in evidence.consumers}
    by_edits: dict[tuple[FileEdit, ...], list[Consumer]] = {}
    patched = {consumers[patch.id]: _patched_sql(evidence, patch) for patch in plan.patches}
    for patch in plan.patches:
        consumer = consumers[patch.id]
        if edits := patch.edits or _edits(evidence, consumer, patch, patched):
            by_edits.setdefault(edits, []).append(consumer)
    return [Fix(tuple(fixed), edits) for edits, fixed in by_edits.items()]


def _patched_sql(evidence: Evidence, patch: Patch) -> str | None:
    return patch.patched_sql if evidence.already_applied else patch.view_sql


def _edits(
    evidence: Evidence, consumer: Consumer, patch: Patch, texts: Mapping[Consumer, str | None]
) -> tuple[FileEdit, ...]:
    patched = _patched_sql(evidence, patch)
    if not patched:
        return ()
    if consumer.path and consumer.part_of:  # one edit mends all the named queries of a file
        before = after = evidence.shared_files[consumer.part_of]
        for other, text in texts.items():
            if text and other.path == consumer.path:
                after = after.replace(other.definition, text, 1)
        return (FileEdit(path=consumer.path, before=before, after=after),)
    if consumer.path and consumer.is_patchable:
        return (FileEdit(path=consumer.path, before=consumer.definition, after=patched),)
    return (FileEdit(path=_home_for(consumer), after=patched.rstrip("\n") + "\n"),)


def new_files(files: Mapping[str, str]) -> str:
    return "".join(diff(path, None, text) for path, text in sorted(files.items())) or _EMPTY


def diff(path: str, before: str | None, after: str) -> str:
    lines = difflib.unified_diff(
        _LINE.findall(before or ""),
        _LINE.findall(after),
        "/dev/null" if before is None else _header(f"a/{path}"),
        _header(f"b/{path}"),
    )
    ending = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + ending for line in lines)


def _header(path: str) -> str:
    if re.fullmatch(r"[\w./@+-]+", path):
        return path
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in path.encode())
    return f'"{"".join(escaped)}"'


def _home_for(consumer: Consumer) -> str:
    """A new file, for SQL that came from the database, the catalog, code or a file in UTF-16."""
    folder = "functions" if consumer.kind == "function" else "queries"
    name = consumer.id.rpartition(":")[2]
    safe = re.sub(r"[^a-z0-9_.-]+", "_", name).strip(".")[:80]
    unique = safe if safe == name else f"{safe}-{short(digest_of(consumer.id.encode()), 8)}"
    return f"rehearsal/{folder}/{unique}.sql"
