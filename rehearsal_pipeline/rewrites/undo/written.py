"""What a migration did to rows, which no catalog shows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.traced_writes import TracedWrite
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.rewrites.undo.moved import NOT_UNDERSTOOD, Moved, Usings, moved_by
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sql.tokens import tokenize, words

_EVENTS = ("INSERT", "UPDATE", "DELETE")


@dataclass(frozen=True)
class Write:
    table: int
    event: str
    columns: frozenset[int] = frozenset()  # that an UPDATE sets
    is_seed: bool = False  # its rows are spelled out, so the sandbox has them too


@dataclass(frozen=True)
class Written:
    writes: Sequence[Write] = ()
    usings: Usings = field(default_factory=dict)
    moved: Moved = field(default_factory=Moved)
    time_zone: str | None = None  # that it sets, and under which it converts times

    def gives_values(self, table: int, columns: Iterable[int], *, seeds: bool = False) -> bool:
        """Whether these columns may have values that they did not have before."""
        numbers = set(columns)
        return any(
            (write.event == "INSERT" and (seeds or not write.is_seed)) or write.columns & numbers
            for write in self.writes
            if write.table == table
        )

    def takes_values(self, table: int, columns: Iterable[int]) -> bool:
        numbers = set(columns)
        return any(
            write.event in ("DELETE", "TRUNCATE") or write.columns & numbers
            for write in self.writes
            if write.table == table
        )


def written_by(run: MigrationRun, traced: Iterable[TracedWrite], lost: Iterable[int]) -> Written:
    """`lost` has the tables that were seen to lose values."""
    schema, writes = run.before, []
    for write in traced:
        is_seed = write.step.verb == "insert" and "select" not in words(write.step.part.sql)
        writes.append(Write(write.table, write.event, write.columns, is_seed))
    # A statement that could not run for want of rows, or that was not traced, may do anything.
    moved = moved_by(run)
    usings = _usings(run) | moved.usings
    unseen = set(lost) - {oid for w in writes for oid in schema.descendants(w.table)}
    unseen -= {table for table, _ in usings}
    for failed in run.execution.lacking_rows:
        named = words(failed.step.part.sql)
        unseen |= {t.oid for t in schema.relations.values() if t.is_table and t.name in named}
    for table in (schema.relations[oid] for oid in sorted(unseen)):
        every = frozenset(column.number for column in table.attributes)
        writes += [Write(table.oid, e, every if e == "UPDATE" else frozenset()) for e in _EVENTS]
    for step in (step for step in run.applied if step.verb == "copy"):
        named = words(step.part.sql)
        copied = (oid for oid in sorted(run.written) if schema.relations[oid].name in named)
        writes += [Write(oid, "INSERT", is_seed=True) for oid in copied]
    spread = [each for write in writes for each in _in_family(write, schema)]
    return Written(spread, usings, moved, _time_zone(run))


def _in_family(write: Write, schema: Schema) -> Iterator[Write]:
    """The write itself, and the same for each table that shares rows with its own."""
    names = {column.name for column in schema.relations[write.table].numbered(write.columns)}
    for oid in schema.sharing_rows(write.table):
        columns = (a.number for a in schema.relations[oid].attributes if a.name in names)
        yield Write(oid, write.event, frozenset(columns), write.is_seed)


def _time_zone(run: MigrationRun) -> str | None:
    settings = (tokenize(step.part.sql) for step in run.applied if step.verb == "set")
    last = [each[-1] for each in settings if {"timezone", "zone"} & {t.name for t in each[:4]}]
    zones = {token.name or token.value for token in last if token.kind != "number"}
    return min(zones - {"default", "local"}, default=None)


def _usings(run: MigrationRun) -> Usings:
    actions = [action for step in run.applied for action in step.part.actions if action.using]
    # What is inside a block is not taken apart, so its USING counts as one that is not understood.
    blocks = [words(step.part.sql) for step in run.applied if step.verb in ("do", "call")]
    usings: Usings = {}
    for table in (table for table in run.before.relations.values() if table.is_table):
        now = run.delta.relation_after(table.oid)
        if not now or not (actions or blocks):
            continue
        family = (table, now, *(run.before.relations[o] for o in run.before.ancestors(table.oid)))
        tables = {each.name for each in family}
        for column in table.attributes:
            names = {column.name, (run.delta.column_after(table, column) or column).name}
            own = [(a.column, a.using or "") for a in actions if a.table in tables]
            own = [(name, using) for name, using in own if name in names]
            own += [
                (column.name, NOT_UNDERSTOOD)
                for named in blocks
                if {"type", "using"} <= named and names & named and tables & named
            ]
            if own:
                usings[table.oid, column.number] = own
    return usings


def losses_of(written: Written, schema: Schema, lasting: set[int]) -> Iterator[Message]:
    """The rows stay as the migration left them. `lasting` has the tables that it kept."""
    tables = {w.table for w in written.writes if w.table in lasting}
    for table in (schema.relations[oid] for oid in sorted(tables)):
        if not table.is_table or any(parent in tables for parent in table.parents):
            continue
        own = [write for write in written.writes if write.table == table.oid]
        events = {write.event for write in own}
        if events & {"DELETE", "TRUNCATE"}:
            yield message("undo_lacks_rows", table=table.qualified)
        if numbers := sorted({number for write in own for number in write.columns}):
            columns = tuple(column.name for column in table.numbered(numbers))
            yield message("undo_keeps_new_values", table=table.qualified, columns=columns)
        if "INSERT" in events:
            yield message("undo_keeps_new_rows", table=table.qualified)
