"""An enum's labels, and a domain's constraints and default."""

from collections.abc import Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tokens import literals
from rehearsal_pipeline.sql.tree import Node, walk

_LISTING_LABELS = ("enum_range", "enum_first", "enum_last")


class TypeRule(Rule):
    def claims(self, entry: Entry) -> bool:
        if not entry.is_on_lasting_object:
            return False
        if entry.object.type == "domain":
            return entry.kind in ("constraint", "definition")
        return entry.object.type == "enum" and entry.kind == "label"

    def harmful(self) -> list[Entry]:
        labels = (e for e in self.entries if e.kind == "label" and e.change != "added")
        others = (e for e in self.entries if e.kind != "label" and e.change in ("added", "altered"))
        return [*labels, *others]

    def seed(self, seeds: Seeds) -> None:
        seeds.types.update(entry.oid for entry in self.entries)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        nodes = list(walk(statement.pair.before.rewritten)) if self.entries else []
        names = self.delta.before.function_names
        for entry in (entry for entry in self.entries if entry.kind == "label"):
            calls = (n for n in nodes if names.get(trees.function_of(n)) in _LISTING_LABELS)
            if any(self._has(entry, trees.type_of(call)) for call in calls):
                reason = message("lists_other_labels", type=entry.object.name)
                yield self.found("changes", reason, entry)
        for entry in self.harmful():
            if entry.kind == "label":
                yield from self._of_lost_label(statement, nodes, entry)
            elif self._makes_a_value(statement, nodes, entry):
                reason = message("makes_value_of_domain", domain=entry.object.name)
                yield self.found("unknown", reason, entry)

    def _has(self, entry: Entry, type_oid: int) -> bool:
        """Whether values of that type are of the entry's, or have such values inside."""
        schema = self.delta.before
        found = schema.types.get(type_oid)
        if found is None or type_oid == entry.oid:
            return found is not None
        row = schema.relations.get(found.relation)
        inner = [column.type_oid for column in row.attributes] if row else [found.inner]
        return any(self._has(entry, oid) for oid in inner)

    def _of_lost_label(
        self, statement: Statement, nodes: list[Node], entry: Entry
    ) -> Iterator[Assessment]:
        before = statement.pair.before
        name, label = entry.object.name, entry.part_name

        def is_enum(node: Node) -> bool:
            return self._has(entry, trees.type_of(node))

        outputs = trees.outputs(before.tree) if before.tree else []
        if statement.output.to == "client" and any(is_enum(e.get("expr")) for e in outputs):
            # Whether a row with that label is among them is for a run to show.
            yield self.found("unknown", message("shows_lost_label", type=name, label=label), entry)
        if any(self._has(entry, oid) for oid in before.parameter_types):
            yield self.found(
                "unknown", message("may_send_lost_label", type=name, label=label), entry
            )
        for node in (node for node in nodes if node.tag in ("COERCEVIAIO", "FUNCEXPR", "AGGREF")):
            arguments = [a.get("expr") if a.tag == "TARGETENTRY" else a for a in node.children]
            if is_enum(node) != any(map(is_enum, arguments)) and trees.type_of(node) not in (
                16,
                20,
            ):
                is_named = entry.part_name in literals(before.sql)
                found = self.found(
                    "unknown", message("spells_lost_label", type=name, label=label), entry
                )
                yield replace(found, effect="changes") if is_named else found

    def _makes_a_value(self, statement: Statement, nodes: list[Node], entry: Entry) -> bool:
        """A value is checked when it is cast to the domain, as a write casts it."""
        casts = (node for node in nodes if node.tag == "COERCETODOMAIN")
        if any(self._has(entry, node.number("resulttype")) for node in casts):
            return True
        inserts = (row.table for row in statement.rows if row.is_insert)
        is_default = entry.kind == "definition"
        return is_default and any(a.type_oid == entry.oid for t in inserts for a in t.attributes)
