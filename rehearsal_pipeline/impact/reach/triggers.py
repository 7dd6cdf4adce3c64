"""Which triggers a write fires, and what their functions are told."""

import re
from collections.abc import Iterator

from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Schema, Trigger
from rehearsal_pipeline.sql.tokens import closing, source_of, tokenize

_WHOLE_ROW = "*"
_ON_UPDATE = "ON UPDATE (CASCADE|SET)"


def fired_by(write: Write, schema: Schema) -> Iterator[tuple[Trigger, Write]]:
    """Each trigger with the write that sets it off, following partitions and cascades."""
    pending = [write]
    for cause in pending:
        relation = schema.relations.get(cause.table)
        if relation is None:
            continue
        assigned = None if cause.columns is None else relation.numbered(cause.columns)
        names = None if assigned is None else {attribute.name for attribute in assigned}
        routed = relation.kind == "p" or cause.event != "INSERT"
        tables = schema.descendants(cause.table) if routed else [cause.table]
        for trigger in schema.triggers:
            if not (trigger.enabled and trigger.table in tables and cause.event in trigger.events):
                continue
            listed = {a.name for a in schema.relations[trigger.table].numbered(trigger.columns)}
            if cause.event == "UPDATE" and listed and names is not None and not listed & names:
                continue
            if trigger.table == cause.table:
                yield trigger, cause
            elif not trigger.inherited:
                yield trigger, Write(trigger.table, cause.event, certain=False)
        pending += [more for more in _cascades(cause, names, schema) if more not in pending]


def with_cascades(write: Write, schema: Schema) -> list[Write]:
    """The write, and those that foreign keys may make of it in other tables."""
    writes = [write]
    for cause in writes:
        if table := schema.relations.get(cause.table):
            assigned = None if cause.columns is None else table.numbered(cause.columns)
            names = None if assigned is None else {attribute.name for attribute in assigned}
            writes += [more for more in _cascades(cause, names, schema) if more not in writes]
    return writes


def firing(trigger: Trigger, schema: Schema, *, with_function: bool) -> Message:
    """The path to a fault behind a trigger. `with_function`: it is in the function's body."""
    routine = schema.routines.get(trigger.function)
    return message(
        "fires_trigger",
        trigger=trigger.name,
        table=schema.relations[trigger.table].qualified,
        function=routine.qualified if routine and with_function else None,
    )


def _cascades(cause: Write, names: set[str] | None, schema: Schema) -> Iterator[Write]:
    """`names`: of the columns that an UPDATE sets, if they are known."""
    for table in schema.sharing_rows(cause.table):
        certain = cause.certain and table == cause.table
        children = schema.referring_to[table]
        for child, key in ((c, k) for c in children for k in c.foreign_keys if k.parent == table):
            keyed = {a.name for a in schema.relations[table].numbered(key.parent_columns)}
            moves_key = names is None or names & keyed
            if cause.cascades:
                yield Write(child.oid, "TRUNCATE", certain=False, cascades=True)
            elif cause.event == "DELETE" and "ON DELETE CASCADE" in key.definition:
                yield Write(child.oid, "DELETE", certain=certain)
            elif (cause.event == "DELETE" and "ON DELETE SET" in key.definition) or (
                cause.event == "UPDATE" and moves_key and re.search(_ON_UPDATE, key.definition)
            ):
                yield Write(child.oid, "UPDATE", frozenset(key.columns), certain)


def fixed_variables(trigger: Trigger, table: Relation | None) -> dict[str, str]:
    """What its function is told whenever it fires on that table."""
    texts = {"tg_when": trigger.timing, "tg_name": trigger.name}
    if table:
        texts |= {"tg_table_name": table.name, "tg_relname": table.name, "tg_relid": table.quoted}
        texts["tg_table_schema"] = table.schema
    return texts | {f"tg_argv[{index}]": value for index, value in enumerate(trigger.arguments)}


def trigger_facts(trigger: Trigger, cause: Write, schema: Schema) -> KnownFacts:
    table = schema.relations[trigger.table]
    # On a partitioned table, the function is told the partition.
    texts = {"tg_op": cause.event} | fixed_variables(trigger, None if table.kind == "p" else table)
    values: list[tuple[str, str, str | None]] = [
        (name, "text", value) for name, value in texts.items()
    ]
    decided = beyond_triggers(table, schema)
    for number, value in cause.constants:
        values += [(f"new.{a.name}", a.type, value) for a in decided if a.number == number]
    assigned = cause.columns if cause.event == "UPDATE" else None
    untouched = (a.name for a in decided if assigned is not None and a.number not in assigned)
    return KnownFacts(tuple(values), frozenset(untouched))


def beyond_triggers(table: Relation, schema: Schema) -> list[Attribute]:
    """The columns that no BEFORE trigger sets, so that the statement alone decides them."""
    changed: set[str | None] = set()
    for trigger in schema.triggers:
        if trigger.table == table.oid and trigger.timing == "BEFORE":
            changed |= set_by(trigger, schema)
    if _WHOLE_ROW in changed:
        return []
    return [a for a in table.attributes if not a.generated and a.name not in changed]


def set_by(trigger: Trigger, schema: Schema) -> set[str | None]:
    """The columns that a BEFORE trigger may set. `*` stands for any."""
    routine = schema.routines.get(trigger.function)
    return {*trigger.arguments, *_assigned_fields(routine.source if routine else "")}


def _assigned_fields(body: str) -> Iterator[str | None]:
    tokens = tokenize(body)
    keys = [token.key for token in tokens] + [""] * 3
    for index, token in enumerate(tokens):
        if token.key == "return" and keys[index + 1] not in ("new", "old", "null"):
            yield _WHOLE_ROW
        elif token.key == "new":
            is_field = keys[index + 1] == "."
            following = keys[index + (3 if is_field else 1)]
            starts_statement = keys[index - 1] in (";", "begin", "then", "else", "loop")
            if starts_statement or following == ":=" or _is_into_target(keys, index):
                yield tokens[index + 2].name if is_field else _WHOLE_ROW


def _is_into_target(keys: list[str], index: int) -> bool:
    while keys[index - 1] == ",":
        index -= 4 if keys[index - 3] == "." else 2
    return keys[index - 1] in ("into", "strict")


def when_clause(trigger: Trigger) -> str | None:
    tokens = tokenize(trigger.definition)
    for index, token in enumerate(tokens[:-1]):
        if token.key == "when" and tokens[index + 1].key == "(":
            return source_of(trigger.definition, tokens[index + 1 : closing(tokens, index + 1) + 1])
    return None
