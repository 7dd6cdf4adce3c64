"""The column that holds the converted values until it takes the old one's name."""

from dataclasses import dataclass
from typing import Any

from rehearsal_pipeline.model.message import message
from rehearsal_pipeline.model.safe_form import Statement
from rehearsal_pipeline.rewrites.errors import NoSafeForm
from rehearsal_pipeline.rewrites.made import Table, table_named
from rehearsal_pipeline.rewrites.running import run_statements
from rehearsal_pipeline.rewrites.swap.item import Item
from rehearsal_pipeline.rewrites.swap.pinning import Pinned, needs_pinning, pinned
from rehearsal_pipeline.rewrites.swap.type_names import TypeNames, qualifying
from rehearsal_pipeline.sandbox.session import Row, Session
from rehearsal_pipeline.sql.code import expressions
from rehearsal_pipeline.sql.names import derived_name, spell
from rehearsal_pipeline.sql.tokens import source_of, split_at, tokenize

INTEGERS = ("smallint", "integer", "bigint")
_EXACT = (*INTEGERS, "uuid", "boolean", "date")  # their equal values are the same value

_COLUMN = """SELECT attnum AS number, format_type(atttypid, atttypmod) AS type,
      attgenerated <> '' AS is_generated,
      CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation
        ELSE '' END AS collate,
      EXISTS (WITH RECURSIVE chain(oid) AS (SELECT atttypid
          UNION SELECT typbasetype FROM pg_type JOIN chain USING (oid))
        SELECT FROM chain JOIN pg_type d USING (oid) WHERE d.typnotnull
          OR EXISTS (SELECT FROM pg_constraint WHERE contypid = d.oid)) AS is_checked
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = $1 AND attname = $2"""
_FAMILY = """SELECT relid::int8 FROM pg_catalog.pg_partition_tree($1::oid)
    JOIN pg_catalog.pg_class ON oid = relid WHERE level > 0 ORDER BY level, relname"""
_INHERITS = """SELECT FROM pg_inherits JOIN pg_class ON oid = inhrelid
    WHERE inhparent = $1 AND NOT relispartition"""
_PROBE = """SELECT pg_get_expr(conbin, conrelid), conbin::text, 0 = ANY (conkey) OR EXISTS (
      SELECT FROM pg_attribute
      WHERE attrelid = conrelid AND attnum = ANY (conkey) AND (attgenerated <> '' OR attnum < 0))
    FROM pg_constraint WHERE conrelid = $1 AND conname = $2"""
_PLACE = """SELECT attrelid::regclass, attname FROM pg_attribute
    WHERE (attrelid, attnum) = ($1, $2) AND NOT attisdropped"""


@dataclass(frozen=True)
class Shadow:
    family: tuple[Table, ...]  # the table, and then its partitions, level by level
    column: str
    number: int  # of the old column, in the table
    type: str
    collate: str  # a clause, or empty
    using: str  # over the old columns, with every other name qualified
    old_type: str
    old_collate: str
    statement: Statement  # that it stands for
    pinned: Pinned | None  # if `using` would give other values in other sessions

    @property
    def table(self) -> Table:
        return self.family[0]

    @property
    def name(self) -> str:
        return derived_name(self.column, "new")

    def place_now(self, session: Session) -> list[Row]:
        """The names that the table and the column of that number have now. No row if it is gone."""
        return session.execute(_PLACE, [str(self.table.oid), str(self.number)])

    @property
    def value(self) -> str:
        """The conversion, as any session may compute it."""
        return self.pinned.call if self.pinned else self.using

    @property
    def is_cast(self) -> bool:
        is_own = expressions.columns_in(self.using) == {self.column}
        return is_own and expressions.is_cast_column(self.using)

    @property
    def only_widens(self) -> bool:
        """No value is refused, and none changes."""
        wider = INTEGERS[INTEGERS.index(self.old_type) :] if self.old_type in INTEGERS else ()
        is_wider = self.type in (*wider, self.old_type, "text")
        column = spell(self.column)
        return is_wider and self.using in (column, f"({column})::{self.type}")

    @property
    def is_copied(self) -> str:
        """A condition. Not every type has equality, and some ignore scale or case."""
        own, wanted = spell(self.name), f"CAST({self.value} AS {self.type})"
        if self.type in _EXACT:
            return f"{own} IS NOT DISTINCT FROM {wanted}"
        collate = ' COLLATE "C"' if self.collate else ""
        return f"{own}::text{collate} IS NOT DISTINCT FROM {wanted}::text"


def shadow_for(session: Session, item: Item, names: TypeNames) -> Shadow:
    """Raises NoSafeForm if no trigger can keep it right."""
    retype = item.retype
    assert retype
    table = table_named(session, spell(*filter(None, (retype.schema, retype.table))))
    oid, name = str(table.oid), derived_name(retype.column, "new")
    using = retype.using or spell(retype.column)
    bare_type = source_of(retype.to, split_at(tokenize(retype.to), "collate")[0])
    probes = {"rehearsal_using": using, "rehearsal_stored": f"CAST({using} AS {bare_type})"}
    adding = [f"ADD COLUMN {spell(name)} {retype.to}"] + [
        f"ADD CONSTRAINT {probe} CHECK (pg_catalog.num_nulls({sql}) = 0) NOT VALID"
        for probe, sql in probes.items()
    ]
    with session.scratch():
        run_statements(session, [Statement(f"ALTER TABLE {table.sql} {sql}") for sql in adding])
        with qualifying(session, names):
            [old], [new] = (session.records(_COLUMN, [oid, n]) for n in (retype.column, name))
            [(printed, _, _)] = session.execute(_PROBE, [oid, "rehearsal_using"])
            using = (printed or "").removeprefix("(num_nulls(").removesuffix(") = 0)")
            [(_, tree, is_unknown_yet)] = session.execute(_PROBE, [oid, "rehearsal_stored"])
            label = f"{table.name}.{retype.column}"
            varies = needs_pinning(session, tree or "", label)
            if old["is_generated"] or is_unknown_yet == "t":
                raise NoSafeForm(message("swap_of_generated", column=label))
            _require_possible(session, table, label, new)
            fixed = pinned(session, table, retype.column, using, new["type"]) if varies else None
    partitions = (table_named(session, each or "") for (each,) in session.execute(_FAMILY, [oid]))
    return Shadow(
        family=(table, *partitions),
        column=retype.column,
        number=old["number"],
        type=new["type"],
        collate=new["collate"],
        using=using,
        old_type=old["type"],
        old_collate=old["collate"],
        statement=item.statement,
        pinned=fixed,
    )


def _require_possible(session: Session, table: Table, column: str, new: dict[str, Any]) -> None:
    if new["is_checked"]:
        raise NoSafeForm(message("swap_to_domain", column=column, type=new["type"]))
    if session.execute(_INHERITS, [str(table.oid)]):
        raise NoSafeForm(message("swap_of_inherited", table=table.name))
