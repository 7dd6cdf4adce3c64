"""The variables and results in which a function's body keeps a statement's outputs."""

from dataclasses import dataclass

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.routines import TRIGGER_TYPE, ScopeBuilder
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Routine
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.tokens import tokenize


@dataclass(frozen=True)
class Place:
    """Somewhere that a value is kept: a variable, a result, an argument or a column."""

    name: Message
    type: str | None  # None if it follows the column under change, or takes any type
    variable: str | None = None  # by which later statements read it
    is_overwritten: bool = False  # whichever branches a call takes
    is_field: bool = False  # of a row, which one output may fill as a whole
    column: tuple[Relation, Attribute] | None = None


def column_place(table: str, column: str) -> Message:
    return message("place_column", table=table, column=column)


def places_of(
    fragment: Fragment, scope_builder: ScopeBuilder, target: Target, labels: list[str | None]
) -> tuple[Place, ...]:
    """One for each output, as far as they are known."""
    code = scope_builder.code
    if fragment.returned and code.routine:
        return _results(code.routine, target)
    fetches = [step for step in code.fragments if step.source is fragment]
    step = next((step for step in (fragment, *fetches) if step.assigns), None)
    if step is None:
        return ()
    declared: dict[str, str] = {}
    if scope_builder.table:
        declared = dict.fromkeys(("new", "old"), scope_builder.table.quoted)
    declared |= {variable.name: variable.type for b in step.scope for variable in b.variables}
    places = []
    for name in step.assigns:
        kind = _type_of(name, declared, target)
        if isinstance(kind, Relation):
            fields = {f"{name}.{a.name}": _fixed_type(kind, a, target) for a in kind.attributes}
        elif declared.get(name, "").lower() == "record" and fragment.kind != "expression":
            fields = {f"{name}.{label}": None for label in labels}
        else:
            fields = {name: kind}
        places += [
            Place(
                message("place_variable", name=field),
                type_name,
                field,
                is_overwritten=not step.guards,
                is_field=field != name,
            )
            for field, type_name in fields.items()
        ]
    return tuple(places)


def _results(routine: Routine, target: Target) -> tuple[Place, ...]:
    schema = target.schema

    def result(column: str | None = None) -> Message:
        return message("place_result", function=routine.qualified, column=column)

    returns = schema.types.get(routine.returns)
    if returns is None or routine.returns == TRIGGER_TYPE:
        return ()
    if row := schema.relations.get(returns.relation):
        return tuple(
            Place(result(a.name), _fixed_type(row, a, target), is_field=True)
            for a in row.attributes
        )
    if outputs := [a for a in routine.arguments if a.mode in "obt"]:
        return tuple(Place(result(), None if a.is_polymorphic else a.type) for a in outputs)
    return () if returns.kind == "p" else (Place(result(), routine.result),)


def _fixed_type(table: Relation, column: Attribute, target: Target) -> str | None:
    return None if (table.oid, column.number) in target.columns else column.type


def _type_of(name: str, declared: dict[str, str], target: Target) -> str | Relation | None:
    """Of a variable or a field, or of the column that a %TYPE names."""
    *holder, last = name.split(".")
    if holder:
        row = _type_of(holder[-1], declared, target) or _relation(holder, target)
        column = row.attribute(last) if isinstance(row, Relation) else None
        return _fixed_type(row, column, target) if isinstance(row, Relation) and column else None
    kind = declared.get(name, "record")
    parts = [token.name or token.key for token in tokenize(kind) if token.key != "."]
    outer = {other: text for other, text in declared.items() if other != name}
    if parts[:2] == ["alias", "for"]:
        return _type_of(parts[-1], outer, target)
    if parts[-2:] == ["%", "type"]:
        return _type_of(".".join(parts[:-2]), outer, target)
    if parts[-2:] == ["%", "rowtype"]:
        return _relation(parts[:-2], target)
    return None if parts == ["record"] else _relation(parts, target) or kind


def _relation(parts: list[str], target: Target) -> Relation | None:
    if len(parts) == 2:
        return target.schema.named(*parts)
    named = [r for r in target.schema.relations.values() if [r.name] == parts]
    likely = (target.table.schema, "public")  # the caller's search path is not known
    return min(named, key=lambda relation: relation.schema not in likely, default=None)
