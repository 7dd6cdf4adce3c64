"""Where a statement's outputs go, which decides what about them matters."""

from dataclasses import dataclass
from typing import Literal

from rehearsal_pipeline.impact.code import TRIGGER_TYPE, Framer
from rehearsal_pipeline.impact.target import Target
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.plpgsql import Fragment
from rehearsal_pipeline.sql.statements import shows_labels
from rehearsal_pipeline.sql.tokens import opening, tokenize

# Variables whose type has no name that a cast would take.
THE_COLUMN, ANOTHER_COLUMN, ANOTHER_ROW = "<the column>", "<another column>", "<another row>"


@dataclass(frozen=True)
class Flow:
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


def flow_of_statement(sql: str) -> Flow:
    verb = opening(sql)[0]
    if verb in ("copy", "explain"):
        return Flow("text" if verb == "copy" else "nowhere")
    return Flow("client" if shows_labels(sql) else "row")


def flow_of_fragment(fragment: Fragment, framer: Framer, target: Target, sql: str) -> Flow:
    code = framer.code
    if opening(sql)[0] in ("create", "copy", "explain"):
        return flow_of_statement(sql)
    if fragment.discarded:
        return Flow("nowhere")
    if code.shows_labels(fragment, sql):
        return Flow("client")
    if fragment.returned and code.routine:
        returns = target.schema.types.get(code.routine.returns)
        if code.routine.returns in (TRIGGER_TYPE, *target.carriers) or not returns:
            return Flow("row")
        if returns.name == "void":
            return Flow("nowhere")
        is_query = fragment.kind != "expression" and code.routine.language == "plpgsql"
        if is_query or returns.category in "CP":  # a SQL function casts what it returns
            return Flow("result" if is_query and not returns.name.startswith("any") else "text")
        return Flow("text", (quote("pg_catalog", returns.name) if returns.oid < 16384 else None,))
    fetches = [step for step in code.fragments if step.source is fragment]
    step = next((step for step in (fragment, *fetches) if step.assigns), None)
    if step is None:
        return Flow("row")
    types = tuple(_type_of(name, step, framer, target) for name in step.assigns)
    if types in ((None,), (ANOTHER_ROW,)):
        return Flow("variables" if types[0] else "row")
    return Flow("variables", types)


def _type_of(name: str, step: Fragment, framer: Framer, target: Target) -> str | None:
    record, _, field = name.partition(".")
    if field:
        table = framer.table if record in ("new", "old") else None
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
    if row == "record" or any(row == table.name for table in target.family):
        return None
    is_other_row = parts[-1] == "rowtype" or any(
        relation.name == row for relation in target.schema.relations.values()
    )
    return ANOTHER_ROW if is_other_row else kind
