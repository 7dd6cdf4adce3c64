"""The checks that need no database: what the artifacts' bytes say, held against the evidence."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise

from rehearsal_pipeline.model.base import digest_of, parents
from rehearsal_pipeline.model.records.evidence import Evidence
from rehearsal_pipeline.model.records.packet import SIGNED, Packet
from rehearsal_pipeline.model.records.plan import Plan
from rehearsal_pipeline.model.records.request import Request
from rehearsal_pipeline.model.records.results import Check, judged
from rehearsal_pipeline.sql.names import truncate
from rehearsal_pipeline.sql.queries.outline import Action, Output
from rehearsal_pipeline.sql.tokens import identifiers
from rehearsal_pipeline.stages.packet.parsed import Contents
from rehearsal_pipeline.stages.packet.relations import unknown_relations

_INVERSE = {"create": "drop", "drop": "create", "rename": "rename", "retype": "retype"}


def artifact_checks(
    request: Request, evidence: Evidence, plan: Plan, artifacts: Mapping[str, str]
) -> list[Check]:
    contents, kind = Contents(evidence, plan, artifacts), plan.kind
    has_outputs = contents.view is not None or contents.models
    return [
        judged(
            "paths_confined",
            _stray_paths(contents),
            "The patches stay inside the project, and edit no file in two ways.",
            "A patch is not confined",
        ),
        judged(
            "artifacts_parse",
            _unparsed(contents),
            "The scripts and the patched files parse.",
            "An artifact does not parse",
        ),
        judged(
            "request_matches_evidence",
            _mismatches(request, contents, kind),
            "The request, the evidence and the artifacts are about the same column.",
            "The request does not match",
        ),
        judged(
            "outputs_explicit",
            _vague_outputs(contents),
            "Each new output has a name of its own, spelled out."
            if has_outputs
            else "There is no new view or model whose outputs need names.",
            "Output names are not unique and explicit",
        ),
        judged(
            "relations_known",
            dict.fromkeys(unknown_relations(request, contents)),
            "The SQL reads only relations that the evidence or the request names.",
            "A relation is not in the evidence",
        ),
        judged(
            "old_outputs_kept",
            _lost_outputs(request, contents, kind),
            f"Every column other than {evidence.column} is still offered."
            if kind == "contract" or request.operation == "drop_column"
            else "Every column is still offered under its old name.",
            "An old output is lost",
        ),
        judged(
            "rollback_reverses",
            _unreversed_contract(contents) if kind == "contract" else _unreversed(contents),
            "There is no migration to undo."
            if kind == "none"
            else "rollback.sql undoes the migration's steps in reverse order.",
            "rollback.sql does not reverse the migration",
        ),
    ]


def manifest_check(packet: Packet, artifacts: Mapping[str, str]) -> Check:
    found = {name: digest_of(text.encode()) for name, text in artifacts.items()}
    names = dict.fromkeys([*SIGNED, *found, *packet.artifacts])
    return judged(
        "manifest_matches",
        (n for n in names if n not in found or found[n] != packet.artifacts.get(n)),
        "Each artifact has the digest that the packet lists.",
        "These are missing, or not what the packet lists",
    )


def _stray_paths(contents: Contents) -> Iterator[str]:
    yield from contents.unread
    first = {patch.path: patch for patch in reversed(contents.patches)}
    for patch in contents.patches:
        if not patch.is_confined:
            yield f"it goes from {patch.source} to {patch.target}"
        elif (patch.is_new, patch.hunks) != (first[patch.path].is_new, first[patch.path].hunks):
            yield f"{patch.path} has two different edits"


def _unparsed(contents: Contents) -> Iterator[str]:
    yield from contents.unread
    for file in contents.files:
        if file.error:
            yield f"{file.path}: {file.error}"
        for statement in (statement for statement in file.statements if statement.error):
            # What its author wrote and no patch touched is for the impact to judge.
            if statement.text not in (known.text for known in contents.known_statements):
                yield f"{file.path}: {statement.error}"


def _column(evidence: Evidence, name: str) -> tuple[str, str, str]:
    return evidence.table.schema_name, evidence.table.name, name


def _mismatches(request: Request, contents: Contents, kind: str) -> Iterator[str]:
    evidence, table = contents.evidence, contents.evidence.table
    asked = (request.schema_name or table.schema_name, request.table, request.column)
    subject = f"{table.qualified}.{evidence.column}"
    if tuple(map(truncate, asked)) != _column(evidence, evidence.column):
        yield f"it names {request.relation}.{request.column}, and the evidence {subject}"
    elif request.operation == "rename_column" and truncate(request.becomes) != evidence.new_name:
        yield f"it asks for the name {request.becomes}, and the evidence has {evidence.new_name}"
    elif evidence.parents != parents(request):
        yield "the evidence was collected for another request"
    if all(column.name != evidence.column for column in table.columns):
        yield f"the evidence does not list {subject}"
    actions, old, new = contents.actions("migration.sql"), evidence.column, evidence.new_name
    if kind == "view" and contents.view is None:
        yield f"migration.sql does not create {evidence.view}"
    elif kind == "view" and new != old and Output(new, old) not in (contents.view or ()):
        yield f"{evidence.view} does not offer {old} as {new}"
    elif kind == "column" and Action("create", "column", _column(evidence, new)) not in actions:
        yield f"migration.sql does not add {new}"
    elif kind == "contract" and _contracting(contents) is None:
        yield f"migration.sql does not change {subject}"


def _vague_outputs(contents: Contents) -> Iterator[str]:
    shapes = {f"the model {m.name}": [o.name for o in m.outputs] for m in contents.models}
    if contents.view is not None:
        shapes[contents.evidence.view] = [output.name for output in contents.view]
    for place, names in shapes.items():
        if None in names:
            yield f"{place} has a star, or an expression without a name"
        yield from (f"{place} has {n} twice" for n, k in Counter(names).items() if n and k > 1)
    for model in contents.models:
        spelled = str if model.is_quoted else str.lower
        selected = sorted(spelled(output.name or "") for output in model.outputs)
        if not model.contract or selected != sorted(map(spelled, model.contract)):
            yield f"the contract of {model.name} does not list the columns that it selects"


def _lost_outputs(request: Request, contents: Contents, kind: str) -> Iterator[str]:
    evidence, columns = contents.evidence, contents.evidence.table.columns
    going = set()
    if kind == "contract" or request.operation == "drop_column":
        going = {evidence.column} | {
            c.name
            for c in columns
            if c.generated and evidence.column in identifiers(c.default or "")
        }
    kept = [column.name for column in columns if column.name not in going]
    actions = contents.actions("migration.sql")
    removed = {action.name for action in actions if action.verb in ("drop", "rename")}
    yield from (f"migration.sql removes {n}" for n in kept if _column(evidence, n) in removed)
    if contents.view is not None:
        shown = {output.name: output.column for output in contents.view}
        for name in kept:
            if name not in shown:
                yield f"{evidence.view} lacks {name}"
            elif shown[name] != name and name != evidence.column:
                yield f"{evidence.view} gives something else as {name}"
    for model in contents.models:
        spelled = str if model.is_quoted else str.lower
        selected = {spelled(output.name or "") for output in model.outputs}
        yield from (f"the model {model.name} lacks {n}" for n in kept if spelled(n) not in selected)


def _named(action: Action) -> str:
    return f"the {action.kind} {'.'.join(action.name)}"


def _unreversed(contents: Contents) -> Iterator[str]:
    """Indexes and constraints go with their column, and objects of one kind in any order."""
    done, undone = contents.actions("migration.sql"), contents.actions("rollback.sql")
    made = [action for action in done if action.verb == "create"]
    places = {_named(action): at for at, action in enumerate(made)}
    drops = [action for action in undone if action.verb == "drop"]
    yield from (f"it leaves {name}" for name in places if name not in map(_named, drops))
    for drop in drops:
        if _named(drop) not in places:
            yield f"it drops {_named(drop)}, which the migration did not make"
        elif drop.cascades:
            yield f"it drops {_named(drop)} with CASCADE"
    ours = [drop for drop in drops if _named(drop) in places]
    for first, second in pairwise(ours):
        if first.kind != second.kind and places[_named(first)] < places[_named(second)]:
            yield f"it drops {_named(first)} before {_named(second)}, which was made later"
    for action in done:
        if action.verb == "comment" and _named(action) not in places and action not in undone:
            yield f"it leaves the comment on {_named(action)}"


def _contracting(contents: Contents) -> Action | None:
    column = _column(contents.evidence, contents.evidence.column)
    found = (a for a in contents.actions("migration.sql") if a.kind == "column")
    return next((a for a in found if a.name == column and a.verb in _INVERSE), None)


def _unreversed_contract(contents: Contents) -> Iterator[str]:
    """A contract drops the views and then changes the column, so the column comes back first."""
    step, undone = _contracting(contents), contents.actions("rollback.sql")
    if step is None:
        return
    inverse = (_INVERSE[step.verb], (*step.name[:-1], step.to or step.name[-1]))
    back = step.name[-1] if step.to else ""
    at = next(
        (i for i, a in enumerate(undone) if ((a.verb, a.name), a.to) == (inverse, back)), None
    )
    if at is None:
        yield f"it does not bring back {_named(step)}"
        return
    dropped = {a.name for a in contents.actions("migration.sql") if a.verb == "drop"}
    for action in undone[:at]:
        if (action.verb, action.kind) == ("create", "view") and action.name in dropped:
            yield f"it makes {_named(action)} before {_named(step)} is back"
