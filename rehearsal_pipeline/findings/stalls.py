"""`stalls_reads` and `stalls_writes`: a table is read whole while a lock makes others wait."""

from collections.abc import Container, Iterator

from rehearsal_pipeline.execution.watch import BLOCKING, Observation
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.model.hazards import Hazard, Rule
from rehearsal_pipeline.model.message import first_few, message
from rehearsal_pipeline.model.records.impact import Advice
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.names import spell
from rehearsal_pipeline.sql.tokens import words

# The first that fits says how to do the same without the stall.
_CURES = (
    ("attach", {"attach", "partition"}),
    ("default_partition", {"partition", "of"}),
    ("index", {"create", "index"}),
    ("index", {"reindex"}),
    ("domain", {"domain"}),
    ("exclusion", {"exclude"}),
    ("key", {"unique"}),
    ("key", {"primary", "key"}),
    ("constraint", {"references"}),
    ("constraint", {"check"}),
    ("not_null", {"not", "null"}),
)


def stalls(run: MigrationRun, small_tables: Container[str]) -> Iterator[Hazard | Advice]:
    """One for each table and rule. If all that is read is small, it is only advice."""
    relations = run.before.relations
    found: dict[tuple[Rule, int], Hazard | Advice] = {}
    for transaction in run.execution.transactions:
        locked_at: dict[tuple[int, str], int] = {}
        for seen in transaction.observations:
            for oid, modes in seen.locks.items():
                for mode in modes.intersection(BLOCKING):
                    locked_at.setdefault((oid, mode), seen.step.line)
            read = sorted(relations[oid].qualified for oid in seen.scans)
            is_small = all(table in small_tables for table in read)
            for oid, mode in sorted(seen.stalled.items(), key=lambda e: relations[e[0]].qualified):
                rule: Rule = "stalls_reads" if mode == "AccessExclusive" else "stalls_writes"
                if relations[oid].kind == "p" or isinstance(found.get((rule, oid)), Hazard):
                    continue
                hazard = _stall(rule, relations[oid], seen, read, locked_at[oid, mode])
                if relations[oid].is_table and not is_small:
                    found[rule, oid] = hazard
                else:
                    name = "small_stall" if relations[oid].is_table else "stalls_view"
                    reason = message("advice_of_stall", stall=hazard.reason, is_small=is_small)
                    found.setdefault(
                        (rule, oid), Advice(rule=name, reason=reason, line=hazard.line)
                    )
    for (rule, oid), each in found.items():  # where reads wait, writes do too
        if rule == "stalls_reads" or not isinstance(found.get(("stalls_reads", oid)), Hazard):
            yield each


def read_under_locks(run: MigrationRun) -> set[str]:
    stalling = (seen for seen in run.execution.observations if seen.stalled)
    return {run.before.relations[oid].qualified for seen in stalling for oid in seen.scans}


def _stall(rule: Rule, table: Relation, seen: Observation, read: list[str], since: int) -> Hazard:
    is_held = since != seen.step.line
    reason = message(
        "stalls",
        table=table.qualified,
        reads_wait=rule == "stalls_reads",
        read=first_few(read),
        rewrites=bool(seen.rewrites),
        locked_at=since if is_held else None,
    )
    cure = _cure(seen, is_held=is_held)
    way_out = message(
        "way_out_of_stall", cure=cure, rule=rule, table=spell(table.schema, table.name)
    )
    return Hazard(
        rule=rule, table=table.qualified, line=seen.step.line, reason=reason, way_out=way_out
    )


def _cure(seen: Observation, *, is_held: bool) -> str | None:
    named = words(seen.step.part.sql)
    if seen.rewrites:
        if "type" in named and "add" not in named:
            return "type"
        return "default" if "add" in named else "rewrite"
    is_query = seen.step.verb not in ("alter", "create", "reindex") or "validate" in named
    if is_query or "concurrently" in named:
        return "split" if is_held else None
    return next((cure for cure, marks in _CURES if marks <= named), "split" if is_held else None)
