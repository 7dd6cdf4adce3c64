"""The objects in a sandbox database, by object id. This is Rehearsal's one model of a schema."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from rehearsal_pipeline.model.records.evidence import ConsumerKind
from rehearsal_pipeline.sandbox.parts import Parts
from rehearsal_pipeline.sandbox.stored_forms import StoredForms
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.oids import FIRST_USER_OID
from rehearsal_pipeline.sql.tokens import identifiers


@dataclass(frozen=True)
class Attribute:
    number: int
    name: str
    type: str
    type_oid: int
    typmod: int
    not_null: bool  # of new rows
    has_old_nulls: bool  # old rows may be NULL, because its NOT NULL is NOT VALID
    default: str | None
    identity: str  # `a` always, `d` by default, or empty
    generated: bool
    collation: str | None
    collate: str  # a clause, if it does not have its type's collation
    comment: str | None

    @property
    def typed(self) -> str:
        return self.type + self.collate

    @property
    def has_no_nulls(self) -> bool:
        return self.not_null and not self.has_old_nulls


@dataclass(frozen=True)
class Type:
    oid: int
    name: str  # without its schema
    category: str  # pg_type.typcategory
    kind: str  # pg_type.typtype
    inner: int  # the base of a domain, the element of an array or the subtype of a range
    inner_text: str | None
    relation: int
    labels: list[str]
    checks: list[str]
    has_default: bool


@dataclass(frozen=True)
class Constraint:
    name: str
    kind: str  # pg_constraint.contype
    columns: list[int]
    definition: str
    parent: int  # of a foreign key
    parent_columns: list[int]
    cascades: bool


@dataclass
class Relation:
    oid: int
    schema: str
    name: str
    kind: str  # pg_class.relkind
    owner: str
    type_oid: int
    row_security: bool
    parents: list[int]
    definition: str | None  # of a view
    bounds: str | None  # of a partition
    uses_relations: list[int]  # through its rules; a view's query is one
    uses_functions: list[int]
    attributes: list[Attribute] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    @property
    def qualified(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def quoted(self) -> str:
        return quote(self.schema, self.name)

    @property
    def is_table(self) -> bool:
        return self.kind in "rp"

    @property
    def is_view(self) -> bool:
        return self.kind in "vm"

    @property
    def foreign_keys(self) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.kind == "f"]

    def attribute(self, name: str) -> Attribute | None:
        return next((a for a in self.attributes if a.name == name), None)

    def numbered(self, numbers: Iterable[int]) -> list[Attribute]:
        return [a for number in numbers for a in self.attributes if a.number == number]


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    type_oid: int
    mode: str  # pg_proc.proargmodes
    default: str | None

    @property
    def is_input(self) -> bool:
        return self.mode in "ibv"

    @property
    def is_polymorphic(self) -> bool:
        return self.type.startswith("any")


@dataclass
class Routine:
    oid: int
    schema: str
    name: str
    signature: str
    is_procedure: bool
    language: str
    source: str  # empty for BEGIN ATOMIC, whose names are bound when it is created
    definition: str
    returns: int
    result: str  # the name of that type
    search_path: str | None
    definer: str | None  # the role that it runs as, if not its caller
    arguments: list[Argument]

    @property
    def takes_any_row(self) -> bool:
        return any(a.is_polymorphic or a.type in ("record", "refcursor") for a in self.arguments)

    @property
    def qualified(self) -> str:
        return f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class Trigger:
    name: str
    table: int
    function: int
    function_name: str
    flags: int  # pg_trigger.tgtype
    columns: list[int]  # of UPDATE OF
    arguments: list[str]
    definition: str
    mode: str  # pg_trigger.tgenabled
    inherited: bool  # the copy that a partition gets
    transition_tables: list[str]
    condition_uses: list[int]  # the functions, operators and types in its WHEN clause

    @property
    def enabled(self) -> bool:
        return self.mode != "D"

    @property
    def events(self) -> list[str]:
        bits = {"INSERT": 4, "UPDATE": 16, "DELETE": 8, "TRUNCATE": 32}
        return [event for event, bit in bits.items() if self.flags & bit]

    @property
    def timing(self) -> str:
        if self.flags & 2:
            return "BEFORE"
        return "INSTEAD OF" if self.flags & 64 else "AFTER"


@dataclass(frozen=True)
class Attachment:
    """Something on a table that PostgreSQL stores with its names already resolved."""

    kind: ConsumerKind
    name: str
    table: int
    definition: str
    expression: str | None
    columns: list[list[int]]  # pairs of relation and column number; 0 is the whole row
    uses: list[int]  # functions, operators and types


@dataclass(frozen=True)
class Aggregate:
    qualified: str
    parts: list[int]  # its transition and final functions


@dataclass
class Schema:
    relations: dict[int, Relation]
    routines: dict[int, Routine]
    types: dict[int, Type]
    triggers: list[Trigger]
    attachments: list[Attachment]
    function_names: dict[int, str]  # built-in ones too
    volatile: set[int]  # the volatile functions
    aggregates: dict[int, Aggregate]
    operators: dict[str, list[int]]  # the functions behind each symbol
    # The functions, operators and types that an object is made of, and what its policies read.
    uses: dict[int, list[int]]
    # The same for what only a write to a table sets off, and a type's default, casts and
    # operators.
    may_use: dict[int, list[int]]
    # The rest is empty unless `read_schema` was asked for parts.
    parts: Parts = field(default_factory=dict)
    stored: StoredForms = field(default_factory=dict)  # for every kind of part
    # The label and text of each `grants` part that default privileges may give a new function.
    function_defaults: set[tuple[str, str | None]] = field(default_factory=set)

    @cached_property
    def children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for relation in self.relations.values():
            for parent in relation.parents:
                children.setdefault(parent, []).append(relation.oid)
        return children

    @cached_property
    def attached_to(self) -> dict[int, list[Attachment]]:
        by_table: dict[int, list[Attachment]] = defaultdict(list)
        for attached in self.attachments:
            by_table[attached.table].append(attached)
        return by_table

    @cached_property
    def referring_to(self) -> dict[int, list[Relation]]:
        """For each table, those with a foreign key to it."""
        referring: dict[int, list[Relation]] = defaultdict(list)
        for relation in self.relations.values():
            for parent in {key.parent for key in relation.foreign_keys}:
                referring[parent].append(relation)
        return referring

    @cached_property
    def relation_names(self) -> set[str]:
        return {relation.name for relation in self.relations.values()}

    @property
    def members(self) -> list[Trigger | Attachment]:
        return [*self.triggers, *self.attachments]

    @cached_property
    def last_oid(self) -> int:
        return max(FIRST_USER_OID, *self.relations, *self.types, *self.function_names)

    def is_volatile(self, expression: str) -> bool:
        """Functions are matched by name, so one volatile overload is enough."""
        return not identifiers(expression).isdisjoint(self.function_names[f] for f in self.volatile)

    def called_by(self, used: Iterable[int]) -> set[int]:
        """The functions among these objects, behind the operators and in the domains' checks."""
        reached = list(used)
        for oid in reached:
            if oid not in self.function_names:
                reached += [inner for inner in self.uses.get(oid, ()) if inner not in reached]
        return {oid for oid in reached if oid in self.function_names}

    def descendants(self, oid: int) -> list[int]:
        """The relation itself, then its partitions or child tables."""
        family = [oid]
        for member in family:
            family += [child for child in self.children.get(member, []) if child not in family]
        return family

    def ancestors(self, oid: int) -> list[int]:
        parents = self.relations[oid].parents
        return [above for parent in parents for above in (parent, *self.ancestors(parent))]

    def sharing_rows(self, oid: int) -> list[int]:
        """The relation itself, those below it, and the partitioned tables above it."""
        above = (parent for parent in self.ancestors(oid) if self.relations[parent].kind == "p")
        return [*self.descendants(oid), *above]

    def constraints_on(self, oid: int) -> dict[str, str]:
        """Each definition by its label, keys included. Only if the schema was read with parts."""
        own = ((name, part) for name, part in self.parts.items() if part.object_id == oid)
        return {name.label: part.text for name, part in own if part.kind == "constraint"}

    def named(self, schema: str, name: str) -> Relation | None:
        matches = (r for r in self.relations.values() if (r.schema, r.name) == (schema, name))
        return next(matches, None)
