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
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Consumer, Evidence, Values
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

# Of an error, only these parts are sure to contain names and no value.
_ABOUT_NAMES = re.compile(
    r"(column|relation|function|operator|type|schema) [^\n']{1,200} does not exist"
    r"|cross-database references are not implemented|syntax error|permission denied"
    r"|column reference [^\n']{1,80} is ambiguous|has an enforced contract that failed"
    r"|Referenced column \"[^\"\n]+\" not found|does not have a column named \"[^\"\n]+\""
    r"|'\w+' is undefined|(Binder|Catalog|Compilation|Conversion|Parser|Permission) Error"
)
_WHOLE_ROWS = re.compile(r"json|struct|natural|columns\s*\(|by\s+name|pivot|\brow\b", re.IGNORECASE)


@dataclass
class _NodeFinding:
    effect: Effect
    reason: Message
    basis: Basis = "rows"
    sqlstate: str | None = None


class DbtJudge:
    def __init__(
        self, builder: Builder, evidence: Evidence, databases: BeforeAndAfter, values: Values | None
    ) -> None:
        """`values`: what a change of type does to those of the column."""
        self.builder, self._values = builder, values
        self.evidence = evidence
        self.databases = databases
        self.scope = builder.scope
        self.target = builder.experiment.target
        self._table, self._column = self.target.table_in_words, self.target.column_in_words
        self.proxies = Proxies(builder)
        self.nodes = [node for node in self.scope.nodes if self.proxies.has_sql(node)]
        # The nodes that read the table itself, each judged apart from the models before it.
        direct = (node for node in self.nodes if node.id in self.scope.direct)
        self.own_queries = self._resolving(
            as_query(node.id, "".join(self.proxies.alone(node))) for node in direct
        )
        self.own = self._measured(self.own_queries)

    def _resolving(self, queries: Iterable[Consumer]) -> list[Consumer]:
        """Those that PostgreSQL accepts before the change, and so none in DuckDB's syntax."""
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

    def add_findings(self, script: str, findings: Findings) -> None:
        """`script` makes the change."""
        self.trial = self.builder.trial([script])
        analysed = self.nodes if self.scope.project.adapter == "postgres" else []
        # A macro that looks at the table's columns writes other SQL after the change.
        self.whole = self._analysed([n for n in analysed if n.id not in self.trial.recompiled])
        self.effects: dict[str, Effect] = {}
        for node in self.scope.nodes:
            name = self.scope.ids[node.id]
            judged = self._judged(node)
            self.effects[node.id] = judged.effect
            is_stale = self._needs_full_refresh(node)
            reason = judged.reason
            if is_stale:
                reason = message("dbt_needs_full_refresh", reason=reason)
            findings.findings[name] = Finding(
                id=name,
                effect=judged.effect,
                reason=reason,
                sqlstate=judged.sqlstate,
                uses=self._uses(node),
                needs_full_refresh=is_stale,
            )
            findings.support[name] = Support(basis=judged.basis, server_message=self._error(node))
        checks = self._measured([as_query(c.id, c.definition) for c in self.scope.freshness_checks])
        findings.findings |= checks.findings
        findings.support |= checks.support

    def _error(self, node: Node) -> str | None:
        """What can be quoted of dbt's message about the node, after the change or else before."""
        result = self.trial.outcome(node.id) or self.builder.baseline.nodes.get(node.id)
        if result is None:
            return None
        parts = (match[0] for match in _ABOUT_NAMES.finditer(result.message))
        return "; ".join(dict.fromkeys(parts)) or None

    def _analysed(self, nodes: list[Node]) -> dict[str, Finding]:
        """An incremental model gets the worse finding of its first build and its later ones."""
        first = self._resolving(as_query(node.id, self.proxies.whole(node)) for node in nodes)
        findings = self._measured(first).findings
        later = {
            node.id: as_query(node.id, self.proxies.whole(node, sql))
            for node in nodes
            if node.id in findings and (sql := self.builder.later_sql(node.id))
        }
        then = self._measured(self._resolving(later.values())).findings
        for name in later:
            if name in then:
                findings[name] = max(findings[name], then[name], key=lambda f: severity(f.effect))
            elif findings[name].effect not in NOT_SAFE:
                del findings[name]
        return findings

    def _judged(self, node: Node) -> _NodeFinding:
        if node.id in self.scope.stops:
            return self._the_table_itself(node)
        if node.type == "exposure":
            return self._exposure(node)
        if node.is_disabled:
            return self._disabled(node)
        if node.is_python:
            return _unknown(message("dbt_python_not_run", node=_named(node)))
        if not node.is_runnable:
            return _unknown(message("dbt_hook_not_run", node=_named(node), table=self._table))
        outcome = self.trial.outcome(node.id)
        built = self._by_builds(node, outcome)
        analysed = self.whole.get(node.id)
        if analysed and _overrules(analysed, built, outcome):
            reason = message("dbt_compiled_sql_affected", reason=analysed.reason, node=_named(node))
            basis: Basis = "rows" if analysed.effect == built.effect else "plan"
            return _NodeFinding(analysed.effect, reason, basis, analysed.sqlstate)
        if built.effect == "unaffected" and (doubt := self._doubt(node, outcome)):
            return _unknown(message("dbt_builds_as_before_but", node=_named(node), doubt=doubt))
        return built

    def _by_builds(self, node: Node, outcome: Outcome | None) -> _NodeFinding:
        named = _named(node)
        if outcome is None:
            return _unknown(message("dbt_never_builds", node=named))
        if outcome.kind == "skipped":
            broken = (self.scope.ids[p] for p in node.parents if self.effects.get(p) == "breaks")
            return _NodeFinding(
                "breaks", message("dbt_skips_node", node=named, broken=tuple(broken))
            )
        if outcome.kind == "differs" and node.is_test:
            passed = self.builder.baseline.nodes[node.id].rows == [("0",)]
            reason = message("dbt_test_differs", node=named, column=self._column)
            return _NodeFinding("breaks" if passed else "changes", reason)
        if outcome.differs:
            reason = message(
                "dbt_build_differs",
                node=named,
                column=self._column,
                incremental=node.keeps_rows and not self.trial.afresh[node.id].differs,
                how=outcome.what,
            )
            return _NodeFinding("breaks" if outcome.kind == "fails" else "changes", reason)
        if node.is_test:
            return _NodeFinding("unaffected", message("dbt_test_same", node=named))
        rows_compared = outcome.kind != "vacuous"
        reason = message("dbt_builds_the_same", node=named, rows_compared=rows_compared)
        return _NodeFinding("unaffected", reason, "rows" if rows_compared else "plan")

    def _doubt(self, node: Node, outcome: Outcome | None) -> Message | None:
        """Why equal builds do not show that the node is unaffected."""
        if self._view_blocks_change(node):
            return message("dbt_view_blocks_change", column=self._column)
        if self._may_be_reached_unlisted(node):
            return message("dbt_branch_may_read", column=self._column)
        reads = node.id in self.scope.direct or any(
            self.effects.get(parent) in NOT_SAFE for parent in node.parents
        )
        if not reads or node.type == "unit_test":
            return None
        old = self.target.old
        if not old:  # what a whole migration does to columns is judged for each by itself
            is_settled = node.id in self.whole or (outcome and outcome.kind == "same")
            return None if is_settled else message("dbt_no_rows_to_compare")
        builds = [build.nodes[node.id].sql for build in self._baselines() if node.id in build.nodes]
        is_generic = node.path.endswith((".yml", ".yaml"))
        template = Template("" if is_generic else node.code, self.scope.anchors)
        mentions = has_word(" ".join(builds), old)
        if template.hides(old, *builds) or (
            not mentions
            and names_in_a_branch(old, self.scope.own_texts(node), self.scope.variables)
        ):
            return message("dbt_branch_names_column", column=old)
        if node.id in self.whole:  # the analysis of its SQL has settled the rest
            return None
        if mentions and self._values not in (None, "harmless"):
            return message("dbt_other_values_may_differ", column=self._column)
        is_vacuous = outcome is not None and outcome.kind == "vacuous"
        if is_vacuous and (mentions or any(map(_WHOLE_ROWS.search, builds))):
            return message("dbt_no_rows_to_compare")
        if hides_whole_rows(self.builder, node, outcome):
            return message("dbt_whole_rows_not_compared")
        return None

    def _view_blocks_change(self, node: Node) -> bool:
        """Builds start after the change, but the real database has the model's view already."""
        evidence = self.evidence
        if node.materialized not in ("view", "materialized_view"):
            return False
        columns = self.builder.experiment.gone.columns
        if self.target.conversion:
            columns = columns | self.target.columns
        is_elsewhere = any(changed.external for changed in evidence.tables)
        if evidence.already_applied or is_elsewhere or not columns & self._depends_on(node):
            return False
        # A view that the source has is a consumer in its own right.
        relations = self.target.schema.relations.values()
        return not any(view.is_view and view.name == node.identifier for view in relations)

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
        texts = self.scope.own_texts(node)
        if "get_columns_in_relation" in node.text:  # also in a package's macro
            texts.append("get_columns_in_relation")
        old = self.target.old
        return node.is_python or not old or may_use(old, texts, self.scope.variables)

    def _disabled(self, node: Node) -> _NodeFinding:
        may_use = (
            any(self.effects.get(parent) in NOT_SAFE for parent in node.parents)
            or (node.id in self.scope.direct and self._may_use(node))
            or self._may_be_reached_unlisted(node)
        )
        reason = message("dbt_disabled", node=_named(node), column=self._column, may_use=may_use)
        return _NodeFinding("unknown" if may_use else "unaffected", reason, "reading")

    def _baselines(self) -> list[Build]:
        return [build for build in (self.builder.baseline, self.builder.rerun) if build]

    def _the_table_itself(self, node: Node) -> _NodeFinding:
        header = self.scope.project.files.get(node.path, "") if node.type == "seed" else ""
        named = re.findall(r'[^,;|\t"\ufeff\r\n]+', header.lower())
        if self.target.old.lower() in map(str.strip, named) and not self.target.conversion:
            reason = message(
                "dbt_seed_names_column",
                node=_named(node),
                table=self._table,
                column=self.target.old,
            )
            return _NodeFinding("breaks", reason, "reading")
        return _unknown(message("dbt_node_builds_table", node=_named(node), table=self._table))

    def _exposure(self, node: Node) -> _NodeFinding:
        named = _named(node)
        affected = [
            (self.effects[parent], self.scope.ids[parent])
            for parent in node.parents
            if self.effects.get(parent) in NOT_SAFE and parent not in self.scope.stops
        ]
        if affected:
            effect, parent = min(affected, key=lambda pair: (-severity(pair[0]), pair[1]))
            reason = message("dbt_exposure_fed_by", node=named, parent=parent, effect=effect)
            if effect == "breaks":
                return _NodeFinding("breaks", reason, "plan")
            return _unknown(reason)
        if node.id in self.scope.direct:
            return _unknown(message("dbt_exposure_reads_table", node=named, table=self._table))
        return _NodeFinding("unaffected", message("dbt_exposure_unaffected", node=named), "plan")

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
        template = Template(node.code, self.scope.anchors)
        skipped = stand_ins.count("\n")
        uses = {
            Use(how=use.how, line=template.line_of(sql, use.line - skipped))
            for use in self.own.findings[node.id].uses
        }
        return tuple(sorted(uses, key=lambda use: (use.line, use.how)))


def _named(node: Node) -> Message:
    """A package's file is left out, since it is not the team's to edit."""
    return message(
        "dbt_node", kind=node.type, name=node.name, path=None if node.package else node.path
    )


def _unknown(reason: Message) -> _NodeFinding:
    return _NodeFinding("unknown", reason, "reading")


def _overrules(analysed: Finding, built: _NodeFinding, outcome: Outcome | None) -> bool:
    """Whether the analysis of a node's SQL says more than its builds do."""
    if analysed.effect not in NOT_SAFE or severity(analysed.effect) < severity(built.effect):
        return False
    if outcome is None:
        return analysed.effect in AFFECTED
    return outcome.kind != "skipped"


def hides_whole_rows(builder: Builder, node: Node, outcome: Outcome | None) -> bool:
    """Whether it uses a row as one value, where equal builds would not show another shape."""
    later = builder.later_sql(node.id)  # which finds no new rows to work on
    if takes_whole_rows(builder.baseline.nodes[node.id].sql):
        return bool(outcome and outcome.kind == "vacuous") or builder.varies(node.id)
    return bool(later and takes_whole_rows(later))
