"""`destroys_data`: a row or a column is gone, or a value that was not NULL is overwritten."""

from collections.abc import Iterator

from rehearsal_pipeline.findings.awkward_run import AwkwardRun
from rehearsal_pipeline.findings.depends_on_rows import count_of
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.traced_writes import TracedWrite
from rehearsal_pipeline.impact.migration.shadows import synced_columns
from rehearsal_pipeline.model.hazards import Hazard, RowCount
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.copies import pinned_columns
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.files.writes import counting_query
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.tokens import words


def destroys_data(run: MigrationRun, awkward: AwkwardRun) -> list[Hazard]:
    hazards = [*_dropped(run), *_written(run, awkward)]
    named = {hazard.table for hazard in hazards}
    for table in (run.before.relations[oid] for oid in sorted(awkward.lost_values)):
        if table.qualified not in named:
            count = count_of(table, None, run, is_exact=False)
            reason = message("loses_values", table=table.qualified)
            hazards.append(_hazard(table, run.change.lines.naming(table.name), reason, count))
    return list({(h.table, h.line, h.reason): h for h in hazards}.values())


def _dropped(run: MigrationRun) -> Iterator[Hazard]:
    delta, lines = run.delta, run.change.lines
    for entry in (entry for entry in delta.entries if entry.oid in delta.before.relations):
        table = delta.before.relations[entry.oid]
        if table.kind != "r":
            continue
        is_gone = table.oid not in delta.after.relations  # another may have taken its name
        if entry.kind == "kind" and entry.change != "renamed" and is_gone:
            reason = message("drops_table", table=table.qualified)
            line = lines.naming("drop", table.name) or lines.of(entry)
            yield _hazard(table, line, reason, count_of(table, None, run, is_exact=True))
        elif entry.kind == "column" and entry.change == "dropped" and not is_gone:
            if entry.before and entry.before.column in delta.successors(table.oid):
                continue  # it lives on under another column's name
            count = count_of(table, f"r.{quote(entry.part_name)} IS NOT NULL", run, is_exact=True)
            reason = message("drops_column", column=f"{table.qualified}.{entry.part_name}")
            yield _hazard(table, lines.of(entry), reason, count)


def _written(run: MigrationRun, awkward: AwkwardRun) -> Iterator[Hazard]:
    for write in (each for each in awkward.writes if each.destroys and not _only_copies(each, run)):
        target = run.before.relations[write.table]
        leaves = run.leaves(target.oid)
        # PostgreSQL locks every partition, so only our rows can tell which of them are hit.
        hit = [leaf for leaf in leaves if leaf.oid in awkward.lost_values]
        if "only" in words(write.step.part.sql) and target.kind == "r":
            leaves = [target]
        elif hit and _is_by_partition_key(write, target):
            leaves = hit
        for table in (leaf for leaf in leaves if leaf.oid in run.delta.after.relations):
            reason = message(
                "overwrites_rows",
                table=table.qualified,
                event=write.event,
                columns=tuple(a.name for a in target.numbered(sorted(write.overwritten))),
                is_cascade=write.is_cascade,
            )
            yield _hazard(table, write.step.line, reason, _count(write, table, run, awkward))


def _only_copies(write: TracedWrite, run: MigrationRun) -> bool:
    """A column that a check pins, and that a trigger sets on any update, has nothing of its own."""
    table = run.before.relations[write.table]
    pinned = {check.column for check in pinned_columns(table)}
    names = {column.name for column in table.numbered(write.overwritten)}
    if write.event != "UPDATE" or not names <= pinned:
        return False
    now = run.delta.relation_after(table.oid)
    kept = {check.column for check in pinned_columns(now)} if now else set()
    return names <= synced_columns(run.before, table).keys() & kept


def _is_by_partition_key(write: TracedWrite, target: Relation) -> bool:
    return (
        target.kind == "p" and write.event != "TRUNCATE" and "where" in words(write.step.part.sql)
    )


def _count(write: TracedWrite, table: Relation, run: MigrationRun, awkward: AwkwardRun) -> RowCount:
    """By the statement's own condition, if the source has the rows that it will meet."""
    first = awkward.writes[0]
    is_first = write == first and not any(
        step.verb in ("alter", "drop", "set") and step.part.role == "statement"
        for step in run.applied[: run.applied.index(write.step)]
    )
    sql = counting_query(write.step.part.sql) if is_first else None
    if sql and not run.change.before.describe(sql).failure:
        return RowCount(table=run.before.relations[write.table].qualified, sql=sql, is_exact=False)
    return count_of(table, None, run, is_exact=write.event == "TRUNCATE")


def _hazard(table: Relation, line: int | None, reason: Message, count: RowCount) -> Hazard:
    return Hazard(
        rule="destroys_data",
        table=table.qualified,
        line=line,
        reason=reason,
        way_out=message("way_out_of_data_loss", table=spell(table.schema, table.name)),
        count=count,
    )
