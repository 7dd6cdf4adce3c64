"""What each statement of a request's scripts locks, rewrites and scans, as a record."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Literal, NamedTuple

from rehearsal_pipeline.execution.steps import Step, steps_of
from rehearsal_pipeline.execution.watch import BLOCKING, Observation, Watcher
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import StatementLocks
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sandbox.schema import Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tokens import body_of, opening

ScriptLabel = Literal["plain", "migration"]  # the statement as written, or migration.sql

_INDEXES = f"""SELECT oid::regclass::text AS name, relfilenode::int8 AS file,
      indrelid::int8 AS table
    FROM pg_catalog.pg_class JOIN pg_catalog.pg_index ON indexrelid = oid
    WHERE oid >= {FIRST_USER_OID} AND relkind = 'i'"""


class _Index(NamedTuple):
    name: str
    file: int  # a build gives it a new one
    table: int


class _Work(NamedTuple):
    name: str  # of the table or the index
    table: int
    text: Message


def observe_locks(
    experiment: Experiment, text: str, label: ScriptLabel
) -> Iterator[StatementLocks]:
    """Statements that lock no table are left out. The run stops at the first one that fails."""
    steps = [step for step in steps_of(Script(text)) if step.sql]
    with ExitStack() as stack:
        if label == "migration" and not _is_one_transaction(steps):
            session = stack.enter_context(experiment.sandbox.copy())
        else:  # one transaction can be rolled back, and so needs no copy of the database
            steps = [step for step in steps if step.part.role not in ("begin", "commit")]
            session = stack.enter_context(experiment.sandbox.original())
            stack.enter_context(session.scratch())
        watcher = Watcher(session, experiment.schema)
        indexes = _indexes(session)
        for step in steps:
            if watcher.run(step):
                return
            before, indexes = indexes, _indexes(session)
            if watcher.observations and (seen := watcher.observations.pop()).locks:
                yield _record(experiment.schema, seen, list(_built(before, indexes)), label)


def _is_one_transaction(steps: list[Step]) -> bool:
    roles = [step.part.role for step in steps]
    return not roles or (roles[0] == "begin" and "commit" not in roles[:-1])


def _indexes(session: Session) -> list[_Index]:
    return [_Index(**row) for row in session.records(_INDEXES)]


def _built(before: list[_Index], after: list[_Index]) -> Iterator[_Work]:
    files, names = {index.file for index in before}, {index.name for index in before}
    for index in (index for index in after if index.file not in files):
        if index.name in names:
            yield _Work(index.name, index.table, message("rebuilds_index", index=index.name))
        else:
            yield _Work(index.name, index.table, message("builds_index", index=index.name))


def _record(
    schema: Schema, seen: Observation, built: list[_Work], label: ScriptLabel
) -> StatementLocks:
    sql = seen.step.part.sql
    body = body_of(sql) if seen.step.verb == "do" else None
    in_batches = bool(body and "commit" in opening(body.value, len(body.value)))
    # What it reads while it goes in batches or builds concurrently is said by that.
    is_apart = in_batches or "concurrently" in opening(sql)
    work = [each for each in built if each.table in schema.relations]
    for oid in () if is_apart else seen.scans:
        name = schema.relations[oid].qualified
        if oid in seen.rewrites:
            work.append(_Work(name, oid, message("rewrites_table", table=name)))
        else:
            work.append(_Work(name, oid, message("scans_table", table=name)))
    texts = [each.text for each in sorted(work, key=lambda each: each.name)]
    tables = (schema.relations[each.table] for each in work)
    locks = {schema.relations[oid].qualified: seen.strongest(oid) for oid in seen.locks}
    return StatementLocks(
        script=label,
        statement=sql,
        locks=dict(sorted(locks.items())),
        reads_wait="AccessExclusive" in locks.values(),
        writes_wait=any(mode in BLOCKING for mode in locks.values()),
        work=(*texts, message("updates_in_batches")) if in_batches else tuple(texts),
        reads_whole=tuple(sorted({(t.schema, t.name) for t in tables if t.is_table})),
    )
