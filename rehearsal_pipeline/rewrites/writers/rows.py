"""Writers who insert, update and delete rows of one table, and later look for what they wrote."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rehearsal_pipeline.impact.trials.row_order import contents_of
from rehearsal_pipeline.rows.row_maker import NewRow, RowMaker
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import OF_ROWS

Verb = Literal["INSERT", "UPDATE", "DELETE"]
_MAX_TRIES = 40  # for one row


class Mishap(NamedTuple):
    table: str
    turn: int
    verb: Verb
    condition: str | None  # of its failure. None if it was lost


class Turn(NamedTuple):
    old: NewRow  # there from the start. It is updated, and then inserted again
    new: NewRow  # what it is updated to


def turns_for(maker: RowMaker, after: Session, table: Relation, wanted: int) -> list[Turn]:
    """Up to so many, with rows that no constraint refuses before the script or after it."""
    session, rows = maker.session, []
    maker.max_tries = _MAX_TRIES
    with session.scratch():
        for number in range(2 * wanted):
            if not (row := maker.another(table, depth=number) or maker.another(table)):
                break
            rows.append(row)
            # So that the next one differs from it, unless that would then refer to it.
            if all(key.parent != table.oid for key in table.foreign_keys):
                _fits(session, row)
    with after.scratch():
        after.attempt("SET CONSTRAINTS ALL IMMEDIATE")
        rows = [row for row in rows if _fits(after, row)]
    return [Turn(*pair) for pair in zip(rows[::2], rows[1::2], strict=False)]


def _fits(session: Session, row: NewRow) -> bool:
    failures = [session.attempt(sql).failure for sql in (*row.parents, row.insert())]
    return not any(failure and failure.sqlstate.startswith(OF_ROWS) for failure in failures)


def lasting_columns(before: Session, after: Session, table: Relation) -> set[str]:
    """Those whose names and values the script leaves as they are."""
    both = (contents_of(session, [table.oid]) for session in (before, after))
    was, now = (found[0].checksums.items() if found else set() for found in both)
    return {name for name, _ in was & now}


class Writer:
    def __init__(self, session: Session, turns: list[Turn], lasting: set[str]) -> None:
        self._session, self._turns, self._lasting = session, turns, lasting
        self.table = turns[0].old.table
        self._kept: dict[tuple[int, Verb], str] = {}  # each row's lasting values, as JSON
        self.mishaps: list[Mishap] = []
        for turn, (old, new) in enumerate(turns):
            for sql in (*old.parents, *new.parents):
                session.run(sql)
            self._write(turn, "INSERT", old.insert())

    def take_turn(self, turn: int) -> None:
        if turn >= len(self._turns) or (turn, "INSERT") not in self._kept:
            return
        old, new = self._turns[turn]
        values = ", ".join(f"{quote(name)} = {literal(v)}" for name, v in new.cells.items())
        if values and self._lasting:
            self._change(turn, "UPDATE", f"UPDATE {self.table.quoted} SET {values}")
        # Deleting it again shows that too, and leaves room for the row that is to stay.
        if (turn, "INSERT") not in self._kept:
            self._write(turn, "INSERT", old.insert())
        if (turn, "INSERT") in self._kept and self._lasting:
            self._change(turn, "DELETE", f"DELETE FROM {self.table.quoted}")
        if (turn, "INSERT") not in self._kept:
            self._write(turn, "INSERT", old.insert())

    def _change(self, turn: int, verb: Verb, sql: str) -> None:
        """Of the row that this turn has inserted."""
        row = self._finding(self._kept[turn, "INSERT"])
        if self._write(turn, verb, f"{sql} WHERE (tableoid, ctid) = ({row})"):
            del self._kept[turn, "INSERT"]

    def _write(self, turn: int, verb: Verb, sql: str) -> bool:
        returning = f"RETURNING pg_catalog.to_jsonb({quote(self.table.name)}.*)"
        reply = self._session.attempt(f"{sql} {returning}")
        if reply.failure:
            self.mishaps.append(Mishap(self.table.qualified, turn, verb, reply.failure.condition))
        elif reply.rows and verb != "DELETE":
            self._kept[turn, verb] = reply.rows[0][0] or "{}"
        return bool(reply.rows) and not reply.failure

    def _finding(self, row: str) -> str:
        passing = ", ".join(literal(name) for name in json.loads(row) if name not in self._lasting)
        return (
            f"SELECT tableoid, ctid FROM {self.table.quoted} t WHERE pg_catalog.to_jsonb(t.*) "
            f"@> ({literal(row)}::jsonb - ARRAY[{passing}]::text[]) LIMIT 1"
        )

    def lost(self) -> Iterator[Mishap]:
        for (turn, verb), row in self._kept.items():
            if not self._session.run(self._finding(row)).rows:
                yield Mishap(self.table.qualified, turn, verb, None)
