"""Patch the consumers that one renamed or retyped column of a whole migration alone affects."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.migration.column_passes import ColumnPass
from rehearsal_pipeline.impact.migration.measure import MigrationJudge
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, Impact
from rehearsal_pipeline.model.records.plan import Patch
from rehearsal_pipeline.patching.choose import PatchMethod, prove_patches

_UNNOTICED = ("comment", "statistics", "index", "owner_grants")


def patches_for(judge: MigrationJudge, evidence: Evidence, impact: Impact) -> Iterator[Patch]:
    """A patch is proven against that one change, so nothing else may touch what it uses."""
    consumers = {c.id: c for c in evidence.consumers if c.kind in ("query", "function")}
    for each in judge.columns.passes:
        if each.is_made_up_for or not (each.target.only_renames or each.target.conversion):
            continue
        findings = {
            finding.id: finding
            for finding in impact.having(AFFECTED)
            if finding.line == each.line and finding.id in consumers
            if _meets_nothing_else(consumers[finding.id], each)
        }
        if findings:
            method = PatchMethod(by="name" if each.target.only_renames else "cast")
            own = tuple(consumers[name] for name in findings)
            with each.opened(own, judge.experiment.rows, set()) as (experiment, databases):
                patches = prove_patches(experiment, databases, evidence, method, findings)
            yield from patches.by_consumer.values()


def _meets_nothing_else(consumer: Consumer, each: ColumnPass) -> bool:
    delta, target = each.change.delta, each.target
    if consumer.kind == "function" and consumer.id not in each.outline.reach.subjects:
        return False  # another change on the same line affects it
    used = {table.oid for table in each.outline.reach.tables_named_in([consumer.definition])}
    for entry in (entry for entry in delta.entries if entry.old):
        is_the_change = entry.before and (entry.oid, entry.before.column) in target.columns
        is_plain = entry.kind in _UNNOTICED and "UNIQUE" not in f"{entry.before}{entry.after}"
        is_elsewhere = entry.oid in delta.before.relations and entry.oid not in used
        if not (is_the_change or is_plain or is_elsewhere):
            return False
    return len([e for e in delta.on_lasting("column") if e.oid == target.table.oid]) == 1
