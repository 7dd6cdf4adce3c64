"""A role that could run a statement before the migration, and lacks a privilege after it."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.new_code import Side
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement, seed_object
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.reach.triggers import fired_by
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.resolution import Resolution
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.roles import ordinary_roles
from rehearsal_pipeline.sandbox.session import OPERATOR, Failure
from rehearsal_pipeline.sql.sqlstates import INSUFFICIENT_PRIVILEGE
from rehearsal_pipeline.sql.tree import Node, walk

# PostgreSQL's bits for them, and the fields that list the columns which they are needed on.
_ON_TABLES = (
    (1, "INSERT", "insertedCols"),
    (2, "SELECT", "selectedCols"),
    (4, "UPDATE", "updatedCols"),
    (8, "DELETE", ""),
)
_COLUMN_OFFSET = 7  # in those lists, to make room for the system columns
_SEQUENCE_FUNCTIONS = ("nextval", "currval", "setval")


class Need(NamedTuple):
    privilege: str
    name: str  # of the object, for people
    test: str  # SQL, with `$1` for the role
    role: int = 0  # the owner of a view, where that counts in place of the reader


class PrivilegeRule(Rule):
    def claims(self, entry: Entry) -> bool:
        return entry.is_on_lasting_object and entry.kind in ("grants", "owner_grants", "owner")

    def harmful(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind != "owner_grants" and _loses(entry)]

    def seed(self, seeds: Seeds) -> None:
        for entry in self.harmful():
            seed_object(seeds, entry, self.change)

    @cached_property
    def _roles(self) -> list[str]:
        return [*ordinary_roles(self.change.before), "public"]

    @cached_property
    def _owners(self) -> set[str]:
        """One of these will run the migration, and so own what our own role owns here."""
        return {relation.owner for relation in self.delta.before.relations.values()}

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        if not (self._roles[1:] or self.harmful()):
            return
        before, after = Side(self.change, is_after=False), Side(self.change, is_after=True)
        was, now = (
            list(_needs(s, r))
            for s, r in ((before, statement.pair.before), (after, statement.pair.after))
        )
        now += self._needs_of_new_code(statement, after)
        if was == now and not self.harmful():
            return
        known = statement.role
        for role in self._roles if known is None else [known] if known in self._roles else []:
            if self._lacking(before, role, was) is None and (
                lack := self._lacking(after, role, now)
            ):
                reason = message(
                    "lacks_privilege",
                    role=role,
                    privilege=lack.privilege,
                    name=lack.name,
                    is_known=known is not None,
                )
                entries = (entry for entry in self.delta.entries if entry.object.name == lack.name)
                causes = sorted(entries, key=lambda entry: entry not in self.entries)
                line = self.change.lines.of(causes[0]) if causes else None
                if known:
                    yield Assessment("breaks", reason, Failure(INSUFFICIENT_PRIVILEGE), cause=line)
                yield Assessment("unknown", reason, cause=line)
                return

    def _needs_of_new_code(self, statement: Statement, after: Side) -> Iterator[Need]:
        """A trigger's function runs as whoever writes, unless it is SECURITY DEFINER."""
        delta = self.delta
        had = {(trigger.table, trigger.function) for trigger in delta.before.triggers}
        for write in filter(None, map(self.change.write_after, statement.writes)):
            for trigger, _ in fired_by(write, after.schema):
                table, function = (delta.old_ids.get(o) for o in (trigger.table, trigger.function))
                is_new = (table, function) not in had or function in delta.redefined
                routine = after.schema.routines.get(trigger.function)
                if is_new and routine and not routine.definer:
                    code = after.code(routine)
                    for fragment in (f for f in code.fragments if f.kind != "dynamic"):
                        yield from _needs(after, after.resolved(code, fragment, trigger))

    def _lacking(self, side: Side, role: str, needs: list[Need]) -> Need | None:
        for need in needs:
            holder = f"pg_catalog.pg_get_userbyid({need.role})" if need.role else "$1::name"
            key = "privilege", need, role
            if key not in side.session.memory:
                test = f"SELECT {need.test.replace('$1', holder)}, $1::name"
                side.session.memory[key] = side.session.attempt(test, [role]).rows[:1] != [
                    ("f", role)
                ]
            if not (side.session.memory[key] or (side.is_after and self._will_own(role, need))):
                return need
        return None

    def _will_own(self, role: str, need: Need) -> bool:
        objects = (e.new for e in self.delta.entries if e.new and e.new.name == need.name)
        made = [
            self.delta.after.relations.get(o.oid)
            for o in objects
            if o.oid > self.delta.before.last_oid
        ]
        return role in self._owners and any(r is None or r.owner == OPERATOR for r in made)


def _loses(entry: Entry) -> bool:
    was, now = ({*part.text.split(", ")} if part else set() for part in (entry.before, entry.after))
    return bool(was - now) or entry.kind == "owner"


def _needs(side: Side, resolution: Resolution) -> Iterator[Need]:
    schema = side.schema
    for node in walk(resolution.rewritten):
        if "requiredPerms" in node.fields and (table := schema.relations.get(node.number("relid"))):
            yield from _on_table(node, table.oid, table.qualified)
        oid = trees.function_of(node)
        if routine := schema.routines.get(oid):
            yield Need(
                "EXECUTE", routine.qualified, f"has_function_privilege($1, {oid}::oid, 'EXECUTE')"
            )
        elif schema.function_names.get(oid) in _SEQUENCE_FUNCTIONS and (
            sequence := schema.relations.get(_oid_in(node.items("args")[0]))
        ):
            test = f"has_sequence_privilege($1, {sequence.oid}::oid, 'USAGE, UPDATE')"
            yield Need("USAGE", sequence.qualified, test)
    for oid in sorted(trees.relations_in(resolution.tree) & schema.relations.keys()):
        namespace = f"(SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = {oid})"
        yield Need(
            "USAGE", schema.relations[oid].schema, f"has_schema_privilege($1, {namespace}, 'USAGE')"
        )


def _on_table(node: Node, oid: int, name: str) -> Iterator[Need]:
    for bit, privilege, field in _ON_TABLES:
        if node.number("requiredPerms") & bit:
            numbers = (
                [int(n) - _COLUMN_OFFSET for n in node.items(field) if n != "b"] if field else []
            )
            tests = [
                f"has_column_privilege($1, {oid}::oid, {n}::int2, '{privilege}')" for n in numbers
            ]
            if not field or not all(number > 0 for number in numbers):
                tests = [f"has_table_privilege($1, {oid}::oid, '{privilege}')"]
            test = " AND ".join(tests) or f"has_any_column_privilege($1, {oid}::oid, '{privilege}')"
            yield Need(privilege, name, test, node.number("checkAsUser"))


def _oid_in(node: Node) -> int:
    constant = trees.uncast(node)
    if constant.tag != "CONST" or constant.flag("constisnull"):
        return 0
    return int.from_bytes(
        bytes(int(b) & 0xFF for b in constant.fields["constvalue"][2:6]), "little"
    )
