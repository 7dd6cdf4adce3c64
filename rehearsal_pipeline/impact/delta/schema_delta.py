"""What a change did to the schema, as observed. Objects are matched by name, so one that was
dropped and made again counts as kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rehearsal_pipeline.impact.resolve.trees import StandIn
from rehearsal_pipeline.sandbox.schema import Attachment, Constraint, Schema, Trigger


@dataclass
class SchemaDelta:
    """The objects that were dropped or made again, with the ids that they had before."""

    columns: set[tuple[int, int]] = field(default_factory=set)
    relations: set[int] = field(default_factory=set)
    routines: set[int] = field(default_factory=set)
    triggers: list[Trigger] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    constraints: list[tuple[int, Constraint]] = field(default_factory=list)  # with their tables
    rebuilt: dict[int, StandIn] = field(default_factory=dict)  # by their new ids
    renumbered: dict[int, int] = field(default_factory=dict)  # functions and types, likewise

    @property
    def lost_a_policy(self) -> set[int]:
        """The tables that lost a policy."""
        return {attached.table for attached in self.attachments if attached.kind == "policy"}

    def column_names(self, schema: Schema) -> set[str]:
        return {schema.relations[oid].numbered([number])[0].name for oid, number in self.columns}

    def ids(self, schema: Schema) -> Iterator[str]:
        for oid in self.relations:
            relation = schema.relations[oid]
            yield f"{'view' if relation.is_view else 'sequence'}:{relation.qualified}"
        yield from (f"function:{schema.routines[oid].qualified}" for oid in self.routines)
        members = [("trigger", t.table, t.name) for t in self.triggers if not t.inherited]
        members += [(attached.kind, attached.table, attached.name) for attached in self.attachments]
        for kind, table, name in members:
            if kind != "default":
                yield f"{kind}:{schema.relations[table].qualified}.{name}"


def schema_delta(before: Schema, after: Schema, added_by_expand: frozenset[str]) -> SchemaDelta:
    """What an earlier migration added is left out, since a contract is meant to remove it."""
    delta = SchemaDelta()
    relations = {relation.qualified: relation for relation in after.relations.values()}
    for was in before.relations.values():
        now = relations.get(was.qualified)
        if now is None:
            delta.relations.add(was.oid)
            continue
        numbers = {attribute.name: attribute.number for attribute in now.attributes}
        delta.columns |= {(was.oid, a.number) for a in was.attributes if a.name not in numbers}
        kept = {constraint.name for constraint in now.constraints} | added_by_expand
        delta.constraints += [(was.oid, c) for c in was.constraints if c.name not in kept]
        if now.oid != was.oid:
            places = {numbers[a.name]: a.number for a in was.attributes if a.name in numbers}
            delta.rebuilt[now.oid] = StandIn(was.oid, places)
            delta.renumbered[now.type_oid] = was.type_oid
    routines = {(r.qualified, r.signature): r.oid for r in after.routines.values()}
    for routine in (r for r in before.routines.values() if r.name not in added_by_expand):
        if oid := routines.get((routine.qualified, routine.signature)):
            if oid != routine.oid:
                delta.renumbered[oid] = routine.oid
        else:
            delta.routines.add(routine.oid)

    def key(schema: Schema, member: Trigger | Attachment) -> tuple[str, str, str]:
        kind = member.kind if isinstance(member, Attachment) else "trigger"
        return kind, schema.relations[member.table].qualified, member.name

    remaining = {key(after, member) for member in after.members}
    delta.triggers = [
        t
        for t in before.triggers
        if key(before, t) not in remaining and t.name not in added_by_expand
    ]
    delta.attachments = [
        a
        for a in before.attachments
        if key(before, a) not in remaining and a.name not in added_by_expand
    ]
    return delta
