"""Put a swap in the place of each change of type that would stall.

What the columns must have in the end is never worked out here. The script runs as written on a
copy, and the swap is written from what PostgreSQL then has.
"""

from collections.abc import Container, Iterator, Sequence

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.message import Message
from rehearsal_pipeline.model.safe_form import Statement, Step
from rehearsal_pipeline.rewrites.made import Table, known_ids
from rehearsal_pipeline.rewrites.running import run_statements, run_whole
from rehearsal_pipeline.rewrites.swap.actions import RETYPE, actions
from rehearsal_pipeline.rewrites.swap.column import properties_of
from rehearsal_pipeline.rewrites.swap.copying import Copy, last_trigger_name
from rehearsal_pipeline.rewrites.swap.exchange import exchange, statistics, undoing
from rehearsal_pipeline.rewrites.swap.item import Item
from rehearsal_pipeline.rewrites.swap.notes import notes_on
from rehearsal_pipeline.rewrites.swap.remade import Remade, constraints_in, remade_since
from rehearsal_pipeline.rewrites.swap.rest import rest_of
from rehearsal_pipeline.rewrites.swap.shadow import Shadow, shadow_for
from rehearsal_pipeline.rewrites.swap.stalls import Runner, items_of
from rehearsal_pipeline.rewrites.swap.twins import Twins
from rehearsal_pipeline.rewrites.swap.type_names import (
    TypeNames,
    names_meanwhile,
    qualifying,
    renaming,
    type_names,
)
from rehearsal_pipeline.rewrites.swap.window import Window, in_windows, without_swaps
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.alter import first_action
from rehearsal_pipeline.sql.tokens import source_of, tokenize


def with_swaps(
    steps: list[Step], run: MigrationRun, small: Container[str]
) -> tuple[list[Step], list[Message]]:
    """The steps, and what the swaps give up. The planner rewrites what still stalls in them."""
    found = (action for step in steps for each in step.statements for action in actions(each.sql))
    if not any(action.action == RETYPE for action in found):
        return steps, []
    with run.sandbox.brief_copy() as session:
        items = items_of(Runner(session, run.before, small), steps)
    if all(item.without_swap for item in items if item.retype):
        return list(without_swaps(items)), []
    swapped: list[Step] = []
    notes: list[Message] = []
    with run.sandbox.brief_copy() as session:
        for part in in_windows(items):
            if isinstance(part, Window):
                own, given_up = _swap(Runner(session, run.before, small), part)
                swapped += own
                notes += [note for note in given_up if note not in notes]
            else:
                run_whole(session, part)
                swapped.append(part)
    return swapped, notes


def _swap(runner: Runner, window: Window) -> tuple[list[Step], list[Message]]:
    """Leaves the session as the window leaves it when it runs as written."""
    session = runner.session
    steps, names = _ahead(session, window)
    shadows = [shadow_for(session, item, names) for item in window.retypes]
    tables = {shadow.table: shadow.family for shadow in shadows}
    triggers = {table: last_trigger_name(session, family) for table, family in tables.items()}
    twins = Twins(shadows, constraints_in(session))
    first = [*map(Statement, renaming(names, type_names(session))), *window.drops]
    with session.scratch():
        remade, copies = _retyped(session, window, shadows, names, triggers)
        swap = [
            *(Statement(sql) for copy in copies for sql in copy.ending()),
            *first,
            *exchange(copies, remade),
            *map(Statement, twins.adopt(remade, is_carried=True)),
            *map(Statement, statistics(session, shadows)),
            *rest_of(runner, window, twins, names),
        ]
        undo = tuple(undoing(session, shadows, names))
    steps += _preparing(session, copies, twins)
    columns = ", ".join(f"{shadow.table.name}.{shadow.column}" for shadow in shadows)
    purpose = f"The swap: the shadows take the place of {columns}. It reads no row."
    steps += [Step("transaction", tuple(swap), purpose, undo=undo), *twins.late_steps()]
    run_whole(
        session, Step("transaction", (*window.drops, *_together(window.retypes), *window.rest))
    )
    return steps, list(notes_on(shadows, twins))


def _ahead(session: Session, window: Window) -> tuple[list[Step], TypeNames]:
    """The step that precedes the copy, if any, and the names that the types have after it."""
    was = type_names(session)
    if not window.ahead:
        return [], was
    run_whole(session, Step("transaction", tuple(window.ahead)))
    now = type_names(session)
    names = names_meanwhile(was, now)
    return [Step("transaction", (*window.ahead, *map(Statement, renaming(now, names))))], names


def _retyped(
    session: Session,
    window: Window,
    shadows: Sequence[Shadow],
    names: TypeNames,
    triggers: dict[Table, str],
) -> tuple[Remade, list[Copy]]:
    run_statements(session, window.drops)
    known = known_ids(session)
    run_statements(session, _together(window.retypes))
    with qualifying(session):
        copies = [
            Copy([(s, properties_of(session, s)) for s in shadows if s.table == table], trigger)
            for table, trigger in triggers.items()
        ]
    return remade_since(session, known, shadows, names), copies


def _together(retypes: Sequence[Item]) -> list[Statement]:
    """Those of one statement as one again, since each of them reads the old values."""
    texts: dict[int, str] = {}
    for item in retypes:
        tokens, key = tokenize(item.sql), id(item.written)
        action = source_of(item.sql, tokens[first_action(tokens) :])
        texts[key] = f"{texts[key]}, {action}" if key in texts else item.sql
    return list(map(Statement, texts.values()))


def _preparing(session: Session, copies: Sequence[Copy], twins: Twins) -> Iterator[Step]:
    for copy in copies:
        yield from copy.trial()
    for copy in copies:
        yield copy.start(twins.checks)
        yield from copy.fills(session)
        yield from copy.proofs(twins.checks)
    yield from twins.builds(unique=False)
    analyzing = f"ANALYZE {', '.join(copy.table.sql for copy in copies)}"
    yield Step(
        "alone",
        (Statement(analyzing),),
        "Let the planner know the new columns before queries use them.",
    )
    yield from twins.searches_for_orphans()
    # A unique twin can refuse a write that the old key allows, so it is there as briefly as can be.
    yield from twins.builds(unique=True)
    yield from twins.key_steps()
