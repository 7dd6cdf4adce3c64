"""The checks that need no database: the scripts and the edits, compared with the evidence."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath, PureWindowsPath

from rehearsal_pipeline.model.base import digest_of, parents
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import SIGNED, Packet
from rehearsal_pipeline.model.records.plan import FileEdit, Plan
from rehearsal_pipeline.model.records.request import (
    DropRequest,
    MigrationRequest,
    RenameRequest,
    Request,
)
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.report import diffs
from rehearsal_pipeline.sql.names import truncate
from rehearsal_pipeline.sql.queries.outline import Action, Output
from rehearsal_pipeline.sql.script import split
from rehearsal_pipeline.sql.tokens import identifiers
from rehearsal_pipeline.stages.packet.parsed import ParsedArtifacts
from rehearsal_pipeline.stages.packet.relations import unknown_relations
from rehearsal_pipeline.stages.packet.reversal import column_change, unreversed


def artifact_checks(
    request: Request, evidence: Evidence, plan: Plan, artifacts: Mapping[str, str]
) -> list[Check]:
    if isinstance(request, MigrationRequest):
        return [_scripts_as_submitted(request, evidence, artifacts)]
    parsed = ParsedArtifacts(evidence, plan, artifacts)
    has_outputs = parsed.view is not None or bool(parsed.models)
    may_lose_column = plan.kind == "contract" or isinstance(request, DropRequest)
    return [
        judged(
            "paths_confined",
            [*_stray_edits(parsed.edits), *_patches_unlike_the_plan(evidence, plan, artifacts)],
            message("paths_confined"),
            message("paths_not_confined"),
        ),
        judged(
            "artifacts_parse",
            _syntax_errors(parsed),
            message("artifacts_parse"),
            message("artifacts_do_not_parse"),
        ),
        judged(
            "request_matches_evidence",
            [*_evidence_mismatches(request, evidence), *_migration_mismatches(parsed)],
            message("request_matches_evidence"),
            message("request_does_not_match"),
        ),
        judged(
            "outputs_explicit",
            _vague_outputs(parsed),
            message("outputs_explicit") if has_outputs else message("no_new_outputs"),
            message("outputs_not_explicit"),
        ),
        judged(
            "relations_known",
            dict.fromkeys(unknown_relations(request, parsed)),
            message("relations_known"),
            message("relations_not_known"),
        ),
        judged(
            "old_outputs_kept",
            _lost_outputs(parsed, may_lose_column=may_lose_column),
            message("old_outputs_kept", other_than=evidence.column if may_lose_column else None),
            message("old_outputs_lost"),
        ),
        judged(
            "rollback_reverses",
            unreversed(parsed),
            message("no_migration_to_undo")
            if plan.kind == "none"
            else message("rollback_reverses"),
            message("rollback_does_not_reverse"),
        ),
    ]


def _scripts_as_submitted(
    request: MigrationRequest, evidence: Evidence, artifacts: Mapping[str, str]
) -> Check:
    faults: list[Message | str] = []
    if artifacts["migration.sql"] != request.up:
        faults.append("migration.sql")
    rollback = artifacts["rollback.sql"]
    if any(split(rollback)) if request.down is None else rollback != request.down:
        faults.append("rollback.sql")
    if evidence.parents != parents(request):
        faults.append(message("evidence_of_other_request"))
    passed, failed = message("scripts_as_submitted"), message("scripts_not_as_submitted")
    return judged("request_matches_evidence", faults, passed, failed)


def manifest_check(packet: Packet, artifacts: Mapping[str, str]) -> Check:
    digests = {name: digest_of(text.encode()) for name, text in artifacts.items()}
    names = dict.fromkeys([*SIGNED, *digests, *packet.artifacts])
    return judged(
        "manifest_matches",
        (n for n in names if n not in digests or digests[n] != packet.artifacts.get(n)),
        message("manifest_matches"),
        message("manifest_differs"),
    )


def written_patches(evidence: Evidence, plan: Plan) -> dict[str, str]:
    """The plan's edits as the two artifacts that `git apply` takes."""
    return {
        "consumers.patch": diffs.consumers_patch(evidence, plan),
        "dbt.patch": diffs.new_files(plan.dbt_files),
    }


def _patches_unlike_the_plan(
    evidence: Evidence, plan: Plan, artifacts: Mapping[str, str]
) -> Iterator[Message]:
    """The checks examine the edits, so the patches must contain those and nothing else."""
    if not evidence.is_of_this_engine:  # another version may have laid out its diffs otherwise
        return
    for name, text in written_patches(evidence, plan).items():
        if artifacts.get(name) != text:
            yield message("artifact_unlike_the_plan", artifact=name)


def _stray_edits(edits: list[FileEdit]) -> Iterator[Message]:
    first_edits: dict[PurePosixPath, FileEdit] = {}
    for edit in edits:
        first = first_edits.setdefault(PurePosixPath(edit.path), edit)
        if not _is_inside_project(edit.path):
            yield message("artifact_path_outside", path=edit.path)
        elif (edit.before, edit.after) != (first.before, first.after):
            yield message("artifact_edited_twice", path=first.path)


def _is_inside_project(name: str) -> bool:
    """On Windows too, where a backslash separates and letter case does not count."""
    path = PureWindowsPath(name.lower())
    return bool(path.parts) and not path.root and {"..", ".git"}.isdisjoint(path.parts)


def _syntax_errors(parsed: ParsedArtifacts) -> Iterator[Message]:
    for file in parsed.files:
        if file.error:
            yield file.error
        for statement in file.statements:
            # What its author wrote and no edit touched is for the impact to judge.
            if statement.error and all(s.text != statement.text for s in parsed.users_statements):
                yield message("artifact_bad_sql", path=file.path, error=statement.error)


def _column(evidence: Evidence, name: str) -> tuple[str, str, str]:
    return evidence.table.schema_name, evidence.table.name, name


def _evidence_mismatches(request: Request, evidence: Evidence) -> Iterator[Message]:
    table = evidence.table
    asked = (request.schema_name or table.schema_name, request.table, request.column)
    column = f"{table.qualified}.{evidence.column}"
    if tuple(map(truncate, asked)) != _column(evidence, evidence.column):
        requested = f"{request.relation}.{request.column}"
        yield message("request_names_other_column", requested=requested, column=column)
    elif isinstance(request, RenameRequest) and truncate(request.to) != evidence.new_name:
        yield message("request_asks_other_name", requested=request.to, name=evidence.new_name)
    elif evidence.parents != parents(request):
        yield message("evidence_of_other_request")
    if all(other.name != evidence.column for other in table.columns):
        yield message("evidence_lacks_column", column=column)


def _migration_mismatches(parsed: ParsedArtifacts) -> Iterator[Message]:
    evidence, kind = parsed.evidence, parsed.plan.kind
    old, new = evidence.column, evidence.new_name
    if kind == "view":
        if parsed.view is None:
            yield message("artifact_lacks_view", view=evidence.view)
        elif new != old and Output(new, old) not in parsed.view:
            yield message("artifact_view_lacks_new_name", view=evidence.view, old=old, new=new)
    elif kind == "column":
        if Action("create", "column", _column(evidence, new)) not in parsed.actions(
            "migration.sql"
        ):
            yield message("artifact_lacks_new_column", column=new)
    elif kind == "contract" and column_change(parsed) is None:
        yield message("artifact_leaves_column", column=f"{evidence.table.qualified}.{old}")


def _vague_outputs(parsed: ParsedArtifacts) -> Iterator[Message]:
    for model in parsed.models:
        yield from _vague_names(_object("model", model.name), model.outputs)
    if parsed.view is not None:
        yield from _vague_names(_object("view", parsed.evidence.view), parsed.view)
    for model in parsed.models:
        selected = sorted(model.folded(output.name) for output in model.outputs)
        if not model.contract or selected != sorted(map(model.folded, model.contract)):
            yield message("artifact_dbt_contract_differs", model=model.name)


def _vague_names(relation: Message, outputs: tuple[Output, ...]) -> Iterator[Message]:
    names = Counter(output.name for output in outputs)
    if None in names:
        yield message("artifact_unnamed_output", relation=relation)
    for name, times in names.items():
        if name and times > 1:
            yield message("artifact_repeated_output", relation=relation, column=name)


def _lost_outputs(parsed: ParsedArtifacts, *, may_lose_column: bool) -> Iterator[Message]:
    evidence = parsed.evidence
    kept = [column.name for column in evidence.table.columns]
    if may_lose_column:
        going = _with_generated_columns(evidence)
        kept = [name for name in kept if name not in going]
    removed = {a.name for a in parsed.actions("migration.sql") if a.verb in ("drop", "rename")}
    for name in kept:
        if _column(evidence, name) in removed:
            yield message("artifact_removes_column", column=name)
    if parsed.view is not None:
        view = _object("view", evidence.view)
        sources = {output.name: output.column for output in parsed.view}
        for name in kept:
            if name not in sources:
                yield message("artifact_lacks_output", relation=view, column=name)
            elif sources[name] != name and name != evidence.column:
                yield message("artifact_replaces_output", relation=view, column=name)
    for model in parsed.models:
        relation = _object("model", model.name)
        selected = {model.folded(output.name) for output in model.outputs}
        for name in kept:
            if model.folded(name) not in selected:
                yield message("artifact_lacks_output", relation=relation, column=name)


def _with_generated_columns(evidence: Evidence) -> set[str]:
    """The changed column, and the columns that are generated from it."""
    generated = (column for column in evidence.table.columns if column.generated)
    return {
        evidence.column,
        *(c.name for c in generated if evidence.column in identifiers(c.default or "")),
    }


def _object(kind: str, name: str) -> Message:
    return message("artifact_object", kind=kind, name=name)
