"""Spell out the transactions that a script gets from its tool and from PostgreSQL's protocol."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from rehearsal_pipeline.model.sending import Batch, Script
from rehearsal_pipeline.sql.files.migration_file import Part, read_migration
from rehearsal_pipeline.sql.tokens import opening, words

_NEVER_IN_A_TRANSACTION = re.compile(
    r"(create|drop)( unique)? index concurrently|reindex .*\b(concurrently|schema|database|system)"
    r"|vacuum|alter system|discard all|(create|drop) (database|tablespace)"
    r"|alter table .* detach partition .* concurrently|cluster\s*$"
)
# An implicit transaction cannot be started by hand, so this raises what PostgreSQL would.
_REFUSAL = "DO $$ BEGIN RAISE no_active_sql_transaction; END $$"
_REFUSED_IF_IMPLICIT = {
    "query": ("savepoint", "release"),
    "pipeline": ("savepoint", "release", "lock", "declare"),
}


def refuses_transactions(sql: str) -> bool:
    return bool(_NEVER_IN_A_TRANSACTION.match(" ".join(opening(sql, 16))))


def as_sent(script: Script) -> list[Part]:
    """Its statements, among a BEGIN and a COMMIT for each transaction that it does not spell."""
    parts, batches = read_migration(script.text), script.batches
    if not batches:
        return parts
    sent: list[Part] = []
    starts = [0, *(bisect_left(parts, b.line, key=lambda part: part.line) for b in batches[1:])]
    for batch, start, end in zip(batches, starts, [*starts[1:], len(parts)], strict=True):
        sent += _batch_as_sent(parts[start:end], batch) if start < end else ()
    return sent


def _batch_as_sent(parts: Sequence[Part], batch: Batch) -> Iterator[Part]:
    is_grouped = batch.protocol != "statements" and len(parts) > 1
    is_explicit, is_implicit = batch.in_transaction, False
    if is_explicit and parts[0].role != "begin":
        yield Part(parts[0].line, "BEGIN", role="begin")
    for part in parts:
        commits_at_once = batch.protocol == "pipeline" and refuses_transactions(part.sql)
        is_in_none = not (is_explicit or is_implicit)
        if is_grouped and is_in_none and part.role != "begin" and not commits_at_once:
            is_implicit = True
            yield Part(part.line, "BEGIN", role="begin")
        if is_implicit and opening(part.sql)[0] in _REFUSED_IF_IMPLICIT[batch.protocol]:
            yield Part(part.line, _REFUSAL)
        yield part
        if part.role in ("begin", "commit", "rollback"):
            is_chained = opening(part.sql, 5).count("chain") > opening(part.sql, 5).count("no")
            is_explicit, is_implicit = part.role == "begin" or is_chained, False
    if is_implicit or (is_explicit and batch.in_transaction):
        yield Part(parts[-1].line, "COMMIT", role="commit")
    if batch.needs_open_transaction and not is_explicit:
        yield Part(parts[-1].line, _REFUSAL)


def transactions_of(script: Script) -> list[tuple[bool, tuple[str, ...]]]:
    """Each transaction's statements, after whether it matters that they are in a block.
    Two ways to send a script have the same result if these are equal."""
    found: list[tuple[bool, tuple[str, ...]]] = []
    block: list[str] | None = None
    for part in (*as_sent(script), Part(0, "COMMIT", role="commit")):
        if part.role == "begin":
            block = block or []
        elif part.role in ("commit", "rollback"):
            if block:
                found.append((len(block) > 1 or _minds_a_block(block[0]), tuple(block)))
            block = None
        elif block is not None:
            block.append(part.sql)
        else:
            found.append((False, (part.sql,)))
    return found


def _minds_a_block(sql: str) -> bool:
    return commits_by_itself(sql) or opening(sql)[0] in ("lock", "savepoint", "declare")


def commits_by_itself(sql: str) -> bool:
    """Or may do so."""
    verb = opening(sql)[0]
    may_commit = verb == "call" or (verb == "do" and bool(words(sql) & {"commit", "rollback"}))
    return may_commit or refuses_transactions(sql)


def cannot_have_run(script: Script) -> bool:
    """Whether PostgreSQL would refuse a statement for the transaction that it is in."""
    blocks = (statements for is_block, statements in transactions_of(script) if is_block)
    return any(refuses_transactions(sql) for statements in blocks for sql in statements)
