"""`depends_on_rows`: the migration fails on rows that the old schema allows."""

from collections.abc import Iterator

from rehearsal_pipeline.execution.run import FailedStep
from rehearsal_pipeline.findings.awkward_run import AwkwardRun, old_columns, restrictions_on_rows
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.validated_rows import unproven_validations
from rehearsal_pipeline.impact.delta.implied import has_only_old_columns
from rehearsal_pipeline.impact.delta.restrictions import Restriction, refused_rows
from rehearsal_pipeline.impact.migration.column_passes import ColumnPass
from rehearsal_pipeline.model.hazards import Hazard, RowCount
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.names import quote, spell
from rehearsal_pipeline.sql.tokens import words


def depends_on_rows(run: MigrationRun, awkward: AwkwardRun) -> Iterator[Hazard]:
    shown = {refusal.restriction: refusal.failed for refusal in awkward.refusals}
    for restriction in restrictions_on_rows(run):
        failed = shown.get(restriction)
        # Our rows may have missed the values that it refuses, and nothing proves that none exist.
        is_unproven = (
            restriction.is_valid
            and has_only_old_columns(restriction, run.delta)
            and not _is_written(restriction, run, awkward)
        )
        if failed or is_unproven:
            yield _of_restriction(restriction, failed, run, awkward)
    lines = set()
    for each in unproven_validations(run):
        line, name = run.change.lines.of(each.entry), each.entry.object.name
        lines.add(line)
        is_domain = each.entry.object.type == "domain"
        reason = message(
            "validates_old_rows", table=each.table.qualified, name=name, is_domain=is_domain
        )
        yield _hazard(
            each.table, line, reason, count_of(each.table, each.refused, run, is_exact=True)
        )
    for failed in (refusal.failed for refusal in awkward.refusals if not refusal.restriction):
        if failed.step.line not in lines:
            lines.add(failed.step.line)
            yield from _of_statement(failed, run)
    for failed in run.execution.lacking_rows:
        reason = message("needs_rows", error=failed.error)
        yield _hazard(None, failed.step.line, reason, None)
    if awkward.delta:
        on_rows = {entry.identity for entry in awkward.delta.entries}
        differing = [e for e in run.delta.entries if e.identity not in on_rows]
        on_none = {entry.identity for entry in run.delta.entries}
        differing += [e for e in awkward.delta.entries if e.identity not in on_none]
        for entry in differing[:1]:
            reason = message("schema_depends_on_rows", name=entry.object.name, part=entry.label)
            yield _hazard(None, run.change.lines.of(entry), reason, None)


def _is_written(restriction: Restriction, run: MigrationRun, awkward: AwkwardRun) -> bool:
    """Whether the migration itself may put its rows right, or wrong."""
    numbers = {column.number for column in old_columns(restriction, run)}
    tables = set(run.before.sharing_rows(restriction.table.oid))
    parent = run.delta.old_ids.get(restriction.key.parent) if restriction.key else None
    if restriction.key and (parent is None or parent in run.written):
        return True
    is_retyped = any(
        fate.table.oid in tables and fate.before.number in numbers and fate.is_retyped
        for fate in run.delta.columns
    )
    return is_retyped or any(
        write.table in tables and (write.event in ("DELETE", "TRUNCATE") or write.columns & numbers)
        for write in awkward.writes
    )


def _of_restriction(
    restriction: Restriction, failed: FailedStep | None, run: MigrationRun, awkward: AwkwardRun
) -> Hazard:
    table = restriction.table
    is_new_column = len(old_columns(restriction, run)) < len(restriction.columns)
    is_written = _is_written(restriction, run, awkward) or (
        is_new_column and table.oid in run.written
    )
    count = count_of(table, refused_rows(restriction, run.delta), run, is_exact=not is_written)
    only_fills = restriction.kind == "not_null" and not any(
        write.overwritten or write.event == "INSERT" for write in awkward.writes
    )
    if restriction.kind == "exclusion" or (is_written and not only_fills):
        count = count_of(table, None, run, is_exact=False)
    reason = message(
        "refuses_old_rows",
        kind=restriction.kind,
        name=restriction.name,
        table=table.qualified,
        columns=tuple(column.name for column in restriction.columns),
        is_new_column=is_new_column,
        is_written=is_written,
        is_shown=failed is not None,
    )
    line = failed.step.line if failed else run.change.lines.of(restriction.entry)
    return _hazard(table, line, reason, count)


def _of_statement(failed: FailedStep, run: MigrationRun) -> Iterator[Hazard]:
    line, named = failed.step.line, words(failed.step.part.sql)
    retypes = [
        each
        for each in run.columns.passes
        if each.edge_values and each.target.old in named and "type" in named
        if any(
            isinstance(image, Failure)
            for image in each.edge_values.conversion.images(
                each.edge_values.session, each.edge_values.misfits()
            )
        )
    ]
    for each in retypes:
        assert each.target.conversion
        reason = message("refuses_old_values", column=each.name, type=each.target.conversion.type)
        yield _hazard(each.target.table, line, reason, count_of_misfits(each, run))
    if not retypes:
        tables = [r for r in run.before.relations.values() if r.is_table and r.name in named]
        table = tables[0] if len(tables) == 1 else None
        count = count_of(table, None, run, is_exact=False) if table else None
        yield _hazard(table, line, message("fails_on_some_rows", error=failed.error), count)


def count_of_misfits(each: ColumnPass, run: MigrationRun) -> RowCount:
    """The values that do not come back unchanged from their new type. It fails if one cannot go."""
    conversion, table = each.target.conversion, each.target.table
    assert conversion
    column = f"r.{quote(each.target.old)}"
    if conversion.other_columns or table.oid in run.written:
        return count_of(table, None, run, is_exact=False)
    converted, old = conversion.of(row="r."), conversion.column.type
    for back in (f"CAST({converted} AS {old})", f"CAST(({converted})::text AS {old})"):
        count = _counting(table, f"{back}::text IS DISTINCT FROM {column}::text", is_exact=False)
        if not run.change.before.describe(count.sql).failure:
            return count
    return count_of(table, f"{column} IS NOT NULL", run, is_exact=False)


def count_of(
    table: Relation, condition: str | None, run: MigrationRun, *, is_exact: bool
) -> RowCount:
    """Of all its rows, if the condition uses what only the migration makes."""
    count = _counting(table, condition, is_exact=is_exact)
    if run.change.before.describe(count.sql).failure:
        return _counting(table, None, is_exact=False)
    return count


def _counting(table: Relation, condition: str | None, *, is_exact: bool) -> RowCount:
    where = f" r WHERE {condition}" if condition else ""
    sql = f"SELECT count(*) FROM {spell(table.schema, table.name)}{where}"
    return RowCount(table=table.qualified, sql=sql, is_exact=is_exact)


def _hazard(
    table: Relation | None, line: int | None, reason: Message, count: RowCount | None
) -> Hazard:
    name = spell(table.schema, table.name) if table else None
    return Hazard(
        rule="depends_on_rows",
        table=table.qualified if table else None,
        line=line,
        reason=reason,
        way_out=message("way_out_of_rows", table=name, has_count=count is not None),
        count=count,
    )
