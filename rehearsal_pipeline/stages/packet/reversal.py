"""Whether rollback.sql undoes migration.sql, going by the syntax of both."""

from collections.abc import Iterator
from itertools import pairwise

from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sql.queries.outline import Action
from rehearsal_pipeline.stages.packet.parsed import ParsedArtifacts

_INVERSE = {"create": "drop", "drop": "create", "rename": "rename", "retype": "retype"}


def unreversed(parsed: ParsedArtifacts) -> Iterator[Message]:
    if parsed.plan.kind == "contract":
        return _unreversed_contract(parsed)
    return _unreversed_expand(parsed)


def column_change(parsed: ParsedArtifacts) -> Action | None:
    """What migration.sql does to the changed column itself, as a contract does."""
    evidence = parsed.evidence
    column = (evidence.table.schema_name, evidence.table.name, evidence.column)
    for action in parsed.actions("migration.sql"):
        if action.kind == "column" and action.name == column and action.verb in _INVERSE:
            return action
    return None


def _unreversed_expand(parsed: ParsedArtifacts) -> Iterator[Message]:
    """Indexes and constraints go with their column, and objects of one kind in any order."""
    migration, rollback = parsed.actions("migration.sql"), parsed.actions("rollback.sql")
    created = [action for action in migration if action.verb == "create"]
    positions = {_object_of(action): position for position, action in enumerate(created)}
    drops = [action for action in rollback if action.verb == "drop"]
    dropped = {_object_of(drop) for drop in drops}
    for made in positions:
        if made not in dropped:
            yield message("reversal_leaves", object=made)
    for drop in drops:
        if _object_of(drop) not in positions:
            yield message("reversal_drops_other", object=_object_of(drop))
        elif drop.cascades:
            yield message("reversal_cascades", object=_object_of(drop))
    for first, second in pairwise(drop for drop in drops if _object_of(drop) in positions):
        sooner, later = _object_of(first), _object_of(second)
        if first.kind != second.kind and positions[sooner] < positions[later]:
            yield message("reversal_out_of_order", first=sooner, second=later)
    for comment in (action for action in migration if action.verb == "comment"):
        if _object_of(comment) not in positions and comment not in rollback:
            yield message("reversal_leaves_comment", object=_object_of(comment))


def _unreversed_contract(parsed: ParsedArtifacts) -> Iterator[Message]:
    """A contract drops the views and then changes the column, so the column comes back first."""
    change = column_change(parsed)
    if change is None:
        return
    rollback = parsed.actions("rollback.sql")
    position = next((at for at, action in enumerate(rollback) if _undoes(action, change)), None)
    if position is None:
        yield message("reversal_lacks_column", column=_object_of(change))
        return
    dropped = {action.name for action in parsed.actions("migration.sql") if action.verb == "drop"}
    for action in rollback[:position]:
        if action.verb == "create" and action.kind == "view" and action.name in dropped:
            yield message(
                "reversal_view_too_early", view=_object_of(action), column=_object_of(change)
            )


def _undoes(action: Action, change: Action) -> bool:
    if action.verb != _INVERSE[change.verb]:
        return False
    if change.to:  # a rename
        *table, old_name = change.name
        return action.name == (*table, change.to) and action.to == old_name
    return action.name == change.name and not action.to


def _object_of(action: Action) -> Message:
    return message("artifact_object", kind=action.kind, name=".".join(action.name))
