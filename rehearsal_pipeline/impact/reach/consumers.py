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
from rehearsal_pipeline.impact.reach.triggers import fixed_variables
from rehearsal_pipeline.model.records.evidence import Consumer
from rehearsal_pipeline.sandbox.schema import Attachment, Relation, Routine, Trigger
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
    found = words(text)
    is_own = found & (own_tables | _OWN_TABLE)
    return bool(found & _NAME_CATALOGS and found & {"new", "old"} and not is_own)


@dataclass
class Subject:
    """A consumer inside the database, with the objects behind it."""

    consumer: Consumer
    view: Relation | None = None
    routines: list[Routine] = field(default_factory=list)  # overloads share an id
    trigger: Trigger | None = None
    attachment: Attachment | None = None
    parts: list[Routine] = field(default_factory=list)  # of an aggregate


class Reach:
    def __init__(self, target: Target, gone: SchemaDelta) -> None:
        self.target, self.schema, self.gone = target, target.schema, gone
        self._code: dict[int, Code] = {}
        self._words = {
            oid: words(routine.source or routine.definition)
            for oid, routine in self.schema.routines.items()
        }
        for oid, found in self._words.items():
            if "execute" in found:  # it may put a name together from pieces
                found.update(*map(words, self.code(oid).commands))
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
        self.read |= gone.relations | gone.lost_a_policy | {oid for oid, _ in gone.columns}
        # Where only a write sets off something that matters.
        self.written = {t.table for t in gone.triggers} | {a.table for a in gone.attachments}
        self.written |= {key.parent for _, key in gone.constraints if key.parent}
        # A trigger's arguments may name the table for a function that names none.
        names = {relation.name for relation in target.family}
        self.routines = {
            t.function for t in self.schema.triggers if any(words(a) & names for a in t.arguments)
        }
        self.routines |= gone.routines | {trigger.function for trigger in gone.triggers}
        self.derived: dict[str, str] = {}  # tables that a function builds, and that function
        self._indirect: set[int] = set()  # the types and operators that lead to any of these
        self.read_names: set[str] = set()
        self.written_names: set[str] = set()
        size = -1
        while size != (size := self._size):
            self._grow()
        family = {relation.oid for relation in target.family}
        # A trigger function on the table sees its rows, whatever its body names.
        self.routines |= {t.function for t in self.schema.triggers if t.table in family}
        self.routines &= self.schema.routines.keys()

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

    def only_through_arguments(self, routine: Routine) -> bool:
        found = self._words[routine.oid] - {routine.name}
        return routine.takes_any_row and not (self.is_named_in(found) or "execute" in found)

    def is_named_in(self, found: set[str]) -> bool:
        return bool(found & self.read_names or (found & self.written_names and found & _WRITING))

    def reaches_query(
        self, sql: str, found: set[str] | None = None, *, catalogs: bool = True
    ) -> bool:
        """`found`: its words, if they are at hand."""
        found = words(sql) if found is None else found
        return (
            self.is_named_in(found)
            or any(name in sql for name in self._operators)
            or bool(catalogs and found & _NAME_CATALOGS)
            or bool(found & _RUN_SQL)
            or bool("execute" in found and "do" in found)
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
        self.read_names = {schema.relations[oid].name for oid in self.read}
        self.read_names |= {schema.function_names[oid] for oid in self.routines}
        self.read_names |= {schema.types[oid].name for oid in self._indirect & schema.types.keys()}
        for oid in self.routines & schema.routines.keys():
            if "create" in self._words[oid]:
                self.derived |= dict.fromkeys(
                    self.code(oid).creates, schema.routines[oid].qualified
                )
        self.read_names |= self.derived.keys() | {
            found.name for found in self.gone.attachments if found.kind == "index"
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
        found, target = self._words[routine.oid], self.target
        types = {routine.returns, *(argument.type_oid for argument in routine.arguments)}
        if self.is_named_in(found) or types & target.containing_types:
            return True
        if routine.takes_any_row and target.old in found:
            return True
        commands = self.code(routine.oid).commands if "execute" in found else []
        if found & _RUN_SQL or any(map(dynamic.is_unknown, commands)):
            return True
        if routine.returns == TRIGGER_TYPE and target.old not in found:
            return self._looks_beyond_its_table(routine)
        if found & _NAME_CATALOGS or any(map(dynamic.is_open, commands)):
            return True
        return "execute" in found and target.old in quoted_words(routine.source)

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
        found = [*self._views(), *self._functions(), *self._triggers(), *self._attachments()]
        if len(self.target.family) > 1:
            # One entry for all, so that tomorrow's partition is not drift.
            found.append(Subject(_consumer("partition", self.target.table.qualified, "")))
        theirs = (
            s
            for s in found
            if s.consumer.name.rpartition(".")[2] not in self.target.added_by_expand or s.view
        )
        return {subject.consumer.id: subject for subject in theirs}

    def _views(self) -> list[Subject]:
        views = (r for r in self.schema.relations.values() if r.oid in self.read and r.is_view)
        return [
            Subject(
                Consumer(
                    id=f"view:{view.qualified}",
                    kind="view" if view.kind == "v" else "materialized_view",
                    origin="database",
                    name=view.qualified,
                    definition=view.definition or "",
                ),
                view=view,
            )
            for view in views
        ]

    def _functions(self) -> list[Subject]:
        overloads: dict[str, list[Routine]] = {}
        for routine in self.schema.routines.values():
            if routine.oid in self.routines:
                overloads.setdefault(routine.qualified, []).append(routine)
        found = {
            name: Subject(
                _consumer("function", name, ";\n".join(r.definition for r in same)), None, same
            )
            for name, same in overloads.items()
        }
        for aggregate in self.schema.aggregates.values():
            if parts := [self.schema.routines[p] for p in aggregate.parts if p in self.routines]:
                name = aggregate.qualified
                found.setdefault(name, Subject(_consumer("function", name, ""))).parts += parts
        return list(found.values())

    def includes(self, trigger: Trigger) -> bool:
        on_table = any(trigger.table == relation.oid for relation in self.target.family)
        reached = trigger.table in self.written and bool(self._calls(trigger))
        return (on_table or reached) and not trigger.inherited

    def triggers_of(self, routine: Routine) -> list[Trigger]:
        """Those on the table come first."""
        found = [t for t in self.schema.triggers if t.function == routine.oid and self.includes(t)]
        return sorted(found, key=lambda trigger: trigger.table != self.target.table.oid)

    def _triggers(self) -> list[Subject]:
        return [
            Subject(
                _consumer("trigger", self._member(trigger.table, trigger.name), trigger.definition),
                trigger=trigger,
            )
            for trigger in self.schema.triggers
            if self.includes(trigger)
        ]

    def _attachments(self) -> list[Subject]:
        table = self.target.table.oid
        # Each partition has its own copy of a default or a generated column.
        copies = {relation.oid for relation in self.target.family} - {table}
        return [
            Subject(
                _consumer(found.kind, self._member(found.table, found.name), found.definition),
                attachment=found,
            )
            for found in self.schema.attachments
            if not (found.table in copies and found.kind in ("default", "generated_column"))
            and (
                (found in self.gone.attachments and found.kind != "default")
                or self.routines & self.schema.called_by(found.uses)
                or (found.table == table and found.kind in ("policy", "rule"))
                or (found.table == table and f"{self.target.table.name}.*" in found.definition)
                or (found.kind == "rule" and any(oid == table for oid, _ in found.columns))
                or (
                    found.kind != "default"
                    and self.target.columns & {(oid, number) for oid, number in found.columns}
                )
            )
        ]

    def _member(self, table: int, name: str) -> str:
        return f"{self.schema.relations[table].qualified}.{name}"

    def used_by(self, text: str) -> list[Routine]:
        """The reached functions that this text may call or fire, at any depth."""
        found, used = words(text), list[Routine]()

        def fires(trigger: Trigger) -> bool:
            verbs = {event.lower() for event in trigger.events} | {"merge", "stdin"}
            return self.schema.relations[trigger.table].name in found and bool(verbs & found)

        while more := [
            routine
            for routine in self.reached_routines
            if routine not in used
            and (routine.name in found or any(map(fires, self.triggers_of(routine))))
        ]:
            used += more
            found.update(*(self._words[routine.oid] for routine in more))
        return used

    def tables_named_in(self, texts: list[str]) -> list[Relation]:
        """The tables that these texts, and what they use, could read or write."""
        schema = self.schema
        found = {word for text in texts for word in words(text)}
        chosen = {relation.oid for relation in self.target.family} | self.written
        size = -1
        while size != (size := len(chosen) + len(found)):
            for oid, routine in schema.routines.items():
                if routine.name in found:
                    found |= self._words[oid]
            for relation in schema.relations.values():
                if relation.name in found or relation.oid in chosen:
                    parents = (key.parent for key in relation.foreign_keys)
                    chosen |= {relation.oid, *relation.uses_relations, *parents}
                    chosen.update(schema.children.get(relation.oid, []))
        return [relation for relation in schema.relations.values() if relation.oid in chosen]


def _consumer(kind: str, name: str, definition: str) -> Consumer:
    fields = {"id": f"{kind}:{name}", "kind": kind, "name": name, "definition": definition}
    return Consumer.model_validate(fields | {"origin": "database"})
