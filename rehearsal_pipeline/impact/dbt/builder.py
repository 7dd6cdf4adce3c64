"""Build a project before and after something, and compare each node's columns and rows."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from rehearsal_pipeline.dbt.graph import Graph, Node
from rehearsal_pipeline.dbt.runner import Dbt
from rehearsal_pipeline.impact.dbt.scope import Scope
from rehearsal_pipeline.impact.dbt.warehouses import Build, DuckDb, NodeBuild, Warehouse
from rehearsal_pipeline.impact.experiment import Experiment
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.snapshot import DbtProject

log = logging.getLogger(__name__)

_OTHER_ROWS = message("dbt_has_other_rows")
_ROW_COUNT = -1  # in place of a column's index


@dataclass(frozen=True)
class Outcome:
    """A node's build beside its original. `vacuous`: the same, with no values to compare."""

    kind: Literal["same", "vacuous", "differs", "fails", "skipped"]
    what: Message | None = None  # how it differs, as a clause after a subject
    message: str = ""  # dbt's own, which may quote a value

    @property
    def differs(self) -> bool:
        return self.kind not in ("same", "vacuous")


@dataclass
class Trial:
    """The project built after some scripts and edits, compared with its original build."""

    graph: Graph
    afresh: dict[str, Outcome]  # in an empty schema, as with --full-refresh
    continued: dict[str, Outcome]  # on top of the original's tables, if any node keeps rows
    added: dict[str, NodeBuild]  # the nodes that the edits add
    recompiled: set[str]  # whose SQL, or that of a node before them, came out differently

    def outcome(self, name: str) -> Outcome | None:
        """The worse of the two. None for a node that the edits remove, or that never built."""
        outcomes = [side[name] for side in (self.afresh, self.continued) if name in side]
        order = ("same", "vacuous", "differs", "skipped", "fails")
        return max(outcomes, key=lambda outcome: order.index(outcome.kind), default=None)

    def differs(self, name: str) -> bool:
        outcome = self.outcome(name)
        return outcome is not None and outcome.differs


class Builder:
    def __init__(self, experiment: Experiment, project: DbtProject, dbt: Dbt | None = None) -> None:
        """`dbt` is one that has the project open already."""
        self.experiment = experiment
        self.written: Set[int] = set()  # the tables whose rows a migration changes on purpose
        sandbox = experiment.sandbox
        if dbt is None:
            log.info("Reading the dbt project")
            dbt = Dbt(project, experiment.rows.seeds, sandbox.server.timeout)
            sandbox.companions.callback(dbt.close)
        self.dbt = dbt
        self.scope = Scope(project, self.dbt.parse(), experiment.reach)
        warehouse = DuckDb if project.adapter == "duckdb" else Warehouse
        self._warehouse = warehouse(sandbox, self.dbt)
        self._trials: dict[object, Trial] = {}
        self._unstable: set[tuple[str, int]] = set()  # each node's columns that vary by themselves

    @cached_property
    def baseline(self) -> Build:
        log.info("Building the dbt project")
        return self._build(self.scope.needed - self.scope.stops)

    @cached_property
    def working(self) -> set[str]:
        """The nodes that build before the change."""
        return {name for name, built in self.baseline.nodes.items() if built.status == "built"}

    @cached_property
    def rerun(self) -> Build | None:
        """The original's second build, in which incremental models take their other branch."""
        if not any(self.scope.graph.nodes[name].keeps_rows for name in self.working):
            return None
        return self._build(self._stateful(self.scope.graph, self.working), onto=self.baseline)

    def later_sql(self, name: str) -> str | None:
        """What an incremental model runs after its first build, if that is other SQL."""
        if self.rerun is None:
            return None
        later = self.rerun.nodes.get(name)
        if later is None or later.status != "built":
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
        baseline, rerun = self.baseline, self.rerun
        graph = self.dbt.parse(edits)
        added = graph.nodes.keys() - self.scope.graph.nodes.keys()
        names = self.working | added
        afresh = self._build(names, scripts, edits)
        continued = (
            self._build(self._stateful(graph, names), scripts, edits, baseline) if rerun else None
        )
        with_other_sql = (
            name
            for name, built in afresh.nodes.items()
            if built.sql
            and name in baseline.nodes
            and built.sql.replace(afresh.database, baseline.database) != baseline.nodes[name].sql
        )
        return Trial(
            graph,
            afresh=self._compared(baseline, afresh, None),
            continued=self._compared(rerun, continued, baseline) if rerun and continued else {},
            added={name: afresh.nodes[name] for name in sorted(added & afresh.nodes.keys())},
            recompiled=graph.descendants(with_other_sql),
        )

    def _build(
        self,
        names: set[str],
        scripts: Sequence[str] = (),
        edits: Mapping[str, str] = {},
        onto: Build | None = None,
    ) -> Build:
        scope = self.scope
        graph = self.dbt.parse(edits)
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
            # NodeBuild after `now`, this one differs too wherever a clock or chance is the cause.
            repeated = self._build(self.working & was.nodes.keys(), onto=onto)
            for name, again in repeated.nodes.items():
                self._unstable |= {(name, index) for index in _varying(was.nodes[name], again)}
        return outcomes()

    def _outcome(self, node: Node, was: NodeBuild, now: NodeBuild) -> Outcome:
        if now.status == "skipped":
            return Outcome("skipped", message("dbt_is_skipped"))
        if now.status == "failed":
            return Outcome("fails", message("dbt_fails"), now.message)
        if not self.experiment.target.old:  # of a whole migration
            now = _without_gained_columns(was, now)
            reads_written = any(table.oid in self.written for table in self.scope.reads({node.id}))
            if reads_written and was.columns == now.columns and not node.is_test:
                return Outcome("vacuous")
        if [name for name, _ in was.columns] != [name for name, _ in now.columns]:
            return Outcome("differs", self._other_columns(was, now))
        if was.columns != now.columns:
            return Outcome("differs", self._other_types(was, now))
        if was.is_partial or (node.id, _ROW_COUNT) in self._unstable:
            return Outcome("vacuous")
        steady = [i for i in range(len(was.columns) or 1) if (node.id, i) not in self._unstable]
        rows = [Counter(tuple(row[i] for i in steady) for row in b.rows) for b in (was, now)]
        if rows[0] != rows[1]:
            return Outcome("differs", _OTHER_ROWS)
        has_values = any(cell is not None for row in rows[0] for cell in row)
        return Outcome("same" if has_values else "vacuous")

    # These two name only the column under change. A pivot makes other names from values of rows.

    def _other_columns(self, was: NodeBuild, now: NodeBuild) -> Message:
        target = self.experiment.target
        before, after = dict(was.columns).keys(), dict(now.columns).keys()
        return message(
            "dbt_has_other_columns",
            lost=target.old if target.old in before - after else None,
            gained=target.new if target.new in after - before else None,
        )

    def _other_types(self, was: NodeBuild, now: NodeBuild) -> Message:
        column = self.experiment.target.old
        before, after = dict(was.columns).get(column), dict(now.columns).get(column)
        if before == after:
            return message("dbt_has_other_types")
        return message("dbt_has_other_type", column=column, before=before, after=after)


def _varying(first: NodeBuild, second: NodeBuild) -> list[int]:
    if len(first.rows) != len(second.rows) or first.columns != second.columns:
        return [_ROW_COUNT]
    columns = zip(zip(*first.rows, strict=True), zip(*second.rows, strict=True), strict=True)
    return [index for index, (a, b) in enumerate(columns) if Counter(a) != Counter(b)]


def _without_gained_columns(was: NodeBuild, now: NodeBuild) -> NodeBuild:
    places = [place for place, column in enumerate(now.columns) if column in was.columns]
    if len(places) != len(was.columns) or not places:
        return now
    rows = [tuple(row[place] for place in places) for row in now.rows]
    return replace(now, columns=[now.columns[place] for place in places], rows=rows)
