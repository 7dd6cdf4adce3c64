"""Judge each node by its builds. Equal rows prove little, so its SQL is analysed as well."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from rehearsal_pipeline.dbt.branches import has_word, may_use, names_in_a_branch, takes_whole_rows
from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.templates import Template
from rehearsal_pipeline.impact.dbt.builder import Builder, Outcome
from rehearsal_pipeline.impact.dbt.proxies import Proxies, as_query
from rehearsal_pipeline.impact.dbt.warehouses import Build
from rehearsal_pipeline.impact.experiment import BeforeAndAfter
from rehearsal_pipeline.impact.measure import Findings, measure
from rehearsal_pipeline.impact.static.queries import pieces_of
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence
from rehearsal_pipeline.model.records.impact import (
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
    def __init__(self, builder: Builder, evidence: Evidence, databases: BeforeAndAfter) -> None:
        self.builder, self.evidence, self.databases = builder, evidence, databases
        self.scope, self.target = builder.scope, builder.experiment.target
        self.proxies = Proxies(builder)
        self.nodes = [node for node in self.scope.nodes if self.proxies.has_sql(node)]
        direct = (node for node in self.nodes if node.id in self.scope.direct)
        self.own_queries = self._resolving(
            as_query(node.id, "".join(self.proxies.alone(node))) for node in direct
        )
        self.own = self._measured(self.own_queries)

    def _resolving(self, queries: Iterable[Consumer]) -> list[Consumer]:
        """DuckDB's own syntax, for one, does not."""
        analysis = self.databases.analysis
        last = ((query, pieces_of(query, analysis)[-1:]) for query in queries)
        return [
            query
            for query, pieces in last
            if pieces and not analysis.pair(pieces[0].sql, pieces[0].context).before.failure
        ]

    def _measured(self, queries: list[Consumer]) -> Findings:
        if not queries:
            return Findings()
        return measure(self.builder.experiment, self.evidence, self.databases, queries)

    def add_findings(self, script: str, found: Findings) -> None:
        """`script` makes the change."""
        self.trial = self.builder.trial([script])
        analysed = self.nodes if self.scope.project.adapter == "postgres" else []
        # A macro that looks at the table's columns writes other SQL after the change.
        self.whole = self._analysed([n for n in analysed if n.id not in self.trial.recompiled])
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

    def _analysed(self, nodes: list[Node]) -> dict[str, Finding]:
        """An incremental model gets the worse finding of its first build and its later ones."""
        first = self._resolving(as_query(node.id, self.proxies.whole(node)) for node in nodes)
        found = self._measured(first).findings
        later = {
            node.id: as_query(node.id, self.proxies.whole(node, sql))
            for node in nodes
            if node.id in found and (sql := self.builder.later_sql(node.id))
        }
        then = self._measured(self._resolving(later.values())).findings
        for name in later:
            if name in then:
                found[name] = max(found[name], then[name], key=lambda f: severity(f.effect))
            elif found[name].effect not in NOT_SAFE:
                del found[name]
        return found

    def _judged(self, node: Node) -> _Judged:
        if node.id in self.scope.stops:
            return self._the_table_itself(node)
        if node.type == "exposure":
            return self._exposure(node)
        if node.is_disabled:
            return self._disabled(node)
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
            return _Judged(
                analysed.effect, str(analysed.reason.params["text"]), basis, analysed.sqlstate
            )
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
        if self._holds_column(node):
            return "PostgreSQL refuses the change while its view depends on the column"
        if self._may_be_reached_unlisted(node):
            return "a Jinja branch that was not taken may read the column"
        reads = node.id in self.scope.direct or any(
            self.effects.get(parent) in NOT_SAFE for parent in node.parents
        )
        if not reads or node.type == "unit_test":
            return None
        builds = [build.nodes[node.id].sql for build in self._baselines() if node.id in build.nodes]
        is_generic = node.path.endswith((".yml", ".yaml"))
        template = Template("" if is_generic else node.code, self.scope.anchors)
        mentions = has_word(" ".join(builds), self.target.old)
        texts, variables = self.scope.own_texts(node), self.scope.variables
        if template.hides(self.target.old, *builds) or (
            not mentions and names_in_a_branch(self.target.old, texts, variables)
        ):
            return "it names the column in a Jinja branch that was not taken"
        is_analysed = node.id in self.whole
        if not is_analysed and mentions and self.evidence.values not in (None, "harmless"):
            return "other values of the column might tell the two types apart"
        is_vacuous = outcome is not None and outcome.kind == "vacuous"
        if is_analysed:
            return None
        if is_vacuous and (mentions or any(map(_WHOLE_ROWS.search, builds))):
            return "it has no rows to compare"
        if hides_whole_rows(self.builder, node, outcome):
            return "it takes whole rows, and not all that it makes of them could be compared"
        return None

    def _holds_column(self, node: Node) -> bool:
        """Builds start after the change, but the real database has the model's view already."""
        evidence, relations = self.evidence, self.target.schema.relations.values()
        if node.materialized not in ("view", "materialized_view"):
            return False
        columns = self.databases.analysis.gone.columns
        columns = columns | self.target.columns if self.target.conversion else columns
        if evidence.already_applied or evidence.external or not columns & self._depends_on(node):
            return False
        # One that the source holds is a consumer in its own right.
        return not any(found.is_view and found.name == node.identifier for found in relations)

    def _depends_on(self, node: Node) -> set[tuple[int, int]]:
        built = self.builder.baseline.nodes.get(node.id)
        inlined = (p for p in self.scope.graph.parents(node) if p.materialized == "ephemeral")
        return (built.depends_on if built else set()).union(*map(self._depends_on, inlined))

    def _may_be_reached_unlisted(self, node: Node) -> bool:
        used = self.scope.unlisted.get(node.id, set()) & self.scope.reached
        # What is not judged yet, such as a source, has to count.
        is_open = any(self.effects.get(name, "unknown") in NOT_SAFE for name in used)
        return is_open and self._may_use(node)

    def _may_use(self, node: Node) -> bool:
        introspects = ["get_columns_in_relation"] * ("get_columns_in_relation" in node.text)
        texts = [*self.scope.own_texts(node), *introspects]
        return node.is_python or may_use(self.target.old, texts, self.scope.variables)

    def _disabled(self, node: Node) -> _Judged:
        lead = "It is disabled for this target and these variables"
        if (
            any(self.effects.get(parent) in NOT_SAFE for parent in node.parents)
            or (node.id in self.scope.direct and self._may_use(node))
            or self._may_be_reached_unlisted(node)
        ):
            return _Judged("unknown", f"{lead}, and may use the column elsewhere.", "reading")
        return _Judged("unaffected", f"{lead}, and its text does not use the column.", "reading")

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


def hides_whole_rows(builder: Builder, node: Node, outcome: Outcome | None) -> bool:
    """Whether it uses a row as one value, where equal builds would not show another shape."""
    later = builder.later_sql(node.id)  # which finds no new rows to work on
    if takes_whole_rows(builder.baseline.nodes[node.id].sql):
        return bool(outcome and outcome.kind == "vacuous") or builder.varies(node.id)
    return bool(later and takes_whole_rows(later))


def _quotable(message: str) -> str | None:
    return "; ".join(dict.fromkeys(m[0] for m in _ABOUT_NAMES.finditer(message))) or None
