"""Offer the edits with which the project builds the same rows, before and after the change."""

import logging
from collections.abc import Iterable, Sequence

from rehearsal_pipeline.dbt.graph import Node
from rehearsal_pipeline.dbt.runner import Unparsable
from rehearsal_pipeline.impact.dbt.builder import Trial
from rehearsal_pipeline.impact.dbt.judging import DbtJudge
from rehearsal_pipeline.impact.experiment import ScriptFailed
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.impact import AFFECTED, NOT_SAFE
from rehearsal_pipeline.model.records.plan import FileEdit, Patch
from rehearsal_pipeline.patching.choose import Patches, PatchMethod, prove_patches
from rehearsal_pipeline.patching.dbt_candidates import Candidates, Edits

log = logging.getLogger(__name__)


def states_for(
    evidence: Evidence, patching: PatchMethod, plain: str, patches: Iterable[Patch]
) -> list[Sequence[str]]:
    """The scripts for each state of the database that a merged patch will meet."""
    functions = {consumer.id for consumer in evidence.consumers if consumer.kind == "function"}
    bodies = [p.patched_sql for p in patches if p.id in functions and p.patched_sql]
    if evidence.already_applied:
        return [(plain, *bodies)]
    return [patching.early, (*patching.late, *bodies)]


def files_of(edits: Iterable[FileEdit]) -> dict[str, str]:
    return {edit.path: edit.after for edit in edits}


class DbtPatcher:
    def __init__(self, judge: DbtJudge, patching: PatchMethod, found: Patches) -> None:
        self.judge, self.scope, self.builder, self.found = judge, judge.scope, judge.builder, found
        experiment, evidence = self.builder.experiment, judge.evidence
        self.states = states_for(
            evidence, patching, experiment.script_with_drops, found.by_consumer.values()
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
        self.notes: dict[str, str] = {}

    def _choices(self, node: Node, candidates: Candidates) -> list[Edits]:
        if node.id not in self.scope.direct or node.id not in self.builder.working:
            return []
        own, already_applied = (
            self.judge.own.findings.get(node.id),
            self.judge.evidence.already_applied,
        )
        patch = self.own.by_consumer.get(node.id, Patch(id=node.id))
        patched = patch.patched_sql if already_applied else patch.view_sql
        found = candidates.of(node, patched)
        is_at_fault = own.effect in AFFECTED if own else self._is_first(node, [self.judge.trial])
        return found if is_at_fault or not found else [(), *found]

    def _is_declared_on_table(self, node: Node) -> bool:
        return node.type == "test" and any(node.path == a.path for a in self.scope.anchors)

    def _is_first(self, node: Node, trials: list[Trial]) -> bool:
        """It differs although all that it reads is as before."""
        return any(
            trial.differs(node.id) and not any(map(trial.differs, self._before(node)))
            for trial in trials
        )

    def _before(self, node: Node) -> set[str]:
        return self.scope.graph.ancestors(node.parents, self.scope.stops)

    @property
    def chosen(self) -> dict[str, Edits]:
        return {name: found[0] for name, found in self.choices.items() if found and found[0]}

    def add_patches(self) -> None:
        trials: list[Trial] = []
        try:
            while any(self.choices.values()) or self.declaration:
                log.info("Building the dbt project with its patches")
                edits = [*self.declaration, *(e for found in self.chosen.values() for e in found)]
                trials = [self.builder.trial(state, files_of(edits)) for state in self.states]
                if not self._withdraw(trials):
                    break
                trials = []
        except (Unparsable, ScriptFailed) as error:
            cause = "dbt cannot read" if isinstance(error, Unparsable) else "the change fails for"
            self.notes |= dict.fromkeys(self.choices, f"{cause} the patched project")
            self.choices, self.declaration, trials = {}, (), []
        for node in (n for n in self.scope.nodes if self.judge.effects[n.id] in NOT_SAFE):
            name = self.scope.ids[node.id]
            if fields := self._fields(node, trials):
                self.found.by_consumer[name] = Patch.model_validate({"id": name} | fields)
            outcomes = [trial.outcome(node.id) for trial in trials]
            if node.id in self.chosen and all(o and o.kind == "same" for o in outcomes):
                self.found.run.add(name)

    def _withdraw(self, trials: list[Trial]) -> bool:
        """Move on from each edit that did not hold. False if there was none."""
        failed: dict[str, str] = {}
        for node in (node for node in self.scope.nodes if self._is_first(node, trials)):
            if self.choices.get(node.id):
                what = next(o.what for t in trials if (o := t.outcome(node.id)) and o.differs)
                failed[node.id] = f"with each edit that was tried, its build {what}"
            elif len(trials) > 1 and self._is_first(node, trials[:1]):  # it had worked until then
                harm = f"editing it would break {self.scope.ids[node.id]}"
                failed |= dict.fromkeys(self.chosen.keys() & set(node.parents), harm)
        if not failed:
            for name in self.chosen:
                before = self._before(self.scope.graph.nodes[name])
                broken = [p for p in before if any(trial.differs(p) for trial in trials)]
                if broken and any(trial.differs(name) for trial in trials):
                    failed[name] = (
                        f"it depends on {self.scope.ids.get(min(broken))}, which has no patch"
                    )
        for name in failed:
            del self.choices[name][0]
        self.notes |= failed
        if not failed and not all(map(self._keeps_tests, trials)):
            declared, self.declaration = self.declaration, ()
            for name, found in self.choices.items():
                self.choices[name] = [edits for edits in found if set(declared).isdisjoint(edits)]
            return bool(declared)
        return bool(failed)

    def _keeps_tests(self, trial: Trial) -> bool:
        """A moved test has a new id, and has to find what it did."""
        gone = self.builder.working - trial.graph.nodes.keys()
        moved = (b for name, b in trial.added.items() if trial.graph.nodes[name].is_test)
        was = sorted(str(self.builder.baseline.nodes[name].rows) for name in gone)
        return was == sorted(str(built.rows) for built in moved if built.status == "built")

    def _fields(self, node: Node, trials: list[Trial]) -> dict[str, object]:
        chosen, ids = self.chosen, self.scope.ids
        if node.id in chosen:
            return {"edits": chosen[node.id]}
        if trials and node.id not in trials[-1].graph.nodes:
            carriers = [
                name for name, edits in chosen.items() if set(self.declaration) <= set(edits)
            ]
            return (
                _mended_by(map(ids.__getitem__, carriers))
                if carriers
                else {"edits": self.declaration}
            )
        menders = [ids[name] for name in self._before(node) & chosen.keys()]
        checked = node.parents if node.type == "exposure" else [node.id]
        is_tried = all(name in self.builder.working for name in checked)
        holds = is_tried and not any(trial.differs(name) for trial in trials for name in checked)
        if menders and holds and self._is_only_downstream(node):
            return _mended_by(menders)
        if self.judge.effects[node.id] not in AFFECTED or node.type == "exposure":
            return {}
        why = self.notes.get(node.id, "no edit of its own file was found that mends it")
        return {"note": f"No patch is offered: {why}."}

    def _is_only_downstream(self, node: Node) -> bool:
        """Equal rows do not clear a fault that analysis found in its own SQL."""
        own = self.judge.own.findings.get(node.id)
        is_sound = own is None or own.effect == "unaffected"
        return is_sound and (self.judge.effects[node.id] in AFFECTED or node.type == "exposure")


def _mended_by(names: Iterable[str]) -> dict[str, object]:
    found = tuple(sorted(names))
    more = " and others" * (len(found) > 3)
    return {
        "mended_by": found,
        "note": f"The patch of {', '.join(found[:3])}{more} mends it.",
    }
