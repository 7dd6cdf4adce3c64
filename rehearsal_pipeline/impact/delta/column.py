"""The column under change, found in the sandbox, and the ALTER TABLE that changes it."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from rehearsal_pipeline.impact.delta.conversion import Conversion
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.message import Message, message
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import quote, truncate

_NOT_A_TABLE = {"v": "a view", "m": "a materialized view", "c": "a type", "S": "a sequence"}


@dataclass(frozen=True)
class Target:
    """The column under change, and what is to happen to it."""

    schema: Schema
    table: Relation
    old: str
    new: str  # the name that consumers move to, which may be the same
    statement: str = ""  # the ALTER TABLE, as written
    conversion: Conversion | None = None
    already_applied: bool = False
    expects_casts_back: bool = False  # consumers have been patched for a change of type
    added_by_expand: frozenset[str] = frozenset()  # names, for a contract to remove
    also_reads: tuple[str, ...] = ()  # SQL of the request, whose tables need rows too

    @classmethod
    def without_column(cls, schema: Schema) -> "Target":
        """For the consumers of a migration that reach none of the columns that it changes."""
        nothing = Relation(
            0, "pg_temp", "rehearsal_none", "r", "", 0, False, [], None, None, [], []
        )
        return cls(schema, nothing, "", "")

    @property
    def table_in_words(self) -> str | Message:
        return self.table.qualified if self.table.oid else message("what_the_migration_changes")

    @property
    def column_in_words(self) -> str | Message:
        return f"{self.table.qualified}.{self.old}" if self.old else self.table_in_words

    @property
    def names(self) -> set[str]:
        return {self.old, self.new}

    @property
    def column(self) -> Attribute:
        column = self.table.attribute(self.old)
        assert column
        return column

    @property
    def only_renames(self) -> bool:
        return self.new != self.old and not self.table.attribute(self.new)

    def altering(self, action: str) -> str:
        return f"ALTER TABLE {self.table.quoted} {action}"

    @cached_property
    def family(self) -> list[Relation]:
        """The table with its partitions or child tables, which are altered along with it."""
        oids = self.schema.descendants(self.table.oid) if self.table.oid else []
        return [self.schema.relations[oid] for oid in oids]

    @cached_property
    def columns(self) -> set[tuple[int, int]]:
        """The column in each table of the family, as the table's id and the column's number."""
        columns = ((relation.oid, relation.attribute(self.old)) for relation in self.family)
        return {(oid, attribute.number) for oid, attribute in columns if attribute}

    @cached_property
    def row_types(self) -> set[int]:
        return {relation.type_oid for relation in self.family}

    @cached_property
    def containing_types(self) -> set[int]:
        """Types whose values have such a row somewhere inside, and so the column's name."""
        types: set[int] = set()
        grown = self.row_types
        while grown:
            types |= grown
            grown = {t.oid for t in self.schema.types.values() if t.inner in grown} | {
                relation.type_oid
                for relation in self.schema.relations.values()
                if any(attribute.type_oid in grown for attribute in relation.attributes)
            }
            grown -= types
        return types

    def require_free(self, name: str) -> None:
        for relation in self.family:
            if relation.attribute(name):
                raise InvalidRequest(f"The name {name} is already taken in {relation.qualified}.")


def find_table(session: Session, schema: Schema, *parts: str | None) -> Relation:
    named = [part for part in parts if part]
    rows = session.attempt("SELECT to_regclass($1)::oid", [quote(*named)]).rows
    table = schema.relations.get(int(rows[0][0] or 0) if rows else 0)
    if table is None:
        tables = [relation for relation in schema.relations.values() if relation.is_table]
        same_name = [t.qualified for t in tables if t.name.lower() == named[-1].lower()]
        hint = _nearest(".".join(named), [table.qualified for table in tables], same_name)
        raise InvalidRequest(f"There is no table {'.'.join(named)}.{hint}")
    if not table.is_table:
        raise InvalidRequest(f"{table.qualified} is {_NOT_A_TABLE[table.kind]}, not a table.")
    return table


def find_column(table: Relation, name: str) -> Attribute:
    if column := table.attribute(truncate(name)):
        return column
    hint = _nearest(name, [attribute.name for attribute in table.attributes])
    raise InvalidRequest(f"{table.qualified} has no column {name}.{hint}")


def find_target(schema: Schema, table: Relation, column: str) -> Target:
    old = find_column(table, column).name
    for parent in (schema.relations[oid] for oid in reversed(schema.ancestors(table.oid))):
        if parent.attribute(old):
            raise InvalidRequest(
                f"{table.qualified} inherits {old}. Change it in {parent.qualified} instead."
            )
    return Target(schema, table, old, old)


def _nearest(name: str, known: list[str], first: Iterable[str] = ()) -> str:
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    if twin := by_lowercase.get(name.lower()):
        return f" Did you mean {twin}? Names are matched exactly, letter case included."
    close = get_close_matches(name.lower(), by_lowercase, n=3, cutoff=0.4)
    close = close or get_close_matches(name.lower(), by_lowercase, n=3, cutoff=0)
    nearest = list(dict.fromkeys([*first, *(by_lowercase[match] for match in close)]))[:3]
    return f" Nearest: {', '.join(nearest)}." if nearest else " The source holds no tables."
