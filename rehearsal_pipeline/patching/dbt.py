"""Offer the edits with which the project builds the same rows, before and after the change."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain

from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.runner import Unparsable
from rehearsal_pipeline.impact.dbt.builder import Trial
from rehearsal_pipeline.impact.dbt.judging import DbtJudge
from rehearsal_pipeline.impact.experiment import ScriptFailed
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE
from rehearsal_pipeline.model.records.plan import FileEdit, Patch
from rehearsal_pipeline.patching.choose import Patches, PatchMethod, prove_patches
from rehearsal_pipeline.patching.dbt_candidates import Candidates, Edits

log = logging.getLogger(__name__)


def states_for(
    evidence: Evidence, patching: PatchMethod, change: str, patches: Iterable[Patch]
) -> list[Sequence[str]]:
    """The scripts for each state of the database that a merged patch will meet."""
    functions = {consumer.id for consumer in evidence.consumers if consumer.kind == "function"}
    bodies = [p.patched_sql for p in patches if p.id in functions and p.patched_sql]
    if evidence.already_applied:
        return [(change, *bodies)]
    return [patching.early, (*patching.late, *bodies)]


def files_of(edits: Iterable[FileEdit]) -> dict[str, str]:
    return {edit.path: edit.after for edit in edits}


class DbtPatcher:
    """Tries each affected node's candidate edits in turn, and keeps those that the builds prove."""

    def __init__(self, judge: DbtJudge, patching: PatchMethod, patches: Patches) -> None:
        """`patches` are those of the other consumers. `add_patches` adds the project's to them."""
        self.judge = judge
        self.scope = judge.scope
        self.builder = judge.builder
        self.patches = patches
        experiment = self.builder.experiment
        evidence = judge.evidence
        self.states = states_for(
            evidence, patching, experiment.script_with_drops, patches.by_consumer.values()
        )
        self.affected = [node for node in self.scope.nodes if judge.effects[node.id] in AFFECTED]
        self.own = Patches()  # of the nodes' compiled SQL
        if self.affected:
            queries = evidence.model_copy(update={"consumers": tuple(judge.own_queries)})
            self.own = prove_patches(
                experiment, judge.databases, queries, patching, judge.own.findings
            )
        candidates = Candidates(judge, patching)
        self.choices = {node.id: self._choices(node, candidates) for node in self.affected}
        # The tests that the source's YAML declares on the column move along with it.
        has_tests = any(map(self._is_declared_on_table, self.affected))
        self.declaration = candidates.declaration if has_tests else ()
        self.why_none: dict[str, Message] = {}  # why a node's last candidate was withdrawn

    def _choices(self, node: Node, candidates: Candidates) -> list[Edits]:
        if node.id not in self.scope.direct or node.id not in self.builder.working:
            return []
        patch = self.own.by_consumer.get(node.id, Patch(id=node.id))
        patched = patch.patched_sql if self.judge.evidence.already_applied else patch.view_sql
        edits = candidates.of(node, patched)
        own = self.judge.own.findings.get(node.id)
        is_at_fault = own.effect in AFFECTED if own else self._is_first(node, [self.judge.trial])
        if edits and not is_at_fault:  # the patch of a model before it may be enough
            return [(), *edits]
        return edits

    def _is_declared_on_table(self, node: Node) -> bool:
        return node.type == "test" and any(node.path == a.path for a in self.scope.anchors)

    def _is_first(self, node: Node, trials: list[Trial]) -> bool:
        """Whether the node differs although all that it reads is as before."""
        return any(
            trial.differs(node.id) and not any(map(trial.differs, self._before(node)))
            for trial in trials
        )

    def _before(self, node: Node) -> set[str]:
        return self.scope.graph.ancestors(node.parents, self.scope.stops)

    @property
    def chosen(self) -> dict[str, Edits]:
        """The candidate that each node is at now, if that edits anything."""
        return {name: left[0] for name, left in self.choices.items() if left and left[0]}

    def add_patches(self) -> None:
        try:
            trials = self._settle()
        except Unparsable:
            trials = self._give_up(message("dbt_patched_project_unreadable"))
        except ScriptFailed:
            trials = self._give_up(message("dbt_change_fails_when_patched"))
        for node in self.scope.nodes:
            if self.judge.effects[node.id] not in NOT_SAFE:
                continue
            name = self.scope.ids[node.id]
            if patch := self._patch(node, trials):
                self.patches.by_consumer[name] = patch
            outcomes = [trial.outcome(node.id) for trial in trials]
            if node.id in self.chosen and all(o and o.kind == "same" for o in outcomes):
                self.patches.run.add(name)

    def _settle(self) -> list[Trial]:
        """Build until no edit has to be withdrawn. Gives the last builds, if any edit is left."""
        while any(self.choices.values()) or self.declaration:
            log.info("Building the dbt project with its patches")
            files = files_of(chain(self.declaration, *self.chosen.values()))
            trials = [self.builder.trial(state, files) for state in self.states]
            if not self._withdraw(trials):
                return trials
        return []

    def _give_up(self, why: Message) -> list[Trial]:
        self.why_none |= dict.fromkeys(self.choices, why)
        self.choices = {}
        self.declaration = ()
        return []

    def _withdraw(self, trials: list[Trial]) -> bool:
        """Move on from each edit that did not work. False if there was none."""
        failed = self._failing_edits(trials) or self._edits_behind_a_fault(trials)
        for name in failed:
            del self.choices[name][0]
        self.why_none |= failed
        if failed:
            return True
        if not self.declaration or all(map(self._keeps_tests, trials)):
            return False
        declared = set(self.declaration)
        self.declaration = ()
        for name, left in self.choices.items():
            self.choices[name] = [edits for edits in left if declared.isdisjoint(edits)]
        return True

    def _failing_edits(self, trials: list[Trial]) -> dict[str, Message]:
        """The nodes whose edit does not fix them, or breaks a node that reads them."""
        failed = {}
        for node in self.scope.nodes:
            if not self._is_first(node, trials):
                continue
            if self.choices.get(node.id):
                outcomes = (trial.outcome(node.id) for trial in trials)
                how = next(outcome.what for outcome in outcomes if outcome and outcome.differs)
                failed[node.id] = message("dbt_edits_did_not_help", path=node.path, how=how)
            elif len(trials) > 1 and self._is_first(node, trials[:1]):  # it had worked until then
                harm = message("dbt_edit_would_break", consumer=self.scope.ids[node.id])
                failed |= dict.fromkeys(self.chosen.keys() & set(node.parents), harm)
        return failed

    def _edits_behind_a_fault(self, trials: list[Trial]) -> dict[str, Message]:
        """The edited nodes that still differ, because a node before them does."""
        failed = {}
        for name in self.chosen:
            before = self._before(self.scope.graph.nodes[name])
            broken = [other for other in before if any(trial.differs(other) for trial in trials)]
            if broken and any(trial.differs(name) for trial in trials):
                first = min(broken)
                consumer = self.scope.ids.get(first, first)
                failed[name] = message("dbt_parent_has_no_patch", consumer=consumer)
        return failed

    def _keeps_tests(self, trial: Trial) -> bool:
        """A moved test has a new id, and has to find what it did."""
        gone = self.builder.working - trial.graph.nodes.keys()
        moved = (b for name, b in trial.added.items() if trial.graph.nodes[name].is_test)
        was = sorted(str(self.builder.baseline.nodes[name].rows) for name in gone)
        return was == sorted(str(built.rows) for built in moved if built.status == "built")

    def _patch(self, node: Node, trials: list[Trial]) -> Patch | None:
        chosen = self.chosen
        name = self.scope.ids[node.id]
        if node.id in chosen:
            return Patch(id=name, edits=chosen[node.id])
        if trials and node.id not in trials[-1].graph.nodes:  # a test that the YAML's edit moved
            carriers = [n for n, edits in chosen.items() if set(self.declaration) <= set(edits)]
            if carriers:
                return self._fixed_by(name, carriers)
            return Patch(id=name, edits=self.declaration)
        patched_before = self._before(node) & chosen.keys()
        checked = node.parents if node.type == "exposure" else [node.id]
        is_tried = all(other in self.builder.working for other in checked)
        works = is_tried and not any(trial.differs(other) for trial in trials for other in checked)
        if patched_before and works and self._is_only_downstream(node):
            return self._fixed_by(name, patched_before)
        if self.judge.effects[node.id] not in AFFECTED or node.type == "exposure":
            return None
        why = self.why_none.get(node.id) or message("dbt_no_edit_found", path=node.path)
        return Patch(id=name, note=message("dbt_no_patch", why=why))

    def _fixed_by(self, name: str, nodes: Iterable[str]) -> Patch:
        consumers = tuple(sorted(self.scope.ids[node] for node in nodes))
        return Patch(
            id=name, mended_by=consumers, note=message("dbt_fixed_by", consumers=consumers)
        )

    def _is_only_downstream(self, node: Node) -> bool:
        """Equal rows do not clear a fault that analysis found in its own SQL."""
        own = self.judge.own.findings.get(node.id)
        is_sound = own is None or own.effect == "unaffected"
        return is_sound and (self.judge.effects[node.id] in AFFECTED or node.type == "exposure")
