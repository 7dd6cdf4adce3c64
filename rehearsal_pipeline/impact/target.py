"""The column under change, found in the sandbox."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.model.request import Request
from rehearsal_pipeline.sandbox.schema import Relation, Schema
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.names import quote, truncate

_NOT_A_TABLE = {"v": "a view", "m": "a materialized view", "c": "a type", "S": "a sequence"}


@dataclass(frozen=True)
class Target:
    schema: Schema
    table: Relation
    old: str
    new: str
    happened: bool = False

    @property
    def names(self) -> set[str]:
        return {self.old, self.new}

    @cached_property
    def family(self) -> list[Relation]:
        """The table with its partitions or heirs, which are renamed along with it."""
        return [self.schema.relations[oid] for oid in self.schema.descendants(self.table.oid)]

    @cached_property
    def columns(self) -> set[tuple[int, int]]:
        found = ((relation.oid, relation.attribute(self.old)) for relation in self.family)
        return {(oid, attribute.number) for oid, attribute in found if attribute}

    @cached_property
    def row_types(self) -> set[int]:
        return {relation.type_oid for relation in self.family}

    @cached_property
    def carriers(self) -> set[int]:
        """Types whose values have such a row somewhere inside, and so the column's name."""
        found: set[int] = set()
        grown = self.row_types
        while grown:
            found |= grown
            grown = {t.oid for t in self.schema.types.values() if t.inner in grown} | {
                relation.type_oid
                for relation in self.schema.relations.values()
                if any(attribute.type_oid in grown for attribute in relation.attributes)
            }
            grown -= found
        return found


def find_target(request: Request, schema: Schema, session: Session) -> Target:
    parts = [request.schema_name, request.table] if request.schema_name else [request.table]
    found = session.run("SELECT to_regclass($1)::oid", [quote(*parts)]).rows
    table = schema.relations.get(int(found[0][0] or 0) if found else 0)
    if table is None:
        tables = [relation for relation in schema.relations.values() if relation.is_table]
        same_name = [t.qualified for t in tables if t.name.lower() == request.table.lower()]
        hint = _nearest(request.relation, [table.qualified for table in tables], same_name)
        raise InvalidRequest(f"There is no table {request.relation}.{hint}")
    if not table.is_table:
        raise InvalidRequest(f"{table.qualified} is {_NOT_A_TABLE[table.kind]}, not a table.")
    old, new = truncate(request.column), truncate(request.to)
    if not table.attribute(old):
        hint = _nearest(old, [attribute.name for attribute in table.attributes])
        if table.attribute(new):
            hint = f" It has {new}, so the rename may have been run already."
        raise InvalidRequest(f"{table.qualified} has no column {old}.{hint}")
    target = Target(schema, table, old, new, request.detected is not None)
    for relation in target.family:
        if relation.attribute(new):
            raise InvalidRequest(f"The name {new} is already taken in {relation.qualified}.")
    for parent in (schema.relations[oid] for oid in reversed(schema.ancestors(table.oid))):
        if parent.attribute(old):
            raise InvalidRequest(
                f"{table.qualified} inherits {old}. Rename it in {parent.qualified} instead."
            )
    return target


def _nearest(name: str, known: list[str], first: Iterable[str] = ()) -> str:
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    if twin := by_lowercase.get(name.lower()):
        return f" Did you mean {twin}? Names are matched exactly, letter case included."
    close = get_close_matches(name.lower(), by_lowercase, n=3, cutoff=0.4)
    close = close or get_close_matches(name.lower(), by_lowercase, n=3, cutoff=0)
    nearest = list(dict.fromkeys([*first, *(by_lowercase[match] for match in close)]))[:3]
    return f" Nearest: {', '.join(nearest)}." if nearest else " The source holds no tables."
