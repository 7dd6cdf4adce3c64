"""The checks that build a dbt project under the migration."""

from collections.abc import Iterator

from rehearsal_pipeline.dbt.runner import Unparsable
from rehearsal_pipeline.dbt.templates import inert
from rehearsal_pipeline.impact.dbt.builder import Builder, Trial
from rehearsal_pipeline.impact.dbt.judging import hides_whole_rows
from rehearsal_pipeline.impact.experiment import ScriptFailed
from rehearsal_pipeline.model.message import count
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.patching.dbt import files_of, states_for
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase


def dbt_checks(
    rehearsed: RehearsalDatabase, builder: Builder, patching: PatchMethod | None, script: str
) -> list[Check]:
    built = count(len(builder.working), "node")
    patched = judged(
        "dbt_patched_builds",
        _patched_faults(rehearsed, builder, patching, script),
        "With both patches, `dbt build` gives every model its original rows. The new model builds "
        "and passes its tests.",
        "The patched dbt project does not hold",
    )
    if not builder.scope.nodes:
        return [patched]
    unchanged = judged(
        "dbt_unchanged",
        _differences(builder, builder.trial([script]), builder.working),
        f"`dbt build` gives the same results under the migration, for {built}.",
        "The dbt project behaves differently under the migration",
    )
    if unchanged.outcome == "passed" and (doubt := _doubt(rehearsed, builder, script)):
        unchanged = Check(name=unchanged.name, outcome="unknown", text=doubt)
    return [unchanged, patched]


def _doubt(rehearsed: RehearsalDatabase, builder: Builder, script: str) -> str | None:
    """Why equal builds do not show that the migration leaves the project alone."""
    scope, trial = builder.scope, builder.trial([script])
    unsafe = {finding.id for finding in rehearsed.impact.having(NOT_SAFE)}
    models = [n for n in scope.nodes if n.is_relation and n.id not in scope.stops]
    unbuilt = [n for n in models if n.id not in builder.working and scope.ids[n.id] in unsafe]
    # A view cannot disturb what is not built. But a project of which nothing builds is unseen.
    is_unseen = not any(node.is_relation and node.id in builder.working for node in scope.nodes)
    adds_column = rehearsed.plan.kind == "column"
    if unbuilt and (is_unseen or adds_column):
        listed = ", ".join(scope.ids[node.id] for node in unbuilt[:5])
        return f"These dbt models could not be built in the sandbox: {listed}."
    blind = [
        scope.ids[node.id]
        for node in (models if adds_column else ())
        if node.id in builder.working
        and (node.id in scope.direct or scope.ids[node.id] in unsafe)
        and hides_whole_rows(builder, node, trial.outcome(node.id))
    ]
    if blind:
        return (
            "These dbt models take whole rows, which gain a column, and their builds could not "
            f"show the effect: {', '.join(blind[:5])}."
        )
    return None


def _patched_faults(
    rehearsed: RehearsalDatabase, builder: Builder, patching: PatchMethod | None, script: str
) -> Iterator[str]:
    evidence, plan = rehearsed.evidence, rehearsed.plan
    edits = files_of(edit for patch in plan.patches for edit in patch.edits)
    mended = {patch.id for patch in plan.patches if patch.edits or patch.mended_by}
    try:
        trial = builder.trial([script], edits | _package(rehearsed, builder))
        yield from _differences(builder, trial, builder.working)
        taken_up = {trial.graph.nodes[name].path for name in trial.added}
        for path in plan.dbt_files:
            if path in builder.scope.project.files:
                yield f"{path} exists already"
            elif path.endswith(".sql") and path not in taken_up:
                yield f"dbt does not take up {path}"
        for name, built in trial.added.items():
            node = trial.graph.nodes[name]
            is_ours = node.path in plan.dbt_files
            if built.status != "built" and (is_ours or not node.is_test):
                yield f"{node.name} does not build"
            elif is_ours and node.is_test and built.rows != [("0",)]:
                yield f"the test {node.name} fails"
        if edits and patching:
            state = states_for(
                evidence, patching, builder.experiment.script_with_drops, plan.patches
            )[-1]
            names = {node for node, name in builder.scope.ids.items() if name in mended}
            later = _differences(builder, builder.trial(state, edits), names)
            yield from (f"after the column is changed, {fault}" for fault in later)
    except Unparsable as error:
        yield str(error).rstrip(".")
    except ScriptFailed as error:
        yield f"the column cannot be changed afterwards ({error.failure.condition})"


def _package(rehearsed: RehearsalDatabase, builder: Builder) -> dict[str, str]:
    files, elsewhere = dict(rehearsed.plan.dbt_files), rehearsed.evidence.external
    if elsewhere:  # its contract has the other warehouse's types
        files = {n: text.replace("enforced: true", "enforced: false") for n, text in files.items()}
    if elsewhere and elsewhere.is_dbt_model and not builder.scope.anchors:
        table, folder = builder.experiment.target.table, builder.scope.facts.model_path
        name = table.name.replace("/", "_")
        files[f"{folder}/{name}.sql"] = inert(f"select * from {table.quoted}")
    return files


def _differences(builder: Builder, trial: Trial, names: set[str]) -> Iterator[str]:
    for node in builder.scope.graph.nodes.values():
        if node.id in names and (outcome := trial.outcome(node.id)) and outcome.differs:
            yield f"dbt:{node.name} {outcome.what}"
