"""Judge a dbt project against a whole migration: by each changed column, and then by the rest."""

from functools import cached_property

from rehearsal_pipeline.impact.dbt.builder import Builder
from rehearsal_pipeline.impact.dbt.judging import DbtJudge
from rehearsal_pipeline.impact.dbt.scope import Scope
from rehearsal_pipeline.impact.experiment import BeforeAndAfter, Experiment
from rehearsal_pipeline.impact.measure import Findings
from rehearsal_pipeline.impact.migration.column_passes import ColumnPass
from rehearsal_pipeline.impact.migration.measure import MigrationJudge, MoreJudging
from rehearsal_pipeline.model.errors import Tampered
from rehearsal_pipeline.model.records.evidence import Consumer, DbtFacts, Evidence, Gap, Values
from rehearsal_pipeline.model.snapshot import DbtProject


class MigrationBuilds:
    def __init__(self, judge: MigrationJudge, project: DbtProject, script: str) -> None:
        self._judge, self._project, self._script = judge, project, script
        self._whole = Builder(judge.experiment, project)
        self._whole.written = judge.change.written

    @cached_property
    def _scopes(self) -> list[Scope]:
        graph, reaches = self._whole.scope.graph, self._judge.reaches[1:]
        return [self._whole.scope, *(Scope(self._project, graph, reach) for reach in reaches)]

    @property
    def consumers(self) -> list[Consumer]:
        return list({c.id: c for scope in reversed(self._scopes) for c in scope.consumers}.values())

    @property
    def facts(self) -> DbtFacts:
        code = {name: digest for scope in self._scopes for name, digest in scope.facts.code.items()}
        return self._whole.scope.facts.model_copy(update={"code": dict(sorted(code.items()))})

    @property
    def gaps(self) -> list[Gap]:
        """What is not built matters only if the migration takes something away."""
        gaps = (gap for scope in self._scopes for gap in scope.gaps())
        return [gap for gap in gaps if gap.severity == "blind_spot" or self._judge.scope.harmful]

    def judging(self, evidence: Evidence) -> MoreJudging:
        # The stored project is outside the signed digest, so it has to yield the facts inside.
        if self.facts != evidence.dbt:
            raise Tampered("The stored dbt project does not match its evidence.")

        def judge(
            column: ColumnPass | None,
            experiment: Experiment,
            databases: BeforeAndAfter,
            found: Findings,
        ) -> None:
            builder = Builder(experiment, self._project, self._whole.dbt) if column else self._whole
            script = experiment.script_with_drops if column else self._script
            values: Values = (
                "harmless"
                if column is None or not column.edge_values or column.edge_values.is_harmless
                else "unchecked"
            )
            if builder.scope.nodes or builder.scope.freshness_checks:
                DbtJudge(builder, evidence, databases, values).add_findings(script, found)

        return judge
