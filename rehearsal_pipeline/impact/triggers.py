"""Which triggers a write fires, and what their functions are told."""

from collections.abc import Iterator

from rehearsal_pipeline.impact.guards import Known
from rehearsal_pipeline.impact.trees import Write
from rehearsal_pipeline.sandbox.schema import Schema, Trigger
from rehearsal_pipeline.sql.tokens import closing, source_of, tokenize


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
        pending += [found for found in _cascades(cause, schema) if found not in pending]


def _cascades(cause: Write, schema: Schema) -> Iterator[Write]:
    for child in schema.relations.values():
        for key in child.foreign_keys:
            if key.parent != cause.table or not key.cascades:
                continue
            moves_key = cause.columns is None or cause.columns & set(key.parent_columns)
            if cause.event == "DELETE" and "ON DELETE CASCADE" in key.definition:
                yield Write(child.oid, "DELETE", certain=cause.certain)
            elif (cause.event == "DELETE" and "ON DELETE SET" in key.definition) or (
                cause.event == "UPDATE" and moves_key and "ON UPDATE" in key.definition
            ):
                yield Write(child.oid, "UPDATE", frozenset(key.columns), cause.certain)


def trigger_facts(trigger: Trigger, cause: Write, schema: Schema) -> Known:
    table = schema.relations[trigger.table]
    texts = {"tg_op": cause.event, "tg_when": trigger.timing, "tg_name": trigger.name}
    if table.kind != "p":  # there, the function is told the partition
        texts |= {"tg_table_name": table.name, "tg_relname": table.name, "tg_relid": table.quoted}
        texts["tg_table_schema"] = table.schema
    texts |= {f"tg_argv[{index}]": value for index, value in enumerate(trigger.arguments)}
    untouched: frozenset[str] = frozenset()
    if cause.event == "UPDATE" and cause.columns is not None:
        # A BEFORE trigger may set other columns too.
        earlier = (t for t in schema.triggers if t.table == table.oid and t.timing == "BEFORE")
        bodies = (schema.routines.get(other.function) for other in earlier)
        changed = {name for body in bodies if body for name in _assigned_fields(body.source)}
        changed |= {name for t in schema.triggers if t.table == table.oid for name in t.arguments}
        untouched = frozenset(
            attribute.name
            for attribute in table.attributes
            if attribute.number not in cause.columns
            and not attribute.generated
            and attribute.name not in changed
        )
    return Known(tuple((name, "text", value) for name, value in texts.items()), untouched)


def _assigned_fields(body: str) -> Iterator[str | None]:
    tokens = tokenize(body)
    for index, token in enumerate(tokens[1:-3], 1):
        before, field, after = tokens[index - 1], tokens[index + 2], tokens[index + 3]
        if token.key == "new" and (after.key in (":=", "=") or before.key in ("into", ",")):
            yield field.name


def when_clause(trigger: Trigger) -> str | None:
    tokens = tokenize(trigger.definition)
    for index, token in enumerate(tokens[:-1]):
        if token.key == "when" and tokens[index + 1].key == "(":
            return source_of(trigger.definition, tokens[index + 1 : closing(tokens, index + 1) + 1])
    return None
