"""Build a project before and after something, and compare each node's columns and rows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rehearsal_pipeline.dbt.graph import Graph, Node
from rehearsal_pipeline.dbt.runner import Dbt
from rehearsal_pipeline.impact.dbt.scope import Scope
from rehearsal_pipeline.impact.dbt.warehouses import Build, Built, DuckDb, Warehouse
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.snapshot import DbtProject

log = logging.getLogger(__name__)

_OTHER_ROWS = "has other rows"


@dataclass(frozen=True)
class Outcome:
    kind: Literal["same", "vacuous", "differs", "fails", "skipped"]
    what: str = ""
    message: str = ""

    @property
    def differs(self) -> bool:
        return self.kind not in ("same", "vacuous")


@dataclass
class Trial:
    graph: Graph
    afresh: dict[str, Outcome]  # in an empty schema, as with --full-refresh
    continued: dict[str, Outcome]  # on top of the original's tables, if any node keeps rows
    added: dict[str, Built]  # the nodes that the edits add
    recompiled: set[str]  # whose SQL, or that of a node before them, came out differently

    def outcome(self, name: str) -> Outcome | None:
        """The worse of the two. None for a node that the edits remove, or that never built."""
        found = [side[name] for side in (self.afresh, self.continued) if name in side]
        order = ("same", "vacuous", "differs", "skipped", "fails")
        return max(found, key=lambda outcome: order.index(outcome.kind), default=None)

    def differs(self, name: str) -> bool:
        return bool((outcome := self.outcome(name)) and outcome.differs)


class Builder:
    def __init__(self, experiment: Experiment, project: DbtProject) -> None:
        self.experiment, sandbox = experiment, experiment.sandbox
        log.info("Reading the dbt project")
        self.dbt = Dbt(project, experiment.rows.seeds, sandbox.server.timeout)
        sandbox.companions.callback(self.dbt.close)
        self.scope = Scope(project, self.dbt.parse(), experiment.reach)
        self._warehouse = (DuckDb if project.adapter == "duckdb" else Warehouse)(sandbox, self.dbt)
        self._trials: dict[object, Trial] = {}
        self._unstable: set[tuple[str, int]] = set()  # columns that vary, and -1 for the row count

    @cached_property
    def baseline(self) -> Build:
        log.info("Building the dbt project")
        return self._build(self.scope.needed - self.scope.stops)

    @cached_property
    def working(self) -> set[str]:
        return {name for name, built in self.baseline.nodes.items() if built.status == "built"}

    @cached_property
    def rerun(self) -> Build | None:
        """The original's second build, in which incremental models take their other branch."""
        if not any(self.scope.graph.nodes[name].keeps_rows for name in self.working):
            return None
        return self._build(self._stateful(self.scope.graph, self.working), onto=self.baseline)

    def later_sql(self, name: str) -> str | None:
        """What an incremental model runs after its first build, if that is other SQL."""
        later = self.rerun and self.rerun.nodes.get(name)
        if not (self.rerun and later and later.status == "built"):
            return None
        sql = later.sql.replace(self.rerun.database, self.baseline.database)
        return sql if sql != self.baseline.nodes[name].sql else None

    def varies(self, name: str) -> bool:
        """Whether some of its columns were left out of the comparison."""
        return any(node == name for node, _ in self._unstable)

    def _stateful(self, graph: Graph, names: set[str]) -> set[str]:
        """The nodes that depend on an earlier build, and what those need."""
        keeping = (name for name in names if name in graph.nodes and graph.nodes[name].keeps_rows)
        return graph.ancestors(graph.descendants(keeping), self.scope.stops) & names

    def trial(self, scripts: Sequence[str], edits: Mapping[str, str] = {}) -> Trial:
        """The project with these files written over it, once the scripts have run."""
        key = (tuple(scripts), frozenset(edits.items()))
        if key not in self._trials:
            self._trials[key] = self._trial(scripts, edits)
        return self._trials[key]

    def _trial(self, scripts: Sequence[str], edits: Mapping[str, str]) -> Trial:
        baseline, rerun, graph = self.baseline, self.rerun, self.dbt.parse(edits)
        added = graph.nodes.keys() - self.scope.graph.nodes.keys()
        names = self.working | added
        afresh = self._build(names, scripts, edits)
        continued = rerun and self._build(self._stateful(graph, names), scripts, edits, baseline)
        return Trial(
            graph,
            self._compared(baseline, afresh, None),
            self._compared(rerun, continued, baseline) if rerun and continued else {},
            {name: afresh.nodes[name] for name in sorted(added & afresh.nodes.keys())},
            graph.descendants(
                name
                for name, built in afresh.nodes.items()
                if built.sql
                and name in baseline.nodes
                and built.sql.replace(afresh.database, baseline.database)
                != baseline.nodes[name].sql
            ),
        )

    def _build(
        self,
        names: set[str],
        scripts: Sequence[str] = (),
        edits: Mapping[str, str] = {},
        onto: Build | None = None,
    ) -> Build:
        graph, scope = self.dbt.parse(edits), self.scope
        nodes = [node for node in graph.nodes.values() if node.id in names and node.is_runnable]
        if not nodes:
            return Build("", "", {}, [])
        places = scope.places(graph)
        inputs = [places[name] for node in nodes for name in node.parents if name in places]
        inputs += [[relation.schema, relation.name] for relation in scope.reads(scope.needed)]
        return self._warehouse.build(scripts, nodes, places, inputs, onto)

    def _compared(self, was: Build, now: Build, onto: Build | None) -> dict[str, Outcome]:
        def outcomes() -> dict[str, Outcome]:
            return {
                name: self._outcome(self.scope.graph.nodes[name], built, now.nodes[name])
                for name, built in was.nodes.items()
                if built.status == "built" and name in now.nodes
            }

        if any(outcome.what == _OTHER_ROWS for outcome in outcomes().values()):
            # Built after `now`, this one differs too wherever a clock or chance is the cause.
            for name, again in self._build(
                self.working & was.nodes.keys(), onto=onto
            ).nodes.items():
                self._unstable |= {(name, index) for index in _varying(was.nodes[name], again)}
        return outcomes()

    def _outcome(self, node: Node, was: Built, now: Built) -> Outcome:
        if now.status == "skipped":
            return Outcome("skipped", "is skipped")
        if now.status == "failed":
            return Outcome("fails", "fails", now.message)
        if [name for name, _ in was.columns] != [name for name, _ in now.columns]:
            return Outcome("differs", "has other columns")
        if was.columns != now.columns:
            return Outcome("differs", "has columns of another type")
        if was.is_partial or (node.id, -1) in self._unstable:
            return Outcome("vacuous")
        steady = [i for i in range(len(was.columns) or 1) if (node.id, i) not in self._unstable]
        rows = [Counter(tuple(row[i] for i in steady) for row in b.rows) for b in (was, now)]
        if rows[0] != rows[1]:
            return Outcome("differs", _OTHER_ROWS)
        return Outcome(
            "same" if any(cell is not None for row in rows[0] for cell in row) else "vacuous"
        )


def _varying(first: Built, second: Built) -> list[int]:
    if len(first.rows) != len(second.rows) or first.columns != second.columns:
        return [-1]
    columns = zip(zip(*first.rows, strict=True), zip(*second.rows, strict=True), strict=True)
    return [index for index, (a, b) in enumerate(columns) if Counter(a) != Counter(b)]
