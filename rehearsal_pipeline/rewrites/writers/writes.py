"""Run a script while rows are written to the tables that it locks. None may fail or be lost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.rewrites.writers.client import meeting
from rehearsal_pipeline.rewrites.writers.locks import Contention
from rehearsal_pipeline.rewrites.writers.rows import (
    Mishap,
    Turn,
    Writer,
    lasting_columns,
    turns_for,
)
from rehearsal_pipeline.rewrites.writers.units import Unit, run_all
from rehearsal_pipeline.rows.row_maker import RowMaker
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.names import quote, spell


def under_writes(
    sandbox: Sandbox, client: Session, units: Sequence[Unit], write: Callable[[Unit | None], object]
) -> Failure | None:
    """Before each unit the client writes, and it commits only once the unit waits or has ended.

    After the last one it writes again, for no unit.
    """

    def writing(unit: Unit | None) -> None:
        client.execute("SET CONSTRAINTS ALL IMMEDIATE")
        write(unit)

    with meeting(sandbox, client) as met:
        for unit in units:
            if unit.is_setting:
                failure = run_all(met.script, unit.statements)
            else:
                outcome = met.run(unit.statements, partial(writing, unit))
                failure = (
                    run_all(met.script, unit.statements) if outcome.gave_up else outcome.failure
                )
            if failure:
                return failure
        met.run((), partial(writing, None))
    return None


@dataclass(frozen=True)
class _Traffic:
    """On one table."""

    units: list[Unit | None]  # that each get a turn. The first turn is kept for after the script
    turns: list[Turn]
    lasting: set[str]


def faults_of_writes(
    sandbox: Sandbox,
    after: Session,
    units: Sequence[Unit],
    contention: Contention,
    make_rows: Callable[[Session], RowMaker],
) -> list[Message]:
    """`after` is a copy of the sandbox's original, on which `contention` was found."""
    if not (spans := _spans(sandbox, units, contention)):
        return []
    with sandbox.brief_copy() as client:
        traffic = [
            _Traffic([None, *span], turns, lasting_columns(client, after, table))
            for table, span in spans
            if (turns := turns_for(make_rows(client), after, table, len(span) + 1))
        ]
        writers = [Writer(client, each.turns, each.lasting) for each in traffic]

        def write(unit: Unit | None) -> None:
            for writer, each in zip(writers, traffic, strict=True):
                if unit in each.units:
                    writer.take_turn(each.units.index(unit))

        failure = under_writes(sandbox, client, units, write)
        mishaps = set() if failure else _mishaps(writers)
    fail_afterwards = {(m.table, m.verb) for m in mishaps if m.turn == 0 and m.condition}
    mishaps = {m for m in mishaps if not (m.condition and (m.table, m.verb) in fail_afterwards)}
    if not (failure or mishaps):
        return []
    anyway = _when_written_first(sandbox, units, traffic)
    if anyway is None:
        return []
    if failure:
        return [message("migration_failed_under_writer", condition=failure.condition)]
    return sorted({_in_words(mishap) for mishap in mishaps - anyway}, key=Message.canonical)


def _spans(
    sandbox: Sandbox, units: Sequence[Unit], contention: Contention
) -> list[tuple[Relation, list[Unit]]]:
    """Each locked table, with the units from the first that has to do with it to past the last."""
    schema, working, spans = sandbox.schema, [unit for unit in units if not unit.is_setting], []
    named = {unit: unit.tables_named(schema) for unit in working}
    for table in (table for table in schema.relations.values() if table.is_table):
        names = {spell(table.schema, table.name), quote(table.schema, table.name)}
        locking = [unit for unit, its in contention.locked.items() if names.intersection(its)]
        if locking:
            places = [n for n, u in enumerate(working) if u in locking or table in named[u]]
            spans.append((table, working[places[0] : places[-1] + 2]))
    return spans


def _when_written_first(
    sandbox: Sandbox, units: Sequence[Unit], traffic: list[_Traffic]
) -> set[Mishap] | None:
    """What befalls the same writes if the script starts after them. None if it fails on them."""
    with sandbox.brief_copy() as client, sandbox.beside(client) as script:
        writers = [Writer(client, each.turns, each.lasting) for each in traffic]
        for writer, each in zip(writers, traffic, strict=True):
            for turn in range(len(each.turns)):
                writer.take_turn(turn)
        if run_all(script, (statement for unit in units for statement in unit.statements)):
            return None
        return _mishaps(writers)


def _mishaps(writers: list[Writer]) -> set[Mishap]:
    return {mishap for writer in writers for mishap in (*writer.mishaps, *writer.lost())}


def _in_words(mishap: Mishap) -> Message:
    table, verb = mishap.table, mishap.verb
    if mishap.condition:
        return message("write_fails_meanwhile", table=table, verb=verb, condition=mishap.condition)
    return message("write_is_lost", table=table, verb=verb)
