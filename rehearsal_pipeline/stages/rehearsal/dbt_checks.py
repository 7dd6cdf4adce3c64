"""The checks that build a dbt project under the migration."""

import logging
from collections.abc import Iterator

from rehearsal_pipeline.dbt.runner import Unparsable
from rehearsal_pipeline.dbt.templates import inert
from rehearsal_pipeline.impact.dbt.builder import Builder, Trial
from rehearsal_pipeline.impact.dbt.judging import hides_whole_rows
from rehearsal_pipeline.impact.experiment import ScriptFailed
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.impact import NOT_SAFE
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.results import MAX_FAULTS, Check, judged
from rehearsal_pipeline.patching.choose import PatchMethod
from rehearsal_pipeline.patching.dbt import files_of, states_for
from rehearsal_pipeline.stages.rehearsal.database import RehearsalDatabase

log = logging.getLogger(__name__)


def dbt_checks(
    database: RehearsalDatabase, builder: Builder, method: PatchMethod | None, script: str
) -> list[Check]:
    patched = judged(
        "dbt_patched_builds",
        _patched_faults(database, builder, method, script),
        message("patched_dbt_project_builds"),
        message("patched_dbt_project_fails"),
    )
    if not builder.scope.nodes:
        return [patched]
    unchanged = judged(
        "dbt_unchanged",
        _differences(builder, builder.trial([script]), builder.working),
        message("dbt_project_unchanged", nodes=len(builder.working)),
        message("dbt_project_changed"),
    )
    if unchanged.outcome == "passed" and (doubt := _doubt(database, builder, script)):
        unchanged = Check(name=unchanged.name, outcome="unknown", text=doubt)
    return [unchanged, patched]


def _doubt(database: RehearsalDatabase, builder: Builder, script: str) -> Message | None:
    """Why equal builds do not show that the migration leaves the project alone."""
    scope = builder.scope
    unsafe = {finding.id for finding in database.impact.having(NOT_SAFE)}
    models = [n for n in scope.nodes if n.is_relation and n.id not in scope.stops]
    unbuilt = [n for n in models if n.id not in builder.working and scope.ids[n.id] in unsafe]
    # A view cannot disturb what is not built. But a project of which nothing builds is unseen.
    is_unseen = not any(node.is_relation and node.id in builder.working for node in scope.nodes)
    adds_column = database.plan.kind == "column"
    if unbuilt and (is_unseen or adds_column):
        ids = tuple(scope.ids[node.id] for node in unbuilt[:MAX_FAULTS])
        return message("dbt_models_not_rehearsed", models=ids)
    if not adds_column:
        return None
    trial = builder.trial([script])
    taking_whole_rows = tuple(
        scope.ids[node.id]
        for node in models
        if node.id in builder.working
        and (node.id in scope.direct or scope.ids[node.id] in unsafe)
        and hides_whole_rows(builder, node, trial.outcome(node.id))
    )
    if taking_whole_rows:
        return message("dbt_models_take_whole_rows", models=taking_whole_rows[:MAX_FAULTS])
    return None


def _patched_faults(
    database: RehearsalDatabase, builder: Builder, method: PatchMethod | None, script: str
) -> Iterator[Message]:
    plan = database.plan
    edits = files_of(edit for patch in plan.patches for edit in patch.edits)
    try:
        trial = builder.trial([script], edits | _new_files(database, builder))
        yield from _differences(builder, trial, builder.working)
        yield from _new_file_faults(plan, builder, trial)
        if edits and method:
            states = states_for(
                database.evidence, method, builder.experiment.script_with_drops, plan.patches
            )
            fixed = {patch.id for patch in plan.patches if patch.edits or patch.mended_by}
            nodes = {node for node, name in builder.scope.ids.items() if name in fixed}
            for fault in _differences(builder, builder.trial(states[-1], edits), nodes):
                yield message("dbt_fault_after_column_change", fault=fault)
    except Unparsable as error:
        log.warning("%s", error)  # dbt's own text may name this machine's paths
        yield message("patched_dbt_project_unreadable")
    except ScriptFailed as error:
        yield message("column_change_fails_after_dbt_patch", condition=error.failure.condition)


def _new_files(database: RehearsalDatabase, builder: Builder) -> dict[str, str]:
    """The files of dbt.patch, fitted to the sandbox if the table lives in another warehouse."""
    files = dict(database.plan.dbt_files)
    external = database.evidence.external
    if external is None:
        return files
    # The model's dbt contract has the other warehouse's types.
    files = {n: text.replace("enforced: true", "enforced: false") for n, text in files.items()}
    if external.is_dbt_model and not builder.scope.anchors:
        table = builder.experiment.target.table
        path = f"{builder.scope.facts.model_path}/{table.name.replace('/', '_')}.sql"
        files[path] = inert(f"select * from {table.quoted}")
    return files


def _new_file_faults(plan: Plan, builder: Builder, trial: Trial) -> Iterator[Message]:
    loaded = {trial.graph.nodes[name].path for name in trial.added}
    for path in plan.dbt_files:
        if path in builder.scope.project.files:
            yield message("new_dbt_file_exists", path=path)
        elif path.endswith(".sql") and path not in loaded:
            yield message("new_dbt_file_ignored", path=path)
    for name, built in trial.added.items():
        node = trial.graph.nodes[name]
        is_ours = node.path in plan.dbt_files
        if built.status != "built" and (is_ours or not node.is_test):
            yield message("new_dbt_node_does_not_build", node=node.name)
        elif is_ours and node.is_test and built.rows != [("0",)]:
            yield message("new_dbt_test_fails", test=node.name)


def _differences(builder: Builder, trial: Trial, names: set[str]) -> Iterator[Message]:
    for node in builder.scope.graph.nodes.values():
        if node.id in names and (outcome := trial.outcome(node.id)) and outcome.differs:
            yield message("subject_does", subject=f"dbt:{node.name}", what=outcome.what)
