"""Put sequences back where they stood, since no rollback does."""

import re
from collections.abc import Iterable

from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Row, Session

_TOGETHER = 100  # more locks at once would slow every later transaction of the session
_REWIND = """SELECT count(pg_catalog.setval(s, v, c))
    FROM ROWS FROM (pg_catalog.unnest($1::regclass[]), pg_catalog.unnest($2::bigint[]),
                    pg_catalog.unnest($3::boolean[])) u(s, v, c)"""
# lastval() tells whether any has moved, unless it was set, or the last one used is gone again.
_MOVES_UNSEEN = re.compile(r"\b(setval|create|drop|discard)\b", re.IGNORECASE)


class Sequences:
    def __init__(self, session: Session, schema: Schema) -> None:
        self._session = session
        reads = [
            f"SELECT tableoid, last_value, is_called FROM {relation.quoted}"
            for relation in schema.relations.values()
            if relation.kind == "S"
        ]
        marks = []
        for start in range(0, len(reads), _TOGETHER):
            batch = reads[start : start + _TOGETHER]
            together = session.run(" UNION ALL ".join(batch))
            replies = map(session.run, batch) if together.failure else [together]  # one is gone
            marks += [row for reply in replies for row in reply.rows]
        self._marks = {int(row[0] or 0): row for row in marks}
        stored = [routine.definition.partition("\n")[2] for routine in schema.routines.values()]
        stored += [relation.definition or "" for relation in schema.relations.values()]
        stored += [attached.expression or "" for attached in schema.attachments]
        self._is_watchable = not any(map(_MOVES_UNSEEN.search, stored))
        self._may_have_moved = False

    def rewind(self, before: Iterable[str] = ()) -> None:
        """`before`: the statements that run next."""
        session = self._session
        if self._marks and (
            self._may_have_moved
            or not self._is_watchable
            or not session.attempt("SELECT pg_catalog.lastval()").failure
        ):
            self.put_back(self._marks)
        self._may_have_moved = any(map(_MOVES_UNSEEN.search, before))

    def put_back(self, moved: Iterable[int]) -> None:
        """Only these, when it is known that no other has moved."""
        if marks := [self._marks[oid] for oid in moved if oid in self._marks]:
            self._set(marks)
            self._session.execute("DISCARD SEQUENCES")

    def as_if_used(self) -> None:
        """Give currval() an answer, until the next rewind."""
        self._set(list(self._marks.values()))
        self._may_have_moved = True

    def _set(self, marks: list[Row]) -> None:
        for start in range(0, len(marks), _TOGETHER):
            parts = zip(*marks[start : start + _TOGETHER], strict=True)
            self._session.execute(_REWIND, ["{" + ",".join(map(str, p)) + "}" for p in parts])
