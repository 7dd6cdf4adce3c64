"""Queries from `pg_stat_statements`."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from rehearsal_pipeline.model.base import digest_of, short
from rehearsal_pipeline.model.evidence import Consumer
from rehearsal_pipeline.postgres.source import MARK, QueryLog
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.logged import shape_of, with_lists_of_one
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.nesting import require_shallow
from rehearsal_pipeline.sql.tokens import tokenize


def logged_queries(query_log: QueryLog, table: Relation) -> Iterator[tuple[Consumer, int]]:
    """Each with its call count."""
    # A backup names every column, of each partition too, and reads the names afresh each time.
    columns = ", ".join(spell(a.name) for a in table.attributes if not a.generated)
    backup = f" ({columns}) TO stdout"
    calls: Counter[str] = Counter()
    for text, number in query_log.calls.items():
        is_backup = text.startswith("COPY ") and text.rstrip(";").endswith(backup)
        ours = MARK in text or is_backup or _reads_system_catalog(text)
        if not ours and (shape := shape_of(text)):
            calls[with_lists_of_one(shape)] += number
    for shape, number in sorted(calls.items()):
        name = f"query:logged-{short(digest_of(shape.encode()), 10)}"
        if table.name in shape:  # other tables' queries must not stop a run
            require_shallow(shape, name)
        yield Consumer(id=name, kind="query", origin="query_log", definition=shape), number


def _reads_system_catalog(text: str) -> bool:
    """Such as pg_dump's statements, which each of our own runs would otherwise add."""
    return any(
        token.key in ("from", "join") and following.key.startswith("pg_")
        for token, following in pairwise(tokenize(text))
    )
