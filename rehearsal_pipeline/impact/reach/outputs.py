"""Where a statement's outputs go, which decides what about them matters."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.reach.routines import TRIGGER_TYPE, ScopeBuilder
from rehearsal_pipeline.impact.reach.variables import Place, places_of
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.impact.resolve.trees import type_of
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.statements import shows_labels
from rehearsal_pipeline.sql.tokens import opening, tokenize

# Variables whose type has no name that a cast would take.
THE_COLUMN, ANOTHER_COLUMN, ANOTHER_ROW = "<the column>", "<another column>", "<another row>"


@dataclass(frozen=True)
class OutputTarget:
    to: Literal[
        "client",  # values and types
        "text",  # values, by position
        "result",  # of a function, whose declared types they have to match
        "variables",
        "row",  # a record or table that takes whatever shape it is given
        "nowhere",
    ] = "text"
    types: tuple[str | None, ...] = ()  # of the variables; None follows what it is given
    handlers: frozenset[str] = frozenset()  # the errors that are caught around the statement
    table: Relation | None = None  # whose row type it fills, column by column
    places: tuple[Place, ...] = ()  # in which a function's body keeps the outputs
    scope_builder: ScopeBuilder | None = None  # of the body that the statement is in
    fragment: Fragment | None = None
    takes_new_values: bool = True  # the column may come to hold what the old type did not

    def fills(self, number: int, lost: Collection[tuple[int, int]], *, after: bool) -> bool:
        """Whether an output has a place to go that is there on both sides of the change."""
        if self.table is None:
            return not self.types or number <= len(self.types)
        places = [(self.table.oid, a.number) not in lost for a in self.table.attributes]
        return number <= sum(places) if after else places[number - 1 : number] == [True]


def flow_of_statement(sql: str) -> OutputTarget:
    verb = opening(sql)[0]
    if verb in ("copy", "explain"):
        return OutputTarget("text" if verb == "copy" else "nowhere")
    return OutputTarget("client" if shows_labels(sql) else "row")


def flow_of_fragment(
    fragment: Fragment, scope_builder: ScopeBuilder, target: Target, resolved: Resolution
) -> OutputTarget:
    labels = trees.labels(resolved.tree) if resolved.tree else []
    return replace(
        _destination(fragment, scope_builder, target, resolved),
        handlers=fragment.handlers,
        places=places_of(fragment, scope_builder, target, labels) if target.conversion else (),
        scope_builder=scope_builder,
        fragment=fragment,
    )


def _destination(
    fragment: Fragment, scope_builder: ScopeBuilder, target: Target, resolved: Resolution
) -> OutputTarget:
    sql, tree = resolved.sql, resolved.tree
    outputs = [type_of(entry.get("expr")) for entry in trees.outputs(tree)] if tree else []

    def filling(table: Relation | None, to: Literal["result", "variables"]) -> OutputTarget:
        if table is None or fragment.kind == "expression" or outputs == [table.type_oid]:
            return OutputTarget("row")
        types = (THE_COLUMN if a.name == target.old else a.type for a in table.attributes)
        return OutputTarget(to, tuple(types), table=table)

    code = scope_builder.code
    if opening(sql)[0] in ("create", "copy", "explain"):
        return flow_of_statement(sql)
    if fragment.discarded:
        return OutputTarget("nowhere")
    if code.shows_labels(fragment, sql):
        return OutputTarget("client")
    if fragment.returned and code.routine:
        returns = target.schema.types.get(code.routine.returns)
        if code.routine.returns in (TRIGGER_TYPE, *target.containing_types) or not returns:
            table = next((t for t in target.family if t.type_oid == code.routine.returns), None)
            return filling(table, "result" if code.routine.language == "plpgsql" else "variables")
        if returns.name == "void":
            return OutputTarget("nowhere")
        is_query = fragment.kind != "expression" and code.routine.language == "plpgsql"
        if is_query or returns.category in "CP":  # a SQL function casts what it returns
            return OutputTarget(
                "result" if is_query and not returns.name.startswith("any") else "text"
            )
        return OutputTarget(
            "text", (quote("pg_catalog", returns.name) if returns.oid < FIRST_USER_OID else None,)
        )
    fetches = [step for step in code.fragments if step.source is fragment]
    step = next((step for step in (fragment, *fetches) if step.assigns), None)
    if step is None:
        return OutputTarget("row")
    types = [_type_of(name, step, scope_builder, target) for name in step.assigns]
    if types == [ANOTHER_ROW]:
        return OutputTarget("variables")
    if len(types) == 1 and not isinstance(types[0], str):
        return filling(types[0], "variables")
    return OutputTarget(
        "variables", tuple(kind if isinstance(kind, str) else None for kind in types)
    )


def _type_of(
    name: str, step: Fragment, scope_builder: ScopeBuilder, target: Target
) -> str | Relation | None:
    """The type of a variable: its name, or the table whose row it is, or None for a record."""
    if name in ("new", "old") and scope_builder.table:
        return scope_builder.table if scope_builder.table in target.family else ANOTHER_ROW
    record, _, field = name.partition(".")
    if field:
        table = scope_builder.table if record in ("new", "old") else None
        if field == target.old and (table is None or table in target.family):
            return THE_COLUMN
        attribute = table.attribute(field) if table else None
        return attribute.type if attribute else ANOTHER_COLUMN
    declared = {v.name: v.type for block in step.scope for v in block.variables}
    kind = declared.get(name, "record")
    while kind.lower().startswith("alias for"):
        alias = tokenize(kind)[-1]
        kind = declared.pop(alias.name or alias.text, "record")
    parts = [token.name or token.key for token in tokenize(kind)]
    if parts[-2:] == ["%", "type"]:
        return THE_COLUMN if parts[-3] == target.old else ANOTHER_COLUMN
    row = parts[-3] if parts[-1] == "rowtype" else parts[-1]
    table = next((table for table in target.family if table.name == row), None)
    if table or row == "record":
        return table
    is_other_row = parts[-1] == "rowtype" or any(
        relation.name == row for relation in target.schema.relations.values()
    )
    return ANOTHER_ROW if is_other_row else kind
