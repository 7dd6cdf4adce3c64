"""Rows that PostgreSQL checks against a partition's bounds, or against a domain's new rule."""

from collections.abc import Iterator
from dataclasses import dataclass

from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.delta.implied import has_no_row_where
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.names import quote

_CONDITION = "SELECT pg_catalog.pg_get_expr(conbin, 0) FROM pg_catalog.pg_constraint WHERE oid = $1"


@dataclass(frozen=True)
class Validation:
    entry: Entry
    table: Relation  # as it was before
    refused: str  # a condition on its rows


def unproven_validations(run: MigrationRun) -> Iterator[Validation]:
    """A table that the migration writes is left to the run on awkward rows."""
    for each in (*_of_partitions(run), *_of_domains(run)):
        if each.table.oid not in run.written and not has_no_row_where(
            each.refused, each.table, run.change.before
        ):
            yield each


def _of_partitions(run: MigrationRun) -> Iterator[Validation]:
    delta = run.delta
    scanned = {oid for seen in run.execution.observations for oid in seen.scans}
    for entry in (e for e in delta.entries if e.kind == "partition_of" and e.after and e.new):
        assert entry.new
        joining = delta.after.relations[entry.new.oid]
        if not (joining.bounds and joining.parents):
            continue
        if (was := delta.before.relations.get(entry.oid)) and _is_read(was, scanned, run):
            yield Validation(entry, was, f"NOT ({joining.bounds})")
        # Of its other siblings, only the default partition is read.
        siblings = map(delta.relation_before, delta.after.children[joining.parents[0]])
        for other in (other for other in siblings if other and other.parents and other is not was):
            if _is_read(other, scanned, run):
                yield Validation(entry, other, joining.bounds)


def _is_read(table: Relation, scanned: set[int], run: MigrationRun) -> bool:
    return any(leaf.oid in scanned for leaf in run.leaves(table.oid))


def _of_domains(run: MigrationRun) -> Iterator[Validation]:
    for entry in (e for e in run.delta.on_lasting("constraint", "definition") if e.after):
        assert entry.after
        was, now = entry.before.text if entry.before else "", entry.after.text
        if entry.object.type != "domain" or entry.change == "renamed" or "NOT VALID" in now:
            continue
        condition = "VALUE IS NOT NULL" if "NOT NULL" in now and "NOT NULL" not in was else None
        if entry.kind == "constraint":
            condition = run.change.after.value(_CONDITION, [str(entry.after.row_id)])
        tables = (table for table in run.before.relations.values() if table.kind == "r")
        for table in tables if condition else ():
            for column in (a for a in table.attributes if a.type_oid == entry.oid):
                yield Validation(entry, table, f"NOT ({_on_column(condition or '', column.name)})")


def _on_column(condition: str, column: str) -> str:
    return with_columns(condition, lambda _: quote(column))
