"""Rehearse dual-write while another session writes under both names."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from rehearsal_pipeline.expand_contract.dual_write.triggers import ColumnPair
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.trials.compare import Probe, compare
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.rewrites.writers.units import Unit, as_signed
from rehearsal_pipeline.rewrites.writers.writes import under_writes
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import opening

NAME = "concurrent_writes_agree"
_HAS_COLUMN = "SELECT FROM pg_catalog.pg_attribute WHERE attrelid = $1::regclass AND attname = $2"
_CANDIDATES = 12


class Value(NamedTuple):
    """One value, as it is written under the old name and under the new."""

    old: str | None
    new: str | None


@dataclass
class RepeatableWrites:
    """Writes that the untouched table accepts again and again."""

    pair: ColumnPair
    row: NewRow | None = None  # to insert and delete
    inserted: Value | None = None  # that row's value of the column
    toggle: tuple[Value, Value] | None = None  # a value that rows have, and one that they may have

    def update(self, was: Value, now: Value, *, by_new_name: bool) -> str:
        target = self.pair.target
        matches = (
            f"{quote(target.old)}::text = CAST({literal(was.old)} AS {target.column.type})::text"
        )
        name, value = (self.pair.new, now.new) if by_new_name else (target.old, now.old)
        return f"UPDATE {target.table.quoted} SET {quote(name)} = {literal(value)} WHERE {matches}"

    def round(self, session: Session, turn: int, *, has_new: bool) -> Iterator[Message]:
        """Make each write once, under names that alternate by turn. Yields what went wrong."""
        target = self.pair.target
        returning = f"RETURNING ctid, {self.pair.diverges() if has_new else 'false'}"
        new_on_odd = has_new and turn % 2 == 1
        new_on_even = has_new and turn % 2 == 0
        writes = []
        if self.toggle:
            first, second = self.toggle
            writes.append(self.update(first, second, by_new_name=new_on_odd))
            writes.append(self.update(second, first, by_new_name=new_on_even))
        if row := self.row:
            if new_on_odd and self.inserted:
                row = row.without([target.old]).with_value(self.pair.new, self.inserted.new)
            writes.append(row.insert())
        for sql in writes:
            reply = session.attempt(f"{sql} {returning}")
            if reply.failure:
                yield message("concurrent_write_failed", condition=reply.failure.condition)
            elif not reply.rows:
                yield message("concurrent_write_missed")
            elif any(diverges == "t" for _, diverges in reply.rows):
                yield message("concurrent_write_diverged")
            elif opening(sql)[0] == "insert":
                deleting = f"DELETE FROM {target.table.quoted} WHERE ctid = $1"
                if session.attempt(deleting, reply.rows[0][:1]).failure:
                    yield message("concurrent_delete_failed")

    def can_be_repeated(self, session: Session) -> bool:
        with session.scratch():
            session.attempt("SET CONSTRAINTS ALL IMMEDIATE")
            self.prepare(session)
            return not any(any(self.round(session, turn, has_new=False)) for turn in range(3))

    def prepare(self, session: Session) -> None:
        """Insert the rows that the new row refers to."""
        if self.row:
            for sql in self.row.parents:
                session.attempt(sql)


def updates_agree(databases: BeforeAndAfter, writes: RepeatableWrites) -> Check:
    """Some triggers look at which columns a statement assigned, and not at their values."""
    name = "updates_agree"
    old, new = writes.pair.target.old, writes.pair.new
    if not writes.toggle:
        return Check(name=name, outcome="passed", text=message("no_update_to_compare", column=old))
    as_before = Probe(writes.update(*writes.toggle, by_new_name=False))
    faults = []
    for column in (old, new):
        afterwards = Probe(writes.update(*writes.toggle, by_new_name=column == new))
        run = compare(databases.before, databases.after, as_before, afterwards)
        if run.differs:
            faults.append(message("update_under_name", column=column, how=run.what))
    passed = message("updates_have_same_effects", old=old, new=new)
    return judged(name, faults, passed, message("updates_have_other_effects"))


def under_a_writer(experiment: Experiment, writes: RepeatableWrites, script: str) -> Check:
    """Each of the script's steps meets a transaction that has written under each name."""
    pair = writes.pair
    table = pair.target.table
    if not (writes.row or writes.toggle):
        text = message("no_repeatable_write", table=table.qualified)
        return Check(name=NAME, outcome="unknown", text=text)
    faults: set[Message] = set()
    with experiment.sandbox.brief_copy() as session:

        def write(_: Unit | None) -> None:
            has_new = bool(session.run(_HAS_COLUMN, [table.quoted, pair.new]).rows)
            for turn in (0, 1):
                faults.update(writes.round(session, turn, has_new=has_new))

        writes.prepare(session)
        if failure := under_writes(experiment.sandbox, session, as_signed(script), write):
            faults.add(message("migration_failed_under_writer", condition=failure.condition))
        if session.run(f"SELECT FROM {table.quoted} WHERE {pair.diverges()} LIMIT 1").rows:
            faults.add(message("columns_differ_afterwards"))
    in_order = sorted(faults, key=Message.canonical)
    return judged(
        NAME,
        in_order,
        message("concurrent_writes_worked", old=pair.target.old, new=pair.new),
        message("under_concurrent_writer"),
    )


def find_writes(databases: BeforeAndAfter, pair: ColumnPair) -> RepeatableWrites:
    """An INSERT and a pair of UPDATEs, as far as the table accepts them repeatedly."""
    session = databases.before.session
    target = pair.target

    def under_both_names(text: str | None) -> Value | None:
        if pair.conversion is None:
            return Value(text, text)
        [converted] = pair.conversion.images(session, [text])
        if isinstance(converted, Failure) or pair.conversion.other_columns:
            return None
        return Value(text, converted)

    row = databases.probes.fresh_row(target.table)
    inserted = under_both_names(row.cells[target.old]) if row and target.old in row.cells else None
    writes = RepeatableWrites(pair, row, inserted)
    if not writes.can_be_repeated(session):
        writes = RepeatableWrites(pair)
    column = quote(target.old)
    stored = session.run(
        f"SELECT {column} FROM {target.table.quoted} WHERE {column} IS NOT NULL LIMIT 4"
    ).rows
    values = [value for (text,) in stored if (value := under_both_names(text))]
    toggles = ((was, now) for was in values for now in (inserted, *values) if now and now != was)
    for toggle in islice(toggles, _CANDIDATES):
        with_updates = replace(writes, toggle=toggle)
        if with_updates.can_be_repeated(session):
            return with_updates
    return writes
