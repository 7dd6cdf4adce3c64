"""Rows that a table's rules allow and that a migration may not expect: NULLs, twins, odd values."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice

from rehearsal_pipeline.rows.row_maker import Cells, NewRow, RowMaker
from rehearsal_pipeline.sandbox.schema import Attribute, Constraint, Relation
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tokens import identifiers

MAX_MIXED = 60  # rows in which several columns have odd values at once
MAX_CANDIDATES = 20_000  # that are tested against a condition
_MAX_LITERALS = 16
_MAX_DEPTH = 3  # of new parents
_MAX_PARENTS = 300
_TRIES = 25
# Ordinary enough that production may well have them. The ends of a type's range are left to a
# change of type, or every sum would overflow.
_BY_CATEGORY = {
    "N": ["0", "-1", "1.5", "30000", "100000"],
    "S": ["", "Ab cd", "aB CD", " ab cd ", "7", "x" * 300],
    "B": ["true", "false"],
    "D": ["1970-01-01", "2099-12-31 23:59:59"],
    "T": ["-1 day", "0"],
    "A": ["{}", "{NULL}"],
    "U": ["{}", "[]", "null", '"text"', "1"],
}


class AwkwardRows:
    """Adds rows inside the caller's transaction, in which triggers and foreign keys are off."""

    def __init__(self, maker: RowMaker, conditions: Sequence[str]) -> None:
        """`conditions` are the texts whose literals, and the values beside those, may matter."""
        self._maker, self._session, self._schema = maker, maker.session, maker.schema
        self._conditions = conditions
        self._numbers = count(500)
        self._usual: dict[int, list[Cells]] = {}
        maker.max_tries = _TRIES

    def vary(self, table: Relation, columns: Sequence[Attribute], more: Iterable[str] = ()) -> None:
        """Add each odd value of each column twice, and some mixtures. `more`: further values."""
        usual = self.usual(table)
        if not (usual and columns):
            return
        pools = [[*self.pool(table, column), *more] for column in columns]
        same = {column.name: usual[0].get(column.name) for column in columns}
        rows = [same | {c.name: v} for c, pool in zip(columns, pools, strict=True) for v in pool]
        if len(columns) > 1:
            chance = random.Random(table.qualified)
            for _ in range(MAX_MIXED):
                rows.append({c.name: chance.choice(p) for c, p in zip(columns, pools, strict=True)})
        for cells in (same, *rows):
            if self.add(table, cells):
                self.add(table, cells)

    def add_twins(self, table: Relation, columns: Sequence[Attribute]) -> None:
        """Add rows that are alike in these columns, and that vary in each of them."""
        if usual := self.usual(table):
            for row in usual[:3]:
                self.add(table, {column.name: row.get(column.name) for column in columns})
            self.vary(table, columns)

    def add_children(self, table: Relation, key: Constraint, columns: Sequence[Attribute]) -> None:
        """For each row of the key's parent, add one that refers to it, NULL where it may be."""
        parent = self._schema.relations[key.parent]
        listed = ", ".join(quote(column.name) for column in parent.numbered(key.parent_columns))
        names = [column.name for column in table.numbered(key.columns)]
        empty: Cells = {column.name: None for column in columns if not column.not_null}
        query = f"SELECT {listed} FROM {parent.quoted} ORDER BY ctid DESC LIMIT {_MAX_PARENTS}"
        for row in self._session.attempt(query).rows:
            self.add(table, empty | dict(zip(names, row, strict=True)))

    def aim(self, table: Relation, columns: Sequence[Attribute], condition: str) -> None:
        """Add a row that meets the condition, which is about these columns of `r`, if one can."""
        if not (columns and self.usual(table)):
            return
        size = max(2, int(MAX_CANDIDATES ** (1 / len(columns))))
        lists = [
            f"unnest(ARRAY[{', '.join(map(literal, self.pool(table, column)[:size]))}]"
            f"::text[]) c{place}(value)"
            for place, column in enumerate(columns)
        ]
        typed = (f"c{n}.value::{c.type} AS {quote(c.name)}" for n, c in enumerate(columns))
        candidates = f"SELECT {', '.join(typed)} FROM {', '.join(lists)}"
        allowed = [
            f"({attached.expression}) IS NOT FALSE"
            for attached in self._schema.attached_to[table.oid]
            if attached.kind == "constraint"
            and attached.expression
            and {n for _, n in attached.columns} <= {column.number for column in columns}
        ]
        where = " AND ".join([condition, *allowed])
        found = self._session.attempt(f"SELECT * FROM ({candidates}) r WHERE {where} LIMIT 100")
        names = [column.name for column in columns]
        any(self.add(table, dict(zip(names, row, strict=True))) for row in found.rows)

    def pool(self, table: Relation, column: Attribute) -> list[str | None]:
        usual = [text for row in self.usual(table) if (text := row.get(column.name)) is not None]
        nulls: list[str | None] = [] if column.not_null else [None]
        if any(column.number in key.columns for key in table.foreign_keys):
            return [*nulls, *dict.fromkeys(usual)][:4]
        values, of = self._maker.values, self._schema.types[column.type_oid]
        while of.kind == "d":
            of = self._schema.types[of.inner]
        own = [c.definition for c in table.constraints if column.number in c.columns]
        own += [table.bounds or "", *self._schema.types[column.type_oid].checks]
        hinted = self._maker.hints.get(column.name, [])
        near = (
            text for texts in (self._conditions, own) for text in _distinct(values.near(texts, 2))
        )
        spelled = [*usual[:2], *of.labels, *hinted, *_BY_CATEGORY.get(of.category, [])]
        spelled += [other for text in usual[:1] for other in (text.upper(), f"{text} ")]
        # No other table has this one, so it refers to nothing.
        stranger = values.nth(column.type_oid, column.type, next(self._numbers) + 20_000)
        fitting = [*values.valid(spelled, column.type), stranger]
        fitting += islice(dict.fromkeys(values.valid(near, column.type)), 3 * _MAX_LITERALS)
        return [*nulls, *dict.fromkeys(filter(lambda text: text is not None, fitting))]

    def usual(self, table: Relation) -> list[Cells]:
        """Some rows that the table had at first, those with the fewest NULLs first."""
        if table.oid not in self._usual:
            names = [column.name for column in table.attributes if not column.generated]
            listed = ", ".join(map(quote, names))
            rows = self._session.attempt(f"SELECT {listed} FROM ONLY {table.quoted} LIMIT 8").rows
            rows.sort(key=lambda row: row.count(None))
            self._usual[table.oid] = [dict(zip(names, row, strict=True)) for row in rows]
        return self._usual[table.oid]

    def add(self, table: Relation, given: Cells, depth: int = 0) -> Cells | None:
        """A row with these values, and otherwise like a usual one as far as its keys allow."""
        number, usual = next(self._numbers), self.usual(table)
        cells = dict(usual[0]) if usual else {}
        unique = {n for key in table.constraints if key.kind in "ux" for n in key.columns}
        for column in table.numbered(sorted(unique)):
            if column.name in cells and not self._is_partition_key(table, column):
                cells[column.name] = self._maker.values.nth(column.type_oid, column.type, number)
        for key in (key for key in table.foreign_keys if unique & set(key.columns)):
            names = [column.name for column in table.numbered(key.columns)]
            parent = self._schema.relations.get(key.parent)
            made = None
            if parent and depth < _MAX_DEPTH and given.keys().isdisjoint(names):
                made = self.add(self._leaf(parent), {}, depth + 1)
            if parent and made:
                theirs = (made.get(a.name) for a in parent.numbered(key.parent_columns))
                cells |= dict(zip(names, theirs, strict=True))
            elif usual:
                cells |= {name: usual[0].get(name) for name in names}
        cells |= given
        if not self._session.attempt(NewRow(table, cells).insert()).failure:
            return cells
        return given if given and self._maker.insert(table, number, given, sparse=False) else None

    def _is_partition_key(self, table: Relation, column: Attribute) -> bool:
        return bool(table.bounds) and column.name in identifiers(table.bounds or "")

    def _leaf(self, table: Relation) -> Relation:
        family = (self._schema.relations[oid] for oid in self._schema.descendants(table.oid))
        return next((member for member in family if member.kind == "r"), table)


def _distinct(texts: Iterable[str]) -> Iterator[str]:
    return islice(iter(dict.fromkeys(texts)), 20 * _MAX_LITERALS)
