"""What is worth knowing about a migration, and lowers no verdict unless the policy says so."""

from collections.abc import Iterator

from rehearsal_pipeline.execution.watch import BLOCKING
from rehearsal_pipeline.findings.awkward_run import AwkwardRun
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.impact.delta.restrictions import is_numbered, is_only_validated
from rehearsal_pipeline.impact.migration.written_values import default_of
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.sql.files.writes import spelled_writes
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import opening, words

_LEADING_COLUMNS = """SELECT FROM pg_catalog.pg_index WHERE indrelid = $1::oid AND indisvalid
    AND (indkey::int2[])[0] = ANY ($2::int2[])"""
_NEXT_VALUE = """SELECT coalesce(pg_catalog.pg_sequence_last_value(
    pg_catalog.pg_get_serial_sequence($1, $2)::regclass), 0)"""


def advice_on(run: MigrationRun, awkward: AwkwardRun) -> Iterator[Advice]:
    yield from _lock_timeout(run)
    yield from _several_tables(run)
    yield from _retried_builds(run)
    yield from _unindexed_keys(run)
    yield from _large_writes(run)
    yield from _writes_under_lock(run)
    yield from _unlogged(run)
    yield from _required_columns(run)
    yield from _sequences_behind(run)
    yield from _definers(run)
    lines = run.change.lines
    for entry in filter(is_only_validated, run.delta.on_lasting("constraint")):
        reason = message("advice_validates", name=entry.part_name, table=entry.object.name)
        yield Advice(rule="validates_old_rows", reason=reason, line=lines.of(entry))
    for step in run.execution.skipped:
        yield Advice(rule="skipped", reason=message("advice_skipped"), line=step.line)
    if roles := run.execution.added_roles:
        yield Advice(
            rule="unknown_role", reason=message("advice_unknown_roles", roles=tuple(roles))
        )
    if failed := awkward.down_failure:
        reason = message("advice_down_on_rows", line=failed.step.line, error=failed.error)
        yield Advice(rule="down_depends_on_rows", reason=reason)


def _lock_timeout(run: MigrationRun) -> Iterator[Advice]:
    for seen in run.execution.observations:
        locked = [oid for oid, modes in seen.locks.items() if modes.intersection(BLOCKING)]
        if locked and not seen.has_lock_timeout:
            tables = first_few(sorted(run.before.relations[oid].qualified for oid in locked))
            reason = message("advice_no_lock_timeout", tables=tables)
            yield Advice(rule="no_lock_timeout", reason=reason, line=seen.step.line)
            return


def _several_tables(run: MigrationRun) -> Iterator[Advice]:
    """Two statements of one transaction each take the strongest lock on another table."""
    for transaction in run.execution.transactions:
        held: set[int] = set()
        for seen in transaction.observations:
            locked = (oid for oid, modes in seen.locks.items() if "AccessExclusive" in modes)
            tables = {oid for oid in locked if run.before.relations[oid].is_table}
            if held and tables - held:
                names = first_few(sorted(run.before.relations[oid].qualified for oid in tables))
                reason = message("advice_several_tables", tables=names)
                yield Advice(rule="several_tables_locked", reason=reason, line=seen.step.line)
                break
            held = tables


def _retried_builds(run: MigrationRun) -> Iterator[Advice]:
    for step in (step for step in run.applied if step.verb == "create"):
        keys = opening(step.part.sql, 8)
        if {"concurrently", "exists"} <= set(keys):
            name = keys[keys.index("exists") + 1].strip('"')
            if run.change.lines.naming("drop", "index", name) is None:
                reason = message("advice_invalid_index")
                yield Advice(rule="keeps_invalid_index", reason=reason, line=step.line)


def _unindexed_keys(run: MigrationRun) -> Iterator[Advice]:
    for entry in (e for e in run.delta.entries if e.kind == "constraint" and e.change == "added"):
        table = run.delta.after.relations.get(entry.new.oid) if entry.new else None
        for key in (k for k in table.foreign_keys if k.name == entry.part_name) if table else ():
            assert table
            numbers = "{" + ",".join(map(str, key.columns)) + "}"
            if not run.change.after.execute(_LEADING_COLUMNS, [str(table.oid), numbers]):
                columns = tuple(column.name for column in table.numbered(key.columns))
                reason = message("advice_unindexed_key", table=table.qualified, columns=columns)
                yield Advice(
                    rule="unindexed_foreign_key", reason=reason, line=run.change.lines.of(entry)
                )


def _large_writes(run: MigrationRun) -> Iterator[Advice]:
    for seen in (s for s in run.execution.observations if s.step.verb in ("update", "delete")):
        written = [oid for oid in seen.scans if "RowExclusive" in seen.locks.get(oid, ())]
        if written and not seen.stalled and "limit" not in words(seen.step.part.sql):
            tables = first_few(sorted(run.before.relations[oid].qualified for oid in written))
            reason = message("advice_unbatched", tables=tables)
            yield Advice(rule="unbatched_write", reason=reason, line=seen.step.line)


def _writes_under_lock(run: MigrationRun) -> Iterator[Advice]:
    """An index finds their rows, so it is no scan. They may yet be most of the table."""
    for seen in (s for s in run.execution.observations if s.step.verb in ("update", "delete")):
        locked = [oid for oid, modes in seen.locks.items() if modes.intersection(BLOCKING)]
        writes = any("RowExclusive" in modes for modes in seen.locks.values())
        if locked and writes and not seen.stalled:
            tables = first_few(sorted(run.before.relations[oid].qualified for oid in locked))
            reason = message("advice_write_under_lock", tables=tables)
            yield Advice(rule="write_under_lock", reason=reason, line=seen.step.line)
            return


def _required_columns(run: MigrationRun) -> Iterator[Advice]:
    """It is said even where no INSERT was seen, as with an ORM."""
    for restriction in (r for r in run.change.restrictions if r.kind == "not_null"):
        column = restriction.after.attribute(restriction.name)
        is_new = restriction.entry.change == "added" and restriction.entry.kind == "column"
        if is_new and column and default_of(column, run.delta.after).is_null:
            name = f"{restriction.table.qualified}.{column.name}"
            reason = message("advice_required_column", column=name)
            line = run.change.lines.of(restriction.entry)
            yield Advice(rule="required_column", reason=reason, line=line)


def _unlogged(run: MigrationRun) -> Iterator[Advice]:
    for entry in run.delta.on_lasting("kind"):
        if entry.change == "altered" and entry.after and entry.after.text == "unlogged table":
            reason = message("advice_unlogged", table=entry.object.name)
            yield Advice(rule="unlogged", reason=reason, line=run.change.lines.of(entry))


def advice_on_down(run: MigrationRun, down: str) -> Iterator[Advice]:
    """Deleting from a table that the migration has not written undoes nothing of it."""
    relations = run.before.relations.values()
    spared = [table for table in relations if table.is_table and table.oid not in run.written]
    for statement in split(down):
        deleted = {w.table for w in spelled_writes(statement.text) if w.event != "UPDATE"}
        for table in (t for t in spared if deleted & {t.quoted, quote(t.name)}):
            reason = message("advice_down_deletes", line=statement.line, table=table.qualified)
            yield Advice(rule="down_deletes_rows", reason=reason)


def _sequences_behind(run: MigrationRun) -> Iterator[Advice]:
    """Rows were inserted with ids of their own, which the column's sequence will give out again."""
    session = run.change.after
    for step in (step for step in run.applied if step.verb in ("insert", "copy")):
        named = words(step.part.sql[:2000])
        for table in (
            t for t in run.delta.after.relations.values() if t.is_table and t.name in named
        ):
            for column in (a for a in table.attributes if is_numbered(a) and a.name in named):
                highest = f"SELECT max({quote(column.name)}) > ({_NEXT_VALUE}) FROM {table.quoted}"
                if session.run(highest, [table.quoted, column.name]).rows == [("t",)]:
                    name = f"{table.qualified}.{column.name}"
                    reason = message("advice_sequence_behind", column=name)
                    yield Advice(rule="sequence_behind", reason=reason, line=step.line)


def _definers(run: MigrationRun) -> Iterator[Advice]:
    for entry in (e for e in run.delta.entries if e.kind == "definition" and e.new and e.after):
        assert entry.new and entry.after
        routine = run.delta.after.routines.get(entry.new.oid)
        if routine and "SECURITY DEFINER" in entry.after.text and routine.search_path is None:
            reason = message("advice_definer_path", function=routine.qualified)
            yield Advice(
                rule="definer_without_path", reason=reason, line=run.change.lines.of(entry)
            )
