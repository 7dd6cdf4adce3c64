"""What can be created and dropped by itself, with the statements that do so."""

from dataclasses import dataclass
from typing import NamedTuple

from rehearsal_pipeline.sql.names import literal, spell


class Address(NamedTuple):
    """It is the same in copies of one database, and stays the same through a rename."""

    catalog: str
    oid: int
    number: int  # of a column


class Key(NamedTuple):
    """It is the same for an item that was dropped and made again."""

    kind: str
    place: str
    identity: str


_COLUMN = "ALTER TABLE ONLY {place} ALTER COLUMN {name}"
_CREATE = {
    "schema": "CREATE SCHEMA {name}",
    "view": "CREATE VIEW {name} AS\n{definition}",
    "materialized view": "CREATE MATERIALIZED VIEW {name} AS\n{definition}\nWITH NO DATA",
    "default": _COLUMN + " SET DEFAULT {definition}",
    "identity": _COLUMN + " ADD GENERATED {definition} AS IDENTITY (SEQUENCE NAME {expression})",
    "key": "ALTER TABLE {place} ADD CONSTRAINT {name} {definition}",
    "check": "ALTER TABLE {place} ADD CONSTRAINT {name} {definition}",
    "foreign key": "ALTER TABLE {place} ADD CONSTRAINT {name} {definition}",
    "domain check": "ALTER DOMAIN {place} ADD CONSTRAINT {name} {definition}",
    "policy": "CREATE POLICY {name} ON {place} {definition}",
    "partition": "ALTER TABLE {name} ATTACH PARTITION {place} {definition}",
    "inheritance": "ALTER TABLE {place} INHERIT {name}",
    "published": "ALTER PUBLICATION {place} ADD {name} {definition}",
    **dict.fromkeys(
        ("function", "procedure", "index", "trigger", "rule", "statistics"), "{definition}"
    ),
}
_REPLACE = {
    "view": "CREATE OR REPLACE VIEW {name} AS\n{definition}",
    "identity": _COLUMN + " SET GENERATED {definition}",
    **{kind: _CREATE[kind] for kind in ("function", "procedure", "default")},
}
_DROP = {
    "column": "ALTER TABLE {place} DROP COLUMN {name}",
    "default": _COLUMN + " DROP DEFAULT",
    "identity": "ALTER TABLE {place} ALTER COLUMN {name} DROP IDENTITY",
    "key": "ALTER TABLE {place} DROP CONSTRAINT {name}",
    "check": "ALTER TABLE {place} DROP CONSTRAINT {name}",
    "foreign key": "ALTER TABLE {place} DROP CONSTRAINT {name}",
    "domain check": "ALTER DOMAIN {place} DROP CONSTRAINT {name}",
    "partition": "ALTER TABLE {name} DETACH PARTITION {place}",
    "inheritance": "ALTER TABLE {place} NO INHERIT {name}",
    "published": "ALTER PUBLICATION {place} DROP {name}",
}
_RENAME = {
    "column": "ALTER TABLE {place} RENAME COLUMN {name} TO ",
    "key": "ALTER TABLE {place} RENAME CONSTRAINT {name} TO ",
    "check": "ALTER TABLE {place} RENAME CONSTRAINT {name} TO ",
    "foreign key": "ALTER TABLE {place} RENAME CONSTRAINT {name} TO ",
    "domain check": "ALTER DOMAIN {place} RENAME CONSTRAINT {name} TO ",
    "label": "ALTER TYPE {place} RENAME VALUE {name} TO ",
}
_NAMED_ON_A_TABLE = ("trigger", "rule", "policy")


@dataclass(frozen=True)
class Item:
    address: Address
    kind: str  # for a whole object, as DROP spells it
    name: str  # empty if it has none of its own
    schema: str  # of an object that is directly in one
    identity: str  # as SQL names it
    parent: int  # the table, type or publication that it is a part of
    place: str  # as SQL names that
    definition: str  # as PostgreSQL prints it. Of a column, its type
    expression: str  # of a check or a generated column. Of an identity, its sequence
    is_inherited: bool
    columns: tuple[int, ...]  # those of its table that it is about
    refers: int  # the table that a foreign key refers to
    refers_columns: tuple[int, ...]

    @property
    def key(self) -> Key:
        return Key(self.kind, self.place, self.identity)

    @property
    def label(self) -> str:
        """For people."""
        is_member = self.place and self.name and not self.schema
        return f"{self.place}.{self.identity}" if is_member else self.identity

    @property
    def is_unique(self) -> bool:
        return self.kind == "key" or self.definition.startswith("CREATE UNIQUE INDEX")

    def is_like(self, other: "Item") -> bool:
        return (self.definition, self.expression) == (other.definition, other.expression)

    @property
    def create(self) -> str | None:
        """None if pg_dump's statement is to be used."""
        return self._spelled(_CREATE[self.kind]) if self.kind in _CREATE else None

    @property
    def replace(self) -> str | None:
        return self._spelled(_REPLACE[self.kind]) if self.kind in _REPLACE else None

    @property
    def drop(self) -> str:
        return self._spelled(_DROP.get(self.kind, f"DROP {self._whole}"))

    def rename(self, name: str) -> str:
        start = self._spelled(_RENAME.get(self.kind, f"ALTER {self._whole} RENAME TO "))
        return start + (literal(name) if self.kind == "label" else spell(name))

    def move(self, schema: str) -> str:
        return f"{self._spelled(f'ALTER {self._whole}')} SET SCHEMA {spell(schema)}"

    @property
    def _whole(self) -> str:
        on = " ON {place}" if self.kind in _NAMED_ON_A_TABLE else ""
        return f"{self.kind.upper()} {{name}}{on}"

    def _spelled(self, template: str) -> str:
        definition = self.definition.strip().removesuffix(";")
        return template.format(
            name=self.identity, place=self.place, definition=definition, expression=self.expression
        )
