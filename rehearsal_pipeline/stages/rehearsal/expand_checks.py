"""The checks of a migration that only adds."""

from collections import Counter
from itertools import islice

from rehearsal_pipeline.expand_contract import access
from rehearsal_pipeline.expand_contract.interface import ExpandStep
from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.impact.reach.consumers import lists_objects
from rehearsal_pipeline.impact.resolve.resolution import Context
from rehearsal_pipeline.impact.trials.compare import Probe, compare
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.records.evidence import Role
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.patching import replay
from rehearsal_pipeline.stages.rehearsal.database import NO_ROW, RehearsalDatabase


def additive_checks(
    rehearsed: RehearsalDatabase, databases: BeforeAndAfter, migration: ExpandStep, script: str
) -> list[Check]:
    return [
        _only_adds(rehearsed),
        _consumers_unchanged(rehearsed, databases),
        _patches_work(rehearsed, databases, migration, script),
        _keeps_access(rehearsed, migration),
        *migration.checks(databases, script),
        _new_row(rehearsed, databases, migration),
    ]


def _only_adds(rehearsed: RehearsalDatabase) -> Check:
    # A column that follows another gives its line a comma, and a comment may grow.
    was, now = (
        Counter(line.removesuffix(",") for line in lines)
        for lines in (rehearsed.original_schema, rehearsed.schema())
    )
    lost = [
        line
        for line in was - now
        if not (line.endswith("';") and any(new.startswith(f"{line[:-2]} ") for new in now - was))
    ]
    faults = [f"{count(len(lost), 'line')} of the schema changed"] if lost else []
    before, after = rehearsed.original_contents, rehearsed.contents()
    faults += [f"the rows of {name} changed" for name in before if before[name] != after[name]]
    passed = "Every existing object and row is as it was."
    return judged("only_adds", faults, passed, "The migration does more than add")


def _consumers_unchanged(rehearsed: RehearsalDatabase, databases: BeforeAndAfter) -> Check:
    name = "consumers_unchanged"
    found = list(replay.disturbed(rehearsed.experiment, databases, rehearsed.evidence))
    if found and all(lists_objects(consumer.definition) for consumer, _ in found):
        # Any new object would show there, so a person decides whether it matters.
        listed = ", ".join(consumer.id for consumer, _ in found[:5])
        text = (
            "What the migration adds shows up in what these read from the "
            f"system catalogs: {listed}."
        )
        return Check(name=name, outcome="unknown", text=text)
    if not found and rehearsed.plan.kind == "column":
        taking = replay.taking_whole_rows(rehearsed.experiment, databases, rehearsed.evidence)
        if listed := ", ".join(consumer.id for consumer in islice(taking, 5)):
            text = f"These take whole rows, which gain a column, and no run showed it: {listed}."
            return Check(name=name, outcome="unknown", text=text)
    return judged(
        name,
        (f"{consumer.id} {fault}" for consumer, fault in found),
        "Every query, view, function and trigger that could be run behaves as before.",
        "Consumers behave differently under the migration",
    )


def _patches_work(
    rehearsed: RehearsalDatabase, databases: BeforeAndAfter, migration: ExpandStep, script: str
) -> Check:
    evidence, plan, patching = rehearsed.evidence, rehearsed.plan, migration.patching(script)
    moved = sum(patch.view_sql is not None for patch in plan.patches)
    return judged(
        "patched_consumers_work",
        replay.failing_patches(rehearsed.experiment, databases, evidence, plan, patching)
        if patching
        else [],
        (
            f"{count(moved, 'patched consumer')} gave the original results, before and after the "
            "column was changed."
        )
        if moved
        else "No consumer is patched.",
        "Patched consumers do not work",
    )


def _keeps_access(rehearsed: RehearsalDatabase, migration: ExpandStep) -> Check:
    sandbox = rehearsed.experiment.sandbox
    sandbox.add_role(Role(name=access.ANYONE))
    return judged(
        "access_not_widened",
        migration.widened(
            rehearsed.session, [n for n, role in sandbox.roles.items() if not role.superuser]
        ),
        "The new shape gives no role a row or column that the table hides.",
        "The new shape differs in access",
    )


def _new_row(
    rehearsed: RehearsalDatabase, databases: BeforeAndAfter, migration: ExpandStep
) -> Check:
    name, table = "write_seen_under_both_names", rehearsed.experiment.target.table
    for reset, in_new_shape in migration.resets(rehearsed.session):
        run = compare(databases.before, databases.after, Probe(reset), Probe(in_new_shape))
        if run.differs:
            text = f"The new shape has another default: {in_new_shape} {run.what}."
            return Check(name=name, outcome="failed", text=text)
    row = databases.probes.fresh_row(table)
    if row is None:
        return rehearsed.unproven_write(name)
    direct, through = (Probe(sql, context=Context(row.parents)) for sql in migration.insert(row))
    run = compare(databases.before, databases.after, direct, through)
    as_before = Probe(row.insert(), context=Context(row.parents))
    if run.outcome == "both_fail":  # the table needs a value that the new shape cannot take
        through = as_before
    if not run.differs:
        run = compare(databases.before, databases.after, as_before)
    faults = [f"compared with the same INSERT as before, it {run.what}"] if run.differs else []
    if not faults:
        databases.after.rewind()
        if (fault := rehearsed.write(*row.parents, through.sql)) == NO_ROW:
            return rehearsed.unproven_write(name, diverted=True)
        faults += [fault] if fault else []
    for reading in [] if faults else migration.readings():
        found = rehearsed.checksum(reading.relation, reading.value)
        if not found or found != rehearsed.checksum(table.quoted, reading.expected):
            faults.append(f"it does not show under {reading.name}")
    passed = "A new row got the table's defaults, and shows in the old shape and the new."
    return judged(name, faults, passed, "An INSERT does not work in the new shape")
