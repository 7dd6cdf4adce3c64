"""The checks of an expand step: a migration that only adds."""

from collections.abc import Iterator
from itertools import islice

from rehearsal_pipeline.expand_contract import access
from rehearsal_pipeline.expand_contract.interface import ExpandStep
from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.impact.reach.consumers import lists_objects
from rehearsal_pipeline.impact.resolve.resolution import Context
from rehearsal_pipeline.impact.trials.compare import Probe, compare
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.records.results import MAX_FAULTS, Check, judged
from rehearsal_pipeline.patching import replay
from rehearsal_pipeline.sandbox.pg_dump import DumpLine, compare_dumps, one_per_statement
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase, checksum

_WRITE_CHECK = "write_seen_under_both_names"


def expand_checks(
    database: RehearsalDatabase, copies: BeforeAndAfter, step: ExpandStep, script: str
) -> list[Check]:
    """`copies.after` is `database`, and `copies.before` has not been migrated."""
    return [
        _only_adds(database),
        _consumers_unchanged(database, copies),
        _patches_work(database, copies, step, script),
        _keeps_access(database, step),
        *step.checks(copies, script),
        _other_default(database, copies, step) or _takes_new_row(database, copies, step),
    ]


def _only_adds(database: RehearsalDatabase) -> Check:
    faults = []
    if difference := compare_dumps(database.original_dump, database.dump()):
        added = difference.added_lines
        lost = [line for line in difference.missing_lines if not _is_extended_comment(line, added)]
        for line in one_per_statement(lost):
            faults.append(message("definition_changed", statement=line.statement, line=line.inner))
    faults += database.row_faults()
    return judged("only_adds", faults, message("only_adds"), message("does_more_than_add"))


def _is_extended_comment(line: DumpLine, added: list[DumpLine]) -> bool:
    """An expand step may append to the comment on a column."""
    if not line.text.endswith("';"):
        return False
    beginning = line.text.removesuffix("';") + " "
    return any(new.text.startswith(beginning) for new in added)


def _consumers_unchanged(database: RehearsalDatabase, copies: BeforeAndAfter) -> Check:
    name = "consumers_unchanged"
    disturbed = list(replay.disturbed(database.experiment, copies, database.evidence))
    if disturbed and all(lists_objects(consumer.definition) for consumer, _ in disturbed):
        # Any new object would show there, so a person decides whether it matters.
        ids = tuple(consumer.id for consumer, _ in disturbed[:MAX_FAULTS])
        text = message("additions_show_in_catalogs", consumers=ids)
        return Check(name=name, outcome="unknown", text=text)
    if not disturbed and database.plan.kind == "column":
        taking = replay.taking_whole_rows(database.experiment, copies, database.evidence)
        if ids := tuple(consumer.id for consumer in islice(taking, MAX_FAULTS)):
            table = database.experiment.target.table.qualified
            text = message("consumers_take_whole_rows", consumers=ids, table=table)
            return Check(name=name, outcome="unknown", text=text)
    return judged(
        name,
        (message("subject_does", subject=consumer.id, what=fault) for consumer, fault in disturbed),
        message("consumers_behave_as_before"),
        message("consumers_behave_differently"),
    )


def _patches_work(
    database: RehearsalDatabase, copies: BeforeAndAfter, step: ExpandStep, script: str
) -> Check:
    plan = database.plan
    faults: list[Message | str] = []
    if method := step.patching(script):
        faults += replay.failing_patches(
            database.experiment, copies, database.evidence, plan, method
        )
    patched = sum(patch.view_sql is not None for patch in plan.patches)
    return judged(
        "patched_consumers_work",
        faults,
        message("patched_consumers_work", consumers=patched),
        message("patched_consumers_fail"),
    )


def _keeps_access(database: RehearsalDatabase, step: ExpandStep) -> Check:
    sandbox = database.experiment.sandbox
    table = database.experiment.target.table.qualified
    sandbox.add_role(Role(name=access.ANYONE))
    roles = [name for name, role in sandbox.roles.items() if not role.superuser]
    return judged(
        "access_not_widened",
        step.widened(database.session, roles),
        message("migration_keeps_access", table=table),
        message("migration_changes_access", table=table),
    )


def _other_default(
    database: RehearsalDatabase, copies: BeforeAndAfter, step: ExpandStep
) -> Check | None:
    """A failed check, if `SET column = DEFAULT` does something else in the new shape."""
    for as_before, in_new_shape in step.resets(database.session):
        run = compare(copies.before, copies.after, Probe(as_before), Probe(in_new_shape))
        if run.differs:
            text = message("new_shape_has_other_default", sql=in_new_shape, what=run.what)
            return Check(name=_WRITE_CHECK, outcome="failed", text=text)
    return None


def _takes_new_row(database: RehearsalDatabase, copies: BeforeAndAfter, step: ExpandStep) -> Check:
    table = database.experiment.target.table
    passed = message("new_row_shows_in_both_shapes", table=table.qualified)
    failed = message("insert_fails_after_migration", table=table.qualified)
    row = copies.probes.fresh_row(table)
    if row is None:
        return database.unproven_write(_WRITE_CHECK)

    context = Context(row.parents)
    in_old_shape, in_new_shape = (Probe(sql, context=context) for sql in step.insert(row))
    whole_row = Probe(row.insert(), context=context)
    run = compare(copies.before, copies.after, in_old_shape, in_new_shape)
    # Where both fail, the table needs a value that the new shape cannot take.
    to_commit = whole_row if run.outcome == "both_fail" else in_new_shape
    if not run.differs:
        run = compare(copies.before, copies.after, whole_row)
    if run.differs:
        return judged(_WRITE_CHECK, [message("insert_differs", what=run.what)], passed, failed)

    copies.after.rewind()
    if failure := database.write(*row.parents, to_commit.sql):
        return judged(_WRITE_CHECK, [failure.condition], passed, failed)
    if not database.has_new_row:
        return database.unproven_write(_WRITE_CHECK, diverted=True)
    return judged(_WRITE_CHECK, _names_without_new_row(database, step), passed, failed)


def _names_without_new_row(database: RehearsalDatabase, step: ExpandStep) -> Iterator[Message]:
    table = database.experiment.target.table.quoted
    for reading in step.readings():
        shown = checksum(database.session, reading.relation, reading.value)
        if not shown or shown != checksum(database.session, table, reading.expected):
            yield message("new_row_not_shown", name=reading.name)
