"""What a resolved statement sets off: the functions that it calls and the tables that it writes."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.reach.branches import KnownFacts, constant_arguments
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.names_as_data import ANY_ROW_TYPES
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Context, Resolution, resolve
from rehearsal_pipeline.impact.resolve.trees import Write, type_of
from rehearsal_pipeline.sandbox.schema import Routine, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.statements import call_arguments, copy_target
from rehearsal_pipeline.sql.tokens import identifiers, opening
from rehearsal_pipeline.sql.tree import Node, walk


def callees(resolution: Resolution, reach: Reach) -> Iterator[tuple[Routine, KnownFacts]]:
    """Each call of a function that the change reaches, with the arguments that are constants."""
    called = _called_functions(resolution, reach)
    by_name = resolution.tree is None or opening(resolution.sql)[0] == "call"
    named = identifiers(resolution.sql) if by_name else set()
    for routine in reach.reached_routines:
        if routine.oid not in called and routine.name not in named:
            continue
        sites = call_arguments(resolution.sql, routine.name)
        if len(sites) < called.count(routine.oid) or not sites:  # also called through a view
            yield routine, KnownFacts()
        for arguments in sites:
            yield routine, constant_arguments(reach.code(routine.oid), arguments)


def writes_of(resolution: Resolution, session: Session, schema: Schema) -> list[Write]:
    """Also those of COPY and TRUNCATE, which have no tree."""
    if table := copy_target(resolution.sql):
        insert = resolve(session, f"INSERT INTO {table} DEFAULT VALUES", Context())
        return [replace(write, constants=()) for write in insert.writes]
    if opening(resolution.sql)[0] == "truncate":
        named = identifiers(resolution.sql)
        return [
            Write(relation.oid, "TRUNCATE", certain=False, cascades="cascade" in named)
            for relation in schema.relations.values()
            if relation.name in named
        ]
    return resolution.writes


def _called_functions(resolution: Resolution, reach: Reach) -> list[int]:
    """Once for each call, also by way of an aggregate, a domain or an argument's default."""
    schema, nodes = reach.schema, list(walk(resolution.rewritten))
    called = [trees.function_of(node) for node in nodes if not _is_on_other_rows(node, reach)]
    aggregates = [aggregate for oid, aggregate in schema.aggregates.items() if oid in called]
    called += [part for aggregate in aggregates for part in aggregate.parts]
    for node in nodes:
        if node.tag == "COERCETODOMAIN":
            called += schema.called_by([node.number("resulttype")])
        elif node.tag == "FUNCEXPR":
            called += _called_by_defaults(node, schema)
    return called


def _called_by_defaults(call: Node, schema: Schema) -> list[int]:
    """The functions that stand in for the arguments that a call leaves out."""
    routine = schema.routines.get(call.number("funcid"))
    if routine is None:
        return []
    given = {
        argument.number("argnumber") if argument.tag == "NAMEDARGEXPR" else index
        for index, argument in enumerate(call.items("args"))
    }
    inputs = enumerate(argument for argument in routine.arguments if argument.is_input)
    named = identifiers(" ".join(a.default or "" for index, a in inputs if index not in given))
    used = schema.called_by(schema.uses.get(routine.oid, ()))
    return [oid for oid in used if schema.function_names[oid] in named]


def _is_on_other_rows(node: Node, reach: Reach) -> bool:
    """A call of a function that takes any row, and reaches the table in no other way."""
    routine = reach.schema.routines.get(trees.function_of(node))
    if not routine or not reach.only_through_arguments(routine):
        return False
    types = {type_of(argument) for argument in node.items("args")}
    return not types & (reach.target.containing_types | ANY_ROW_TYPES)
