"""Everything that a change could reach, directly or through something else.

This errs towards too much: PostgreSQL judges each candidate afterwards. What is left out is not
evidence, so an edit to it is not drift.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from rehearsal_pipeline.impact.delta.column import Target
from rehearsal_pipeline.impact.delta.schema_delta import SchemaDelta
from rehearsal_pipeline.impact.reach.routines import TRIGGER_TYPE, Code, read_routine
from rehearsal_pipeline.impact.reach.subjects import Subject, subjects_of
from rehearsal_pipeline.impact.reach.triggers import fixed_variables
from rehearsal_pipeline.sandbox.schema import Relation, Routine, Trigger
from rehearsal_pipeline.sql.code import dynamic
from rehearsal_pipeline.sql.tokens import quoted_words, words

_WRITING = frozenset(
    {"insert", "update", "delete", "merge", "truncate", "copy", "reindex", "cluster"}
)
_NAME_CATALOGS = frozenset(
    """pg_attribute information_schema pg_stats pg_indexes pg_views pg_matviews pg_policies pg_rules
    pg_publication_tables pg_get_constraintdef pg_get_indexdef pg_get_viewdef pg_get_triggerdef
    pg_get_ruledef pg_get_expr has_column_privilege table_to_xml schema_to_xml database_to_xml
    col_description pg_description pg_describe_object pg_identify_object pg_constraint pg_index
    pg_identify_object_as_address pg_trigger pg_stats_ext pg_get_functiondef table_to_xmlschema
    schema_to_xmlschema database_to_xmlschema table_to_xml_and_xmlschema
    schema_to_xml_and_xmlschema database_to_xml_and_xmlschema
    """.split()  # noqa: SIM905
)
_OWN_TABLE = frozenset({"tg_table_name", "tg_relname", "tg_relid", "tg_argv"})
_RUN_SQL = frozenset(
    """query_to_xml query_to_xmlschema query_to_xml_and_xmlschema ts_stat crosstab crosstab2
    crosstab3 crosstab4""".split()  # noqa: SIM905
)


def lists_objects(text: str) -> bool:
    """Whether the text reads the system catalogs, which show every new object."""
    return bool(words(text) & _NAME_CATALOGS)


def looks_up_by_row(text: str, own_tables: set[str]) -> bool:
    """Whether a trigger's step may look up, in the system catalogs, a table that its row names."""
    named = words(text)
    is_own = named & (own_tables | _OWN_TABLE)
    return bool(named & _NAME_CATALOGS and named & {"new", "old"} and not is_own)


@dataclass
class Seeds:
    """Where a migration's reach starts, besides the columns that it changes."""

    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    routines: set[int] = field(default_factory=set)
    types: set[int] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # that a new object may capture
    everything: bool = False  # as with a new cast, which no text need name


class Reach:
    """The relations and functions through which SQL could meet the change.

    `read` has the relations on which any statement may be affected, `written` those on which only
    a write may be, and `routines` the functions. They are grown until nothing more is found.
    """

    def __init__(self, target: Target, delta: SchemaDelta, seeds: Seeds | None = None) -> None:
        self._seeds = seeds = seeds or Seeds()
        self.target, self.schema, self.delta = target, target.schema, delta
        self._code: dict[int, Code] = {}
        self._words = {
            oid: words(routine.source or routine.definition)
            for oid, routine in self.schema.routines.items()
        }
        for oid, named in self._words.items():
            if "execute" in named:  # it may put a name together from pieces
                named.update(*map(words, self.code(oid).commands))
        self._fired: defaultdict[int, set[str]] = defaultdict(set)  # dynamic SQL, by function
        for trigger in self.schema.triggers:
            if "execute" in self._words.get(trigger.function, ()):
                told = fixed_variables(trigger, self.schema.relations.get(trigger.table))
                self._fired[trigger.function].update(
                    self.code(trigger.function).commands_given(told)
                )
        self.read = {
            r.oid for r in self.schema.relations.values() if r.type_oid in target.containing_types
        }
        self.read |= {
            view.oid
            for view in self.schema.relations.values()
            if words(view.definition or "") & (_NAME_CATALOGS | _RUN_SQL)
        }
        self.read |= delta.relations | delta.lost_a_policy | {oid for oid, _ in delta.columns}
        # Where only a write sets off something that matters.
        self.written = {t.table for t in delta.triggers} | {a.table for a in delta.attachments}
        self.written |= {key.parent for _, key in delta.constraints if key.parent}
        # A trigger's arguments may name the table for a function that names none.
        names = {relation.name for relation in target.family}
        self.routines = {
            t.function for t in self.schema.triggers if any(words(a) & names for a in t.arguments)
        }
        self.routines |= delta.routines | {trigger.function for trigger in delta.triggers}
        self.derived: dict[str, str] = {}  # tables that a function builds, and that function
        self._indirect = set(seeds.types)  # the types and operators that lead to any of these
        self.read |= self.schema.relations.keys() if seeds.everything else seeds.read
        self.routines |= self.schema.routines.keys() if seeds.everything else seeds.routines
        self.written |= seeds.written
        self.read_names: set[str] = set()
        self.written_names: set[str] = set()
        size = None
        while size != self._size:
            size = self._size
            self._grow()
        family = {relation.oid for relation in target.family}
        # A trigger function on the table sees its rows, whatever its body names.
        self.routines |= {t.function for t in self.schema.triggers if t.table in family}
        self.routines &= self.schema.routines.keys()

    @property
    def changed_tables(self) -> list[Relation]:
        """Where the reach starts: a column's table with its partitions, or a migration's tables."""
        seeded = sorted((self._seeds.read | self._seeds.written) & self.schema.relations.keys())
        return self.target.family or [self.schema.relations[oid] for oid in seeded]

    @property
    def _size(self) -> int:
        return sum(map(len, (self.read, self.written, self.routines, self.derived, self._indirect)))

    def code(self, oid: int) -> Code:
        if oid not in self._code:
            self._code[oid] = read_routine(self.schema.routines[oid], self.target)
        return self._code[oid]

    @cached_property
    def reached_routines(self) -> list[Routine]:
        return [
            routine for routine in self.schema.routines.values() if routine.oid in self.routines
        ]

    def may_run(self, routine: Routine) -> list[Routine]:
        """The function, and all that it may call or fire by name, in reach or not."""
        routines = self.schema.routines
        oids = {routine.oid}
        pending = [routine.oid]
        while pending:
            named = self._words[pending.pop()]
            called = {oid for name in named for oid in self._run_by_name.get(name, ())}
            pending += [oid for oid in called - oids if oid in routines]
            oids.update(called)
        return [routines[oid] for oid in oids if oid in routines]

    @cached_property
    def _run_by_name(self) -> dict[str, list[int]]:
        """The functions that a mention of each function, table or view may run."""
        functions = defaultdict(list)
        for routine in self.schema.routines.values():
            functions[routine.name].append(routine.oid)
        for relation in self.schema.relations.values():
            functions[relation.name] += relation.uses_functions
        for trigger in self.schema.triggers:
            if table := self.schema.relations.get(trigger.table):
                functions[table.name].append(trigger.function)
        return functions

    def only_through_arguments(self, routine: Routine) -> bool:
        """Whether the function takes any row, and reaches the table in no other way."""
        named = self._words[routine.oid] - {routine.name}
        return routine.takes_any_row and not (self.is_named_in(named) or "execute" in named)

    def is_named_in(self, named: set[str]) -> bool:
        return bool(named & self.read_names or (named & self.written_names and named & _WRITING))

    def reaches_query(
        self, sql: str, named: set[str] | None = None, *, catalogs: bool = True
    ) -> bool:
        """`named` are the words of `sql`, if they are at hand."""
        named = words(sql) if named is None else named
        return (
            self._seeds.everything
            or self.is_named_in(named)
            or any(name in sql for name in self._operators)
            or bool(catalogs and named & _NAME_CATALOGS)
            or bool(named & _RUN_SQL)
            or bool("execute" in named and "do" in named)
        )

    @property
    def _operators(self) -> list[str]:
        return [name for name, used in self.schema.operators.items() if self.routines & set(used)]

    def _follow_uses(self) -> None:
        """One step along what PostgreSQL has recorded, which no text need spell out."""
        schema = self.schema
        self._indirect.update(schema.relations[oid].type_oid for oid in self.read)
        reached = self.read | self.routines | self._indirect
        for uses in (schema.uses, schema.may_use):
            for oid in (oid for oid, used in uses.items() if not reached.isdisjoint(used)):
                if oid in schema.function_names:
                    self.routines.add(oid)
                elif oid not in schema.relations:
                    self._indirect.add(oid)
                elif uses is schema.uses:
                    self.read.add(oid)
                else:
                    self.written.update(schema.descendants(oid))

    def _grow(self) -> None:
        schema = self.schema
        self._follow_uses()
        self.read_names = {schema.relations[oid].name for oid in self.read} | self._seeds.names
        self.read_names |= {schema.function_names[oid] for oid in self.routines}
        self.read_names |= {schema.types[oid].name for oid in self._indirect & schema.types.keys()}
        for oid in self.routines & schema.routines.keys():
            if "create" in self._words[oid]:
                self.derived |= dict.fromkeys(
                    self.code(oid).creates, schema.routines[oid].qualified
                )
        self.read_names |= self.derived.keys() | {
            attached.name for attached in self.delta.attachments if attached.kind == "index"
        }
        self.written_names = {schema.relations[oid].name for oid in self.written}
        operators = self._operators
        for oid, routine in schema.routines.items():
            if oid not in self.routines and (
                self._is_reached(routine) or any(name in routine.source for name in operators)
            ):
                self.routines.add(oid)
        guarded = {t.table for t in schema.triggers}
        for relation in schema.relations.values():
            if self.read & {*relation.uses_relations} or self.routines & {*relation.uses_functions}:
                (self.read if relation.is_view else self.written).add(relation.oid)
            if self.written & {*relation.uses_relations}:
                self.written.add(relation.oid)
            if relation.oid in self.read or relation.oid in self.written:
                self.written.update(relation.parents)
                if relation.oid in guarded or relation.oid in self.written:
                    for key in (key for key in relation.foreign_keys if key.cascades):
                        self.written.update(schema.descendants(key.parent))
        # TRUNCATE ... CASCADE follows every foreign key.
        emptied = [t.table for t in schema.triggers if "TRUNCATE" in t.events and self._calls(t)]
        for table in (schema.relations[oid] for oid in emptied if oid in schema.relations):
            emptied += {key.parent for key in table.foreign_keys}.difference(emptied)
        self.written.update(emptied)
        self.written &= schema.relations.keys()

    def _calls(self, trigger: Trigger) -> set[int]:
        return self.routines & self.schema.called_by([trigger.function, *trigger.condition_uses])

    def _is_reached(self, routine: Routine) -> bool:
        named, target = self._words[routine.oid], self.target
        types = {routine.returns, *(argument.type_oid for argument in routine.arguments)}
        if self.is_named_in(named) or types & target.containing_types:
            return True
        if routine.takes_any_row and target.old in named:
            return True
        commands = self.code(routine.oid).commands if "execute" in named else []
        if named & _RUN_SQL or any(map(dynamic.is_unknown, commands)):
            return True
        if routine.returns == TRIGGER_TYPE and target.old not in named:
            return self._looks_beyond_its_table(routine)
        if named & _NAME_CATALOGS or any(map(dynamic.is_open, commands)):
            return True
        return "execute" in named and target.old in quoted_words(routine.source)

    def _looks_beyond_its_table(self, trigger_function: Routine) -> bool:
        oid, relations = trigger_function.oid, self.schema.relations
        if self._words[oid] & _NAME_CATALOGS:
            tables = (t.table for t in self.schema.triggers if t.function == oid)
            own = {relations[table].name for table in tables if table in relations}
            lookups = [step.text for step in self.code(oid).fragments if lists_objects(step.text)]
            is_open = any(words(text).isdisjoint(self.schema.relation_names) for text in lookups)
            if any(looks_up_by_row(text, own) for text in lookups) or (
                is_open and not self._words[oid] & (own | _OWN_TABLE)
            ):
                return True
        reached = [relations[table] for table in (self.read | self.written) & relations.keys()]
        return any(
            self.is_named_in(words(command))
            or (
                dynamic.is_open(command)
                and any(dynamic.may_aim_at(command, r.schema, r.name) for r in reached)
            )
            for command in self._fired[oid]
        )

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """The consumers inside the database, by their ids."""
        triggers = list(filter(self.includes, self.schema.triggers))
        return subjects_of(self.target, self.delta, self.read, self.routines, triggers)

    def includes(self, trigger: Trigger) -> bool:
        on_table = any(trigger.table == relation.oid for relation in self.target.family)
        reached = trigger.table in self.written and bool(self._calls(trigger))
        return (on_table or reached) and not trigger.inherited

    def triggers_of(self, routine: Routine) -> list[Trigger]:
        """The triggers in reach that run this function. Those on the changed table come first."""
        triggers = [
            t for t in self.schema.triggers if t.function == routine.oid and self.includes(t)
        ]
        return sorted(triggers, key=lambda trigger: trigger.table != self.target.table.oid)

    def used_by(self, text: str) -> list[Routine]:
        """The reached functions that this text may call or fire, at any depth."""
        named = words(text)
        used: list[Routine] = []

        def fires(trigger: Trigger) -> bool:
            verbs = {event.lower() for event in trigger.events} | {"merge", "stdin"}
            return self.schema.relations[trigger.table].name in named and bool(verbs & named)

        while more := [
            routine
            for routine in self.reached_routines
            if routine not in used
            and (routine.name in named or any(map(fires, self.triggers_of(routine))))
        ]:
            used += more
            named.update(*(self._words[routine.oid] for routine in more))
        return used

    def tables_named_in(self, texts: list[str]) -> list[Relation]:
        """The tables that these texts, and what they use, could read or write."""
        schema = self.schema
        named = {word for text in texts for word in words(text)}
        chosen = {relation.oid for relation in self.target.family} | self.written
        size = None
        while size != len(chosen) + len(named):
            size = len(chosen) + len(named)
            for oid, routine in schema.routines.items():
                if routine.name in named:
                    named |= self._words[oid]
            for relation in schema.relations.values():
                if relation.name in named or relation.oid in chosen:
                    parents = (key.parent for key in relation.foreign_keys)
                    chosen |= {relation.oid, *relation.uses_relations, *parents}
                    chosen.update(schema.children.get(relation.oid, []))
        return [relation for relation in schema.relations.values() if relation.oid in chosen]
