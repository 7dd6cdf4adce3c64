"""A new foreign key, against writes to the table that has it and to the one that it refers to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rehearsal_pipeline.impact.delta.delta import key_actions
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.delta.implied import earlier_key
from rehearsal_pipeline.impact.delta.restrictions import restrictions_of
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.migration.written_values import default_of
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.resolve.assessment import Assessment
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Constraint, Relation
from rehearsal_pipeline.sandbox.session import Failure
from rehearsal_pipeline.sql.sqlstates import FEATURE_NOT_SUPPORTED

_DEFERRED = "INITIALLY DEFERRED"


@dataclass(frozen=True)
class _NewKey:
    entry: Entry
    table: Relation  # after the migration
    key: Constraint
    has_old_children: bool  # rows that the running release knows may be referred to
    earlier: Constraint | None = None  # the key whose actions it only adds to


class ForeignKeyRule(Rule):
    def claims(self, entry: Entry) -> bool:
        texts = (part.text for part in (entry.before, entry.after) if part)
        return entry.kind == "constraint" and any(t.startswith("FOREIGN KEY") for t in texts)

    @cached_property
    def _keys(self) -> list[_NewKey]:
        keys = []
        for restriction in restrictions_of(self.delta, self.change.after) if self.entries else ():
            if (key := restriction.key) and not self.change.synced.is_twin(restriction):
                earlier = earlier_key(restriction, self.delta)
                is_sooner = (
                    earlier and _DEFERRED in earlier.definition and _DEFERRED not in key.definition
                )
                if is_sooner or not earlier:
                    has_children = self._may_be_filled(restriction.after, key)
                    keys.append(_NewKey(restriction.entry, restriction.after, key, has_children))
                elif key_actions(key).keys() - key_actions(earlier).keys():
                    keys.append(_NewKey(restriction.entry, restriction.after, key, True, earlier))
        for entry in (entry for entry in self.entries if entry.old is None):
            table = self.delta.after.relations[entry.object.oid]
            key = next((key for key in table.foreign_keys if key.name == entry.part_name), None)
            if key:
                keys.append(_NewKey(entry, table, key, self.change.fills(table)))
        return keys

    def _may_be_filled(self, table: Relation, key: Constraint) -> bool:
        """A new column stays NULL for the running release, unless something fills it."""
        is_written = self.delta.old_ids[table.oid] in self.change.written
        return all(
            is_written
            or self.delta.column_before(table, column)
            or not default_of(column, self.delta.after).is_null
            for column in table.numbered(key.columns)
        )

    def harmful(self) -> list[Entry]:
        lost = [entry for entry in self.entries if entry.before and entry.new and not entry.after]
        return [*lost, *(new.entry for new in self._keys if new.has_old_children)]

    def seed(self, seeds: Seeds) -> None:
        for new in self._keys:
            tables = (new.table.oid, new.key.parent) if new.has_old_children else ()
            for was in filter(None, map(self.delta.relation_before, tables)):
                seeds.written.update(self.delta.before.sharing_rows(was.oid))
        seeds.written.update(entry.oid for entry in self.entries if entry.before and entry.new)
        if any(self.delta.relation_before(new.key.parent) for new in self._keys):
            seeds.names.add("truncate")  # which any key refuses, with or without rows
        # A delete may come to these tables by way of their own keys.
        pending = list(seeds.written) if self._keys else []
        for oid in pending:
            keys = self.delta.before.relations[oid].foreign_keys
            pending += [key.parent for key in keys if key.cascades and key.parent not in pending]
        seeds.written.update(pending)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        for new in self._keys:
            if not new.earlier:
                yield from self._of_children(statement, new)
                yield from self._of_truncate(statement, new)
            writes = map(self.change.write_after, statement.writes) if new.has_old_children else ()
            for write in filter(None, writes):
                yield from self._of_parents(write, new)

    def _of_children(self, statement: Statement, new: _NewKey) -> Iterator[Assessment]:
        family = self.delta.after.sharing_rows(new.table.oid)
        names = [column.name for column in new.table.numbered(new.key.columns)]
        is_new_partition = new.entry.old is None
        for row in (row for row in statement.rows if row.table.oid in family):
            values = [row.values[name] for name in names if name in row.values]
            if values and not is_new_partition and not any(value.is_null for value in values):
                reason = message(
                    "writes_refused_row",
                    kind="foreign_key",
                    name=new.key.name,
                    table=new.entry.object.name,
                    is_certain=False,
                    is_old_row=False,
                    is_skipped=False,
                )
                # A default or a trigger gives every row the same kind of key, so a run shows it.
                is_ours = all(value.is_default or value.by_trigger for value in values)
                yield self.found("unknown", reason, new.entry, if_runs_differ=is_ours)

    def _of_truncate(self, statement: Statement, new: _NewKey) -> Iterator[Assessment]:
        writes = filter(None, map(self.change.write_after, statement.writes))
        emptied = {w.table for w in writes if w.event == "TRUNCATE" and not w.cascades}
        if new.key.parent in emptied and new.table.oid not in emptied:
            reason = message("truncates_new_parent", name=new.key.name, table=new.table.qualified)
            line = self.change.lines.of(new.entry)
            yield Assessment("breaks", reason, Failure(FEATURE_NOT_SUPPORTED), cause=line)

    def _of_parents(self, write: Write, new: _NewKey) -> Iterator[Assessment]:
        key = new.key
        if key.parent not in self.delta.after.sharing_rows(write.table) or write.event == "INSERT":
            return
        spares_key = write.columns is not None and write.columns.isdisjoint(key.parent_columns)
        if write.event == "UPDATE" and spares_key:
            return
        action = key_actions(key).get(write.event)
        if new.earlier:
            if action and write.event not in key_actions(new.earlier):
                reason = message(
                    "is_no_longer_refused", name=key.name, table=new.table.qualified, action=action
                )
                yield self.found("unknown", reason, new.entry)
            return
        on_new_columns = not any(
            self.delta.column_before(new.table, c) for c in new.table.numbered(key.columns)
        )
        deletes_children = action == "CASCADE" and write.event != "UPDATE"
        is_new_data = new.entry.old is None or (on_new_columns and not deletes_children)
        if action and is_new_data:  # it only follows in what the running release does not know
            return
        reason = message(
            "parent_has_new_children", name=key.name, table=new.table.qualified, action=action
        )
        yield self.found("unknown", reason, new.entry)
