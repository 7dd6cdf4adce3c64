"""Gather all that a migration does by itself, and settle it by what the source has shown."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from rehearsal_pipeline.execution.steps import steps_of
from rehearsal_pipeline.execution.way_back import WayBack, way_back
from rehearsal_pipeline.findings.advice import advice_on, advice_on_down
from rehearsal_pipeline.findings.awkward_run import AwkwardRun, run_on_awkward_rows
from rehearsal_pipeline.findings.depends_on_rows import count_of_misfits, depends_on_rows
from rehearsal_pipeline.findings.destroys_data import destroys_data
from rehearsal_pipeline.findings.run import MigrationRun
from rehearsal_pipeline.findings.stalls import stalls
from rehearsal_pipeline.findings.unreached import unreached
from rehearsal_pipeline.findings.widens_access import widens_access
from rehearsal_pipeline.impact.delta.restrictions import refused_rows
from rehearsal_pipeline.model.hazards import Hazard, RowCount
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.records.evidence import Values
from rehearsal_pipeline.model.records.impact import Advice, UnjudgedStatement
from rehearsal_pipeline.model.sending import Script
from rehearsal_pipeline.sql.sqlstates import DATA_EXCEPTION_CLASS
from rehearsal_pipeline.sql.tokens import words


class MigrationFindings:
    def __init__(
        self, run: MigrationRun, down: Script | None = None, tool: str | None = None
    ) -> None:
        self.run, self._down, self._tool = run, down, tool

    @cached_property
    def way_back(self) -> WayBack | None:
        """None if there is no down script, or no finished migration to undo."""
        run = self.run
        if self._down is None or run.execution.refusal:
            return None
        if not run.execution.is_faithful:  # it may fail for want of what was left out
            return WayBack()
        # Nothing else runs in the two databases meanwhile, so no lock is in pg_dump's way.
        with ThreadPoolExecutor(1) as other_core:
            original = other_core.submit(lambda: run.original_dump)
            other_core.submit(lambda: run.migrated_dump)  # it is needed later
            database = run.execution.database
            return way_back(run.sandbox, database, run.script, self._down, original.result)

    @cached_property
    def awkward(self) -> AwkwardRun:
        back = self.way_back
        works = back and not (back.unjudged or (back.hazard and back.hazard.rule == "down_fails"))
        down = steps_of(self._down, undoing=self.run.script) if works and self._down else []
        return run_on_awkward_rows(self.run, down)

    @cached_property
    def _of_rows(self) -> list[Hazard]:
        return [*depends_on_rows(self.run, self.awkward), *destroys_data(self.run, self.awkward)]

    @cached_property
    def _conversions(self) -> dict[str, RowCount | None]:
        """By column: the count of the values that its new type may not hold, if there are any."""
        return {
            each.name: None if each.edge_values.is_harmless else count_of_misfits(each, self.run)
            for each in self.run.columns.passes
            if each.edge_values
        }

    @property
    def conversions_tried_at(self) -> int | None:
        """The step by which it has failed on the values that a change of type refuses, if any."""
        run, awkward = self.run, self.awkward
        failures = (refusal.failed for refusal in awkward.refusals)
        on_values = [
            f.step for f in failures if f.failure.sqlstate.startswith(DATA_EXCEPTION_CLASS)
        ]
        # Each of them has to be tried, since rows that fail one conversion are removed for all.
        untried = {c.dropped.name for c in run.delta.swaps.values()}
        untried &= {
            each.target.old
            for each in run.columns.passes
            if each.edge_values and not each.edge_values.is_harmless
        }
        untried -= {name for step in on_values for name in words(step.part.sql)}
        is_known = on_values and awkward.delta and not untried
        return max(map(run.applied.index, on_values)) if is_known else None

    @property
    def counts(self) -> list[RowCount]:
        """The queries that would settle something."""
        counts = [*(hazard.count for hazard in self._of_rows), *self._conversions.values()]
        return list(dict.fromkeys(filter(None, counts)))

    @property
    def examples(self) -> dict[str, dict[str, str | None]]:
        """A row that the migration refuses, by the query that counts such rows."""
        return {
            hazard.count.sql: row
            for restriction, row in self.awkward.examples.items()
            for hazard in self._of_rows
            if hazard.count and hazard.count.sql.endswith(refused_rows(restriction, self.run.delta))
        }

    def values(self, counted: dict[str, bool]) -> dict[str, Values]:
        """For each retyped column, what becomes of the values that the source has in it."""
        outcomes: dict[bool | None, Values] = {True: "lossy", False: "clean", None: "unchecked"}
        return {
            name: outcomes[counted.get(count.sql)] if count else "harmless"
            for name, count in self._conversions.items()
        }

    def found(
        self, small_tables: tuple[str, ...], counted: dict[str, bool]
    ) -> list[Hazard | Advice]:
        run = self.run
        return [
            *self._refused(),
            *(_settled(hazard, counted) for hazard in self._of_rows),
            *unreached(run),
            *stalls(run, small_tables),
            *widens_access(run),
            *filter(None, [self.way_back.hazard if self.way_back else None]),
            *advice_on(run, self.awkward),
            *advice_on_down(run, self._down.text if self._down else ""),
        ]

    def _refused(self) -> Iterator[Hazard]:
        if failed := self.run.execution.refusal:
            is_partial = any(step.verb not in ("set", "select") for step in self.run.applied)
            yield Hazard(
                rule="refused",
                line=failed.step.line,
                reason=message("refused", line=failed.step.line, error=failed.error),
                way_out=message(
                    "way_out_of_refusal",
                    sqlstate=failed.failure.sqlstate,
                    is_partial=is_partial,
                    tool=self._tool,
                ),
            )

    def unjudged(self) -> Iterator[UnjudgedStatement]:
        execution = self.run.execution
        for step in execution.steps:
            reason = step.why_not
            if step.part.role == "rollback":
                reason = message("unjudged_rollback")
            if reason:
                yield UnjudgedStatement(line=step.line, statement=step.part.headline, reason=reason)
        if execution.is_left_open:
            last = [step for step in execution.steps if step.part.role == "begin"][-1:]
            for step in last or execution.steps[-1:]:
                reason = message("unjudged_left_open")
                yield UnjudgedStatement(line=step.line, statement=step.part.headline, reason=reason)
        yield from self.way_back.unjudged if self.way_back else ()


def _settled(hazard: Hazard, counted: dict[str, bool]) -> Hazard | Advice:
    has_rows = counted.get(hazard.count.sql) if hazard.count else None
    if has_rows is False:
        reason = message("advice_counted_none", finding=hazard.reason)
        return Advice(rule="counted_none", reason=reason, line=hazard.line)
    if has_rows and hazard.rule == "depends_on_rows" and hazard.count and hazard.count.is_exact:
        reason = message("source_has_refused_rows", finding=hazard.reason)
        way_out = message("way_out_of_refused_rows")
        return hazard.model_copy(update={"rule": "refused", "reason": reason, "way_out": way_out})
    return hazard
