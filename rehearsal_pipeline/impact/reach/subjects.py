"""List the consumers inside the database, out of the objects that a change can reach."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.model.records.evidence import Consumer, ConsumerKind
from rehearsal_pipeline.sandbox.schema import Attachment, Relation, Routine, Schema, Trigger


@dataclass
class Subject:
    """A consumer inside the database, with the objects behind it."""

    consumer: Consumer
    view: Relation | None = None
    routines: list[Routine] = field(default_factory=list)  # overloads share an id
    trigger: Trigger | None = None
    attachment: Attachment | None = None
    parts: list[Routine] = field(default_factory=list)  # of an aggregate


def subjects_of(
    target: Target, delta: SchemaDelta, read: set[int], routines: set[int], triggers: list[Trigger]
) -> dict[str, Subject]:
    """`read`, `routines` and `triggers` are the relations, functions and triggers in reach."""
    schema = target.schema
    subjects = [*_views(schema, read), *_functions(schema, routines)]
    for trigger in triggers:
        consumer = _consumer("trigger", _member_name(schema, trigger), trigger.definition)
        subjects.append(Subject(consumer, trigger=trigger))
    for attached in schema.attachments:
        if _is_in_reach(attached, target, delta, routines):
            consumer = _consumer(attached.kind, _member_name(schema, attached), attached.definition)
            subjects.append(Subject(consumer, attachment=attached))
    if len(target.family) > 1:
        # One entry for all, so that tomorrow's partition is not drift.
        subjects.append(Subject(_consumer("partition", target.table.qualified, "")))
    return {
        subject.consumer.id: subject
        for subject in subjects
        if subject.view or subject.consumer.name.rpartition(".")[2] not in target.added_by_expand
    }


def _views(schema: Schema, read: set[int]) -> Iterator[Subject]:
    for view in schema.relations.values():
        if view.oid in read and view.is_view:
            consumer = Consumer(
                id=f"view:{view.qualified}",
                kind="view" if view.kind == "v" else "materialized_view",
                origin="database",
                name=view.qualified,
                definition=view.definition or "",
            )
            yield Subject(consumer, view=view)


def _functions(schema: Schema, reached: set[int]) -> list[Subject]:
    overloads: dict[str, list[Routine]] = {}
    for routine in schema.routines.values():
        if routine.oid in reached:
            overloads.setdefault(routine.qualified, []).append(routine)
    subjects = {}
    for name, routines in overloads.items():
        definition = ";\n".join(routine.definition for routine in routines)
        subjects[name] = Subject(_consumer("function", name, definition), routines=routines)
    for aggregate in schema.aggregates.values():
        if parts := [schema.routines[oid] for oid in aggregate.parts if oid in reached]:
            name = aggregate.qualified
            subjects.setdefault(name, Subject(_consumer("function", name, ""))).parts += parts
    return list(subjects.values())


def _is_in_reach(
    attached: Attachment, target: Target, delta: SchemaDelta, routines: set[int]
) -> bool:
    table, kind = target.table, attached.kind
    on_table = attached.table == table.oid
    # Each partition has its own copy of a default or a generated column.
    if kind in ("default", "generated_column") and any(
        attached.table == child.oid for child in target.family[1:]
    ):
        return False
    if routines & target.schema.called_by(attached.uses):
        return True
    if on_table and (kind in ("policy", "rule") or f"{table.name}.*" in attached.definition):
        return True
    if kind == "rule" and any(oid == table.oid for oid, _ in attached.columns):
        return True
    uses_column = any((oid, number) in target.columns for oid, number in attached.columns)
    return kind != "default" and (uses_column or attached in delta.attachments)


def _member_name(schema: Schema, member: Trigger | Attachment) -> str:
    return f"{schema.relations[member.table].qualified}.{member.name}"


def _consumer(kind: ConsumerKind, name: str, definition: str) -> Consumer:
    return Consumer(
        id=f"{kind}:{name}", kind=kind, origin="database", name=name, definition=definition
    )
