"""Take the statements out of a DO block that only asks the catalog whether they are due.

No form can reach into a block for a key, a NOT NULL, a backfill or a change of type. The sandbox
knows the schema, so it has answered the block's question, and each step asks its own again.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.swap.actions import RETYPE, actions
from rehearsal_pipeline.sql.files.blocks import undecided
from rehearsal_pipeline.sql.files.migration_file import fragments_of
from rehearsal_pipeline.sql.statements import is_query
from rehearsal_pipeline.sql.tokens import body_of, identifiers, opening, tokenize

_STEERING = {"declare", "return", "else", "elsif", "elseif", "loop", "execute", "perform", "call"}
_STEERING |= {"commit", "rollback", "found", "assert", "case"}
_OF_THE_SCHEMA = ("duplicate_", "undefined_")  # errors that no row can cause


def unwrapped(steps: Sequence[Step], run: MigrationRun, small: Container[str]) -> list[Step]:
    relations = run.before.relations
    tables = {each.name for each in relations.values()}
    stalling = {
        seen.step.part.sql: bool(seen.rewrites)
        for seen in run.execution.observations
        if seen.step.verb == "do" and seen.stalled
        if any(relations[oid].qualified not in small for oid in seen.scans)
    }

    def statements_of(step: Step) -> Iterator[Statement]:
        for each in step.statements:
            inner = _inner(each.sql, tables) if each.sql in stalling else []
            if inner and (stalling[each.sql] or any(map(_needs_steps, inner))):
                first, *others = (Statement(sql, each.line, is_teams=True) for sql in inner)
                yield from (first.with_comments_of(each), *others)
            else:
                yield each

    return [replace(step, statements=tuple(statements_of(step))) for step in steps]


def _needs_steps(sql: str) -> bool:
    """A check, a foreign key or an index has a form that keeps the block."""
    found = actions(sql)
    return (
        is_query(sql)
        or any(each.action in (RETYPE, "AT_SetNotNull") for each in found)
        or bool(found and {"unique", "primary"} & identifiers(sql))
    )


def _inner(sql: str, tables: set[str]) -> list[str]:
    """Nothing unless they do by themselves what the block does."""
    body, fragments = body_of(sql), fragments_of(sql)
    keys = [token.key for token in tokenize(body.value)] if body else []
    statements = [each for each in fragments if each.kind == "statement"]
    own = [key for each in statements for key in opening(each.text, len(each.text))]
    if any(keys.count(word) > own.count(word) for word in _STEERING) or undecided(sql, tables):
        return []
    if any(identifiers(each.text) & tables for each in fragments if each not in statements):
        return []
    if "exception" in keys:
        handlers = pairwise(keys[keys.index("exception") :])
        if not all(b.startswith(_OF_THE_SCHEMA) for a, b in handlers if a in ("when", "or")):
            return []
    # The block stalled, so one branch ran. Of any other, only a schema can be compared afterwards.
    is_one_branch = len({(each.guards, each.handlers) for each in statements}) == 1
    if not is_one_branch and any(is_query(each.text) for each in statements):
        return []
    return [each.text.strip() for each in statements]
