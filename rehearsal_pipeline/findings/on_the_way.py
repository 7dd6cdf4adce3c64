"""Judge the consumers at each commit before the last, since other sessions see those too."""

from collections.abc import Hashable

from rehearsal_pipeline.execution.run import run_steps
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.delta.restrictions import Restriction
from rehearsal_pipeline.impact.measure import Findings, measure
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.column_targets import ColumnChanges
from rehearsal_pipeline.impact.migration.lines import object_names
from rehearsal_pipeline.impact.migration.measure import MigrationJudge
from rehearsal_pipeline.impact.migration.scope import MigrationScope
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, Finding
from rehearsal_pipeline.sandbox.parts import PartName
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.files.writes import spelled_writes
from rehearsal_pipeline.sql.sqlstates import FOREIGN_KEY_VIOLATION, UNIQUE_VIOLATION
from rehearsal_pipeline.sql.tokens import words

_UNNOTICED = ("comment", "statistics", "owner_grants")
_MAY_MEND = ("definition", "settings", "trigger", "rule")


class OnTheWay:
    """Each such state gets a database of its own, which lasts as long as the sandbox."""

    def __init__(self, run: MigrationRun) -> None:
        self._run = run
        self._final = {entry.identity: entry for entry in run.delta.entries}
        self.judges: dict[int, MigrationJudge] = {}  # by the number of steps so far
        previous: set[Hashable] = set()
        for steps, schema in run.execution.on_the_way.items():
            delta = Delta(run.before, schema, run.execution.copies)
            state: set[Hashable] = {entry.identity for entry in delta.entries}
            # What only validates or fills leaves the state before it as the stricter one.
            if steps < len(run.applied) and state != previous and self._may_be_worse(delta):
                self.judges[steps] = self._judge_after(steps)
            previous = state

    def _may_be_worse(self, delta: Delta) -> bool:
        """Whether it has something that the end lacks, or lacks what makes up for a loss."""
        entries = {e.identity: e for e in delta.entries if e.old and e.kind not in _UNNOTICED}
        if any(self._passes(entry) for entry in entries.values()):
            return True
        so_far: set[Hashable] = {entry.identity for entry in delta.entries}
        later = [
            e for key, e in self._final.items() if key not in so_far and e.kind not in _UNNOTICED
        ]
        for entry in filter(_may_hurt, entries.values()):
            names = object_names(entry)
            for other in later:
                gives_a_name = other.kind in ("kind", "column") and other.change != "dropped"
                gives_a_way = (
                    other.kind in ("grants", "policy", "index") and other.change == "added"
                )
                if other.kind in _MAY_MEND or (
                    names & object_names(other) and (gives_a_name or gives_a_way)
                ):
                    return True
        return False

    def _passes(self, entry: Entry) -> bool:
        """Whether it is gone again at the end, other than by a new column's becoming stricter."""
        is_temporary = self._is_temporary_column(entry)
        return entry.identity not in self._final and (_may_hurt(entry) or is_temporary)

    def _is_temporary_column(self, entry: Entry) -> bool:
        table = self._run.delta.relation_after(entry.oid)
        is_added = (entry.kind, entry.change) == ("column", "added")
        return bool(is_added and table and not table.attribute(entry.part_name))

    def _passing_lines(self, change: Change, steps: int) -> set[int | None]:
        lasting = [
            restriction.entry
            for restriction in change.restrictions
            if self._becomes_not_null(restriction, change, steps)
            or self._is_taken_over(restriction, change, steps)
        ]
        passing = (e for e in change.delta.entries if self._passes(e) and e not in lasting)
        return set(map(change.lines.of, passing))

    def _is_taken_over(self, restriction: Restriction, change: Change, steps: int) -> bool:
        """It is on a shadow, and stays when that takes its column's place. The end judges it."""
        run, entry = self._run, restriction.entry
        successors = run.delta.successors(restriction.table.oid)
        new = [
            c for c in restriction.columns if not change.delta.column_before(restriction.after, c)
        ]
        shadows = change.shadows_of(restriction.after)
        if not new or any(c.number not in successors or c.name not in shadows for c in new):
            return False
        if restriction.key or change.synced.has_deferrable_key(restriction):
            return False
        # Only the run that went on to the end has the same ids.
        part = run.execution.on_the_way[steps].parts.get(PartName(entry.object.key, entry.label))
        lasting = {each.row_id for each in run.delta.after.parts.values()} - {0}
        return part is not None and part.row_id in lasting

    def _becomes_not_null(self, check: Restriction, change: Change, steps: int) -> bool:
        """Then it is that NOT NULL, unless it comes before the statement that fills the column."""
        run, table = self._run, self._run.delta.after.relations.get(check.table.oid)
        column = check.required
        if not (table and column and any(a.has_no_nulls for a in table.numbered([column.number]))):
            return False
        if column.name in change.shadows_of(check.after):  # any update fills it
            return True
        family = run.before.sharing_rows(check.table.oid)
        fills = [
            run.applied.index(seen.step)
            for seen in run.execution.observations
            if seen.step in run.applied and column.name in words(seen.step.part.sql)
            if any(write.event == "UPDATE" for write in spelled_writes(seen.step.part.sql))
            or any("RowExclusive" in seen.locks.get(oid, ()) for oid in family)
        ]
        return min(fills, default=-1) < steps

    def _is_tried_first(self, change: Change, tried_at: int | None) -> bool:
        """Before any trigger is made, which such a value could stop."""
        if tried_at is None:
            return False
        lines = (change.lines.of(entry) or 0 for entry in change.delta.on_lasting("trigger"))
        later = self._run.applied[tried_at + 1 :]
        return bool(later) and all(line >= later[0].line for line in lines)

    def _judge_after(self, steps: int) -> MigrationJudge:
        run = self._run
        session: Session = run.sandbox.companions.enter_context(run.sandbox.copy())
        with run.sandbox.beside(session) as own:
            run_steps(own, run.applied[:steps])
        session.settle()
        scope = MigrationScope(run.change_in(session, run.applied[:steps]))
        return MigrationJudge(scope, ColumnChanges(), run.sandbox)

    def add_findings(self, evidence: Evidence, found: Findings, tried_at: int | None) -> None:
        """Only certain faults count, and doubts about something that the end no longer has.

        `tried_at` is the step that fails if any old value does not convert.
        """
        for steps, judge in self.judges.items():
            change, line = judge.change, self._run.applied[steps - 1].line
            passing = self._passing_lines(change, steps)
            change.has_only_convertible_rows = self._is_tried_first(change, tried_at)
            consumers = [
                consumer
                for consumer in judge.runnable(evidence)
                if judge.scope.reach.reaches_query(consumer.definition)
                or consumer.origin == "database"
                if consumer.id not in found.findings
                or found.findings[consumer.id].effect != "breaks"
            ]
            if not consumers:
                continue
            databases = judge.databases(judge.observers(change.after, change.delta))
            measured = measure(judge.experiment, evidence, databases, consumers)
            by_position = {c.id for c in consumers if c.reads_by_position}
            has_more = any(map(self._is_temporary_column, change.delta.entries))
            measured.findings = {
                name: finding.model_copy(
                    update={
                        "reason": message(
                            "until_a_later_commit", line=line, finding=finding.reason
                        ),
                        "line": finding.line or line,
                    }
                )
                for name, finding in measured.findings.items()
                if not _is_doubt_of_the_end(finding, found, passing)
                if finding.effect in AFFECTED
                or (finding.effect == "unknown" and finding.line in passing)
                or (finding.effect == "unknown" and has_more and name in by_position)
            }
            found.add_if_worse(measured)


def _is_doubt_of_the_end(finding: Finding, end: Findings, passing: set[int | None]) -> bool:
    """A key that stays refuses the same writes at the end. Only the rows of the trial differ."""
    is_doubted = finding.id in end.findings and end.findings[finding.id].effect == "unknown"
    is_of_a_key = finding.sqlstate in (FOREIGN_KEY_VIOLATION, UNIQUE_VIOLATION)
    return is_doubted and is_of_a_key and finding.line not in passing


def _may_hurt(entry: Entry) -> bool:
    """Unlike a new column that may be left out, or a plain index."""
    text = entry.after.text if entry.after else ""
    if entry.kind == "index":
        return "UNIQUE" in text or bool(entry.before and "UNIQUE" in entry.before.text)
    if entry.change != "added":
        return True
    if entry.kind == "column":
        return "NOT NULL" in text and "DEFAULT" not in text
    return entry.kind in ("constraint", "trigger", "rule", "policy", "row_security")
