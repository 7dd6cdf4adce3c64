"""Objects that come, go or get another name, and the parts that no statement can notice.

PostgreSQL itself shows a name that fails or finds something else. This rule adds the names that
are data: those in strings, and the one that a trigger function is told.
"""

from collections.abc import Iterator

from rehearsal_pipeline.impact.delta.entries import Entry, name_in
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement, seed_object
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sql.tokens import identifiers, quoted_words
from rehearsal_pipeline.sql.tree import walk

_UNNOTICED = ("comment", "statistics")
_NAMED_PARTS = ("constraint", "index", "policy", "rule")
_CAPTURING = ("cast", "operator")  # new ones may be chosen without being named
_WITHOUT_EFFECT = ("default acl", "publication")  # on statements
_TAKING_NAMES = ("pg_", "to_reg", "has_", "reg", "query_to", "table_to", "ts_", "crosstab")
_REGCLASS = 2205


class NameRule(Rule):
    def claims(self, entry: Entry) -> bool:
        if not entry.is_on_lasting_object or entry.kind in _UNNOTICED:
            return True
        if entry.object.type in _WITHOUT_EFFECT:
            return True
        if entry.kind in ("options", "replica_identity"):
            return entry.object.type != "view"
        if entry.kind == "kind":  # made again, or logged and unlogged
            return True
        return entry.change == "renamed" and entry.kind in _NAMED_PARTS

    def harmful(self) -> list[Entry]:
        return [entry for entry in self.entries if self._loses_its_name(entry)]

    def _loses_its_name(self, entry: Entry) -> bool:
        if entry.kind == "kind":
            return entry.change in ("dropped", "renamed")
        return entry.change == "renamed" and entry.kind in ("constraint", "index")

    def seed(self, seeds: Seeds) -> None:
        for entry in self.entries:
            if entry.object.type in _WITHOUT_EFFECT:
                seeds.written.update(self._published(entry))
            elif entry.kind == "kind" and entry.old is None:
                seeds.names.add(_name_of(entry))
                seeds.everything |= entry.object.type in _CAPTURING
            elif self._loses_its_name(entry) or (
                entry.kind == "kind" and entry.change == "altered"
            ):
                seed_object(seeds, entry, self.change)
                seeds.names.add(_name_of(entry))
            elif entry.kind == "replica_identity" and entry.old:
                seeds.written.add(entry.oid)

    def _published(self, entry: Entry) -> list[int]:
        """A published table without a replica identity refuses updates, which a trial shows."""
        if entry.kind != "member" or entry.after is None:
            return []
        return [r.oid for r in self.delta.before.relations.values() if r.name == entry.part_name]

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        before, builder = statement.pair.before, statement.output.scope_builder
        quoted = quoted_words(before.sql)
        for entry in self.harmful():
            name = _name_of(entry)
            if (
                builder
                and builder.table
                and builder.table.oid == entry.oid
                and entry.kind == "kind"
            ):
                told = identifiers(before.sql) & {"tg_table_name", "tg_relname", "tg_table_schema"}
                if told and entry.new:
                    reason = message(
                        "is_told_other_table", old=entry.object.name, new=entry.new.name
                    )
                    yield self.found("unknown", reason, entry)
            if name in quoted and not self._is_still_there(entry) and self._takes_names(statement):
                yield self.found("unknown", message("has_name_in_string", name=name), entry)

    def _is_still_there(self, entry: Entry) -> bool:
        was = self.delta.before.relations.get(entry.oid) if entry.kind == "kind" else None
        return bool(was and self.delta.after.named(was.schema, was.name))

    def _takes_names(self, statement: Statement) -> bool:
        """Whether a string may be looked up as a name, or compared with one from an error."""
        builder = statement.output.scope_builder
        if builder and identifiers(builder.code.text) & {
            "constraint_name",
            "sqlerrm",
            "table_name",
        }:
            return True
        names = self.delta.before.function_names
        return any(
            names.get(trees.function_of(node), "").startswith(_TAKING_NAMES)
            or (node.tag != "CONST" and trees.type_of(node) == _REGCLASS and node.children)
            for node in walk(statement.pair.before.tree)
        )


def _name_of(entry: Entry) -> str:
    if entry.kind != "kind":
        return entry.part_name
    return name_in(f"the {entry.object.key.partition('(')[0]}")
