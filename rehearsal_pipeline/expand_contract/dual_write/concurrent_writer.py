"""Rehearse dual-write while another session writes under both names."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from threading import Event

from rehearsal_pipeline.expand_contract.dual_write.triggers import Sync
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.trials.compare import Probe, compare
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.rows.row_maker import NewRow
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql import script
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import opening

NAME = "concurrent_writes_agree"
_HAS_COLUMN = "SELECT FROM pg_catalog.pg_attribute WHERE attrelid = $1::regclass AND attname = $2"
_CANDIDATES = 12

Value = tuple[str | None, str | None]  # under the old name, and under the new


@dataclass
class Writes:
    """What the untouched table accepts again and again."""

    sync: Sync
    row: NewRow | None = None  # to insert and delete
    inserted: Value | None = None
    toggle: tuple[Value, Value] | None = None  # a value that rows hold, and one that they may

    def update(self, was: Value, now: Value, side: int) -> str:
        target = self.sync.target
        held = f"{quote(target.old)}::text = CAST({literal(was[0])} AS {target.column.type})::text"
        name = quote(self.sync.new if side else target.old)
        return f"UPDATE {target.table.quoted} SET {name} = {literal(now[side])} WHERE {held}"

    def round(self, session: Session, turn: int, *, has_new: bool) -> Iterator[str]:
        """Yields what went wrong."""
        table, old = self.sync.target.table.quoted, self.sync.target.old
        checked = f"RETURNING ctid, {self.sync.diverges() if has_new else 'false'}"
        writes = []
        if self.toggle:
            for step, (was, now) in enumerate((self.toggle, self.toggle[::-1])):
                writes.append(self.update(was, now, has_new and (turn + step) % 2))
        if self.row:
            by_new = has_new and turn % 2 and self.inserted
            row = (
                self.row.without([old]).with_value(self.sync.new, by_new[1]) if by_new else self.row
            )
            writes.append(row.insert())
        for sql in writes:
            reply = session.attempt(f"{sql} {checked}")
            if reply.failure or not reply.rows:
                yield (
                    f"a write failed ({reply.failure.condition})"
                    if reply.failure
                    else "a write reached no row"
                )
            elif any(diverges == "t" for _, diverges in reply.rows):
                yield "a write left the two columns unequal"
            elif (
                opening(sql)[0] == "insert"
                and session.attempt(
                    f"DELETE FROM {table} WHERE ctid = $1", reply.rows[0][:1]
                ).failure
            ):
                yield "a new row could not be deleted"

    def repeats(self, session: Session) -> bool:
        with session.scratch():
            session.attempt("SET CONSTRAINTS ALL IMMEDIATE")
            self.prepare(session)
            return not any(
                fault for turn in range(3) for fault in self.round(session, turn, has_new=False)
            )

    def prepare(self, session: Session) -> None:
        for sql in self.row.parents if self.row else ():
            session.attempt(sql)


def updates_agree(databases: BeforeAndAfter, writes: Writes) -> Check:
    """Some triggers look at which columns a statement assigned, and not at their values."""
    faults = []
    for side, name in enumerate((writes.sync.target.old, writes.sync.new)) if writes.toggle else ():
        assert writes.toggle
        probes = (Probe(writes.update(*writes.toggle, under)) for under in (0, side))
        if (run := compare(databases.before, databases.after, *probes)).differs:
            faults.append(f"under {name}, it {run.what}")
    passed = (
        "An UPDATE under either name has the effects that one had before."
        if writes.toggle
        else "No UPDATE of the column could be made up, so only inserts are compared."
    )
    return judged("updates_agree", faults, passed, "An UPDATE of the column differs from before")


def under_a_writer(experiment: Experiment, writes: Writes, text: str) -> Check:
    """The writer never pauses, and gets at least one round in after each of the script's steps."""
    sync = writes.sync
    if not (writes.row or writes.toggle):
        reason = (
            f"{sync.target.table.qualified} accepts no write of ours twice, so concurrent writing "
            "is unproven."
        )
        return Check(name=NAME, outcome="unknown", text=reason)
    table, faults = sync.target.table.quoted, dict[str, None]()
    stop, went_round = Event(), Event()

    def keep_writing(session: Session) -> None:
        turn = 0
        while not stop.is_set():
            turn += 1
            has_new = bool(session.run(_HAS_COLUMN, [table, sync.new]).rows)
            faults.update(dict.fromkeys(writes.round(session, turn, has_new=has_new)))
            went_round.set()

    with (
        experiment.sandbox.copy() as session,
        experiment.sandbox.beside(session) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        writes.prepare(session)
        writer, is_open = pool.submit(keep_writing, other), False
        try:
            for statement in script.split(text):
                if failure := session.run(statement.text).failure:
                    faults[f"the migration failed ({failure.condition})"] = None
                    session.run("ROLLBACK")
                    break
                is_open = {"begin": True, "commit": False}.get(opening(statement.text)[0], is_open)
                for _ in range(0 if is_open else 3):  # one under way, and one under each name
                    went_round.clear()
                    while not (went_round.wait(0.1) or writer.done()):
                        pass
        finally:
            stop.set()
        writer.result()
        if session.run(f"SELECT FROM {table} WHERE {sync.diverges()} LIMIT 1").rows:
            faults["the two columns differ afterwards"] = None
    passed = (
        "While it ran, another session wrote under both names. No write failed, and no row differs."
    )
    return judged(NAME, sorted(faults), passed, "Under a concurrent writer")


def find_writes(databases: BeforeAndAfter, sync: Sync) -> Writes:
    session, target = databases.before.session, sync.target

    def both(text: str | None) -> Value | None:
        if sync.conversion is None:
            return text, text
        [image] = sync.conversion.images(session, [text])
        return (
            None if isinstance(image, Failure) or sync.conversion.other_columns else (text, image)
        )

    row = databases.probes.fresh_row(target.table)
    inserted = both(row.cells[target.old]) if row and target.old in row.cells else None
    found = Writes(sync, row, inserted)
    if not found.repeats(session):
        found = Writes(sync)
    column = quote(target.old)
    held = session.run(
        f"SELECT {column} FROM {target.table.quoted} WHERE {column} IS NOT NULL LIMIT 4"
    ).rows
    values = [value for (text,) in held if (value := both(text))]
    pairs = ((was, now) for was in values for now in (inserted, *values) if now and now != was)
    for pair in islice(pairs, _CANDIDATES):
        if (toggling := Writes(sync, found.row, found.inserted, pair)).repeats(session):
            return toggling
    return found
