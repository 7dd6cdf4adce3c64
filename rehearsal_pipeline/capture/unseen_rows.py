"""A migration's code that reads rows and writes them back sends no write where there are none."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rehearsal_pipeline.capture.layout import Layout
from rehearsal_pipeline.capture.transactions import Transaction
from rehearsal_pipeline.sandbox.session import Session


class Unseen(NamedTuple):
    table: str  # as the sources name it
    is_empty: bool  # otherwise it has rows, but none that the migration looked for


class RowsSought:
    """The tables that a migration read and did not write, between its tool's stamps."""

    def __init__(self, source: Layout) -> None:
        self._source = source
        self._sought: dict[int, bool] = {}  # by object id: whether a read came back with no row
        self._read: dict[int, bool] = {}
        self._written: set[int] = set()
        self._has_used_versions = False

    def add(self, transaction: Transaction, layout: Callable[[], Layout]) -> None:
        for ran in transaction.statements:
            activity = ran.activity
            if activity.is_about_versions:
                if activity.is_stamp and self._has_used_versions:
                    for oid in self._read.keys() - self._written:
                        self._sought[oid] = self._sought.get(oid) or self._read[oid]
                self._read, self._written, self._has_used_versions = {}, set(), True
            elif activity.kind in ("read", "write") and not activity.is_bookkeeping:
                for table in activity.tables:  # which may since have been renamed, or dropped
                    for oid in (*layout().oids.get(table, ()), *self._source.oids.get(table, ())):
                        if activity.kind == "read":
                            self._read[oid] = self._read.get(oid) or ran.tag == "SELECT 0"
                        elif activity.verb == "insert" and len(activity.tables) == 1:
                            self._written.add(oid)  # it looked only so as not to add a row twice

    def unseen(self, original: Session) -> Iterator[Unseen]:
        """`original` is the sources as they were loaded. Its copies have its object ids."""
        of_source = {oid for oids in self._source.oids.values() for oid in oids}
        for oid in sorted(self._sought.keys() & of_source):
            table = original.value("SELECT $1::oid::regclass", [str(oid)]) or ""
            is_empty = not original.run(f"SELECT FROM {table} LIMIT 1").rows
            if is_empty or self._sought[oid]:
                yield Unseen(table, is_empty)
