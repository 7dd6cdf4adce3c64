"""A trigger or a rule that a write sets off only before the migration, or only after it."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.impact.migration.new_code import Side, may_raise
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.migration.trigger_failures import possible_failures
from rehearsal_pipeline.impact.migration.written_values import default_of
from rehearsal_pipeline.impact.reach.branches import KnownFacts, can_run
from rehearsal_pipeline.impact.reach.consumers import Seeds
from rehearsal_pipeline.impact.reach.triggers import fired_by, trigger_facts, when_clause
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.trees import Write
from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.sandbox.schema import Trigger
from rehearsal_pipeline.sql.code.plpgsql import Fragment, Guard
from rehearsal_pipeline.sql.tokens import identifiers, tokenize

_FOR_EACH_ROW = 1  # in pg_trigger.tgtype
Firing = tuple[Trigger, Write]


class TriggerRule(Rule):
    def claims(self, entry: Entry) -> bool:
        return entry.is_on_lasting_object and entry.kind in ("trigger", "rule")

    def seed(self, seeds: Seeds) -> None:
        schema = self.delta.before
        pending = [oid for entry in self.entries for oid in schema.sharing_rows(entry.oid)]
        for oid in pending:  # a cascade fires them too
            keys = schema.relations[oid].foreign_keys
            pending += [key.parent for key in keys if key.cascades and key.parent not in pending]
        seeds.written.update(pending)

    def judge(self, statement: Statement) -> Iterator[Assessment]:
        if not (self.entries and statement.writes):
            return
        for entry in (e for e in self.entries if e.kind == "rule" and e.change != "renamed"):
            if entry.oid in statement.relations:
                reason = message("meets_other_rule", name=entry.part_name, table=entry.object.name)
                yield self.found("unknown", reason, entry)
        before, after = Side(self.change, is_after=False), Side(self.change, is_after=True)
        was = self._fired(before, statement.writes)
        now = self._fired(after, list(filter(None, map(self.change.write_after, statement.writes))))
        for side, own, others in ((before, was, now), (after, now, was)):
            for key, (trigger, cause) in own.items():
                if key not in others and (own_entry := self._entry_of(side, trigger)):
                    yield self._lone(side, trigger, cause, own_entry)
        orders = [
            [k for k, (t, _) in fired.items() if k in was and k in now and t.timing == "BEFORE"]
            for fired in (was, now)
        ]
        if orders[0] != orders[1]:
            yield self.found(
                "unknown", message("fires_in_other_order"), self.entries[0], if_runs_differ=True
            )

    def _fired(self, side: Side, writes: list[Write]) -> dict[Hashable, Firing]:
        """By what each trigger does, whatever it is called."""
        fired: dict[Hashable, Firing] = {}
        old_ids = self.delta.old_ids if side.is_after else {}
        for trigger, cause in (each for write in writes for each in fired_by(write, side.schema)):
            condition = when_clause(trigger)
            if (
                can_run(
                    [Guard(condition or "true")], self._known(side, trigger, cause), side.session
                )
                is False
            ):
                continue
            is_as_it_was = not self._entry_of(side, trigger)
            ids = (old_ids.get(oid, oid) for oid in (trigger.table, trigger.function))
            when = (
                trigger.timing,
                trigger.flags & _FOR_EACH_ROW,
                cause.event,
                "DEFERRED" in trigger.definition,
            )
            key = (
                *ids,
                when,
                tuple(trigger.arguments),
                trigger.name if is_as_it_was else condition,
            )
            fired[key] = trigger, cause
        return fired

    def _entry_of(self, side: Side, trigger: Trigger) -> Entry | None:
        table = self.delta.old_ids.get(trigger.table) if side.is_after else trigger.table
        for entry in (e for e in self.entries if e.kind == "trigger" and e.oid == table):
            label = entry.new_label if side.is_after else entry.label
            if label and tokenize(label)[-1].name == trigger.name:
                return entry
        return None

    def _known(self, side: Side, trigger: Trigger, cause: Write) -> KnownFacts:
        """The running release leaves a new column at its default, or as it is."""
        known, table = (
            trigger_facts(trigger, cause, side.schema),
            side.schema.relations[trigger.table],
        )
        new = side.own_columns(table) if side.is_after else set()
        if cause.event != "INSERT":
            return replace(known, untouched=known.untouched | new)
        empty = (
            a for a in table.attributes if a.name in new and default_of(a, side.schema).is_null
        )
        return replace(
            known, values=(*known.values, *((f"new.{a.name}", a.type, None) for a in empty))
        )

    def _lone(self, side: Side, trigger: Trigger, cause: Write, entry: Entry) -> Assessment:
        what = self._what_it_does(side, trigger, cause)
        if what.effect == "unaffected":
            return what
        name, table = trigger.name, entry.object.name
        reason = message("misses_trigger", trigger=name, table=table, what=what.reason)
        if side.is_after:
            reason = message("fires_new_trigger", trigger=name, table=table, what=what.reason)
        found = replace(what, reason=reason, cause=self.change.lines.of(entry))
        is_certain = cause.certain and not when_clause(trigger)
        return found if is_certain else found.as_unknown(message("doubt_path_not_taken"))

    def _what_it_does(self, side: Side, trigger: Trigger, cause: Write) -> Assessment:
        routine = side.schema.routines.get(trigger.function)
        code = side.code(routine) if routine else None
        if code is None or code.body is None or trigger.timing == "INSTEAD OF":
            return Assessment("unknown", message("calls_function", function=trigger.function_name))
        known = self._known(side, trigger, cause)
        fragments = [
            f for f in code.fragments if can_run(f.guards, known, side.session) is not False
        ]
        found = [*side.effects(code, fragments, trigger), UNAFFECTED]
        if side.is_after:
            found += possible_failures(side, code, fragments, trigger, cause)
        if side.is_after and may_raise(tokenize(code.text)):
            found.append(Assessment("unknown", message("may_raise_an_error")))
        if (
            trigger.timing == "BEFORE"
            and trigger.flags & _FOR_EACH_ROW
            and not _passes_the_row(fragments, cause)
        ):
            found.append(Assessment("unknown", message("may_skip_the_row")))
        return worst(found)


def _passes_the_row(fragments: list[Fragment], cause: Write) -> bool:
    row = "old" if cause.event == "DELETE" else "new"
    returned = [identifiers(fragment.text) for fragment in fragments if fragment.returned]
    return all(names in ({row}, {"coalesce", "new", "old"}) for names in returned)
