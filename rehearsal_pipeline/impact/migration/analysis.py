"""Judge a statement, and the code that it sets off, against all that a migration changes."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cached_property

from rehearsal_pipeline.impact.delta.entries import Entry, name_in
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.migration.change import Change
from rehearsal_pipeline.impact.migration.replaced_code import Replacement, compare_code
from rehearsal_pipeline.impact.migration.rules.base import Rule, Statement
from rehearsal_pipeline.impact.migration.structure import Structure
from rehearsal_pipeline.impact.reach.branches import KnownFacts
from rehearsal_pipeline.impact.reach.consumers import Reach
from rehearsal_pipeline.impact.reach.outputs import OutputTarget
from rehearsal_pipeline.impact.reach.routines import Code, ScopeBuilder
from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.assessment import UNAFFECTED, Assessment, worst
from rehearsal_pipeline.impact.resolve.resolution import Context, Pair, Resolution, resolve
from rehearsal_pipeline.impact.static.calls import CallAnalysis
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Routine, Trigger
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.code.plpgsql import Fragment
from rehearsal_pipeline.sql.sqlstates import UNDEFINED_COLUMN, UNDEFINED_TABLE
from rehearsal_pipeline.sql.tokens import words

# They say that something could not be read, which matters only if the migration takes something.
_UNREAD = ("builds_sql", "body_is_unreadable", "reads_column_name_from_error")


@dataclass(frozen=True)
class AfterColumns:
    """A database with only the changes to existing columns, which are judged by themselves."""

    session: Session
    remade: SchemaDelta
    made_up_for: Set[str]  # the statements for which the rest of the migration undoes those


@dataclass
class _ReplacedPair(Pair):
    """A statement of a function's old body, and its counterpart in the new one."""


class MigrationAnalysis(CallAnalysis):
    def __init__(
        self, change: Change, reach: Reach, rules: list[Rule], columns: AfterColumns | None
    ) -> None:
        super().__init__(reach, change.before, change.after, change.delta.losses, None)
        self.change, self._rules, self._columns = change, rules, columns
        self._structure = Structure(change)
        self._replacements: dict[object, Replacement] = {}
        self.only_adds = not any(rule.harmful() for rule in rules)

    def pair(self, sql: str, context: Context, *, bound: bool = False) -> Pair:
        before = resolve(self.before, sql, context)
        if bound:
            return Pair(context, before, before)
        return Pair(context, before, resolve(self.after, sql, self._with_new_names(context)))

    def _with_new_names(self, context: Context) -> Context:
        """A function's arguments and a trigger's rows keep their types through a rename."""
        if context.frame is None or not self._renamed_types:
            return context
        opening, prelude = context.frame.opening, context.prelude
        for old, new in self._renamed_types.items():
            declared = rf'("(?:new|old|\$\d+)" ){re.escape(old)}(?=[;\[])'
            opening = re.sub(declared, lambda found, new=new: found[1] + new, opening)  # type: ignore[misc]
            prelude = tuple(sql.replace(f"(LIKE {old})", f"(LIKE {new})") for sql in prelude)
        return replace(context, frame=replace(context.frame, opening=opening), prelude=prelude)

    @cached_property
    def _renamed_types(self) -> dict[str, str]:
        names, relations = {}, self.schema.relations
        for entry in self.change.delta.on_lasting("kind"):
            if entry.change == "renamed" and entry.old and entry.new:
                names[entry.old.key] = entry.new.key
                if entry.oid in relations:
                    names[relations[entry.oid].quoted] = entry.new.key
        return names

    def own(
        self,
        pair: Pair,
        *,
        labels: bool,
        flow: OutputTarget | None = None,
        in_records: bool = False,
    ) -> Assessment:
        before, after = pair.before, pair.after
        if after.failure and before.failure and self._misses_what_is_added(before.failure):
            return Assessment(reason=message("is_of_a_later_release"))
        if after.failure and after.failure != before.failure:
            broken = super().own(pair, labels=labels)
            return replace(broken, cause=self._cause(pair, after.failure.message))
        if before.failure:
            return self._fails_before(pair)
        flow = flow or OutputTarget("client" if labels else "text")
        statement = Statement(self.change, pair, flow, in_records)
        found = [each for rule in self._rules for each in rule.judge(statement)]
        is_reworded = isinstance(pair, _ReplacedPair) and before.sql != after.sql
        if before.tree and after.tree and after is not before and not is_reworded:
            structure = self._compared(pair, flow)
            if structure.effect != "unaffected":
                named = structure.reason.canonical().decode() if structure.reason else ""
                structure = replace(structure, cause=self._cause(pair, named))
            found.append(structure)
        return worst(found)

    def _misses_what_is_added(self, failure: Failure) -> bool:
        """Then production lacks it too, so the running release cannot be using the statement."""
        kind = {UNDEFINED_TABLE: "kind", UNDEFINED_COLUMN: "column"}.get(failure.sqlstate)
        missing = re.fullmatch(
            r'\w+ "?(?:[^" ]+\.)?([^". ]+)"?(?: of .*)? does not exist', failure.message
        )
        added = (e for e in self.change.delta.entries if e.kind == kind and e.change == "added")
        if kind == "column":
            added = (entry for entry in added if entry.is_on_lasting_object)
        names = {entry.part_name or name_in(f"the {entry.object.key}") for entry in added}
        return bool(missing and missing[1] in names)

    def _fails_before(self, pair: Pair) -> Assessment:
        if not pair.after.failure:
            return Assessment(reason=message("already_fits"))
        added = {e.part_name for e in self.change.delta.on_lasting("column") if e.change == "added"}
        if self.only_adds and words(pair.before.sql).isdisjoint(added):
            return UNAFFECTED
        assert pair.before.failure
        if not self.reach.reaches_query(pair.before.sql) and pair.context.frame is None:
            return self._unresolved(pair)
        if pair.context.frame and not self.reach.reaches_query(pair.before.sql):
            return UNAFFECTED
        return self.unresolved(pair.before.failure, pair.before.sql, pair.context)

    def _compared(self, pair: Pair, flow: OutputTarget) -> Assessment:
        columns = self._columns
        if columns and pair.before.sql not in columns.made_up_for:
            base = resolve(columns.session, pair.before.sql, pair.context)
            if base.tree and not base.failure:
                return self._structure.judge(replace(pair, before=base), flow, columns.remade)
        return self._structure.judge(pair, flow, SchemaDelta())

    def _cause(self, pair: Pair, text: str) -> int | None:
        """The line behind the entry that the text names, or else one on the statement's tables."""
        named = set(re.findall(r"[\w$]+", text))
        used = trees.relations_in(pair.before.rewritten)

        def fit(entry: Entry) -> tuple[bool, bool, bool]:
            name = entry.part_name or name_in(f"the {entry.object.key.partition('(')[0]}")
            is_named = name in named or name_in(entry.new_label) in named
            return is_named, entry.oid in used, entry.kind in ("kind", "column")

        best = max(self.change.delta.entries, key=fit, default=None)
        return self.change.lines.of(best) if best and any(fit(best)[:2]) else None

    def trigger(self, trigger: Trigger, known: KnownFacts, *, entered: bool = True) -> Assessment:
        """One that is dropped or disabled is the trigger rule's to judge."""
        if self._trigger_after(trigger) is None:
            return UNAFFECTED
        return super().trigger(trigger, known, entered=entered)

    def _trigger_after(self, trigger: Trigger) -> Trigger | None:
        delta = self.change.delta
        place = (
            delta.new_ids.get(trigger.table),
            delta.new_ids.get(trigger.function, trigger.function),
        )
        same = (t for t in delta.after.triggers if (t.table, t.function) == place and t.enabled)
        return max(same, key=lambda other: other.name == trigger.name, default=None)

    def call(
        self,
        routine: Routine,
        known: KnownFacts,
        trigger: Trigger | None = None,
        *,
        entered: bool = True,
    ) -> Assessment:
        delta = self.change.delta
        if routine.oid in delta.dropped:  # its callers fail by themselves, or find another
            return UNAFFECTED
        own = super().call(routine, known, trigger, entered=entered)
        if routine.oid not in delta.redefined:
            return own
        replaced = self._replacement(self.reach.code(routine.oid), trigger).assessment
        if replaced.effect == "unaffected":
            return own
        entry = next(e for e in delta.on_lasting("definition", "settings") if e.oid == routine.oid)
        reason = message("is_replaced", what=replaced.reason)
        return worst([replace(replaced, reason=reason, cause=self.change.lines.of(entry)), own])

    def _replacement(self, code: Code, trigger: Trigger | None) -> Replacement:
        key = code, trigger and (trigger.table, trigger.name)
        if key not in self._replacements:
            after = self._trigger_after(trigger) if trigger else None
            triggers = (trigger, after) if trigger and after else None
            self._replacements[key] = compare_code(self.change, code, triggers)
        return self._replacements[key]

    def code(
        self, code: Code, known: KnownFacts, trigger: Trigger | None = None, *, entered: bool
    ) -> Assessment:
        found = super().code(code, known, trigger, entered=entered)
        is_unread = found.reason is not None and found.reason.code in _UNREAD
        return UNAFFECTED if is_unread and self.only_adds else found

    def _unread(
        self, fragment: Fragment, scope_builder: ScopeBuilder, known: KnownFacts
    ) -> Assessment:
        return UNAFFECTED if self.only_adds else super()._unread(fragment, scope_builder, known)

    def fragment_pairs(
        self, fragment: Fragment, scope_builder: ScopeBuilder, known: KnownFacts
    ) -> Iterator[tuple[Pair, Message | None]]:
        pairs = super().fragment_pairs(fragment, scope_builder, known)
        routine = scope_builder.code.routine
        if (
            not routine
            or routine.oid not in self.change.delta.redefined
            or fragment.kind == "dynamic"
        ):
            return pairs
        replacement = self._replacement(scope_builder.code, scope_builder.trigger)
        counterpart: Resolution | None = replacement.counterparts.get(fragment)
        if counterpart is None:  # it is gone, and the comparison of the bodies has judged that
            return iter(())
        return ((_ReplacedPair(p.context, p.before, counterpart), doubt) for p, doubt in pairs)
