"""A view with another definition, and a relation that now stands under another's name."""

from collections.abc import Iterator
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.plans import plan_of
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.unused_columns import unused_outputs
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Relation
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.sqlstates import OBJECT_NOT_IN_PREREQUISITE_STATE
from rehearsal_pipeline.sql.tokens import identifiers, opening, tokenize
from rehearsal_pipeline.sql.tree import Node, walk


class ViewRule(Rule):
    def claims(self, entry: Entry) -> bool:
        is_view = entry.is_on_lasting_object and entry.object.type.endswith("view")
        return is_view and entry.kind in ("definition", "options")

    @cached_property
    def _replaced(self) -> dict[int, Entry]:
        """By their old ids: the relations under whose names something else is found now."""
        stood_in_for = {stand_in.table for stand_in in self.change.stand_ins.values()}
        whole = (e for e in self.delta.on_lasting("kind") if e.oid in stood_in_for)
        definitions = (entry for entry in self.entries if entry.kind == "definition")
        return {entry.oid: entry for entry in (*whole, *definitions)}

    @cached_property
    def _emptied(self) -> dict[int, int]:
        """The materialized views whose last refresh is WITH NO DATA, each with that line."""
        views = [view for view in self.delta.before.relations.values() if view.kind == "m"]
        lines: dict[int, int | None] = {}
        for part in (part for part in self.change.parts if opening(part.sql)[0] == "refresh"):
            has_no_data = [token.key for token in tokenize(part.sql)[-2:]] == ["no", "data"]
            for view in (view for view in views if view.name in identifiers(part.sql)):
                lines[view.oid] = part.line if has_no_data else None
        return {oid: line for oid, line in lines.items() if line}

    def seed(self, seeds: Seeds) -> None:
        seeds.read.update(self._emptied)
        seeds.read |= self._replaced.keys() | {entry.oid for entry in self.entries}

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        pair, schema = statement.pair, self.delta.before
        for entry in (
            e for e in self.entries if e.kind == "options" and e.oid in statement.relations
        ):
            options = [part.text for part in (entry.before, entry.after) if part]
            if statement.writes and any("check_option" in text for text in options):
                yield self.found(
                    "unknown", message("view_checks_writes", view=entry.object.name), entry
                )
        for oid in sorted(self._emptied.keys() & statement.relations):
            if opening(pair.before.sql)[0] != "refresh":
                reason = message("reads_emptied_view", view=schema.relations[oid].qualified)
                failure = Failure(OBJECT_NOT_IN_PREREQUISITE_STATE)
                yield Assessment("breaks", reason, failure, cause=self._emptied[oid])
        if self._replaced.keys().isdisjoint(statement.relations):
            return
        direct = trees.relations_in(pair.before.tree) if pair.before.tree else statement.relations
        for was in (schema.relations[oid] for oid in sorted(direct & schema.relations.keys())):
            inner = [oid for oid in self._below(was) if oid in self._replaced]
            if not statement.is_stored_resolved:
                now = self.delta.under_old_name(was)
            else:
                now = self.delta.relation_after(was.oid)
            # A stored query follows a renamed table, and never meets what took its name.
            inner = [
                oid
                for oid in inner
                if oid in self.delta.redefined or (oid == was.oid and now and now.oid != oid)
            ]
            if not (inner and now):
                continue
            entry = self._replaced[inner[0]]
            if not (
                self._has_same_rows(was, now, _used(pair.before.tree, was))
                and self._writes_alike(statement)
            ):
                reason = message(
                    "uses_replaced_relation", type=entry.object.type, name=entry.object.name
                )
                yield self.found("unknown", reason, entry)

    def _below(self, relation: Relation) -> list[int]:
        """Itself, and the relations that reading it reads."""
        relations, found = self.delta.before.relations, [relation.oid]
        for oid in found:
            if oid in relations and relations[oid].kind == "v":
                found += [used for used in relations[oid].uses_relations if used not in found]
        return found

    def _writes_alike(self, statement: Statement) -> bool:
        was, now = statement.pair.before.writes, statement.pair.after.writes
        return statement.is_stored_resolved or [(w.table, w.event) for w in was] == [
            (self.delta.old_ids.get(w.table), w.event) for w in now
        ]

    def _has_same_rows(self, was: Relation, now: Relation, names: list[str]) -> bool:
        before, after = self.change.before, self.change.after
        plan = plan_of(before, _reading(was, names))
        if plan and plan == plan_of(after, _reading(now, names), self.delta):
            return True
        # Other changes may alter the plan, and are judged by themselves on the old definition.
        redefined = (oid for oid in self._below(was) if oid in self.delta.redefined)
        return (
            was.is_view
            and all(
                self.keeps_its_query(
                    self.delta.before.relations[oid], names if oid == was.oid else None
                )
                for oid in redefined
            )
            and self.delta.new_ids.get(was.oid) == now.oid
        )

    def keeps_its_query(self, was: Relation, names: list[str] | None = None) -> bool:
        """Whether its old and its new definition give the same, after the migration."""
        now, after = self.delta.relation_after(was.oid), self.change.after
        tables = filter(None, map(self.delta.before.relations.get, was.uses_relations))
        reuses_a_name = any(
            t.attribute(a.name) for t in tables if t.is_table for a in self.delta.added_columns(t)
        )
        if not (now and now.is_view) or reuses_a_name:
            return False
        names = [column.name for column in was.attributes] if names is None else names
        plan = plan_of(after, _reading(was, names, by_definition=True))
        return bool(plan) and plan == plan_of(after, _reading(now, names, by_definition=True))


def _reading(relation: Relation, names: list[str], *, by_definition: bool = False) -> str:
    source = relation.quoted
    if relation.kind == "m" or by_definition:
        source = f"({(relation.definition or '').rstrip(';')}) v"
    return f"SELECT {', '.join(map(quote, names))} FROM {source}"


def _used(tree: Node | None, relation: Relation) -> list[str]:
    """The relation's columns that the statement depends on."""
    if tree is None:
        return [column.name for column in relation.attributes]
    unused = unused_outputs(tree, lambda _: True)
    idle = {id(node) for entry in walk(tree) if id(entry) in unused for node in walk(entry)}
    numbers = set()
    for node, scope in trees.scoped(tree):
        if node.tag == "VAR" and id(node) not in idle:
            entry, number, _ = trees.base_entry(node, scope)
            if entry.number("rtekind") == trees.RELATION and entry.number("relid") == relation.oid:
                numbers.add(number)
        elif node.tag == "QUERY" and (index := node.number("resultRelation")):
            written = node.items("rtable")[index - 1]
            if written.number("relid") == relation.oid:
                numbers.update(entry.number("resno") for entry in node.items("targetList"))
    return [a.name for a in relation.attributes if a.number in numbers or 0 in numbers]
