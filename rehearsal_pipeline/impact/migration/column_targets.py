"""Turn each column that a migration renames, drops or retypes into a change of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.conversion import find_conversion
from rehearsal_pipeline.impact.delta.delta import ColumnFate
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.column_passes import ColumnPass
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.copies import ProvenCopy
from rehearsal_pipeline.sandbox.sandbox import Sandbox
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.files.alter import Alteration
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import opening

_FOR_CONVERSIONS = frozenset(
    {"type", "domain", "function", "extension", "collation", "cast", "schema"}
)


@dataclass
class ColumnChanges:
    passes: list[ColumnPass] = field(default_factory=list)
    unjudged: list[ColumnFate] = field(default_factory=list)  # whose conversion is not known


def column_changes(change: Change, sandbox: Sandbox) -> ColumnChanges:
    """A branch of the sandbox is made for them, and lasts as long as the sandbox does."""
    found, fates = ColumnChanges(), [fate for fate in change.delta.columns if _is_own(fate, change)]
    retypes = [
        (fate, actions) for fate in fates if (actions := _retyping(fate, change)) is not None
    ]
    if not (retypes or any(fate.is_changed_itself for fate in fates)):
        return found
    branch = sandbox.companions.enter_context(sandbox.branch())
    with branch.original() as session:
        if retypes:
            _create_what_conversions_need(session, change)
    branch.forget_schema()
    targets = [(fate, target) for fate in fates for target in _renames_and_drops(fate, branch)]
    with branch.original() as session:
        for fate, actions in retypes:
            if target := _conversion(session, branch, change, fate, actions):
                targets.append((fate, target))
            else:
                found.unjudged.append(fate)
    for fate, target in targets:
        each = ColumnPass(change, branch, target, _line(fate, target, change))
        try:
            _ = each.outline
            found.passes.append(each)
        except InvalidRequest:  # it works only together with other statements
            found.unjudged.append(fate)
    return found


def _is_own(fate: ColumnFate, change: Change) -> bool:
    """Of a table, and not handed down from its parent."""
    relations = change.delta.before.relations
    parents = (relations[oid] for oid in fate.table.parents)
    return fate.table.is_table and not any(p.attribute(fate.before.name) for p in parents)


def _line(fate: ColumnFate, target: Target, change: Change) -> int | None:
    kind = "renamed" if target.only_renames else "altered" if target.conversion else "dropped"
    for entry in change.delta.on_lasting("column"):
        column = entry.before and (entry.oid, entry.before.column)
        if entry.change == kind and column == (fate.table.oid, fate.before.number):
            return change.lines.of(entry)
    return change.lines.naming(fate.table.name, fate.before.name)


def _renames_and_drops(fate: ColumnFate, branch: Sandbox) -> Iterator[Target]:
    table, old = branch.schema.relations[fate.table.oid], fate.before.name
    target = Target(branch.schema, table, old, old)
    if fate.after is None:
        yield replace(target, statement=target.altering(f"DROP COLUMN {quote(old)}"))
    # A name that another column gives up is judged by the whole migration alone.
    elif fate.is_renamed and not table.attribute(new := fate.after.name):
        statement = target.altering(f"RENAME COLUMN {quote(old)} TO {quote(new)}")
        yield replace(target, new=new, statement=statement)


def _retyping(fate: ColumnFate, change: Change) -> list[Alteration] | None:
    """The actions that change its type. None if it keeps its type and its values."""
    if fate.after is None:
        return None
    now = change.delta.relation_after(fate.table.oid)
    tables, columns = {fate.table.name, now and now.name}, {fate.before.name, fate.after.name}
    actions = [
        action
        for part in change.parts
        for action in part.actions
        if action.action == "AT_AlterColumnType"
        and action.table in tables
        and action.column in columns
    ]
    return actions if fate.is_retyped else None


def _create_what_conversions_need(session: Session, change: Change) -> None:
    for part in change.parts:
        keys = opening(part.sql, 5)
        made = next((key for key in keys[1:] if key not in ("or", "replace")), "")
        if keys[0] == "create" and made in _FOR_CONVERSIONS and "trigger" not in part.sql.lower():
            is_replacement = any(
                change.delta.before.routines[oid].name in opening(part.sql, 8)
                for oid in change.delta.redefined & change.delta.before.routines.keys()
            )
            if not is_replacement:
                session.run(part.sql)


def _using(swap: ProvenCopy) -> str | None:
    """None for a plain cast, unless that cuts off what storing the value would refuse."""
    column, new = quote(swap.dropped.name), swap.copy
    may_cut = new.typmod >= 0 and new.type.startswith(("character", "bit"))
    if swap.value == f"({column})::{new.type}":
        return swap.value if may_cut else None
    if swap.as_text and not swap.value.endswith(f")::{new.type}"):
        return f"CAST(({swap.value})::text AS {new.type})"
    return None if swap.value == column else swap.value


def _conversion(
    session: Session, branch: Sandbox, change: Change, fate: ColumnFate, actions: list[Alteration]
) -> Target | None:
    """What USING does is in no catalog, so it is read from the one statement that has it."""
    assert fate.after
    swap = change.delta.swaps.get((fate.table.oid, fate.before.number))
    if len(actions) > 1 and any(action.using for action in actions):
        return None
    if not (actions or swap) and change.lines.naming("execute", "using"):
        return None
    table, old = branch.schema.relations[fate.table.oid], fate.before.name
    renamed = {
        f.after.name: f.before.name
        for f in change.delta.columns
        if f.after and f.table is fate.table
    }
    to, using = (actions[-1].to, actions[-1].using) if actions else (fate.after.typed, None)
    if swap:
        to, using = fate.after.typed, _using(swap)
    elif using:
        using = with_columns(using, lambda n: quote(n if table.attribute(n) else renamed.get(n, n)))
    try:
        conversion = find_conversion(session, branch.schema, table, old, to, using)
    except InvalidRequest:
        return None
    target = Target(branch.schema, table, old, old, conversion=conversion)
    return replace(target, statement=target.altering(conversion.clause))
