"""How a value of the column becomes one of the new type, as ALTER TABLE would do it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rehearsal_pipeline.impact.resolve import trees
from rehearsal_pipeline.impact.resolve.resolution import Context, resolve
from rehearsal_pipeline.model.errors import InvalidRequest
from rehearsal_pipeline.sandbox.schema import Attribute, Relation, Schema
from rehearsal_pipeline.sandbox.session import Failure, Session
from rehearsal_pipeline.sql.code import expressions
from rehearsal_pipeline.sql.names import literal, quote
from rehearsal_pipeline.sql.tree import walk

Text = str | None
_HOLDER = "pg_temp.rehearsal_converted"
_NEW_TYPE = """
    SELECT format_type(atttypid, atttypmod) AS type, atttypid::int8 AS type_oid,
      atttypmod AS typmod,
      CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation
           ELSE '' END AS collate
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
      WHERE attrelid = $1::regclass AND attnum = 1"""


@dataclass(eq=False)
class Conversion:
    table: Relation
    column: Attribute
    type: str
    type_oid: int
    typmod: int
    collate: str  # a clause, if the type's own collation is not wanted
    using: str  # over the table's columns, with every other name qualified
    result_type: str  # of `using`, before it is stored
    is_implied: bool  # ALTER TABLE does the same without USING
    _images: dict[Text, Text | Failure] = field(default_factory=dict)

    @property
    def is_cast(self) -> bool:
        named = expressions.columns_in(self.using) == {self.column.name}
        return named and expressions.is_cast_column(self.using)

    @property
    def other_columns(self) -> set[str]:
        return expressions.columns_in(self.using) - {self.column.name}

    def unstored(self, value: str | None = None, row: str = "") -> str:
        """SQL for `using`, with `value` for the column and `row` before every column's name."""
        return expressions.with_columns(
            self.using,
            lambda name: value if value and name == self.column.name else row + quote(name),
        )

    def of(self, value: str | None = None, row: str = "") -> str:
        sql = self.unstored(value, row)
        is_done = self.result_type == self.type
        return sql if is_done else f"CAST({sql} AS {self.type})"

    @property
    def clause(self) -> str:
        using = "" if self.is_implied else f" USING {self.using}"
        return f"ALTER COLUMN {quote(self.column.name)} TYPE {self.type}{self.collate}{using}"

    @property
    def default(self) -> str | None:
        if self.column.default is None or self.other_columns:
            return None
        if self.is_cast and self.column.default.startswith("nextval("):
            # A cast to the old type would keep its range.
            is_stored_as_is = self.is_implied or self.type in ("smallint", "integer", "bigint")
            return self.column.default if is_stored_as_is else self.of(self.column.default)
        return self.of(f"CAST({self.column.default} AS {self.column.type})")

    def images(self, session: Session, texts: Iterable[Text]) -> list[Text | Failure]:
        """Each value as it would be stored. A cast would cut a string that storing refuses."""
        wanted = list(texts)
        if unseen := [text for text in dict.fromkeys(wanted) if text not in self._images]:
            with session.scratch():
                session.execute(f"CREATE TABLE {_HOLDER} (value {self.type})")
                for text in unseen:
                    reply = session.attempt(self._storing(text))
                    self._images[text] = reply.failure or next(iter(reply.rows), (None,))[0]
        return [self._images[text] for text in wanted]

    def depends_on_time_zone(self, session: Session, texts: Iterable[Text]) -> bool:
        for text in texts:
            with session.scratch():
                session.execute(f"CREATE TABLE {_HOLDER} (value {self.type})")
                for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago"):  # never the same day
                    session.execute(f"SET LOCAL TimeZone = {literal(zone)}")
                    session.attempt(self._storing(text))
                if session.value(f"SELECT count(DISTINCT value::text) FROM {_HOLDER}") == "2":
                    return True
        return False

    def _storing(self, text: Text) -> str:
        value = self.unstored(f"CAST({literal(text)} AS {self.column.type})")
        others = f" FROM {self.table.quoted} LIMIT 1" if self.other_columns else ""
        return f"INSERT INTO {_HOLDER} SELECT {value}{others} RETURNING value"


def find_conversion(
    session: Session,
    schema: Schema,
    table: Relation,
    name: str,
    to: str,
    using: str | None,
    field_name: str = "using",
) -> Conversion:
    """Without `using`, an explicit cast stands in where PostgreSQL would ask for one."""
    column = table.attribute(name)
    assert column
    if not expressions.is_column_type(to := expressions.bare(to)):
        raise InvalidRequest(f"{to} is not the name of a type.")
    with session.scratch():
        # CREATE TABLE alone would take `serial`, which is no type.
        failure = session.attempt(f"EXPLAIN SELECT NULL::{to} WHERE false").failure
        if failure is None:
            failure = session.attempt(f"CREATE TABLE {_HOLDER} (value {to})").failure
        if failure:
            raise InvalidRequest(f"PostgreSQL refuses the type {to}: {failure.message}.")
        with session.scratch():
            session.execute("SET LOCAL search_path = pg_catalog")
            [new_type] = session.records(_NEW_TYPE, [_HOLDER])

        def is_storable(sql: str) -> bool:
            query = f"INSERT INTO {_HOLDER} SELECT {sql} FROM ({_no_rows(table)}) t"
            return session.attempt(f"EXPLAIN {query}").failure is None

        implied = not using and is_storable(quote(name))
        cast = quote(name) if implied else f"{quote(name)}::{new_type['type']}"
        if using or is_storable(cast):
            sql, result_type = _checked(session, schema, table, using or cast, field_name)
            if is_storable(sql):
                return Conversion(
                    table,
                    column,
                    using=sql,
                    result_type=result_type,
                    is_implied=implied,
                    **new_type,
                )
    given = f"`{field_name}` does not give" if using else f"{column.type} has no cast to"
    raise InvalidRequest(
        f"{given} {new_type['type']}. Say in `{field_name}` how a value is converted."
    )


def find_reverse(
    session: Session, schema: Schema, conversion: Conversion, reverse: str | None
) -> Conversion:
    """The way back. In `reverse`, the column's name stands for the converted value."""
    was = conversion.column
    now = replace(
        was,
        type=conversion.type,
        type_oid=conversion.type_oid,
        typmod=conversion.typmod,
        default=None,
    )
    shape = replace(conversion.table, attributes=[now])
    return find_conversion(session, schema, shape, was.name, was.typed, reverse, "reverse")


def _no_rows(table: Relation) -> str:
    columns = ", ".join(
        f"(SELECT NULL::{a.type} WHERE false) AS {quote(a.name)}" for a in table.attributes
    )
    return f"SELECT {columns} LIMIT 0"


def _checked(
    session: Session, schema: Schema, table: Relation, text: str, field_name: str
) -> tuple[str, str]:
    """An expression over the table's row as PostgreSQL spells it, and its type."""
    if not expressions.is_expression(text := expressions.bare(text)):
        raise InvalidRequest(f"`{field_name}` is not one SQL expression.")
    shape = quote("pg_temp", table.name)
    with session.scratch():
        session.execute(f"CREATE TABLE {shape} AS {_no_rows(table)}")
        check = f"ALTER TABLE {shape} ADD CONSTRAINT ours CHECK (pg_catalog.num_nulls({text}) = 0)"
        if failure := session.attempt(check).failure:
            why = failure.message.replace("check constraint", "a conversion")
            raise InvalidRequest(f"PostgreSQL refuses `{field_name}`: {why}.")
        query = f"SELECT {text} FROM {shape}"
        nodes = walk(resolve(session, query, Context()).tree)
        if any(trees.function_of(node) in schema.volatile for node in nodes):
            raise InvalidRequest(
                f"`{field_name}` calls a volatile function, so no two runs need agree. "
                "If the function is really stable, declare it so."
            )
        session.execute(f"CREATE VIEW pg_temp.rehearsal_typed (value) AS {query}")
        session.execute("SET LOCAL search_path = pg_catalog")
        spelled = session.value(
            "SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conrelid = $1::regclass "
            "AND conname = 'ours'",
            [shape],
        )
        [typed] = session.records(_NEW_TYPE, ["pg_temp.rehearsal_typed"])
    sql = (spelled or "").removeprefix("(num_nulls(").removesuffix(") = 0)")
    if not expressions.columns_in(sql) <= {attribute.name for attribute in table.attributes}:
        raise InvalidRequest(f"`{field_name}` may name the table's columns, but not its whole row.")
    return sql, typed["type"]
