"""Make rows that a table accepts. PostgreSQL's refusals steer the search."""

import random
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from rehearsal_pipeline.rows.values import Values
from rehearsal_pipeline.sandbox.copies import pinned_columns
from rehearsal_pipeline.sandbox.schema import Attribute, Constraint, Relation, Schema
from rehearsal_pipeline.sandbox.session import Failure, Row, Session
from rehearsal_pipeline.sql.code.expressions import with_columns
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.sqlstates import (
    CHECK_VIOLATION,
    FEATURE_NOT_SUPPORTED,
    SYNTAX_OR_NAME_CLASS,
)
from rehearsal_pipeline.sql.tokens import identifiers

MAX_TRIES = 400
_TEST = re.compile(r"\b(?:els)?if\b(.*?)\bthen\b", re.IGNORECASE | re.DOTALL)
_PARENT_ROWS = 200
_FRESH = 9000  # past the numbers that generated rows use, and small enough for a smallint

Cells = dict[str, str | None]  # a column that is absent takes its default


@dataclass(frozen=True)
class NewRow:
    table: Relation
    cells: Cells
    parent_rows: tuple["NewRow", ...] = ()

    @property
    def parents(self) -> tuple[str, ...]:
        """The inserts that have to run first."""
        return tuple(row.insert() for row in self.parent_rows)

    def without(self, names: Collection[str]) -> "NewRow":
        return replace(self, cells={n: v for n, v in self.cells.items() if n not in names})

    def with_value(self, name: str, value: str | None) -> "NewRow":
        return replace(self, cells=self.cells | {name: value})

    def insert(self, into: str | None = None, renamed: Mapping[str, str] = {}) -> str:
        target = into or self.table.quoted
        if not self.cells:
            return f"INSERT INTO {target} DEFAULT VALUES"
        names = ", ".join(quote(renamed.get(name, name)) for name in self.cells)
        spelled = {name: literal(value) for name, value in self.cells.items()}
        values = ", ".join((spelled | self._copies()).values())
        return f"INSERT INTO {target} ({names}) OVERRIDING SYSTEM VALUE VALUES ({values})"

    def _copies(self) -> dict[str, str]:
        """A check may hold a column to a value that no search would find."""
        types = {column.name: column.type for column in self.table.attributes}

        def cell(name: str) -> str:
            return f"CAST({literal(self.cells[name])} AS {types[name]})"

        return {
            check.column: f"CAST({with_columns(check.value, cell)} AS {types[check.column]})"
            for check in pinned_columns(self.table)
            if self.cells.keys() >= {check.column, *check.inputs}
        }


class RowMaker:
    """Makes up rows and tries them, inside the caller's transaction."""

    def __init__(self, session: Session, schema: Schema, hints: Mapping[str, list[str]]) -> None:
        self.session, self.schema, self.hints = session, schema, hints
        self.values = Values(session, schema)
        self.max_tries = MAX_TRIES  # for one row
        # By table and column name: values to use in place of ours, and columns that triggers fill.
        self.chosen: dict[tuple[int, str], Callable[[int], str | None]] = {}
        self.filled: set[tuple[int, str]] = set()
        self._parents: tuple[Relation | None, dict[str, list[Row]]] = None, {}

    def another(self, table: Relation, write: str | None = None, depth: int = 0) -> NewRow | None:
        """A row that the table would accept now. It leaves out what has a default, but `write`."""
        leaves = (self.schema.relations[oid] for oid in self.schema.descendants(table.oid))
        shapes = [leaf for leaf in leaves if leaf.kind == "r"][:3] if table.kind == "p" else [table]
        for shape in shapes:
            with self.session.scratch():
                if row := self._search(table, shape, _FRESH + depth, {}, write, fresh=True):
                    return row
            with self.session.scratch():
                if row := self._with_new_parents(table, shape, write, depth):
                    return row
        return None

    def _with_new_parents(
        self, table: Relation, shape: Relation, write: str | None, depth: int
    ) -> NewRow | None:
        """A row with parents made for it, for a one-to-one key whose every parent is taken."""
        parents: list[NewRow] = []
        unique = {n for c in shape.constraints if c.kind == "u" for n in c.columns}
        for key in shape.foreign_keys:
            parent = self.schema.relations.get(key.parent)
            if parent and depth < 3 and unique & set(key.columns):
                names = [a.name for a in parent.numbered(key.parent_columns)]
                if made := self.another(parent, names[0], depth + 1):
                    parents += [*made.parent_rows, made]
        if not parents or any(self.session.attempt(row.insert()).failure for row in parents):
            return None
        row = self._search(table, shape, _FRESH + depth, {}, write, fresh=True)
        return NewRow(table, row.cells, tuple(parents)) if row else None

    def insert(self, table: Relation, number: int, given: Cells, *, sparse: bool) -> bool:
        """Add row `number`, keeping the `given` values. `sparse` leaves optional columns NULL."""
        nulls = _nulls(table) if sparse else {}
        return bool(self._search(table, table, number, given, None, fresh=False, start=nulls))

    def insert_together(self, table: Relation, numbers: range) -> bool:
        """The rows that `insert` would add to an empty table, the last one sparse, or else none.

        Only where none is likely to be refused, since dead rows would move the later ones.
        """
        if not _has_only_keys(table, self.schema) or self._columns(table) != table.attributes:
            return False
        rows = [
            self._first_cells(
                table, n, _nulls(table) if n == numbers[-1] else {}, None, fresh=False
            )
            for n in numbers
        ]
        required = [column.name for column in table.attributes if column.not_null]
        keys = (table.numbered(key.columns) for key in table.constraints if key.kind == "u")
        if any(row[name] is None for row in rows for name in required) or any(
            len({tuple(row[column.name] for column in key) for row in rows}) < len(rows)
            for key in keys
        ):
            return False
        later = "".join(f", ({', '.join(map(literal, row.values()))})" for row in rows[1:])
        return not self.session.attempt(NewRow(table, rows[0]).insert() + later).failure

    def _search(
        self,
        table: Relation,
        shape: Relation,
        number: int,
        given: Cells,
        write: str | None,
        *,
        fresh: bool,
        start: Cells | None = None,
    ) -> NewRow | None:
        columns, chance = self._columns(shape), random.Random(f"{shape.qualified} {number}")
        cells = self._first_cells(shape, number, (start or {}) | given, write, fresh=fresh)
        parents = self._parents[1]
        for _ in range(self.max_tries):
            row = NewRow(table, dict(cells))
            failure = self._try(row, checked=fresh)
            if failure is None:
                return row
            if failure.sqlstate.startswith((SYNTAX_OR_NAME_CLASS, FEATURE_NOT_SUPPORTED)):
                return None  # no value would help
            tested = (
                identifiers(" ".join(self._trigger_conditions(shape))) if failure.raised else ()
            )
            likely = _suspects(failure, shape) or [c for c in columns if c.name in tested]
            suspects = [column for column in likely or columns if column in columns]
            if not (suspects := [c for c in suspects if c.name not in given]):
                return None
            for column in chance.sample(suspects, chance.randint(1, min(len(suspects), 3))):
                link = next((k for k in shape.foreign_keys if column.number in k.columns), None)
                if link and parents[link.name] and (column.not_null or chance.random() < 0.8):
                    self._link(
                        cells, shape, link, parents[link.name], chance.randrange(_PARENT_ROWS)
                    )
                else:
                    cells[column.name] = self._other_choice(column, shape, chance)
        return None

    def _columns(self, shape: Relation) -> list[Attribute]:
        columns = (column for column in shape.attributes if not column.generated)
        return [column for column in columns if (shape.oid, column.name) not in self.filled]

    def _first_cells(
        self, shape: Relation, number: int, given: Cells, write: str | None, *, fresh: bool
    ) -> Cells:
        columns = self._columns(shape)
        cells: Cells = {}
        for column in columns:
            keeps_default = column.identity == "a" or (
                column.name != write and (column.default or column.identity)
            )
            if not (fresh and keeps_default):
                cells[column.name] = self._first_choice(column, shape, number)
        # While one table is filled, no trigger fires and no other table changes.
        if fresh or self._parents[0] is not shape or _refers_to_itself(shape, self.schema):
            keys = {key.name: self._parent_keys(key) for key in shape.foreign_keys}
            self._parents = None if fresh else shape, keys
        parents = self._parents[1]
        for key in shape.foreign_keys:
            # Rows 1 and 2 share a parent, so that a join both repeats and misses rows.
            self._link(cells, shape, key, parents[key.name], -1 if fresh else max(number - 2, 0))
        cells |= given
        return {c.name: cells[c.name] for c in columns if c.name in cells}

    def _try(self, row: NewRow, *, checked: bool) -> Failure | None:
        if checked:
            self.session.attempt("SET CONSTRAINTS ALL IMMEDIATE")
        return self.session.attempt(row.insert()).failure

    def _first_choice(self, column: Attribute, table: Relation, number: int) -> str | None:
        if choose := self.chosen.get((table.oid, column.name)):
            return choose(number)
        if 1 < number < _FRESH:
            hinted = list(self.values.valid(self.hints.get(column.name, [])[:12], column.type))
            if number - 2 < len(hinted):
                return hinted[number - 2]
        if table.bounds and column.name in identifiers(table.bounds):
            in_bounds = self.values.valid(self.values.near([_bounds(table)], number), column.type)
            if (value := next(in_bounds, None)) is not None:
                return value
        return self.values.nth(column.type_oid, column.type, number)

    def _other_choice(
        self, column: Attribute, table: Relation, chance: random.Random
    ) -> str | None:
        conditions = [c.definition for c in table.constraints if c.kind == "c"] + [_bounds(table)]
        conditions += self._trigger_conditions(table)
        relevant = [text for text in conditions if text and column.name in identifiers(text)]
        n = chance.choice([1, 2, 3, chance.randint(1, 28), chance.randint(100, 30_000)])
        if choose := self.chosen.get((table.oid, column.name)):
            return choose(n)
        near = [*self.values.near(relevant, n), *self.hints.get(column.name, [])[:12]]
        roll = chance.random()
        if roll < 0.1 and not column.not_null:
            return None
        if roll < 0.7:
            options = near or ["0", "1", ""]
            shuffled = chance.sample(options, len(options))
            if (value := next(self.values.valid(shuffled, column.type), None)) is not None:
                return value
        return self.values.nth(column.type_oid, column.type, n)

    def _trigger_conditions(self, table: Relation) -> list[str]:
        """The tests in the table's triggers, any of which may turn a row away."""
        functions = (
            self.schema.routines.get(t.function)
            for t in self.schema.triggers
            if t.table == table.oid
        )
        bodies = (function.source for function in functions if function)
        return [test for body in bodies for test in _TEST.findall(body)]

    def _parent_keys(self, key: Constraint) -> list[Row]:
        parent = self.schema.relations.get(key.parent)
        if parent is None:
            return []
        names = ", ".join(quote(a.name) for a in parent.numbered(key.parent_columns))
        only = "" if parent.kind == "p" else "ONLY"
        return self.session.attempt(
            f"""SELECT * FROM (SELECT {names} FROM {only} {parent.quoted}
                WHERE ROW({names}) IS NOT NULL ORDER BY ctid DESC LIMIT {_PARENT_ROWS}) newest"""
        ).rows[::-1]

    def _link(
        self, cells: Cells, table: Relation, key: Constraint, parents: list[Row], index: int
    ) -> None:
        columns = table.numbered(key.columns)
        if not parents:  # a cycle: it is closed once both tables have rows
            cells |= {column.name: None for column in columns if not column.not_null}
            return
        # Keys that share a column, such as a tenant, have to agree on it.
        earlier = table.foreign_keys[: table.foreign_keys.index(key)]
        fixed = [i for i, n in enumerate(key.columns) if any(n in k.columns for k in earlier)]
        agreeing = [p for p in parents if all(p[i] == cells.get(columns[i].name) for i in fixed)]
        choices = agreeing or parents
        cells |= dict(zip((c.name for c in columns), choices[index % len(choices)], strict=True))


def _nulls(table: Relation) -> Cells:
    return {column.name: None for column in table.attributes if not column.not_null}


def _has_only_keys(table: Relation, schema: Schema) -> bool:
    """Whether plain keys and NOT NULL are all that could refuse a row while triggers are off."""
    attached = schema.attached_to[table.oid]
    return bool(table.attributes) and not (
        table.bounds
        or _refers_to_itself(table, schema)
        or any(key.kind not in "uf" for key in table.constraints)
        or any(
            each.kind == "rule" or (each.kind == "index" and each.expression) for each in attached
        )
        or any(schema.types[column.type_oid].kind == "d" for column in table.attributes)
        or any(each.table == table.oid and each.mode in "AR" for each in schema.triggers)
    )


def _bounds(table: Relation) -> str:
    """Without the id of a hash partition's parent, which differs from one server to the next."""
    return re.sub(r"'\d+'::oid", "NULL", table.bounds or "")


def _refers_to_itself(table: Relation, schema: Schema) -> bool:
    family = {table.oid, *schema.ancestors(table.oid)}
    return any(key.parent in family for key in table.foreign_keys)


def _suspects(failure: Failure, table: Relation) -> list[Attribute]:
    for constraint in table.constraints:
        if constraint.name == failure.constraint:
            columns = table.numbered(constraint.columns)
            inputs = {name for c in columns if c.generated for name in identifiers(c.default or "")}
            return columns + [a for a in table.attributes if a.name in inputs]
    if failure.column and (column := table.attribute(failure.column)):
        return [column]
    if failure.sqlstate == CHECK_VIOLATION and table.bounds:
        return [a for a in table.attributes if a.name in identifiers(table.bounds)]
    return []
