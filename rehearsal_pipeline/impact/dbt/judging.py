"""Judge each node by its builds. Equal rows prove little, so its SQL is analysed as well."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.templates import Template
from rehearsal_pipeline.impact.bench import Experiment
from rehearsal_pipeline.impact.dbt.builder import Builder, Outcome
from rehearsal_pipeline.impact.dbt.proxies import Proxies, as_query
from rehearsal_pipeline.impact.dbt.warehouses import Build
from rehearsal_pipeline.impact.measure import Measured, measure
from rehearsal_pipeline.impact.queries import pieces_of
from rehearsal_pipeline.model.evidence import Consumer, Evidence
from rehearsal_pipeline.model.impact import (
    AFFECTED,
    NOT_SAFE,
    Basis,
    Effect,
    Finding,
    Support,
    Use,
    severity,
)

# Of an error, only these parts are sure to hold names and no value.
_ABOUT_NAMES = re.compile(
    r"(column|relation|function|operator|type|schema) [^\n']{1,200} does not exist"
    r"|cross-database references are not implemented|syntax error|permission denied"
    r"|column reference [^\n']{1,80} is ambiguous|has an enforced contract that failed"
    r"|Referenced column \"[^\"\n]+\" not found|does not have a column named \"[^\"\n]+\""
    r"|'\w+' is undefined|(Binder|Catalog|Compilation|Conversion|Parser|Permission) Error"
)
_WHOLE_ROWS = re.compile(r"json|struct|natural|columns\s*\(|by\s+name|pivot|\brow\b", re.IGNORECASE)


@dataclass
class _Judged:
    effect: Effect
    reason: str
    basis: Basis = "rows"
    sqlstate: str | None = None


class DbtJudge:
    def __init__(self, builder: Builder, evidence: Evidence, experiment: Experiment) -> None:
        self.builder, self.evidence, self.experiment = builder, evidence, experiment
        self.scope, self.target = builder.scope, builder.bench.target
        self.proxies = Proxies(builder)
        self.nodes = [node for node in self.scope.nodes if self.proxies.has_sql(node)]
        direct = (node for node in self.nodes if node.id in self.scope.direct)
        self.own_queries = self._resolving(
            as_query(node.id, "".join(self.proxies.alone(node))) for node in direct
        )
        self.own = self._measured(self.own_queries)

    def _resolving(self, queries: Iterable[Consumer]) -> list[Consumer]:
        """DuckDB's own syntax, for one, does not."""
        analysis = self.experiment.analysis
        last = ((query, pieces_of(query, analysis)[-1:]) for query in queries)
        return [
            query
            for query, pieces in last
            if pieces and not analysis.pair(pieces[0].sql, pieces[0].context).before.failure
        ]

    def _measured(self, queries: list[Consumer]) -> Measured:
        if not queries:
            return Measured()
        return measure(self.builder.bench, self.evidence, self.experiment, queries)

    def add_findings(self, script: str, found: Measured) -> None:
        """`script` makes the change."""
        self.trial = self.builder.trial([script])
        analysed = self.nodes if self.scope.project.adapter == "postgres" else []
        whole = self._resolving(as_query(node.id, self.proxies.whole(node)) for node in analysed)
        # A macro that looks at the table's columns writes other SQL after the change.
        self.whole = self._measured(
            [q for q in whole if q.id not in self.trial.recompiled]
        ).findings
        self.effects: dict[str, Effect] = {}
        for node in self.scope.nodes:
            judged, name = self._judged(node), self.scope.ids[node.id]
            self.effects[node.id], outcome = judged.effect, self.trial.outcome(node.id)
            is_stale = self._needs_full_refresh(node)
            found.findings[name] = Finding(
                id=name,
                effect=judged.effect,
                reason=judged.reason + " It would need --full-refresh." * is_stale,
                sqlstate=judged.sqlstate,
                uses=self._uses(node),
                needs_full_refresh=is_stale,
            )
            built = self.builder.baseline.nodes.get(node.id)
            message = outcome.message if outcome else built.message if built else ""
            found.support[name] = Support(basis=judged.basis, server_message=_quotable(message))
        checks = self._measured([as_query(c.id, c.definition) for c in self.scope.freshness_checks])
        found.findings |= checks.findings
        found.support |= checks.support

    def _judged(self, node: Node) -> _Judged:
        if node.id in self.scope.stops:
            return self._the_table_itself(node)
        if node.type == "exposure":
            return self._exposure(node)
        if not node.is_runnable:
            what = "Python" if node.is_python else "a hook that may use the table"
            return _Judged("unknown", f"It is {what}, and was not run.", "reading")
        outcome, analysed = self.trial.outcome(node.id), self.whole.get(node.id)
        built = self._built(node, outcome)
        if (
            analysed
            and analysed.effect in NOT_SAFE
            and severity(analysed.effect) >= severity(built.effect)
            and not (outcome and outcome.kind == "skipped")
            and (outcome or analysed.effect in AFFECTED)
        ):
            basis: Basis = "rows" if analysed.effect == built.effect else "plan"
            return _Judged(analysed.effect, analysed.reason, basis, analysed.sqlstate)
        if built.effect == "unaffected" and (doubt := self._doubt(node, outcome)):
            return _Judged("unknown", f"It builds as before, but {doubt}.", "reading")
        return built

    def _built(self, node: Node, outcome: Outcome | None) -> _Judged:
        if outcome is None:
            return _Judged(
                "unknown", "It does not build in the sandbox, even before the change.", "reading"
            )
        if outcome.kind == "skipped":
            broken = [self.scope.ids[p] for p in node.parents if self.effects.get(p) == "breaks"]
            return _Judged(
                "breaks", f"dbt skips it, because {', '.join(broken) or 'another node'} breaks."
            )
        only_later = not self.trial.afresh[node.id].differs
        build = "Its next incremental build" if only_later and node.keeps_rows else "Its build"
        if outcome.kind == "fails":
            return _Judged("breaks", f"{build} fails.")
        if outcome.differs and node.is_test:
            passed = self.builder.baseline.nodes[node.id].rows == [("0",)]
            return _Judged("breaks" if passed else "changes", "It finds another number of faults.")
        if outcome.differs:
            return _Judged("changes", f"{build} {outcome.what}.")
        if node.is_test:
            return _Judged("unaffected", "It runs, with the same result.")
        if outcome.kind == "vacuous":
            return _Judged("unaffected", "It builds with the same columns.", "plan")
        return _Judged("unaffected", "It builds with the same columns and rows.")

    def _doubt(self, node: Node, outcome: Outcome | None) -> str | None:
        """Why equal builds do not clear it."""
        reads = node.id in self.scope.direct or any(
            self.effects.get(parent) in NOT_SAFE for parent in node.parents
        )
        if not reads or node.type == "unit_test":
            return None
        builds = [build.nodes[node.id].sql for build in self._baselines() if node.id in build.nodes]
        is_generic = node.path.endswith((".yml", ".yaml"))
        template = Template("" if is_generic else node.code, self.scope.anchors)
        if template.hides(self.target.old, *builds):
            return "it names the column in a Jinja branch that was not taken"
        is_analysed = node.id in self.whole
        if is_analysed and template.hides(self.target.old, builds[0]) and self.target.conversion:
            is_analysed = False
        mentions = self.target.old.lower() in " ".join(builds).lower()
        if not is_analysed and mentions and self.evidence.values not in (None, "harmless"):
            return "other values of the column might tell the two types apart"
        is_vacuous = outcome is not None and outcome.kind == "vacuous"
        if not is_analysed and is_vacuous and (mentions or _WHOLE_ROWS.search(builds[0])):
            return "it has no rows to compare"
        return None

    def _baselines(self) -> list[Build]:
        return [build for build in (self.builder.baseline, self.builder.rerun) if build]

    def _the_table_itself(self, node: Node) -> _Judged:
        header = self.scope.project.files.get(node.path, "") if node.type == "seed" else ""
        named = re.findall(r'[^,;|\t"\ufeff\r\n]+', header.lower())
        if self.target.old.lower() in map(str.strip, named) and not self.target.conversion:
            return _Judged(
                "breaks", "It loads the table, and its header names the column.", "reading"
            )
        return _Judged(
            "unknown", "It builds the table, so its next run may undo the change.", "reading"
        )

    def _exposure(self, node: Node) -> _Judged:
        fed_by = sorted(
            (self.effects[p], self.scope.ids[p])
            for p in node.parents
            if self.effects.get(p) in NOT_SAFE and p not in self.scope.stops
        )
        if fed_by and fed_by[0][0] == "breaks":
            return _Judged("breaks", f"It depends on {fed_by[0][1]}, which breaks.", "plan")
        if fed_by:
            fate = "changes" if fed_by[0][0] == "changes" else "may be affected"
            return _Judged("unknown", f"It depends on {fed_by[0][1]}, which {fate}.", "reading")
        if node.id in self.scope.direct:
            return _Judged(
                "unknown", "It reads the table itself, and has no SQL to run.", "reading"
            )
        return _Judged("unaffected", "Everything that it depends on is unaffected.", "plan")

    def _needs_full_refresh(self, node: Node) -> bool:
        """Its stored rows have a shape or values that a fresh build would no longer give."""
        afresh = self.trial.afresh.get(node.id)
        if node.materialized != "incremental" or afresh is None:
            return False
        if afresh.kind in ("fails", "skipped"):
            stored = [name.lower() for name, _ in self.builder.baseline.nodes[node.id].columns]
            return self.target.old.lower() in stored
        return afresh.differs

    def _uses(self, node: Node) -> tuple[Use, ...]:
        if node.id not in self.own.findings:
            return ()
        stand_ins, sql = self.proxies.alone(node)
        template, skipped = Template(node.code, self.scope.anchors), stand_ins.count("\n")
        found = {
            Use(how=use.how, line=template.line_of(sql, use.line - skipped))
            for use in self.own.findings[node.id].uses
        }
        return tuple(sorted(found, key=lambda use: (use.line, use.how)))


def _quotable(message: str) -> str | None:
    return "; ".join(dict.fromkeys(m[0] for m in _ABOUT_NAMES.finditer(message))) or None
