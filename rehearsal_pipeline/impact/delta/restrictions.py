"""What an existing table refuses after a migration, and the old rows that it would refuse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from rehearsal_pipeline.impact.delta.delta import Delta
from rehearsal_pipeline.impact.delta.entries import Entry
from rehearsal_pipeline.sandbox.schema import Attribute, Constraint, Relation
from rehearsal_pipeline.sandbox.session import Session
from rehearsal_pipeline.sql.code.expressions import columns_in, with_columns
from rehearsal_pipeline.sql.names import quote
from rehearsal_pipeline.sql.tokens import tokenize

_NOT_VALID = " NOT VALID"
_CONSTRAINT = """
    SELECT conname AS name, contype AS kind, pg_get_expr(conbin, conrelid) AS expression,
      conbin::text ~ ':argisrow true' AS is_on_rows
    FROM pg_constraint WHERE oid = $1 AND coninhcount = 0"""
_INDEX = """
    SELECT relname AS name, indisexclusion AS excludes, pg_get_expr(indpred, indrelid) AS predicate,
      ARRAY(SELECT pg_get_indexdef(indexrelid, n, false) FROM generate_series(1, indnkeyatts) n)
        AS keys
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE (indisunique OR indisexclusion) AND {}"""


@dataclass(frozen=True, eq=False)
class Restriction:
    """Its expressions name the columns as they are called after the migration."""

    entry: Entry
    kind: Literal["not_null", "check", "unique", "exclusion", "foreign_key"]
    name: str  # of the constraint, the index or the column
    table: Relation  # before the migration
    after: Relation
    expressions: tuple[str, ...]  # a condition that no row may make false, or the keys
    predicate: str | None = None  # of a partial index
    nulls_are_distinct: bool = True
    key: Constraint | None = None
    is_valid: bool = True  # otherwise old rows are checked only when they are updated
    is_on_rows: bool = False  # a check that tests a value of a row type for NULL

    @property
    def columns(self) -> list[Attribute]:
        named = {
            name for sql in (*self.expressions, self.predicate) if sql for name in columns_in(sql)
        }
        return [column for column in self.after.attributes if column.name in named]

    @property
    def required(self) -> Attribute | None:
        """The column, if all that it refuses is a NULL there."""
        if self.kind not in ("not_null", "check") or len(self.columns) != 1:
            return None
        test = [token.key for token in tokenize(self.expressions[0]) if token.key not in ("(", ")")]
        # Of a row type, IS NOT NULL asks it of every field.
        is_plain = self.kind == "not_null" or not self.is_on_rows
        if test[1:] == ["is", "distinct", "from", "null"]:
            return self.columns[0]
        return self.columns[0] if is_plain and test[1:] == ["is", "not", "null"] else None


def restrictions_of(delta: Delta, after: Session) -> list[Restriction]:
    with after.scratch():
        after.execute("SET LOCAL search_path = pg_catalog")  # so that names come qualified
        entries = delta.on_lasting("column", "constraint", "index")
        return [r for entry in entries for r in _restrictions(entry, delta, after)]


def _restrictions(entry: Entry, delta: Delta, session: Session) -> Iterator[Restriction]:
    table, now = delta.before.relations.get(entry.oid), delta.relation_after(entry.oid)
    if not (table and now and now.is_table and entry.after) or entry.change == "renamed":
        return
    if entry.kind == "column":
        [column] = now.numbered([entry.after.column])
        if _is_newly_required(column, now, delta):
            condition = f"{quote(column.name)} IS NOT NULL"
            is_valid = not column.has_old_nulls
            yield Restriction(
                entry, "not_null", column.name, table, now, (condition,), is_valid=is_valid
            )
        return
    text, row_id = entry.after.text, [str(entry.after.row_id)]
    if is_only_validated(entry):
        return
    if entry.kind == "index":
        for index in session.records(
            _INDEX.format("indexrelid = $1 AND NOT relispartition"), row_id
        ):
            yield Restriction(
                entry,
                "exclusion" if index["excludes"] else "unique",
                index["name"],
                table,
                now,
                tuple(index["keys"]),
                index["predicate"],
                nulls_are_distinct="NULLS NOT DISTINCT" not in text,
            )
        return
    is_valid = not text.endswith(_NOT_VALID)
    for row in session.records(_CONSTRAINT, row_id) if "NOT ENFORCED" not in text else ():
        name = row["name"]
        if row["kind"] == "c":
            yield Restriction(
                entry,
                "check",
                name,
                table,
                now,
                (row["expression"],),
                is_valid=is_valid,
                is_on_rows=row["is_on_rows"],
            )
        elif row["kind"] == "f":
            key = next(key for key in now.foreign_keys if key.name == name)
            keys = tuple(quote(column.name) for column in now.numbered(key.columns))
            yield Restriction(
                entry, "foreign_key", name, table, now, keys, key=key, is_valid=is_valid
            )


def unique_indexes(session: Session, table: Relation) -> list[dict[str, Any]]:
    with session.scratch():
        session.execute("SET LOCAL search_path = pg_catalog")
        return session.records(_INDEX.format("indrelid = $1 AND indisvalid"), [str(table.oid)])


def is_only_validated(entry: Entry) -> bool:
    """VALIDATE CONSTRAINT, of one that has been checking every write already."""
    was, now = entry.before, entry.after
    return bool(was and now and was.row_id == now.row_id and was.text == now.text + _NOT_VALID)


def _is_newly_required(column: Attribute, table: Relation, delta: Delta) -> bool:
    was = delta.column_before(table, column)
    if not column.not_null or (was.not_null if was else is_numbered(column)):
        return False
    parents = (delta.after.relations[oid] for oid in table.parents)
    inherited = ((parent, parent.attribute(column.name)) for parent in parents)
    return not any(above and _is_newly_required(above, p, delta) for p, above in inherited)


def is_numbered(column: Attribute) -> bool:
    """Whether a sequence fills it."""
    return bool(column.identity) or (column.default or "").startswith("nextval(")


def refused_rows(restriction: Restriction, delta: Delta) -> str:
    """A condition on the old table, called `r`, for the rows that the restriction would refuse."""
    table, key = restriction.table, restriction.key
    only = "" if table.kind == "p" or restriction.kind in ("check", "not_null") else "ONLY "

    def old(sql: str) -> str:
        return with_columns(sql, lambda name: _in_old_row(restriction.after, name, delta))

    keys = [old(expression) for expression in restriction.expressions]
    if restriction.kind in ("check", "not_null"):
        return f"NOT ({keys[0]})"
    is_filled = " AND ".join(f"({sql}) IS NOT NULL" for sql in keys)
    if key:
        parent, parent_now = (
            delta.relation_before(key.parent),
            delta.after.relations.get(key.parent),
        )
        if not (parent and parent_now):
            return is_filled
        theirs = [
            delta.column_before(parent_now, a) for a in parent_now.numbered(key.parent_columns)
        ]
        if None in theirs:
            return is_filled
        joined = " AND ".join(
            f"p.{quote(a.name)} = {k}" for a, k in zip(theirs, keys, strict=True) if a
        )
        return f"{is_filled} AND NOT EXISTS (SELECT FROM {parent.quoted} p WHERE {joined})"
    conditions = [is_filled] if restriction.nulls_are_distinct else []
    conditions += [f"({old(restriction.predicate)})"] if restriction.predicate else []
    where = " AND ".join(conditions) or "true"
    if restriction.kind == "exclusion":
        return where
    return f"""(r.tableoid, r.ctid) IN (SELECT tableoid, ctid FROM (
  SELECT r.tableoid, r.ctid, row_number() OVER (PARTITION BY {", ".join(keys)}) AS nth
  FROM {only}{table.quoted} r WHERE {where}) numbered WHERE nth > 1)"""


def _in_old_row(table: Relation, name: str, delta: Delta) -> str:
    """A column's value in a row from before: its old value, or the default of a new column."""
    column = table.attribute(name)
    if column is None:  # the whole row
        return "r"
    if was := delta.column_before(table, column):
        return f"r.{quote(was.name)}"
    if is_numbered(column):
        return "r.ctid"  # which also differs from row to row
    if column.generated and column.default:
        return f"({with_columns(column.default, lambda n: _in_old_row(table, n, delta))})"
    is_known_type = column.type_oid in delta.before.types
    return f"CAST({column.default or 'NULL'} AS {column.type if is_known_type else 'text'})"
